"""Wolfe's algorithm for the minimum-norm point of a convex hull, in floating-point or exact arithmetic.

Prepend a 1 to each row, and negate the rows of the negative class. A hyperplane separates the classes if and only if
the origin is outside the convex hull of these points, and the minimum-norm point is then the maximum-margin normal.

This is Lawson and Hanson's formulation: append a 1 to each point, and fit (0, ..., 0, 1) by non-negative least
squares. Wolfe calls the active set a corral. SciPy's `nnls` solves the same problem in floats, but supports neither
interruption nor a warm start.
"""

from collections.abc import Iterable
from fractions import Fraction
from typing import Any

import numpy as np
from flint import fmpq

from rosenblatt.core.arrays import Floats
from rosenblatt.proof.deadline import Deadline
from rosenblatt.proof.separation.exact_solve import find_independent_columns, multiply_matrices, solve_linear_system
from rosenblatt.proof.separation.points import ExactArray

_ROUNDING_TOLERANCE = 1e-13


def run_wolfe_algorithm(corral: FloatCorral | ExactCorral, margin_fraction: Fraction, deadline: Deadline) -> None:
    """Update `corral` until every margin exceeds `margin_fraction` of its members' margin, or progress stops."""
    multipliers: Any = np.zeros(len(corral.member_indices), int)
    while True:
        deadline.check()
        minimizer = corral.compute_affine_minimizer()
        nonpositive_indices = np.flatnonzero(minimizer <= 0)
        if len(nonpositive_indices):
            # Minor cycle: step toward the minimizer until a multiplier reaches zero, and remove that point.
            multiplier_pairs = zip(
                multipliers[nonpositive_indices].tolist(), minimizer[nonpositive_indices].tolist(), strict=True
            )
            step_sizes = [
                current_multiplier / (current_multiplier - target_multiplier) if current_multiplier > 0 else 0
                for current_multiplier, target_multiplier in multiplier_pairs
            ]
            step_size = min(step_sizes)
            removed_indices = nonpositive_indices[np.array(step_sizes) == step_size]
            multipliers = np.delete(multipliers + (minimizer - multipliers) * step_size, removed_indices)
            for removed_index in removed_indices[::-1]:
                deadline.check()
                corral.remove_point(removed_index)
        elif corral.add_violating_point(margin_fraction):
            multipliers = np.append(minimizer, 0)
        else:
            return


class FloatCorral:
    """An active set with an orthonormal basis of its members, so that a change costs one matrix product."""

    def __init__(self, points: Floats, initial_indices: Iterable[int], deadline: Deadline) -> None:
        self.points = points
        self.member_indices: list[int] = []
        self.plane = np.zeros(points.shape[1])
        self._distance = np.inf
        capacity = min(len(points), points.shape[1] + 1)
        self._basis = np.zeros((capacity, points.shape[1] + 1))
        # Row i holds the coefficients that express basis row i as a linear combination of the members.
        self._basis_coefficients = np.zeros((capacity, capacity))
        for point_index in initial_indices:
            deadline.check()
            self._add_point(point_index)

    def compute_affine_minimizer(self) -> Floats:
        member_count = len(self.member_indices)
        return self._basis[:member_count, -1] @ self._basis_coefficients[:member_count, :member_count]

    def add_violating_point(self, margin_fraction: Fraction) -> bool:
        residual, _ = self._project_onto_basis(np.append(np.zeros(len(self.plane)), 1))
        previous_distance = self._distance
        self._distance = float(np.linalg.norm(residual))
        self.plane = -residual[:-1]
        if not _ROUNDING_TOLERANCE < self._distance < previous_distance:
            return False
        margins = self.points @ self.plane
        margins[self.member_indices] = np.inf
        min_margin_index = int(margins.argmin())
        return margins[min_margin_index] < float(margin_fraction) * self._distance**2 and self._add_point(
            min_margin_index
        )

    def remove_point(self, corral_index: int) -> None:
        member_count = len(self.member_indices)
        basis = self._basis[:member_count]
        coefficients = self._basis_coefficients[:member_count, :member_count]
        # Apply a Householder reflection, so that only the last basis row depends on the removed member.
        reflector = coefficients[:, corral_index] / np.linalg.norm(coefficients[:, corral_index])
        reflector[-1] += np.copysign(1, reflector[-1])
        reflector *= np.sqrt(2) / np.linalg.norm(reflector)
        basis -= np.outer(reflector, reflector @ basis)
        coefficients -= np.outer(reflector, reflector @ coefficients)
        coefficients[:, corral_index:-1] = coefficients[:, corral_index + 1 :]
        coefficients[:, -1] = 0
        del self.member_indices[corral_index]

    def _add_point(self, point_index: int) -> bool:
        member_count = len(self.member_indices)
        residual, coordinates = self._project_onto_basis(np.append(self.points[point_index], 1))
        residual_norm = np.linalg.norm(residual)
        if residual_norm < _ROUNDING_TOLERANCE or member_count == len(self._basis):
            return False
        self._basis[member_count] = residual / residual_norm
        self._basis_coefficients[member_count, : member_count + 1] = (
            np.append(-coordinates @ self._basis_coefficients[:member_count, :member_count], 1) / residual_norm
        )
        self.member_indices.append(point_index)
        return True

    def _project_onto_basis(self, vector: Floats) -> tuple[Floats, Floats]:
        """Return the component of `vector` orthogonal to the basis, and the coordinates of its projection."""
        basis = self._basis[: len(self.member_indices)]
        coordinates = basis @ vector
        residual = vector - coordinates @ basis
        # Reorthogonalize, since the rounding error of one Gram–Schmidt pass would dominate a small residual.
        correction = basis @ residual
        return residual - correction @ basis, coordinates + correction


class ExactCorral:
    """An active set that solves its normal equations in integers, so rounding cannot stall it."""

    def __init__(self, points: ExactArray, initial_indices: Iterable[int], deadline: Deadline) -> None:
        self.points = points
        self._deadline = deadline
        self.plane = np.zeros(points.shape[1], object)
        self.margin = 0
        candidate_indices = list(initial_indices) or [0]
        augmented_points = np.column_stack([points[candidate_indices], np.ones(len(candidate_indices), object)])
        self.member_indices: list[int] = []
        self._gram_matrix = np.zeros((0, 0), object)
        for independent_index in find_independent_columns(augmented_points.T):
            self._add_point(candidate_indices[independent_index])

    def compute_affine_minimizer(self) -> ExactArray:
        ones = np.ones(len(self.member_indices), object)
        self._numerators, denominator = solve_linear_system(self._gram_matrix + 1, ones, self._deadline)
        return np.array([fmpq(numerator, denominator) for numerator in self._numerators], object)

    def add_violating_point(self, margin_fraction: Fraction) -> bool:
        self.plane = multiply_matrices(self.points[self.member_indices].T, self._numerators, self._deadline)
        margins = multiply_matrices(self.points, self.plane, self._deadline)
        self.margin = margins[self.member_indices[0]]
        min_margin_index = int(margins.argmin())
        if margins[min_margin_index] * margin_fraction.denominator >= self.margin * margin_fraction.numerator:
            return False
        self._add_point(min_margin_index)
        return True

    def remove_point(self, corral_index: int) -> None:
        self._gram_matrix = np.delete(np.delete(self._gram_matrix, corral_index, 0), corral_index, 1)
        del self.member_indices[corral_index]

    def _add_point(self, point_index: int) -> None:
        self._deadline.check()
        self.member_indices.append(point_index)
        gram_matrix = np.zeros((len(self.member_indices),) * 2, object)
        gram_matrix[:-1, :-1] = self._gram_matrix
        gram_matrix[-1] = gram_matrix[:, -1] = self.points[self.member_indices] @ self.points[point_index]
        self._gram_matrix = gram_matrix
