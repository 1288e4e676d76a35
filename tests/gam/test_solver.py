"""The solver finds the same coefficients as scikit-learn, under the same ridge penalty."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from rosenblatt.gam.solver import (
    BlockHessian,
    LbfgsOptimizer,
    LogLossObjective,
    compute_softmax_loss,
    encode_class_targets,
)


def fit_coefficients(dense, indicators, class_indices, weights, ridge):
    """Return the unpenalized intercept and then the coefficients, of shape (1 + n_columns, n_outputs)."""
    objective = LogLossObjective(
        np.column_stack([np.ones(len(dense)), dense]).astype(np.float32),
        sparse.csr_array(indicators, dtype=np.float32),
        sparse.csr_array(np.eye(indicators.shape[1], dtype=np.float32)),
        encode_class_targets(class_indices, class_indices.max() + 1),
        weights[:, None].astype(np.float32),
    )
    shape = 1 + dense.shape[1] + indicators.shape[1], objective.targets.shape[1]
    ridges = np.full(shape, ridge, np.float32)
    ridges[0] = 0
    optimizer = LbfgsOptimizer(objective.evaluate, np.zeros(shape, np.float32))
    for _ in range(3):
        row_hessians = objective.compute_hessians(optimizer.probabilities)
        hessian = BlockHessian(objective.compute_moments(row_hessians))
        hessian.invert(ridges)
        converged = optimizer.minimize(ridges, hessian.solve, max_steps=50, tolerance=1e-5)
    assert converged
    return optimizer.coefficients


@pytest.mark.parametrize("ridge", [0.3, 30])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("class_count", [2, 4])
def test_solver_matches_scikit_learn_logistic_regression(class_count, weighted, ridge):
    random = np.random.default_rng(class_count)
    dense = random.normal(size=(800, 5)) @ random.normal(size=(5, 5)) / 2 + 1
    indicators = np.column_stack([np.eye(6)[random.integers(6, size=800)], random.random((800, 9)) < 0.1])
    X = np.column_stack([dense, indicators])
    scores = (X - X.mean(axis=0)) @ random.normal(size=(X.shape[1], class_count)) / 2
    class_indices = (scores + random.gumbel(size=scores.shape)).argmax(axis=1)
    weights = random.uniform(0, 3, 800) if weighted else np.ones(800)

    expected = LogisticRegression(alpha=ridge, solver="newton-cg", tol=1e-10).fit(X, class_indices, weights)
    coefficients = fit_coefficients(dense, indicators, class_indices, weights, ridge)
    probabilities = compute_softmax_loss(
        coefficients[0] + X @ coefficients[1:], encode_class_targets(class_indices, class_count)
    )[1]
    np.testing.assert_allclose(probabilities, expected.predict_proba(X)[:, -coefficients.shape[1] :], atol=0.001)
    # The category's six levels are collinear with the intercept.
    identifiable = np.delete(np.arange(X.shape[1]), range(5, 11))
    np.testing.assert_allclose(coefficients[1:][identifiable].T, expected.coef_[:, identifiable], atol=0.005)


def test_solver_matches_scikit_learn_on_separable_rows():
    x = np.linspace(-1, 1, 200)[:, None]
    class_indices = (x[:, 0] > 0.2).astype(int)
    expected = LogisticRegression(alpha=0.01, solver="newton-cg", tol=1e-10).fit(x, class_indices)
    coefficients = fit_coefficients(x, np.zeros((200, 0)), class_indices, np.ones(200), ridge=0.01)
    assert coefficients[:, 0] == pytest.approx([*expected.intercept_, *expected.coef_[0]], rel=0.005)
