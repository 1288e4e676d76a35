"""Inference of each column's notation: unit, decimal mark, day and month order, and century.

Each column starts from a prior, and then its cells vote. In training, the prior comes from the delimiter. At
inference, it is the notation from training, and it is strong: it holds unless the entire file has another notation.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from rosenblatt.core.diagnostics import Diagnostic, DiagnosticCode, DiagnosticValues
from rosenblatt.data.parsers import dates, numbers, suffixes
from rosenblatt.data.parsers.categories import compute_category_keys
from rosenblatt.data.parsers.disambiguation import MIN_DECISIVE_VOTE_COUNT, choose_notation
from rosenblatt.data.parsers.numbers import DecimalMark
from rosenblatt.data.schema.columns import ColumnSpec
from rosenblatt.data.table import ReadOptions, SourceTable, TableChunk, TableLayout
from rosenblatt.errors import DataError
from rosenblatt.utils.text import quote_value

_MAX_VOTING_ROW_COUNT = 10_000  # at inference


def infer_notation(
    columns: Sequence[ColumnSpec], sample: pl.DataFrame, table: SourceTable, read_options: ReadOptions
) -> list[ColumnSpec]:
    """Return `columns` with the notation inferred from the training `sample`."""
    columns = [_infer_scaling(column, sample[column.name]) for column in columns]
    cells = _normalize_columns(columns, sample)
    numeric_columns = [
        _initialize_training_notation(column, cells[column.name], table)
        for column in columns
        if _has_decimal_mark(column)
    ]
    numeric_columns = [_reserve_byte_unit(column, sample[column.name]) for column in numeric_columns]
    votes = {
        column.name: numbers.count_decimal_mark_votes(cells[column.name], column.unit) for column in numeric_columns
    }
    updated_columns = _assign_decimal_marks(numeric_columns, votes, read_options, is_strong_prior=False)
    for column in columns:
        if column.type.is_date:
            fields = dates.extract_date_fields(cells[column.name])
            has_utc_offsets = bool((dates.compute_utc_offsets(fields) != 0).any())
            date_column = replace(
                column,
                century_start=dates.infer_century_start(fields),
                is_local_time=True,
                has_utc_offsets=has_utc_offsets,
            )
            updated_columns[column.name] = _assign_date_order(date_column, fields, read_options, is_strong_prior=False)
    return [updated_columns.get(column.name, column) for column in columns]


def adjust_notation(
    columns: Sequence[ColumnSpec],
    first_chunk: TableChunk,
    table: SourceTable,
    training_layout: TableLayout,
    read_options: ReadOptions,
) -> list[ColumnSpec]:
    """Return a model's `columns` with the notation of the inference table that starts with `first_chunk`."""
    first_chunk = first_chunk.select_rows(np.arange(len(first_chunk)) < _MAX_VOTING_ROW_COUNT)
    cells = _normalize_columns(columns, first_chunk.cells)
    numeric_columns = [
        _initialize_inference_notation(column, first_chunk, cells[column.name], table, training_layout)
        for column in columns
        if _has_decimal_mark(column)
    ]
    string_columns = [column for column in numeric_columns if cells[column.name].dtype == pl.String]
    if all(column.decimal == "." and numbers.can_cast_to_float(cells[column.name]) for column in string_columns):
        string_columns = []  # Their votes cannot change the result.
    votes = {
        column.name: numbers.count_decimal_mark_votes(cells[column.name], column.unit) for column in string_columns
    }
    updated_columns = _assign_decimal_marks(numeric_columns, votes, read_options, is_strong_prior=True)
    changed_names = [
        column.name for column in string_columns if column.decimal not in (None, updated_columns[column.name].decimal)
    ]
    if read_options.decimal is None and (changed_names := [name for name in changed_names if votes[name][None]]):
        values: DiagnosticValues = {"source": first_chunk.source, "columns": changed_names}
        table.diagnostics.append(Diagnostic(DiagnosticCode.DECIMAL_MARK_CHANGED, values=values))
    for column in columns:
        if column.type.is_date:
            fields = dates.extract_date_fields(cells[column.name])
            updated_columns[column.name] = date_column = _assign_date_order(
                column, fields, read_options, is_strong_prior=True
            )
            if read_options.day_first is None and column.day_first not in (None, date_column.day_first):
                values = {"source": first_chunk.source, "day_first": date_column.day_first}
                table.diagnostics.append(Diagnostic(DiagnosticCode.DATE_ORDER_CHANGED, column.name, values))
    return [updated_columns.get(column.name, column) for column in columns]


def _assign_decimal_marks(
    columns: list[ColumnSpec],
    votes: dict[str, Counter[DecimalMark | None]],
    read_options: ReadOptions,
    is_strong_prior: bool,
) -> dict[str, ColumnSpec]:
    """Return `columns` by name, with `decimal` set by a table-wide vote that each column's votes can override."""
    table_votes: Counter[DecimalMark | None] = sum(votes.values(), Counter())
    if min(table_votes["."], table_votes[","]) >= MIN_DECISIVE_VOTE_COUNT:
        table_votes.clear()  # The columns come from files of two locales.

    def choose_mark(column: ColumnSpec) -> DecimalMark | None:
        table_mark = (
            choose_notation(table_votes, column.decimal if is_strong_prior else None, is_strong_prior=is_strong_prior)
            or column.decimal
        )
        return read_options.decimal or choose_notation(
            votes.get(column.name, Counter()), table_mark, is_strong_prior=is_strong_prior
        )

    return {column.name: replace(column, decimal=choose_mark(column)) for column in columns}


def _assign_date_order(
    column: ColumnSpec, fields: pl.DataFrame, read_options: ReadOptions, is_strong_prior: bool
) -> ColumnSpec:
    if dates.has_only_dotted_dates(fields) and not column.has_dotted_dates:
        column = replace(column, day_first=True, has_dotted_dates=True)
    if read_options.day_first is not None:
        return replace(column, day_first=read_options.day_first)
    # A numeric column is often entirely ambiguous, but a date column seldom is. So in training, a single
    # date that shows the order is probably correct.
    votes = dates.count_date_order_votes(fields, column.has_dotted_dates)
    vote_weight = 1 if is_strong_prior else 12
    return replace(
        column,
        day_first=choose_notation(votes, column.day_first, is_strong_prior=is_strong_prior, vote_weight=vote_weight),
    )


def _has_decimal_mark(column: ColumnSpec) -> bool:
    return column.type.is_numeric and column.time_unit is None


def _normalize_columns(columns: Sequence[ColumnSpec], cells: pl.DataFrame) -> dict[str, pl.Series]:
    return {column.name: column.normalize_notation(cells[column.name]) for column in columns}


def _infer_scaling(column: ColumnSpec, cells: pl.Series) -> ColumnSpec:
    """Return `column` with `has_magnitude_suffixes` set from its cells, whether its role was inferred or specified."""
    if not column.type.is_number or column.time_unit or cells.dtype != pl.String:
        return column
    return replace(column, has_magnitude_suffixes=suffixes.has_multiplier_suffixes(cells))


def _reserve_byte_unit(column: ColumnSpec, cells: pl.Series) -> ColumnSpec:
    """Return `column` with `BYTE_UNIT` if its cells, such as 2.9K and 3M, could be file sizes."""
    if column.has_magnitude_suffixes and not column.unit and suffixes.is_possible_byte_column(cells):
        return replace(column, unit=suffixes.BYTE_UNIT)
    return column


def _initialize_training_notation(column: ColumnSpec, cells: pl.Series, table: SourceTable) -> ColumnSpec:
    """Return a training `column` with its unit and the prior for its decimal mark."""
    column = replace(column, decimal=_get_default_decimal_mark(cells, table))
    if cells.dtype != pl.String:
        return column
    if table.is_workbook and cells.str.ends_with("%").any():
        return replace(column, is_percent_fraction=True)
    # In a number pair, only the second number has the unit.
    unit_cells = cells.tail(len(cells) // 2) if column.type.is_number_pair else cells
    return replace(column, unit=numbers.infer_unit(unit_cells))


def _initialize_inference_notation(
    column: ColumnSpec, first_chunk: TableChunk, cells: pl.Series, table: SourceTable, training_layout: TableLayout
) -> ColumnSpec:
    """Return a `column` of an inference table with its unit and the prior for its decimal mark."""
    if column.unit == "%":
        _check_percent_scale(first_chunk, cells)
    # A currency symbol may be added if training had no unit.
    added_unit = "" if column.display_unit or cells.dtype != pl.String else numbers.infer_unit(cells)
    return replace(
        column,
        decimal=_get_prior_decimal_mark(column, cells, table, training_layout),
        unit=added_unit if numbers.is_currency(added_unit) else column.unit,
        is_percent_fraction=column.is_percent_fraction or table.is_workbook,
        # In a column trained on 0 and 1, an F without any T may mean female.
        is_boolean=column.is_boolean and set(compute_category_keys(cells).drop_nulls()) != {"f"},
    )


def _get_default_decimal_mark(cells: pl.Series, table: SourceTable) -> DecimalMark | None:
    """Return ".", or None if the delimiter or `cells` suggest that the decimal mark could be a comma."""
    delimiter = table.layout.delimiter
    if delimiter == ";":
        return None
    if cells.dtype != pl.String:
        return "."
    # In a column that also has 950, the point in 8.893 may be a thousands separator.
    ambiguity_pattern = "," if delimiter in (",", None) else r",|^\s*-?[0-9]{3}\s*$"
    return None if cells.str.contains(ambiguity_pattern).any() else "."


def _get_prior_decimal_mark(
    column: ColumnSpec, cells: pl.Series, table: SourceTable, training_layout: TableLayout
) -> DecimalMark | None:
    """Return the decimal mark from training, unless the delimiter indicates that the file has another locale."""
    delimiter = table.layout.delimiter
    if table.is_workbook and column.decimal == ",":
        return None  # Numeric cells are read with a decimal point, and text cells as typed.
    if table.is_typed or len(table.layout.column_names) == 1 or delimiter == training_layout.delimiter:
        return column.decimal
    if delimiter == "," and column.decimal == ".":
        return "."
    if delimiter in (",", None):
        return _get_default_decimal_mark(cells, table)
    return None if ";" in (delimiter, training_layout.delimiter) else column.decimal


def _check_percent_scale(chunk: TableChunk, cells: pl.Series) -> None:
    """Raise DataError if `cells` are small numbers without a % sign, since programs store 25% as 0.25."""
    if cells.cast(pl.String).str.contains("%", literal=True).any():
        return
    magnitudes = np.abs(numbers.parse_numbers_leniently(cells).fill_null(0).to_numpy())
    nonzero_rows = np.flatnonzero(magnitudes)
    if len(nonzero_rows) and np.median(magnitudes[nonzero_rows]) <= 1:
        row_index = int(nonzero_rows[magnitudes[nonzero_rows] <= 1][0])
        raise DataError(
            f"{chunk.format_location(row_index, cells.name)}: {quote_value(cells[row_index])} could be "
            "a percentage or a fraction, and training had percentages such as 25%. Write it with a % sign."
        )
