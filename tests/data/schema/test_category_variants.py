"""Distinct values keep distinct keys, and misspelled variants share the key of their value."""

import pytest

import rosenblatt as rb


def compute_distinct_keys(read_table, cells, **options):
    table = read_table({"x": cells, "y": [index % 2 for index in range(len(cells))]}, **options)
    return set(map(table.columns["x"].compute_key, (cell or "" for cell in cells)))


@pytest.mark.parametrize(
    "cells",
    [
        ["AA"] * 90 + ["Aa"] * 9 + ["aa"],
        ["AABB", "AaBb", "aabb", "Aabb"] * 10,
        ["A", "a", "B", "b"] * 2,
        ["Mb", "MB", "kB", "GB", "TB"] * 10,
        ["Polish", "polish", "wax"] * 10,
        ["345.1", "345.10", "250.0"] * 10,
        ["07", "7", "12"] * 10,
        ["x²", "x2", "y"] * 10,
        ["NA", "US", "DE", None] * 5,
        ["NA", "EMEA", "APAC", None] * 5,
        ["Na", "Cl", "Fe", "?"] * 5,
    ],
)
def test_distinct_values_keep_distinct_keys(read_table, cells):
    assert len(compute_distinct_keys(read_table, cells)) == len(set(cells))


@pytest.mark.parametrize(
    "cells",
    [
        ["Male", "Female"] * 30 + ["MALE"] * 3 + ["male"],
        ["M", "F"] * 30 + ["m", "f", "m"],
        ["M", "F", "m", "f"] * 10,
        ["Male", "MALE", "Female", "FEMALE"] * 10,
        ["yes", "Yes", "no"] * 10,
        ["yes", "no"] * 30 + ["Y", "1"],
        ["red", None, "NA", "?", "n/a"] * 5,
    ],
)
def test_variants_of_value_share_one_key(read_table, cells):
    assert len(compute_distinct_keys(read_table, cells)) == 2


def test_exact_option_disables_normalization(read_table):
    cells = ["1"] * 30 + ["1.0", "NA", "?", None]
    assert compute_distinct_keys(read_table, cells, exact="x") == {"1", "1.0", "NA", "?", None}


def test_model_file_preserves_exact_columns(tmp_path):
    rows = {"x": ["AA", "Aa", "aa"] * 9, "y": ["p", "P", "q"] * 9}
    rb.train(rows, gates=0).save(tmp_path / "model")
    assert rb.load(tmp_path / "model").predict(rows).tolist() == rows["y"]


@pytest.mark.parametrize("labels", [["NA", "EU", "AS"], ["Polish", "polish", "wax"]])
def test_ambiguous_labels_error_names_exact_option(read_table, labels):
    rows = {"x": [1.5, 2.5, 3.5] * 10, "y": labels * 10}
    with pytest.raises(rb.DataError, match="exact='y'"):
        read_table(rows)
    assert read_table(rows, exact="y").classes == dict.fromkeys(labels, 10)


@pytest.mark.parametrize("labels", [["cat", "dog", "nan"], ["UP", "DOWN", "NULL"]])
def test_missing_token_is_not_class_despite_equal_length(read_table, labels):
    assert read_table({"x": [1.5, 2.5, 3.5] * 10, "y": labels * 10}).row_count == 20


@pytest.mark.parametrize(
    ("labels", "order"),
    [(["+", "-"], ["-", "+"]), (["+1", "−1"], [-1, 1]), (["+", "−"], ["−", "+"])],
)
def test_plus_sign_is_positive_class(read_table, write_file, labels, order):
    assert list(read_table(write_file(f"x,y\n1.5,{labels[0]}\n2.5,{labels[1]}\n")).classes) == order


def test_positive_option_selects_positive_class(read_table):
    rows = {"x": [1.5, 2.5, 3.5], "y": ["fraud", "ok", "ok"]}
    assert list(read_table(rows, positive="Fraud").classes.items()) == [("ok", 2), ("fraud", 1)]
    with pytest.raises(rb.DataError, match='Did you mean "fraud"'):
        read_table(rows, positive="frad")
    with pytest.raises(rb.DataError, match="is for a label of two classes"):
        read_table(rows | {"y": ["a", "b", "c"]}, positive="a")
