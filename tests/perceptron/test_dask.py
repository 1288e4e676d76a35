import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster
from sklearn.datasets import make_classification

from rosenblatt import Perceptron
from rosenblatt.perceptron.dask import fit_partitions
from rosenblatt.perceptron.settings import PerceptronConfig


def make_train_test_split(class_count):
    X, y = make_classification(
        32_000, 15, n_informative=8, n_classes=class_count, n_clusters_per_class=1, random_state=1
    )
    X = X * np.logspace(-2, 3, 15) + 7
    return X[:12_000], y[:12_000], X[12_000:], y[12_000:]


@pytest.fixture
def client():
    cluster_options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **cluster_options) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.parametrize("class_count", [2, 4])
@pytest.mark.parametrize(
    ("chunk_row_counts", "is_sorted_by_class"),
    [((3000,) * 4, False), ((0, 11_000, 7, 0, 993), False), ((3000,) * 4, True)],
    ids=["even", "uneven and empty", "sorted by class"],
)
def test_dask_accuracy_is_within_half_percent_of_in_memory_fit(class_count, chunk_row_counts, is_sorted_by_class):
    X, y, X_test, y_test = make_train_test_split(class_count)
    in_memory_accuracy = Perceptron().fit(X, y).score(X_test, y_test)
    order = np.argsort(y) if is_sorted_by_class else np.arange(len(y))
    with dask.config.set(scheduler="sync"):
        model = Perceptron().fit(da.from_array(X[order], (chunk_row_counts, -1)), y[order])
    assert model.score(X_test, y_test) >= in_memory_accuracy - 0.005


def test_dask_frame_fit_gives_lazy_predictions():
    table = pd.DataFrame({"a": np.arange(40.0), "b": np.arange(40.0) % 3})
    table["label"] = np.where(table.a < 20, "low", "high")
    frame = dd.from_pandas(table, npartitions=3)
    model = Perceptron(max_iter=10).fit(frame[["a", "b"]], frame.label)
    predictions = model.predict(frame[["a", "b"]])
    scores = model.decision_function(frame[["a", "b"]])
    assert isinstance(predictions, da.Array)
    assert predictions.compute()[[0, -1]].tolist() == ["low", "high"]
    np.testing.assert_allclose(scores.compute(), table[["a", "b"]] @ model.coef_[0] + model.intercept_)


def test_nan_error_reports_partition_index():
    X = np.ones((6, 2))
    X[4, 1] = np.nan
    with pytest.raises(ValueError, match=r"partition 1 .*NaN at row 1, column 1"):
        Perceptron().fit(da.from_array(X, (3, 2)), [0, 1] * 3)


@pytest.mark.slow
def test_cluster_fit_matches_local_fit_after_worker_failure(client):
    X, y, _, _ = make_train_test_split(2)
    partitions = [dask.delayed((X[i::4], y[i::4]), traverse=False) for i in range(4)]
    with dask.config.set(scheduler="sync"):
        expected_model = fit_partitions(partitions, 2, PerceptronConfig()).model
    killed_pids = []

    def stop_worker_abruptly(completed_count, total_count):
        if completed_count > total_count / 3 and not killed_pids:
            nanny = next(iter(client.cluster.workers.values()))
            killed_pids.append(nanny.pid)
            psutil.Process(nanny.pid).kill()

    for progress in None, stop_worker_abruptly:
        model = fit_partitions(partitions, 2, PerceptronConfig(), progress=progress).model
        np.testing.assert_array_equal(model.weights, expected_model.weights)
    assert killed_pids
    assert client.cluster.scheduler.n_tasks > 0
    client.wait_for_workers(2, timeout=60)  # Closing during the worker's restart can stall.


@pytest.mark.parametrize("operation", ["shuffle", "merge"])
def test_labels_stay_aligned_in_frame_with_nondeterministic_order(operation):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.normal(size=4000), "key": rng.integers(100, size=4000)})
    table["label"] = np.where(table.a > 0, "up", "down")
    frame = dd.from_pandas(table, 8)
    key_frame = dd.from_pandas(pd.DataFrame({"key": range(100)}), 3)
    frame = frame.shuffle("key") if operation == "shuffle" else frame.merge(key_frame, broadcast=False)
    model = Perceptron().fit(frame[["a"]], frame.label)
    assert model.score(table[["a"]], table.label) > 0.99
    assert model.score(frame[["a"]], frame.label, frame.key) > 0.99
