"""Opening a table for inference: its columns are matched to the training schema and parsed."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from rosenblatt.core.diagnostics import Diagnostic, DiagnosticCode
from rosenblatt.data.name_lookup import NameResolver
from rosenblatt.data.parsers.categories import compute_category_keys
from rosenblatt.data.parsers.durations import SECONDS_PER_UNIT
from rosenblatt.data.parsers.numbers import parse_numbers_leniently
from rosenblatt.data.readers import libsvm
from rosenblatt.data.readers.source import open_table
from rosenblatt.data.schema.labels import LabelSpec
from rosenblatt.data.schema.notation import adjust_notation
from rosenblatt.data.schema.parsing import CellAnomalies, parse_chunk
from rosenblatt.data.schema.schema import TableSchema
from rosenblatt.data.table import ExpectedLayout, ReadOptions, SourceTable, TableChunk, TableLayout
from rosenblatt.errors import DataError, suggest_name
from rosenblatt.utils.resources import prefetch_items
from rosenblatt.utils.text import format_list, pluralize, quote_value


@dataclass(frozen=True)
class InferenceTable:
    """An open table that is parsed according to a schema. Reading its chunks may add to the table's diagnostics."""

    table: SourceTable
    parsed_chunks: Iterator[tuple[TableChunk, pl.DataFrame]]  # each chunk, and its used columns parsed


@contextmanager
def open_inference_table(
    data: object, read_options: ReadOptions, schema: TableSchema, categories: Iterable[str], *, requires_labels: bool
) -> Iterator[InferenceTable]:
    """Open `data` for inference. With `requires_labels`, the parsed columns include the label's cells.

    The training `categories` help to distinguish a data row from a title or a header.
    """
    known_values = (str(value).lower() for value in (*schema.label.classes, *categories))
    expected_layout = ExpectedLayout(
        **vars(schema.layout),
        known_values=frozenset(filter(None, known_values)),
        is_single_text_column=len(schema.columns) == 1 and schema.columns[0].type.is_text,
        is_prediction=not requires_labels,
    )
    with (
        open_table(_wrap_single_record(data, schema), read_options, expected_layout) as table,
        closing(prefetch_items(_iter_parsed_chunks(table, read_options, schema, requires_labels))) as parsed_chunks,
    ):
        yield InferenceTable(table, parsed_chunks)


def _wrap_single_record(data: object, schema: TableSchema) -> object:
    """Return a dict of scalars as a list of one record, so that a list column's value is one cell and not a column."""
    if not isinstance(data, dict):
        return data
    list_columns = {column.name for column in schema.used_columns if column.type.is_list}
    other_values = [value for name, value in data.items() if name not in list_columns]
    is_single_record = list_columns and other_values and not any(map(np.ndim, other_values))
    return [data] if is_single_record else data


def _iter_parsed_chunks(
    table: SourceTable, read_options: ReadOptions, schema: TableSchema, requires_labels: bool
) -> Iterator[tuple[TableChunk, pl.DataFrame]]:
    label_name = schema.label.name
    required_names = [column.name for column in schema.used_columns] + ([label_name] if requires_labels else [])
    source_names = _match_columns(table, schema.layout, label_name, required_names)
    # A data frame's durations are read in seconds.
    duration_columns = [
        column
        for column in schema.used_columns
        if column.time_unit and source_names[column.name] in table.duration_columns
    ]
    unit_conversions = [
        pl.col(column.name) / SECONDS_PER_UNIT[column.time_unit or "seconds"] for column in duration_columns
    ]
    source = None
    columns = schema.used_columns
    anomalies = CellAnomalies()
    for source_chunk in table.chunks:
        if not requires_labels:
            _check_label_position(source_chunk, table, schema.layout, schema.label, source_names)
        cells = pl.DataFrame([source_chunk.cells[source_names[name]].alias(name) for name in required_names])
        chunk = replace(source_chunk, cells=cells.with_columns(unit_conversions) if duration_columns else cells)
        if chunk.source != source:
            source = chunk.source
            columns = adjust_notation(schema.used_columns, chunk, table, schema.layout, read_options)
        parsed = parse_chunk(chunk, columns, "scoring", anomalies)
        yield source_chunk, parsed.with_columns(cells[label_name]) if requires_labels else parsed
    table.diagnostics += anomalies.get_diagnostics()


def _match_columns(
    table: SourceTable, training_layout: TableLayout, label_name: str, required_names: Sequence[str]
) -> dict[str, str]:
    """Map each required name to the table's column: by name, or by position if either table has no header."""
    source_names = table.layout.column_names
    if training_layout == libsvm.LIBSVM_LAYOUT and table.layout != libsvm.LIBSVM_LAYOUT:
        raise DataError(f"{table.source} is not in the LIBSVM format, as the model's table was.")
    resolver = NameResolver(source_names, table.source)
    matches = {name: match for name in required_names if (match := resolver.match(name))}
    if table.layout.has_header and (training_layout.has_header or len(matches) == len(required_names)):
        if missing_names := [name for name in required_names if name not in matches]:
            hint = suggest_name(
                missing_names[0], set(source_names) - set(training_layout.column_names) - set(matches.values())
            )
            raise DataError(f"{table.source} has no column {format_list(missing_names)}, which the model needs.{hint}")
        return matches

    ordered_names = [
        name
        for name in training_layout.column_names
        if name != label_name or len(source_names) == len(training_layout.column_names)
    ]
    if len(source_names) != len(ordered_names) or (label_name in required_names and label_name not in ordered_names):
        alternative_count = (
            "" if label_name in required_names else f", or {len(training_layout.column_names) - 1} without the label"
        )
        raise DataError(
            f"{table.source} has {pluralize(len(source_names), 'column')}, and the model needs "
            f"{len(training_layout.column_names)}{alternative_count}: {format_list(training_layout.column_names)}. "
            "Without a header, columns are matched by position."
        )
    if training_layout.has_header:
        table.diagnostics.append(Diagnostic(DiagnosticCode.TABLE_HAS_NO_HEADER, values={"source": table.source}))
    elif table.layout.has_header:
        table.diagnostics.append(Diagnostic(DiagnosticCode.TRAINING_HAD_NO_HEADER))
    positional_matches = dict(zip(ordered_names, source_names, strict=True))
    return {name: positional_matches[name] for name in required_names}


def _check_label_position(
    chunk: TableChunk, table: SourceTable, training_layout: TableLayout, label: LabelSpec, source_names: dict[str, str]
) -> None:
    """Raise DataError for unlabelled rows with one extra cell, which could be mistaken for labelled rows."""
    names = table.layout.column_names
    if len(names) != len(training_layout.column_names) or (table.layout.has_header and training_layout.has_header):
        return
    name = names[training_layout.column_names.index(label.name)]
    cells = chunk.cells[name]
    if name in source_names.values() or label.indices_by_key.keys() & set(
        compute_category_keys(cells, label.compute_key).unique()
    ):
        return
    if (numeric_rows := parse_numbers_leniently(cells).is_not_null().arg_true()).len():
        row_index = numeric_rows[0]
        raise DataError(
            f"{chunk.format_location(row_index, name)}: {quote_value(cells[row_index])} is in the label's "
            "position from training, and is not a class. Remove the extra column or the delimiter that ends "
            "each line."
        )
