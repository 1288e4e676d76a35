"""The threshold unit: it fires where w·x + b ≥ 0."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rosenblatt.core.arrays import Floats
from rosenblatt.errors import DataError
from rosenblatt.logic.decimals import (
    EXACT_INTEGER_LIMIT,
    RealNumber,
    as_finite_number,
    as_floats,
    compute_max_magnitude,
    format_number,
    scale_to_integers,
    to_fraction,
    to_nearest_float,
)
from rosenblatt.logic.inputs import as_numeric_array, as_points, make_default_names, to_lossless_array, validate_names
from rosenblatt.utils.text import escape_control_characters, pluralize, quote_value
from rosenblatt.utils.validation import check_option

_ROWS_PER_BLOCK = 2**14
_OPERATOR_PATTERN = re.compile(" [-−+=≥≤<>] ")


@dataclass(frozen=True, eq=False, init=False)
class Unit:
    """An immutable perceptron: weights, a bias, and a name for each input.

    Each number means the decimal that it prints as. Fractions and large integers are not rounded.
    Two units are equal if their weights and biases are.

    >>> admit = Unit([2, 1], bias=-18, names=["Test", "Grade"])
    >>> print(admit)
    2·Test + Grade − 18 ≥ 0
    >>> admit([7, 6]), admit([[7, 6], [3, 4]])
    (1, array([1, 0]))
    """

    weights: NDArray[Any]
    bias: RealNumber
    names: tuple[str, ...]

    def __init__(self, weights: Any, bias: Any = 0, names: Iterable[str] | None = None) -> None:
        weight_array = np.atleast_1d(as_numeric_array(weights, "The weight"))
        if weight_array.ndim != 1:
            raise DataError(f"Give the weights as one flat list, not with shape {weight_array.shape}.")
        weight_array = to_lossless_array([as_finite_number(weight) for weight in weight_array])
        weight_array.flags.writeable = False
        input_names = make_default_names(len(weight_array)) if names is None else validate_names(names, "inputs")
        if len(input_names) != len(weight_array):
            raise DataError(
                f"The unit has {pluralize(len(weight_array), 'weight')} but "
                f"{pluralize(len(input_names), 'name')}. Give one name for each weight."
            )
        self.__dict__.update(weights=weight_array, bias=as_finite_number(bias, "The bias"), names=input_names)

    def __call__(self, x: Any) -> Any:
        """Return the label of one point or of an array of points: 1 where the score is >= 0, otherwise 0."""
        is_positive = self.score(x) >= 0
        return int(is_positive) if isinstance(is_positive, bool) else is_positive.astype(int)

    def score(self, x: Any) -> Any:
        """Return w·x + b for one point or for an array of points, as floats with exact signs.

        >>> Unit([0.1, 0.7], bias=-0.8).score([1, 1])
        0.0
        """
        points, is_single_point = as_points(x, self.names)
        scores = np.empty(len(points))
        for start_index in range(0, len(points), _ROWS_PER_BLOCK):
            row_slice = slice(start_index, start_index + _ROWS_PER_BLOCK)
            scores[row_slice] = self._compute_scores(points[row_slice])
        return float(scores[0]) if is_single_point else scores

    def separator(self, x1: Any) -> Any:
        """Return the second input on the decision boundary, for each value `x1` of the first input.

        >>> Unit([2, 1], bias=-18).separator(5)
        8.0
        """
        if len(self.names) != 2:
            raise DataError(f"Only a unit with two inputs has a separating line. This has {len(self.names)}.")
        bias, first_weight, second_weight = self._fractions
        if not first_weight and not second_weight:
            raise DataError("The line does not exist: both weights are 0.")
        if not second_weight:
            raise DataError(f"The line is vertical, at {self.names[0]} = {format_number(-bias / first_weight)}.")
        x1_values = as_numeric_array(x1, "The input")
        x2_values = [to_nearest_float(-(bias + first_weight * to_fraction(x)) / second_weight) for x in x1_values.flat]
        return np.reshape(x2_values, x1_values.shape) if x1_values.ndim else x2_values[0]

    def nudge(self, x: Any, label: int, rate: RealNumber = 0.1) -> Unit:
        """Return the unit after one perceptron update on the point `x`, or itself if it classifies `x` correctly.

        `label` is 1 for a point where the unit should fire, and 0 or −1 for any other.

        >>> print(Unit([3, 4], bias=-10).nudge([1, 1], 1, rate=0.1))
        3.1·x1 + 4.1·x2 − 9.9 ≥ 0
        """
        points, _ = as_points(x, self.names)
        if len(points) != 1:
            raise DataError("A nudge takes one point. To learn from many, use pla.")
        if np.ndim(label) or label not in (1, 0, -1):
            raise DataError(f"The label must be 1, 0 or -1, not {quote_value(label)}.")
        rate = as_finite_number(rate, "The rate")
        check_option("rate", rate, rate > 0, "above 0")
        signed_rate = rate if label == 1 else -rate
        if self(points[0]) == (label == 1):
            return self
        inputs = [1, *points[0].tolist()]
        updated_weights = [
            weight + to_fraction(signed_rate) * to_fraction(input_value)
            for weight, input_value in zip(self._fractions, inputs, strict=True)
        ]
        # Float operands give float weights, or a few updates would produce 40-digit fractions.
        is_float = to_lossless_array([self.bias, *self.weights.tolist(), signed_rate, *inputs]).dtype.kind == "f"
        bias, *weights = map(to_nearest_float, updated_weights) if is_float else updated_weights
        return Unit(weights, bias, self.names)

    def equation(self, names: Sequence[str] | None = None, digits: int | None = None, relation: str = "≥") -> str:
        """Return the firing condition as text, with optional input `names` and rounding to `digits` digits.

        >>> Unit([1 / 3, -1], bias=2).equation(["a", "b"], digits=2)
        '0.33·a − b + 2 ≥ 0'
        """
        # Parenthesize a name that contains an operator, as in 2·(sex = female).
        display_names = [f"({name})" if _OPERATOR_PATTERN.search(name) else name for name in names or self.names]
        expression = ""
        for weight, name in [*zip(self.weights, display_names, strict=True), (self.bias, "")]:
            if not weight:
                continue
            magnitude_text = format_number(abs(weight), digits)
            term = f"{magnitude_text}·{name}".removeprefix("1·") if name else magnitude_text
            if expression:
                expression += f" − {term}" if weight < 0 else f" + {term}"
            else:
                expression = f"−{term}" if weight < 0 else term
        return escape_control_characters(f"{expression or 0} {relation} 0")

    def _compute_scores(self, points: NDArray[Any]) -> Floats:
        """Return w·x + b for each row of `points`.

        Use scaled integers if that is exact. Otherwise use floats, and Fractions where a sign is uncertain.
        """
        if self._integer_weights and (scaled_points := scale_to_integers(points)):
            weights, weight_scale = self._integer_weights
            inputs, input_scale = scaled_points
            max_score = compute_max_magnitude(inputs) * abs(weights[1:]).sum() + input_scale * abs(weights[0])
            if max_score < EXACT_INTEGER_LIMIT:
                return np.asarray((inputs @ weights[1:] + weights[0] * input_scale) / float(weight_scale * input_scale))

        weights = as_floats(np.array(self._fractions))
        inputs = as_floats(points)
        with np.errstate(all="ignore"):
            scores: Floats = inputs @ weights[1:] + weights[0]
            # The forward error bound of a dot product. The 1e-300 terms allow for underflow.
            magnitudes = (abs(inputs) + 1e-300) @ (abs(weights[1:]) + 1e-300) + abs(weights[0]) + 1e-300
            is_uncertain = ~(abs(scores) > magnitudes * (len(weights) + 4) * 2.0**-52)
        bias, *exact_weights = self._fractions
        for row_index in np.flatnonzero(is_uncertain):
            weight_input_pairs = zip(exact_weights, points[row_index], strict=True)
            scores[row_index] = to_nearest_float(
                sum(
                    (weight * to_fraction(input_value) for weight, input_value in weight_input_pairs if input_value),
                    bias,
                )
            )
        return scores

    @cached_property
    def _fractions(self) -> tuple[Fraction, ...]:
        return tuple(map(to_fraction, [self.bias, *self.weights]))

    @cached_property
    def _integer_weights(self) -> tuple[Floats, int] | None:
        return scale_to_integers(np.array(self._fractions))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Unit) and self._fractions == other._fractions

    def __hash__(self) -> int:
        return hash(self._fractions)

    def __reduce__(self) -> tuple[Any, ...]:
        # Unpickle through the constructor, so that a copy's weights are read-only too.
        return Unit, (self.weights, self.bias, self.names)

    def __str__(self) -> str:
        return self.equation()

    def __repr__(self) -> str:
        has_custom_names = self.names != make_default_names(len(self.names))
        names_argument = f", names={list(self.names)}" if has_custom_names else ""
        return f"Unit({self.weights.tolist()}, bias={self.bias!r}{names_argument})"
