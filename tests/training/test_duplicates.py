"""Duplicate rows stay in one fold, and rows that are equal by chance do not."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import rosenblatt as rb
from rosenblatt.training.options import TrainOptions
from rosenblatt.training.stores import open_local_store

ORIGINAL_COUNT = 200


@pytest.fixture(scope="module")
def defaults_directory(cases_directory):
    return cases_directory / "defaults"


def make_originals(column_type, rng):
    vocabulary = np.array(["".join(letters) for letters in rng.choice([*"abcdefghij"], (300, 5))])
    columns_by_type = {
        "text": {"text": [" ".join(row) for row in rng.choice(vocabulary, (ORIGINAL_COUNT, 8))]},
        "numeric": {f"x{index}": rng.normal(size=ORIGINAL_COUNT).round(2) for index in range(5)},
        "integer": {f"x{index}": rng.integers(100, size=ORIGINAL_COUNT) for index in range(4)},
        "categorical": {f"x{index}": rng.choice(vocabulary[:6], ORIGINAL_COUNT) for index in range(8)},
        "wide": {f"x{index}": rng.integers(3, size=ORIGINAL_COUNT) for index in range(70)},
    }
    return pl.DataFrame(columns_by_type[column_type]).with_columns(y=rng.integers(2, size=ORIGINAL_COUNT))


def transform_copy(table, perturbation, copy_index, rng):
    string_columns = pl.col(pl.String)
    row_count = table.height
    match perturbation:
        case "labels":
            return table.with_columns(y=table["y"] ^ pl.Series(rng.random(row_count) < 0.08).cast(pl.Int64))
        case "case" if copy_index % 2:
            return table.with_columns(string_columns.str.to_uppercase())
        case "whitespace":
            return table.with_columns(string_columns + " " * copy_index)
        case "source":
            return table.with_columns(source=pl.lit(f"source {copy_index}"))
        case "measurement":
            return table.with_columns(measurement=rng.normal(size=row_count).round(1))
        case "id and date":
            dates = [
                date(2024, 1, 1) + timedelta(days=int(day_offset)) for day_offset in rng.integers(300, size=row_count)
            ]
            return table.with_columns(amount=rng.random(row_count), loaded=pl.Series(dates))
    return table


def read_examples(table, stream=False):
    """Return the training examples of `table`, with column `y` as the target."""
    table = table.select(pl.exclude("y"), "y")
    with open_local_store(table, TrainOptions(stream=stream), lambda *_: None) as (_, store):
        return store.apply_to_sample(lambda examples: examples)


def measure_split_fraction(examples, original_indices):
    """Return the fraction of the original rows whose copies are in several folds."""
    fold_assignments = pl.DataFrame(
        {"original": original_indices[examples.row_indices], "fold": examples.fold_indices[:, 0]}
    )
    return (fold_assignments.group_by("original").agg(pl.n_unique("fold"))["fold"] > 1).mean()


@pytest.mark.parametrize(
    "perturbation", ["none", "labels", "case", "whitespace", "source", "measurement", "id and date"]
)
@pytest.mark.parametrize("column_type", ["text", "numeric", "integer", "categorical", "wide"])
def test_copies_of_a_row_share_a_fold(column_type, perturbation):
    for copy_count, stream in (2, False), (5, True):
        rng = np.random.default_rng(copy_count)
        originals = make_originals(column_type, rng)
        table = pl.concat(transform_copy(originals, perturbation, index, rng) for index in range(copy_count))
        permutation = rng.permutation(table.height)
        examples = read_examples(table[permutation], stream=stream)
        assert measure_split_fraction(examples, permutation % ORIGINAL_COUNT) < 0.03


@pytest.mark.parametrize("column_type", ["numeric", "integer", "categorical"])
def test_copies_that_each_differ_in_another_column_share_a_fold(column_type):
    originals = make_originals(column_type, np.random.default_rng(0))
    copies = [originals.with_columns(pl.col(name).shuffle(seed=0)) for name in originals.columns[:3]]
    table = pl.concat([originals, *copies])
    assert measure_split_fraction(read_examples(table), np.arange(table.height) % ORIGINAL_COUNT) < 0.03


def test_texts_that_differ_in_a_unique_token_share_a_fold():
    table = pl.concat([make_originals("text", np.random.default_rng(0))] * 3)
    table = table.with_columns(pl.format("{} ticket{}", "text", pl.row_index()))
    assert measure_split_fraction(read_examples(table), np.arange(table.height) % ORIGINAL_COUNT) == 0


def test_an_oversampled_minority_is_not_split():
    table = make_originals("numeric", np.random.default_rng(0)).with_columns(y=pl.row_index() < 10)
    original_indices = np.append(np.arange(ORIGINAL_COUNT), np.arange(180) % 10)
    assert measure_split_fraction(read_examples(table[original_indices]), original_indices) == 0


@pytest.mark.parametrize("perturbation", ["flipped", "case", "space", "source"])
@pytest.mark.parametrize("stream", [False, True])
def test_copied_texts_with_random_labels_are_not_predictable(defaults_directory, perturbation, stream):
    assert rb.train(defaults_directory / f"copies_{perturbation}.csv", stream=stream).summary.accuracy < 0.6


def test_the_estimator_is_not_confident_about_copied_noise():
    rng = np.random.default_rng(0)
    X = np.tile(rng.normal(size=(150, 5)), (6, 1))
    y = np.tile(rng.integers(2, size=150), 6)
    X = np.column_stack([X, rng.integers(3, size=900)])
    estimator = rb.GatePerceptron().fit(X, y ^ (rng.random(900) < 0.04))
    mean_confidence = estimator.predict_proba(rng.normal(size=(500, 6))).max(axis=1).mean()
    majority_rate = max(y.mean(), 1 - y.mean())
    assert mean_confidence < majority_rate + 0.05


@pytest.mark.parametrize("zero_fraction", [0.08, 0.15, 0.6, 0.9])
@pytest.mark.parametrize("column_count", [1, 2, 5])
@pytest.mark.parametrize("has_common_mask", [False, True])
def test_all_zero_rows_are_distributed_across_folds(zero_fraction, column_count, has_common_mask):
    rng = np.random.default_rng(0)
    is_zero = rng.random((800, 1 if has_common_mask else column_count)) < zero_fraction
    amounts = np.where(is_zero, 0, rng.lognormal(5, 1, (800, column_count)).round(2))
    examples = read_examples(pl.DataFrame(amounts).with_columns(y=amounts[:, 0] > 0))
    zero_folds = examples.fold_indices[~amounts.any(axis=1), 0]
    assert len(zero_folds) < 10 or np.bincount(zero_folds).max() < 0.6 * len(zero_folds)


@pytest.mark.parametrize(("column_count", "level_count"), [(1, 40), (2, 8), (3, 5), (6, 3), (10, 2)])
@pytest.mark.parametrize("correlation", [0, 0.7])
def test_low_cardinality_rows_are_not_duplicates(column_count, level_count, correlation):
    rng = np.random.default_rng(0)
    levels = rng.integers(level_count, size=(1500, column_count))
    levels = np.where(rng.random(levels.shape) < correlation, levels[:, :1], levels)
    for table in pl.DataFrame(levels), pl.DataFrame(np.char.add("v", levels.astype(str))):
        assert read_examples(table.with_columns(y=levels[:, 0] % 2)).duplicate_ids is None


def test_rows_of_one_product_are_not_duplicates():
    rng = np.random.default_rng(0)
    product_indices = rng.integers(40, size=2000)
    table = {"product": [f"p{index}" for index in product_indices], "price": rng.random(40)[product_indices]}
    table |= {"quantity": rng.integers(1, 4, 2000), "y": product_indices % 2}
    assert rb.train(table).summary.accuracy > 0.98


@pytest.mark.parametrize(
    ("case_name", "columns", "expected_accuracy"), [("zero_inflated", None, 0.96), ("several_leaks", "refund", 1)]
)
def test_a_zero_inflated_file_has_the_accuracy_of_one_threshold(
    defaults_directory, case_name, columns, expected_accuracy
):
    summary = rb.train(defaults_directory / f"{case_name}.csv", columns=columns).summary
    assert summary.accuracy == pytest.approx(expected_accuracy, abs=0.015)
