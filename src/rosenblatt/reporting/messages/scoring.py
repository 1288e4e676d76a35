"""Notes on a table that a trained model scores, is evaluated on, or is updated with."""

from collections.abc import Callable, Sequence

from rosenblatt.core.diagnostics import DiagnosticCode
from rosenblatt.message_templates import Message
from rosenblatt.utils.text import format_list, format_percent, pluralize, quote_value


def _format_headerless_table(source: str) -> str:
    return f"{source} has no header, so columns are matched by position."


def _format_headerless_training() -> str:
    return "The model's table had no header, so columns are matched by position."


def _format_decimal_mark(source: str, columns: Sequence[str]) -> str:
    return f"{source} has another decimal mark in {format_list(columns)} than training had."


def _format_date_order(column: str, source: str, day_first: bool) -> str:
    return f"{source} puts the {'day' if day_first else 'month'} first in {quote_value(column)}, unlike training."


def _format_fractions(fraction: float, training_fraction: float) -> str:
    return f"in {format_percent(fraction)} of these rows, against {format_percent(training_fraction)} in training"


def _format_ranges(training_range: Sequence[float], observed_range: Sequence[float]) -> str:
    """Return a sentence to append, or nothing if either range is absent."""
    if not (training_range and observed_range):
        return ""
    low, high = observed_range
    observed = f"is {low:.7g}" if low == high else f"runs from {low:.7g} to {high:.7g}"
    return f" It {observed} here, and ran from about {training_range[0]:.7g} to {training_range[1]:.7g} in training."


def _format_value_drift(
    column: str,
    condition: str,
    fraction: float,
    training_fraction: float,
    training_range: Sequence[float],
    observed_range: Sequence[float] = (),
) -> str:
    fractions = _format_fractions(fraction, training_fraction)
    return (
        f"{quote_value(column)} has drifted: {condition} {fractions}.{_format_ranges(training_range, observed_range)}"
    )


def _format_missing_drift(columns: Sequence[str], fraction: float, training_fraction: float) -> str:
    return f"{format_list(columns)} is missing {_format_fractions(fraction, training_fraction)}."


def _format_unseen_drift(column: str, fraction: float, training_fraction: float, examples: Sequence[str] = ()) -> str:
    such_as = f", such as {format_list(examples)}," if examples else ""
    fractions = _format_fractions(fraction, training_fraction)
    return f"{quote_value(column)} has drifted: it is an unseen category{such_as} {fractions}."


def _format_rare_drift(column: str, fraction: float, training_fraction: float) -> str:
    fractions = _format_fractions(fraction, training_fraction)
    return f"{quote_value(column)} has drifted: it is one of its less common values {fractions}."


def _format_vocabulary_drift(column: str, fraction: float) -> str:
    return f"{quote_value(column)} has no known word in {format_percent(fraction)} of these rows."


def _format_unseen_categories(column: str, may_be_rare: bool, examples: Sequence[str] = ()) -> str:
    verb = "saw too few rows, or none, with" if may_be_rare else "never saw"
    categories = format_list(examples) or "some values"
    return f"Training {verb} {categories} in {quote_value(column)}. An unseen category adds 0 to the score."


def _format_clipped_values(
    column: str, value_count: int, training_range: Sequence[float], observed_range: Sequence[float] = ()
) -> str:
    ranges = _format_ranges(training_range, observed_range)
    return f"{quote_value(column)} has {pluralize(value_count, 'outlier')}, clipped to the range of training.{ranges}"


def _format_weighted_metrics(column: str) -> str:
    return f"The metrics are weighted by {quote_value(column)}."


def _format_flagged_rows(row_count: int, min_probability: float, tie_count: int) -> str:
    note = f"Flagged {pluralize(row_count, 'row')}, down to a probability of {format_percent(min_probability)}."
    return f"{note} {pluralize(tie_count, 'later row has', 'later rows have')} that too." if tie_count else note


def _format_dropped_threshold() -> str:
    return "The threshold is dropped, as it is for two classes."


def _format_repeated_batch(source: str) -> str:
    return (
        f"The model had already learned these very rows, from {source}. They now count twice, "
        "and their metrics are not held out."
    )


FORMATTERS: dict[DiagnosticCode, Callable[..., Message]] = {
    DiagnosticCode.TABLE_HAS_NO_HEADER: _format_headerless_table,
    DiagnosticCode.TRAINING_HAD_NO_HEADER: _format_headerless_training,
    DiagnosticCode.DECIMAL_MARK_CHANGED: _format_decimal_mark,
    DiagnosticCode.DATE_ORDER_CHANGED: _format_date_order,
    DiagnosticCode.VALUE_DRIFT: _format_value_drift,
    DiagnosticCode.MISSING_VALUE_DRIFT: _format_missing_drift,
    DiagnosticCode.UNSEEN_CATEGORY_DRIFT: _format_unseen_drift,
    DiagnosticCode.RARE_CATEGORY_DRIFT: _format_rare_drift,
    DiagnosticCode.VOCABULARY_DRIFT: _format_vocabulary_drift,
    DiagnosticCode.UNSEEN_CATEGORIES: _format_unseen_categories,
    DiagnosticCode.VALUES_CLIPPED: _format_clipped_values,
    DiagnosticCode.METRICS_WEIGHTED: _format_weighted_metrics,
    DiagnosticCode.TOP_ROWS_FLAGGED: _format_flagged_rows,
    DiagnosticCode.THRESHOLD_DROPPED: _format_dropped_threshold,
    DiagnosticCode.BATCH_REPEATED: _format_repeated_batch,
}
