"""Main effects, step functions, design effects and text terms, on planted effects."""

import numpy as np
import pytest
from scipy import sparse, special

from rosenblatt.gam.design_effects import apply_design_effects, estimate_design_effects
from rosenblatt.gam.main_effects import fit_main_effects, fit_null_model
from rosenblatt.gam.step_functions import select_step_functions
from rosenblatt.gam.text_terms import fit_text_terms


def fit_additive_terms(context):
    return fit_main_effects(fit_null_model(context), context)


def list_term_kinds(fit, feature_index):
    return [term.kind for term in fit.terms if term.feature_indices == (feature_index,)]


def test_main_effects_recover_a_curve_a_slope_and_levels(random, sample_labels, build_context):
    curved, linear = random.uniform(-3, 3, (2, 6000))
    levels = random.integers(4, size=6000)
    log_odds = 1.5 * np.cos(curved) + 0.4 * linear + np.array([-1, 1, 0, 0.5])[levels]
    fit = fit_additive_terms(build_context([curved, linear, levels], sample_labels(log_odds)))
    assert np.abs(special.expit(fit.scores[:, 0]) - special.expit(log_odds)).mean() < 0.03


def test_step_function_replaces_the_curve_at_a_planted_threshold(random, sample_labels, build_context):
    x = random.integers(20, size=4000).astype(float)
    context = build_context([x], sample_labels(np.where(x >= 12, 1.5, -1.5)))
    fit = select_step_functions(fit_additive_terms(context), context)
    assert list_term_kinds(fit, 0) == ["steps"]
    np.testing.assert_allclose(fit.scores[:, 0], np.where(x >= 12, 1.5, -1.5), atol=0.2)


@pytest.mark.parametrize("effect", [np.zeros_like, np.positive, np.sin, np.abs])
def test_step_function_does_not_replace_a_continuous_effect(random, sample_labels, build_context, effect):
    x = random.uniform(-3, 3, 4000)
    context = build_context([x], sample_labels(effect(x) - effect(x).mean()))
    assert list_term_kinds(select_step_functions(fit_additive_terms(context), context), 0) == ["slope", "curve"]


def test_step_function_keeps_the_missing_value_effect_and_the_other_curves(random, sample_labels, build_context):
    stepped = np.where(random.random(5000) < 0.2, np.nan, random.integers(12, size=5000))
    curved = random.uniform(-3, 3, 5000)
    log_odds = np.sin(curved) + np.select([stepped < 4, stepped < 9, stepped >= 9], [-1.5, 1.5, -0.5], 0.7)
    context = build_context([curved, stepped], sample_labels(log_odds))
    fit = select_step_functions(fit_additive_terms(context), context)
    assert sorted(list_term_kinds(fit, 0)) == ["curve", "slope"]
    assert sorted(list_term_kinds(fit, 1)) == ["levels", "steps"]
    assert np.abs(special.expit(fit.scores[:, 0]) - special.expit(log_odds)).mean() < 0.03


def compute_sandwich_ratio(bin_indices, residuals, weights, cluster_ids):
    """Return Σ_clusters (Σᵢ xᵢrᵢ)² / Σᵢ (xᵢrᵢ)², summed over centered bin indicators and outputs."""
    indicators = np.eye(bin_indices.max() + 1)[bin_indices]
    centered = indicators - np.average(indicators, axis=0, weights=weights)
    products = centered[:, :, None] * residuals[:, None]
    clustered_variance = sum(np.sum(products[cluster_ids == cluster].sum(axis=0) ** 2) for cluster in set(cluster_ids))
    return clustered_variance / np.sum(products**2)


@pytest.mark.parametrize("output_count", [1, 3])
@pytest.mark.parametrize("noise_scale", [0, 1])
def test_cluster_effects_match_the_dense_sandwich_formula(random, output_count, noise_scale):
    cluster_ids = np.concatenate([random.integers(40, size=250), 100 + np.arange(50)])  # with 50 singletons
    cluster_levels = random.integers(4, size=150)[cluster_ids]
    independent_levels = random.integers(3, size=300)
    mixed_levels = np.where(random.random(300) < 0.7, cluster_levels, independent_levels)
    bin_indices = [cluster_levels, independent_levels, mixed_levels]
    weights = random.uniform(0.5, 1.5, 300)
    cluster_residuals = random.normal(size=(150, output_count))[cluster_ids]
    residuals = weights[:, None] * (cluster_residuals + noise_scale * random.normal(size=(300, output_count)))

    _, cluster_effects = estimate_design_effects(bin_indices, residuals, weights, [cluster_ids])
    ratios, max_ratios = (
        [compute_sandwich_ratio(indices, values, weights, cluster_ids) for indices in bin_indices]
        for values in (residuals, weights[:, None])
    )
    np.testing.assert_allclose(cluster_effects, np.minimum(ratios, max_ratios).clip(min=1))
    assert cluster_effects[0] > 2


def test_weighting_effect_matches_kish_formula(random):
    weights = random.lognormal(size=1000)
    weights /= weights.mean()
    residuals = (weights * random.choice([-0.5, 0.5], 1000))[:, None]
    weighting_effect, _ = estimate_design_effects([], residuals, weights, [])
    assert weighting_effect == pytest.approx(1000 * np.sum(weights**2) / weights.sum() ** 2)


def test_design_effects_divide_the_sample_size_by_the_number_of_copies(random, sample_labels, build_context):
    columns = random.normal(size=(2, 300))
    y = sample_labels(columns[0])
    context = build_context(columns.repeat(5, axis=1), y.repeat(5), group_ids=np.arange(300).repeat(5))
    fit = apply_design_effects(fit_null_model(context), context)
    assert fit.sample_weights.sum() == pytest.approx(300, rel=0.01)
    np.testing.assert_allclose(fit.design_effects, 1, rtol=0.01)


def test_text_term_gives_planted_tokens_the_extreme_coefficients(random, sample_labels, build_context):
    tokens = (random.random((1500, 100)) < 0.1).astype(float)
    y = sample_labels(3 * tokens[:, 7] - 3 * tokens[:, 42])
    context = build_context([], y, sparse_matrices=[sparse.csr_array(tokens)])
    (term,) = fit_text_terms(fit_null_model(context), context).terms
    coefficients = term.contributions[:, 0]
    assert (coefficients.argmax(), coefficients.argmin()) == (7, 42)
    assert np.abs(np.delete(coefficients, [7, 42])).max() < 1
