"""Storage of the training rows in blocks: in memory, or on disk if memory is insufficient.

A file may be sorted by class, so the rows of a large one are shuffled across the blocks. Each
block is then a random sample of the table.
"""

import math
import os
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import IO, Any, Protocol, Self

import numpy as np

from rosenblatt.core.blocks import BlockCollection, LocalBlockCollection
from rosenblatt.core.classifiers import TrainingHistory
from rosenblatt.core.diagnostics import Diagnostic, DiagnosticCode
from rosenblatt.data.readers.source import open_table
from rosenblatt.data.schema.column_options import get_verbatim_columns
from rosenblatt.data.schema.parsing import CellAnomalies
from rosenblatt.data.schema.sample import RowSample, merge_samples, sample_chunks
from rosenblatt.data.table import TableChunk
from rosenblatt.model.scoring.batch import StageProgressCallback
from rosenblatt.training.context import TrainingContext
from rosenblatt.training.context_inference import build_training_context
from rosenblatt.training.options import TrainOptions
from rosenblatt.utils.resources import get_available_memory, prefetch_items

BLOCK_ROWS = 100_000
BLOCK_BYTES = 2**24  # applies only to blocks on disk
# Training in memory holds the parsed cells, and a fold and a design matrix for each thread.
_MEMORY_OVERHEAD_FACTOR = 10
# With one shard of each chunk for every block, the shard count would be quadratic in the file size.
_MAX_SHARDS_PER_CHUNK = 64


class BlockStore(BlockCollection, Protocol):
    """Blocks of rows, the first of which is a random sample. A job runs in the process that holds its block."""

    is_local: bool  # whether the blocks are in this process
    supports_parallel_fits: bool  # whether several fits may read them concurrently

    @property
    def remaining_blocks(self) -> BlockCollection | None:
        """The blocks after the first, or None if there is only one."""

    def apply_to_sample[Result](self, job: Callable[[Any], Result]) -> Result:
        """Return the result of `job` on the first block."""

    def fit_perceptron(self, *arguments: Any, **options: Any) -> tuple[Any, TrainingHistory]:
        """Run `fit_linear` on blocks of `(X, class_indices, weights)`, and return the model and its history."""


class SpillableList(Sequence[Any]):
    """A list that can spill to an unnamed temporary file, which is deleted however the process exits."""

    def __init__(self, items: Iterable[Any] = (), *, is_on_disk: bool = False) -> None:
        self._entries: list[Any] = []  # the items, or their offsets in the file
        self._file: IO[bytes] | None = None
        if is_on_disk:
            self.move_to_disk()
        try:
            for item in items:
                self.append(item)
        except BaseException:
            self.close()
            raise

    @property
    def is_on_disk(self) -> bool:
        return self._file is not None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, index: Any) -> Any:
        if self._file is None:
            return self._entries[index]
        self._file.seek(self._entries[index])
        return pickle.load(self._file)

    def append(self, item: Any) -> None:
        if self._file is None:
            self._entries.append(item)
            return
        self._entries.append(self._file.seek(0, os.SEEK_END))
        try:
            pickle.dump(item, self._file, protocol=5)
        except OSError as error:
            message = f"{error.strerror}. Set TMPDIR to a directory with more free space"
            raise OSError(error.errno, message, tempfile.gettempdir()) from error

    def move_to_disk(self) -> None:
        if self._file is not None:
            return
        items = self._entries
        self._entries = []
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        while items:
            self.append(items.pop(0))

    def consume_items(self, indices: Iterable[int]) -> Iterator[Any]:
        """Yield the items at `indices`, and release each one so that it cannot be read again."""
        for index in indices:
            item = self[index]
            self._entries[index] = None
            yield item

    def close(self) -> None:
        self._entries.clear()
        if self._file is not None:
            self._file.close()


class LocalStore(LocalBlockCollection):
    """A `BlockStore` in this process."""

    is_local = True

    def __init__(self, blocks: Sequence[Any], *, is_on_disk: bool = False) -> None:
        super().__init__(blocks)
        self.is_on_disk = is_on_disk
        self.supports_parallel_fits = not is_on_disk

    @property
    def remaining_blocks(self) -> Self | None:
        return self._copy_with(range(1, len(self)), self.__getitem__) if len(self) > 1 else None

    def apply_to_sample[Result](self, job: Callable[[Any], Result]) -> Result:
        return job(self[0])

    @contextmanager
    def cache(self) -> Iterator[Self]:
        with SpillableList(map(self.__getitem__, range(len(self))), is_on_disk=self.is_on_disk) as blocks:
            yield self._copy_with(blocks)

    def fit_perceptron(self, *arguments: Any, **options: Any) -> tuple[Any, TrainingHistory]:
        from rosenblatt.perceptron.linear import fit_linear

        fit = fit_linear(self, *arguments, **options)
        return fit.model, fit.history


@contextmanager
def open_local_store(
    data: Any, options: TrainOptions, progress: StageProgressCallback
) -> Iterator[tuple[TrainingContext, LocalStore]]:
    """Read the table `data` once, and yield its context and its rows as blocks of examples."""
    with ExitStack() as stack:
        chunks = stack.enter_context(SpillableList())
        context, byte_count = _read_chunks(data, options, chunks, progress)
        if chunks.is_on_disk and options.stream is None:
            context = context.add_diagnostic(Diagnostic(DiagnosticCode.STREAMED_FROM_DISK))
        block_count = math.ceil(context.row_count / BLOCK_ROWS)
        if options.kernel:
            block_count = 1
        elif chunks.is_on_disk:
            block_count = max(block_count, math.ceil(byte_count / BLOCK_BYTES))
        anomalies = CellAnomalies()
        blocks = stack.enter_context(_build_blocks(context, chunks, block_count, anomalies, progress))
        yield context.record_anomalies(anomalies), LocalStore(blocks, is_on_disk=blocks.is_on_disk)


def _get_memory_budget(options: TrainOptions) -> float:
    """Return the table size, in bytes, above which the rows spill to disk."""
    if options.kernel:
        return math.inf
    if options.stream is None:
        return get_available_memory() / _MEMORY_OVERHEAD_FACTOR
    return 0 if options.stream else math.inf


def _read_chunks(
    data: Any, options: TrainOptions, chunks: SpillableList, progress: StageProgressCallback
) -> tuple[TrainingContext, float]:
    """Append the chunks of `data` to `chunks`. Return the context, and their estimated size in bytes."""
    memory_budget = _get_memory_budget(options)
    byte_count = 0.0
    with (
        open_table(data, options.read_options, options.column_selection.expected_layout) as table,
        closing(prefetch_items(table.chunks)) as prefetched_chunks,
    ):
        target, explicit_roles = options.column_selection.resolve(table)

        def iter_samples() -> Iterator[RowSample]:
            nonlocal byte_count
            row_count = 0
            prefetched_table = replace(table, chunks=prefetched_chunks)
            for chunk, sample in sample_chunks(prefetched_table, target, get_verbatim_columns(explicit_roles)):
                row_count += len(chunk)
                byte_count += _estimate_byte_count(chunk)
                if byte_count > memory_budget:
                    chunks.move_to_disk()
                chunks.append(chunk)
                progress(f"Read {row_count:,} rows", round(1000 * chunk.fraction_read), 1000)
                yield sample

        context = build_training_context(merge_samples(table, iter_samples()), table, options, explicit_roles)
    return context, byte_count


def _estimate_byte_count(chunk: TableChunk) -> float:
    return chunk.cells.estimated_size() + 8 * len(chunk)


def _build_blocks(
    context: TrainingContext,
    chunks: SpillableList,
    block_count: int,
    anomalies: CellAnomalies,
    progress: StageProgressCallback,
) -> SpillableList:
    """Parse and consume `chunks`, and shuffle their rows into `block_count` blocks of examples."""
    is_on_disk = chunks.is_on_disk
    parsed_chunks = (
        context.parse_chunk(chunk, anomalies) for chunk in chunks.consume_items(range(len(chunks))) if len(chunk)
    )
    if block_count == 1:
        return SpillableList([context.build_examples(list(parsed_chunks), is_complete=True)], is_on_disk=is_on_disk)
    rng = np.random.default_rng(0)
    shuffled_row_count = 0
    shard_indices_by_block: list[list[int]] = [[] for _ in range(block_count)]
    pending_block_indices: list[int] = []  # a random permutation, so that the blocks fill evenly
    with SpillableList(is_on_disk=is_on_disk) as shards:
        for chunk in prefetch_items(parsed_chunks):
            for row_indices in np.array_split(rng.permutation(len(chunk)), min(block_count, _MAX_SHARDS_PER_CHUNK)):
                if not pending_block_indices:
                    pending_block_indices = rng.permutation(block_count).tolist()
                shard_indices_by_block[pending_block_indices.pop()].append(len(shards))
                shards.append(chunk.take_rows(row_indices))
            shuffled_row_count += len(chunk)
            progress(f"Shuffling {context.row_count:,} rows", shuffled_row_count, context.row_count)
        chunks.close()
        shards_by_block = prefetch_items(
            list(shards.consume_items(shard_indices)) for shard_indices in shard_indices_by_block if shard_indices
        )
        blocks = (context.build_examples(block_shards, is_complete=False) for block_shards in shards_by_block)
        return SpillableList(blocks, is_on_disk=is_on_disk)
