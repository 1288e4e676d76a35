"""Step functions in place of smooth effects, where the labels change at a few thresholds.

A curve that must fit a discontinuity has a weak ridge, so it is noisy where it should be flat. Fisher's
optimal partition (partition.py) of each feature's working response proposes a step function, which
replaces the slope and the curve if it has more Laplace evidence.
"""

import math
from copy import replace

import numpy as np

from rosenblatt.core.arrays import Floats, Integers
from rosenblatt.gam.context import GamContext
from rosenblatt.gam.irls import GamFit
from rosenblatt.gam.partition import merge_adjacent_bins
from rosenblatt.gam.solver import sum_rows_by_index
from rosenblatt.gam.terms import PenalizedTerm


def select_step_functions(fit: GamFit, context: GamContext) -> GamFit:
    """Return `fit` refitted with the proposed step functions if that increases its evidence, or else `fit`."""
    curves = [term for term in fit.terms if term.kind == "curve"]
    if not context.config.enable_step_functions or not curves:
        return fit
    step_functions = _propose_step_functions(fit, curves, context)
    if not step_functions:
        return fit
    replaced_features = {term.feature_indices for term in step_functions}
    kept_terms = [term for term in fit.terms if term.feature_indices not in replaced_features or term.kind == "levels"]
    candidate_fit = fit.fit_terms(kept_terms + step_functions, max_variance_updates=1, on_step=context.on_step)
    return candidate_fit if candidate_fit.log_evidence > fit.log_evidence else fit


def _propose_step_functions(fit: GamFit, curves: list[PenalizedTerm], context: GamContext) -> list[PenalizedTerm]:
    """Return the step functions that have more evidence than `curves` and their slopes, to second order."""
    config = context.config
    layout = context.layout
    feature_indices = np.array([curve.feature_indices[0] for curve in curves])
    slope_terms = {term.feature_indices: term for term in fit.terms if term.kind == "slope"}
    bin_effects = np.zeros((len(layout.row_counts), fit.output_count))
    occam_penalties = np.zeros(len(curves))
    for index, curve in enumerate(curves):
        slope_term = slope_terms[curve.feature_indices]
        bin_slice = layout.get_bin_slice(feature_indices[index])
        bin_effects[bin_slice] = curve.contributions + layout.z_score_means[bin_slice, None] * slope_term.coefficients
        occam_penalties[index] = curve.occam_penalty + slope_term.occam_penalty

    design_effects = np.array([curve.design_effect for curve in curves])[:, None, None]
    residuals, hessians = (
        layout.stack_intervals(layout.compute_histograms(values), feature_indices) / design_effects
        for values in (fit.residuals, fit.hessians)
    )
    newton_steps = residuals / (hessians + 1e-9)
    smooth_effects = layout.stack_intervals(bin_effects, feature_indices)
    # An edge is penalized for its position and for its coefficients.
    position_penalties = np.log(layout.interval_counts[feature_indices])
    edge_penalties = position_penalties + np.log1p(config.initial_variance * hessians.sum(axis=1)).sum(axis=1) / 2
    segment_indices, step_losses = merge_adjacent_bins(
        smooth_effects + newton_steps,
        hessians,
        layout.stack_intervals(layout.row_counts, feature_indices),
        max_segment_count=config.max_merged_bin_count,
        segment_penalties=edge_penalties,
        min_support=context.min_support,
    )
    edge_counts = segment_indices[:, -1]
    # The more features there are, the more likely it is that one has a step by chance.
    feature_selection_penalty = math.log(len(context.bins)) + config.max_negligible_loss
    step_costs = step_losses + edge_penalties * edge_counts + feature_selection_penalty
    smooth_costs = (residuals * newton_steps).sum(axis=(1, 2)) / 2 + occam_penalties
    return [
        replace(
            _build_step_function(
                curves[index], segment_indices[index], smooth_effects[index], hessians[index], context
            ),
            selection_penalty=position_penalties[index] * edge_counts[index],
        )
        for index in np.flatnonzero((edge_counts > 0) & (step_costs < smooth_costs))
    ]


def _build_step_function(
    curve: PenalizedTerm, segment_indices: Integers, smooth_effect: Floats, hessians: Floats, context: GamContext
) -> PenalizedTerm:
    """Return a term that replaces `curve`, with one coefficient per segment in `segment_indices`.

    Each coefficient is initialized to the mean of `smooth_effect` over its segment, weighted by `hessians`.
    """
    bins = context.bins[curve.feature_indices[0]]
    segment_count = segment_indices[-1] + 1
    basis = np.zeros((bins.bin_count, segment_count))
    basis[np.arange(bins.interval_count), segment_indices[: bins.interval_count]] = 1
    segment_hessians = sum_rows_by_index(segment_indices, hessians, segment_count) + 1e-9
    coefficients = sum_rows_by_index(segment_indices, smooth_effect * hessians, segment_count) / segment_hessians
    prior_variance = float(coefficients.var(axis=0).mean()) + context.config.initial_variance
    return replace(curve, kind="steps", basis=basis, coefficients=coefficients, prior_variance=prior_variance)
