"""The input of `pla`'s loops, scaled to integers so that floating-point arithmetic is exact.

float64 adds and multiplies integers below 2⁵³ exactly, so a run on short decimals gives the result of rational
arithmetic at the speed of floats.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rosenblatt.core.arrays import Floats
from rosenblatt.errors import DataError
from rosenblatt.logic.decimals import (
    EXACT_INTEGER_LIMIT,
    RealNumber,
    as_floats,
    compute_max_magnitude,
    scale_to_integers,
    to_fraction,
)
from rosenblatt.logic.inputs import to_lossless_array
from rosenblatt.textbook.ties import TIE_SIGNS, get_prediction_tie_sign

type Int64Array = NDArray[np.int64]
type Int32Array = NDArray[np.int32]

_MAX_EXACT_NORM = EXACT_INTEGER_LIMIT / 2
_MAX_INTEGER_ROW_SUM = 2**59  # Above this, a margin within the rounding error of 0 might not fit in 64 bits.


class MarginConfig(NamedTuple):
    """The constants of the misclassification test, in the scaled units of `Z` and the weights."""

    theta: float  # In the units of a bias, so a margin is compared with `theta * bias_input`.
    bias_input: float  # The constant input 1, after scaling.
    tie_sign: int  # See ties.py.
    relative_error_bound: float  # A margin's rounding error is below this times the L1 norm of the weights.
    max_exact_norm: float  # Below this L1 norm, `Z` and the weights are exactly represented integers.


class _ScaledRows(NamedTuple):
    values: Floats
    scale: Fraction
    is_integer: bool


@dataclass(frozen=True)
class PlaProblem:
    """The rows, initial weights and rates of a run, in scaled units."""

    Z: Floats  # Shape (n_rows, 1 + n_features). loops.py gives the layout.
    class_indices: Int32Array | None  # None for two classes.
    initial_weights: Floats  # Shape (n_units, 1 + n_features), bias first.
    learning_rates: Floats  # One for each weight. It is 0 for a fixed bias.
    margin_config: MarginConfig
    weight_scale: Fraction  # The factor from scaled weights to the caller's units.

    def select_rows(self, row_indices: slice | NDArray[np.integer]) -> PlaProblem:
        """Return the problem restricted to `row_indices`."""
        class_indices = None if self.class_indices is None else self.class_indices[row_indices]
        Z = self.Z[row_indices] if isinstance(row_indices, slice) else self.Z.take(row_indices, axis=0)
        return replace(self, Z=Z, class_indices=class_indices)

    def compute_update_vectors(self) -> Floats:
        """Return the weight change, rate·y·(1, x), of an update on each row of a binary problem."""
        return self.learning_rates * self.Z

    def make_prediction_problem(self, X: NDArray[Any]) -> PlaProblem:
        """Return the problem with the rows of `X`, all labelled positive, and with theta = 0."""
        integer_rows = _scale_rows_to_integers(X) if self.margin_config.max_exact_norm else None
        scaled_rows = integer_rows or _scale_rows_as_floats(X, parameters=[1])
        Z = _build_signed_rows(scaled_rows, np.ones(len(X), np.int8))
        tie_sign = get_prediction_tie_sign(self.margin_config.tie_sign)
        config = _create_margin_config(Z, scaled_rows, theta=0.0, tie_sign=tie_sign)
        return replace(self, Z=Z, class_indices=None, margin_config=config)


def build_problem(
    X: NDArray[Any],
    class_indices: Int32Array,
    initial_weights: list[list[RealNumber]],
    *,
    rate: RealNumber,
    rate_factors: list[int],
    theta: RealNumber,
    ties: str,
    rows_per_update: int,
) -> PlaProblem:
    """Return the problem with `X`, `initial_weights`, `rate` and `theta` scaled so that no prediction changes.

    The learning rate of weight j is `rate * rate_factors[j]`.
    """
    is_binary = len(initial_weights) == 1
    parameters = [theta, *(weight for unit_weights in initial_weights for weight in unit_weights)]
    units_per_update = 1 if is_binary else 2
    update_multiplier = rows_per_update * max(rate_factors) * units_per_update
    if integer_scaling := _find_integer_scaling(X, parameters, rate, update_multiplier):
        scaled_rows, weight_scale = integer_scaling
    else:
        scaled_rows = _scale_rows_as_floats(X, parameters)
        weight_scale = 1 / scaled_rows.scale

    def scale_weight(weight: RealNumber) -> float:
        return float(to_fraction(weight) / weight_scale)

    Z = _build_signed_rows(scaled_rows, 2 * class_indices - 1 if is_binary else np.ones(len(X), np.int8))
    return PlaProblem(
        Z=Z,
        class_indices=None if is_binary else class_indices.copy(),
        initial_weights=np.array([list(map(scale_weight, unit_weights)) for unit_weights in initial_weights]),
        learning_rates=scale_weight(to_fraction(rate) / scaled_rows.scale) * np.array(rate_factors, float),
        margin_config=_create_margin_config(Z, scaled_rows, theta=scale_weight(theta), tie_sign=TIE_SIGNS[ties]),
        weight_scale=weight_scale,
    )


def _find_integer_scaling(
    X: NDArray[Any], parameters: list[RealNumber], rate: RealNumber, update_multiplier: int
) -> tuple[_ScaledRows, Fraction] | None:
    """Return the integer rows and the weight scale, or None if the first update could already be rounded."""
    if scale_to_integers(to_lossless_array([rate, *parameters])) is None:
        return None
    scaled_rows = _scale_rows_to_integers(X)
    if scaled_rows is None:
        return None
    step_size = to_fraction(rate) / scaled_rows.scale
    exact_parameters = [to_fraction(parameter) for parameter in parameters]
    # Every weight of the run is a multiple of the greatest common divisor of these fractions.
    fractions = [step_size, *exact_parameters]
    weight_scale = Fraction(
        math.gcd(*(fraction.numerator for fraction in fractions)),
        math.lcm(*(fraction.denominator for fraction in fractions)),
    )
    max_input = max(int(scaled_rows.scale), int(compute_max_magnitude(scaled_rows.values)))
    max_update = step_size * max_input * update_multiplier
    max_norm = (sum(map(abs, exact_parameters)) + max_update) / weight_scale
    return (scaled_rows, weight_scale) if max_norm < _MAX_EXACT_NORM else None


def _scale_rows_to_integers(X: NDArray[Any]) -> _ScaledRows | None:
    if not (integer_scaling := scale_to_integers(X)):
        return None
    integer_values, scale = integer_scaling
    max_input = max(scale, int(compute_max_magnitude(integer_values)))
    if max_input * (X.shape[1] + 3) >= _MAX_INTEGER_ROW_SUM:
        return None
    return _ScaledRows(integer_values, Fraction(scale), is_integer=True)


def _scale_rows_as_floats(X: NDArray[Any], parameters: list[RealNumber]) -> _ScaledRows:
    float_values = as_floats(X)
    parameter_values = as_floats(to_lossless_array(parameters))
    max_magnitude = max(1, compute_max_magnitude(float_values), compute_max_magnitude(parameter_values))
    if max_magnitude > 1e250:
        raise DataError("Values above 1e250 would overflow the weights. Rescale the data.")
    # Scaling by a power of two is exact, and this exponent keeps scores far from overflow and underflow.
    scale = Fraction(2) ** (350 - math.frexp(max_magnitude)[1])
    return _ScaledRows(float_values * float(scale), scale, is_integer=False)


def _build_signed_rows(scaled_rows: _ScaledRows, signs: NDArray[np.integer]) -> Floats:
    """Prepend the scaled bias input to each row, and multiply the row by its sign."""
    row_count, feature_count = scaled_rows.values.shape
    Z = np.empty((row_count, feature_count + 1))
    Z[:, 0] = signs * float(scaled_rows.scale)
    np.multiply(scaled_rows.values, signs[:, None], out=Z[:, 1:])
    return Z


def _create_margin_config(Z: Floats, scaled_rows: _ScaledRows, *, theta: float, tie_sign: int) -> MarginConfig:
    return MarginConfig(
        theta=theta,
        bias_input=float(scaled_rows.scale),
        tie_sign=tie_sign,
        relative_error_bound=compute_max_magnitude(Z) * int(Z.shape[1] + 2) * 2.0**-52,
        max_exact_norm=_MAX_EXACT_NORM if scaled_rows.is_integer else 0.0,
    )
