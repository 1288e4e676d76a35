"""Log loss, and temperature scaling (Guo et al., 2017): the factor a that minimizes the log loss of softmax(a * z).

The two one-dimensional searches are written out because `train` on a file does not otherwise load scipy.optimize,
and importing it takes about 0.3 s.
"""

import math
from functools import cache

import numpy as np

from rosenblatt.core.arrays import Floats, Integers, Reals
from rosenblatt.core.classifiers import compute_log_probabilities, expand_binary_scores

_MAX_FACTOR = 1e6  # For scores whose median margin is 1.
_MAX_ITERATIONS = 60


def compute_log_loss(scores: Reals, class_indices: Integers, sample_weights: Reals | None = None) -> float:
    """Return the weighted mean of -log P(true class), for `scores` of shape (n_rows, n_outputs)."""
    true_log_probabilities = compute_log_probabilities(np.asarray(scores))[np.arange(len(class_indices)), class_indices]
    return float(-np.average(true_log_probabilities, weights=sample_weights))


def fit_scale_factor(
    base_scores: Reals | float, scores: Reals, class_indices: Integers, sample_weights: Reals, prior_std: float
) -> tuple[float, Floats]:
    """Return the factor that minimizes the log loss of `base_scores + factor * scores`, and each row's loss with it.

    The factor has a log-normal prior with median 1, and `prior_std` is the standard deviation of its logarithm.
    """

    @cache
    def compute_row_losses(log_factor: float) -> Floats:
        log_probabilities = compute_log_probabilities(np.asarray(base_scores + math.exp(log_factor) * scores, float))
        return np.asarray(-log_probabilities[np.arange(len(class_indices)), class_indices] * sample_weights)

    def compute_objective(log_factor: float) -> float:
        return float(compute_row_losses(log_factor).sum() + (log_factor / prior_std) ** 2 / 2)

    best_log_factor = 0.0
    for step in prior_std / 2 ** np.arange(4):
        best_log_factor = min(best_log_factor, best_log_factor - step, best_log_factor + step, key=compute_objective)
    return math.exp(best_log_factor), compute_row_losses(best_log_factor)


def fit_inverse_temperature(
    scores: Floats,
    class_indices: Integers,
    sample_weights: Floats | None = None,
    upper_bound: float = math.inf,
    offsets: Floats | None = None,
) -> float:
    """Return the factor in (0, `upper_bound`] that minimizes the log loss of `factor * scores + offsets`.

    `scores` has shape (n_rows, n_outputs), and `offsets` (n_outputs,). One misclassified pseudo-observation with the
    median margin is added, so n correct rows give odds of about n to 1 instead of an infinite factor.

    >>> from rosenblatt.core.classifiers import compute_probabilities
    >>> scores, class_indices = np.array([[-1.0], [1.0], [1.0]]), np.array([0, 1, 1])
    >>> compute_probabilities(fit_inverse_temperature(scores, class_indices) * scores).round(2)[0]
    array([0.75, 0.25])
    """
    row_count = len(class_indices)
    if sample_weights is None:
        sample_weights = np.ones(row_count)
    # Shape (n_classes, n_rows), since NumPy is slow to sum along a short last axis.
    logits = np.array(expand_binary_scores(scores).T, order="C")
    logits -= logits.max(axis=0)
    is_below_max = logits < 0
    margins = -np.where(is_below_max, logits, -np.inf).max(axis=0)
    has_unique_max = is_below_max.sum(axis=0) == len(logits) - 1
    untied_indices = np.flatnonzero(has_unique_max & (sample_weights > 0))
    if not len(untied_indices):
        return 1.0

    median_rank = len(untied_indices) // 2
    median_row_index = untied_indices[np.argpartition(margins[untied_indices], median_rank)[median_rank]]
    median_margin = float(margins[median_row_index])
    pseudo_weight = sample_weights[untied_indices].sum() / len(untied_indices)
    true_logits = logits.take(class_indices.astype(np.intp) * row_count + np.arange(row_count))
    # The logits are divided by the median margin, so the pseudo-observation's true logit is -1.
    factor = _minimize_log_loss(
        logits=np.concatenate([logits, logits[:, [median_row_index]]], axis=1) / median_margin,
        sample_weights=np.append(sample_weights, pseudo_weight),
        true_logit_sum=float(sample_weights @ true_logits / median_margin - pseudo_weight),
        class_offsets=0 if offsets is None else expand_binary_scores(offsets[None]).T,
        max_factor=min(_MAX_FACTOR, upper_bound * median_margin),
        starts_from_max=upper_bound < math.inf,
    )
    return factor / median_margin


def _minimize_log_loss(
    logits: Floats,
    sample_weights: Floats,
    *,
    true_logit_sum: float,
    class_offsets: Floats | float,
    max_factor: float,
    starts_from_max: bool,
) -> float:
    """Return the best factor on `logits`, of shape (n_classes, n_rows), by Newton's method with bisection.

    The loss is convex in the factor, so the sign of each gradient narrows a bracket around the minimum.
    """
    squared_logits = logits**2
    min_bracket_factor = 1e-6 * min(1, max_factor)
    max_bracket_factor = max_factor
    factor = max_factor if starts_from_max else 1.0
    for _ in range(_MAX_ITERATIONS):
        exponentials = np.exp(factor * logits + class_offsets)
        normalizers = exponentials.sum(axis=0)
        means = (exponentials * logits).sum(axis=0) / normalizers
        variances = (exponentials * squared_logits).sum(axis=0) / normalizers - means**2
        gradient = float(sample_weights @ means - true_logit_sum)
        curvature = float(sample_weights @ variances)
        if gradient > 0:
            max_bracket_factor = factor
        else:
            min_bracket_factor = factor
        step = gradient / curvature if curvature > 0 else math.inf
        is_in_bracket = min_bracket_factor <= factor - step <= max_bracket_factor
        factor = factor - step if is_in_bracket else math.sqrt(min_bracket_factor * max_bracket_factor)
        # Convergence is quadratic: after a relative step of 0.01, the relative error is about 1e-4.
        if max_bracket_factor - min_bracket_factor < 1e-4 * factor or (is_in_bracket and abs(step) < 0.01 * factor):
            break
    return factor
