"""Updating a model's coefficients from new rows alone, for `update` and for large tables.

The earlier rows are replaced by a Laplace approximation, as in elastic weight consolidation. The
change Δ of the coefficients minimizes

    log loss of the new rows + Σᵢ (earlier rows' Hessianᵢ + prior ridgeᵢ) × Δᵢ² / 2
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rosenblatt.core.arrays import Floats, Reals, sum_by_index
from rosenblatt.core.blocks import BlockCollection
from rosenblatt.core.privacy import round_significant
from rosenblatt.gam.additive_model import AdditiveModel, BinnedTerm, SparseLinearTerm, TrainingData
from rosenblatt.gam.bins import FeatureBins, compute_min_support
from rosenblatt.gam.config import DEFAULT_CONFIG, GamConfig
from rosenblatt.gam.purification import purify_interactions
from rosenblatt.gam.solver import (
    BlockHessian,
    HessianMoments,
    LbfgsOptimizer,
    LogLossObjective,
    LossEvaluation,
    append_sparse_columns,
    build_block_diagonal,
    build_one_hot_matrix,
    compute_softmax_loss,
    encode_class_targets,
)

_SOLVER_STEP_SCHEDULE = (4, 8, 60)  # The Hessian is recomputed before each run.
_SOLVER_TOLERANCE = 1e-5  # of the loss
_MIN_HESSIAN = 0.01  # Keeps the penalty positive for a class with no earlier rows.


def update_additive_model(
    model: AdditiveModel,
    class_weight_sums: Floats,
    previous_row_count: float,
    blocks: BlockCollection,
    on_step: Callable[[], None] = lambda: None,
    *,
    config: GamConfig = DEFAULT_CONFIG,
) -> AdditiveModel:
    """Return `model` with its row counts and coefficients updated from `blocks` of `TrainingData`.

    `model` was fitted to `previous_row_count` rows, whose total weight by class was `class_weight_sums`.
    """
    model_with_updated_counts = update_row_counts(model, previous_row_count, blocks, config=config)
    return refit_coefficients(
        model, model_with_updated_counts, class_weight_sums, previous_row_count, blocks, on_step, config=config
    )


def refit_coefficients(
    previous_model: AdditiveModel,
    model: AdditiveModel,
    class_weight_sums: Floats,
    previous_row_count: float,
    blocks: BlockCollection,
    on_step: Callable[[], None] = lambda: None,
    *,
    config: GamConfig = DEFAULT_CONFIG,
) -> AdditiveModel:
    """Refit the coefficients of `model` to the rows of `blocks`, without changing its terms or bins.

    `previous_model` has the row counts of the `previous_row_count` earlier training rows, whose total weight by
    class was `class_weight_sums`.
    """
    null_hessians = class_weight_sums * (1 - class_weight_sums / class_weight_sums.sum())
    output_hessians = null_hessians[-len(model.intercept) :] / config.refit_hessian_divisor + _MIN_HESSIAN
    bases = [_build_change_basis(term) for term in model.binned_terms]
    statistics = _compute_prior_statistics(previous_model, model, bases, previous_row_count, config)
    column_means, column_variances, prior_ridge = statistics[:, :, None]
    means = column_means.astype(np.float32)
    ridge = (column_variances * output_hessians + prior_ridge).astype(np.float32)

    def adjust_intercept(coefficient_change: Reals) -> Reals:
        """Offset the intercept so that the other coefficients do not change the earlier rows' mean score."""
        return np.vstack([coefficient_change[0] - (means * coefficient_change).sum(axis=0), coefficient_change[1:]])

    def compute_loss_and_gradient(coefficient_change: Reals) -> LossEvaluation:
        on_step()
        loss, gradient = objectives.sum(partial(_compute_block_loss, adjust_intercept(coefficient_change)))
        return LossEvaluation(loss, gradient - means * gradient[0])

    with blocks.map(partial(_build_objective, model, bases)).cache() as objectives:
        optimizer = LbfgsOptimizer(compute_loss_and_gradient, np.zeros_like(ridge))
        for max_steps in _SOLVER_STEP_SCHEDULE:
            moments = objectives.sum(partial(_compute_block_moments, adjust_intercept(optimizer.coefficients)))
            centered_squares = moments.squared_sums - 2 * means * moments.sums + means**2 * moments.sums[0]
            centered_sums = moments.sums - means * moments.sums[0]
            centered_sums[0] += ridge[0]
            hessian = BlockHessian(HessianMoments(centered_sums, centered_squares, moments.gram_matrices))
            hessian.invert(ridge)
            if optimizer.minimize(ridge, hessian.solve, max_steps, _SOLVER_TOLERANCE * optimizer.loss_value):
                break
    return _apply_coefficient_change(model, bases, adjust_intercept(optimizer.coefficients).astype(float))


def update_row_counts(
    model: AdditiveModel, previous_row_count: float, blocks: BlockCollection, *, config: GamConfig = DEFAULT_CONFIG
) -> AdditiveModel:
    """Return `model` with the rows of `blocks` added to its counts, and a coefficient for each newly supported bin."""
    *statistics, new_row_count = blocks.sum(partial(_count_block_rows, model))
    statistics_iterator = iter(statistics)
    row_count = previous_row_count + new_row_count
    bins = tuple(
        replace(feature_bins, class_counts=feature_bins.class_counts + next(statistics_iterator))
        for feature_bins in model.bins
    )
    interactions = [
        replace(term, row_counts=term.row_counts + next(statistics_iterator).reshape(term.row_counts.shape))
        for term in model.interactions
    ]
    sparse_terms = tuple(
        _update_column_statistics(term, next(statistics_iterator), previous_row_count, row_count)
        for term in model.sparse_terms
    )

    min_bin_size = min(config.min_support // 2, compute_min_support(row_count, config))
    main_effects = []
    for feature_index, (previous_bins, new_bins) in enumerate(zip(model.bins, bins, strict=True)):
        term = get_main_effect_or_default(model, feature_index, previous_row_count, config)
        term = _add_supported_cells(term, previous_bins, new_bins, min_bin_size)
        if len(term.row_counts) > 2 or feature_index in model.main_effects:
            main_effects.append(term)
    return AdditiveModel(bins, model.intercept, model.slopes, (*main_effects, *interactions), sparse_terms)


def get_main_effect_or_default(
    model: AdditiveModel, feature_index: int, row_count: float, config: GamConfig = DEFAULT_CONFIG
) -> BinnedTerm:
    """Return the main effect of `feature_index`, or else a term where all supported bins share a coefficient of 0."""
    if feature_index in model.main_effects:
        return model.main_effects[feature_index]
    bins = model.bins[feature_index]
    is_supported = bins.row_counts >= compute_min_support(row_count, config)
    is_supported[: bins.interval_count] = bool(bins.standard_deviation)
    is_supported[-1] &= not bins.has_pooled_levels
    coefficients = np.zeros((2, len(model.intercept)))
    return BinnedTerm((feature_index,), (np.where(is_supported, 0, 1),), coefficients, np.zeros(2))


def _count_block_rows(model: AdditiveModel, data: TrainingData) -> list[Any]:
    """Return each feature's class counts, each interaction's row counts, each text's moments, and the row count."""
    bin_indices = model.assign_bins(data.batch)
    statistics: list[Any] = [
        data.count_rows_by_class(bin_indices[index], bins.bin_count) for index, bins in enumerate(model.bins)
    ]
    statistics += [
        sum_by_index(term.compute_grid_indices(bin_indices), data.row_counts, term.row_counts.size)
        for term in model.interactions
    ]
    for matrix in data.batch.sparse_matrices:
        entry_counts = np.repeat(data.row_counts, np.diff(matrix.indptr))
        entries = round_significant(matrix.data)  # as in `build_sparse_linear_term`
        statistics.append(
            [np.bincount(matrix.indices, entry_counts * entries**power, matrix.shape[1]) for power in range(3)]
        )
    return [*statistics, data.row_counts.sum()]


def _add_supported_cells(
    term: BinnedTerm, previous_bins: FeatureBins, new_bins: FeatureBins, min_bin_size: int
) -> BinnedTerm:
    """Return `term` with the counts of `new_bins`, and a coefficient for each bin that reaches `min_bin_size` rows."""
    previous_bin_to_grid = term.bin_to_grid[0]
    unseen_cell_index = len(term.row_counts) - 1
    needs_coefficient = previous_bin_to_grid == unseen_cell_index
    if previous_bins.has_pooled_levels:
        needs_coefficient |= previous_bin_to_grid == previous_bin_to_grid[-1]
        needs_coefficient[-1] = False
    bin_row_counts = new_bins.row_counts
    added_bin_indices = np.flatnonzero(
        needs_coefficient & (bin_row_counts >= min_bin_size) & (bin_row_counts > previous_bins.row_counts)
    )
    bin_to_grid = np.where(
        previous_bin_to_grid == unseen_cell_index, unseen_cell_index + len(added_bin_indices), previous_bin_to_grid
    )
    bin_to_grid[added_bin_indices] = unseen_cell_index + np.arange(len(added_bin_indices))
    coefficients = term.coefficients[
        [*range(unseen_cell_index), *previous_bin_to_grid[added_bin_indices], unseen_cell_index]
    ]
    row_counts = sum_by_index(bin_to_grid, bin_row_counts, len(coefficients))
    return BinnedTerm(term.feature_indices, (bin_to_grid,), coefficients, row_counts)


def _update_column_statistics(
    term: SparseLinearTerm, new_moments: list[Floats], previous_row_count: float, row_count: float
) -> SparseLinearTerm:
    new_counts, new_sums, new_sums_of_squares = new_moments
    means = (term.means * previous_row_count + new_sums) / row_count
    mean_squares = (
        (term.standard_deviations**2 + term.means**2) * previous_row_count + new_sums_of_squares
    ) / row_count
    standard_deviations = np.sqrt(np.maximum(mean_squares - means**2, 0))
    return replace(term, row_counts=term.row_counts + new_counts, means=means, standard_deviations=standard_deviations)


def _build_change_basis(term: BinnedTerm) -> Floats:
    """Return a basis for changes to the coefficients of `term`, within which an interaction remains purified.

    The shape is (n_coefficients, n_directions). For a main effect, only the diagonal is returned.
    """
    if len(term.feature_indices) == 1:
        return np.append(np.ones(len(term.row_counts) - 1), 0)
    seen_row_counts = term.row_counts[term.seen_value_slices]
    directions = np.eye(seen_row_counts.size)
    if term.is_rule:
        directions = directions[:, -1:]
    basis = np.zeros((*term.row_counts.shape, directions.shape[1]))
    purified_directions, _ = purify_interactions(
        directions.reshape(1, *seen_row_counts.shape, -1), seen_row_counts[None]
    )
    basis[term.seen_value_slices] = purified_directions[0]
    return basis.reshape(term.row_counts.size, -1)


def _compute_prior_statistics(
    previous_model: AdditiveModel, model: AdditiveModel, bases: list[Floats], row_count: float, config: GamConfig
) -> Floats:
    """Return each column's mean and variance over the earlier rows, and its prior ridge, of shape (3, n_columns)."""
    intercept_statistics = np.array([[0], [1], [0]])
    slope_statistics = np.array([[0], [1], [1]]).repeat(len(model.slopes), axis=1)
    statistics = [intercept_statistics, slope_statistics]
    previous_interactions = iter(previous_model.interactions)
    for term, basis in zip(model.binned_terms, bases, strict=True):
        if len(term.feature_indices) == 1:
            bin_counts = previous_model.bins[term.feature_indices[0]].row_counts
            row_fractions = np.bincount(term.bin_to_grid[0], bin_counts, len(term.row_counts)) * basis / row_count
            # The prior variance is the term's mean squared coefficient per bin, smoothed by a prior sum of squares.
            sum_of_squares = np.square(term.coefficients).mean(axis=1).sum()
            variance = (sum_of_squares + config.refit_prior_sum_of_squares) / (np.count_nonzero(bin_counts) + 1)
            statistics.append(np.array([row_fractions, row_fractions, np.full(len(row_fractions), 1 / variance)]))
        else:
            row_fractions = next(previous_interactions).row_counts.ravel() / row_count
            statistics.append(np.array([row_fractions @ basis, row_fractions @ basis**2, np.ones(basis.shape[1])]))
    for previous_term, current_term in zip(previous_model.sparse_terms, model.sparse_terms, strict=True):
        typical_entry_magnitudes = (current_term.standard_deviations**2 + current_term.means**2) / (
            current_term.means + 1e-30
        )
        prior_ridge = np.abs(typical_entry_magnitudes) ** 2 + 1e-9
        statistics.append(np.array([previous_term.means, previous_term.standard_deviations**2, prior_ridge]))
    return np.hstack(statistics)


def _build_objective(model: AdditiveModel, bases: list[Floats], data: TrainingData) -> LogLossObjective:
    """Return the log loss on `data` as a function of the change in the coefficients."""
    batch = data.batch
    bin_indices = model.assign_bins(batch, model.used_feature_indices)
    standardized_columns = [
        model.center_feature(index, batch, bin_indices) / _get_feature_scale(model, index) for index in model.slopes
    ]
    one_hot_matrix = build_one_hot_matrix(
        [term.compute_grid_indices(bin_indices) for term in model.binned_terms],
        [term.row_counts.size for term in model.binned_terms],
        batch.row_count,
    )
    targets = data.soft_targets
    if targets is None:
        targets = encode_class_targets(data.class_indices, data.n_classes)
    return LogLossObjective(
        dense_design=np.array([np.ones(batch.row_count), *standardized_columns], np.float32).T,
        sparse_design=append_sparse_columns(one_hot_matrix, batch.sparse_matrices),
        basis=build_block_diagonal([*bases, *(np.ones(matrix.shape[1]) for matrix in batch.sparse_matrices)]),
        targets=targets,
        sample_weights=data.effective_weights.astype(np.float32)[:, None],
        offset=model.compute_scores(batch, bin_indices).astype(np.float32),
    )


def _get_feature_scale(model: AdditiveModel, feature_index: int) -> float:
    return model.bins[feature_index].standard_deviation or 1


def _compute_block_loss(coefficient_change: Reals, objective: LogLossObjective) -> list[Any]:
    loss, gradient, _ = objective.evaluate(coefficient_change)
    return [loss, gradient]


def _compute_block_moments(coefficient_change: Reals, objective: LogLossObjective) -> HessianMoments:
    _, probabilities = compute_softmax_loss(objective.compute_scores(coefficient_change), objective.targets)
    return objective.compute_moments(objective.compute_hessians(probabilities))


def _apply_coefficient_change(model: AdditiveModel, bases: list[Floats], coefficient_change: Floats) -> AdditiveModel:
    """Return `model` with `coefficient_change` added and its binned terms centered.

    `coefficient_change` is ordered: intercept, slopes, binned terms, sparse terms.
    """
    coefficient_counts = [1] * (1 + len(model.slopes))
    coefficient_counts += [basis.shape[-1] for basis in bases]
    coefficient_counts += [len(term.coefficients) for term in model.sparse_terms]
    term_changes = iter(np.split(coefficient_change, np.cumsum(coefficient_counts)))
    intercept = model.intercept + next(term_changes)[0]
    slopes = {
        index: slope + next(term_changes)[0] / _get_feature_scale(model, index) for index, slope in model.slopes.items()
    }
    binned_terms = []
    for term, basis in zip(model.binned_terms, bases, strict=True):
        cell_changes = basis @ next(term_changes) if basis.ndim == 2 else basis[:, None] * next(term_changes)
        coefficients = term.coefficients + cell_changes.reshape(term.coefficients.shape)
        centered_term, mean = replace(term, coefficients=coefficients).center()
        binned_terms.append(centered_term)
        intercept += mean
    sparse_terms = tuple(term.with_coefficients(term.coefficients + next(term_changes)) for term in model.sparse_terms)
    return AdditiveModel(model.bins, intercept, slopes, tuple(binned_terms), sparse_terms)
