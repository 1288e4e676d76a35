"""The maximum margin of two separable classes: Novikoff's, and that of a hard-margin SVM.

Both reduce to Wolfe's minimum-norm point, which includes the bias in the norm of the weights. Novikoff's margin
requires that, and the SVM's does not. For the SVM, the bias is made free: in floats by translating the origin onto the
plane, and in integers by making it the weight of a very large constant input.
"""

from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from math import hypot, isqrt, lcm, log10
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rosenblatt.errors import DataError
from rosenblatt.logic.decimals import is_exact_as_float, is_simple_fraction, to_nearest_float
from rosenblatt.logic.inputs import get_column_names
from rosenblatt.logic.labels import ClassLabels, encode_label_signs
from rosenblatt.logic.unit import Unit
from rosenblatt.proof.deadline import Deadline
from rosenblatt.proof.separation.exact_solve import multiply_matrices, solve_linear_system
from rosenblatt.proof.separation.nearest_point import ExactCorral, FloatCorral, run_wolfe_algorithm
from rosenblatt.proof.separation.points import ExactArray, IntpArray, SignedPoints, as_matrix
from rosenblatt.proof.separation.separability import decide_separability
from rosenblatt.proof.separation.working_set import CandidateSolution, run_constraint_generation

# Every row is verified to reach at least this fraction of the reported margin.
_VERIFIED_MARGIN_FRACTION = Fraction(999_999, 1_000_000)

_MAX_EXACT_COLUMN_COUNT = 8  # Up to this column count, the exact solver is fast enough to run first.
_MAX_RECENTERING_COUNT = 12  # After this many translations of the origin, the exact solver is used.


@dataclass(frozen=True)
class Margin:
    """The maximum margin in two senses: Novikoff's, and that of a hard-margin support vector machine.

    Attributes:
        unit: Novikoff's unit. Its weights and bias together have norm 1, so it depends on the
            origin. A data frame names its inputs.
        margin: γ, the minimum of y·score over the rows, for `unit`.
        radius: R, the maximum norm of (1, x) over the rows.
        classes: The labels, in order. The last is the positive class.
        X, signs: A copy of the rows, and their label signs.
    """

    unit: Unit
    margin: float
    radius: float
    classes: ClassLabels = field(repr=False)
    X: Any = field(repr=False, compare=False)
    signs: NDArray[np.int8] = field(repr=False, compare=False)
    _time_limit: float | None = field(repr=False, compare=False)

    @property
    def bound(self) -> float:
        """The Novikoff bound (R/γ)² on the number of updates of a perceptron that starts from zero."""
        ratio = self.radius / self.margin
        # Rounding error must not turn a bound of 51 into 50.99999999999999.
        return float(f"{ratio * ratio:.12g}")

    @property
    def widest(self) -> Unit:
        """The maximum-margin hyperplane, scaled so that the support vectors score ±1."""
        return self._svm_solution[0]

    @property
    def distance(self) -> float:
        """The Euclidean distance from `widest` to the support vectors."""
        return self._svm_solution[1]

    @property
    def support(self) -> tuple[int, ...]:
        """The zero-based row indices of the support vectors."""
        return self._svm_solution[2]

    @cached_property
    def _svm_solution(self) -> tuple[Unit, float, tuple[int, ...]]:
        if len(self.classes) == 1:
            raise DataError("There is only one class, so no line lies between the classes.")
        with np.errstate(all="ignore"):
            points = SignedPoints(self.X, self.signs, Deadline(self._time_limit))
            plane, distance, support_indices = _solve_svm(points)
        return _as_unit(points, plane, self.unit.names), distance, support_indices


def max_margin(X: Any, y: ArrayLike, time_limit: float | None = 60, *, positive: object = None) -> Margin:
    """Return Novikoff's margin, radius and bound for two classes, and their maximum-margin hyperplane.

    The arguments are as for `separability`. Raises DataError if the classes are not separable, and
    TimeoutError after `time_limit` seconds. The SVM's hyperplane is computed on first access.

    >>> result = max_margin([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1])
    >>> round(result.margin, 4), round(result.radius, 4), result.bound
    (0.2425, 1.7321, 51.0)
    >>> result.widest, round(result.distance, 4), result.support
    (Unit([2, 2], bias=-3), 0.3536, (1, 2, 3))
    """
    return _compute_margin(X, y, time_limit, positive=positive, is_known_separable=False)


def compute_separable_margin(X: Any, y: ArrayLike, time_limit: float | None) -> Margin:
    """Return `max_margin` for classes that are known to be separable, without testing that again."""
    return _compute_margin(X, y, time_limit, positive=None, is_known_separable=True)


def _compute_margin(
    X: Any, y: ArrayLike, time_limit: float | None, *, positive: object, is_known_separable: bool
) -> Margin:
    deadline = Deadline(time_limit)
    matrix = as_matrix(X)
    signs, classes = encode_label_signs(y, matrix.shape[0], positive)
    with np.errstate(all="ignore"):
        points = SignedPoints(matrix, signs, deadline)
        if not is_known_separable and not decide_separability(points, classes):
            raise DataError(
                "The classes are not linearly separable, so there is no margin. "
                "separability(X, y) gives the rows that conflict."
            )
        optimum = run_constraint_generation(points, [_solve_novikoff_in_floats, _solve_novikoff_exactly])
        assert isinstance(optimum, CandidateSolution)
        assert optimum.plane is not None
        input_names = tuple(name for name in get_column_names(X) if isinstance(name, str))
        unit = _as_unit(points, optimum.plane, input_names)
        margin = to_nearest_float(optimum.margin_threshold / _VERIFIED_MARGIN_FRACTION)
        return Margin(unit, margin, points.compute_radius(), classes, matrix.copy(), signs, time_limit)


def _as_unit(points: SignedPoints, plane: NDArray[Any], names: tuple[str, ...]) -> Unit:
    weights = np.zeros(points.column_count, plane.dtype)
    weights[points.nonzero_columns] = plane[1:]
    return Unit(weights, plane[0], names if len(names) == points.column_count else None)


def _solve_novikoff_in_floats(
    points: SignedPoints, working_set: IntpArray, initial_corral: list[int]
) -> CandidateSolution:
    float_rows, coefficient_indices = points.get_float_rows(working_set)
    scale = points.max_magnitudes.max(initial=1)
    vectors = np.column_stack([np.ones(len(float_rows)), float_rows]) * (points.signs[working_set, None] / scale)
    corral = FloatCorral(vectors, initial_corral, points.deadline)
    run_wolfe_algorithm(corral, Fraction(1), points.deadline)
    multipliers = corral.compute_affine_minimizer()
    # The norm of any point of the hull is an upper bound on the margin.
    margin_bound = hypot(*(multipliers @ vectors[corral.member_indices] / multipliers.sum()))
    plane = np.zeros(len(points.nonzero_columns) + 1)
    plane[np.append(0, coefficient_indices)] = corral.plane / np.linalg.norm(corral.plane)
    if not margin_bound > 1e-8 or not np.isfinite(plane).all():
        return CandidateSolution(corral.member_indices, None)
    return CandidateSolution(corral.member_indices, plane, margin_bound * scale * _VERIFIED_MARGIN_FRACTION)


def _solve_novikoff_exactly(
    points: SignedPoints, working_set: IntpArray, initial_corral: list[int]
) -> CandidateSolution:
    integer_rows, denominators, coefficient_indices = points.get_integer_rows(working_set)
    common_denominator = lcm(*denominators)
    vectors = np.column_stack(
        [np.full(len(integer_rows), common_denominator, object), integer_rows * (common_denominator // denominators)]
    )
    corral = ExactCorral(vectors * points.signs[working_set, None].astype(object), initial_corral, points.deadline)
    run_wolfe_algorithm(corral, Fraction(1), points.deadline)
    direction = [int(component) << 64 for component in corral.plane]
    norm = isqrt(sum(component * component for component in direction))
    margin = Fraction(int(corral.margin) << 64, common_denominator * norm)
    # With this many decimals, rounding the weights changes no score by 1e-9 of the margin.
    log_condition_number = (
        log10(margin.denominator) - log10(margin.numerator) + log10(points.max_magnitudes.max(initial=1))
    )
    decimal_count = int(log_condition_number + log10(len(direction))) + 10
    plane = np.full(len(points.nonzero_columns) + 1, Fraction(0), object)
    plane[np.append(0, coefficient_indices)] = [
        Fraction(component * 10**decimal_count // norm, 10**decimal_count) for component in direction
    ]
    return CandidateSolution(corral.member_indices, plane, margin * _VERIFIED_MARGIN_FRACTION)


def _solve_svm(points: SignedPoints) -> tuple[NDArray[Any], float, tuple[int, ...]]:
    """Return the hard-margin SVM's plane, its distance to the support vectors, and their row indices."""
    is_low_dimensional = len(points.nonzero_columns) <= _MAX_EXACT_COLUMN_COUNT
    solvers = [_solve_svm_exactly] if is_low_dimensional else [_solve_svm_in_floats, _solve_svm_exactly]
    optimum = run_constraint_generation(points, solvers)
    assert isinstance(optimum, CandidateSolution)
    assert optimum.plane is not None
    is_exact = optimum.plane.dtype == object
    max_support_margin = 1 if is_exact else 2 - float(_VERIFIED_MARGIN_FRACTION)
    support_indices = points.find_violating_rows(optimum.plane, points.row_count, threshold=max_support_margin)
    distance = 1 / hypot(*map(to_nearest_float, optimum.plane[1:]))
    plane = _round_plane(points, optimum.plane) if is_exact else optimum.plane
    return plane, distance, tuple(sorted(support_indices.tolist()))


def _solve_svm_in_floats(points: SignedPoints, working_set: IntpArray, member_indices: list[int]) -> CandidateSolution:
    """Solve the SVM in floats, moving the origin to the midpoint of the hulls' nearest points until convergence."""
    float_rows, coefficient_indices = points.get_float_rows(working_set)
    signs = points.signs[working_set]
    origin = float_rows.mean(axis=0)
    plane = np.zeros(len(points.nonzero_columns) + 1)
    for _ in range(_MAX_RECENTERING_COUNT):
        centered_rows = float_rows - origin
        scale = np.linalg.norm(centered_rows, axis=1).max()
        vectors = np.column_stack([signs, centered_rows / scale * signs[:, None]]).astype(float)
        if not np.isfinite(vectors).all():
            break
        corral = FloatCorral(vectors, member_indices, points.deadline)
        run_wolfe_algorithm(corral, Fraction(1), points.deadline)
        member_indices = corral.member_indices
        multipliers = corral.compute_affine_minimizer()
        class_multipliers = multipliers * (signs[member_indices] == [[-1], [1]])
        negative_point, positive_point = (
            class_multipliers @ centered_rows[member_indices] / class_multipliers.sum(axis=1, keepdims=True)
        )
        # Half the distance between these two hull points is an upper bound on the margin.
        weights = corral.plane[1:] / np.linalg.norm(corral.plane[1:]) * 2 / hypot(*(positive_point - negative_point))
        origin = origin + (negative_point + positive_point) / 2
        if ((float_rows - origin) @ weights * signs).min() > 1 - 1e-8:
            plane[0] = -weights @ origin
            plane[coefficient_indices] = weights
            return CandidateSolution(member_indices, plane, float(_VERIFIED_MARGIN_FRACTION))
    return CandidateSolution(member_indices, None)


def _solve_svm_exactly(points: SignedPoints, working_set: IntpArray, member_indices: list[int]) -> CandidateSolution:
    """Find the support vectors with a very large bias input, then solve the KKT equations on them."""
    integer_rows, denominators, coefficient_indices = points.get_integer_rows(working_set)
    common_denominator = lcm(*denominators)
    signs = points.signs[working_set].astype(object)
    integer_rows = integer_rows * (common_denominator // denominators)
    signed_rows = (integer_rows - integer_rows[0]) * signs[:, None]
    bias_input = (np.abs(signed_rows).max() + 1) << 16
    while True:
        corral = ExactCorral(np.column_stack([signs * bias_input, signed_rows]), member_indices, points.deadline)
        run_wolfe_algorithm(corral, Fraction(1), points.deadline)
        member_indices = corral.member_indices
        # KKT conditions: each member has margin 1, and the two classes' multipliers have equal sums.
        system = np.zeros((len(member_indices) + 1,) * 2, object)
        system[:-1, :-1] = multiply_matrices(
            signed_rows[member_indices], signed_rows[member_indices].T, points.deadline
        )
        system[-1, :-1] = system[:-1, -1] = signs[member_indices]
        right_hand_side = np.array([1] * len(member_indices) + [0], object)
        solution, denominator = solve_linear_system(system, right_hand_side, points.deadline)
        multipliers = solution[:-1]
        bias = solution[-1]
        weights = multiply_matrices(signed_rows[member_indices].T, multipliers, points.deadline)
        margins = multiply_matrices(signed_rows, weights, points.deadline) + signs * bias
        if multipliers.min() >= 0 and margins.min() >= denominator:
            break
        bias_input *= bias_input
    plane = np.full(len(points.nonzero_columns) + 1, Fraction(0), object)
    numerators = [bias - weights @ integer_rows[0], *(weights * common_denominator)]
    plane[np.append(0, coefficient_indices)] = [Fraction(int(numerator), int(denominator)) for numerator in numerators]
    return CandidateSolution(member_indices, plane, 1 - Fraction(1, 10**30))


def _round_plane(points: SignedPoints, plane: ExactArray) -> ExactArray:
    """Return `plane` with its coefficients rounded, so that no score changes by more than 1e-9."""
    max_magnitudes = np.append(1, points.max_magnitudes)
    if np.abs([to_nearest_float(coefficient) for coefficient in plane]) @ max_magnitudes < 1e6:
        return np.array([_simplify_fraction(coefficient) for coefficient in plane], object)
    decimal_counts = [int(log10(magnitude) + log10(len(plane))) + 11 for magnitude in max_magnitudes]
    return np.array(list(map(round, plane, decimal_counts, strict=True)), object)


def _simplify_fraction(number: Fraction) -> Fraction | float:
    """Return an integer or a simple recurring fraction such as 2/3 unchanged, and any other number as a float."""
    is_simple_recurring = is_simple_fraction(number) and not is_exact_as_float(number)
    return number if number.denominator == 1 or is_simple_recurring else float(number)
