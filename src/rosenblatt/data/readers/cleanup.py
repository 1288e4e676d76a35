"""Removal of non-data rows and columns from a text file or a workbook.

These are blank rows, trailing empty columns, repeated headers and totals. A row is a total if it has a keyword
such as "Total", and if the numbers add up in every row that has that keyword.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, takewhile

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rosenblatt.core.diagnostics import Diagnostic, DiagnosticCode, DiagnosticValues
from rosenblatt.data.parsers import numbers
from rosenblatt.data.parsers.disambiguation import choose_notation
from rosenblatt.data.readers.header import TableHeader
from rosenblatt.data.table import MAX_BLANK_LINE_COUNT, ExpectedLayout, SourceTable, TableChunk, TableLayout
from rosenblatt.errors import DataError

_SUM_KEYWORDS = "totals?|totaal|totale|sum|summe|gesamt"
_MEAN_KEYWORDS = "average|mean|avg"
_TOTAL_KEYWORD_PATTERN = rf"(?i)^ *(?:(?:grand|sub)[- ]?)?(?:{_SUM_KEYWORDS}|{_MEAN_KEYWORDS}) *:? *$|\S total *$"
_FOOTER_ROW_COUNT = 4  # A row of averages must be among this many final rows.


def build_clean_table(
    chunks: Iterator[TableChunk], header: TableHeader, delimiter: str | None, expected_layout: ExpectedLayout
) -> SourceTable:
    """Return the table without its trailing empty columns, repeated headers and totals."""
    first_chunk = next(chunks)
    names = list(header.column_names)
    diagnostics = list(header.diagnostics)

    def is_empty_unnamed(name: str) -> bool:
        return name in header.generated_names and not _mask_nonblank_cells(first_chunk.cells[name]).any()

    empty_columns = list(takewhile(is_empty_unnamed, reversed(names)))
    if not header.has_names:
        # An empty last cell is a missing value, where the model has a column for it.
        empty_columns = empty_columns[: max(0, len(names) - len(expected_layout.column_names))]
    raw_chunks = report_blank_lines(chain([first_chunk], chunks), expected_layout, diagnostics)
    trimmed_chunks = (_trim_chunk(chunk, header, empty_columns, diagnostics) for chunk in raw_chunks)
    layout = TableLayout(tuple(names[: len(names) - len(empty_columns)]), header.has_names, delimiter)
    data_chunks = _drop_total_rows(filter(len, trimmed_chunks), expected_layout, diagnostics)
    return SourceTable(first_chunk.source, layout, data_chunks, diagnostics, index_columns=header.index_columns)


def report_blank_lines(
    chunks: Iterable[TableChunk], expected_layout: ExpectedLayout, diagnostics: list[Diagnostic]
) -> Iterator[TableChunk]:
    """Yield `chunks` unchanged. In prediction, add a diagnostic for blank lines, since they get no output."""
    blank_line_numbers: list[int] = []
    for chunk in chunks:
        blank_line_numbers += chunk.blank_line_numbers
        yield chunk
    if blank_line_numbers and expected_layout.is_prediction:
        diagnostics.append(
            Diagnostic(DiagnosticCode.BLANK_LINES_SKIPPED, values=_describe_location(chunk, blank_line_numbers))
        )


def drop_blank_rows(chunk: TableChunk) -> TableChunk:
    has_content = np.zeros(len(chunk), dtype=bool)
    for cells in chunk.cells:
        has_content |= _mask_nonblank_cells(cells).to_numpy()
        if has_content.all():
            break
    return replace(
        chunk.select_rows(has_content),
        blank_line_numbers=tuple(chunk.line_numbers[~has_content][:MAX_BLANK_LINE_COUNT].tolist()),
    )


def _mask_nonblank_cells(cells: pl.Series) -> pl.Series:
    return cells.fill_null("").str.strip_chars() != ""


def _trim_chunk(
    chunk: TableChunk, header: TableHeader, empty_columns: list[str], diagnostics: list[Diagnostic]
) -> TableChunk:
    """Return `chunk` without `empty_columns` and without rows that repeat the header."""
    for name in empty_columns:
        if (row_indices := _mask_nonblank_cells(chunk.cells[name]).arg_true()).len():
            raise DataError(
                f"{chunk.format_location(row_indices[0], name)}: found a value to the right of the last column. "
                "Remove it, or give the column a name."
            )
    chunk = replace(chunk, cells=chunk.cells.drop(empty_columns))
    is_repeated_header = np.full(len(chunk), header.has_names and chunk.cells.width > 1)
    for name in (name for name in header.column_names if name not in header.generated_names):
        if not is_repeated_header.any():
            break
        is_repeated_header &= chunk.cells[name].str.strip_chars(" \ufeff").eq_missing(name).to_numpy()
    if is_repeated_header.any():
        diagnostics.append(
            _report_skipped_rows(
                DiagnosticCode.REPEATED_HEADERS_SKIPPED, chunk, np.flatnonzero(is_repeated_header).tolist()
            )
        )
    return chunk.select_rows(~is_repeated_header)


def _report_skipped_rows(code: DiagnosticCode, chunk: TableChunk, row_indices: list[int]) -> Diagnostic:
    location = _describe_location(chunk, chunk.line_numbers[row_indices].tolist())
    return Diagnostic(code, values={**location, "row_count": len(row_indices)})


def _describe_location(chunk: TableChunk, line_numbers: Sequence[int]) -> DiagnosticValues:
    return {"source": chunk.source, "unit": chunk.location_unit, "lines": line_numbers[:MAX_BLANK_LINE_COUNT]}


def _drop_total_rows(
    chunks: Iterator[TableChunk], expected_layout: ExpectedLayout, diagnostics: list[Diagnostic]
) -> Iterator[TableChunk]:
    # A group of rows may start in the previous chunk, so that chunk and the group's start index are kept.
    previous_cells = pl.DataFrame()
    group_start = 0
    for chunk in chunks:
        total_rows = _find_total_rows(chunk, previous_cells, group_start, expected_layout.known_values)
        if total_rows:
            diagnostics.append(_report_skipped_rows(DiagnosticCode.TOTALS_SKIPPED, chunk, total_rows))
        data_chunk = chunk.select_rows(~np.isin(np.arange(len(chunk)), total_rows))
        if len(data_chunk):
            yield data_chunk
        previous_cells = data_chunk.cells
        group_start = total_rows[-1] + 1 - len(total_rows) if total_rows else 0


def _find_total_rows(
    chunk: TableChunk, previous_cells: pl.DataFrame, group_start: int, known_values: frozenset[str]
) -> list[int]:
    """Return the indices of the rows of `chunk` that total their group, or all preceding rows."""
    keywords_by_row = _find_total_keywords(chunk.cells, known_values)
    if not keywords_by_row:
        return []
    cells = pl.concat([previous_cells, chunk.cells]) if previous_cells.height else chunk.cells
    floats = np.column_stack([_parse_floats(column) for column in cells])
    is_finite = np.isfinite(floats)
    # Row i holds the sum and the count of the numbers above row i, for every column.
    prefix_sums = np.zeros((cells.height + 1, 2, cells.width))
    total_row_sums = np.zeros((2, cells.width))  # the contribution of total rows to those sums and counts
    data_keywords = set()
    with np.errstate(invalid="ignore", over="ignore"):
        np.cumsum(np.stack([np.where(is_finite, floats, 0), is_finite], axis=1), axis=0, out=prefix_sums[1:])
        # Earlier chunks are no longer available, but no data row exceeds the sum of an entire chunk.
        is_partial_sum = (prefix_sums[previous_cells.height, 1] > 100) & ~(floats < 0).any(axis=0)
        for row_index, keyword in keywords_by_row.items():
            if keyword in data_keywords:
                continue
            combined_index = previous_cells.height + row_index
            row_cells = chunk.cells.row(row_index)
            is_total = partial(
                _is_total_row,
                keyword,
                row_cells,
                floats[combined_index],
                combined_index >= cells.height - _FOOTER_ROW_COUNT,
            )
            is_group_total = is_total(prefix_sums[combined_index] - prefix_sums[group_start], is_partial=False)
            if is_group_total or is_total(prefix_sums[combined_index] - total_row_sums, is_partial=is_partial_sum):
                total_row_sums += prefix_sums[combined_index + 1] - prefix_sums[combined_index]
                group_start = combined_index + 1
            else:
                data_keywords.add(keyword)
    return [row_index for row_index, keyword in keywords_by_row.items() if keyword not in data_keywords]


def _find_total_keywords(cells: pl.DataFrame, known_values: frozenset[str]) -> dict[int, str]:
    """Map the index of each row with a keyword such as "Total" to that keyword, unless it is in `known_values`."""
    # In a numeric or date column, the keyword is accepted only in the first two columns.
    first_row = enumerate(cells.row(0))
    columns = [
        pl.nth(column_index)
        for column_index, cell in first_row
        if column_index < 2 or not numbers.NUMBER_PREFIX_PATTERN.match(cell or "")
    ]
    keyword = pl.coalesce(pl.when(column.str.contains(_TOTAL_KEYWORD_PATTERN)).then(column) for column in columns)
    keywords = cells.select(keyword).to_series()
    matches = zip(keywords.is_not_null().arg_true(), keywords.drop_nulls(), strict=True)
    return {row_index: keyword for row_index, keyword in matches if keyword.strip().lower() not in known_values}


def _is_total_row(
    keyword: str,
    cells: tuple[str | None, ...],
    row_values: NDArray[np.float64],
    is_footer: bool,
    sums_and_counts: NDArray[np.float64],
    is_partial: NDArray[np.bool_] | bool,
) -> bool:
    """Return whether most of `row_values` are the sums or the means of a range of rows.

    `sums_and_counts` has shape (2, n_columns). In a column where `is_partial` is true, a larger sum also matches.
    """
    sums, counts = sums_and_counts
    row_count = counts.max()
    number_count = np.isfinite(row_values).sum()
    decimals = [re.search(r"[.,](\d+)\D*$", cell or "") for cell in cells]
    precision = np.array([10.0 ** -len(match[1]) if match else 1.0 for match in decimals])
    matches_mean = (np.abs(row_values - sums / np.maximum(counts, 1)) <= precision / 2 + 1e-9) & (counts > 0)
    if re.search(f"(?i){_MEAN_KEYWORDS}", keyword):
        # A mean can match by chance, so it must match in every column, at the end of the table.
        return bool(is_footer and row_count > 2 and matches_mean.sum() == number_count > 0)
    # A spreadsheet sums unrounded values, so the rounding errors of the displayed values accumulate.
    tolerance = np.minimum(precision * np.sqrt(row_count), 0.002 * np.abs(row_values))
    tolerance = np.where((precision == 1) & (np.abs(sums - sums.round()) > 1e-6), 0.5, tolerance)
    matches_sum = np.abs(row_values - sums) <= tolerance + 1e-9 * np.abs(row_values)
    matches_sum |= (row_values == row_count) & (counts == 0)  # The total of a string column is the row count.
    matches_sum |= is_partial & (row_values > sums) & (sums > 0)
    matches_sum &= row_values != 0
    # A row that equals the one above it is a sum only under a word such as "Subtotal".
    is_decisive = matches_sum if re.search(r"(?i)\S ?total", keyword) else matches_sum & (counts != 1)
    return bool(2 * (matches_sum | matches_mean).sum() > number_count and is_decisive.any())


def _parse_floats(cells: pl.Series) -> NDArray[np.float64]:
    if not any(numbers.NUMBER_PREFIX_PATTERN.match(cell) for cell in cells.drop_nulls().tail(20)):
        return np.full(len(cells), np.nan)
    if numbers.can_cast_to_float(cells):
        return cells.cast(pl.Float64).to_numpy()
    unit = numbers.infer_unit(cells)
    text = numbers.to_float_literals(
        numbers.normalize_number_text(cells, unit), choose_notation(numbers.count_decimal_mark_votes(cells, unit))
    )
    return text.cast(pl.Float64, strict=False).to_numpy()
