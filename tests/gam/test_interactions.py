"""Screening, selection and boosting of interactions, on planted effects."""

import numpy as np
import pytest
from scipy import integrate, special, stats

from rosenblatt.gam.additive_model import FeatureBatch
from rosenblatt.gam.boosting import _select_by_matching_pursuit, boost_rules
from rosenblatt.gam.compression import compress_fit
from rosenblatt.gam.interactions import build_split_catalog, select_interactions
from rosenblatt.gam.main_effects import fit_main_effects, fit_null_model
from rosenblatt.gam.screening import compute_log_bayes_factors, select_significant_terms


def prepare_screening(context):
    main_effects = fit_main_effects(fit_null_model(context), context)
    return main_effects, build_split_catalog(main_effects, context)


def screen_interactions(context, max_count):
    main_effects, catalog = prepare_screening(context)
    return select_significant_terms(main_effects, context, catalog, max_count)


def fit_interactions(context):
    main_effects, catalog = prepare_screening(context)
    return select_interactions(main_effects, context, catalog)


def fit_before_and_after_boosting(context):
    main_effects, catalog = prepare_screening(context)
    fit = select_interactions(main_effects, context, catalog)
    null_loss = fit_null_model(context).loss
    return fit, boost_rules(fit, context, catalog, main_effects_loss=main_effects.loss, null_loss=null_loss)


def list_interacting_features(fit):
    return [tuple(sorted(term.feature_indices)) for term in fit.terms if term.is_interaction]


def compute_test_loss(fit, context, columns, y):
    model = compress_fit(fit, context, should_prune=True)
    scores = model.compute_scores(FeatureBatch(len(y), list(columns)))[:, 0]
    return np.mean(np.logaddexp(0, scores) - y * scores)


@pytest.mark.parametrize(("residual_sum", "hessian_sum", "variance"), [(0, 5, 1), (60, 1000, 0.25), (-200, 4000, 16)])
def test_score_test_matches_the_integral_of_a_quadratic_likelihood_for_a_small_step(
    residual_sum, hessian_sum, variance
):
    grid = np.linspace(-5, 5, 4001)
    likelihood_ratios = np.exp(residual_sum * grid - hessian_sum * grid**2 / 2)
    expected = np.log(integrate.trapezoid(likelihood_ratios * stats.norm.pdf(grid, scale=np.sqrt(variance)), grid))
    assert compute_log_bayes_factors(residual_sum, hessian_sum, variance) == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize(("event_count", "expected_count"), [(3, 0.1), (20, 4)])
def test_score_test_matches_the_poisson_likelihood_ratio_for_rare_events(event_count, expected_count):
    variance = 1e8
    log_ratio = stats.poisson.logpmf(event_count, event_count) - stats.poisson.logpmf(event_count, expected_count)
    occam_penalty = np.log1p(variance * expected_count) / 2
    log_bayes_factor = compute_log_bayes_factors(event_count - expected_count, expected_count, variance)
    assert log_bayes_factor == pytest.approx(log_ratio - occam_penalty, abs=1e-4)


def test_screening_ranks_a_planted_product_first(random, sample_labels, build_context):
    columns = random.normal(size=(10, 3000))
    (term,) = screen_interactions(build_context(columns, sample_labels(columns[2] * columns[7])), max_count=1)
    assert (term.kind, term.feature_indices) == ("pair", (2, 7))


@pytest.mark.parametrize("seed", range(3))
def test_screening_selects_nothing_when_effects_are_additive(build_context, seed):
    random = np.random.default_rng(seed)
    columns = random.normal(size=(10, 3000))
    y = (random.random(3000) < special.expit(columns[0] + np.abs(columns[1]) - 1)).astype(int)
    assert screen_interactions(build_context(columns, y), max_count=4) == []


def test_selection_recovers_the_thresholds_of_a_planted_rule(random, sample_labels, build_context):
    columns = random.integers(10, size=(6, 5000)).astype(float)
    is_active = (columns[0] >= 3) & (columns[2] < 6) & (columns[5] >= 4)
    fit = fit_interactions(build_context(columns, sample_labels(4 * is_active - 2)))
    strongest = max(fit.terms, key=lambda term: term.log_bayes_factor)
    assert strongest.kind == "rule"
    np.testing.assert_array_equal(strongest.dense_column, is_active)


@pytest.mark.parametrize("max_count", [0, 1, 256])
def test_selection_finds_planted_pairs_in_order_of_strength_up_to_the_limit(
    random, sample_labels, build_context, max_count
):
    columns = random.normal(size=(8, 4000))
    y = sample_labels(1.2 * columns[0] * columns[1] + 0.7 * columns[4] * columns[6])
    fit = fit_interactions(build_context(columns, y, max_interaction_count=max_count))
    assert set(list_interacting_features(fit)) == set([(0, 1), (4, 6)][:max_count])


def test_boosting_lowers_the_test_loss_on_a_noiseless_oblique_boundary(random, build_context):
    columns = random.uniform(-1, 1, (4, 8000))
    y = (np.sin(3 * (columns[0] + columns[1] + columns[2])) > columns[3] / 2).astype(int)
    context = build_context(columns[:, :3000], y[:3000], max_interaction_count=100)
    fit, boosted = fit_before_and_after_boosting(context)
    test_set = columns[:, 3000:], y[3000:]
    assert len(list_interacting_features(boosted)) > len(list_interacting_features(fit))
    assert compute_test_loss(boosted, context, *test_set) < 0.9 * compute_test_loss(fit, context, *test_set)


def test_boosting_is_rejected_when_the_fit_already_has_the_true_rule(random, sample_labels, build_context):
    columns = random.integers(10, size=(5, 3000)).astype(float)
    is_active = (columns[0] >= 5) & (columns[1] >= 3)
    fit, boosted = fit_before_and_after_boosting(build_context(columns, sample_labels(6 * is_active - 3)))
    assert boosted is fit


@pytest.mark.parametrize("output_count", [1, 3])
def test_matching_pursuit_selects_planted_columns_in_order_and_skips_a_duplicate(random, output_count):
    columns = (random.random((40, 3000)) < 0.3).astype(np.float32)
    columns[39] = columns[5]
    hessians = random.uniform(0.1, 0.25, (output_count, 3000))
    effects = np.full((output_count, 3000), 4.0)  # The intercept must absorb this constant.
    for rank, (index, coefficient) in enumerate([(5, 3), (17, -2), (30, 1)]):
        effects[rank % output_count] += coefficient * columns[index]
    selected_indices = _select_by_matching_pursuit(columns, hessians * effects, hessians, ridge=1, max_count=3)
    np.testing.assert_array_equal(columns[selected_indices], columns[[5, 17, 30]])


@pytest.mark.parametrize(("column_count", "residual"), [(0, 1.0), (4, 0.0)])
def test_matching_pursuit_selects_nothing_without_columns_or_residuals(random, column_count, residual):
    columns = (random.random((column_count, 50)) < 0.5).astype(np.float32)
    assert (
        _select_by_matching_pursuit(columns, np.full((1, 50), residual), np.ones((1, 50)), ridge=1, max_count=3) == []
    )


@pytest.mark.parametrize("seed", range(4))
def test_selection_recovers_a_rule_that_main_effects_nearly_reproduce(build_context, seed):
    random = np.random.default_rng(seed)
    columns = random.integers(10, size=(6, 3000)).astype(float)
    is_active = (columns[0] >= 3) & (columns[2] < 6) & (columns[5] >= 4)
    y = (is_active ^ (random.random(3000) < 0.05)).astype(int)
    rules = [term for term in fit_interactions(build_context(columns, y)).terms if term.kind == "rule"]
    assert any(np.array_equal(rule.dense_column, is_active) for rule in rules)
