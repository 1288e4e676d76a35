"""A batch of small ridge logistic regressions, by damped Newton steps, for the search of a points card.

The main solver (solver.py) takes longer to set up than these regressions take to fit.
"""

import numpy as np

from rosenblatt.core.arrays import Floats

RIDGE_PENALTY = 1.0  # Each coefficient but the intercept has a standard normal prior.
_MAX_ITERATIONS = 50
_NEWTON_TOLERANCE = 0.05  # Below this predicted loss decrease, one last step is taken without evaluation.
_BACKTRACKING_DIVISOR = 4


def fit_logistic_batch(X: Floats, class_counts: Floats, coefficients: Floats) -> tuple[Floats, Floats]:
    """Return the coefficients and penalized loss of each fit, starting from `coefficients`.

    `X` has shape (n_fits, n_patterns, n_columns), with a first column of ones. `class_counts` has
    shape (n_fits, n_patterns, 2), or (n_patterns, 2) if all fits use the same counts.
    """
    row_counts = class_counts.sum(axis=-1)
    positive_counts = class_counts[..., 1]
    X_transposed = X.transpose(0, 2, 1)
    ridge = np.append(1e-6, np.full(X.shape[2] - 1, RIDGE_PENALTY))
    ridge_matrix = np.diag(ridge)
    steps = np.zeros_like(coefficients)
    best_losses = np.full(len(coefficients), np.inf)
    for _ in range(_MAX_ITERATIONS):
        candidate_coefficients = coefficients + steps
        scores = (X @ candidate_coefficients[..., None])[..., 0]
        losses = (row_counts * np.logaddexp(0, scores) - positive_counts * scores).sum(axis=1)
        losses += candidate_coefficients**2 @ ridge / 2

        probabilities = compute_sigmoid(scores)
        residuals = positive_counts - row_counts * probabilities
        negative_gradients = (X_transposed @ residuals[..., None])[..., 0] - ridge * candidate_coefficients
        row_hessians = row_counts * probabilities * (1 - probabilities)
        hessians = (X_transposed * row_hessians[:, None]) @ X + ridge_matrix
        newton_steps = np.linalg.solve(hessians, negative_gradients[..., None])[..., 0]
        predicted_gains = (newton_steps * negative_gradients).sum(axis=1) / 2

        is_accepted = losses <= best_losses + 1e-6
        if is_accepted.all() and predicted_gains.max() < _NEWTON_TOLERANCE:
            return candidate_coefficients + newton_steps, losses - predicted_gains
        coefficients = np.where(is_accepted[:, None], candidate_coefficients, coefficients)
        steps = np.where(is_accepted[:, None], newton_steps, steps / _BACKTRACKING_DIVISOR)
        best_losses = np.minimum(best_losses, losses)
    return coefficients, best_losses


def compute_sigmoid(scores: Floats) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(scores / 2))
