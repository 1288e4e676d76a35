"""A parser for a truth table written as a grid: CSV, Markdown or aligned text.

The general table reader does not apply, since here a cell such as x, f or - is a value, and the columns must be
partitioned into inputs and outputs.
"""

import csv
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from rosenblatt.errors import DataError
from rosenblatt.logic.inputs import MAX_TRUTH_TABLE_INPUTS, make_default_names
from rosenblatt.logic.parsed_truth_table import MAX_CELL_COUNT, ParsedTruthTable, check_table_size, make_output_names
from rosenblatt.utils.text import escape_spreadsheet_formula, pluralize, quote_value

type LineCells = tuple[str, ...]  # Not a list: the garbage collector would repeatedly scan a million lists.
type NumberedLine = tuple[int, LineCells]
type CellKinds = NDArray[np.uint8]

# A cell kind less than `_OTHER` is a valid truth table value.
_ZERO, _ONE, _DONT_CARE, _MINUS_ONE, _OTHER, _BLANK = range(6)
# Spreadsheets write TRUE and FALSE in the user's language.
_CELL_PATTERNS = {
    _ZERO: r"[+-]?0+(?:[.,]0*)?(?:e[+-]?0+)?|f|false|no|off|l|low|falsch|faux|falso|onwaar",
    _ONE: r"\+?0*1(?:[.,]0*)?(?:e[+-]?0+)?|t|true|yes|on|h|high|wahr|vrai|verdadero|vero|waar",
    _MINUS_ONE: r"[-−]1(?:[.,]0*)?",
    _DONT_CARE: r"[-–—−x×*?d]|dc",
    _BLANK: r"\|*",
}
_COMMENT_HEADER_PATTERN = re.compile(r"(?i)(?:remark|note|comment|description|meaning)s?")
_ROW_NUMBER_PATTERN = re.compile(r"m?(?:0|[1-9][0-9]*)")
_SEPARATOR_LINE_PATTERN = re.compile(r"[\s|+:]*+(?:-[-:]|==|──)[-=─┼\s|+:]*+")
_DELIMITER_SAMPLE_ROW_COUNT = 200


def parse_grid(lines: list[str], source: str) -> ParsedTruthTable:
    """Parse `lines` with inputs on the left, outputs on the right, and rows in any order."""
    delimiter = max("\t;,| ", key=lambda candidate: _count_values(lines, candidate, source))
    header, rows = _split_header(list(_split_lines(lines, delimiter, source)), source)
    kinds, column_indices = _classify_columns(header, rows, source)
    # An empty column, or a vertical bar, conventionally divides the inputs from the outputs.
    divider_indices = np.flatnonzero(np.diff(column_indices) > 1) + 1
    divider_index = int(divider_indices[0]) if len(divider_indices) == 1 else None
    line_numbers = [line_number for line_number, _ in rows]
    input_count, source_row_indices = _find_inputs(kinds, divider_index, line_numbers, source)
    output_count = len(column_indices) - input_count
    check_table_size(input_count, output_count, source)
    is_missing = source_row_indices < 0
    if is_missing.any() and len(np.unique(kinds[:, input_count:])) == 1:
        raise DataError(
            f"{source} leaves out {pluralize(int(is_missing.sum()), 'row')} and gives the others "
            'one value. Add the missing rows, with "-" where the output does not matter.'
        )
    output_kinds = np.where(is_missing[:, None], np.uint8(_DONT_CARE), kinds[source_row_indices, input_count:])
    default_input_names = make_default_names(input_count)
    default_names = [*default_input_names, *make_output_names(output_count, default_input_names)]
    header_names = [_normalize_name(header[index]) if index < len(header) else "" for index in column_indices]
    names = [name or default_name for name, default_name in zip(header_names, default_names, strict=True)]
    return ParsedTruthTable(names[:input_count], names[input_count:], output_kinds == _ONE, output_kinds != _DONT_CARE)


@lru_cache(maxsize=1024)
def _classify_cell(cell: str) -> int:
    token = normalize("NFKC", cell).strip().strip("'\"").strip().lower()
    return next((kind for kind, pattern in _CELL_PATTERNS.items() if re.fullmatch(pattern, token)), _OTHER)


def _normalize_name(cell: str) -> str:
    """Collapse whitespace, and undo `escape_spreadsheet_formula`."""
    name = " ".join(cell.split())
    return name[1:] if name[:1] == "'" and escape_spreadsheet_formula(name[1:]) == name else name


def _split_lines(lines: list[str], delimiter: str, source: str) -> Iterator[NumberedLine]:
    """Yield the line number and the cells of each line that is neither blank nor a separator."""
    normalized_lines = (" ".join(line.split()) for line in lines) if delimiter == " " else lines
    reader = csv.reader(
        ("" if _SEPARATOR_LINE_PATTERN.fullmatch(line) else line + "\n" for line in normalized_lines),
        delimiter=delimiter,
        skipinitialspace=True,
        escapechar="\\" if delimiter == "|" else None,
    )
    try:
        for cells in reader:
            if any(_classify_cell(cell) != _BLANK for cell in cells):
                yield reader.line_num, tuple(cells)
    except csv.Error:
        raise DataError(f"{source}, line {reader.line_num}: a cell is too long.") from None


def _count_values(lines: list[str], delimiter: str, source: str) -> int:
    rows = islice(_split_lines(lines, delimiter, source), _DELIMITER_SAMPLE_ROW_COUNT)
    return sum(_classify_cell(cell) < _OTHER for _, cells in rows for cell in cells)


def _split_header(rows: list[NumberedLine], source: str) -> tuple[LineCells, list[NumberedLine]]:
    """Return the header and the data rows.

    The header is the last line above the data that has at most one cell fewer than a data row.
    """
    data_start_index = next((index for index, (_, cells) in enumerate(rows) if _is_data_row(cells)), None)
    if data_start_index is None:
        raise DataError(
            f"{source} holds no truth table. Give a column of 0 and 1 for each input and output, "
            "or an Espresso file that starts with .i and .o."
        )
    first_row = _drop_blank_cells(rows[data_start_index][1])
    second_row = _drop_blank_cells(rows[data_start_index + 1][1]) if data_start_index + 1 < len(rows) else first_row
    # Names such as x and f are also valid values, and pandas names columns 0, 1, 2.
    is_letter_header = all(map(str.isalpha, first_row)) and any(map(str.isdigit, second_row))
    is_index_header = len(first_row) > 2 and first_row == [str(index) for index in range(len(first_row))]
    if is_letter_header or is_index_header:
        data_start_index += 1
    header_candidates = [
        cells for _, cells in rows[:data_start_index] if len(_drop_blank_cells(cells)) >= len(second_row) - 1
    ]
    header = header_candidates[-1] if header_candidates and len(_drop_blank_cells(header_candidates[-1])) > 1 else ()
    return header, [row for row in rows[data_start_index:] if row[1] != header and not _is_comment_row(row[1])]


def _drop_blank_cells(cells: LineCells) -> list[str]:
    return [cell.strip() for cell in cells if _classify_cell(cell) != _BLANK]


def _is_data_row(cells: LineCells) -> bool:
    """Return whether `cells` are mostly values, so that a row with a typo is not taken for the header."""
    nonblank_cells = _drop_blank_cells(cells)
    value_cells = [cell for cell in nonblank_cells if _classify_cell(cell) < _OTHER]
    unambiguous_count = sum(len(cell) > 1 or not cell.isalpha() for cell in value_cells)
    cell_count = len(nonblank_cells)
    return cell_count > 1 and (len(value_cells) == cell_count or 2 * unambiguous_count >= cell_count)


def _is_comment_row(cells: LineCells) -> bool:
    """Return whether `cells` are a comment, a footnote or a row of dashes."""
    if _classify_cell(cells[0]) in (_ZERO, _ONE):
        return False
    nonblank_cells = _drop_blank_cells(cells)
    if _is_data_row(cells):
        return all(_classify_cell(cell) == _DONT_CARE for cell in nonblank_cells)
    is_footnote = len(nonblank_cells) == 1 and re.match(r"\D{2}", nonblank_cells[0]) is not None
    return is_footnote or nonblank_cells[0].startswith("#")


def _classify_columns(header: LineCells, rows: list[NumberedLine], source: str) -> tuple[CellKinds, list[int]]:
    """Return the validated cell kinds of the value columns, and the indices of those columns."""
    column_count = max([len(header), *(len(cells) for _, cells in rows)])
    if column_count * len(rows) > MAX_CELL_COUNT:
        raise DataError(f"{source} has over {MAX_CELL_COUNT:,} cells, the limit for a truth table.")
    padded_rows = (bytes(map(_classify_cell, cells)).ljust(column_count, bytes([_BLANK])) for _, cells in rows)
    kinds = np.frombuffer(b"".join(padded_rows), np.uint8).reshape(len(rows), column_count)
    names = [*map(_normalize_name, header), *[""] * (column_count - len(header))]
    column_indices = [index for index, name in enumerate(names) if _is_value_column(name, kinds[:, index])]
    if column_indices:
        first_index = column_indices[0]
        first_column = ["".join(cells[first_index : first_index + 1]).strip() for _, cells in rows]
        is_unnamed = bool(header) and not names[first_index]
        is_row_counter = len(set(first_column)) == len(rows) and all(map(_ROW_NUMBER_PATTERN.fullmatch, first_column))
        if is_row_counter and (len(rows) > 2 or is_unnamed):
            del column_indices[0]
    if len(column_indices) < 2 or not rows:
        raise DataError(f"{source} needs a column for each input, then one for each output.")
    kinds = kinds[:, column_indices]
    # −1 means false only in a column that does not also use 0.
    is_invalid = (kinds >= _OTHER) | ((kinds == _MINUS_ONE) & (kinds == _ZERO).any(axis=0))
    if is_invalid.any():
        row_index, column_index = np.unravel_index(is_invalid.argmax(), is_invalid.shape)
        line_number, cells = rows[row_index]
        cell_index = column_indices[column_index]
        column_label = quote_value(names[cell_index]) if names[cell_index] else cell_index + 1
        cell_text = (
            "an empty cell" if kinds[row_index, column_index] == _BLANK else quote_value(cells[cell_index].strip())
        )
        raise DataError(
            f"{source}, line {line_number}, column {column_label}: {cell_text} is not a bit. "
            'Use 0, 1, or "-" for don\'t-care.'
        )
    return np.where(kinds == _MINUS_ONE, np.uint8(_ZERO), kinds), column_indices


def _is_value_column(name: str, kinds: CellKinds) -> bool:
    """Return whether the column `name` has table values: it is neither a comment column nor unnamed and empty."""
    if (kinds < _OTHER).any():
        return True
    return not _COMMENT_HEADER_PATTERN.fullmatch(name) and bool(name.strip("|") or (kinds != _BLANK).any())


def _has_trailing_inputs(kinds: CellKinds) -> bool:
    """Return whether the last columns list every combination once, which suggests that the outputs come first."""
    input_count = len(kinds).bit_length() - 1
    return len(kinds) == 2**input_count > 2 and len(np.unique(kinds[:, -input_count:], axis=0)) == len(kinds)


def _find_inputs(
    kinds: CellKinds, divider_index: int | None, line_numbers: list[int], source: str
) -> tuple[int, NDArray[np.intp]]:
    """Return the input count, and for each input combination its row in `kinds`, or −1 if it is missing.

    Without a `divider_index`, the inputs are the shortest prefix of the columns that determines the remaining ones.
    """
    column_count = kinds.shape[1]
    row_indices = np.arange(len(kinds))
    minterms = np.zeros(len(kinds), np.intp)
    for input_count in range(1, min(column_count, MAX_TRUTH_TABLE_INPUTS + 1)):
        # A don't-care input expands to two rows.
        column_kinds = kinds[row_indices, input_count - 1]
        minterms = 2 * minterms + (column_kinds == _ONE)
        row_indices = np.append(row_indices, row_indices[column_kinds == _DONT_CARE])
        minterms = np.append(minterms, minterms[column_kinds == _DONT_CARE] + 1)
        if len(row_indices) * (column_count - input_count) > MAX_CELL_COUNT:
            raise DataError(f"{source} has too many don't-cares. Write it as an Espresso file.")
        source_row_indices = np.full(2**input_count, -1)
        source_row_indices[minterms] = row_indices
        has_conflict = (kinds[row_indices, input_count:] != kinds[source_row_indices[minterms], input_count:]).any(
            axis=1
        )
        if has_conflict.any() or input_count < (divider_index or 0):
            continue
        is_unambiguous = input_count == divider_index or (source_row_indices >= 0).all()
        if not is_unambiguous and (input_count < column_count - 1 or _has_trailing_inputs(kinds)):
            raise DataError(
                f"{source}: it is unclear which columns are inputs, as the first ones do not list "
                "every row. Put the inputs first, then an empty column, then the outputs."
            )
        return input_count, source_row_indices
    check_table_size(input_count=column_count - 1, output_count=1, source=source)
    conflict_index = has_conflict.argmax()
    first_row_index, second_row_index = sorted(
        (row_indices[conflict_index], source_row_indices[minterms[conflict_index]])
    )
    raise DataError(
        f"{source}, lines {line_numbers[first_row_index]} and {line_numbers[second_row_index]}: the same inputs "
        "have different outputs. Correct one of the two."
    )
