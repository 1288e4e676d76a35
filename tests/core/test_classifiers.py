import subprocess
import sys

import numpy as np
import pytest
from scipy import optimize, sparse, special
from sklearn import metrics
from sklearn.utils.class_weight import compute_class_weight

from rosenblatt import DataError
from rosenblatt.core.calibration import compute_log_loss, fit_inverse_temperature
from rosenblatt.core.classifiers import KernelModel, LinearModel, compute_probabilities
from rosenblatt.perceptron.settings import compute_class_weights


def test_scoring_modules_import_only_numpy():
    module_names = "core.classifiers", "core.calibration", "core.folds", "perceptron.settings"
    script = "".join(f"import rosenblatt.{module};" for module in module_names)
    script += "import sys; sys.exit(len({'numba', 'scipy', 'sklearn'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("to_matrix", [np.asarray, np.asfortranarray, np.float32, sparse.csr_array])
@pytest.mark.parametrize(("feature_count", "output_count"), [(1, 1), (7, 1), (37, 3), (9000, 1), (9000, 11)])
def test_exact_scores_are_independent_of_batch(to_matrix, feature_count, output_count):
    rng = np.random.default_rng(0)
    X = to_matrix(rng.normal(size=(70, feature_count)))
    support_vectors = rng.normal(size=(9, feature_count))
    bias = rng.normal(size=output_count)
    ones = np.ones(feature_count)
    kernel_arguments = "rbf", 3, 1 / feature_count, 1.0, np.arange(9)
    for model in (
        LinearModel(rng.normal(size=(output_count, feature_count)), bias),
        KernelModel(support_vectors, rng.normal(size=(output_count, 9)), bias, ones, ones, *kernel_arguments),
    ):
        full_batch_scores = model.compute_scores(X, exact=True)
        np.testing.assert_allclose(full_batch_scores, model.compute_scores(X), atol=1e-9)
        for row_slice in slice(0, 1), slice(69, 70), slice(3, 5), slice(11, 42):
            np.testing.assert_array_equal(model.compute_scores(X[row_slice], exact=True), full_batch_scores[row_slice])


def test_probabilities_match_sigmoid_and_softmax_for_large_scores():
    scores = np.array([[-1e4, 0, 1], [0.3, -2, 5], [1e4, 1e4, 0]])
    np.testing.assert_allclose(compute_probabilities(scores), special.softmax(scores, axis=1))
    np.testing.assert_allclose(compute_probabilities(scores[:, :1])[:, 1], special.expit(scores[:, 0]))


@pytest.mark.parametrize("output_count", [1, 4])
@pytest.mark.parametrize("score_scale", [1e-9, 1, 1e9])
def test_inverse_temperature_minimizes_log_loss(output_count, score_scale):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(20_000, output_count))
    weights = rng.uniform(0, 5, 20_000)
    class_indices = (compute_probabilities(2 * scores).cumsum(axis=1) < rng.random((20_000, 1))).sum(axis=1)

    def compute_reference_loss(factor):
        return metrics.log_loss(class_indices, compute_probabilities(factor * scores), sample_weight=weights)

    expected_factor = optimize.minimize_scalar(compute_reference_loss, bounds=(1, 3)).x
    assert fit_inverse_temperature(score_scale * scores, class_indices, weights) * score_scale == pytest.approx(
        expected_factor, rel=0.002
    )
    assert compute_log_loss(scores, class_indices, weights) == pytest.approx(compute_reference_loss(1))


def test_inverse_temperature_is_positive_and_finite_for_degenerate_scores():
    class_indices = np.array([0, 1] * 5)
    correct_scores = 2.0 * class_indices[:, None] - 1
    assert fit_inverse_temperature(correct_scores, class_indices) == pytest.approx(np.log(10))
    assert 0 < fit_inverse_temperature(-correct_scores, class_indices) < 1e-3
    assert (
        fit_inverse_temperature(0 * correct_scores, class_indices)
        == fit_inverse_temperature(correct_scores[:0], class_indices[:0])
        == 1
    )
    correct_scores[0] *= 1e9
    assert fit_inverse_temperature(correct_scores, class_indices) == pytest.approx(np.log(9), rel=1e-3)


@pytest.mark.parametrize("class_weight", [None, "balanced", {1: 3}, {0: 1, 1: 2, 2: 0, 9: 4}])
def test_class_weights_match_scikit_learn(class_weight):
    y = np.array([0, 1, 1, 2, 2, 2, 2])
    expected_weights = compute_class_weight(class_weight, classes=np.arange(3), y=y)
    np.testing.assert_allclose(compute_class_weights(class_weight, np.arange(3), np.bincount(y)), expected_weights)


@pytest.mark.parametrize(
    ("class_weight", "message"),
    [("even", "must be 'balanced'"), ({"Yes": 2}, 'Did you mean "yes"'), ({"no": -1}, "negative")],
)
def test_invalid_class_weight_is_rejected(class_weight, message):
    with pytest.raises(DataError, match=message):
        compute_class_weights(class_weight, ["no", "yes"], [1, 1])
