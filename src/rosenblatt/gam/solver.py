"""The solver: L-BFGS (Nocedal, 1980) on the ridge-penalized log loss, preconditioned by a block Hessian.

    minimize Σ_rows weight × log loss(scores) + Σᵢ ridgeᵢ × βᵢ² / 2

The preconditioner is the IRLS Hessian XᵀWX + diag(ridge): exact among the dense columns, and diagonal
elsewhere. The L-BFGS correction pairs supply the remaining curvature.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from rosenblatt.core.arrays import Floats, Integers, Reals, sum_by_index

MAX_BLOCK_SIZE = 300  # dense columns whose Hessian is inverted together
_MAX_CORRECTION_PAIRS = 5
_HESSIAN_JITTER = 1e-5  # Rounding in float32 sums could otherwise make a Hessian indefinite.
_MAX_SCORE = 70  # The odds must fit in a float32.
_ARMIJO_FRACTION = 0.01  # of the predicted decrease, which a step must achieve
_MIN_BACKTRACKING_FACTOR = 0.1
_MIN_SPARSE_SUM_SIZE = 20_000  # For fewer values, building a sparse matrix takes longer than the sums.

type _CorrectionPairs = list[tuple[Reals, Reals]]  # steps, each with its change of the gradient


class LossEvaluation(NamedTuple):
    loss: float
    gradient: Reals
    probabilities: Reals = np.empty(0)  # of each row, unless the rows are in several blocks


@dataclass(eq=False)
class LogLossObjective:
    """The log loss of `offset + dense_design @ β[:q] + sparse_design @ basis @ β[q:]`, for q dense columns.

    The first dense column is all ones. Arrays are float32, which halves the time of a pass.
    """

    dense_design: Reals
    sparse_design: Any
    basis: Any
    targets: Reals  # one-hot, (n_rows, n_outputs). Two classes have one output.
    sample_weights: Reals  # (n_rows, 1)
    offset: Reals | float = 0.0

    @cached_property
    def _transposed_basis_and_design(self) -> tuple[Any, Any]:
        return self.basis.T, self.sparse_design.T

    @cached_property
    def _squared_basis_and_design(self) -> tuple[Any, Any]:
        basis, matrix = self._transposed_basis_and_design
        return basis.power(2), matrix if (matrix.data == 1).all() else matrix.power(2)

    def compute_scores(self, coefficients: Reals) -> Reals:
        dense_column_count = self.dense_design.shape[1]
        dense_scores: Reals = self.dense_design @ coefficients[:dense_column_count]
        sparse_scores: Reals = self.sparse_design @ (self.basis @ coefficients[dense_column_count:])
        return dense_scores + sparse_scores + self.offset

    def evaluate(self, coefficients: Reals) -> LossEvaluation:
        losses, probabilities = compute_softmax_loss(self.compute_scores(coefficients), self.targets)
        loss = float((losses * self.sample_weights).sum(dtype=np.float64))
        gradient = self._multiply_transposed((probabilities - self.targets) * self.sample_weights)
        return LossEvaluation(loss, gradient, probabilities)

    def compute_hessians(self, probabilities: Reals) -> Reals:
        """Return each row's weighted diagonal Hessian, of shape (n_rows, n_outputs)."""
        return probabilities * (1 - probabilities) * self.sample_weights

    def compute_moments(self, hessians: Reals, max_block_size: int = MAX_BLOCK_SIZE) -> HessianMoments:
        """Return the moments of the design's columns, weighted by the rows' `hessians`."""
        dense_column_count = self.dense_design.shape[1]
        squared_basis, squared_matrix = self._squared_basis_and_design
        sums = self._multiply_transposed(hessians)
        squared_sums = np.zeros_like(sums)
        squared_sums[dense_column_count:] = squared_basis @ (squared_matrix @ hessians)
        # The time of a block is quadratic in its size, so a very wide design has smaller blocks.
        block_size = max_block_size if dense_column_count < 3 * MAX_BLOCK_SIZE else MAX_BLOCK_SIZE // 4
        gram_matrices = []
        for start in range(1, dense_column_count, block_size):
            columns = self.dense_design.T[start : start + block_size]
            weighted_columns_by_output = (columns * sqrt_hessians for sqrt_hessians in np.sqrt(hessians.T, order="C"))
            gram_matrices.append(
                np.array(
                    [weighted_columns @ weighted_columns.T for weighted_columns in weighted_columns_by_output],
                    np.float64,
                )
            )
        return HessianMoments(sums, squared_sums, gram_matrices)

    def _multiply_transposed(self, row_values: Reals) -> Floats:
        basis, matrix = self._transposed_basis_and_design
        return np.concatenate([self.dense_design.T @ row_values, basis @ (matrix @ row_values)])


def encode_class_targets(class_indices: Integers, n_classes: int) -> Reals:
    """Return one-hot targets of shape (n_rows, n_outputs). Two classes have only the column of class 1."""
    output_classes = np.arange(n_classes) if n_classes > 2 else np.array([1])
    return np.array(class_indices[:, None] == output_classes, np.float32)


def compute_softmax_loss(scores: Reals, targets: Reals) -> tuple[Reals, Reals]:
    """Return the log losses, of shape (n_rows, 1), and the probabilities, of shape (n_rows, n_outputs)."""
    scores = np.minimum(np.maximum(scores, -_MAX_SCORE), _MAX_SCORE)
    odds = np.exp(scores)
    target_scores = scores * targets
    if scores.shape[1] == 1:
        normalizers = odds + 1
    else:
        ones = np.ones((scores.shape[1], 1), scores.dtype)
        normalizers = odds @ ones
        target_scores = target_scores @ ones
    return np.log(normalizers) - target_scores, odds / normalizers


@dataclass(frozen=True, eq=False)
class HessianMoments:
    """Hessian-weighted sums over rows. The sum of two instances has the moments of both sets of rows."""

    sums: Floats  # of each column, (n_coefficients, n_outputs). The first is the sum of the Hessians.
    squared_sums: Floats  # of each sparse column, and 0 for a dense column
    gram_matrices: list[Floats]  # (n_outputs, n_columns, n_columns) for each block of dense columns

    def __add__(self, other: HessianMoments) -> HessianMoments:
        gram_matrices = [
            left_matrix + right_matrix
            for left_matrix, right_matrix in zip(self.gram_matrices, other.gram_matrices, strict=True)
        ]
        return HessianMoments(self.sums + other.sums, self.squared_sums + other.squared_sums, gram_matrices)


class BlockHessian:
    """Each output's block-diagonal Hessian, with the intercept eliminated by a Schur complement."""

    def __init__(self, moments: HessianMoments) -> None:
        self.intercept_hessian = moments.sums[0] + np.float32(1e-6)
        self.column_means = moments.sums[1:] / self.intercept_hessian
        self.diagonal = np.maximum(moments.squared_sums[1:] - self.column_means**2 * self.intercept_hessian, 0)
        self.dense_blocks = []
        start = 0
        for gram_matrix in moments.gram_matrices:
            column_slice = slice(start, start + gram_matrix.shape[1])
            start = column_slice.stop
            means = self.column_means[column_slice].T
            intercept_correction = means[:, :, None] * (means * self.intercept_hessian[:, None])[:, None]
            self.dense_blocks.append((column_slice, gram_matrix - intercept_correction))

    def invert(self, ridge: Reals) -> Floats:
        """Prepare `solve` for this `ridge`, and return each coefficient's posterior variance."""
        self.posterior_variances = 1 / (self.diagonal + ridge[1:])
        self.inverse_blocks = []
        for column_slice, gram_matrix in self.dense_blocks:
            diagonal = ridge[1:][column_slice].T + _HESSIAN_JITTER * self.intercept_hessian[:, None]
            inverse_matrix = np.linalg.inv(gram_matrix + diagonal[:, :, None] * np.eye(gram_matrix.shape[1]))
            self.posterior_variances[column_slice] = np.einsum("kii->ik", inverse_matrix)
            self.inverse_blocks.append((column_slice, inverse_matrix))
        return np.vstack([1 / self.intercept_hessian, self.posterior_variances])

    def solve(self, gradient: Reals) -> Floats:
        """Return the inverse Hessian times `gradient`. Call `invert` first."""
        centered_gradient = gradient[1:] - self.column_means * gradient[0]
        step = centered_gradient * self.posterior_variances
        for column_slice, inverse_matrix in self.inverse_blocks:
            step[column_slice] = (inverse_matrix @ centered_gradient[column_slice].T[:, :, None])[:, :, 0].T
        intercept_step = gradient[0] / self.intercept_hessian - (self.column_means * step).sum(axis=0)
        return np.concatenate([intercept_step[None], step])


class LbfgsOptimizer:
    """Minimizes `objective(β) + Σ ridge × β² / 2`. The ridge may change between calls to `minimize`."""

    def __init__(self, objective: Callable[[Reals], LossEvaluation], coefficients: Reals) -> None:
        self.objective = objective
        self.coefficients = coefficients
        self.loss_value, self.gradient, self.probabilities = objective(coefficients)
        self.correction_pairs: _CorrectionPairs = []  # without the ridge

    def minimize(self, ridge: Reals, precondition: Callable[[Reals], Reals], max_steps: int, tolerance: float) -> bool:
        """Take up to `max_steps` steps. Return whether the predicted decrease fell to `tolerance`."""
        penalized_pairs: _CorrectionPairs = [
            (step, gradient_change + ridge * step) for step, gradient_change in self.correction_pairs
        ]
        for _ in range(max_steps):
            penalized_gradient: Reals = self.gradient + ridge * self.coefficients
            step = -_apply_inverse_hessian(penalized_gradient, penalized_pairs, precondition)
            directional_derivative = float(np.vdot(penalized_gradient, step))
            initial_objective = self.loss_value + _compute_penalty(self.coefficients, ridge)
            while True:
                if not -directional_derivative > tolerance:  # also if it is NaN
                    return True
                coefficients = self.coefficients + step
                loss, gradient, probabilities = self.objective(coefficients)
                objective_increase = loss + _compute_penalty(coefficients, ridge) - initial_objective
                if objective_increase < _ARMIJO_FRACTION * directional_derivative:
                    break
                # Backtrack to the minimum of the interpolating parabola.
                backtracking_factor = max(
                    _MIN_BACKTRACKING_FACTOR,
                    directional_derivative / (2 * (directional_derivative - objective_increase)),
                )
                step = step * backtracking_factor
                directional_derivative *= backtracking_factor
            gradient_change = gradient - self.gradient
            if np.vdot(step, gradient_change) > 0:
                self.correction_pairs = [*self.correction_pairs, (step, gradient_change)][-_MAX_CORRECTION_PAIRS:]
                penalized_pairs = [*penalized_pairs, (step, gradient_change + ridge * step)][-_MAX_CORRECTION_PAIRS:]
            self.coefficients = coefficients
            self.loss_value = loss
            self.gradient = gradient
            self.probabilities = probabilities
        return False


def _compute_penalty(coefficients: Reals, ridge: Reals) -> float:
    return float(np.vdot(coefficients, ridge * coefficients)) / 2


def _apply_inverse_hessian(
    gradient: Reals, correction_pairs: _CorrectionPairs, precondition: Callable[[Reals], Reals]
) -> Reals:
    """Return the L-BFGS inverse Hessian times `gradient`, by the two-loop recursion."""
    alphas = []
    curvatures = []
    for step, gradient_change in reversed(correction_pairs):
        curvatures.append(np.vdot(step, gradient_change))
        alphas.append(np.vdot(step, gradient) / curvatures[-1])
        gradient = gradient - alphas[-1] * gradient_change
    direction = precondition(gradient)
    if correction_pairs:
        _, last_gradient_change = correction_pairs[-1]
        direction *= curvatures[0] / np.vdot(last_gradient_change, precondition(last_gradient_change))
    for (step, gradient_change), alpha, curvature in zip(
        correction_pairs, reversed(alphas), reversed(curvatures), strict=True
    ):
        direction += step * (alpha - np.vdot(gradient_change, direction) / curvature)
    return direction


def build_one_hot_matrix(indices_by_term: Sequence[Integers], cell_counts: Sequence[int], row_count: int) -> Any:
    """Return a CSR matrix that one-hot encodes each array of `indices_by_term`, side by side.

    `cell_counts` has each term's number of columns, one for each entry of its coefficient grid.
    """
    column_indices = np.empty((len(indices_by_term), row_count), np.int32)
    column_count = 0
    for term_columns, cell_indices, cell_count in zip(column_indices, indices_by_term, cell_counts, strict=True):
        np.add(cell_indices, column_count, out=term_columns, dtype=np.int32, casting="unsafe")
        column_count += cell_count
    row_offsets = np.arange(row_count + 1, dtype=np.int32) * len(indices_by_term)
    ones = _get_shared_ones(column_indices.size.bit_length())[: column_indices.size]
    return sparse.csr_array((ones, column_indices.T.ravel(), row_offsets), (row_count, column_count))


@lru_cache(maxsize=1)
def _get_shared_ones(bit_count: int) -> Reals:
    """Return a cached array of 2 ** `bit_count` - 1 ones, shared by one-hot matrices to halve their memory."""
    return np.ones(2**bit_count - 1, np.float32)


def append_sparse_columns(matrix: Any, extra_matrices: Sequence[Any]) -> Any:
    return sparse.hstack([matrix, *extra_matrices], "csr", np.float32) if extra_matrices else matrix


def build_block_diagonal(blocks: Sequence[Floats]) -> Any:
    """Return the block-diagonal CSR matrix of `blocks`, where a 1-D block represents a diagonal matrix.

    SciPy's `block_diag` is slow for many blocks.
    """
    values = [np.empty(0)]
    column_indices = [np.empty(0, int)]
    row_lengths = [np.zeros(1, int)]
    column_count = 0
    for block in blocks:
        values.append(block.ravel())
        column_indices.append(np.arange(block.size) % max(1, block.shape[-1]) + column_count)
        row_lengths.append(np.full(len(block), block.shape[1] if block.ndim == 2 else 1))
        column_count += block.shape[-1]
    row_offsets = np.concatenate(row_lengths).cumsum()
    csr_arrays = np.concatenate(values, dtype=np.float32), np.concatenate(column_indices), row_offsets
    return sparse.csr_array(csr_arrays, (len(row_offsets) - 1, column_count))


def sum_rows_by_index(indices: Integers, values: Reals, size: int) -> Floats:
    """Sum the rows of `values` grouped by `indices`, giving shape (size, n_columns)."""
    column_count = values.shape[1]
    if column_count <= 2:
        return np.array([sum_by_index(indices, column, size) for column in values.T]).T
    if values.size < _MIN_SPARSE_SUM_SIZE:
        flat_indices = indices.astype(np.intp)[:, None] * column_count + np.arange(column_count)
        return sum_by_index(flat_indices.ravel(), values.ravel(), size * column_count).reshape(size, column_count)
    sums: Floats = (build_one_hot_matrix([indices], [size], len(indices)).T @ values).astype(np.float64)
    return sums
