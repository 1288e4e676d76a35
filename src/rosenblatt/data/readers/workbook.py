"""Reading one sheet of a workbook, as the strings that a spreadsheet program would export."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from functools import cache
from io import BytesIO
from xml.etree import ElementTree

import fastexcel
import numpy as np
import polars as pl

from rosenblatt.core.diagnostics import Diagnostic, DiagnosticCode, DiagnosticValues
from rosenblatt.data.name_lookup import NameResolver
from rosenblatt.data.readers.cleanup import build_clean_table, drop_blank_rows
from rosenblatt.data.readers.header import HEADER_SEARCH_ROW_COUNT, find_header
from rosenblatt.data.table import ExpectedLayout, RawRow, ReadOptions, SourceTable, TableChunk
from rosenblatt.errors import DataError
from rosenblatt.message_templates import OptionReference
from rosenblatt.utils.text import format_list, quote_value

# fastexcel allocates the entire bounding rectangle of a sheet's cells, and aborts if it cannot.
MAX_EMPTY_AREA = 5_000_000
_CORRUPTION_ERRORS = (
    fastexcel.FastExcelError,
    zipfile.BadZipFile,
    zlib.error,
    ElementTree.ParseError,
    KeyError,
)
_BUILT_IN_PERCENT_FORMAT_IDS = {"9", "10"}
_NONEMPTY_CELL_PATTERN = (
    r"<(?:\w+:)?c\s[^>]*[^/]>\s*(?:<(?:\w+:)?f[^>]*(?:/>|>[^<]*<[^>]*>)\s*)?<(?:\w+:)?(?:v|is)[ >]"
).replace(r"\w", "[a-zA-Z0-9]")
_XML_BLOCK_SIZE = 2**23


def read_workbook(data: bytes, source: str, read_options: ReadOptions, expected_layout: ExpectedLayout) -> SourceTable:
    try:
        workbook = fastexcel.read_excel(data)
        xlsx = _XlsxMetadata(data) if _XlsxMetadata.is_xlsx(data) else None
        if read_options.sheet is None:
            sheet = _select_table_sheet(
                {name: _count_sheet_cells(workbook, xlsx, name) for name in workbook.sheet_names}, source
            )
        else:
            sheet = NameResolver(workbook.sheet_names, source, "sheet").find(read_options.sheet)
        percent_rows = {}
        if xlsx:
            _check_area(xlsx.get_cell_positions(sheet), f"{source}, sheet {quote_value(sheet)}")
            percent_rows = xlsx.find_percent_rows(sheet)
        cells = _read_sheet_cells(workbook, sheet, percent_rows, read_options.decimal or ".")
    except _CORRUPTION_ERRORS as error:
        raise DataError(
            f"{source} is not a workbook that can be read: it is damaged, truncated, locked or "
            "another kind of document."
        ) from error
    sheet_chunk = TableChunk(cells, np.arange(1, cells.height + 1), source, "row")
    data_chunk = drop_blank_rows(sheet_chunk.select_rows(sheet_chunk.line_numbers > (read_options.skip or 0)))
    leading_cells = data_chunk.cells.head(HEADER_SEARCH_ROW_COUNT).fill_null("").rows()
    rows = [
        RawRow(int(line_number), list(row))
        for line_number, row in zip(data_chunk.line_numbers, leading_cells, strict=False)
    ]
    header = find_header(rows, source, read_options, expected_layout)
    first_data_line = rows[header.row_count - 1].line_number + 1 if header.row_count else rows[0].line_number
    data_chunk = drop_blank_rows(sheet_chunk.select_rows(sheet_chunk.line_numbers >= first_data_line))
    named_cells = data_chunk.cells.rename(dict(zip(data_chunk.cells.columns, header.column_names, strict=True)))
    table = build_clean_table(iter([replace(data_chunk, cells=named_cells)]), header, None, expected_layout)
    if read_options.sheet is None and len(workbook.sheet_names) > 1:
        values: DiagnosticValues = {"source": source, "sheet": sheet, "sheets": workbook.sheet_names}
        table.diagnostics.append(Diagnostic(DiagnosticCode.SHEET_SELECTED, values=values))
    return table


def _count_sheet_cells(workbook: fastexcel.ExcelReader, xlsx: _XlsxMetadata | None, name: str) -> int | None:
    """Return the cell count of a sheet, or None if it is hidden. Each row's first cell is omitted, so notes count 0."""
    if xlsx and name in xlsx.hidden_sheets:
        return None
    if xlsx and (positions := xlsx.get_cell_positions(name)).height:
        return positions.height - positions["row"].n_unique()
    sheet = workbook.load_sheet(name, header_row=None, dtypes="string")
    return sheet.height * max(sheet.width - 1, 0) if sheet.visible == "visible" else None


def _select_table_sheet(cell_counts: dict[str, int | None], source: str) -> str:
    """Return the first visible sheet with at least a tenth of the cells of the largest, which skips sheets of notes."""
    visible_counts = {name: cell_count for name, cell_count in cell_counts.items() if cell_count is not None}
    hidden_sheets = [name for name in cell_counts if name not in visible_counts]
    if not visible_counts or (hidden_sheets and not any(visible_counts.values())):
        raise DataError(
            t"{source} has no table on a visible sheet. To read a hidden one, name it with "
            t"{OptionReference('sheet')}: {format_list(hidden_sheets)}."
        )
    return next(name for name, cell_count in visible_counts.items() if 10 * cell_count >= max(visible_counts.values()))


def _check_area(positions: pl.DataFrame, location: str) -> None:
    row_indices = positions["row"].to_numpy()
    column_indices = positions["column"].to_numpy()
    if not len(row_indices):
        return
    row_span = int(row_indices.max()) + 1
    column_span = int(np.ptp(column_indices)) + 1
    if row_span * column_span > MAX_EMPTY_AREA + 20 * len(row_indices):
        raise DataError(
            f"{location}: its {len(row_indices):,} cells are spread over {row_span:,} rows and {column_span:,} "
            "columns. Delete the stray cell far from the table, which Ctrl+End finds."
        )


def _read_sheet_cells(
    workbook: fastexcel.ExcelReader, name: str, percent_rows: dict[int, list[int]], decimal_mark: str
) -> pl.DataFrame:
    """Return every cell as a string. fastexcel's strings have nine decimals, so numbers are read separately."""
    sheet = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
    float_columns = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    columns = []
    for column_info, cells, numbers in zip(sheet.selected_columns, sheet.to_polars(), float_columns, strict=True):
        rounded_numbers = cells.cast(pl.Float64, strict=False)
        cells = numbers.cast(pl.String).zip_with((rounded_numbers != numbers).fill_null(False), cells)
        if column_percent_rows := percent_rows.get(column_info.absolute_index):
            row_indices = [
                row for row in column_percent_rows if row < len(rounded_numbers) and rounded_numbers[row] is not None
            ]
            cells.scatter(row_indices, [f"{Decimal(cells[row]).scaleb(2):f}%" for row in row_indices])
        if decimal_mark == ",":
            # The user's decimal mark applies to text cells, so numeric cells are converted to match.
            cells = cells.str.replace(".", ",", literal=True).zip_with(rounded_numbers.is_not_null(), cells)
        columns.append(cells)
    return pl.DataFrame(columns)


class _XlsxMetadata:
    """The metadata of an xlsx file that fastexcel does not expose: cell positions and percent formats."""

    def __init__(self, data: bytes) -> None:
        self._archive = zipfile.ZipFile(BytesIO(data))
        relations = self._read_xml("xl/_rels/workbook.xml.rels")
        targets = {link.get("Id"): link.get("Target", "") for link in relations}
        self.hidden_sheets: set[str] = set()
        self._paths: dict[str, str] = {}
        self.get_cell_positions = cache(self._read_cell_positions)
        for sheet in self._read_xml("xl/workbook.xml").iterfind("{*}sheets/{*}sheet"):
            name = sheet.get("name", "")
            target = next(targets[link] for key, link in sheet.items() if key.endswith("}id"))
            self._paths[name] = target[1:] if target.startswith("/") else f"xl/{target}"
            if sheet.get("state", "visible") != "visible":
                self.hidden_sheets.add(name)

    @staticmethod
    def is_xlsx(data: bytes) -> bool:
        is_zip = zipfile.is_zipfile(BytesIO(data))
        return is_zip and "xl/workbook.xml" in zipfile.ZipFile(BytesIO(data)).namelist()

    def find_percent_rows(self, sheet: str) -> dict[int, list[int]]:
        """Map each column index to the indices of the rows that have a percent format."""
        return dict(self.get_cell_positions(sheet).filter("percent").group_by("column").agg("row").iter_rows())

    def _read_cell_positions(self, sheet: str) -> pl.DataFrame:
        """Return the 0-based `row` and `column` of each nonempty cell, and whether it has a `percent` format."""
        reference = pl.col("tag").str.extract_groups(r""" r=["']([A-Z]{1,3})([0-9]{1,9})""").struct
        letters = reference[0].unique()
        style = pl.col("tag").str.extract(r""" s=["']([0-9]+)""")
        is_percent = style.is_in(self._find_percent_styles()).fill_null(False)
        frames = []
        for text in self._iter_xml_blocks(sheet):
            tags = pl.Series("tag", [text]).str.extract_all(_NONEMPTY_CELL_PATTERN).explode().to_frame()
            column_letters = tags.select(letters).to_series().drop_nulls()
            column_indices = pl.Series(list(map(_parse_column_letters, column_letters)), dtype=pl.Int32)
            column = reference[0].replace_strict(column_letters, column_indices, default=None, return_dtype=pl.Int32)
            block_positions = tags.select(row=reference[1].cast(pl.Int32) - 1, column=column, percent=is_percent)
            frames.append(block_positions.drop_nulls())
        return pl.concat(frames)

    def _iter_xml_blocks(self, sheet: str) -> Iterator[str]:
        """Yield the sheet's XML in blocks that end at a row boundary."""
        with self._archive.open(self._paths[sheet]) as file:
            remainder = b""
            while block := file.read(_XML_BLOCK_SIZE):
                complete_rows, closing_tag, remainder = (remainder + block).rpartition(b"row>")
                yield (complete_rows + closing_tag).decode(errors="replace")
            yield ""

    def _find_percent_styles(self) -> list[str]:
        if "xl/styles.xml" not in self._archive.namelist():
            return []
        styles = self._read_xml("xl/styles.xml")
        # A quoted or escaped % is a literal, and does not scale the value by 100.
        formats = _BUILT_IN_PERCENT_FORMAT_IDS | {
            entry.get("numFmtId")
            for entry in styles.iterfind("{*}numFmts/{*}numFmt")
            if "%" in re.sub(r'"[^"]*"|[\\_*].', "", entry.get("formatCode", ""))
        }
        cell_styles = enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
        return [str(position) for position, style in cell_styles if style.get("numFmtId") in formats]

    def _read_xml(self, path: str) -> ElementTree.Element:
        return ElementTree.fromstring(self._archive.read(path))


def _parse_column_letters(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(letters[::-1])) - 1
