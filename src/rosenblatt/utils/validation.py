"""Validation of option values."""

import math
from numbers import Integral, Real

from rosenblatt.errors import DataError
from rosenblatt.message_templates import OptionName

# A table with fewer rows is treated as a teaching example: it is fitted exactly, and not sampled from.
SMALL_TABLE_ROW_COUNT = 20


def is_finite_number(value: object) -> bool:
    return isinstance(value, float | int | Real) and math.isfinite(value)


def check_option(keyword: str, value: object, is_valid: bool, expected: str) -> None:
    """Raise DataError unless `is_valid`. `expected` describes the valid values of the option `keyword`."""
    if not is_valid:
        raise DataError(t"{OptionName(keyword)} must be {expected}, got {value!r}.")


def check_integer_option(keyword: str, value: object, minimum: int) -> None:
    is_valid = isinstance(value, int | Integral) and int(value) >= minimum
    check_option(keyword, value, is_valid, f"an integer >= {minimum}")


def check_choice_option(keyword: str, value: object, *choices: str | None) -> None:
    if not (isinstance(value, str | None) and value in choices):
        check_option(keyword, value, is_valid=False, expected="one of " + ", ".join(map(repr, choices)))
