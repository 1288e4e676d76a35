"""Uniform shrinkage of a fitted model toward the base rate (van Houwelingen and le Cessie, 1990).

    shrunk score = base score + factor × (score − base score)

The factor is the calibration slope of out-of-fold scores. A few rows estimate it poorly, so the
posterior mean is used, under a prior that is a spike at 0, for noise, and a uniform slab.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from rosenblatt.core.arrays import Floats, Integers, LabeledBlock, Matrix
from rosenblatt.core.classifiers import LinearModel, compute_log_probabilities, expand_binary_scores, is_misclassified
from rosenblatt.gam.additive_model import AdditiveModel, FeatureBatch, TrainingData
from rosenblatt.gam.config import DEFAULT_CONFIG, GamConfig
from rosenblatt.gam.truth_table_fit import is_truth_table

type FoldScorer = Callable[[TrainingData, FeatureBatch], Floats]  # Fits to the first argument, and scores the second.

BITS_PER_WEIGHT = 2  # The capacity of a perceptron (Cover, 1965).
MIN_ROWS_PER_WEIGHT = 50  # With fewer rows, a linear model's training scores overstate its accuracy.
_POSTERIOR_GRID_SIZE = 40  # nonzero factors at which the posterior is evaluated
_MIN_SHRINKAGE_FACTOR = 1e-3  # A positive factor preserves the ranking of rows.
_MIN_CLASS_MARGIN = 0.05  # in log odds, so that a scorecard's rounding does not change a class
_MAX_HASHED_COLUMN_COUNT = 50
_MAX_LINEAR_SCALE_FACTOR = 2  # A perceptron's scores may also be too small.


def compute_base_scores(data: TrainingData) -> Floats:
    """Return the scores, of shape (n_outputs,), whose probabilities are the class frequencies."""
    log_class_frequencies = np.log(data.class_weight_sums / data.class_weight_sums.sum() + 1e-3 / data.row_counts.sum())
    return (
        np.diff(log_class_frequencies) if data.n_classes == 2 else log_class_frequencies - log_class_frequencies.mean()
    )


def estimate_shrinkage(
    data: TrainingData,
    scores: Floats,
    score_fold: FoldScorer,
    *,
    capacity_bits: float,
    max_factor: float = 1.0,
    config: GamConfig = DEFAULT_CONFIG,
) -> float:
    """Return the shrinkage factor for the model whose training scores are `scores`.

    `capacity_bits` is the label entropy that the learner can fit by chance. If the labels' entropy
    exceeds it and `scores` have no errors, the factor preserves every training row's predicted class.
    `score_fold` fits a model to a fold's training rows, and returns its scores on the validation rows.
    """
    base_scores = compute_base_scores(data)
    candidate_factors = np.linspace(0, max_factor, _POSTERIOR_GRID_SIZE + 1)
    log_posterior = np.where(candidate_factors == 0, np.log(config.prior_odds_of_noise * _POSTERIOR_GRID_SIZE), 0.0)
    weight_scale = data.row_counts.sum() / data.effective_weights.sum()
    for training_data, validation_data in _split_folds(data, config):
        score_deviations = score_fold(training_data, validation_data.batch) - compute_base_scores(training_data)
        # Rows of a class that is absent from the training fold cannot evaluate its model.
        is_class_seen = training_data.class_weight_sums[validation_data.class_indices] > 0
        weights = np.where(is_class_seen, weight_scale * validation_data.effective_weights, 0)
        for index, candidate_factor in enumerate(candidate_factors):
            log_likelihoods = compute_log_probabilities(base_scores + candidate_factor * score_deviations)
            log_posterior[index] += weights @ log_likelihoods[np.arange(len(weights)), validation_data.class_indices]
    posterior = np.exp(log_posterior - log_posterior.max())
    shrinkage_factor = max(float(np.average(candidate_factors, weights=posterior)), _MIN_SHRINKAGE_FACTOR)
    if _compute_entropy_bits(data) > capacity_bits and not is_misclassified(scores, data.class_indices).any():
        return max(shrinkage_factor, _find_min_separating_factor(scores, base_scores, data.class_indices))
    return shrinkage_factor


def shrink_terms(model: AdditiveModel, base_scores: Floats, factor: float) -> AdditiveModel:
    """Return `model`, which is in log odds, with the shrinkage `factor` applied."""
    return replace(
        model,
        intercept=base_scores + factor * (model.intercept - base_scores),
        slopes={index: factor * slope for index, slope in model.slopes.items()},
        binned_terms=tuple(replace(term, coefficients=factor * term.coefficients) for term in model.binned_terms),
        sparse_terms=tuple(term.with_coefficients(factor * term.coefficients) for term in model.sparse_terms),
    )


def should_shrink_linear_model(linear_model: LinearModel, data: TrainingData) -> bool:
    """Return whether `data` has fewer than `MIN_ROWS_PER_WEIGHT` rows per weight and is not a truth table."""
    min_row_count = MIN_ROWS_PER_WEIGHT * linear_model.weights.shape[1]
    return bool(data.row_counts.sum() < min_row_count) and not is_truth_table(data)


def estimate_linear_shrinkage(
    linear_model: LinearModel,
    data: TrainingData,
    fit_blocks: Callable[[list[LabeledBlock]], Any],
    build_matrix: Callable[[FeatureBatch], Matrix],
) -> float:
    """Return the shrinkage factor for a perceptron's `linear_model`, which exceeds 1 if its scores are too small.

    `fit_blocks` fits a model of the same kind to a list of (matrix, class indices, sample weights) tuples.
    `build_matrix` returns the design matrix of a batch.
    """

    def score_fold(training_data: TrainingData, validation_batch: FeatureBatch) -> Floats:
        training_rows: Any = (
            build_matrix(training_data.batch),
            training_data.class_indices,
            training_data.sample_weights,
        )
        return np.asarray(fit_blocks([training_rows]).model.compute_scores(build_matrix(validation_batch)))

    scores = linear_model.compute_scores(build_matrix(data.batch))
    capacity_bits = BITS_PER_WEIGHT * linear_model.weights.size
    return estimate_shrinkage(
        data, scores, score_fold, capacity_bits=capacity_bits, max_factor=_MAX_LINEAR_SCALE_FACTOR
    )


def shrink_linear_model(linear_model: LinearModel, base_scores: Floats, factor: float) -> LinearModel:
    """Return `linear_model` with the shrinkage `factor` applied. A factor above 1 keeps the decision boundary."""
    return LinearModel(factor * linear_model.weights, factor * linear_model.bias + max(0, 1 - factor) * base_scores)


def _compute_entropy_bits(data: TrainingData) -> float:
    class_counts = np.bincount(data.class_indices, data.row_counts)
    class_counts = class_counts[class_counts > 0]
    return float(class_counts @ np.log2(class_counts.sum() / class_counts))


def _find_min_separating_factor(scores: Floats, base_scores: Floats, class_indices: Integers) -> float:
    """Return the smallest shrinkage factor, at most 1, at which every row has a margin of `_MIN_CLASS_MARGIN`."""
    fitted_class_scores = expand_binary_scores(scores)
    base_class_scores = expand_binary_scores(base_scores[None])[0]
    fitted_margins = fitted_class_scores[np.arange(len(class_indices)), class_indices, None] - fitted_class_scores
    base_margins = base_class_scores[class_indices, None] - base_class_scores
    depends_on_factor = (base_margins < _MIN_CLASS_MARGIN) & (fitted_margins > base_margins)
    margin_deficits = (_MIN_CLASS_MARGIN - base_margins)[depends_on_factor]
    candidate_factors = margin_deficits / (fitted_margins - base_margins)[depends_on_factor]
    return min(1.0, float(candidate_factors.max(initial=0)))


def _split_folds(data: TrainingData, config: GamConfig) -> Iterator[tuple[TrainingData, TrainingData]]:
    """Yield the training and validation data of each fold whose training data has at least two classes."""
    for validation_row_counts in _count_validation_rows(data, config.fold_count):
        training_data = _replace_row_counts(data, data.row_counts - validation_row_counts)
        if validation_row_counts.any() and np.count_nonzero(training_data.class_weight_sums) > 1:
            yield training_data, _replace_row_counts(data, validation_row_counts)


def _count_validation_rows(data: TrainingData, fold_count: int) -> Floats:
    """Return each row's validation count in each fold, of shape (fold_count, n_rows).

    A group, or a row with its duplicates, stays in one fold. Other rows are stratified by class, and a
    row with a count is divided among the folds as that many separate rows would be.
    """
    fold_indices = np.arange(fold_count)[:, None]
    cluster_ids = data.duplicate_ids if data.group_ids is None else data.group_ids
    if cluster_ids is not None:
        return np.asarray(
            data.row_counts * (np.unique(cluster_ids, return_inverse=True)[1] % fold_count == fold_indices)
        )
    sort_order = np.lexsort([_hash_rows(data.batch), data.class_indices])
    quotients, remainders = np.divmod(np.append(0, data.row_counts[sort_order].cumsum()), fold_count)
    cumulative_row_counts = quotients + (remainders - fold_indices).clip(0, 1)
    return np.asarray(np.diff(cumulative_row_counts)[:, sort_order.argsort()].round(9))


def _hash_rows(batch: FeatureBatch) -> Floats:
    """Return a pseudorandom key for each row, which depends on neither row order nor units."""
    random_generator = np.random.default_rng(0)
    projections = [
        (matrix @ random_generator.random(matrix.shape[1])).astype(np.float32) for matrix in batch.sparse_matrices
    ]
    row_keys = np.zeros(batch.row_count)
    for values in *batch.columns[:_MAX_HASHED_COLUMN_COUNT], *projections:
        distinct_values, ranks = np.unique(values, return_inverse=True)
        row_keys += random_generator.random(len(distinct_values))[ranks]
    return row_keys % 1


def _replace_row_counts(data: TrainingData, row_counts: Floats) -> TrainingData:
    """Return `data` with `row_counts` as its row counts, omitting the rows whose count is 0."""
    is_kept = row_counts > 1e-6
    selected_data = data.select_rows(is_kept)
    if selected_data.frequency_weights is None:
        return selected_data
    return replace(
        selected_data,
        frequency_weights=row_counts[is_kept],
        sample_weights=selected_data.effective_weights * row_counts[is_kept] / selected_data.frequency_weights,
    )
