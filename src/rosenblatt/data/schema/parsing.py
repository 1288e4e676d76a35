"""Parsing of cells according to their column's spec. No cell's value depends on another cell.

In a numeric or date column, a cell that does not parse is treated as missing in training, and by a model whose
training had such cells. A cell that could be a value in another notation is an error.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, NoReturn

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rosenblatt.core.arrays import Floats
from rosenblatt.core.diagnostics import Diagnostic, DiagnosticCode, DiagnosticValues
from rosenblatt.core.privacy import sum_supports
from rosenblatt.data.parsers import categories, dates, lists, numbers, suffixes
from rosenblatt.data.parsers.durations import parse_durations
from rosenblatt.data.schema.columns import ColumnSpec, get_secondary_column_name, map_sentinels_to_tokens
from rosenblatt.data.table import TableChunk
from rosenblatt.errors import DataError
from rosenblatt.message_templates import Message, OptionReference, join_messages
from rosenblatt.utils.text import pluralize, quote_value

# Why a column is parsed, which determines the remedies that an error suggests.
type Purpose = Literal["training", "points", "scoring"]
type RowIndexArray = NDArray[np.intp]
_DECIMAL_MARK_NAMES = {".": "point", ",": "comma"}
_DIGITS_BY_BOOLEAN_TOKEN = {token: str(int(boolean)) for token, boolean in categories.BOOLEANS_BY_TOKEN.items()}
_MAX_EXAMPLE_COUNT = 3
_MAX_ERROR_COUNT = 20
_MAX_SPECIAL_TOKEN_COUNT = 10


@dataclass
class CellAnomalies:
    """Counts and examples of unparsed and infinite cells. Addition merges two instances."""

    counts: Counter[tuple[str, bool]] = field(default_factory=Counter)  # by (column name, is_infinite)
    examples: dict[tuple[str, bool], list[tuple[str, str]]] = field(default_factory=dict)  # (location, cell)

    def add(self, chunk: TableChunk, name: str, row_indices: RowIndexArray, is_infinite: bool = False) -> None:
        self.counts[name, is_infinite] += len(row_indices)
        examples = self.examples.setdefault((name, is_infinite), [])
        for row_index in row_indices[: _MAX_EXAMPLE_COUNT - len(examples)].tolist():
            examples.append(
                (f"{chunk.location_unit} {chunk.line_numbers[row_index]}", str(chunk.cells[name][row_index]))
            )

    def __add__(self, other: CellAnomalies) -> CellAnomalies:
        return CellAnomalies(self.counts + other.counts, other.examples | self.examples)

    def mark_columns(self, columns: Sequence[ColumnSpec]) -> tuple[ColumnSpec, ...]:
        """Return `columns`, with `has_unparsed_cells` set on those that had unparsed cells."""
        return tuple(
            replace(column, has_unparsed_cells=True) if self.counts[column.name, False] else column
            for column in columns
        )

    def get_diagnostics(self) -> list[Diagnostic]:
        diagnostics = []
        for (name, is_infinite), cell_count in self.counts.items():
            code = DiagnosticCode.INFINITE_CELLS if is_infinite else DiagnosticCode.UNPARSED_CELLS
            locations, cells = zip(*self.examples[name, is_infinite], strict=True)
            values: DiagnosticValues = {"cell_count": cell_count, "locations": locations}
            diagnostics.append(Diagnostic(code, name, values, row_values={"cells": cells}))
        return diagnostics


def parse_chunk(
    chunk: TableChunk,
    columns: Sequence[ColumnSpec],
    purpose: Purpose = "training",
    anomalies: CellAnomalies | None = None,
) -> pl.DataFrame:
    """Return the used `columns` as floats (numbers, and dates as days since 1970), strings or LIBSVM entries.

    Raise one DataError with a line for each invalid column.
    """
    parsed_columns = []
    errors: list[Message | DataError] = []
    for column in columns:
        if column.type.is_excluded:
            continue
        try:
            parsed_columns += column.type.parse(
                _ChunkColumnParser(chunk, column, purpose, anomalies or CellAnomalies())
            )
        except DataError as error:
            errors.append(error)
    if omitted_count := len(errors[_MAX_ERROR_COUNT:]):
        errors[_MAX_ERROR_COUNT:] = [f"{pluralize(omitted_count, 'more column has', 'more columns have')} errors."]
    if errors:
        raise DataError(join_messages("\n", errors))
    return pl.DataFrame(parsed_columns)


def detect_special_tokens(
    column: ColumnSpec, cells: pl.Series, min_rows: int, get_row_supports: Callable[[], Floats]
) -> ColumnSpec:
    """Return a numeric or date `column` with the unparsed cells whose support reaches `min_rows`."""
    if cells.dtype != pl.String or not column.type.has_special_tokens:
        return column
    counts = cells.to_frame("cell").drop_nulls().group_by("cell").len()
    frequent_cells = counts.filter(pl.col("len") >= max(2, min_rows)).sort("len", "cell", descending=True)
    if frequent_cells.is_empty():
        return column
    chunk = TableChunk(frequent_cells.select(pl.col("cell").alias(column.name)), np.arange(frequent_cells.height), "")
    parser = _ChunkColumnParser(chunk, column, "training", CellAnomalies())
    try:
        column.type.parse(parser)
    except DataError:  # Parsing the full table reports the error with its line number.
        return column
    candidates = frequent_cells["cell"].gather(parser.unparsed_rows)
    if candidates.is_empty():
        return column
    candidate_indices = cells.replace_strict(candidates, range(len(candidates)), default=None).fill_null(
        len(candidates)
    )
    supports = sum_supports(candidate_indices.to_numpy(), get_row_supports(), len(candidates) + 1)
    tokens = [categories.normalize_raw_value(cell) for cell in candidates.filter(supports[:-1] >= min_rows)]
    modes_by_key = {categories.canonicalize_value(token): token for token in tokens[::-1]}
    special_tokens = [token for token in dict.fromkeys(tokens) if token in modes_by_key.values()][
        :_MAX_SPECIAL_TOKEN_COUNT
    ]
    return replace(column, has_unparsed_cells=True, special_tokens=tuple(special_tokens))


class _ChunkColumnParser:
    """The `CellParser` for one column of a chunk. It records unparsed and infinite cells in `anomalies`."""

    def __init__(self, chunk: TableChunk, column: ColumnSpec, purpose: Purpose, anomalies: CellAnomalies) -> None:
        self.chunk = chunk
        self.column = column
        self.purpose = purpose
        self.anomalies = anomalies
        self.cells = chunk.cells[column.name]
        self.unparsed_rows: RowIndexArray = np.empty(0, np.intp)

    def parse_sparse_entries(self) -> list[pl.Series]:
        if self.cells.dtype != pl.List:
            raise DataError(f"{self.chunk.source} is not in the LIBSVM format, as the model needs.")
        return [self.cells]

    def parse_lists(self) -> list[pl.Series]:
        items = lists.split_list_cells(self.cells.cast(pl.String), self.column.list_separator)
        return [items.list.join("; ").alias(self.column.name)]

    def parse_strings(self) -> list[pl.Series]:
        text = self.cells.cast(pl.String)
        if self.column.is_boolean and self.purpose == "scoring":
            # In a column that also has a 2, a 1 could mean true or false. A new word is only an unseen category.
            is_numeric = self.column.compute_keys(text).cast(pl.Float64, strict=False).is_not_null()
            if (row_index := _find_first_true(is_numeric)) is not None:
                self._raise_invalid_cell(row_index, "is neither true nor false")
        return [text]

    def _to_series(self, *arrays: Floats) -> list[pl.Series]:
        """Return the primary and the optional secondary array as named series, with null for NaN."""
        names = (self.column.name, get_secondary_column_name(self.column.name))
        return [pl.Series(name, values, nan_to_null=True) for name, values in zip(names, arrays, strict=False)]

    def parse_numbers(self) -> list[pl.Series]:
        cells = self.cells
        unit = self.column.time_unit
        if cells.dtype == pl.String and unit is not None:
            durations = parse_durations(cells, unit)
            unparsed_rows = _get_true_indices(durations.is_null() & numbers.normalize_number_text(cells).is_not_null())
            return self._to_series(
                self._resolve_unparsed_cells(durations.to_numpy(), unparsed_rows, "a time such as 15:30 or 1:18:48")
            )
        values, unparsed_rows = self._parse_floats(self.column.normalize_notation(cells))
        if len(infinite_rows := np.flatnonzero(np.isinf(values))):
            if self.purpose == "points":
                self._raise_invalid_cell(infinite_rows[0], "is not a finite number")
            self.anomalies.add(self.chunk, self.column.name, infinite_rows, is_infinite=True)
        self._validate_magnitudes(values, unparsed_rows)
        return self._to_series(self._resolve_unparsed_cells(values, unparsed_rows, "a number"))

    def _validate_magnitudes(self, values: Floats, unparsed_rows: RowIndexArray) -> None:
        """Raise DataError at a cell whose magnitude the column's notation does not determine."""
        column = self.column
        if ambiguity := suffixes.find_ambiguous_cell(self.cells, values, column.unit, column.has_magnitude_suffixes):
            self._raise_invalid_cell(*ambiguity)
        if not len(unparsed_rows):
            return
        cells = self.cells.gather(unparsed_rows)
        is_invalid = numbers.normalize_number_text(cells).str.contains(numbers.ABBREVIATED_AMOUNT_PATTERN)
        if not self.chunk.read_options.lenient:
            is_invalid |= suffixes.has_suffix(cells, column.unit)
        if (index := _find_first_true(is_invalid & self._lookup_sentinels(unparsed_rows).is_null())) is not None:
            error = "is not a number in the column's notation, as its suffix could be a multiplier or a unit"
            remedy: Message = "write all of the column's numbers in full and in one unit"
            if self.purpose == "training":
                remedy = t"{remedy}, or read codes with {OptionReference('category', column.name)}"
            self._raise_invalid_cell(unparsed_rows[index], error, remedy)

    def parse_number_pairs(self) -> list[pl.Series]:
        first, second = (
            self._parse_floats(component_cells)[0] for component_cells in numbers.split_number_pairs(self.cells)
        )
        if ambiguity := suffixes.find_ambiguous_cell(self.cells, second, self.column.unit, is_scaled=False):
            self._raise_invalid_cell(*ambiguity)
        is_complete = np.isfinite(first) & np.isfinite(second)
        unparsed_rows = _get_true_indices(
            numbers.normalize_number_text(self.cells).is_not_null() & pl.Series(~is_complete)
        )
        first = np.where(is_complete, first, np.nan)
        second = np.where(is_complete, second, np.nan)
        return self._to_series(self._resolve_unparsed_cells(first, unparsed_rows, "two numbers such as 120/80"), second)

    def _parse_floats(self, cells: pl.Series) -> tuple[Floats, RowIndexArray]:
        """Return the value of each cell, and the indices of the cells that are neither missing nor a number."""
        floats = cells.cast(pl.Float64, strict=False)
        values = floats.to_numpy()
        if cells.dtype != pl.String:
            return values, self.unparsed_rows
        if floats.null_count() > cells.null_count():
            values = cells.str.strip_chars().cast(pl.Float64, strict=False).to_numpy()
        is_formatted = np.isnan(values)
        if self.column.decimal != ".":
            is_formatted |= cells.str.contains(".", literal=True).fill_null(False).to_numpy()
        if is_formatted.sum() == cells.null_count():
            return values, self.unparsed_rows
        values = values.copy()
        row_indices = np.flatnonzero(is_formatted)
        values[row_indices], unparsed_rows = self._parse_formatted_numbers(cells.gather(row_indices), row_indices)
        return values, row_indices[unparsed_rows]

    def _parse_formatted_numbers(self, cells: pl.Series, row_indices: RowIndexArray) -> tuple[Floats, RowIndexArray]:
        """Parse `cells` that are not float literals and lie at `row_indices`. Return as `_parse_floats` does."""
        column = self.column
        decimal_mark = column.decimal
        text = numbers.normalize_number_text(cells, column.unit)
        if column.is_boolean:
            text = text.replace(_DIGITS_BY_BOOLEAN_TOKEN)
        if column.is_percent_fraction:
            text = text.str.replace(" ?%$", "e-2")
        if (
            decimal_mark is None
            and (index := _find_first_true(text.str.contains(numbers.AMBIGUOUS_NUMBER_PATTERN))) is not None
        ):
            fails_with_point, fails_with_comma = (
                numbers.to_float_literals(text, candidate_mark).is_null() for candidate_mark in (".", ",")
            )
            decisive_row = _find_first_true(fails_with_point != fails_with_comma)
            self._raise_ambiguous_notation(
                row_indices[index],
                "could have a decimal mark or a thousands separator",
                None if decisive_row is None else row_indices[decisive_row],
                t"{OptionReference('decimal', '.')} or {OptionReference('decimal', ',')}",
            )
        values = numbers.to_float_literals(text, decimal_mark).cast(pl.Float64, strict=False)
        unparsed_rows = _get_true_indices(values.is_null() & text.is_not_null())
        other_mark: numbers.DecimalMark = "," if decimal_mark == "." else "."
        if (
            decimal_mark
            and (index := _find_first_true(numbers.to_float_literals(text[unparsed_rows], other_mark).is_not_null()))
            is not None
        ):
            error = f"is not a number where the decimal mark is a {_DECIMAL_MARK_NAMES[decimal_mark]}"
            self._raise_inconsistent_notation(
                row_indices[unparsed_rows[index]], error, OptionReference("decimal", other_mark)
            )
        return values.to_numpy(), unparsed_rows

    def parse_dates(self) -> list[pl.Series]:
        """Return the days since 1970 in UTC and, if the column has `is_local_time`, in local time."""
        text = self.cells.cast(pl.String)
        raw_values = text.unique(maintain_order=True)
        fields = dates.extract_date_fields(self.column.normalize_notation(raw_values))

        def find_first_row(raw_value_mask: pl.Series) -> int | None:
            index = _find_first_true(raw_value_mask)
            return None if index is None else text.index_of(raw_values[index])

        days = self._compute_days(fields, find_first_row)
        is_unparsed = days.is_null() & fields["filled"]
        unparsed_rows = self.unparsed_rows
        if is_unparsed.any():
            if (row_index := find_first_row(is_unparsed & dates.mask_valid_dates(fields))) is not None:
                self._raise_invalid_cell(row_index, "needs its century, as the dates span over a hundred years")
            if (
                row_index := find_first_row(is_unparsed & raw_values.str.contains(dates.NUMERIC_DATE_PATTERN))
            ) is not None:
                self._raise_invalid_cell(row_index, "does not match the column's date format")
            unparsed_rows = _get_true_indices(text.is_in(raw_values.filter(is_unparsed).implode()))
        value_indices = text.replace_strict(raw_values, np.arange(len(raw_values)), return_dtype=pl.Int64).to_numpy()
        utc_days = self._resolve_unparsed_cells(days.to_numpy()[value_indices], unparsed_rows, "a date")
        if not self.column.is_local_time:
            return self._to_series(utc_days)
        local_days = (days + dates.compute_utc_offsets(fields)).to_numpy()[value_indices]
        return self._to_series(utc_days, local_days)

    def _compute_days(self, fields: pl.DataFrame, find_first_row: Callable[[pl.Series], int | None]) -> pl.Series:
        """Return the days since 1970 in UTC. Raise DataError if a date's field order is ambiguous or inconsistent."""
        column = self.column
        compute_days = partial(
            dates.compute_epoch_days,
            fields,
            century_start=column.century_start,
            has_dotted_dates=column.has_dotted_dates,
        )
        is_day_first = column.day_first is not False
        days = compute_days(day_first=is_day_first)
        if not fields["a"].count():
            return days
        swapped_days = compute_days(day_first=not is_day_first)
        if column.day_first is None:
            if (row_index := find_first_row(days != swapped_days)) is not None:
                options = t"{OptionReference('day_first', True)} or {OptionReference('day_first', False)}"
                decisive_row = find_first_row(days.is_null() != swapped_days.is_null())
                self._raise_ambiguous_notation(row_index, "may put the day or the month first", decisive_row, options)
            return days.fill_null(swapped_days)
        if (row_index := find_first_row(days.is_null() & swapped_days.is_not_null())) is not None:
            first_field = "day" if column.day_first else "month"
            error = f"is not a date where the {first_field} comes first"
            self._raise_inconsistent_notation(row_index, error, OptionReference("day_first", not column.day_first))
        return days

    def _lookup_sentinels(self, row_indices: RowIndexArray) -> pl.Series:
        """Return the sentinel of each cell at `row_indices` that is a special token, and null for any other."""
        sentinels_by_key = {
            categories.canonicalize_value(token): sentinel
            for sentinel, token in map_sentinels_to_tokens(self.column.special_tokens).items()
        }
        keys = categories.compute_category_keys(self.cells.gather(row_indices), categories.canonicalize_value)
        return keys.replace_strict(sentinels_by_key, default=None, return_dtype=pl.Float64)

    def _resolve_unparsed_cells(self, values: Floats, unparsed_rows: RowIndexArray, expected_format: str) -> Floats:
        """Return `values` with a sentinel for each special token. Record or reject the other unparsed cells."""
        if not len(unparsed_rows):
            return values
        values = values.copy()
        values[unparsed_rows] = self._lookup_sentinels(unparsed_rows).to_numpy()
        self.unparsed_rows = unparsed_rows[np.isnan(values[unparsed_rows])]
        lenient = self.chunk.read_options.lenient
        if len(self.unparsed_rows):
            if lenient is False or not (lenient or self.column.has_unparsed_cells or self.purpose == "training"):
                remedy = t"count such cells as missing with {OptionReference('lenient', True)}"
                self._raise_invalid_cell(self.unparsed_rows[0], f"is not {expected_format}", remedy)
            self.anomalies.add(self.chunk, self.column.name, self.unparsed_rows)
        return values

    def _format_cell(self, row_index: int) -> str:
        return f"{self.chunk.format_location(row_index, self.column.name)}: {quote_value(self.cells[int(row_index)])}"

    def _raise_ambiguous_notation(
        self, row_index: int, error: str, decisive_row: int | None, options: Message
    ) -> NoReturn:
        if decisive_row is not None:
            location = f"{self.chunk.location_unit} {self.chunk.line_numbers[decisive_row]}"
            error += f", and {quote_value(self.cells[int(decisive_row)])} in {location} could be a typo"
        raise DataError(t"{self._format_cell(row_index)} {error}. Specify which with {options}.")

    def _raise_inconsistent_notation(self, row_index: int, error: str, alternative_option: OptionReference) -> NoReturn:
        raise DataError(
            t"{self._format_cell(row_index)} {error}. "
            t"Correct it, or use {alternative_option} if the whole table is written that way."
        )

    def _raise_invalid_cell(self, row_index: int, error: str, remedy: Message = "leave the cell empty") -> NoReturn:
        name = self.column.name
        if self.purpose == "points":
            remedy = t"{remedy}, or read the column as categories with {OptionReference('exact', name)}"
        raise DataError(t"{self._format_cell(row_index)} {error}. Correct it, or {remedy}.")


def _get_true_indices(mask: pl.Series) -> RowIndexArray:
    return mask.arg_true().to_numpy().astype(np.intp)


def _find_first_true(mask: pl.Series) -> int | None:
    return mask.arg_true()[0] if mask.any() else None
