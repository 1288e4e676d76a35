"""The result of a separability test, with its certificate and a verifier.

The verifier deliberately shares no arithmetic with the solver, so that it checks it independently.
"""

from dataclasses import dataclass, field
from fractions import Fraction
from math import lcm
from typing import Any

import numpy as np

from rosenblatt.logic.labels import encode_label_signs
from rosenblatt.proof.separation.points import as_matrix


@dataclass(frozen=True)
class Verdict:
    """Whether a hyperplane separates two classes. Attributes that do not apply are None.

    Attributes:
        separable: True, False, or None if the time limit was reached.
        classes: The labels, in order. The last is the positive class.
        weights, bias: When True. The score `weights · x + bias` is above 0 on every row of the
            positive class and below 0 on every other.
        rows, multipliers: When False, a Farkas certificate: at most n_features + 2 zero-based row indices, with
            positive multipliers that sum to 1 in each class. The two classes' weighted averages are the same point,
            so their convex hulls intersect.

    >>> verdict = Verdict(True, (0, 1), weights=(Fraction(2), Fraction(2)), bias=Fraction(-3))
    >>> verdict.verify([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1])
    True
    """

    separable: bool | None
    classes: tuple[Any, ...]
    # Exact fractions can exceed Python's digit limit for conversion to a string.
    weights: tuple[Fraction, ...] | None = field(default=None, repr=False)
    bias: Fraction | None = field(default=None, repr=False)
    rows: tuple[int, ...] | None = None
    multipliers: tuple[Fraction, ...] | None = field(default=None, repr=False)

    def __bool__(self) -> bool:
        if self.separable is None:
            raise ValueError(
                "The verdict is undecided, because time ran out. Raise time_limit, "
                "or test `verdict.separable is None` first."
            )
        return self.separable

    def verify(self, X: Any, y: Any) -> bool:
        """Return whether the certificate holds for `X` and `y`, in exact arithmetic. False if undecided.

        >>> half = Fraction(1, 2)
        >>> verdict = Verdict(False, (0, 1), rows=(0, 1, 2), multipliers=(half, Fraction(1), half))
        >>> verdict.verify([[0.1], [0.2], [0.3]], [1, 0, 1])
        True
        """
        matrix = as_matrix(X)
        row_count = matrix.shape[0]
        signs, classes = encode_label_signs(y, row_count)
        if set(classes) == set(self.classes) and len(classes) == 2:
            signs, _ = encode_label_signs(y, row_count, positive=self.classes[1])
        if self.separable and self.weights is not None and self.bias is not None:
            return _verify_hyperplane(matrix, signs.tolist(), (self.bias, *self.weights))
        if self.separable is False and self.rows and self.multipliers:
            return _verify_farkas_certificate(matrix, signs.tolist(), self.rows, self.multipliers)
        return False


def _verify_hyperplane(matrix: Any, signs: list[int], plane: tuple[Fraction, ...]) -> bool:
    if len(plane) != matrix.shape[1] + 1:
        return False
    integer_plane = _clear_denominators(plane)
    return all(
        sign
        * sum(
            integer_plane[coefficient_index] * entry_value
            for coefficient_index, entry_value in _list_row_entries(matrix, row_index)
        )
        > 0
        for row_index, sign in enumerate(signs)
    )


def _verify_farkas_certificate(
    matrix: Any, signs: list[int], row_indices: tuple[int, ...], multipliers: tuple[Fraction, ...]
) -> bool:
    row_count, column_count = matrix.shape
    if len(row_indices) != len(multipliers) or not all(0 <= row_index < row_count for row_index in row_indices):
        return False
    weighted_sum = [Fraction(0)] * (column_count + 1)
    for row_index, multiplier in zip(row_indices, _clear_denominators(multipliers), strict=True):
        for coefficient_index, entry_value in _list_row_entries(matrix, row_index):
            weighted_sum[coefficient_index] += signs[row_index] * multiplier * entry_value
    return min(multipliers) >= 0 and any(multipliers) and not any(weighted_sum)


def _list_row_entries(matrix: Any, row_index: int) -> list[tuple[int, Fraction]]:
    """Return the nonzero entries of (1, x) as (index, value) pairs, where x is row `row_index` of `matrix`.

    Each value is the exact fraction of the entry's decimal representation.
    """
    row_values = matrix[row_index] if isinstance(matrix, np.ndarray) else matrix[[row_index]].toarray()[0]
    entries = [(0, Fraction(1))]
    for column_index in np.flatnonzero(row_values).tolist():
        entries.append((column_index + 1, Fraction(str(row_values[column_index]).replace("True", "1"))))
    return entries


def _clear_denominators(numbers: tuple[Fraction, ...]) -> list[int]:
    """Scale `numbers` to integers, which keeps a certificate valid and speeds up its sums."""
    fractions = [Fraction(number) for number in numbers]
    common_denominator = lcm(*{fraction.denominator for fraction in fractions})
    return [fraction.numerator * (common_denominator // fraction.denominator) for fraction in fractions]
