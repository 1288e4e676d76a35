"""Detection of a table's header row and column names from the first rows of a file.

Explicit options take precedence. Otherwise three rules are applied in order:

1. The header is a row that contains most of the expected names: the label's, or those of the training table.
2. It is a row with more cells that mismatch their columns than match them, as names above numbers do.
   Of several such rows, it is the one with the most names.
3. The first row is data if it matches its columns. Without evidence, it is a header in training and data at
   inference. With conflicting evidence, DataError asks for the `header` option.

Rows above the header are titles. Rows below it may hold units or, in a survey export, further names.
"""

import re
from collections import Counter
from dataclasses import dataclass
from statistics import median_high
from typing import NamedTuple

from rosenblatt.core.diagnostics import Diagnostic, DiagnosticCode
from rosenblatt.data.name_lookup import normalize_name
from rosenblatt.data.parsers.numbers import NUMERIC_MISSING_TOKENS
from rosenblatt.data.table import ExpectedLayout, RawRow, ReadOptions, check_column_count, check_column_names
from rosenblatt.errors import DataError
from rosenblatt.message_templates import OptionReference
from rosenblatt.utils.text import pluralize, quote_value

HEADER_SEARCH_ROW_COUNT = 200
_MAX_TITLE_ROW_COUNT = 50
_TEXT_COLUMN_NAMES = {"body", "comment", "content", "message", "review", "sentence", "text", "tweet"}
# The subheader cells of SurveyMonkey and Qualtrics exports.
_SURVEY_SUBHEADER_PATTERN = re.compile(r"(?:Open-Ended )?Response|\{\W*ImportId\W.*")
_NUMBER_OR_DATE_PATTERN = re.compile(r"[-+−(]?[$€£¥]?\.?\d[-+−\d.,:/\s'eETZ]*[%)$€£¥]?")


@dataclass(frozen=True)
class TableHeader:
    column_names: list[str]
    generated_names: set[str]  # the placeholder names of unnamed columns
    has_names: bool  # whether the file or the user gave names
    row_count: int  # the number of rows above the data: titles, names and units
    diagnostics: list[Diagnostic]
    index_columns: frozenset[str]  # the column that holds the names of the rows, if there is one


def find_header(
    rows: list[RawRow],
    source: str,
    read_options: ReadOptions,
    expected_layout: ExpectedLayout,
    has_quoted_first_column: bool = False,
) -> TableHeader:
    """Return the header of a table, given its first nonblank `rows`.

    `has_quoted_first_column` means that every line starts with a quote, as when R writes row names.
    """
    rows = [RawRow(line_number, [cell.strip() for cell in cells]) for line_number, cells in rows]
    if not rows:
        raise DataError(f"{source} is empty.")
    check_column_count(max(len(row.cells) for row in rows), source)
    leading_rows = _LeadingRows(rows, expected_layout, source)
    explicit_names = read_options.explicit_names
    header_index = leading_rows.find_header_index(read_options)
    if header_index is None:
        preamble_row_count = leading_rows.count_titles() if read_options.skip is None else 0
    else:
        preamble_row_count = header_index + 1
        while preamble_row_count < header_index + 3 and leading_rows.is_header_continuation(preamble_row_count):
            preamble_row_count += 1

    cells = [""] * leading_rows.column_count
    has_row_names = False
    if explicit_names:
        cells = _pad_explicit_names(explicit_names, rows[preamble_row_count:], leading_rows.column_count, source)
    elif header_index is not None:
        header_cells = (
            _merge_header_rows(rows[header_index].cells, rows[header_index + 1].cells)
            if preamble_row_count > header_index + 1
            else rows[header_index].cells
        )
        cells, has_row_names = _align_header_cells(
            header_cells, rows[preamble_row_count:], leading_rows.column_count, has_quoted_first_column
        )
    placeholder = "column" if header_index is None else "unnamed"
    names = [cell or f"{placeholder} {position}" for position, cell in enumerate(cells, 1)]
    check_column_names(names, source)
    [(name, count)] = Counter(names).most_common(1)
    if count > 1:
        error = f"{count} columns are named {quote_value(name)}. Use unique names"
        if explicit_names or header_index is None:
            raise DataError(t"{OptionReference('names')}: {error}.")
        raise DataError(
            t"{source}, line {rows[header_index].line_number}: {error}, "
            t"or use {OptionReference('header', False)} if this line is data."
        )

    skipped_lines = [row.line_number for index, row in enumerate(rows[:preamble_row_count]) if index != header_index]
    preamble = Diagnostic(DiagnosticCode.PREAMBLE_SKIPPED, values={"source": source, "lines": skipped_lines})
    return TableHeader(
        names,
        generated_names={name for name, cell in zip(names, cells, strict=True) if not cell},
        has_names=header_index is not None or bool(explicit_names),
        row_count=preamble_row_count,
        diagnostics=[preamble] if skipped_lines else [],
        index_columns=frozenset(names[:1] if has_row_names else ()),
    )


class _HeaderEvidence(NamedTuple):
    """A comparison of one row's cells with the columns below them."""

    names: list[str]  # words in a numeric column, and known column names
    outliers: list[str]  # other words that are outliers, such as an unseen word above repeated values
    unseen_words: list[str]  # the remaining words that do not recur in their column
    number_count: int  # numbers in a numeric column
    repeat_count: int  # words that recur in their column, or that are training values

    @property
    def mismatch_count(self) -> int:
        return len(self.names) + len(self.outliers)

    @property
    def match_count(self) -> int:
        return self.number_count + self.repeat_count


class _LeadingRows:
    """The first rows of a file. Their lower half determines the column count and the numeric columns."""

    def __init__(self, rows: list[RawRow], expected_layout: ExpectedLayout, source: str) -> None:
        self.rows = rows
        self.expected_layout = expected_layout
        self.source = source
        self.expected_names = (
            list(map(normalize_name, expected_layout.column_names)) if expected_layout.has_header else []
        )
        self.known_names = _TEXT_COLUMN_NAMES.union(self.expected_names)
        lower_rows = [row.cells for row in rows[min(len(rows) // 2, _MAX_TITLE_ROW_COUNT) :]]
        self.column_count = Counter(map(len, lower_rows)).most_common(1)[0][0]
        self.median_nonempty_count = median_high(map(_count_nonempty_cells, lower_rows))
        columns = zip(*[cells for cells in lower_rows if len(cells) == self.column_count][-20:], strict=True)
        self.numeric_columns = {
            column_index
            for column_index, cells in enumerate(columns)
            if sum(map(_is_number, cells)) > sum(map(_is_word, cells))
        }

    def find_header_index(self, read_options: ReadOptions) -> int | None:
        """Return the index of the header row, or None if there is none."""
        if read_options.header is False:
            return None
        if read_options.header is None and read_options.explicit_names:
            explicit_names = list(map(normalize_name, read_options.explicit_names))
            return 0 if list(map(normalize_name, self.rows[0].cells)) == explicit_names else None
        if read_options.header and read_options.skip is not None:
            return 0
        header_index = self._infer_header_index(read_options)
        return header_index - 1 if header_index and self._is_spanning_header(header_index - 1) else header_index

    def _infer_header_index(self, read_options: ReadOptions) -> int | None:
        indexed_rows = enumerate(self.rows[:_MAX_TITLE_ROW_COUNT])
        has_explicit_option = read_options.header or read_options.skip is not None
        dense_row_indices = [
            row_index
            for row_index, row in indexed_rows
            if 2 * _count_nonempty_cells(row.cells) > self.median_nonempty_count
        ] or [0]
        if (header_index := next(filter(self._has_expected_names, dense_row_indices), None)) is not None:
            return header_index
        candidates = []
        for row_index in dense_row_indices:
            evidence = self._collect_evidence(row_index)
            if evidence.names and evidence.mismatch_count > evidence.match_count:
                candidates.append(row_index)
            elif len(self.rows[row_index].cells) == self.column_count:
                break
        if candidates:
            return max(
                candidates, key=lambda row_index: self._rank_candidate(row_index)[: 2 if has_explicit_option else None]
            )
        return dense_row_indices[0] if read_options.header or self._is_header(dense_row_indices[0]) else None

    def _is_spanning_header(self, row_index: int) -> bool:
        """Return whether the row names columns that the next row leaves empty, as survey questions above answers do."""
        (line_number, upper_cells), (next_line_number, lower_cells) = self.rows[row_index : row_index + 2]
        if next_line_number != line_number + 1 or not len(upper_cells) == len(lower_cells) == self.column_count:
            return False
        pairs = zip(upper_cells, lower_cells, strict=True)
        return _count_nonempty_cells(upper_cells) > 2 and any(
            _is_word(upper_cell) and not lower_cell for upper_cell, lower_cell in pairs
        )

    def count_titles(self) -> int:
        """Return the number of leading rows of a headerless table that are short and start with a word."""
        for row_index, (_, cells) in enumerate(self.rows[:-1]):
            is_short = len(cells) < self.column_count and 0 in self.numeric_columns
            has_single_cell = _count_nonempty_cells(cells) == 1 < self.median_nonempty_count
            if (
                not (_is_word(cells[0]) and (is_short or has_single_cell))
                or self._collect_evidence(row_index).repeat_count
            ):
                return row_index
        return len(self.rows) - 1

    def is_header_continuation(self, row_index: int) -> bool:
        """Return whether the row is a separator, has only words in the numeric columns, or is a survey subheader."""
        if row_index >= len(self.rows) - 1 or len(cells := self.rows[row_index].cells) != self.column_count:
            return False
        word_count = sum(_is_word(cells[column_index]) for column_index in self.numeric_columns)
        has_other_values = any(
            cell for column_index, cell in enumerate(cells) if column_index not in self.numeric_columns
        )
        # A single word in a row whose other columns have values is more likely a typo in a row of data.
        is_units_row = word_count > 1 or (word_count == 1 and not has_other_values)
        is_separator_row = not "".join(cells).strip("-=_")
        evidence = self._collect_evidence(row_index)
        if evidence.number_count:
            return False
        is_survey_row = any(
            map(_SURVEY_SUBHEADER_PATTERN.fullmatch, evidence.outliers + evidence.names + evidence.unseen_words)
        )
        is_survey_row |= all("ImportId" in cell for cell in self.rows[row_index + 1].cells)
        return is_survey_row or ((is_units_row or is_separator_row) and not evidence.repeat_count)

    def _collect_evidence(self, row_index: int) -> _HeaderEvidence:
        row_cells = self.rows[row_index].cells
        rows_below = [row.cells for row in self.rows[row_index + 1 :] if row.cells != row_cells]
        names: list[str] = []
        outliers: list[str] = []
        unseen_words: list[str] = []
        number_count = repeat_count = 0
        for column_index, cell in enumerate(row_cells):
            if not _is_word(cell):
                number_count += column_index in self.numeric_columns and _is_number(cell)
            elif column_index in self.numeric_columns:
                (outliers if cell[0].isdigit() else names).append(cell)  # 1.2x may be a typo.
            else:
                value_counts = Counter(cells[column_index].lower() for cells in rows_below if column_index < len(cells))
                if cell.lower() in value_counts or cell.lower() in self.expected_layout.known_values:
                    repeat_count += 1
                elif normalize_name(cell) in self.known_names:
                    names.append(cell)
                else:
                    (outliers if _is_outlier_word(cell, value_counts) else unseen_words).append(cell)
        return _HeaderEvidence(names, outliers, unseen_words, number_count, repeat_count)

    def _has_expected_names(self, row_index: int) -> bool:
        """Return whether the row has most expected names. Numeric names count only if nearly all are in row 0."""
        if not self.expected_names:
            return False
        cells = set(map(normalize_name, self.rows[row_index].cells))
        matched_names = [name for name in self.expected_names if name in cells]
        if 2 * sum(map(_is_word, matched_names)) > min(len(self.expected_names), self.column_count):
            return row_index == 0 or not self._collect_evidence(row_index).repeat_count
        are_distinct = len(cells) == _count_nonempty_cells(self.rows[row_index].cells)
        return row_index == 0 and are_distinct and len(matched_names) >= max(2, len(self.expected_names) - 1)

    def _rank_candidate(self, row_index: int) -> tuple[int, ...]:
        line_number, cells = self.rows[row_index]
        is_adjacent_to_data = row_index + 1 < len(self.rows) and self.rows[row_index + 1].line_number == line_number + 1
        word_count = len(set(filter(_is_word, cells)))
        is_comment = cells[0].startswith("# ")
        return len(cells) >= self.column_count, not is_comment, word_count, is_adjacent_to_data

    def _is_header(self, row_index: int) -> bool:
        """Return whether the row is a header by rule 3. Raise DataError if the evidence conflicts."""
        line_number, cells = self.rows[row_index]
        evidence = self._collect_evidence(row_index)
        is_training = len(self.expected_layout.column_names) < 2
        has_name_cells = evidence.names or (len(evidence.outliers) > 1 and not evidence.number_count)
        if has_name_cells and evidence.mismatch_count >= evidence.match_count:
            return True
        if not is_training and (evidence.match_count or not evidence.mismatch_count):
            return False
        if self._is_range_header(row_index):
            return True
        if evidence.repeat_count and (evidence.number_count or 3 * evidence.mismatch_count < len(cells)):
            return False  # a data row, possibly with a rare value
        if is_training and not evidence.repeat_count and not self.numeric_columns:
            long_cells = [cell for cell in cells if cell.count(" ") > 7 and not cell.endswith("?")]
            if not long_cells:
                return True
            reason = f"{quote_value(long_cells[0])} is long for a column's name"
        elif evidence.mismatch_count:
            reason = f"{quote_value([*evidence.names, *evidence.outliers][0])} does not match the cells below it"
        else:
            return False
        raise DataError(
            t"{self.source}, line {line_number} may be a header or data: {reason}. "
            t"Specify which with {OptionReference('header', True)} or {OptionReference('header', False)}."
        )

    def _is_range_header(self, row_index: int) -> bool:
        """Return whether only this row is 0, 1, 2 and so on, which are pandas' default column names."""
        numbers = [cell for cell in self.rows[row_index].cells if _is_number(cell)]
        is_range = numbers == [str(index) for index in range(max(len(numbers), 3))]
        return is_range and all(row.cells[: len(numbers)] != numbers for row in self.rows[row_index + 1 :])


def _is_outlier_word(word: str, value_counts: Counter[str]) -> bool:
    """Return whether an unseen `word` is improbable in a column whose values repeat or are phrases."""
    row_count = value_counts.total()
    singleton_count = sum(count == 1 for count in value_counts.values())
    is_repetitive = 0 < 4 * len(value_counts) <= row_count and 20 * singleton_count <= row_count
    phrase_count = sum(count for cell, count in value_counts.items() if " " in cell)
    return is_repetitive or (" " not in word and 10 * phrase_count > 9 * row_count)


def _count_nonempty_cells(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _is_number(cell: str) -> bool:
    return _NUMBER_OR_DATE_PATTERN.fullmatch(cell) is not None


def _is_word(cell: str) -> bool:
    return cell.lower() not in NUMERIC_MISSING_TOKENS and not _is_number(cell)


def _merge_header_rows(upper_cells: list[str], lower_cells: list[str]) -> list[str]:
    """Return a name for each column from two header rows, in which an upper cell may span several lower cells."""
    spans: list[str] = []
    for cell in upper_cells:
        spans.append(cell or (spans[-1] if spans else ""))
    counts = Counter(spans)
    pairs = zip(upper_cells, spans, [*lower_cells, *[""] * len(upper_cells)], strict=False)
    return [
        f"{span}: {lower_cell}" if span and lower_cell and counts[span] > 1 else upper_cell or lower_cell
        for upper_cell, span, lower_cell in pairs
    ]


def _align_header_cells(
    cells: list[str], data_rows: list[RawRow], column_count: int, has_quoted_first_column: bool
) -> tuple[list[str], bool]:
    """Return the header cell of each column, and whether the first column holds row names."""
    first_column = [row.cells[0] for row in data_rows]
    is_distinct = len(set(first_column)) == len(first_column)
    has_word_labels = (
        is_distinct and len(first_column) > 1 and all(_is_word(cell) and cell.count(" ") < 4 for cell in first_column)
    )
    if len(cells) > column_count and not any(cells[column_count:]):
        cells = cells[:column_count]
    elif not any("".join(row.cells[len(cells) :]) for row in data_rows):
        cells = cells + [""] * (column_count - len(cells))
    elif len(cells) == column_count - 1 and (
        has_word_labels or (is_distinct and _is_row_number_column(first_column, has_quoted_first_column))
    ):
        return ["", *cells], True  # R's write.table omits the header cell of the row names.
    return cells, has_word_labels and not cells[0] and len(cells) > 2


def _is_row_number_column(cells: list[str], is_quoted: bool) -> bool:
    if not all(re.fullmatch("[0-9]{1,15}", cell) for cell in cells):
        return is_quoted and not any(map(_is_word, cells))
    # A few measurements are often distinct by chance, but seldom also sorted.
    return is_quoted or len(cells) >= 20 or cells == sorted(cells, key=int)


def _pad_explicit_names(names: list[str], data_rows: list[RawRow], column_count: int, source: str) -> list[str]:
    """Return `names` padded to `column_count`. Raise DataError unless each nonempty column has exactly one name."""
    if len(names) > column_count or any("".join(row.cells[len(names) : column_count]) for row in data_rows):
        raise DataError(
            t"{OptionReference('names')} gives {pluralize(len(names), 'name')}, and {source} has "
            t"{pluralize(column_count, 'column')}. Give one name for each."
        )
    return names + [""] * (column_count - len(names))
