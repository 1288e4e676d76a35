"""Compression: from a penalized fit to an `AdditiveModel` that is short enough to read.

Each interaction is purified (interaction_compression.py). Each feature's total main effect then becomes
zero, a slope, or a few merged bins (partition.py), whichever has the lowest

    loss increase + penalty × lines on the card

As in Optimal Brain Damage (LeCun et al., 1990), a change Δ of the scores increases the loss by Σ hessian × Δ² / 2.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rosenblatt.core.arrays import Floats, Integers, Mask, Reals, sum_by_index
from rosenblatt.gam.additive_model import AdditiveModel, BinnedTerm, build_sparse_linear_term
from rosenblatt.gam.bins import MIN_RARE_LEVEL_FRACTION, UNBOUNDED
from rosenblatt.gam.config import GamConfig
from rosenblatt.gam.context import GamContext
from rosenblatt.gam.histograms import BinLayout
from rosenblatt.gam.interaction_compression import compress_interactions, move_residuals_to_rules
from rosenblatt.gam.irls import GamFit
from rosenblatt.gam.partition import merge_adjacent_bins
from rosenblatt.gam.solver import sum_rows_by_index

_UNSEEN_BIN = -1
_MAX_DISCRETE_VALUE_COUNT = 4  # A card lists so few values of a feature as bins, and not as a slope.


@dataclass(frozen=True)
class _MainEffects:
    """The total main effect of every feature: a mean score per bin, and a slope within the bins."""

    layout: BinLayout
    values: Floats  # the mean score in each bin, (n_bins, n_outputs)
    hessians: Floats  # (n_bins, n_outputs)
    slopes: Floats  # per standard deviation, (n_features, n_outputs)
    row_hessians: Reals  # (n_rows, n_outputs)
    loss: float  # of the fit

    def compute_cross_losses(self, feature_mask: Mask) -> Floats:
        """Return each feature's share of the pairwise loss increase from dropping all features in `feature_mask`.

        The increase is quadratic in the dropped effects. Each product of two effects is split equally between their
        features.
        """
        if not feature_mask.any():
            return np.zeros(len(feature_mask))
        layout = self.layout
        deviations = layout.center_by_feature(self.values, self.hessians) * feature_mask[layout.feature_indices, None]
        total_deviation_sums = layout.compute_histograms(self.row_hessians * layout.sum_by_row(deviations))
        return layout.sum_by_feature(deviations * (total_deviation_sums - self.hessians * deviations)).sum(axis=1) / 2

    def compute_between_bin_losses(self, deviations: Floats) -> Floats:
        """Return each feature's loss increase from changing its bin scores by `deviations`."""
        return self.layout.sum_by_feature(self.hessians * deviations**2).sum(axis=1) / 2

    def compute_within_bin_losses(self, slope_changes: Floats) -> Floats:
        """Return each feature's loss increase from changing its within-bin slope by `slope_changes`."""
        return (self._sum_within_bin_squares() * slope_changes**2).sum(axis=1) / 2

    def fit_slopes(self) -> tuple[Floats, Floats]:
        """Return each feature's least-squares slope, and the loss increase from replacing its effect by that slope."""
        layout = self.layout
        is_interval = layout.is_interval[:, None]
        weights = self.hessians * is_interval
        centered_bin_means = layout.center_by_feature(layout.z_score_means[:, None], weights) * is_interval
        centered_effects = layout.center_by_feature(self.values, weights) * is_interval
        within_bin_squares = self._sum_within_bin_squares()
        between_bin_products = layout.sum_by_feature(weights * centered_bin_means * centered_effects)
        slopes = between_bin_products + within_bin_squares * self.slopes
        slopes /= layout.sum_by_feature(weights * centered_bin_means**2) + within_bin_squares + 1e-12
        nonlinear_effects = centered_effects - centered_bin_means * slopes[layout.feature_indices]
        between_bin_losses = self.compute_between_bin_losses(nonlinear_effects)
        return slopes, between_bin_losses + self.compute_within_bin_losses(self.slopes - slopes)

    def _sum_within_bin_squares(self) -> Floats:
        return self.layout.sum_by_feature(self.hessians * self.layout.z_score_variances[:, None])


class _MainEffectShapes(NamedTuple):
    is_merged_bin_start: Mask  # for each bin, whether its coefficient differs from the previous bin's
    has_slope: Mask  # for each feature
    slopes: Floats  # per standard deviation, and 0 without `has_slope`


def compress_fit(fit: GamFit, context: GamContext, *, should_prune: bool) -> AdditiveModel:
    """Return `fit` as an additive model.

    If `should_prune` is false, weak effects are kept, as for a table with too few rows to evaluate them.
    """
    config = context.config
    layout = context.layout
    line_penalty = min(config.max_card_line_penalty, config.card_line_penalty_fraction * -fit.log_evidence)
    # Where the model is confident the Hessian is near 0, yet a large change would still raise the loss.
    hessian_floor = config.hessian_floor_fraction * fit.hessians.sum(axis=0) / fit.sample_weights.sum()
    row_hessians = fit.hessians + hessian_floor * fit.sample_weights
    bin_hessians = layout.compute_histograms(row_hessians) + 1e-12

    bin_scores, fitted_slopes = _collect_main_effects(fit, layout)
    source_bins = _find_source_bins(bin_scores, bin_hessians, context)
    interactions, interaction_main_effects = compress_interactions(
        fit.terms, context, source_bins, row_hessians, line_penalty
    )
    linear_scores = layout.z_score_means[:, None] * fitted_slopes[layout.feature_indices]
    total_bin_scores = bin_scores + interaction_main_effects + linear_scores
    effects = _MainEffects(layout, total_bin_scores, bin_hessians, fitted_slopes, row_hessians, fit.loss)

    interacting_features = {index for term in interactions for index in term.feature_indices}
    is_supported = source_bins == layout.positions
    allows_slope = _mask_slope_features(context, interacting_features, should_prune=should_prune)
    shapes = _select_shapes(effects, context, is_supported, allows_slope, line_penalty, should_prune=should_prune)
    residual_bin_scores = effects.values - layout.z_score_means[:, None] * shapes.slopes[layout.feature_indices]
    main_effects, merged_bin_scores, mean_scores = _build_main_effects(
        replace(effects, values=residual_bin_scores), shapes.is_merged_bin_start, source_bins, interacting_features
    )
    if config.enable_residual_transfer and interactions:
        move_residuals_to_rules(
            interactions, residual_bin_scores - merged_bin_scores, bin_hessians, context, min_gain=line_penalty
        )

    centered_terms_and_means = [term.center() for term in interactions]
    intercept = fit.intercept + mean_scores + sum(mean for _, mean in centered_terms_and_means)
    centered_terms = [term for term, _ in centered_terms_and_means]
    interactions = sorted(centered_terms, key=lambda term: (term.is_rule, -term.sum_of_squares))
    bins = list(context.bins)
    slopes = {}
    for index in np.flatnonzero(shapes.has_slope).tolist():
        slopes[index] = shapes.slopes[index] / bins[index].standard_deviation
        if not context.constraints.should_clip:
            bins[index] = replace(bins[index], lower_bound=-UNBOUNDED, upper_bound=UNBOUNDED)
    sparse_terms = tuple(
        build_sparse_linear_term(term.grid_indices, term.contributions) for term in fit.terms if term.kind == "text"
    )
    return AdditiveModel(tuple(bins), intercept, slopes, (*main_effects, *interactions), sparse_terms)


def _collect_main_effects(fit: GamFit, layout: BinLayout) -> tuple[Floats, Floats]:
    """Return the summed scores per bin and the slope per feature of the single-feature terms in `fit`."""
    bin_scores = np.zeros((len(layout.row_counts), fit.output_count))
    slopes = np.zeros((len(layout.bin_counts), fit.output_count))
    for term in fit.terms:
        if len(term.feature_indices) != 1:
            continue
        if term.grid_indices is None:
            slopes[term.feature_indices[0]] = term.coefficients[0]
        else:
            bin_scores[layout.get_bin_slice(term.feature_indices[0])] += term.contributions
    return bin_scores, slopes


def _find_source_bins(bin_scores: Floats, hessians: Floats, context: GamContext) -> Integers:
    """Return each bin's source bin: the index, within its feature, of the bin that supplies its coefficient.

    A bin is its own source if it has `min_support` rows, or an effect that justifies a coefficient by AIC. A source
    of `_UNSEEN_BIN` selects the coefficient of unseen values.
    """
    layout = context.layout
    bin_row_counts = layout.row_counts
    gains = (hessians * layout.center_by_feature(bin_scores, hessians) ** 2).sum(axis=1) / 2
    is_supported = (bin_row_counts >= context.min_support) | ((gains > 1) & (bin_row_counts > 0))
    is_nonconstant = np.array([bool(bins.standard_deviation) for bins in context.bins], bool)
    is_supported = is_supported | (layout.is_interval & is_nonconstant[layout.feature_indices])
    source_bins = np.where(is_supported, layout.positions, _UNSEEN_BIN)
    for feature_index, bins in enumerate(context.bins):
        if bins.has_pooled_levels:  # The first level is the missing value, which is not pooled.
            level_source_bins = source_bins[layout.get_bin_slice(feature_index)][1:]
            level_source_bins[-1] = _UNSEEN_BIN
            is_rare = level_source_bins == _UNSEEN_BIN
            min_rare_level_row_count = max(context.min_support, MIN_RARE_LEVEL_FRACTION * bins.row_counts.sum())
            if bins.row_counts[1:] @ is_rare >= min_rare_level_row_count:
                level_source_bins[is_rare] = bins.bin_count - 1
    return source_bins


def _mask_slope_features(context: GamContext, interacting_features: set[int], *, should_prune: bool) -> Mask:
    """Mask the features whose effect may be a slope."""
    constraints = context.constraints
    layout = context.layout
    allows_slope = np.array([bool(bins.standard_deviation) for bins in context.bins], bool)
    if not constraints.should_clip:  # An unclipped slope would extrapolate to the outliers.
        allows_slope &= np.array([not bins.outlier_fraction for bins in context.bins], bool)
    elif should_prune:
        has_within_bin_variance = (
            sum_by_index(layout.feature_indices, layout.z_score_variances, len(context.bins)) > 1e-9
        )
        allows_slope &= has_within_bin_variance | (layout.interval_counts > _MAX_DISCRETE_VALUE_COUNT)
    # Only a step in the main effect can offset an interaction's step that violates a monotone constraint.
    allows_slope[list(constraints.stepwise_features | (interacting_features & constraints.monotone.keys()))] = False
    return allows_slope


def _select_shapes(
    effects: _MainEffects,
    context: GamContext,
    is_supported: Mask,
    allows_slope: Mask,
    line_penalty: float,
    *,
    should_prune: bool,
) -> _MainEffectShapes:
    """Select each feature's shape by penalized loss: no effect, a slope, or merged bins."""
    layout = context.layout
    config = context.config
    within_bin_losses = effects.compute_within_bin_losses(effects.slopes)
    centered_effects = layout.center_by_feature(effects.values, effects.hessians)
    removal_loss_increases = effects.compute_between_bin_losses(centered_effects) + within_bin_losses
    # The ridge divides an effect among k correlated features, each of which alone has only 1/k² of its loss.
    is_negligible = removal_loss_increases <= config.max_negligible_loss
    removal_loss_increases += np.abs(effects.compute_cross_losses(is_negligible))
    slopes, slope_loss_increases = effects.fit_slopes()
    slope_loss_increases[~allows_slope] = np.inf
    loss_threshold = line_penalty
    if should_prune and config.enable_effect_dropping:
        budget_threshold = _compute_loss_threshold(removal_loss_increases, slope_loss_increases, effects.loss, config)
        loss_threshold = max(line_penalty, budget_threshold)
    is_kept = removal_loss_increases > loss_threshold
    has_slope = is_kept & (slope_loss_increases <= loss_threshold)

    is_numeric = np.array([bool(bins.standard_deviation) for bins in context.bins], bool)
    binned_features = np.flatnonzero(is_kept & is_numeric & ~has_slope)
    segment_indices, merging_losses = merge_adjacent_bins(
        layout.stack_intervals(effects.values, binned_features),
        layout.stack_intervals(effects.hessians, binned_features),
        layout.stack_intervals(layout.row_counts, binned_features),
        max_segment_count=config.max_merged_bin_count,
        segment_penalties=line_penalty,
        min_support=context.min_support,
    )
    merging_costs = merging_losses + within_bin_losses[binned_features] + line_penalty * segment_indices[:, -1]
    has_slope[binned_features] = slope_loss_increases[binned_features] <= merging_costs

    is_merged_bin_start = is_supported & ~layout.is_interval & is_kept[layout.feature_indices]
    feature_positions, edge_indices = np.nonzero(np.diff(segment_indices) * ~has_slope[binned_features, None])
    is_merged_bin_start[layout.offsets[binned_features[feature_positions]] + edge_indices + 1] = True
    supported_bins = np.flatnonzero(is_supported)
    is_merged_bin_start[supported_bins[np.diff(layout.feature_indices[supported_bins], prepend=-1) > 0]] = True
    return _MainEffectShapes(is_merged_bin_start, has_slope, slopes * has_slope[:, None])


def _compute_loss_threshold(
    removal_loss_increases: Floats, slope_loss_increases: Floats, loss: float, config: GamConfig
) -> float:
    """Return the maximum loss increase at which a main effect is removed or replaced by a slope.

    The simplifications together may cost `max_dropped_loss_fraction` of what `loss` would be without main effects.
    """
    loss_budget = config.max_dropped_loss_fraction * (loss + removal_loss_increases.sum())
    is_slope_better = slope_loss_increases < removal_loss_increases
    sorted_loss_increases = np.sort(np.concatenate([removal_loss_increases, slope_loss_increases[is_slope_better]]))
    is_within_loss_budget = sorted_loss_increases.cumsum() <= loss_budget
    return min(config.max_negligible_loss, sorted_loss_increases[is_within_loss_budget].max(initial=0))


def _build_main_effects(
    effects: _MainEffects, is_merged_bin_start: Mask, source_bins: Integers, interacting_features: set[int]
) -> tuple[list[BinnedTerm], Floats, Floats]:
    """Return the centered main effects, each bin's uncentered coefficient, and the sum of the subtracted means.

    Merged bins share one coefficient, the Hessian-weighted mean of their scores. `is_merged_bin_start` masks the
    first bin of each merged run. The last coefficient of each feature is for unseen values.
    """
    layout = effects.layout
    bin_feature_indices = layout.feature_indices
    seen_cell_counts = np.bincount(bin_feature_indices[is_merged_bin_start], minlength=len(layout.bin_counts))
    cell_offsets = np.append(0, (seen_cell_counts + 1).cumsum())
    bin_cell_indices = is_merged_bin_start.cumsum() - 1 + bin_feature_indices
    unseen_cell_indices = cell_offsets[1:] - 1
    cell_indices = np.where(
        source_bins == _UNSEEN_BIN,
        unseen_cell_indices[bin_feature_indices],
        bin_cell_indices[layout.offsets[bin_feature_indices] + source_bins],
    )

    cell_count = cell_offsets[-1]
    coefficients = sum_rows_by_index(cell_indices, effects.values * effects.hessians, cell_count)
    coefficients /= sum_rows_by_index(cell_indices, effects.hessians, cell_count) + 1e-30
    merged_bin_scores = coefficients[cell_indices]
    seen_row_counts = (layout.row_counts * (source_bins != _UNSEEN_BIN))[:, None]
    means = layout.sum_by_feature(merged_bin_scores * seen_row_counts) / (
        layout.sum_by_feature(seen_row_counts) + 1e-30
    )
    coefficients -= means.repeat(seen_cell_counts + 1, axis=0)
    coefficients[unseen_cell_indices] = 0
    row_counts = sum_by_index(cell_indices, layout.row_counts, cell_count)

    # An interacting feature keeps even a constant main effect, which records the bins seen in training.
    terms = []
    for index in sorted(interacting_features.union(np.flatnonzero(seen_cell_counts > 1).tolist())):
        cell_slice = slice(cell_offsets[index], cell_offsets[index + 1])
        bin_to_grid = cell_indices[layout.get_bin_slice(index)] - cell_offsets[index]
        terms.append(BinnedTerm((index,), (bin_to_grid,), coefficients[cell_slice], row_counts[cell_slice]))
    return terms, merged_bin_scores, means.sum(axis=0)
