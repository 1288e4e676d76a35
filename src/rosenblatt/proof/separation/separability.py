"""The linear separability test, which returns a separating hyperplane or a Farkas certificate."""

from contextlib import suppress
from fractions import Fraction
from math import floor, log10
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rosenblatt.core.arrays import Floats
from rosenblatt.logic.decimals import to_fraction
from rosenblatt.logic.labels import encode_label_signs, encode_ordered_labels
from rosenblatt.proof.deadline import Deadline, DeadlineExceededError
from rosenblatt.proof.separation.points import SignedPoints, as_matrix
from rosenblatt.proof.separation.verdict import Verdict
from rosenblatt.proof.separation.working_set import (
    InfeasibilityCertificate,
    find_infeasibility_certificate,
    run_constraint_generation,
    solve_exactly,
    solve_in_floats,
    solve_preconditioned,
)

_MAX_DUPLICATE_SEARCH_CELL_COUNT = 2**20
_ROUNDING_DIGIT_COUNTS = (0, 1, 2, 3, 4, 6, 9, 12)  # Tried in order, to shorten the weights.


def separability(X: Any, y: ArrayLike, time_limit: float | None = 60, *, positive: object = None) -> Verdict:
    """Decide whether a hyperplane strictly separates the two classes of `y`.

    `X` is an array, a list of rows, a data frame or a SciPy sparse matrix. Each float is interpreted as its
    shortest decimal representation, so 0.1 is exactly 1/10. The certificate is verified on `X` before it is
    returned. After `time_limit` seconds the verdict is undecided. DataError is raised immediately if `X` has
    more than `points.MAX_CELL_COUNT` cells.
    `positive` names the class whose scores are above 0.

    >>> square = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> verdict = separability(square, [0, 0, 0, 1])
    >>> verdict.separable, verdict.weights, verdict.bias
    (True, (Fraction(1, 1), Fraction(1, 1)), Fraction(-3, 2))
    >>> separability(square, [0, 1, 1, 0])
    Verdict(separable=False, classes=(0, 1), rows=(0, 1, 2, 3))
    """
    deadline = Deadline(time_limit)
    matrix = as_matrix(X)
    signs, classes = encode_label_signs(y, matrix.shape[0], positive)
    try:
        # Float results are only candidates, so an overflow costs time but cannot change the verdict.
        with np.errstate(all="ignore"):
            return decide_separability(SignedPoints(matrix, signs, deadline), classes)
    except DeadlineExceededError:
        return Verdict(None, classes)


def decide_separability_per_class(X: Any, y: ArrayLike, time_limit: float | None = 60) -> dict[Any, Verdict]:
    """Return the one-vs-rest verdict for each class in `y`. `time_limit` covers all of them.

    >>> verdicts = decide_separability_per_class([[1], [2], [3]], ["low", "middle", "top"])
    >>> {label: verdict.separable for label, verdict in verdicts.items()}
    {'low': True, 'middle': False, 'top': True}
    """
    deadline = Deadline(time_limit)
    matrix = as_matrix(X)
    classes, class_indices = encode_ordered_labels(y, matrix.shape[0])
    verdicts = dict.fromkeys(classes, Verdict(None, (False, True)))
    # The first round splits the time equally, so that one hard class cannot leave the others undecided.
    for time_fraction in (1 / len(verdicts), 1):
        class_time_limit = deadline.remaining_seconds * time_fraction
        for class_index, (label, verdict) in enumerate(verdicts.items()):
            if verdict.separable is None and deadline.remaining_seconds:
                remaining_seconds = min(class_time_limit, deadline.remaining_seconds)
                verdicts[label] = separability(matrix, class_indices == class_index, remaining_seconds)
    return verdicts


def decide_separability(points: SignedPoints, classes: tuple[Any, ...]) -> Verdict:
    """Return the verdict on `points`. Raise DeadlineExceededError instead of returning an undecided one."""
    if len(classes) == 1:
        return Verdict(True, classes, (Fraction(0),) * points.column_count, Fraction(int(points.signs[0])))
    solvers = [solve_in_floats, solve_preconditioned, solve_exactly]
    solution = _find_conflicting_duplicates(points) or run_constraint_generation(points, solvers)
    if isinstance(solution, dict):
        return Verdict(False, classes, rows=tuple(solution), multipliers=tuple(solution.values()))
    assert solution.plane is not None
    plane = solution.plane
    with suppress(DeadlineExceededError):
        plane = _simplify_plane(points, plane)
    weights = _expand_weights(points, plane)
    return Verdict(True, classes, weights, to_fraction(plane[0]))


def _find_conflicting_duplicates(points: SignedPoints) -> InfeasibilityCertificate | None:
    """Return a certificate of two equal rows with opposite labels, or None. Only the leading rows are searched."""
    max_row_count = _MAX_DUPLICATE_SEARCH_CELL_COUNT // (len(points.nonzero_columns) + 64) + 1
    row_indices = np.arange(min(points.row_count, max_row_count))
    first_index_by_values: dict[bytes, int] = {}
    for row_index, row_values in enumerate(points.get_float_rows(row_indices)[0]):
        first_row_index = first_index_by_values.setdefault(row_values.tobytes(), row_index)
        if points.signs[first_row_index] != points.signs[row_index]:
            return find_infeasibility_certificate(points, np.array([first_row_index, row_index]))
    return None


def _expand_weights(points: SignedPoints, plane: NDArray[Any]) -> tuple[Fraction, ...]:
    """Return the exact weights of `plane`, with a 0 for each all-zero column."""
    weights = [Fraction(0)] * points.column_count
    for weight_count, weight_index in enumerate(np.flatnonzero(plane[1:]), start=1):
        if weight_count % 4096 == 0:
            points.deadline.check()
        weights[points.nonzero_columns[weight_index]] = to_fraction(plane[weight_index + 1])
    return tuple(weights)


def _simplify_plane(points: SignedPoints, plane: NDArray[Any]) -> NDArray[Any]:
    """Return a separating plane with fewer digits, or `plane` if none is found."""
    weights = (plane[1:] / np.abs(plane).max()).astype(float)
    max_contributions = np.abs(weights) * points.max_magnitudes
    if not np.isfinite(max_contributions).all() or not max_contributions.any():
        return plane
    weights /= abs(weights[max_contributions.argmax()])
    # A column of large numbers needs more decimal places than one of small numbers.
    reference_magnitude = points.max_magnitudes[max_contributions.argmax()]
    decimal_counts = np.rint(np.log10(points.max_magnitudes) - np.log10(reference_magnitude))
    for digit_count in _ROUNDING_DIGIT_COUNTS:
        candidate_plane = np.append(0, _round_to_decimals(weights, decimal_counts + digit_count))
        margins, error_bound = points.compute_margins(candidate_plane)
        min_bias = -margins[points.signs > 0].min()
        max_bias = margins[points.signs < 0].min()
        if max_bias - min_bias > 16 * error_bound:
            padding = (max_bias - min_bias) / 4
            candidate_plane[0] = _find_shortest_decimal(min_bias + padding, max_bias - padding)
            if not len(points.find_violating_rows(candidate_plane, max_row_count=1)):
                return candidate_plane
    return plane


def _round_to_decimals(numbers: Floats, decimal_counts: Floats) -> Floats:
    multiplier = 10 ** np.maximum(decimal_counts, 0)
    divisor = 10 ** np.maximum(-decimal_counts, 0)
    return np.asarray(np.rint(numbers * multiplier / divisor) * divisor / multiplier)


def _find_shortest_decimal(lower_bound: float, upper_bound: float) -> float:
    """Return the midpoint of [`lower_bound`, `upper_bound`], with the fewest digits that keep it in that range."""
    midpoint = Fraction(lower_bound / 2 + upper_bound / 2)
    decimal_count = -floor(log10(upper_bound - lower_bound)) - 2
    while not lower_bound <= round(midpoint, decimal_count) <= upper_bound:
        decimal_count += 1
    return float(round(midpoint, decimal_count))
