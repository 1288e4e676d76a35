import pickle
from pathlib import Path

import joblib
import numpy as np
import pytest
from scipy import sparse
from sklearn import datasets, linear_model

from rosenblatt import DataError, Perceptron

pytestmark = pytest.mark.filterwarnings("ignore:Training was stopped")

CORNERS = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
AND = [0, 0, 0, 1]
IRIS = datasets.load_iris(return_X_y=True)


def make_noisy_data(class_count, row_count=300):
    return datasets.make_classification(
        row_count, 12, n_informative=6, n_classes=class_count, flip_y=0.05, random_state=0
    )


def test_warm_start_and_partial_fit_resume_like_scikit_learn():
    X, y = make_noisy_data(3)
    reference_model = linear_model.Perceptron(shuffle=False, max_iter=2, tol=None).fit(X, y)
    warm_started_model = Perceptron.classic(shuffle=False, max_iter=1, warm_start=True).fit(X, y).fit(X, y)
    np.testing.assert_allclose(warm_started_model.coef_, reference_model.coef_)
    stream = Perceptron.classic(shuffle=False).partial_fit(X, y)
    for row_index in range(len(y)):
        stream.partial_fit(X[row_index : row_index + 1], y[row_index : row_index + 1])
    np.testing.assert_allclose(stream.coef_, reference_model.coef_)


@pytest.mark.parametrize("late_class", [0, 1, 2])
def test_partial_fit_learns_class_absent_from_first_batch(late_class):
    X, y = IRIS
    model = Perceptron().partial_fit(X[y != late_class], y[y != late_class])
    for _ in range(20):
        model = pickle.loads(pickle.dumps(model)).partial_fit(X, y)
    assert model.classes_.tolist() == [0, 1, 2]
    assert model.score(X, y) > 0.93


def test_partial_fit_learns_unscaled_features_from_single_rows():
    X, y = datasets.load_breast_cancer(return_X_y=True)
    model = Perceptron()
    for row_index in np.random.default_rng(0).permutation(len(y)):
        model.partial_fit(X[[row_index]], y[[row_index]])
    assert model.score(X, y) > 0.95


def test_rejected_batch_leaves_stream_unchanged():
    model = Perceptron().partial_fit(CORNERS, AND)
    expected_weights = model.coef_.copy()
    with pytest.raises(ValueError, match="row 1, column 0"):
        model.partial_fit([[5, 5], [np.nan, 0]], [0, 2])
    np.testing.assert_array_equal(model.coef_, expected_weights)
    assert model.classes_.tolist() == [0, 1]


def test_sparse_stream_matches_dense_stream_with_late_large_column():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 6)) * (rng.random((600, 6)) < [1, 0.9, 0.5, 0.3, 0.2, 0.2])
    y = X[:, 0] > 0
    X[:, 5] *= 1e8 * (np.arange(600) > 500)
    dense_model = Perceptron()
    sparse_model = Perceptron()
    for row_index in range(600):
        dense_model.partial_fit(X[[row_index]], y[[row_index]])
        sparse_model.partial_fit(sparse.csr_array(X[[row_index]]), y[[row_index]])
    np.testing.assert_allclose(dense_model.coef_, sparse_model.coef_)
    assert dense_model.score(X, y) > 0.97


@pytest.mark.parametrize("initial_method", ["fit", "partial_fit"])
def test_partial_fit_resumes_from_read_only_memory_map(initial_method, tmp_path):
    X, y = make_noisy_data(2)
    model = getattr(Perceptron(), initial_method)(X, y)
    joblib.dump(model, tmp_path / "model")
    loaded_model = joblib.load(tmp_path / "model", mmap_mode="r")
    for row_slice in slice(1), slice(100):
        loaded_model.partial_fit(X[row_slice], y[row_slice])
        np.testing.assert_array_equal(loaded_model.coef_, model.partial_fit(X[row_slice], y[row_slice]).coef_)


@pytest.mark.parametrize("initial_method", ["fit", "partial_fit"])
def test_wide_model_pickle_is_compact_and_resumable(initial_method):
    X = sparse.random_array((3000, 2**16), density=0.001, rng=0, format="csr")
    y = np.arange(3000) % 2
    model = getattr(Perceptron(), initial_method)(X, y)
    pickle_bytes = pickle.dumps(model)
    assert len(pickle_bytes) < 1.6 * model.coef_.nbytes
    assert b"rosenblatt.perceptron" not in pickle_bytes
    loaded_model = pickle.loads(pickle_bytes).partial_fit(X[:5], y[:5])
    np.testing.assert_allclose(loaded_model.decision_function(X), model.decision_function(X), atol=0.1)


@pytest.mark.parametrize(("key", "classes"), [(2, [0, 1]), ("1", [0, 1]), ("1", None)])
def test_partial_fit_rejects_class_weight_key_matching_no_class(key, classes):
    with pytest.raises(DataError, match="class_weight"):
        Perceptron(class_weight={key: 5}).partial_fit(CORNERS, AND, classes=classes)


def test_partial_fit_applies_class_weight_to_class_seen_later():
    model = Perceptron.classic(class_weight={2: 5}).partial_fit([[0], [0]], [0, 1])
    assert model.partial_fit([[1]], [2]).coef_[2] == 5


def test_rejected_first_batch_leaves_estimator_unfitted():
    model = Perceptron(early_stopping=True)
    with pytest.raises(DataError, match="cannot stop early"):
        model.partial_fit([[0], [1]], [0, 1])
    assert model.set_params(early_stopping=False).partial_fit(*IRIS).coef_.shape == (3, 4)


@pytest.mark.parametrize("class_count", [2, 4])
def test_stream_accepts_alternating_dense_and_sparse_batches(class_count):
    rng = np.random.default_rng(0)
    X = rng.normal(3, 2, (600, 9)) * (rng.random((600, 9)) < np.linspace(0.2, 1, 9))
    y = np.arange(600) % class_count
    dense_model = Perceptron()
    mixed_model = Perceptron()
    for start in range(0, 600, 3):
        rows = X[start : start + 3]
        labels = y[start : start + 3]
        dense_model.partial_fit(rows, labels)
        mixed_model.partial_fit(sparse.csr_array(rows) if start % 9 else rows, labels)
    np.testing.assert_allclose(mixed_model.coef_, dense_model.coef_, atol=1e-8)


def test_stream_switches_from_textbook_rule_to_log_loss():
    X = np.random.default_rng(0).normal(size=(3000, 40))
    y = X[:, 0] > X[:, 39]
    model = Perceptron.classic(eta0=0.01).partial_fit(X[:10], y[:10])
    model.set_params(margin=None, keep="average", eta0=1).partial_fit(X, y)
    assert model.score(X, y) > 0.9


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_release_0_2_pickles_predict_and_resume_identically():
    saved_cases = pickle.loads((Path(__file__).parent / "saved" / "0.2.pickle").read_bytes())
    X, y = IRIS
    for model, expected_initial_scores, expected_resumed_scores in saved_cases:
        np.testing.assert_allclose(model.decision_function(X[::30]), expected_initial_scores)
        for row_slice in slice(1), slice(None, None, 3):
            model.partial_fit(X[row_slice], y[row_slice])
        np.testing.assert_allclose(model.decision_function(X[::30]), expected_resumed_scores)
