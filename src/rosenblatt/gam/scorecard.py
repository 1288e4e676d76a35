"""A credit scorecard: a few merged bins for each feature, each with an integer number of points.

As in credit practice, a feature's points follow its own weight of evidence (WoE), the log odds of a
bin minus the overall log odds. A bin with a higher event rate never scores better than one with a
lower rate, and only a bin with a rate above the overall rate loses points. The fitted model is
projected onto these constraints by non-negative least squares, so that correlated features compensate
for a constrained one. A feature that is left with no points is dropped.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from rosenblatt.core.arrays import Floats, Integers, sum_by_index
from rosenblatt.gam.additive_model import AdditiveModel, BinnedTerm, PointsScale, TrainingData
from rosenblatt.gam.batched_logistic import compute_sigmoid
from rosenblatt.gam.bins import FeatureBins
from rosenblatt.gam.partition import merge_adjacent_bins
from rosenblatt.gam.solver import build_one_hot_matrix
from rosenblatt.utils.validation import check_option, is_finite_number

_MAX_MERGED_BIN_COUNT = 8
_MIN_BIN_ROW_FRACTION = 0.01  # of the rows, in a merged bin of a numeric feature
_LEVEL_LOG_ODDS_RESOLUTION = 0.02  # Levels whose log odds round to the same multiple are merged first, for speed.
_MIN_HESSIAN = 0.01  # Where the model is certain, a large change of score would still raise the loss.
_CENTERING_WEIGHT = 1000  # of the least-squares rows that constrain each feature's mean log odds to 0


def validate_scorecard_option(option: Any) -> tuple[float, float, float]:
    """Validate the `scorecard` option, and return its points, odds and points to double the odds."""
    is_valid = isinstance(option, tuple | list) and len(option) == 3 and all(map(is_finite_number, option))
    expected = "a score, its odds, and the points (1 to 10,000) that double them, such as 600, 50, 20"
    is_valid = is_valid and abs(option[0]) <= 1e9 and option[1] > 0 and 1 <= option[2] <= 10_000
    check_option("scorecard", option, is_valid, expected)
    return float(option[0]), float(option[1]), float(option[2])


def build_credit_scorecard(
    model: AdditiveModel,
    base_points: float,
    base_odds: float,
    points_to_double: float,
    data: TrainingData | None = None,
) -> AdditiveModel:
    """Return the main effects of `model` as a scorecard.

    A total of `base_points` has `base_odds` against class 1, and each further `points_to_double`
    doubles them. `data` is a sample of rows, which shows how the features are correlated. Event
    rates come from the bins, which count all of the model's training rows.
    """
    scale_factor = -math.log(2) / points_to_double
    scale = PointsScale(-math.log(base_odds) - scale_factor * base_points, scale_factor)
    merged_terms = tuple(_limit_bin_count(term, model.bins[index]) for index, term in model.main_effects.items())
    projected_model = _project_onto_woe(AdditiveModel(model.bins, model.intercept, {}, merged_terms), data)
    rounded_terms = (
        _round_points(term, model.bins[term.feature_indices[0]], scale_factor) for term in projected_model.binned_terms
    )
    point_terms = tuple(term for term in rounded_terms if term.coefficients.any())
    return AdditiveModel(
        model.bins, scale.to_points(projected_model.intercept).astype(float), {}, point_terms, (), scale
    )


def _limit_bin_count(term: BinnedTerm, bins: FeatureBins) -> BinnedTerm:
    """Return `term` with at most `_MAX_MERGED_BIN_COUNT` merged bins.

    Intervals are merged with adjacent intervals, and levels or special values with those of similar risk.
    """
    cell_indices = term.bin_to_grid[0]
    interval_count = bins.interval_count
    log_odds = term.coefficients[cell_indices, 0]
    is_seen_in_training = cell_indices < len(term.row_counts) - 1
    hessians = _compute_bin_hessians(bins)

    def partition_bins(
        bin_indices: Integers, group_indices: Integers, max_count: int, min_row_count: float
    ) -> Integers:
        """Return the merged index of each of `bin_indices`. Bins with equal `group_indices` are always merged."""
        if not len(bin_indices):
            return bin_indices
        weights = sum_by_index(group_indices, hessians[bin_indices])
        means = sum_by_index(group_indices, (hessians * log_odds)[bin_indices]) / weights
        row_counts = sum_by_index(group_indices, bins.row_counts[bin_indices]) + 1e-3
        (merged_group_indices,), _ = merge_adjacent_bins(
            means[None, :, None],
            weights[None, :, None],
            row_counts[None],
            max_segment_count=max_count,
            segment_penalties=1e-9,
            min_support=min_row_count,
        )
        return np.asarray(merged_group_indices[group_indices])

    interval_bins = np.flatnonzero(is_seen_in_training[:interval_count])
    level_bins = interval_count + np.flatnonzero(is_seen_in_training[interval_count:])
    level_groups = np.unique(np.rint(log_odds[level_bins] / _LEVEL_LOG_ODDS_RESOLUTION), return_inverse=True)[1]
    max_merged_level_count = _MAX_MERGED_BIN_COUNT // 2 if len(interval_bins) else _MAX_MERGED_BIN_COUNT
    merged_level_indices = partition_bins(level_bins, level_groups, max_merged_level_count, min_row_count=1e-4)
    interval_groups = np.cumsum(np.diff(cell_indices[interval_bins], prepend=-1) != 0) - 1
    min_row_count = math.ceil(_MIN_BIN_ROW_FRACTION * bins.row_counts.sum())
    merged_bin_indices = np.zeros(bins.bin_count, np.intp)
    merged_bin_indices[interval_bins] = partition_bins(
        interval_bins, interval_groups, _MAX_MERGED_BIN_COUNT - len(set(merged_level_indices)), min_row_count
    )
    merged_bin_indices[level_bins] = _MAX_MERGED_BIN_COUNT + merged_level_indices
    return _merge_bins(term, bins, merged_bin_indices)


def _merge_woe_violations(term: BinnedTerm, bins: FeatureBins) -> BinnedTerm:
    """Merge adjacent intervals until each step in log odds has the sign of the step in event rate.

    The order of event rates then implies any monotone constraint that `term` satisfies.
    """
    while True:
        cell_indices = term.bin_to_grid[0]
        interval_cell_indices = np.unique(cell_indices[: bins.interval_count])
        interval_cell_indices = interval_cell_indices[interval_cell_indices < len(term.row_counts) - 1]
        rate_steps = np.diff(_compute_excess_rates(term, bins)[interval_cell_indices])
        log_odds_steps = np.diff(term.coefficients[interval_cell_indices, 0])
        violates_woe_order = (rate_steps * log_odds_steps < 0) | (np.abs(log_odds_steps) < 1e-9)
        if not violates_woe_order.any():
            return term
        index = violates_woe_order.argmax()
        term = _merge_bins(
            term,
            bins,
            np.where(cell_indices == interval_cell_indices[index + 1], interval_cell_indices[index], cell_indices),
        )


def _project_onto_woe(model: AdditiveModel, data: TrainingData | None) -> AdditiveModel:
    """Project `model` onto each feature's WoE constraints, minimizing the second-order increase in log loss."""
    from scipy.linalg import block_diag
    from scipy.optimize import nnls

    if not model.binned_terms:
        return model
    bases = []
    for index, term in model.main_effects.items():
        pooled_term = _merge_woe_violations(term, model.bins[index])
        pooled_cell_indices = np.full(len(term.row_counts), len(pooled_term.row_counts) - 1)
        pooled_cell_indices[term.bin_to_grid[0]] = pooled_term.bin_to_grid[0]
        bases.append(_build_woe_basis(pooled_term, model.bins[index])[pooled_cell_indices])
    basis_matrix = block_diag(*bases)
    log_odds = np.concatenate([term.coefficients[:, 0] for term in model.binned_terms])
    means, covariance = _estimate_indicator_moments(model, data)
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    covariance_root = np.sqrt(eigenvalues.clip(0))[:, None] * eigenvectors.T
    projected_log_odds = np.zeros_like(log_odds)
    if basis_matrix.size:
        centering_rows = _CENTERING_WEIGHT * block_diag(
            *(term.row_counts / term.row_counts.sum() for term in model.binned_terms)
        )
        design_matrix = np.vstack([covariance_root, centering_rows]) @ basis_matrix
        target = np.append(covariance_root @ log_odds, np.zeros(len(centering_rows)))
        projected_log_odds = basis_matrix @ nnls(design_matrix, target, maxiter=100 * basis_matrix.shape[1])[0]
    log_odds_by_term = np.split(
        projected_log_odds[:, None], np.cumsum([len(term.row_counts) for term in model.binned_terms])[:-1]
    )
    terms = tuple(
        replace(term, coefficients=values) for term, values in zip(model.binned_terms, log_odds_by_term, strict=True)
    )
    return replace(model, intercept=model.intercept + means @ (log_odds - projected_log_odds), binned_terms=terms)


def _build_woe_basis(term: BinnedTerm, bins: FeatureBins) -> Floats:
    """Return a basis, (n_merged_bins, n_columns), whose non-negative combinations satisfy the WoE constraints.

    A column is 1 on the k highest-risk bins, or -1 on the k lowest-risk bins, for some k. Bins with equal event
    rates are ordered by their fitted log odds.
    """
    excess_rates = _compute_excess_rates(term, bins)
    log_odds = term.coefficients[:, 0]
    ranks = np.lexsort([log_odds, excess_rates]).argsort()
    signs = np.sign(np.where(excess_rates == 0, log_odds, excess_rates))
    is_in_risk_tail = signs * (ranks[:, None] - ranks) >= 0
    return np.asarray((signs * is_in_risk_tail)[:, signs != 0])


def _estimate_indicator_moments(model: AdditiveModel, data: TrainingData | None) -> tuple[Floats, Floats]:
    """Return the Hessian-weighted mean and covariance of the indicators of every merged bin in `model`.

    The estimate from `data` is smoothed with one pseudo-row per merged bin, under which the features are
    independent.
    """
    from scipy.linalg import block_diag

    row_fractions = [term.row_counts / term.row_counts.sum() for term in model.binned_terms]
    means = np.concatenate(row_fractions)
    second_moments = np.outer(means, means) + block_diag(
        *(np.diag(term_fractions) - np.outer(term_fractions, term_fractions) for term_fractions in row_fractions)
    )
    if data is not None:
        bin_indices = model.assign_bins(data.batch, model.used_feature_indices)
        probabilities = compute_sigmoid(model.compute_scores(data.batch, bin_indices)[:, 0])
        weights = data.effective_weights * (probabilities * (1 - probabilities) + _MIN_HESSIAN)
        weights *= data.row_counts.sum() / weights.sum()
        cell_indices = [term.compute_grid_indices(bin_indices) for term in model.binned_terms]
        indicators = build_one_hot_matrix(
            cell_indices, [len(term.row_counts) for term in model.binned_terms], data.batch.row_count
        )
        pseudo_row_count = len(means)
        row_count = weights.sum() + pseudo_row_count
        data_second_moments = (indicators.T @ indicators.multiply(weights[:, None])).toarray()
        second_moments = (data_second_moments + pseudo_row_count * second_moments) / row_count
        means = (weights @ indicators + pseudo_row_count * means) / row_count
    return means, second_moments - np.outer(means, means)


def _round_points(term: BinnedTerm, bins: FeatureBins, scale_factor: float) -> BinnedTerm:
    """Convert the log odds of `term` to integer points, and merge adjacent intervals or levels with equal points."""
    term = replace(term, coefficients=np.rint(term.coefficients / scale_factor))
    points = term.coefficients[term.bin_to_grid[0], 0]
    merged_interval_indices = np.cumsum(np.diff(points[: bins.interval_count], prepend=np.inf) != 0)
    merged_level_indices = np.unique(-points[bins.interval_count :], return_inverse=True)[1]
    merged_term = _merge_bins(
        term, bins, np.concatenate([merged_interval_indices, bins.bin_count + merged_level_indices])
    )
    return replace(merged_term, coefficients=np.rint(merged_term.coefficients) + 0.0)


def _merge_bins(term: BinnedTerm, bins: FeatureBins, merged_bin_indices: Integers) -> BinnedTerm:
    """Return `term` with one coefficient per distinct value of `merged_bin_indices`, and a last for unseen values."""
    is_seen_in_training = term.bin_to_grid[0] < len(term.row_counts) - 1
    distinct_merged_indices, cell_indices = np.unique(merged_bin_indices[is_seen_in_training], return_inverse=True)
    bin_to_grid = np.full(bins.bin_count, len(distinct_merged_indices))
    bin_to_grid[is_seen_in_training] = cell_indices
    weights = _compute_bin_hessians(bins)[is_seen_in_training]
    bin_values = term.coefficients[term.bin_to_grid[0][is_seen_in_training], 0]
    means = sum_by_index(cell_indices, weights * bin_values) / sum_by_index(cell_indices, weights)
    return BinnedTerm(
        term.feature_indices,
        (bin_to_grid,),
        np.append(means, 0)[:, None],
        sum_by_index(bin_to_grid, bins.row_counts, len(distinct_merged_indices) + 1),
    )


def _compute_bin_hessians(bins: FeatureBins) -> Floats:
    return np.asarray((bins.class_counts + 0.5).prod(axis=1) / (bins.row_counts + 1))


def _compute_excess_rates(term: BinnedTerm, bins: FeatureBins) -> Floats:
    """Return each merged bin's event rate minus the overall rate, which has the same sign and order as its WoE.

    The result is 0 for a merged bin with no rows, and in the last entry, which is for unseen values.
    """
    overall_rate = bins.class_counts[:, 1].sum() / bins.row_counts.sum()
    event_counts = sum_by_index(term.bin_to_grid[0], bins.class_counts[:, 1], len(term.row_counts))
    event_rates = np.divide(
        event_counts, term.row_counts, out=np.full(len(term.row_counts), overall_rate), where=term.row_counts > 0
    )
    event_rates[-1] = overall_rate
    return np.asarray(event_rates - overall_rate)
