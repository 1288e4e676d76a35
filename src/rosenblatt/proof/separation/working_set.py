"""Constraint generation: separability is solved on a working set of rows, to which violated rows are added.

Three solvers separate the working set, each slower and more robust than the previous one: floats, preconditioned
floats, and integers.
"""

from collections.abc import Callable, Sequence
from fractions import Fraction
from math import gcd
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rosenblatt.core.arrays import Floats
from rosenblatt.proof.separation.exact_solve import find_independent_columns, multiply_matrices, solve_linear_system
from rosenblatt.proof.separation.nearest_point import ExactCorral, FloatCorral, run_wolfe_algorithm
from rosenblatt.proof.separation.points import ExactArray, IntpArray, SignedPoints, to_common_denominator

_MAX_BATCH_ROW_COUNT = 256
_MAX_BATCH_CELL_COUNT = 2**19
# Any separating plane is a proof, so half of the maximum margin suffices.
_MARGIN_FRACTION = Fraction(1, 2)
_MIN_RELATIVE_SINGULAR_VALUE = 1e-4  # Directions below this, relative to the largest, are rescaled.


class CandidateSolution(NamedTuple):
    """A solver's unverified solution for the working set."""

    corral: list[int]
    """The indices of the active rows within the working set."""
    plane: NDArray[Any] | None
    """None if the corral appears to be infeasible."""
    margin_threshold: Any = 0
    """The margin that every row must exceed."""


type WorkingSetSolver = Callable[[SignedPoints, IntpArray, list[int]], CandidateSolution]
type InfeasibilityCertificate = dict[int, Fraction]
"""A Farkas certificate: multipliers by row index that sum to 1 in each class and give equal class averages."""


def run_constraint_generation(
    points: SignedPoints, solvers: Sequence[WorkingSetSolver]
) -> CandidateSolution | InfeasibilityCertificate:
    """Return a plane that satisfies every row, or a Farkas certificate.

    When one of `solvers` fails, the next continues from its corral. The last must be exact, so that it cannot fail.
    """
    batch_size = min(max(_MAX_BATCH_CELL_COUNT // (len(points.nonzero_columns) + 1), 2), _MAX_BATCH_ROW_COUNT)
    working_set = np.concatenate([_sample_evenly(points.signs == sign, batch_size // 2) for sign in (-1, 1)])
    corral: list[int] = []
    for solver in solvers:
        while True:
            candidate = solver(points, working_set, corral)
            corral = candidate.corral
            if candidate.plane is None:
                if certificate := find_infeasibility_certificate(points, working_set[corral]):
                    return certificate
                break
            violating_row_indices = points.find_violating_rows(
                candidate.plane, max(batch_size, len(corral)), candidate.margin_threshold
            )
            if not len(violating_row_indices):
                return candidate
            if np.isin(violating_row_indices, working_set).any():
                break
            working_set = np.concatenate([working_set, violating_row_indices])
    raise AssertionError("The exact solver returned a solution that fails verification.")


def find_infeasibility_certificate(points: SignedPoints, row_indices: IntpArray) -> InfeasibilityCertificate | None:
    """Return a Farkas certificate on `row_indices`, if its equations have a unique non-negative solution."""
    integer_rows, _, _ = points.get_integer_rows(row_indices)
    signs = points.signs[row_indices].astype(object)
    class_indicators = np.array([signs > 0, signs < 0]).astype(int).astype(object)
    # Translating the origin to one of the rows preserves the solution, and shortens numbers with a large offset.
    equations = np.vstack([class_indicators, (integer_rows - integer_rows[0]).T * signs])
    right_hand_side = np.array([1, 1] + [0] * integer_rows.shape[1], object)
    equation_indices = find_independent_columns(np.column_stack([equations, right_hand_side]).T)
    points.deadline.check()
    square_system = equations[equation_indices]
    if len(square_system) != len(row_indices) or len(find_independent_columns(square_system)) < len(square_system):
        return None
    numerators, denominator = solve_linear_system(square_system, right_hand_side[equation_indices], points.deadline)
    if (numerators < 0).any():
        return None
    if (multiply_matrices(equations, numerators, points.deadline) != right_hand_side * denominator).any():
        return None
    certificate = {}
    for multiplier_index in np.argsort(row_indices):
        points.deadline.check()
        if numerators[multiplier_index]:
            certificate[int(row_indices[multiplier_index])] = Fraction(
                int(numerators[multiplier_index]), int(denominator)
            )
    return certificate


def solve_in_floats(points: SignedPoints, working_set: IntpArray, initial_corral: list[int]) -> CandidateSolution:
    """Center and scale the columns, and solve in floats. This suffices for well-conditioned data."""
    float_rows, coefficient_indices = points.get_float_rows(working_set)
    max_magnitudes = np.abs(float_rows).max(axis=0)
    float_rows /= max_magnitudes
    column_means = float_rows.mean(axis=0)
    float_rows -= column_means
    column_scales = np.where(np.ptp(float_rows, axis=0) > 0, np.abs(float_rows).max(axis=0), np.inf)
    vectors = np.column_stack([np.ones(len(float_rows)), float_rows / column_scales])
    vectors *= points.signs[working_set, None]
    corral, direction = _find_separating_direction(vectors, initial_corral, points)
    if direction is None:
        return CandidateSolution(corral, None)
    direction = direction / np.abs(direction).max()
    weights = direction[1:] / column_scales
    plane = np.zeros(len(points.nonzero_columns) + 1)
    plane[0] = direction[0] - weights @ column_means
    plane[coefficient_indices] = weights / max_magnitudes
    return CandidateSolution(corral, plane if np.isfinite(plane).all() else None)


def solve_preconditioned(points: SignedPoints, working_set: IntpArray, initial_corral: list[int]) -> CandidateSolution:
    """Rescale the directions with small singular values in exact arithmetic, then solve in floats.

    This recovers what rounding loses: a large offset, a small gap, or a column that differs from a sum of other
    columns only in its last digit.
    """
    integer_set = _IntegerWorkingSet(points, working_set)
    float_vectors = (integer_set.vectors / integer_set.scale).astype(float)
    points.deadline.check()
    _, singular_values, axes = np.linalg.svd(float_vectors, full_matrices=False)
    vectors = float_vectors @ axes.T
    integer_axes = np.rint(axes * 2**62).astype(np.int64).astype(object)
    is_ill_conditioned = singular_values < _MIN_RELATIVE_SINGULAR_VALUE * singular_values[0]
    exact_projections = multiply_matrices(integer_set.vectors, integer_axes[is_ill_conditioned].T, points.deadline)
    axis_scales = np.full(len(axes), integer_set.scale << 62, object)
    axis_scales[is_ill_conditioned] = np.maximum(np.abs(exact_projections).max(axis=0), 1)
    vectors[:, is_ill_conditioned] = exact_projections / axis_scales[is_ill_conditioned]
    corral, direction = _find_separating_direction(vectors, initial_corral, points)
    if direction is None:
        return CandidateSolution(corral, None)
    axis_coefficients = np.array(to_common_denominator(direction)[0], object) * (axis_scales.max() << 64) // axis_scales
    integer_direction = multiply_matrices(integer_axes.T, axis_coefficients, points.deadline)
    return CandidateSolution(corral, integer_set.to_plane(integer_direction))


def solve_exactly(points: SignedPoints, working_set: IntpArray, initial_corral: list[int]) -> CandidateSolution:
    """Solve in integer arithmetic, warm-started from `initial_corral`."""
    integer_set = _IntegerWorkingSet(points, working_set, keep_dependent_columns=True)
    corral = ExactCorral(integer_set.vectors, initial_corral, points.deadline)
    run_wolfe_algorithm(corral, _MARGIN_FRACTION, points.deadline)
    return CandidateSolution(corral.member_indices, integer_set.to_plane(corral.plane) if corral.margin else None)


def _find_separating_direction(
    vectors: Floats, initial_corral: list[int], points: SignedPoints
) -> tuple[list[int], Floats | None]:
    """Return the corral of the normalized `vectors`, and a separating direction or None."""
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    corral = FloatCorral(vectors, initial_corral, points.deadline)
    run_wolfe_algorithm(corral, _MARGIN_FRACTION, points.deadline)
    return corral.member_indices, corral.plane if (vectors @ corral.plane > 0).all() else None


class _IntegerWorkingSet:
    """The working set as signed integers, centered, with each column scaled to about `scale` in magnitude."""

    def __init__(self, points: SignedPoints, working_set: IntpArray, *, keep_dependent_columns: bool = False) -> None:
        self._points = points
        integer_rows, denominators, coefficient_indices = points.get_integer_rows(working_set)
        origin = integer_rows[0]
        integer_rows = np.column_stack([np.ones(len(integer_rows), object), integer_rows - origin])
        if keep_dependent_columns:
            column_indices = np.arange(integer_rows.shape[1])
        else:
            column_indices = np.array(find_independent_columns(integer_rows))
        points.deadline.check()
        bit_lengths = [magnitude.bit_length() for magnitude in np.abs(integer_rows[:, column_indices]).max(axis=0)]
        self.scale = 1 << max(bit_lengths)
        self._column_scales = np.array([self.scale >> bit_length for bit_length in bit_lengths], object)
        self.vectors = (
            integer_rows[:, column_indices] * self._column_scales * points.signs[working_set, None].astype(object)
        )
        feature_indices = column_indices[1:] - 1
        self._origin = origin[feature_indices]
        self._denominators = denominators[feature_indices]
        self._coefficient_indices = coefficient_indices[feature_indices]

    def to_plane(self, direction: ExactArray) -> ExactArray:
        """Convert `direction` to a plane in the original coordinates, dropping insignificant bits."""
        direction = np.array([int(component) for component in direction], object)
        slack = multiply_matrices(self.vectors, direction, self._points.deadline).min() // (self.scale * len(direction))
        # Truncation changes a score by at most a quarter of the minimum margin.
        direction = (direction >> max(int(slack).bit_length() - 3, 0)) * self._column_scales
        plane = np.full(len(self._points.nonzero_columns) + 1, Fraction(0), object)
        plane[0] += direction[0] - direction[1:] @ self._origin
        plane[self._coefficient_indices] += direction[1:] * self._denominators
        return np.asarray(plane / (gcd(*map(int, plane)) or 1))


def _sample_evenly(mask: NDArray[np.bool], max_count: int) -> IntpArray:
    """Return about `max_count` evenly spaced indices at which `mask` is True."""
    indices = np.flatnonzero(mask)
    return indices[:: len(indices) // (max_count + 1) + 1]
