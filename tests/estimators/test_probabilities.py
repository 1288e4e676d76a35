"""Tests of predicted probabilities against the true probabilities that generated the labels."""

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special
from sklearn import datasets
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from rosenblatt import KernelPerceptron, Perceptron
from rosenblatt.core.classifiers import compute_probabilities
from rosenblatt.perceptron.linear import fit_linear
from rosenblatt.perceptron.settings import PerceptronConfig

CLASS_BIASES = {"even": [0, 0], "rare": [0, -4.5], "many": [0, 1, -1, -3]}


def sample_dataset(class_balance, row_count):
    """Return unscaled rows with a heavy-tailed column, their labels, and the true probabilities."""
    rng = np.random.default_rng(0)
    bias = CLASS_BIASES[class_balance]
    Z = rng.normal(size=(row_count, 6))
    Z[:, 4] = np.exp(Z[:, 4]) / 2
    Z[:, 5] = Z[:, 5] > 1
    weights = np.random.default_rng(1).normal(0, 0.4, (6, len(bias)))
    true_probabilities = special.softmax(Z @ weights + bias, axis=1)
    y = (true_probabilities.cumsum(axis=1) < rng.random((row_count, 1))).sum(axis=1)
    return Z * [1, 1e3, 1e-3, 1, 50, 1] + [0, 5e3, 0, 9, 0, 0], y, true_probabilities


def fit_online(X, y):
    model = Perceptron()
    for start in range(0, len(y), 200):
        model.partial_fit(X[start : start + 200], y[start : start + 200])
    return model.predict_proba


def fit_blocks(X, y):
    linear_model = fit_linear([(X[i::7], y[i::7]) for i in range(7)], max(y) + 1, PerceptronConfig()).model
    return lambda X: compute_probabilities(linear_model.compute_scores(X))


def fit_on_dask(X, y):
    order = np.argsort(y > 0, kind="stable") if max(y) > 1 else np.arange(len(y))
    with dask.config.set(scheduler="sync"):
        model = Perceptron().fit(da.from_array(X[order], (len(y) // 4, -1)), y[order])
    return lambda X: model.predict_proba(da.from_array(X)).compute()


FIT_FUNCTIONS = {
    "dense": lambda X, y: Perceptron().fit(X, y).predict_proba,
    "sparse": lambda X, y: Perceptron().fit(sparse.csr_array(X), y).predict_proba,
    "ovr": lambda X, y: Perceptron(multiclass="ovr").fit(X, y).predict_proba,
    "stream": fit_online,
    "blocks": fit_blocks,
    "dask": fit_on_dask,
}


@pytest.mark.parametrize("class_balance", CLASS_BIASES)
@pytest.mark.parametrize("fit_mode", FIT_FUNCTIONS)
def test_linear_probabilities_match_true_probabilities(class_balance, fit_mode):
    X, y, true_probabilities = sample_dataset(class_balance, 40_000)
    probabilities = FIT_FUNCTIONS[fit_mode](X, y)(X)
    assert log_loss(y, probabilities) < 1.02 * log_loss(y, true_probabilities)
    np.testing.assert_allclose(probabilities.mean(axis=0), true_probabilities.mean(axis=0), rtol=0.2, atol=0.001)


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
@pytest.mark.parametrize("class_balance", CLASS_BIASES)
def test_kernel_probabilities_approximate_true_probabilities(class_balance, kernel):
    X, y, true_probabilities = sample_dataset(class_balance, 9000)
    probabilities = KernelPerceptron(kernel=kernel).fit(X[:3000], y[:3000]).predict_proba(X[3000:])
    assert log_loss(y[3000:], probabilities) < 1.15 * log_loss(y[3000:], true_probabilities[3000:])
    np.testing.assert_allclose(probabilities.mean(axis=0), true_probabilities.mean(axis=0), rtol=0.35)


@pytest.mark.parametrize("multiclass", ["joint", "ovr"])
@pytest.mark.parametrize("class_count", [2, 3])
def test_kernel_is_not_overconfident_on_nearly_separable_classes(class_count, multiclass):
    rng = np.random.default_rng(0)
    centers = 2.6 * np.eye(class_count, 4)
    y = rng.integers(class_count, size=5000)
    X = centers[y] + rng.normal(size=(5000, 4))
    model = KernelPerceptron(multiclass=multiclass).fit(X[:1500], y[:1500])
    true_probabilities = special.softmax(X[1500:] @ centers.T, axis=1)
    assert log_loss(y[1500:], model.predict_proba(X[1500:])) < 1.35 * log_loss(y[1500:], true_probabilities)


def test_kernel_predicts_base_rate_for_uninformative_features():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 5))
    y = rng.random(1000) < 0.1
    probabilities = KernelPerceptron().fit(X[:1000], y).predict_proba(X[1000:])[:, 1]
    assert np.abs(probabilities - 0.1).mean() < 0.03


def test_kernel_stays_confident_despite_outlier_values():
    X, y = datasets.make_blobs(300, centers=[[0, 0, 0], [5, 5, 0]], random_state=0)
    X[:2, 2] = 1e9, -1e5
    assert np.median(KernelPerceptron(kernel="poly").fit(X, y).predict_proba(X).max(axis=1)) > 0.9


def test_softmax_margin_preserves_calibration_on_large_low_noise_data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60_000, 12))
    scores = X @ rng.normal(0, 3, (12, 5))
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    probabilities = Perceptron().fit(X[:40_000], y[:40_000]).predict_proba(X[40_000:])
    true_probabilities = special.softmax(scores[40_000:], axis=1)
    assert log_loss(y[40_000:], probabilities) < 1.02 * log_loss(y[40_000:], true_probabilities)


@pytest.mark.parametrize("seed", range(5))
def test_rare_class_auc_is_above_chance_for_every_seed(cases_directory, seed):
    table = pd.get_dummies(pd.read_csv(cases_directory / "models" / "reversed_score.csv"))
    y = table.pop("claim")
    model = Perceptron(random_state=seed).fit(table, y)
    assert roc_auc_score(y, model.decision_function(table)) == pytest.approx(0.7, abs=0.05)


def test_sample_and_class_weights_act_as_row_frequencies():
    X = np.zeros((2000, 1))
    y = np.arange(2000) % 2
    weighted = Perceptron(class_weight={1: 3}).fit(X, y, sample_weight=1e-6 * (1 + 2 * y))
    assert weighted.predict_proba([[0]])[0, 1] == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize("model", [Perceptron(), Perceptron(multiclass="ovr"), KernelPerceptron()])
def test_predict_returns_argmax_of_predict_proba(model):
    X, y = datasets.load_iris(return_X_y=True)
    probabilities = model.fit(X, y).predict_proba(X)
    np.testing.assert_array_equal(probabilities.argmax(axis=1), model.predict(X))
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_predict_proba_is_unavailable_with_numeric_margin():
    assert not hasattr(Perceptron.classic(), "predict_proba")
    assert not hasattr(KernelPerceptron(margin=0.1), "predict_proba")
    with pytest.raises(AttributeError, match=r"with margin=0 they are not\. Fit with margin=None"):
        Perceptron.classic().fit([[0], [1]], [0, 1]).predict_proba([[0]])


def test_unit_norm_rows_stay_unscaled_and_match_svm_accuracy():
    rng = np.random.default_rng(0)
    counts = rng.poisson(3 / np.arange(1, 1001), (3000, 1000))
    X = normalize(sparse.csr_array(counts * np.log(np.arange(2, 1002))))
    y = X @ rng.normal(size=1000) + rng.normal(0, 0.2, 3000) > 0
    default, unscaled, svm = (
        model.fit(X[:2000], y[:2000]) for model in (Perceptron(), Perceptron(scale=False), LinearSVC())
    )
    np.testing.assert_array_equal(default.coef_, unscaled.coef_)
    assert default.score(X[2000:], y[2000:]) > svm.score(X[2000:], y[2000:]) - 0.015

    numeric_column = rng.normal(5000, 1000, (3000, 1))
    X_combined = sparse.hstack([numeric_column, X], "csr")
    text_mask = np.arange(1001) > 0
    linear_model = fit_linear([(X_combined[:2000], y[:2000])], 2, PerceptronConfig(), unscaled_mask=text_mask).model
    is_correct = (linear_model.compute_scores(X_combined[2000:])[:, 0] > 0) == y[2000:]
    assert is_correct.mean() > svm.score(X[2000:], y[2000:]) - 0.015
