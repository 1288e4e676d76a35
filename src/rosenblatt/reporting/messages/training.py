"""Notes on a training run and its model."""

from collections.abc import Callable, Sequence

from rosenblatt.core.diagnostics import DiagnosticCode
from rosenblatt.message_templates import Message, OptionReference
from rosenblatt.utils.text import format_list, format_percent, pluralize, quote_value


def _format_streaming() -> str:
    return "The table would not fit in memory, so it was streamed from disk."


def _format_linear_learner() -> str:
    return "An option of the perceptron's rule gives a linear model, with no pairs or gates."


def _format_series() -> str:
    return "The rows are a series of readings, so neighbours count for less and stay in one fold."


def _format_count_weights(column: str) -> str:
    return f"Read {quote_value(column)} as a count: each line stands for that many rows."


def _format_duplicates_across_groups(column: str, scored_row_count: int, row_count: int) -> str:
    return (
        f"The metrics cover {scored_row_count:,} of the {row_count:,} rows. The others have duplicates in "
        f"other groups of {quote_value(column)}, so they could not be held out."
    )


def _format_leakage(columns: Sequence[str], accuracy: float, accuracy_without: float) -> Message:
    return (
        t"Possible leakage: the label is almost determined by {format_list(columns)}, with no other column. "
        t"Accuracy is {format_percent(accuracy)} with that and {format_percent(accuracy_without)} without. "
        t"If it is known "
        t"only after the label is, leave it out with {OptionReference('ignore', ','.join(columns))}."
    )


def _format_lower_accuracy(rows: str, keyword: str, column: str, accuracy: float) -> Message:
    return (
        t"Accuracy falls to {format_percent(accuracy)} on {rows} {quote_value(column)}. If the model is for such rows, "
        t"train with {OptionReference(keyword, column)}."
    )


def _format_group_accuracy(column: str, accuracy: float) -> Message:
    return _format_lower_accuracy("new values of", "group", column, accuracy)


def _format_latest_accuracy(column: str, accuracy: float) -> Message:
    return _format_lower_accuracy("the latest rows by", "time", column, accuracy)


def _format_excluded_text(columns: Sequence[str]) -> str:
    return f"A card takes no free text, so it leaves out {format_list(columns)}."


def _format_unused_monotone_columns(columns: Sequence[str], positive_class: object) -> str:
    return (
        f"Under the monotone constraint, {format_list(columns)} {'add' if len(columns) > 1 else 'adds'} nothing. "
        f"Up and down are of the probability of {quote_value(positive_class)}."
    )


def _format_special_values(column: str, special_values: Sequence[str]) -> str:
    subject = "Each is" if len(special_values) > 1 else "That is"
    return (
        f"{quote_value(column)} often holds {' or '.join(special_values)}, apart from its other values. "
        f"{subject} read as a code, with a band of its own."
    )


def _format_more_columns(columns: Sequence[str], subject: str) -> str:
    return f"{pluralize(len(columns), 'more column has', 'more columns have')} {subject}: {format_list(columns)}."


def _format_more_special_values(columns: Sequence[str]) -> str:
    return _format_more_columns(columns, "codes")


def _format_outliers(column: str, location: str, row_count: int, low: str, high: str) -> str:
    more_rows = f" and {pluralize(row_count - 1, 'other row')}" if row_count > 1 else ""
    return (
        f"{quote_value(column)} is far from its other values at {location}{more_rows}. "
        f"It is clipped to the range from {low} to {high}."
    )


def _format_more_outliers(columns: Sequence[str]) -> str:
    return _format_more_columns(columns, "outliers")


def _format_stored_rows(path: str, row_count: int) -> str:
    rows = pluralize(row_count, "training row")
    return f"{path} holds {rows}, as they are a kernel model's rule. Share it with care."


def _format_stored_text(text: str) -> str:
    return text


FORMATTERS: dict[DiagnosticCode, Callable[..., Message]] = {
    DiagnosticCode.STREAMED_FROM_DISK: _format_streaming,
    DiagnosticCode.LINEAR_LEARNER_SELECTED: _format_linear_learner,
    DiagnosticCode.SERIES_DETECTED: _format_series,
    DiagnosticCode.WEIGHTS_ARE_COUNTS: _format_count_weights,
    DiagnosticCode.DUPLICATES_ACROSS_GROUPS: _format_duplicates_across_groups,
    DiagnosticCode.LABEL_LEAKAGE: _format_leakage,
    DiagnosticCode.LOWER_ACCURACY_ON_NEW_GROUPS: _format_group_accuracy,
    DiagnosticCode.LOWER_ACCURACY_ON_LATEST_ROWS: _format_latest_accuracy,
    DiagnosticCode.TEXT_EXCLUDED_FROM_CARD: _format_excluded_text,
    DiagnosticCode.MONOTONE_COLUMNS_UNUSED: _format_unused_monotone_columns,
    DiagnosticCode.SPECIAL_VALUES: _format_special_values,
    DiagnosticCode.MORE_SPECIAL_VALUES: _format_more_special_values,
    DiagnosticCode.OUTLIERS: _format_outliers,
    DiagnosticCode.MORE_OUTLIERS: _format_more_outliers,
    DiagnosticCode.KERNEL_STORES_ROWS: _format_stored_rows,
    DiagnosticCode.STORED_TEXT: _format_stored_text,
}
