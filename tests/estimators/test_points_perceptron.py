"""Tests of `PointsPerceptron`, and of the `monotone` parameter of the estimators."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

from rosenblatt import DataError, GatePerceptron, PointsPerceptron


@parametrize_with_checks(
    [PointsPerceptron()],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{storage}_data": "a repeated row changes the bin edges"
        for storage in ("dense", "sparse")
    },
)
def test_points_perceptron_passes_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_items_points_and_unit_reproduce_predictions(storage):
    X, y = load_breast_cancer(return_X_y=True)
    card = PointsPerceptron(6).fit(storage(X), y)
    item_mask = np.column_stack([(X[:, item.feature] >= item.threshold) == item.above for item in card.items_])
    np.testing.assert_allclose(card.decision_function(X), card.offset_ + card.factor_ * item_mask @ card.points_)
    assert card.unit_(item_mask.astype(int)).tolist() == card.predict(storage(X)).tolist()
    assert card.points(X).tolist() == (item_mask @ card.points_).tolist()
    assert card.score(X, y) > 0.95


@pytest.mark.parametrize("seed", range(5))
def test_three_item_card_matches_exhaustive_search_log_loss(seed):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(800, 8)) + rng.normal(size=(800, 1)) > 0).astype(float)
    y = (X - 0.5) @ rng.normal(size=8) > rng.logistic(size=800)
    feature_subsets = (X[:, indices] for indices in itertools.combinations(range(8), 3))
    best_log_loss = min(
        log_loss(y, LogisticRegression().fit(subset, y).predict_proba(subset)) for subset in feature_subsets
    )
    assert log_loss(y, PointsPerceptron(3).fit(X, y).predict_proba(X)) < best_log_loss + 0.003


@pytest.mark.parametrize("y", [[0, 0, 0, 1], [0, 1, 1, 1], [1, 1, 1, 0], [0, 0, 1, 0]])
def test_two_input_logic_gates_are_fitted_exactly(y):
    X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert PointsPerceptron().fit(X, y).predict(X).tolist() == y


def test_integer_sample_weights_match_repeated_rows():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(300, 4))
    counts = rng.integers(4, size=300)
    y = 1 + rng.logistic(size=300) < X @ [2, 1, 0, -1]
    repeated = PointsPerceptron().fit(X.repeat(counts, axis=0), y.repeat(counts))
    weighted = PointsPerceptron().fit(X, y, counts)
    np.testing.assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X))


def test_constant_features_give_empty_card_with_base_rate():
    card = PointsPerceptron().fit(np.ones((400, 2)), [0, 0, 0, 1] * 100)
    assert card.items_ == []
    assert card.predict_proba([[1, 1]])[0, 1] == pytest.approx(0.25, abs=0.002)


@pytest.mark.parametrize("estimator_class", [GatePerceptron, PointsPerceptron])
@pytest.mark.parametrize("seed", range(4))
def test_monotone_constraint_makes_every_row_score_monotonic(estimator_class, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(1500, 3)), columns=["a", "b", "c"])
    y = np.sin(3 * X.a) + X.a * X.c - X.b + 2 * ((X.a > 0) & (X.b < 0)) > seed * rng.normal(size=1500) / 3
    model = estimator_class(monotone={"a": "up", 1: "down"}).fit(X, y)
    for name, sign in ("a", 1), ("b", -1):
        sweep_scores = [model.decision_function(X[:100].assign(**{name: x})) for x in np.arange(-4, 4, 0.05)]
        assert (sign * np.diff(sweep_scores, axis=0) >= 0).all()
    assert model.score(X, y) > 0.65
    if estimator_class is GatePerceptron:
        assert model.network_(X.to_numpy()).tolist() == model.predict(X).tolist()


@pytest.mark.parametrize(
    ("estimator", "y", "message"),
    [
        (PointsPerceptron(), [0, 1, 2], "for two classes, and y has 3"),
        (PointsPerceptron(16), [0, 1, 1], "from 1 to 15"),
        (GatePerceptron(monotone={0: "up"}), [0, 1, 2], "for two classes"),
        (GatePerceptron(monotone={1: "up"}), [0, 1, 1], "from 0 to 0"),
        (GatePerceptron(0, monotone={0: "up"}), [0, 1, 1], "interactions=0"),
    ],
)
def test_unsupported_parameters_raise_descriptive_errors(estimator, y, message):
    with pytest.raises(DataError, match=message):
        estimator.fit([[0], [1], [2]], y)
