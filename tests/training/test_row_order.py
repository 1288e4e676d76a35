"""Sorted rows are validated as shuffled rows are, and a series is held out in blocks."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter
from sklearn.metrics import roc_auc_score

import rosenblatt as rb
from rosenblatt.gam.series import count_blocks

SORT_KEYS = [["x"], ["follower"], ["y"], ["y", "x"], ["store", "x"], ["size", "x"], ["store", "y"], ["store", "size"]]


@pytest.fixture(scope="module")
def defaults_directory(cases_directory):
    return cases_directory / "defaults"


def is_series(model):
    return "neighbouring rows" in model.summary.judged_by


def make_independent_rows(seed, row_count, noise_scale, class_count=2):
    """Return rows in which four columns are correlated with `x`, and three more depend on the store and the class."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=row_count)
    store = rng.integers(12, size=row_count)
    y = np.digitize(x + rng.normal(size=row_count), np.linspace(-2, 2, class_count + 1)[1:-1])
    noise_terms = noise_scale * rng.normal(size=(7, row_count))
    columns = {
        "x": x,
        "follower": 3 * x + noise_terms[0],
        "growth": np.exp(x + noise_terms[1]),
        "decline": noise_terms[2] - x,
    }
    columns |= {"cube": x**3 + noise_terms[3], "size": rng.integers(15, size=row_count), "store": store}
    for index in range(3):
        effects = rng.normal(size=(12, class_count))
        columns[f"effect_{index}"] = effects[store, y] + noise_terms[4 + index]
    return pl.DataFrame(columns).select(pl.all().round(3), y=y)


def make_series(seed, row_count, column_count, ar_coefficient=0.99, smoothing=0.0, decimals=2):
    """Return autocorrelated readings, with a slowly changing label that is unrelated to them."""
    rng = np.random.default_rng(seed)
    signals = lfilter([1], [1, -ar_coefficient], rng.normal(size=(column_count + 1, row_count)))
    signals = lfilter([1 - smoothing], [1, -smoothing], signals)
    readings = {f"reading_{index}": signal.round(decimals) for index, signal in enumerate(signals[1:])}
    return pl.DataFrame(readings | {"y": signals[0] > np.median(signals[0])})


@pytest.mark.parametrize("row_count", [40, 150, 600, 5000])
@pytest.mark.parametrize("class_count", [2, 20])
def test_sorted_independent_rows_are_not_a_series(row_count, class_count):
    for seed, noise_scale in enumerate([0, 0.003, 0.03, 0.1, 0.3, 1]):
        table = make_independent_rows(seed, row_count, noise_scale, class_count)
        for sort_keys in SORT_KEYS:
            for column_names in table.columns[:-1], table.columns[:3], ["store", *table.columns[-4:-1]]:
                if {*sort_keys} <= {*column_names, "y"}:
                    sorted_table = table.sort(sort_keys, descending=seed % 2 == 1, maintain_order=True)
                    numeric_columns = [sorted_table[name].to_numpy() for name in column_names]
                    assert count_blocks(numeric_columns, [sorted_table["y"].to_numpy()]) == 0, (
                        noise_scale,
                        sort_keys,
                        column_names,
                    )


@pytest.mark.parametrize("row_count", [100, 400, 3000, 50_000])
@pytest.mark.parametrize("column_count", [2, 3, 8])
def test_autocorrelated_readings_are_a_series(row_count, column_count):
    for seed, (smoothing, decimals) in enumerate([(0, 2), (0.8, 2), (0.95, 3), (0.5, 1)]):
        table = make_series(seed, row_count, column_count, ar_coefficient=0.98, smoothing=smoothing, decimals=decimals)
        *numeric_columns, labels = (column.to_numpy() for column in table)
        assert count_blocks(numeric_columns, [labels]) >= 5, (smoothing, decimals)


@pytest.mark.parametrize("sort_keys", SORT_KEYS[::2], ids=str)
def test_sorting_changes_neither_the_metrics_nor_the_model(sort_keys):
    table = make_independent_rows(0, 800, 0.02).select("x", "follower", "growth", "store", "size", "y")
    shuffled_model = rb.train(table, category="store")
    sorted_model = rb.train(table.sort(sort_keys), category="store")
    assert sorted_model.summary.judged_by == "5-fold cross-validation"
    assert sorted_model.summary.accuracy == pytest.approx(shuffled_model.summary.accuracy, abs=0.02)
    assert np.abs(sorted_model.probabilities(table) - shuffled_model.probabilities(table)).mean() < 0.02


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("file_name", "expected_accuracy"), [("sorted_accuracy.csv", 0.865), ("sorted_model.csv", 0.82)]
)
def test_a_sorted_file_has_the_accuracy_of_its_shuffled_rows(defaults_directory, file_name, expected_accuracy, stream):
    summary = rb.train(defaults_directory / file_name, stream=stream).summary
    assert summary.accuracy == pytest.approx(expected_accuracy, abs=0.02)


def test_a_sorted_file_gives_an_accurate_model_and_estimator(defaults_directory):
    table = pl.read_csv(defaults_directory / "sorted_model.csv")
    test_table = pl.read_csv(defaults_directory / "sorted_model_fresh.csv")
    assert rb.train(table).evaluate(test_table).accuracy > 0.83
    estimator = rb.GatePerceptron().fit(table[:, :2].to_numpy(), table["bought"].to_numpy())
    assert estimator.score(test_table[:, :2].to_numpy(), test_table["bought"].to_numpy()) > 0.83


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("file_name", "row_count"), [("series_short.csv", 400), ("series_long.csv", 1500)])
def test_an_undated_series_is_held_out_in_five_folds(defaults_directory, file_name, row_count, stream):
    summary = rb.train(defaults_directory / file_name, stream=stream).summary
    assert summary.judged_by == "5-fold cross-validation, in runs of neighbouring rows"
    assert summary.evaluation.rows == row_count
    # The label is unrelated to the readings. Over such series the accuracy has a standard deviation of 0.12.
    assert summary.accuracy < 0.75


def test_a_dated_series_is_found_in_any_row_order():
    timestamps = [datetime(2024, 1, 1) + timedelta(minutes=index) for index in range(600)]
    table = make_series(0, 600, 4, smoothing=0.8).with_columns(time=pl.Series(timestamps))
    for reordered_table in table, table.sort("reading_0"), table.sample(fraction=1, shuffle=True, seed=0):
        assert is_series(rb.train(reordered_table, "y"))


@pytest.mark.parametrize(("repeat_count", "decimals"), [(1, 0), (2, 2)])
def test_every_row_of_a_series_with_equal_rows_is_held_out(repeat_count, decimals):
    table = pl.concat([make_series(1, 1500, 3, smoothing=0.9, decimals=decimals)] * repeat_count)
    model = rb.train(table)
    assert is_series(model)
    assert model.summary.evaluation.rows == table.height
    assert model.summary.accuracy < 0.7


@pytest.mark.parametrize("row_count", [10, 11, 19, 30, 60, 130])
def test_a_table_of_ten_rows_has_a_held_out_metric(row_count):
    duplicated_table = pl.concat([make_series(0, row_count // 2, 2, ar_coefficient=0)] * 3).head(row_count)
    near_constant_table = pl.DataFrame({"x": [0.0] * (row_count - 1) + [1.5], "y": np.arange(row_count) % 2})
    for table in make_series(0, row_count, 3, smoothing=0.8), duplicated_table, near_constant_table:
        summary = rb.train(table).summary
        assert "cross-validation" in summary.judged_by
        assert summary.evaluation.rows == row_count


@pytest.mark.parametrize("block_rows", [100_000, 150])
def test_held_out_row_indices_join_scores_to_the_callers_rows(defaults_directory, monkeypatch, block_rows):
    monkeypatch.setattr("rosenblatt.training.stores.BLOCK_ROWS", block_rows)
    table = pl.read_csv(defaults_directory / "plain.csv")
    labels = table[:, -1].scatter([0, 7, 200], None).scatter([3], 7777)
    model = rb.train(table.with_columns(labels), stream=True)
    validation_scores = model.summary.held_out
    assert not {0, 3, 7, 200} & set(validation_scores.row_indices)
    is_positive = (labels == model.classes[1]).gather(validation_scores.row_indices)
    assert is_positive.to_list() == (validation_scores.codes == 1).tolist()
    assert roc_auc_score(is_positive, validation_scores.scores[:, 0]) > 0.75


def test_held_out_row_indices_continue_across_files(defaults_directory, tmp_path):
    table = pl.read_csv(defaults_directory / "plain.csv")
    for index, partition in enumerate(table.iter_slices(200)):
        partition.write_csv(tmp_path / f"part-{index}.csv")
    model = rb.train(tmp_path)
    assert model.summary.held_out.row_indices.tolist() == list(range(table.height))
    assert [model.classes[class_index] for class_index in model.summary.held_out.codes] == table[:, -1].to_list()
