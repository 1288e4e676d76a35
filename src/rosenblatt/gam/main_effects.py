"""Main effects: a penalized shape function for each feature, fitted by penalized IRLS (irls.py).

A numeric feature has a slope and a curve. The curve is a P-spline of degree 0 with a first-order
difference penalty (Eilers and Marx, 1996), made orthogonal to the slope:

    f(x) = β × standardized x + Σₖ δₖ [x ≥ edgeₖ],    penalty = β² / 2σ²_slope + Σₖ δₖ² / 2wₖσ²_curve

The weight wₖ grows with the rows on each side of the edge, so a frequent value can differ from its neighbours.
Each category level, special value and missing value has a coefficient, as in a random effect.
"""

import math
from collections.abc import Container, Iterator
from copy import replace

import numpy as np

from rosenblatt.core.arrays import Floats
from rosenblatt.gam.bins import FeatureBins
from rosenblatt.gam.context import GamContext
from rosenblatt.gam.irls import GamFit
from rosenblatt.gam.solver import encode_class_targets
from rosenblatt.gam.terms import PenalizedTerm, rotate_to_orthogonal_basis
from rosenblatt.gam.text_terms import build_text_term


def fit_null_model(context: GamContext) -> GamFit:
    """Return the intercept-only fit, from which the other stages start."""
    targets = encode_class_targets(context.data.class_indices, context.data.n_classes)
    return GamFit.fit_intercept_only(targets, context.normalized_weights.astype(np.float32)[:, None], context.config)


def fit_main_effects(null_fit: GamFit, context: GamContext) -> GamFit:
    """Fit the main effect of every feature, and estimate the prior variances."""
    terms = build_main_effect_terms(context, curved_features=_select_curved_features(context))
    config = context.config
    prior_variance = min(config.initial_variance, config.max_variance / max(1, len(context.bins)))
    terms = [replace(term, prior_variance=prior_variance) for term in terms]
    if null_fit.design_effects is not None:
        terms = [replace(term, design_effect=null_fit.design_effects[term.feature_indices]) for term in terms]
    return null_fit.fit_terms(terms, max_variance_updates=config.max_solver_runs, on_step=context.on_step)


def fit_small_table(null_fit: GamFit, context: GamContext) -> GamFit:
    """Fit slopes, levels and text terms under fixed, weak priors, since a small table cannot estimate variances."""
    data = context.data
    config = context.config
    terms = build_main_effect_terms(context)
    terms += [
        build_text_term(matrix, data.class_indices, data.row_counts > 0, config.initial_text_variance, config)
        for matrix in data.batch.sparse_matrices
    ]
    terms = [replace(term, prior_variance=term.prior_variance * config.small_table_variance_factor) for term in terms]
    return null_fit.fit_terms(terms, max_solver_runs=config.max_solver_runs)


def build_main_effect_terms(context: GamContext, curved_features: Container[int] = ()) -> list[PenalizedTerm]:
    """Return the unfitted terms of every feature. Only `curved_features` get a curve."""
    return [
        replace(term, prior_variance=context.config.initial_variance)
        for feature_index in range(len(context.bins))
        for term in _iter_feature_terms(context, feature_index, has_curve=feature_index in curved_features)
    ]


def _select_curved_features(context: GamContext) -> set[int]:
    config = context.config
    if not config.enable_curves:
        return set()
    feature_indices = [index for index, bins in enumerate(context.bins) if bins.interval_count > 2]
    if len(feature_indices) > config.max_curve_count:
        feature_indices.sort(key=lambda index: -context.bins[index].excess_chi_square)
    return set(feature_indices[: config.max_curve_count]) - context.constraints.linear_features


def _iter_feature_terms(context: GamContext, feature_index: int, *, has_curve: bool) -> Iterator[PenalizedTerm]:
    bins = context.bins[feature_index]
    bin_indices = context.bin_indices[feature_index]
    layout = context.layout
    feature_indices = (feature_index,)
    if bins.standard_deviation:
        yield PenalizedTerm("slope", feature_indices, dense_column=layout.z_scores[feature_index])
        if has_curve:
            basis = _build_curve_basis(bins, layout.z_score_means[layout.get_bin_slice(feature_index)])
            yield PenalizedTerm("curve", feature_indices, grid_indices=bin_indices, basis=basis)

    occupied_bins = bins.row_counts.nonzero()[0]
    level_bins = occupied_bins[occupied_bins >= bins.interval_count]
    if len(occupied_bins) == 2 and len(level_bins):
        # A binary feature is a dense column, for which the solver has the exact Hessian.
        basis = np.where(np.arange(bins.bin_count) == level_bins[-1], math.sqrt(2), 0)[:, None]
        column = basis[:, 0].astype(np.float32).take(bin_indices)
        yield PenalizedTerm("slope", feature_indices, dense_column=column, grid_indices=bin_indices, basis=basis)
    elif len(occupied_bins) > 1 and len(level_bins):
        basis = np.ones(bins.bin_count) if bins.level_count else np.eye(bins.bin_count)[:, level_bins]
        yield PenalizedTerm("levels", feature_indices, grid_indices=bin_indices, basis=basis)


def _build_curve_basis(bins: FeatureBins, bin_means: Floats) -> Floats:
    """Return an orthogonal basis of step functions at the edges of `bins`, of shape (n_bins, n_columns).

    The constant component and the linear component in `bin_means` are projected out.
    """
    interval_count = bins.interval_count
    interval_row_counts = bins.row_counts[:interval_count]
    row_fractions = interval_row_counts / interval_row_counts.sum()
    interval_means = bin_means[:interval_count]
    edge_fractions = row_fractions[:-1] + row_fractions[1:]
    edge_weights = (1 / len(edge_fractions) + edge_fractions / edge_fractions.sum()) / 2
    step_basis = np.tri(interval_count, interval_count - 1, -1) * np.sqrt(edge_weights)
    step_basis -= row_fractions @ step_basis
    step_basis -= interval_means[:, None] * (
        (row_fractions * interval_means) @ step_basis / (row_fractions @ interval_means**2 + 1e-12)
    )
    rotated_basis = rotate_to_orthogonal_basis(step_basis, row_fractions)
    return np.concatenate([rotated_basis, np.zeros((bins.bin_count - interval_count, rotated_basis.shape[1]))])
