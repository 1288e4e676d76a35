"""Notes on the types inferred for columns, and on cells that could not be parsed."""

from collections.abc import Callable, Sequence

from rosenblatt.core.diagnostics import DiagnosticCode
from rosenblatt.message_templates import Message, OptionReference
from rosenblatt.utils.text import format_list, pluralize, quote_value


def _format_case_sensitive_values(column: str, variants: Sequence[str] = ()) -> str:
    return (
        f"Read {format_list(variants) or 'variants in letter case or zeros'} as different values of "
        f"{quote_value(column)}."
    )


def _format_missing_marker(column: str, markers: Sequence[str] = ()) -> str:
    return (
        f"Read {format_list(markers) or 'a word such as NA'} as a value of {quote_value(column)}, and not as missing."
    )


def _format_tokenizing_hint(column: str) -> Message:
    return (
        t"If its parts mean something, read its words with {OptionReference('text', column)}, or its several "
        t"values with {OptionReference('list', column)}."
    )


def _format_excluded_column(column: str, reason: str, may_be_text: bool) -> Message:
    note = f"Left out {quote_value(column)}: it is {reason}."
    return t"{note} {_format_tokenizing_hint(column)}" if may_be_text else note


def _format_rare_values(column: str, rare_fraction: float, min_rows: int) -> Message:
    return (
        t"In {rare_fraction:.0%} of its cells, {quote_value(column)} has a value that under {min_rows} "
        t"rows share, which is too rare to keep. {_format_tokenizing_hint(column)}"
    )


def _format_durations(column: str, time_unit: str) -> Message:
    return (
        t"Read {quote_value(column)} as times in {time_unit}. If its cells are ratios or scores, "
        t"use {OptionReference('category', column)}."
    )


def _format_possible_identifier(column: str, position: int) -> Message:
    return (
        t"{quote_value(column)} has a different integer on nearly every row. If it is an identifier, "
        t"leave it out with {OptionReference('ignore', str(position))}."
    )


def _format_words_among_numbers(column: str, words: Sequence[str]) -> str:
    subject = "words, each with" if len(words) > 1 else "a word, with"
    return f"Read {format_list(words, len(words))} in {quote_value(column)} as {subject} a band of its own."


def _format_examples(cell_count: int, locations: Sequence[str], cells: Sequence[str]) -> str:
    """List the first cells with their locations, or only the locations if `cells` is redacted."""
    examples = locations
    if cells:
        examples = [f"{quote_value(cell)} ({location})" for cell, location in zip(cells, locations, strict=True)]
    return ", ".join(examples) + (" and more" if cell_count > len(locations) else "")


def _format_unparsed_cells(column: str, cell_count: int, locations: Sequence[str], cells: Sequence[str] = ()) -> str:
    examples = _format_examples(cell_count, locations, cells)
    return f"Read {pluralize(cell_count, 'unparsed cell')} of {quote_value(column)} as missing: {examples}."


def _format_infinite_cells(column: str, cell_count: int, locations: Sequence[str], cells: Sequence[str] = ()) -> str:
    examples = _format_examples(cell_count, locations, cells)
    return f"Read {pluralize(cell_count, 'infinite cell')} of {quote_value(column)} as beyond every number: {examples}."


def _format_non_numeric_columns(columns: Sequence[str]) -> str:
    return f"Left out {format_list(columns)}: only single numbers and categories are used."


def _format_incomplete_rows(row_count: int) -> str:
    return f"Excluded {pluralize(row_count, 'row')} with a missing number."


FORMATTERS: dict[DiagnosticCode, Callable[..., Message]] = {
    DiagnosticCode.CASE_SENSITIVE_VALUES: _format_case_sensitive_values,
    DiagnosticCode.MISSING_MARKER_IS_VALUE: _format_missing_marker,
    DiagnosticCode.COLUMN_EXCLUDED: _format_excluded_column,
    DiagnosticCode.MOSTLY_RARE_VALUES: _format_rare_values,
    DiagnosticCode.DURATIONS_ASSUMED: _format_durations,
    DiagnosticCode.POSSIBLE_IDENTIFIER: _format_possible_identifier,
    DiagnosticCode.WORDS_AMONG_NUMBERS: _format_words_among_numbers,
    DiagnosticCode.UNPARSED_CELLS: _format_unparsed_cells,
    DiagnosticCode.INFINITE_CELLS: _format_infinite_cells,
    DiagnosticCode.NON_NUMERIC_COLUMNS_EXCLUDED: _format_non_numeric_columns,
    DiagnosticCode.INCOMPLETE_ROWS_EXCLUDED: _format_incomplete_rows,
}
