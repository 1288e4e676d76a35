"""Reading CSV and other delimited text, with the line number at which each row starts."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import chain, islice

import numpy as np
import polars as pl

from rosenblatt.data.name_lookup import normalize_name
from rosenblatt.data.readers.cleanup import build_clean_table, drop_blank_rows
from rosenblatt.data.readers.header import HEADER_SEARCH_ROW_COUNT, find_header
from rosenblatt.data.readers.text import SNIFF_LENGTH, TextBlock, find_line_end
from rosenblatt.data.table import MAX_BLANK_LINE_COUNT, ExpectedLayout, RawRow, ReadOptions, SourceTable, TableChunk
from rosenblatt.errors import DataError
from rosenblatt.message_templates import OptionReference
from rosenblatt.utils.text import NUMBER_PATTERN, pluralize, quote_value

_SINGLE_COLUMN_DELIMITER = "\x1f"  # a character that does not occur, so each line is one cell
_DELIMITERS = [",", ";", "\t", "|"]
_NAMED_DELIMITERS = {"tab": "\t", r"\t": "\t", "space": " "}
# Space-separated numbers followed by a tab. A leading "1 234" is excluded, since it is one number.
_SPACED_NUMBERS_PATTERN = re.compile(rf"(?![0-9]{{1,3}} [0-9]{{3}}\b){NUMBER_PATTERN}( +{NUMBER_PATTERN})+ *\t.*")


def read_delimited(
    blocks: Iterator[TextBlock], source: str, read_options: ReadOptions, expected_layout: ExpectedLayout
) -> SourceTable:
    first_block = next(blocks)
    prefix = first_block.text[:SNIFF_LENGTH]
    delimiter = _find_delimiter(first_block.text, source, read_options, expected_layout)
    quote = _find_quote(prefix, delimiter)
    if delimiter == " ":
        first_block = _collapse_whitespace(first_block)
        blocks = map(_collapse_whitespace, blocks)
    rows = split_rows(first_block.text, delimiter, first_block.first_line_number, source, quote)
    leading_rows = list(islice((row for row in rows if row.cells), HEADER_SEARCH_ROW_COUNT))
    has_quoted_first_column = prefix.startswith(quote) and not re.search(f"\n[^{quote}\n]", prefix)
    header = find_header(leading_rows, source, read_options, expected_layout, has_quoted_first_column)
    if header.row_count:
        line_number, cells = leading_rows[header.row_count - 1]
        first_block = first_block.skip_to_line(line_number + "".join(cells).count("\n") + 1)
    else:
        first_block = first_block.skip_to_line(leading_rows[0].line_number)
    chunks = (
        replace(
            parse_text_chunk(text, delimiter, line_number, header.column_names, source, quote),
            fraction_read=fraction_read,
        )
        for text, line_number, fraction_read in chain([first_block], blocks)
    )
    return build_clean_table(chunks, header, delimiter, expected_layout)


def _find_delimiter(text: str, source: str, read_options: ReadOptions, expected_layout: ExpectedLayout) -> str:
    """Return the `delimiter` option, or else the only candidate that occurs equally often in every line.

    If there is none, CleverCSV decides. A space stands for any sequence of spaces and tabs.
    """
    if read_options.delimiter is not None:
        explicit_delimiter = _NAMED_DELIMITERS.get(read_options.delimiter, read_options.delimiter)
        if len(explicit_delimiter) != 1 or not explicit_delimiter.isascii() or explicit_delimiter in '"\r\n\0':
            raise DataError(
                f'The delimiter is one ASCII character, "tab" or "space", not {quote_value(explicit_delimiter)}.'
            )
        return explicit_delimiter
    text = text.lstrip("\n")
    sample = text[: find_line_end(text, SNIFF_LENGTH)][: 4 * SNIFF_LENGTH].replace("\0", "")
    lines = [line for line in sample.split("\n") if line.strip()]
    if lines and (delimiter := _match_training_delimiter(lines, expected_layout)):
        return delimiter
    if 2 * sum(_SPACED_NUMBERS_PATTERN.fullmatch(line) is not None for line in lines) >= len(lines):
        return " "
    if ".tsv" in source.lower()[-7:] and "\t" in sample:
        return "\t"
    unquoted_lines = [re.sub('"[^"\t]*"', "", line) for line in lines]
    consistent_delimiters = [
        delimiter
        for delimiter in _DELIMITERS
        if delimiter in unquoted_lines[0] and len(_count_cells_per_line(unquoted_lines, delimiter)) == 1
    ]
    if len(consistent_delimiters) == 1:
        return consistent_delimiters[0]

    from clevercsv import Detector

    dialect = Detector().detect("\n".join(lines), delimiters=_DELIMITERS)
    if dialect is None:
        raise DataError(t"{source}: the delimiter is ambiguous. Set {OptionReference('delimiter')}.")
    return str(dialect.delimiter or " ")


def _match_training_delimiter(lines: list[str], expected_layout: ExpectedLayout) -> str | None:
    """Return the training delimiter if it gives `lines` the training column count, with or without the label.

    For a model with one feature column, each line may be a single cell that contains commas.
    """
    column_count = len(expected_layout.column_names)
    names = set(map(normalize_name, expected_layout.column_names))
    training_delimiter = expected_layout.delimiter
    if column_count == 2 and normalize_name(lines[0].strip('"')) in names:
        return _SINGLE_COLUMN_DELIMITER
    if expected_layout.is_single_text_column:
        for delimiter in "\t,;|":
            rows = [[cell.strip('" ').lower() for cell in line.split(delimiter)] for line in lines]
            labelled_count = sum(
                len(row) > 1 and bool({row[0], row[-1]} & expected_layout.known_values) for row in rows
            )
            if names & set(map(normalize_name, rows[0])) or 2 * labelled_count >= len(lines):
                return delimiter
        return "\t" if all("\t" in line for line in lines) else _SINGLE_COLUMN_DELIMITER
    # In a file with semicolons, commas are decimal marks.
    if training_delimiter is None or (training_delimiter == "," and ";" in lines[0]):
        return None
    if column_count == 2 and training_delimiter not in lines[0]:
        return None if expected_layout.has_header else training_delimiter
    return (
        training_delimiter
        if _count_cells_per_line(lines, training_delimiter) in ({column_count}, {column_count - 1})
        else None
    )


def _count_cells_per_line(lines: list[str], delimiter: str) -> set[int]:
    return {line.count(delimiter) + 1 for line in lines}


def _find_quote(prefix: str, delimiter: str) -> str:
    """Return the single quote if it encloses a cell in most lines and the double quote in none, else the double."""
    if "'" not in prefix or delimiter not in prefix:
        return '"'
    delimiter_pattern = re.escape(delimiter)
    lines = prefix.strip().split("\n")

    def count_quoted_lines(quote: str) -> int:
        cell_pattern = (
            rf"(?:^|{delimiter_pattern}) *{quote}(?:[^{quote}]|{quote * 2})*+{quote} *(?:{delimiter_pattern}|$)"
        )
        return sum(re.search(cell_pattern, line) is not None for line in lines)

    return "'" if 2 * count_quoted_lines("'") >= len(lines) and not count_quoted_lines('"') else '"'


def _collapse_whitespace(block: TextBlock) -> TextBlock:
    text = pl.Series([block.text]).str.replace_all("[ \t]{2,}|\t", " ")
    return block._replace(text=text.str.replace_all("(?m)^ | $", "").item())


def split_rows(text: str, delimiter: str, line_number: int, source: str, quote: str = '"') -> Iterator[RawRow]:
    """Yield the rows of `text`, whose first line is `line_number`. A blank row has no cells.

    CSV libraries treat every leading quote as the start of a quoted cell, and so merge the following rows of a file
    that was written without quoting. Here, a quote that does not close at the end of a cell is a literal character.
    """
    delimiter_pattern = re.escape(delimiter)
    padding_pattern = "" if delimiter == " " else " *+"
    content_pattern = rf"(?:[^{quote}]++|{quote}{quote})*+"
    quoted_pattern = (
        rf"{padding_pattern}{quote}({content_pattern}){quote}{padding_pattern}(?=[{delimiter_pattern}\n]|\Z)"
    )
    cell_pattern = re.compile(rf"{quoted_pattern}|([^{delimiter_pattern}\n]*+)")
    blank_lines_pattern = re.compile(rf"[\s{delimiter_pattern}]*\n")
    has_stray_quotes = cache(lambda: quote in re.sub(rf"(?<![^{delimiter_pattern}\n]){quoted_pattern}", "", text))

    start = 0
    while start < len(text):
        end = find_line_end(text, start)
        cells = text[start:end].split(delimiter)
        if quote in text[start:end]:
            quoted_cells, quoted_end = _split_quoted_row(cell_pattern, text, start, quote)
            spanned_lines = text[start:quoted_end].split("\n")
            # If the text has stray quotes, two that pair up by chance must not merge complete rows.
            merges_rows = len(spanned_lines) > 1 and all(
                line.count(delimiter) == len(cells) - 1 for line in spanned_lines if line
            )
            if not (merges_rows and has_stray_quotes()):
                cells = quoted_cells
                end = quoted_end
            is_unclosed = end == len(text) and re.search(rf'(?:^|{delimiter_pattern})"[^"]*$', spanned_lines[-1])
            if is_unclosed and has_stray_quotes():
                raise DataError(
                    f"{source}, line {line_number}: a quote opens and the file ends before it closes. "
                    "The file may be truncated: copy it again, or close the quote."
                )
        # A line with only "" is a row with one missing value.
        if "".join(cells).strip() or text[start:end] == 2 * quote:
            yield RawRow(line_number, cells)
        else:
            # Consecutive blank lines are skipped in one step.
            if blank_match := blank_lines_pattern.match(text, end):
                end = blank_match.end() - 1
            blank_count = min(text.count("\n", start, end) + 1, MAX_BLANK_LINE_COUNT)
            yield from (RawRow(line_number + offset, []) for offset in range(blank_count))
        line_number += text.count("\n", start, end) + 1
        start = end + 1


def _split_quoted_row(cell_pattern: re.Pattern[str], text: str, start: int, quote: str) -> tuple[list[str], int]:
    """Return the cells of the row at offset `start`, and the offset of its end."""
    cells = []
    while match := cell_pattern.match(text, start):
        cells.append(match[2] if match[1] is None else match[1].replace(2 * quote, quote))
        start = match.end() + 1
        if text[start - 1 : start] in ("\n", ""):
            break
    return cells, start - 1


def build_chunk_from_rows(rows: Iterable[RawRow], names: list[str], source: str) -> TableChunk:
    column_count = len(names)
    line_numbers = []
    data_rows = []
    blank_line_numbers = []
    for line_number, cells in rows:
        if not cells:
            blank_line_numbers.append(line_number)
            continue
        if len(cells) < column_count or (len(cells) > column_count and "".join(cells[column_count:]).strip()):
            cause = "is truncated" if len(cells) < column_count else "has a delimiter outside quotes"
            if len(cells) == 1:
                cause += ", remove it if it is a note"
            raise DataError(
                t"{source}, line {line_number}: {pluralize(len(cells), 'cell')} where the table has "
                t"{column_count}. Correct the line if it {cause}, or else set {OptionReference('delimiter')} "
                t"or {OptionReference('skip')}."
            )
        line_numbers.append(line_number)
        data_rows.append(cells[:column_count])
    frame = pl.DataFrame(data_rows, schema=dict.fromkeys(names, pl.String), orient="row")
    return TableChunk(
        frame,
        np.array(line_numbers, dtype=np.int64),
        source,
        blank_line_numbers=tuple(blank_line_numbers[:MAX_BLANK_LINE_COUNT]),
    )


def parse_text_chunk(
    text: str, delimiter: str, line_number: int, names: list[str], source: str, quote: str = '"'
) -> TableChunk:
    """Parse `text` into a chunk, with Polars if its result is certain to equal that of `split_rows`."""
    may_have_empty_quoted_row = len(names) == 1 and 2 * quote in text
    frame = None if may_have_empty_quoted_row else _parse_with_polars(text, delimiter, names, quote)
    if frame is None:
        return build_chunk_from_rows(split_rows(text, delimiter, line_number, source, quote), names, source)
    return drop_blank_rows(TableChunk(frame, np.arange(line_number, line_number + frame.height), source))


def _parse_with_polars(text: str, delimiter: str, names: list[str], quote: str) -> pl.DataFrame | None:
    """Return the cells if every line is one complete row, else None. Polars would silently pad a short row."""
    data = unquoted_data = text.encode()
    if quote in text:
        text_series = pl.Series([text])
        delimiter_pattern = rf"\x{{{ord(delimiter):x}}}"
        cell_pattern = rf"(?:{quote}(?:[^{quote}\n]|{quote}{quote})*{quote}|[^{quote}{delimiter_pattern}\n]*)"
        if not text_series.str.contains(rf"\A(?:{cell_pattern}[{delimiter_pattern}\n])*{cell_pattern}\z").item():
            return None
        unquoted_data = text_series.str.replace_all(f"{quote}[^{quote}]*{quote}", "").item().encode()
    # Each line is checked, since a short row and a long row cancel in a total count of delimiters.
    row_separators = (delimiter * (len(names) - 1) + "\n").encode()
    content_bytes = bytes(range(256)).translate(None, delete=f"{delimiter}\n".encode())
    separators = unquoted_data.translate(None, delete=content_bytes)
    if not text.endswith("\n"):
        separators += b"\n"
    row_count = len(separators) // len(row_separators)
    if separators != row_separators * row_count or text[:1] in ("", "\ufeff"):
        return None
    schema = dict.fromkeys(names, pl.String)
    try:
        frame = pl.read_csv(data, has_header=False, separator=delimiter, quote_char=quote, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    return frame if frame.height == row_count else None
