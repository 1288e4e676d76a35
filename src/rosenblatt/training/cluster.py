"""A block store on a Dask cluster, whose workers read and hold the table's partitions."""

import logging
import operator
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial, reduce
from itertools import accumulate, compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rosenblatt.core.blocks import add_results, reduce_delayed
from rosenblatt.core.classifiers import TrainingHistory
from rosenblatt.core.diagnostics import Diagnostic
from rosenblatt.data.readers.source import list_partition_files, open_table, read_partition_chunks
from rosenblatt.data.schema.column_options import get_verbatim_columns
from rosenblatt.data.schema.parsing import CellAnomalies
from rosenblatt.data.schema.sample import RowSample, sample_chunks
from rosenblatt.data.table import ReadOptions, SourceTable, TableChunk
from rosenblatt.errors import DataError, import_extra
from rosenblatt.message_templates import OptionReference
from rosenblatt.model.scoring.batch import StageProgressCallback
from rosenblatt.perceptron.settings import count_threads
from rosenblatt.training.context import TrainingContext
from rosenblatt.training.context_inference import build_training_context
from rosenblatt.training.options import TrainOptions

CONNECT_TIMEOUT_SECONDS = 5
_WORKER_TIMEOUT_SECONDS = 20


class _RawPartition(NamedTuple):
    chunks: list[TableChunk]
    sample: RowSample
    diagnostics: tuple[Diagnostic, ...]
    row_count: int  # including unlabelled rows


class _ParsedPartition(NamedTuple):
    sampled_chunks: tuple[TableChunk, ...]  # the rows that belong to the first block
    remaining_chunks: tuple[TableChunk, ...]
    anomalies: CellAnomalies


class ClusterStore:
    """A `BlockStore` whose blocks are Dask delayed values."""

    is_local = False
    supports_parallel_fits = False

    def __init__(self, client: Any, blocks: list[Any]) -> None:
        self.client = client
        self.blocks = blocks

    @property
    def remaining_blocks(self) -> ClusterStore | None:
        return ClusterStore(self.client, self.blocks[1:]) if len(self.blocks) > 1 else None

    def apply_to_sample[Result](self, job: Callable[[Any], Result]) -> Result:
        result: Result = _make_task(job)(self.blocks[0]).compute()
        return result

    def sum[Result](self, function: Callable[[Any], Result]) -> Result:
        result: Result = _sum_delayed(self.map(function).blocks).compute()
        return result

    def map(self, function: Callable[[Any], Any]) -> ClusterStore:
        return ClusterStore(self.client, list(map(_make_task(function), self.blocks)))

    @contextmanager
    def cache(self) -> Iterator[ClusterStore]:
        yield ClusterStore(self.client, self.client.persist(self.blocks))

    def fit_perceptron(self, *arguments: Any, **options: Any) -> tuple[Any, TrainingHistory]:
        from rosenblatt.perceptron.dask import fit_partitions

        fit = fit_partitions(self.blocks, *arguments, **options)
        return fit.model, fit.history


@contextmanager
def open_cluster_store(
    data: Any, options: TrainOptions, address: str, progress: StageProgressCallback
) -> Iterator[tuple[TrainingContext, ClusterStore]]:
    """Read the partitions of `data` on the cluster at `address`, and yield the context and the blocks."""
    if not (isinstance(data, str | os.PathLike) and Path(data).exists()):
        raise DataError("A cluster trains on a file or a directory of partitions that its workers can read.")
    with open_table(data, options.read_options, options.column_selection.expected_layout) as opened_table:
        table = replace(opened_table, chunks=iter(()), diagnostics=[])
    target, explicit_roles = options.column_selection.resolve(table)
    paths = list_partition_files(Path(data)) if Path(data).is_dir() else [Path(data)]

    with _connect_client(address, options.perceptron_config.n_jobs) as client:
        progress("Reading", 0, 0)
        verbatim_columns = get_verbatim_columns(explicit_roles)
        read_task = _make_task(partial(_read_partition, options.read_options, table, target, verbatim_columns))
        partitions = client.persist([read_task(path, path.resolve(), seed) for seed, path in enumerate(paths)])
        has_rows = client.compute(list(map(_make_task(bool), partitions)), sync=True)
        partitions = list(compress(partitions, has_rows))
        if not partitions:
            raise DataError(f"{table.source} has no rows.")

        sample = _sum_delayed([partition.sample for partition in partitions]).finalize().persist()
        build_context = partial(build_training_context, table=table, options=options, explicit_roles=explicit_roles)
        context = _make_task(build_context)(sample).compute()
        read_diagnostics = _sum_delayed([partition.diagnostics for partition in partitions]).compute()
        context = replace(context, diagnostics=(*read_diagnostics, *context.diagnostics))
        sample_fraction = sample.cells.height.compute() / context.row_count
        context, blocks = _build_blocks(client, context, partitions, sample_fraction)
        del partitions  # This lets the workers release the raw cells.
        yield context, ClusterStore(client, blocks)


def _build_blocks(
    client: Any, context: TrainingContext, partitions: list[Any], sample_fraction: float
) -> tuple[TrainingContext, list[Any]]:
    """Return `context` with the parsing anomalies, and the blocks: a sample, then each partition's other rows."""
    row_counts = client.compute([partition.row_count for partition in partitions], sync=True)
    row_offsets = accumulate(row_counts[:-1], initial=0)
    parse_task = _make_task(partial(_parse_partition, context, sample_fraction))
    parsed_partitions = client.persist(list(map(parse_task, partitions, row_offsets, strict=True)))
    anomalies = _sum_delayed([partition.anomalies for partition in parsed_partitions]).compute()
    context = context.record_anomalies(anomalies)
    chunks_by_block = [_sum_delayed([partition.sampled_chunks for partition in parsed_partitions])]
    if sample_fraction < 1:
        chunks_by_block += [partition.remaining_chunks for partition in parsed_partitions]
    build_task = _make_task(partial(context.build_examples, is_complete=False))
    return context, client.persist(list(map(build_task, chunks_by_block)))


@contextmanager
def _connect_client(address: str, n_jobs: int | None) -> Iterator[Any]:
    distributed = import_extra("distributed", "dask")
    with ExitStack() as stack:
        if address == "local":
            local_cluster = distributed.LocalCluster(
                n_workers=count_threads(n_jobs),
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
                silence_logs=logging.CRITICAL,
            )
            address = stack.enter_context(local_cluster).scheduler_address
        try:
            client = stack.enter_context(distributed.Client(address, timeout=CONNECT_TIMEOUT_SECONDS))
        except (OSError, ValueError) as error:
            raise DataError(
                t"No Dask scheduler answers at {address}. Start one with `dask scheduler` and give "
                t"its address as tcp://host:port, or use {OptionReference('cluster', 'local')}."
            ) from error
        try:
            client.wait_for_workers(1, timeout=_WORKER_TIMEOUT_SECONDS)
        except TimeoutError as error:
            raise DataError(f"The scheduler has no workers. Start some with `dask worker {address}`.") from error
        yield client


def _make_task(job: Callable[..., Any]) -> Any:
    """Wrap `job` in `dask.delayed`, which is imported only when a cluster is used."""
    from dask import delayed

    return delayed(job)


def _sum_delayed(values: list[Any]) -> Any:
    return reduce_delayed(add_results, values)


def _read_partition(
    read_options: ReadOptions,
    table: SourceTable,
    target: str,
    verbatim_columns: set[str],
    display_path: Path,
    absolute_path: Path,
    seed: int,
) -> _RawPartition | None:
    """Read and sample one partition, or return None if it is empty.

    A worker needs `absolute_path`, but models and reports must contain only `display_path`.
    """
    source = str(display_path)
    diagnostics: list[Diagnostic] = []
    chunks = (
        replace(chunk, source=source)
        for chunk in read_partition_chunks(absolute_path, read_options, table.layout, diagnostics)
    )
    chunks_with_samples = list(sample_chunks(replace(table, chunks=chunks), target, verbatim_columns, seed))
    if not chunks_with_samples:
        return None
    sample = reduce(operator.add, (chunk_sample for _, chunk_sample in chunks_with_samples))
    return _RawPartition(
        chunks=[chunk for chunk, _ in chunks_with_samples],
        sample=sample,
        diagnostics=tuple(
            replace(diagnostic, values={**diagnostic.values, "source": source}) for diagnostic in diagnostics
        ),
        row_count=sample.row_count + sample.missing_label_counts.total(),
    )


def _parse_partition(
    context: TrainingContext, sample_fraction: float, partition: _RawPartition, row_offset: int
) -> _ParsedPartition:
    """Parse `partition`, whose first row has the index `row_offset`, and split it into sample and remainder."""
    rng = np.random.default_rng(0)
    anomalies = CellAnomalies()
    sampled_chunks = []
    remaining_chunks = []
    for raw_chunk in partition.chunks:
        chunk = context.parse_chunk(replace(raw_chunk, row_indices=raw_chunk.row_indices + row_offset), anomalies)
        is_sampled = rng.random(len(chunk)) < sample_fraction
        sampled_chunks.append(chunk.select_rows(is_sampled))
        remaining_chunks.append(chunk.select_rows(~is_sampled))
    return _ParsedPartition(tuple(sampled_chunks), tuple(remaining_chunks), anomalies)
