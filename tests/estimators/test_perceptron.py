import itertools
import os
import signal
import threading
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import datasets, linear_model
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import parametrize_with_checks

from rosenblatt import DataError, KernelPerceptron, Perceptron
from rosenblatt.utils import resources

pytestmark = pytest.mark.filterwarnings("ignore:Training was stopped")

CORNERS = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
AND = [0, 0, 0, 1]
XOR = [0, 1, 1, 0]
IRIS = datasets.load_iris(return_X_y=True)


def make_noisy_data(class_count, row_count=300):
    return datasets.make_classification(
        row_count, 12, n_informative=6, n_classes=class_count, flip_y=0.05, random_state=0
    )


def read_case(cases_directory, name):
    table = np.loadtxt(cases_directory / "fitting" / f"{name}.csv", delimiter=",", skiprows=1)
    return table[:, :-1], table[:, -1]


@parametrize_with_checks(
    [Perceptron(), KernelPerceptron(max_iter=5)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{storage}_data": "a repeated row is visited twice"
        for storage in ("dense", "sparse")
    },
)
def test_estimators_pass_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("class_count", [2, 4])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"eta0": 0.3, "fit_intercept": False},
        {"class_weight": "balanced"},
        {"class_weight": {1: 3}},
        {"penalty": "l2", "alpha": 0.01},
        {"penalty": "l1", "alpha": 0.01},
        {"penalty": "elasticnet", "alpha": 0.01, "l1_ratio": 0.4},
    ],
    ids=str,
)
def test_classic_weights_match_scikit_learn(class_count, params):
    X, y = make_noisy_data(class_count)
    row_weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    params = {**params, "shuffle": False, "tol": None, "max_iter": 4}
    model = Perceptron.classic(**params).fit(X, y, sample_weight=row_weights)
    reference = linear_model.Perceptron(**params).fit(X, y, sample_weight=row_weights)
    np.testing.assert_allclose(model.coef_, reference.coef_, atol=1e-8)
    np.testing.assert_allclose(model.intercept_, reference.intercept_, atol=1e-8)


def test_perceptron_accepts_all_scikit_learn_parameters():
    assert linear_model.Perceptron().get_params().keys() <= Perceptron().get_params().keys()


def test_classic_converges_on_and_gate_and_warns_on_xor():
    model = Perceptron.classic(shuffle=False).fit(CORNERS, AND)
    assert (model.converged_, sum(model.updates_), model.updates_[-1]) == (True, 18, 0)
    with pytest.warns(ConvergenceWarning, match="1,000 passes"):
        model.fit(CORNERS, XOR)
    assert not model.converged_


@pytest.mark.parametrize("keep", ["average", "last", "best"])
@pytest.mark.parametrize("epoch_count", [1, 3, 50])
def test_converged_is_true_only_with_zero_training_error(keep, epoch_count):
    for X, y in (CORNERS, AND), (CORNERS, XOR), IRIS, datasets.load_wine(return_X_y=True):
        model = Perceptron(keep=keep, max_iter=epoch_count).fit(X, y)
        assert model.converged_ == (model.predict(X) == y).all()


def test_keep_best_returns_most_accurate_epoch():
    X, y = make_noisy_data(2)
    accuracies = [Perceptron.classic(max_iter=epoch_count).fit(X, y).score(X, y) for epoch_count in range(1, 7)]
    assert max(accuracies) > accuracies[-1]
    assert Perceptron.classic(max_iter=6, keep="best").fit(X, y).score(X, y) == max(accuracies)


def test_perceptron_fits_all_four_input_threshold_functions():
    X = np.array(list(itertools.product([0.0, 1.0], repeat=4)))
    sums = np.array(list(itertools.product(range(-3, 4), repeat=4))) @ X.T
    functions = np.unique(np.vstack([sums >= threshold for threshold in range(-12, 14)]), axis=0)[1:-1]
    assert len(functions) == 1880
    assert all((Perceptron().fit(X, y).predict(X) == y).all() for y in functions)


@pytest.mark.parametrize("name", ["plain", "offset_1e9", "scaled_1e200", "scaled_1e-200", "timestamp_col"])
def test_accuracy_is_invariant_to_feature_scale_and_offset(cases_directory, name):
    X, y = read_case(cases_directory, name)
    assert Perceptron().fit(X, y).score(X, y) >= 0.99


@pytest.mark.parametrize("create_estimator", [Perceptron, Perceptron.classic, KernelPerceptron])
@pytest.mark.parametrize("to_matrix", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("name", "value_name"), [("nan", "NaN"), ("inf", "infinity")])
def test_non_finite_value_error_reports_row_and_column(cases_directory, create_estimator, to_matrix, name, value_name):
    X, y = read_case(cases_directory, name)
    with pytest.raises(ValueError, match=f"{value_name} at row 3, column 1"):
        create_estimator().fit(to_matrix(X), y)
    with pytest.raises(ValueError, match=f"{value_name} at row 3, column 1"):
        create_estimator().fit(*read_case(cases_directory, "plain")).predict(to_matrix(X))


@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [
        ([1, 1, 1, 1], None, "only one class"),
        ([0.1, 0.2, 0.3, 0.4], None, "looks continuous"),
        ([0, 1, np.nan, 1], None, "NaN at row 2"),
        (np.array(["a", None, "b", "a"], object), None, "at row 1"),
        ([0, 1, 1], None, "4 rows and y has 3"),
        (AND, [1, -1, 1, 1], "-1.0 at row 1"),
        (AND, [0, 0, 0, 0], "is zero"),
    ],
)
def test_invalid_labels_and_sample_weights_are_rejected(y, weights, message):
    with pytest.raises(ValueError, match=message):
        Perceptron().fit(CORNERS, y, sample_weight=weights)


def test_failed_fit_leaves_estimator_unfitted():
    model = Perceptron().fit(CORNERS, AND)
    with pytest.raises(ValueError, match="0 sample"):
        model.fit(np.empty((0, 2)), [])
    with pytest.raises(NotFittedError):
        model.predict(CORNERS)


@pytest.mark.parametrize("index", [2, -1, 10**9])
@pytest.mark.parametrize("method", ["fit", "partial_fit", "score"])
def test_out_of_range_sparse_index_is_rejected(index, method):
    X = sparse.csr_array(CORNERS)
    X.indices[1] = index
    with pytest.raises(ValueError, match=f"row 2 .* column {index},"):
        getattr(Perceptron().fit(CORNERS, AND), method)(X, AND)


def to_csr_with_int64_indices(X):
    X = sparse.csr_array(X)
    X.indices = X.indices.astype(np.int64)
    X.indptr = X.indptr.astype(np.int64)
    return X


def to_csr_with_duplicate_entries(X):
    X = sparse.csr_array(X)
    return sparse.csr_array((np.repeat(X.data / 2, 2), np.repeat(X.indices, 2), 2 * X.indptr))


@pytest.mark.parametrize(
    "to_matrix",
    [
        sparse.csr_matrix,
        sparse.csc_array,
        sparse.coo_array,
        to_csr_with_int64_indices,
        to_csr_with_duplicate_entries,
        np.asfortranarray,
        lambda X: X.astype(int),
        lambda X: X.astype(bool),
        lambda X: X.astype(np.float32),
        np.ndarray.tolist,
        pd.DataFrame,
        pl.DataFrame,
    ],
)
def test_weights_are_independent_of_input_storage(to_matrix):
    reference, model = (Perceptron().fit(X, [1, 1, 1, 0]) for X in (CORNERS, to_matrix(CORNERS)))
    assert model.predict(to_matrix(CORNERS)).tolist() == [1, 1, 1, 0]
    np.testing.assert_allclose(model.coef_, reference.coef_)


def test_label_type_is_preserved_and_does_not_affect_weights():
    reference = Perceptron().fit(CORNERS, AND)
    for y in [-1, -1, -1, 1], ["no", "no", "no", "yes"], [False] * 3 + [True], [7e9] * 3 + [8e9]:
        model = Perceptron().fit(CORNERS, y)
        assert model.predict(CORNERS).tolist() == y
        np.testing.assert_array_equal(model.coef_, reference.coef_)


def test_predict_rejects_reordered_frame_columns():
    frame = pd.DataFrame(CORNERS, columns=["a", "b"])
    with pytest.raises(ValueError, match="same order"):
        Perceptron().fit(frame, AND).predict(frame[["b", "a"]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fit_neither_copies_nor_modifies_input(dtype):
    X = np.random.default_rng(0).normal(size=(20_000, 200)).astype(dtype)
    y = X[:, 0] > 0
    X_original = X.copy()
    Perceptron().fit(X[:50], y[:50])  # Compiling takes memory too.
    tracemalloc.start()
    Perceptron(max_iter=2).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4
    np.testing.assert_array_equal(X, X_original)


def test_weights_depend_on_seed_and_not_on_thread_count():
    X, y = make_noisy_data(7)
    single_threaded, multithreaded, other_seed = (
        Perceptron(multiclass="ovr", n_jobs=n_jobs, random_state=seed).fit(X, y)
        for n_jobs, seed in [(1, 5), (2, 5), (1, 6)]
    )
    np.testing.assert_array_equal(single_threaded.coef_, multithreaded.coef_)
    assert not np.array_equal(single_threaded.coef_, other_seed.coef_)


def test_zero_weight_rows_do_not_affect_weights():
    X, y = make_noisy_data(2)
    has_weight = np.arange(len(y)) % 3 > 0
    weighted = Perceptron().fit(X, y, sample_weight=has_weight)
    np.testing.assert_allclose(weighted.coef_, Perceptron().fit(X[has_weight], y[has_weight]).coef_)


@pytest.mark.parametrize(("params", "reason"), [({"tol": 0.001}, "loss"), ({"early_stopping": True}, "held-out")])
def test_stop_reason_identifies_stopping_criterion(params, reason):
    model = Perceptron(**params).fit(*make_noisy_data(2))
    assert reason in model.stop_reason_
    assert 5 < model.n_iter_ < 1000


def test_perceptron_works_in_scikit_learn_meta_estimators():
    pipeline = make_pipeline(PolynomialFeatures(2), Perceptron())
    assert pipeline.fit(CORNERS, XOR).predict(CORNERS).tolist() == XOR
    assert GridSearchCV(Perceptron(), {"margin": [0.5, 1]}).fit(*IRIS).best_score_ > 0.93
    probabilities = CalibratedClassifierCV(Perceptron()).fit(*IRIS).predict_proba(IRIS[0])
    assert (probabilities.argmax(axis=1) == IRIS[1]).mean() > 0.9


def test_sigint_interrupts_long_fit():
    X, y = make_noisy_data(2, row_count=20_000)
    Perceptron(max_iter=1).fit(X, y)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        Perceptron(max_iter=10**9).fit(X, y)


@pytest.mark.parametrize("to_matrix", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_blockwise_scores_match_matrix_product(to_matrix, n_jobs):
    X = np.random.default_rng(0).integers(0, 3, (30_000, 120)).astype(np.float32)
    model = Perceptron(max_iter=1, n_jobs=n_jobs).fit(X[:300], np.arange(300) % 3)
    expected = X @ model.coef_.T + model.intercept_
    np.testing.assert_allclose(model.decision_function(to_matrix(X)), expected, atol=1e-9)


@pytest.mark.parametrize(("offset", "scale"), [(3, 1), (1e5, 1), (0, 1e-36), (0, 1e36)])
def test_wide_float32_fit_is_accurate_at_extreme_scales(offset, scale):
    X, y = datasets.make_blobs(600, 500, centers=10, cluster_std=20, random_state=0)
    X = (X / 20 * scale + offset).astype(np.float32)
    assert Perceptron(max_iter=3).fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.95


@pytest.mark.parametrize("to_matrix", [np.asarray, sparse.csr_array])
def test_penalized_classic_stops_on_same_epoch_as_scikit_learn(to_matrix):
    rng = np.random.default_rng(0)
    for penalty in ["l2", "l1", "elasticnet"] * 20:
        X = rng.normal(size=(60, 5)) * (rng.random((60, 5)) < 0.7)
        y = X[:, 0] + rng.normal(size=60) > 0
        params = {"penalty": penalty, "alpha": 10 ** rng.uniform(-3, -1), "tol": 0.001}
        model = Perceptron.classic(shuffle=False, **params).fit(to_matrix(X), y)
        reference = linear_model.Perceptron(shuffle=False, **params).fit(X, y)
        assert model.n_iter_ == reference.n_iter_
        np.testing.assert_allclose(model.coef_, reference.coef_, atol=1e-8)


def test_textbook_rule_keeps_average_that_misclassifies_a_row():
    X = [[1], [3], [4]]
    y = [0, 0, 1]
    shared_parameters = {"shuffle": False}
    epoch_count = Perceptron.classic(**shared_parameters).fit(X, y).n_iter_
    model = Perceptron.classic(keep="average", max_iter=epoch_count, **shared_parameters).fit(X, y)
    sgd_parameters = {"penalty": None, "learning_rate": "constant", "eta0": 1, "tol": None, **shared_parameters}
    reference = linear_model.SGDClassifier("perceptron", average=True, max_iter=epoch_count, **sgd_parameters).fit(X, y)
    assert (model.updates_[-1], model.converged_) == (0, False)
    np.testing.assert_allclose(model.coef_, reference.coef_)


def test_ndarray_with_dask_protocol_is_treated_as_array():
    class ArrayWithDaskProtocol(np.ndarray):
        def __dask_graph__(self):
            return None

    X = CORNERS.view(ArrayWithDaskProtocol)
    assert Perceptron().fit(X, AND).predict(X).tolist() == AND


def test_model_exceeding_available_memory_is_rejected(monkeypatch):
    monkeypatch.setattr(resources, "get_available_memory", lambda: 4 * 10**9)
    with pytest.raises(DataError, match=r"2,000 sets of 100,000 weights takes 8\.0 GB"):
        Perceptron().fit(sparse.eye_array(2000, 100_000), np.arange(2000))
