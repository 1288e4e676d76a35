"""Rare classes are neither stored nor omitted from the metrics."""

from itertools import product

import numpy as np
import polars as pl
import pytest

import rosenblatt as rb


@pytest.fixture(scope="module")
def defaults_directory(cases_directory):
    return cases_directory / "defaults"


def read_outputs(model, directory):
    """Return the model file, the HTML report and the SQL export, concatenated into one string."""
    model.save(directory / "saved.model")
    report_html = rb.report(rb.load(directory / "saved.model")).html
    return (directory / "saved.model").read_bytes().decode("latin-1") + report_html + model.to_sql()


@pytest.mark.parametrize("stream", [False, True])
def test_excluded_classes_count_as_errors(defaults_directory, tmp_path, stream):
    rb.train(defaults_directory / "rare_classes.csv", stream=stream).save(tmp_path / "saved.model")
    model = rb.load(tmp_path / "saved.model")
    assert model.summary.evaluation.rows == 600
    assert model.summary.accuracy == pytest.approx(540 / 600, abs=0.01)


def test_excluded_classes_count_in_proportion_in_a_single_fold(defaults_directory, monkeypatch):
    monkeypatch.setattr("rosenblatt.training.stores.BLOCK_ROWS", 200)
    summary = rb.train(defaults_directory / "rare_classes.csv").summary
    assert summary.evaluation.rows < 200
    assert summary.accuracy == pytest.approx(540 / 600, abs=0.02)


def test_one_row_labels_are_not_stored(defaults_directory, tmp_path):
    model = rb.train(defaults_directory / "private_labels.csv")
    assert model.classes == ("late", "repaid")
    assert "referred_" not in read_outputs(model, tmp_path)


@pytest.mark.parametrize(("row_count", "copy_count"), [(8, 1), (15, 1), (15, 2), (40, 3), (300, 1), (300, 6)])
@pytest.mark.parametrize("labels", [("low", "high", "Zorblatt"), (0, 1, 48392071)])
def test_the_label_of_one_distinct_row_is_not_stored(tmp_path, row_count, copy_count, labels):
    table = pl.DataFrame(np.random.default_rng(0).normal(size=(row_count, 3)).round(3))
    table = table.with_columns(y=pl.Series([labels[2], *(labels[index % 2] for index in range(1, row_count))]))
    model = rb.train(pl.concat([table, *[table.head(1)] * (copy_count - 1)]))
    assert str(labels[2]) not in read_outputs(model, tmp_path)


def test_rare_class_with_frequency_weights_is_not_stored():
    table = {"site": [*"aabbc"], "n": [40, 10, 5, 45, 1], "y": ["cured", "ill", "cured", "ill", "Zorblatt"]}
    model = rb.train(table, weight="n")
    assert model.classes == ("cured", "ill")
    assert model.summary.evaluation.rows == 101


@pytest.mark.parametrize("labels", [["Ann", "Bob", "Cyd", "Dee"], ["common"] * 29 + ["Zorblatt"]])
def test_training_raises_if_fewer_than_two_classes_remain(labels):
    table = {"x": np.arange(len(labels)) / 3, "y": labels}
    with pytest.raises(rb.DataError, match="min_rows=1"):
        rb.train(table)
    assert set(rb.train(table, min_rows=1).classes) == set(labels)


@pytest.mark.parametrize("classes", [(0, 1), (-1, 1), (False, True), ("false", "true"), ("no", "yes")])
@pytest.mark.parametrize("input_count", [2, 5])
def test_the_truth_table_of_and_is_learned_exactly(classes, input_count):
    inputs = pl.DataFrame(list(product([0, 1], repeat=input_count)), orient="row")
    table = inputs.with_columns(y=pl.Series([classes[all(row)] for row in inputs.rows()]))
    assert rb.train(table).evaluate(table).accuracy == 1


@pytest.mark.parametrize("labels", [["off", "off", "off", "on"], [*"ABCD"]])
def test_truth_table_keeps_single_row_classes(labels):
    table = {"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "y": labels}
    assert rb.train(table).predict(table).tolist() == labels


def test_training_raises_if_weight_count_exceeds_limit():
    indices = np.random.default_rng(0).permutation(20_000)
    table = {"item": [f"item{index % 5000}" for index in indices], "y": [f"c{index % 1000}" for index in indices]}
    with pytest.raises(rb.DataError, match=r"1,000 classes times 5,000 category levels .* limit is 2,000,000"):
        rb.train(table)
