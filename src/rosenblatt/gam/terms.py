"""A term of the additive model during a fit: a block of coefficients with one Gaussian prior."""

from typing import Any, Literal

import msgspec
import numpy as np

from rosenblatt.core.arrays import Floats, Mask, Reals

type TermKind = Literal["slope", "curve", "steps", "levels", "pair", "rule", "text"]

_MIN_EIGENVALUE = 1e-9


class PenalizedTerm(msgspec.Struct, frozen=True, eq=False):
    """A term whose scores are `dense_column × coefficients`, or else `(basis @ coefficients)[grid_indices]`.

    Every refit copies each term, which is much faster for a struct than for a dataclass.
    """

    kind: TermKind
    feature_indices: tuple[int, ...]
    bin_to_grid: tuple[Any, ...] = ()  # as in `BinnedTerm`, or for a rule a mask of each condition's bins
    dense_column: Reals | Mask | None = None
    grid_indices: Any = None  # each row's grid cell, or the sparse matrix of a text
    basis: Floats = np.ones(1)  # (n_cells, n_coefficients), or its diagonal
    prior_variance: float = 1.0
    design_effect: float = 1.0  # rows per independent observation, which multiplies the ridge
    coefficients: Floats = np.empty(0)  # (n_coefficients, n_outputs), once fitted
    log_bayes_factor: float = 0.0  # in favour of this term, conditional on the other terms
    occam_penalty: float = 0.0  # the negative log Occam factor of the coefficients
    selection_penalty: float = 0.0  # the log of the candidate count, also subtracted from the evidence
    candidate_key: tuple[int, ...] = ()  # the features of a pair, or the conditions of a rule

    @property
    def identity(self) -> tuple[Any, ...]:
        """A key that identifies the same term across fits. It does not distinguish text terms."""
        return self.kind, self.feature_indices, self.candidate_key, self.grid_indices is None

    @property
    def cell_count(self) -> int:
        return len(self.basis)

    @property
    def coefficient_count(self) -> int:
        return int(self.basis.shape[-1])

    @property
    def is_interaction(self) -> bool:
        return len(self.feature_indices) > 1

    @property
    def contributions(self) -> Floats:
        """The score of each entry of the term's flattened grid, of shape (cell_count, n_outputs)."""
        if self.basis.ndim == 1:
            return self.basis[:, None] * self.coefficients
        return self.basis @ self.coefficients


def rotate_to_orthogonal_basis(basis: Floats, row_fractions: Floats) -> Floats:
    """Rotate `basis` so that its columns are orthogonal under `row_fractions`, and drop null columns.

    A rotation leaves a ridge penalty unchanged, and makes the term's Hessian nearly diagonal.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(basis.T @ (basis * row_fractions[:, None]))
    rotated_basis: Floats = basis @ eigenvectors[:, eigenvalues > _MIN_EIGENVALUE]
    return rotated_basis
