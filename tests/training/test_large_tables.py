"""Streaming and clusters, on small tables that are split into many blocks."""

import socket
import sys
import tempfile

import numpy as np
import polars as pl
import psutil
import pytest
from sklearn.datasets import dump_svmlight_file

import rosenblatt as rb
from rosenblatt.data.readers import text as text_file
from rosenblatt.training import stores


def make_sorted_table(row_count, seed):
    """Return three noisy classes, sorted by class. Only the last class has the shop "late"."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 6))
    scores = X @ np.random.default_rng(0).normal(size=(6, 3)) + rng.normal(size=(row_count, 3)) / 2
    y = scores.argmax(axis=1)
    shop = np.where((y == 2) & (rng.random(row_count) < 0.3), "late", rng.choice(["a", "b"], row_count))
    table = pl.DataFrame((X * [1, 10, 100, 1, 1, 1] + 50).round(4)).with_columns(shop=shop, y=y)
    return table.sort("y", maintain_order=True)


@pytest.fixture(scope="module")
def sorted_table():
    return make_sorted_table(20_000, seed=1)


@pytest.fixture(scope="module")
def measure_accuracy():
    test_table = make_sorted_table(20_000, seed=2)
    return lambda model: model.evaluate(test_table).accuracy


@pytest.fixture
def partition_directory(sorted_table, tmp_path):
    for partition_index, (start, end) in enumerate([(0, 500), (500, 500), (500, 9000), (9000, 20_000)]):
        sorted_table[start:end].write_csv(tmp_path / f"{partition_index}.csv")
    return tmp_path


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(text_file, "BLOCK_LENGTH", 50_000)
    monkeypatch.setattr(stores, "BLOCK_BYTES", 100_000)


def test_streaming_sorted_table_matches_in_memory_accuracy(sorted_table, partition_directory, measure_accuracy):
    streamed_model = rb.train(partition_directory, stream=True)
    in_memory_model = rb.train(sorted_table)
    assert streamed_model.features == in_memory_model.features
    assert streamed_model.summary.counts == in_memory_model.summary.counts
    assert measure_accuracy(streamed_model) >= measure_accuracy(in_memory_model) - 0.005
    assert streamed_model.summary.accuracy == pytest.approx(measure_accuracy(streamed_model), abs=0.02)


def test_streamed_misclassification_reports_file_and_line(partition_directory):
    worst_error = rb.train(partition_directory, stream=True).summary.mistakes[0]
    path, line_number = worst_error.place.split(", line ")
    row = pl.read_csv(path).row(int(line_number) - 2, named=True)
    assert (row["y"], row["column_0"]) == (worst_error.label, float(worst_error.cells["column_0"]))


def test_parquet_and_libsvm_streaming_matches_in_memory_accuracy(sorted_table, tmp_path):
    numeric_table = sorted_table.drop("shop")
    numeric_table.write_parquet(tmp_path / "table.parquet")
    dump_svmlight_file(numeric_table.drop("y").to_numpy(), numeric_table["y"], str(tmp_path / "table.svm"))
    expected_accuracy = rb.train(numeric_table).evaluate(numeric_table).accuracy
    for path in tmp_path.iterdir():
        assert rb.train(path, stream=True).evaluate(path).accuracy >= expected_accuracy - 0.005


def test_train_streams_automatically_with_insufficient_memory(partition_directory, monkeypatch):
    monkeypatch.setattr(stores, "get_available_memory", lambda: 5_000_000)
    summary = rb.train(partition_directory).summary
    assert summary.rows == 20_000
    assert "streamed" in summary.notes[-1]


def test_interrupt_removes_spill_files(partition_directory, tmp_path_factory, monkeypatch):
    spill_directory = tmp_path_factory.mktemp("spills")
    monkeypatch.setattr(tempfile, "tempdir", str(spill_directory))

    def raise_interrupt(stage, completed_count, total_count):
        if stage.startswith("Training"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rb.train(partition_directory, stream=True, progress=raise_interrupt)
    assert not list(spill_directory.iterdir())
    assert not [file for file in psutil.Process().open_files() if str(spill_directory) in file.path]


@pytest.mark.slow
def test_local_cluster_matches_in_memory_accuracy(sorted_table, partition_directory, measure_accuracy):
    cluster_model = rb.train(partition_directory, cluster="local", n_jobs=2)
    in_memory_model = rb.train(sorted_table)
    assert cluster_model.features == in_memory_model.features
    assert measure_accuracy(cluster_model) >= measure_accuracy(in_memory_model) - 0.005
    assert cluster_model.summary.accuracy == pytest.approx(measure_accuracy(cluster_model), abs=0.02)
    assert not any(misclassification.cells for misclassification in cluster_model.summary.mistakes)


def test_unreachable_scheduler_reports_error(run_cli, partition_directory, monkeypatch):
    monkeypatch.setattr("rosenblatt.training.cluster.CONNECT_TIMEOUT_SECONDS", 0.5)
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        port = unlistening_socket.getsockname()[1]
        result = run_cli("train", partition_directory, "--cluster", f"tcp://127.0.0.1:{port}")
    assert result.status == 1
    assert "No Dask scheduler answers" in result.err


def test_missing_dask_extra_reports_install_command(run_cli, partition_directory, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert 'pip install ".[dask]"' in run_cli("train", partition_directory, "--cluster", "local").err
