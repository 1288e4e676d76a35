"""Text and JSON forms of a verdict, shared by the commands and the report."""

from collections.abc import Sequence
from decimal import Context
from fractions import Fraction
from typing import Any

import numpy as np
from flint import fmpq

from rosenblatt.logic.decimals import to_decimal
from rosenblatt.logic.inputs import make_default_names
from rosenblatt.proof.separation.verdict import Verdict
from rosenblatt.utils.text import quote_value

_MAX_LIST_LENGTH = 12
_MAX_MULTIPLIER_DENOMINATOR = 9_999


def format_verdict_headline(verdict: Verdict) -> str:
    """Return a one-sentence summary of `verdict`."""
    if verdict.separable is None:
        return "Undecided: time ran out before either answer was proven."
    if verdict.separable:
        return "Linearly separable: a straight line or plane puts every row on its own side."
    return "Not linearly separable: no straight line or plane puts every row on its own side."


def explain_conflict(
    verdict: Verdict, y: Any, line_numbers: Any = None, noun: str = "line", class_descriptions: Sequence[str] = ()
) -> str:
    """Describe the infeasibility certificate of `verdict`, or return an empty string if it has none.

    `y` holds the labels that the verdict was computed from. Rows are cited as `noun` followed by their entry in
    `line_numbers`, or as "row" and a zero-based index if `line_numbers` is None. `class_descriptions` replaces the
    two class labels.
    """
    if not verdict.rows:
        return ""
    row_indices = np.array(verdict.rows)
    labels = np.asarray(y).ravel()[row_indices]
    if line_numbers is None:
        row_numbers = row_indices
        noun = "row"
    else:
        row_numbers = np.asarray(line_numbers)[row_indices]
    class_summaries = []
    for label, description in zip(
        verdict.classes, class_descriptions or map(quote_value, verdict.classes), strict=True
    ):
        class_row_numbers = row_numbers[labels == label].tolist()
        class_summaries.append(
            (len(class_row_numbers), class_row_numbers, f"{_format_row_list(noun, class_row_numbers)} ({description})")
        )
    (smaller_row_count, _, smaller_class_text), (larger_row_count, _, larger_class_text) = sorted(class_summaries)
    if larger_row_count == 1:
        explanation = (
            f"{smaller_class_text} and {larger_class_text} have the same inputs, so no rule can tell them apart."
        )
    elif smaller_row_count == 1:
        explanation = (
            f"{smaller_class_text} lies between {larger_class_text}: it is a weighted average of them, "
            "so it falls on whichever side they all do."
        )
    else:
        explanation = (
            f"a weighted average of {smaller_class_text} is the very same point as a weighted average of "
            f"{larger_class_text}. That point would have to be on both sides at once."
        )
    return explanation[0].upper() + explanation[1:]


def serialize_verdict(verdict: Verdict, names: Sequence[str] | None = None, line_numbers: Any = None) -> dict[str, Any]:
    """Return `verdict` and its certificate as JSON values. Exact numbers are strings that `Fraction` parses."""
    serialized_verdict: dict[str, Any] = {"separable": verdict.separable, "classes": list(verdict.classes)}
    if verdict.weights is not None and verdict.bias is not None:
        serialized_verdict["columns"] = list(names or make_default_names(len(verdict.weights)))
        serialized_verdict["weights"] = [_serialize_fraction(weight) for weight in verdict.weights]
        serialized_verdict["bias"] = _serialize_fraction(verdict.bias)
    if verdict.rows and verdict.multipliers:
        serialized_verdict["rows"] = list(verdict.rows)
        if line_numbers is not None:
            serialized_verdict["lines"] = [int(line_numbers[row_index]) for row_index in verdict.rows]
        serialized_verdict["multipliers"] = [_serialize_fraction(multiplier) for multiplier in verdict.multipliers]
    return serialized_verdict


def format_multiplier(multiplier: Fraction) -> str:
    """Format `multiplier` as a ratio if its denominator is small, otherwise rounded and marked with ≈."""
    if multiplier.denominator <= _MAX_MULTIPLIER_DENOMINATOR:
        return str(multiplier)
    return f"≈ {to_decimal(multiplier, digit_count=4):g}"


def format_exact_decimal(number: Fraction) -> str:
    """Format `number` without rounding. It must be a terminating decimal, as every weight of a verdict is."""
    digit_count = number.numerator.bit_length() + number.denominator.bit_length()
    decimal = to_decimal(number, digit_count)
    if abs(number) >= 10**21:
        decimal = decimal.normalize(Context(prec=digit_count))
    return f"{decimal:g}".replace("-", "−")


def _serialize_fraction(number: Fraction) -> str:
    # Python refuses to convert an integer of over 4,300 digits to a string. FLINT has no such limit.
    return str(fmpq(number.numerator, number.denominator))


def _format_row_list(noun: str, row_numbers: Sequence[int]) -> str:
    number_texts = [str(number) for number in row_numbers]
    if len(number_texts) == 1:
        return f"{noun} {number_texts[0]}"
    if len(number_texts) > _MAX_LIST_LENGTH:
        visible_count = _MAX_LIST_LENGTH - 2
        number_texts[visible_count:] = [f"{len(number_texts) - visible_count:,} more"]
    return f"{noun}s {', '.join(number_texts[:-1])} and {number_texts[-1]}"
