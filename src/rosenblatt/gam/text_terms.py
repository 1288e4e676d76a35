"""Text terms: a coefficient for each column of a sparse matrix, with the prior of NBSVM (Wang and Manning, 2012).

    prior variance of token t ∝ offset + max over classes c of |log(P(t | c) / P(t | not c))|

With more tokens than rows the Laplace evidence is unreliable, so validation rows set the scale.
"""

import math
from collections.abc import Sequence
from copy import replace
from typing import Any

import numpy as np

from rosenblatt.core.arrays import Integers, Mask, sum_by_index
from rosenblatt.core.calibration import compute_log_loss, fit_scale_factor
from rosenblatt.gam.config import GamConfig
from rosenblatt.gam.context import GamContext
from rosenblatt.gam.irls import GamFit
from rosenblatt.gam.terms import PenalizedTerm


def fit_text_terms(fit: GamFit, context: GamContext) -> GamFit:
    """Return `fit` with a text term for each sparse matrix in `context`.

    This is the last stage, because a text term can overfit the rows and mask the effects of other features.
    """
    data = context.data
    config = context.config
    if not data.batch.sparse_matrices:
        return fit
    text_terms = [
        build_text_term(matrix, data.class_indices, ~context.validation_mask, config.initial_text_variance, config)
        for matrix in data.batch.sparse_matrices
    ]
    if config.enable_text_tuning and context.validation_mask.sum() >= config.min_support:
        training_rows_fit = _fit_on_training_rows(fit, text_terms, context)
        feature_terms, text_terms = _partition_terms(training_rows_fit)
        text_terms = [_calibrate_variance(term, training_rows_fit, fit, context) for term in text_terms]
        fit = replace(fit, intercept=training_rows_fit.intercept, terms=feature_terms)

    all_rows_mask = np.ones(data.batch.row_count, bool)
    final_terms = list(fit.terms)
    for term in text_terms:
        rebuilt_term = build_text_term(
            term.grid_indices, data.class_indices, all_rows_mask, term.prior_variance, config
        )
        final_terms.append(replace(rebuilt_term, coefficients=term.coefficients))
    return fit.fit_terms(final_terms, max_solver_runs=2, on_step=context.on_step)


def build_text_term(
    matrix: Any, class_indices: Integers, row_mask: Mask, prior_variance: float, config: GamConfig
) -> PenalizedTerm:
    """Return the unfitted term of the CSR `matrix`, with log count ratios from the rows in `row_mask`."""
    class_count = int(class_indices.max()) + 1
    token_count = matrix.shape[1]
    row_lengths = np.diff(matrix.indptr)
    flat_indices = np.repeat(class_indices.astype(np.intp), row_lengths) * token_count + matrix.indices
    token_counts = sum_by_index(flat_indices, np.repeat(row_mask, row_lengths), class_count * token_count)
    # Both counts have add-one smoothing.
    class_counts = token_counts.reshape(class_count, -1) + 1
    complement_counts = class_counts.sum(axis=0) - class_counts - (class_count - 2)
    class_frequencies = class_counts / class_counts.sum(axis=1, keepdims=True)
    complement_frequencies = complement_counts / complement_counts.sum(axis=1, keepdims=True)
    log_count_ratios = np.log(class_frequencies / complement_frequencies)
    token_variance_factors = config.log_count_ratio_offset + np.abs(log_count_ratios).max(axis=0)
    # The basis also normalizes the matrix, so that a row has a norm near 1.
    mean_squared_norm = (
        np.bincount(matrix.indices, matrix.data**2, token_count) @ token_variance_factors / len(class_indices)
    )
    basis = np.sqrt(token_variance_factors / (mean_squared_norm or 1))
    return PenalizedTerm("text", (), grid_indices=matrix, basis=basis, prior_variance=prior_variance)


def _fit_on_training_rows(fit: GamFit, text_terms: Sequence[PenalizedTerm], context: GamContext) -> GamFit:
    """Fit `text_terms` together with the terms of `fit`, excluding the validation rows.

    If there are non-text features, the text terms are shrunk while the validation loss decreases.
    """
    config = context.config
    validation_mask = context.validation_mask

    def compute_validation_loss(candidate_fit: GamFit) -> float:
        return compute_log_loss(
            candidate_fit.scores[validation_mask],
            context.data.class_indices[validation_mask],
            fit.sample_weights[validation_mask, 0],
        )

    best_fit = fit.exclude_rows(validation_mask).fit_terms(
        [*fit.terms, *text_terms], max_solver_runs=2, on_step=context.on_step
    )
    if not context.bins:
        return best_fit
    scale_factor = math.exp(-config.log_scale_factor_prior_std)
    for _ in range(config.max_solver_runs):
        feature_terms, text_terms = _partition_terms(best_fit)
        shrunk_terms = [_scale_term(term, scale_factor, config) for term in text_terms]
        shrunk_fit = best_fit.fit_terms([*feature_terms, *shrunk_terms], max_solver_runs=2, on_step=context.on_step)
        if compute_validation_loss(shrunk_fit) > compute_validation_loss(best_fit):
            break
        best_fit = shrunk_fit
    return best_fit


def _calibrate_variance(
    term: PenalizedTerm, training_rows_fit: GamFit, all_rows_fit: GamFit, context: GamContext
) -> PenalizedTerm:
    """Scale `term` of `training_rows_fit` to minimize the validation loss, under the weights of `all_rows_fit`."""
    config = context.config
    validation_mask = context.validation_mask
    term_scores = term.grid_indices[validation_mask] @ term.contributions
    scale_factor, _ = fit_scale_factor(
        training_rows_fit.scores[validation_mask] - term_scores,
        term_scores,
        context.data.class_indices[validation_mask],
        all_rows_fit.sample_weights[validation_mask, 0],
        config.log_scale_factor_prior_std,
    )
    if term.prior_variance < config.initial_text_variance:  # The validation rows already selected shrinkage for `term`.
        scale_factor = min(scale_factor, 1)
    return _scale_term(term, scale_factor, config)


def _scale_term(term: PenalizedTerm, scale_factor: float, config: GamConfig) -> PenalizedTerm:
    """Multiply the coefficients of `term` by `scale_factor`, and scale its prior variance to match."""
    prior_variance = term.prior_variance * scale_factor**config.text_variance_exponent
    return replace(term, prior_variance=prior_variance, coefficients=term.coefficients * scale_factor)


def _partition_terms(fit: GamFit) -> tuple[list[PenalizedTerm], list[PenalizedTerm]]:
    """Return the terms of binned features, and the text terms."""
    return [term for term in fit.terms if term.kind != "text"], [term for term in fit.terms if term.kind == "text"]
