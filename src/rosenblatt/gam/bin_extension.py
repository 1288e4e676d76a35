"""Adding coefficients to a main effect in an update, beyond the training range or for a dropped feature.

A cell is one entry of a term's coefficient grid, shared by one or more bins. Cells are added only where Rao's score
test finds that the new rows' residuals differ among the new cells.
"""

import math
from dataclasses import replace

import numpy as np

from rosenblatt.core.arrays import Floats, Integers, sum_by_index
from rosenblatt.core.privacy import is_short_table
from rosenblatt.gam.additive_model import AdditiveModel, BinnedTerm, TrainingData
from rosenblatt.gam.bins import FeatureBins
from rosenblatt.gam.quantile_bins import compute_numeric_bins
from rosenblatt.gam.refit import get_main_effect_or_default
from rosenblatt.gam.solver import compute_softmax_loss, encode_class_targets, sum_rows_by_index

_MAX_NEW_CELL_COUNT = 8  # on each side of the range, or within it
_MIN_HESSIAN = 0.01  # Bounds the test statistic where the model is confident.
_MIN_GROUP_ROW_COUNT = 10
_INVERSE_SIGNIFICANCE_LEVEL = 100  # over all features
_NO_GROUP = -1


def extend_main_effects(
    model: AdditiveModel, data: TrainingData, previous_row_count: float, row_supports: Floats, min_rows: int
) -> AdditiveModel:
    """Return `model` with extra main-effect coefficients for the bins where its residuals on `data` are significant.

    Each new coefficient starts at its bins' current value, so scores are unchanged. `model` was fitted to
    `previous_row_count` rows. `row_supports` is the number of independent observations that each row counts as, and
    a value needs `min_rows` such observations to be stored unrounded.
    """
    targets = encode_class_targets(data.class_indices, data.n_classes)
    _, probabilities = compute_softmax_loss(model.compute_scores(data.batch), targets)
    weights = (data.effective_weights / data.effective_weights.mean() * data.row_counts.mean())[:, None]
    residuals = (targets - probabilities) * weights
    hessians = (probabilities * (1 - probabilities) + _MIN_HESSIAN) * weights
    for feature_index, values in enumerate(data.batch.columns):
        previous_bins = model.bins[feature_index]
        previous_term = get_main_effect_or_default(model, feature_index, previous_row_count)
        bins, source_bins = _extend_bins(previous_bins, values, row_supports, min_rows)
        term = _map_to_new_bins(previous_term, feature_index, source_bins)

        # The bins of one group get one new cell, and the remaining bins keep their cells.
        bin_groups = np.full(bins.bin_count, _NO_GROUP)
        was_dropped = feature_index not in model.slopes and len(term.row_counts) == 2 and not term.coefficients.any()
        if was_dropped:
            seen_bin_indices = np.flatnonzero(term.bin_to_grid[0] == 0)
            interval_groups = seen_bin_indices * _MAX_NEW_CELL_COUNT // bins.bin_count
            level_groups = _MAX_NEW_CELL_COUNT + seen_bin_indices
            bin_groups[seen_bin_indices] = np.where(
                seen_bin_indices < bins.interval_count, interval_groups, level_groups
            )
        if bins.bin_count > previous_bins.bin_count:
            outer_bins = np.flatnonzero(bins.row_counts[: bins.interval_count] == 0)
            bin_groups[outer_bins] = bins.bin_count * _MAX_NEW_CELL_COUNT + outer_bins
        if not _has_group_effect(bin_groups[bins.assign_bins(values)] + 1, residuals, hessians, len(model.bins)):
            continue

        other_terms = [
            _map_to_new_bins(other_term, feature_index, source_bins)
            for other_term in model.binned_terms
            if other_term.feature_indices != (feature_index,)
        ]
        all_bins = (*model.bins[:feature_index], bins, *model.bins[feature_index + 1 :])
        model = replace(model, bins=all_bins, binned_terms=(_split_cells(term, bins, bin_groups), *other_terms))
    return model


def _extend_bins(
    bins: FeatureBins, values: Floats, row_supports: Floats, min_rows: int
) -> tuple[FeatureBins, Integers]:
    """Return `bins` extended with edges for out-of-range `values`, and each resulting bin's source index in `bins`."""
    if not bins.standard_deviation:
        return bins, np.arange(bins.bin_count)
    is_in_interval = bins.assign_bins(values) < bins.interval_count
    lower_bound = min([bins.lower_bound, *bins.edges[:1]])
    upper_bound = max([bins.upper_bound, *bins.edges[-1:]])
    edges_by_side = []
    for is_out_of_range, bound in (
        (is_in_interval & (values < lower_bound), lower_bound),
        (is_in_interval & (values > upper_bound), upper_bound),
    ):
        new_edges = []
        outer_supports = row_supports[is_out_of_range]
        if not is_short_table(outer_supports):
            outer_bins = compute_numeric_bins(
                values[is_out_of_range],
                _MAX_NEW_CELL_COUNT,
                min_rows=min_rows,
                infer_special_values=False,
                row_supports=outer_supports,
            )
            new_edges = [bound, *outer_bins.edges] if outer_bins.standard_deviation else [bound]
        edges_by_side.append(np.setdiff1d(new_edges, bins.edges))
    lower_edges, upper_edges = edges_by_side
    insertion_indices = [0] * len(lower_edges) + [bins.interval_count] * len(upper_edges)
    outer_source_bins = [0] * len(lower_edges) + [bins.interval_count - 1] * len(upper_edges)
    source_bins = np.insert(np.arange(bins.bin_count), insertion_indices, outer_source_bins)
    class_counts = np.insert(bins.class_counts, insertion_indices, 0, axis=0)
    edges = np.concatenate([lower_edges, bins.edges, upper_edges])
    return replace(bins, edges=edges, class_counts=class_counts), source_bins


def _split_cells(term: BinnedTerm, bins: FeatureBins, bin_groups: Integers) -> BinnedTerm:
    """Return the main effect `term` with a separate coefficient for each group of bins in `bin_groups`.

    Each new coefficient is initialized to the current coefficient of its bins.
    """
    previous_bin_to_grid = term.bin_to_grid[0]
    unseen_cell_index = len(term.row_counts) - 1
    cell_keys = np.where(bin_groups == _NO_GROUP, previous_bin_to_grid, unseen_cell_index + 1 + bin_groups)
    unseen_key = cell_keys.max() + 1  # Unseen values keep the last cell.
    cell_keys = np.append(np.where(previous_bin_to_grid == unseen_cell_index, unseen_key, cell_keys), unseen_key)
    _, first_bin_indices, cell_indices = np.unique(cell_keys, return_index=True, return_inverse=True)
    coefficients = term.coefficients[np.append(previous_bin_to_grid, unseen_cell_index)[first_bin_indices]]
    row_counts = sum_by_index(cell_indices[:-1], bins.row_counts, len(coefficients))
    return BinnedTerm(term.feature_indices, (cell_indices[:-1],), coefficients, row_counts)


def _has_group_effect(group_indices: Integers, residuals: Floats, hessians: Floats, feature_count: int) -> bool:
    """Return whether `residuals` differ among `group_indices`, by a Bonferroni-corrected score test.

    Group 0 contains the rows whose bins get no new coefficient. The correction is for `feature_count` tests.
    """
    row_counts = sum_by_index(group_indices)
    is_tested = row_counts >= _MIN_GROUP_ROW_COUNT
    if not is_tested[1:].any():
        return False
    residual_sums = sum_rows_by_index(group_indices, residuals, len(row_counts))[is_tested]
    hessian_sums = sum_rows_by_index(group_indices, hessians, len(row_counts))[is_tested]
    if is_tested.sum() > 1:  # The intercept fits the effect that all groups have in common.
        residual_sums = residual_sums - hessian_sums * residual_sums.sum(axis=0) / hessian_sums.sum(axis=0)
    degrees_of_freedom = residual_sums.size
    log_inverse_significance = math.log(_INVERSE_SIGNIFICANCE_LEVEL * feature_count)
    critical_value = (
        degrees_of_freedom + 2 * math.sqrt(degrees_of_freedom * log_inverse_significance) + log_inverse_significance
    )
    return bool((residual_sums**2 / hessian_sums).sum() > critical_value)


def _map_to_new_bins(term: BinnedTerm, feature_index: int, source_bins: Integers) -> BinnedTerm:
    """Return `term` re-indexed for the extended bins of feature `feature_index`.

    New bin i has the same coefficients as the previous bin `source_bins[i]`.
    """
    bin_to_grid = tuple(
        axis_bin_to_grid[source_bins] if index == feature_index else axis_bin_to_grid
        for index, axis_bin_to_grid in zip(term.feature_indices, term.bin_to_grid, strict=True)
    )
    return replace(term, bin_to_grid=bin_to_grid)
