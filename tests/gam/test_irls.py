"""Penalized IRLS and the Fellner–Schall update, against `scipy.optimize` and numerical integration."""

import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

from rosenblatt.gam.config import GamConfig
from rosenblatt.gam.irls import GamFit, _update_variances
from rosenblatt.gam.terms import PenalizedTerm


def fit_to_convergence(y, terms, weights=None, max_variance_updates=0):
    weights = np.ones(len(y)) if weights is None else weights
    config = GamConfig(solver_tolerance=1e-7, max_steps_per_solver_run=100, progress_tolerance=0)
    fit = GamFit.fit_intercept_only(y[:, None].astype(np.float32), weights[:, None].astype(np.float32), config)
    return fit.fit_terms(terms, max_variance_updates=max_variance_updates)


def minimize_penalized_loss(X, y, ridge, weights=1):
    """Return SciPy's result for the weighted log loss plus `ridge @ coefficients**2 / 2`."""

    def compute_objective(coefficients):
        scores = X @ coefficients
        loss = np.sum(weights * (np.logaddexp(0, scores) - y * scores)) + ridge @ coefficients**2 / 2
        return loss, X.T @ (weights * (special.expit(scores) - y)) + ridge * coefficients

    return optimize.minimize(compute_objective, np.zeros(X.shape[1]), jac=True, method="L-BFGS-B", tol=1e-12)


def test_intercept_only_fit_has_the_weighted_log_odds(random):
    y = (random.random(2000) < 0.2).astype(int)
    weights = random.uniform(0, 2, 2000)
    expected = special.logit(np.average(y, weights=weights))
    assert fit_to_convergence(y, [], weights).intercept[0] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("design_effect", [1, 20])
def test_coefficients_minimize_the_penalized_loss(random, sample_labels, design_effect):
    x = random.normal(size=1000).astype(np.float32)
    levels = random.integers(6, size=1000)
    basis = random.normal(size=(6, 3))
    weights = random.uniform(0.5, 2, 1000)
    y = sample_labels(x + levels / 3 - 1)
    terms = [
        PenalizedTerm("slope", (0,), dense_column=x, prior_variance=0.1),
        PenalizedTerm("curve", (1,), grid_indices=levels, basis=basis, prior_variance=0.5, design_effect=design_effect),
    ]
    fit = fit_to_convergence(y, terms, weights)

    X = np.column_stack([np.ones(1000), x, basis[levels]])
    expected = minimize_penalized_loss(X, y, np.array([0, 10, *[2 * design_effect] * 3]), weights).x
    coefficients = np.concatenate([fit.intercept, *(term.coefficients[:, 0] for term in fit.terms)])
    np.testing.assert_allclose(coefficients, expected, atol=0.005)


@pytest.mark.parametrize("true_slope", [0, 0.3])
def test_log_bayes_factor_matches_numerical_integration(random, sample_labels, true_slope):
    x = random.normal(size=500).astype(np.float32)
    y = sample_labels(true_slope * x)
    fit = fit_to_convergence(y, [PenalizedTerm("slope", (0,), dense_column=x, prior_variance=1)])

    grid = np.linspace(-1, 1, 101)  # for the intercept and the slope, with 0 at index 50
    scores = grid[:, None, None] + grid[:, None] * x
    log_likelihoods = (y * scores - np.logaddexp(0, scores)).sum(axis=2)
    slope_likelihoods = integrate.trapezoid(np.exp(log_likelihoods - log_likelihoods.max()), grid, axis=0)
    expected = np.log(integrate.trapezoid(slope_likelihoods * stats.norm.pdf(grid), grid) / slope_likelihoods[50])
    assert fit.terms[0].log_bayes_factor == pytest.approx(expected, abs=0.3)


@pytest.mark.parametrize("true_variance", [0.15, 1])
def test_variance_update_maximizes_the_laplace_evidence(random, sample_labels, true_variance):
    levels = random.integers(40, size=3000)
    y = sample_labels(random.normal(0, np.sqrt(true_variance), 40)[levels])
    term = PenalizedTerm("levels", (0,), grid_indices=levels, basis=np.ones(40), prior_variance=0.5)
    fit = fit_to_convergence(y, [term], max_variance_updates=8)
    X = np.column_stack([np.ones(3000), np.eye(40)[levels]])

    def compute_negative_log_evidence(log_variance):
        ridge = np.append(0, np.full(40, np.exp(-log_variance)))
        result = minimize_penalized_loss(X, y, ridge)
        probabilities = special.expit(X @ result.x)
        hessian = (X.T * probabilities * (1 - probabilities)) @ X + np.diag(ridge)
        return result.fun + (np.linalg.slogdet(hessian)[1] + 40 * log_variance) / 2

    optimum = optimize.minimize_scalar(compute_negative_log_evidence, bounds=(-5, 2), options={"xatol": 0.01})
    assert fit.terms[0].prior_variance == pytest.approx(np.exp(optimum.x), rel=0.1)


@pytest.mark.filterwarnings("error")
def test_variance_update_is_bounded_for_a_coefficient_without_data_precision():
    config = GamConfig()
    ones = np.ones((1, 1), np.float32)
    indices = np.zeros(1, int)
    variances = _update_variances(10 * ones, ones, ones, np.ones(1), indices, indices, config)
    assert variances.tolist() == [config.max_variance]


@pytest.mark.parametrize("weight", [0, 0.25, 1])
def test_average_of_two_fits_has_the_average_scores(random, sample_labels, weight):
    x = random.normal(size=500).astype(np.float32)
    levels = random.integers(4, size=500)
    y = sample_labels(x + levels - 1.5)
    # These share a feature, and two of them a kind.
    terms = [
        PenalizedTerm("slope", (0,), dense_column=x),
        PenalizedTerm("rule", (0, 1), dense_column=(x > 0) & (levels > 1), candidate_key=(0, 4)),
        PenalizedTerm("rule", (0, 1), dense_column=(x > 1) & (levels > 0), candidate_key=(2, 6)),
    ]
    full_fit = fit_to_convergence(y, terms)
    partial_fit = fit_to_convergence(y, terms[:2])
    average = full_fit.average_with(partial_fit, weight)

    expected = (weight * full_fit.scores + (1 - weight) * partial_fit.scores)[:, 0]
    term_scores = sum(term.dense_column * term.coefficients.item() for term in average.terms)
    np.testing.assert_allclose(average.intercept + term_scores, expected, atol=1e-5)
    np.testing.assert_allclose(average.scores[:, 0], expected, atol=1e-5)
    assert average.loss == pytest.approx(np.sum(np.logaddexp(0, expected) - y * expected), rel=1e-5)
