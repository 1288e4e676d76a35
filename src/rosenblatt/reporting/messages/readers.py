"""Notes on how a file was read."""

from collections.abc import Callable, Sequence

from rosenblatt.core.diagnostics import DiagnosticCode
from rosenblatt.message_templates import Message, OptionReference
from rosenblatt.utils.text import format_list, pluralize, quote_value

_MAX_LINE_NUMBER_COUNT = 5


def _format_encoding(source: str, encoding: str, remedy_is_option: bool, example: str | None = None) -> Message:
    result = "" if example is None else f", which gives {quote_value(example)}"
    remedy = t"name its encoding with {OptionReference('encoding')}" if remedy_is_option else "save it in UTF-8"
    return t"{source} is not UTF-8, and was read as {encoding}{result}. If that is wrong, {remedy}."


def _format_sheet(source: str, sheet: str, sheets: Sequence[str]) -> Message:
    return (
        t"{source}: read the sheet {quote_value(sheet)}. "
        t"{OptionReference('sheet')} chooses among {format_list(sheets)}."
    )


def _format_record_list(source: str, key: str, keys: Sequence[str]) -> Message:
    return (
        t"{source}: read the records in {quote_value(key)}. "
        t"{OptionReference('sheet')} chooses among {format_list(keys)}."
    )


def _format_late_keys(source: str, unit: str, line: int, record_count: int, keys: Sequence[str] = ()) -> str:
    skipped = format_list(keys) or "new keys"
    return f"{source}, {unit} {line}: skipped {skipped}, which none of the first {record_count:,} records has."


def _format_preamble(source: str, lines: Sequence[int]) -> str:
    return f"{source}: skipped line {', '.join(map(str, lines))}, as not part of the table."


def _format_location(source: str, unit: str, lines: Sequence[int]) -> str:
    numbers = ", ".join(map(str, lines[:_MAX_LINE_NUMBER_COUNT]))
    suffix = " and more" if len(lines) > _MAX_LINE_NUMBER_COUNT else ""
    return f"{source}, {unit} {numbers}{suffix}"


def _format_repeated_headers(source: str, unit: str, lines: Sequence[int], row_count: int) -> str:
    return f"{_format_location(source, unit, lines)}: skipped {pluralize(row_count, 'repeated header')}."


def _format_totals(source: str, unit: str, lines: Sequence[int], row_count: int) -> str:
    return f"{_format_location(source, unit, lines)}: skipped {pluralize(row_count, 'total')}."


def _format_blank_lines(source: str, unit: str, lines: Sequence[int]) -> str:
    location = _format_location(source, unit, lines)
    if len(lines) == 1:
        return f"{location} holds no data and gets no prediction."
    return f"{location}: these hold no data and get no prediction."


FORMATTERS: dict[DiagnosticCode, Callable[..., Message]] = {
    DiagnosticCode.ENCODING_DETECTED: _format_encoding,
    DiagnosticCode.SHEET_SELECTED: _format_sheet,
    DiagnosticCode.RECORD_LIST_SELECTED: _format_record_list,
    DiagnosticCode.LATE_KEYS_SKIPPED: _format_late_keys,
    DiagnosticCode.PREAMBLE_SKIPPED: _format_preamble,
    DiagnosticCode.REPEATED_HEADERS_SKIPPED: _format_repeated_headers,
    DiagnosticCode.TOTALS_SKIPPED: _format_totals,
    DiagnosticCode.BLANK_LINES_SKIPPED: _format_blank_lines,
}
