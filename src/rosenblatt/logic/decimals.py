"""Exact decimal semantics: a number means the decimal that it prints as, so 0.1 is exactly one tenth."""

import math
from decimal import Context, Decimal
from fractions import Fraction
from numbers import Integral, Rational
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rosenblatt.core.arrays import Floats
from rosenblatt.errors import DataError
from rosenblatt.utils.text import quote_value

type RealNumber = int | float | Fraction

EXACT_INTEGER_LIMIT = 2**53  # float64 represents every integer up to this, so sums below it are exact.

_MAX_SIMPLE_DENOMINATOR = 999
_SCALE_PROBE_COUNT = 64


def as_finite_number(value: object, description: str = "A value") -> RealNumber:
    """Convert `value` to a finite int, float or Fraction. `description` names it in the error message."""
    if type(value) is int:  # The commonest case avoids the slow checks against abstract base classes.
        return value
    if isinstance(value, Decimal) and value.is_finite():
        value = Fraction(*value.as_integer_ratio())
    if isinstance(value, Fraction):
        return value.numerator if value.denominator == 1 else value
    if isinstance(value, Integral | np.bool_):
        return int(value)
    if isinstance(value, float | np.floating) and np.isfinite(value):
        return float(str(value))
    if isinstance(value, Rational):
        return as_finite_number(Fraction(value))
    raise DataError(f"{description} must be a finite number, not {quote_value(value)}.")


def to_fraction(value: object) -> Fraction:
    """Return the Fraction equal to the decimal that `value` prints as."""
    number = as_finite_number(value)
    return Fraction(Decimal(repr(number)) if isinstance(number, float) else number)


def to_nearest_float(value: RealNumber) -> float:
    """Return the nearest float with the sign of `value`. A nonzero value never underflows to zero."""
    try:
        nearest_float = float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf
    if nearest_float:
        return nearest_float
    return math.copysign(math.ulp(0.0), nearest_float) if value else 0.0


def to_decimal(fraction: Fraction, digit_count: int) -> Decimal:
    """Round `fraction` to `digit_count` significant digits."""
    return Context(prec=digit_count).divide(Decimal(fraction.numerator), fraction.denominator)


def is_exact_as_float(fraction: Fraction) -> bool:
    """Return whether the nearest float prints as exactly `fraction`."""
    nearest_float = to_nearest_float(fraction)
    return math.isfinite(nearest_float) and to_fraction(nearest_float) == fraction


def is_simple_fraction(fraction: Fraction) -> bool:
    """Return whether `fraction` has a denominator small enough to print it as a ratio, such as 31/18."""
    return fraction.denominator <= _MAX_SIMPLE_DENOMINATOR


def as_floats(values: NDArray[Any]) -> Floats:
    """Convert `values` to float64. Each becomes the float nearest to its printed decimal representation."""
    if values.dtype == object:
        return np.array([to_nearest_float(value) for value in values.flat]).reshape(values.shape)
    if values.dtype.kind == "f" and values.itemsize < 8:
        return values.astype(np.bytes_).astype(np.float64)
    return values.astype(np.float64, copy=False)


def compute_max_magnitude(values: Floats) -> float:
    """Return max |values|, or 0 for an empty array, without a temporary array."""
    return float(max(values.max(initial=0), -values.min(initial=0)))


def scale_to_integers(values: NDArray[Any]) -> tuple[Floats, int] | None:
    """Return (`values` × scale, scale) for the smallest scale found that makes every value an integer.

    Return None if float64 cannot represent those integers exactly.
    """
    if values.dtype == object:
        return _scale_fractions_to_integers(values)
    floats = as_floats(values)
    max_magnitude = compute_max_magnitude(floats)
    if values.dtype.kind != "f":
        return (floats, 1) if max_magnitude < EXACT_INTEGER_LIMIT else None
    # No two 15-digit decimals share a float, so a decimal that rounds to a float is the one that it prints as.
    for scale in (10**exponent for exponent in range(16) if max_magnitude < 10 ** (15 - exponent)):
        # Testing the first few values rejects most scales without scanning the full array.
        for sample in (floats.flat[:_SCALE_PROBE_COUNT], floats):
            integers = np.rint(sample * scale)
            if not np.array_equal(integers / scale, sample):
                break
        else:
            return integers, scale
    return None


def _scale_fractions_to_integers(values: NDArray[Any]) -> tuple[Floats, int] | None:
    fractions = []
    scale = 1
    for fraction in map(to_fraction, values.flat):
        fractions.append(fraction)
        scale = math.lcm(scale, fraction.denominator)
        if scale >= EXACT_INTEGER_LIMIT:
            return None
    if max([Fraction(1), *map(abs, fractions)]) * scale >= EXACT_INTEGER_LIMIT:
        return None
    return np.array([float(fraction * scale) for fraction in fractions]).reshape(values.shape), scale


def format_number(value: object, digits: int | None = None) -> str:
    """Format `value` for an equation: exactly, or rounded to `digits` significant digits."""
    number = as_finite_number(value)
    nearest_float = to_nearest_float(number)
    if digits is not None:
        if 1 <= abs(nearest_float) < 1e15:
            # Keep the integer part and one decimal, or a boundary between timestamps would lose its position.
            digits = max(digits, len(str(int(abs(nearest_float)))) + 1)
        number_text = f"{nearest_float + 0:.{digits}g}"
    elif isinstance(number, Fraction) and is_exact_as_float(number):
        number_text = repr(nearest_float)
    elif isinstance(number, Fraction) and 10**30 % number.denominator == 0 and abs(number) < 10**30:
        number_text = f"{to_decimal(number, digit_count=60):f}"
    else:
        number_text = str(number + 0)  # Adding zero converts −0.0 to 0.0.
    return number_text.removesuffix(".0").replace("-", "−")
