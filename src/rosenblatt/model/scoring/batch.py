"""Chunked scoring of a table, for `predict`, `evaluate` and `update`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from rosenblatt.core.arrays import Floats
from rosenblatt.data.features.inputs import CategoricalFeature
from rosenblatt.data.name_lookup import NameResolver
from rosenblatt.data.schema.columns import ColumnSpec
from rosenblatt.data.schema.matching import open_inference_table
from rosenblatt.data.schema.parsing import parse_chunk
from rosenblatt.data.table import ReadOptions, SourceTable, TableChunk
from rosenblatt.errors import DataError
from rosenblatt.gam.additive_model import FeatureBatch
from rosenblatt.model.scoring.drift import DriftMonitor
from rosenblatt.model.scoring.pipeline import Predictor

type StageProgressCallback = Callable[[str, int, int], None]  # stage name, completed count, total count


class ScoredChunk(NamedTuple):
    chunk: TableChunk
    parsed: pl.DataFrame
    batch: FeatureBatch
    scores: Floats


class ScoredTable(NamedTuple):
    """A table that is scored lazily. Drift diagnostics are added to `table` once `chunks` is exhausted."""

    table: SourceTable
    chunks: Iterator[ScoredChunk]
    drift_monitor: DriftMonitor


@contextmanager
def open_scored_table(
    data: Any, read_options: dict[str, Any], predictor: Predictor, auxiliary_columns: Sequence[ColumnSpec] | None = None
) -> Iterator[ScoredTable]:
    """Open `data` for scoring.

    Unless `auxiliary_columns` is None, the table must have labels, and those columns are parsed too where present.
    """
    schema = predictor.schema
    drift_monitor = DriftMonitor(predictor)
    known_levels = (
        level
        for feature in predictor.encoder.features
        if isinstance(feature, CategoricalFeature)
        for level in feature.levels
        if level
    )
    with open_inference_table(
        data, ReadOptions(**read_options), schema, known_levels, requires_labels=auxiliary_columns is not None
    ) as inference_table:
        table = inference_table.table
        resolver = NameResolver(table.layout.column_names, table.source)
        auxiliary_columns_by_name = {
            name: column for column in auxiliary_columns or () if (name := resolver.match(column.name))
        }

        def iter_scored_chunks() -> Iterator[ScoredChunk]:
            for chunk, parsed in inference_table.parsed_chunks:
                values = predictor.encoder.prepare_batch(parsed, schema.used_columns)
                batch = predictor.encode(values)
                bin_indices = predictor.additive_model.assign_bins(batch)
                drift_monitor.update(batch, bin_indices, values)
                scores = predictor.compute_scores(batch, bin_indices)
                for name, column in auxiliary_columns_by_name.items():
                    auxiliary_values = parse_chunk(chunk, [replace(column, name=name)], "scoring")[name]
                    parsed = parsed.with_columns(auxiliary_values.alias(column.name))
                _check_finite_scores(chunk, scores)
                yield ScoredChunk(chunk, parsed, batch, scores)
            table.diagnostics += drift_monitor.get_diagnostics()

        yield ScoredTable(table, iter_scored_chunks(), drift_monitor)


def _check_finite_scores(chunk: TableChunk, scores: Floats) -> None:
    is_finite = np.isfinite(scores).all(axis=1)
    if not is_finite.all():
        raise DataError(
            f"{chunk.source}, {chunk.location_unit} {chunk.line_numbers[is_finite.argmin()]}: a number is "
            "so large that the score overflows. Correct it, or leave the cell empty."
        )


def read_sample_weights(chunk: TableChunk, parsed: pl.DataFrame, name: str | None) -> Floats | None:
    """Return the validated sample weights in the column `name`, or None if `parsed` has no such column."""
    if name is None or name not in parsed:
        return None
    is_valid = parsed[name].is_between(0, np.inf, closed="left").fill_null(False)
    if not is_valid.all():
        location = chunk.format_location(is_valid.to_list().index(False), name)
        raise DataError(f"{location}: a row's weight is a number, 0 or more. Correct it.")
    return parsed[name].to_numpy()
