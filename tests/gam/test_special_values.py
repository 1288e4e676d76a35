"""Inference of special values, and its precedence below a monotone constraint."""

import numpy as np
import polars as pl
import pytest

import rosenblatt as rb
from rosenblatt.gam.quantile_bins import compute_numeric_bins

MONOTONE_CASES = [("monotone_zero.csv", "salary", "down"), ("monotone_cap.csv", "days_late", "up")]


def assert_monotone(probabilities, direction):
    steps = np.diff(probabilities[:, 1]) * (1 if direction == "up" else -1)
    assert steps.min() >= -1e-12


def make_sweep(table, column):
    values = np.union1d(table[column], np.linspace(-10, 2 * table[column].max(), 200))
    return pl.DataFrame({column: values, "age": np.full(len(values), 45.0)})


@pytest.mark.parametrize("options", [{}, {"gates": 0}, {"points": 4}, {"scorecard": (600, 50, 20)}], ids=str)
@pytest.mark.parametrize(("file_name", "column", "direction"), MONOTONE_CASES)
def test_monotone_constraint_covers_separated_values(cases_directory, file_name, column, direction, options):
    table = pl.read_csv(cases_directory / "defaults" / file_name)
    # A second informative column keeps a card from being empty.
    table = table.with_columns(age=pl.col("age") + 15 * pl.col("default"))
    model = rb.train(table[::2], monotone={column: direction}, **options)
    sweep = make_sweep(table, column)
    assert_monotone(model.probabilities(sweep), direction)
    assert_monotone(model.update(table[1::2]).probabilities(sweep), direction)


@pytest.mark.parametrize("estimator_name", ["GatePerceptron", "PointsPerceptron"])
@pytest.mark.parametrize(("file_name", "column", "direction"), MONOTONE_CASES)
def test_estimator_monotone_constraint_covers_separated_values(
    cases_directory, file_name, column, direction, estimator_name
):
    table = pl.read_csv(cases_directory / "defaults" / file_name)
    estimator = getattr(rb, estimator_name)(monotone={0: direction})
    estimator.fit(table.drop("default").to_numpy(), table["default"].to_numpy())
    assert_monotone(estimator.predict_proba(make_sweep(table, column).to_numpy()), direction)


def test_named_special_value_is_exempt_from_monotone_constraint(cases_directory):
    model = rb.train(
        cases_directory / "defaults" / "monotone_zero.csv", monotone={"salary": "down"}, codes={"salary": [0]}
    )
    special_value_risk, ordinary_risk = model.probabilities({"salary": [0, 52_000], "age": [45, 45]})[:, 1]
    assert special_value_risk < 0.2 < 0.7 < ordinary_risk


def test_shared_special_value_is_detected_in_every_column(cases_directory):
    model = rb.train(cases_directory / "defaults" / "scorecard_code.csv", scorecard=(600, 50, 20))
    assert [bins.special_values.tolist() for bins in model.predictor.additive_model.bins] == [[-9]] * 3
    applicants = {"percent_on_time": [0, 100], "inquiries": [1, 1], "months_on_file": [30, 30]}
    never_on_time, always_on_time = model.probabilities(applicants)[:, 1]
    assert never_on_time > always_on_time


@pytest.mark.parametrize("step", [0.01, 1, 5, 25])
@pytest.mark.parametrize("seed", range(5))
def test_negative_sentinel_is_detected_at_any_resolution(seed, step):
    random = np.random.default_rng(seed)
    percentages = np.round(100 * random.beta(8, 1, 1000) / step) * step
    assert compute_numeric_bins(np.concatenate([percentages, [0] * 3, [-9] * 50]), 32).special_values.tolist() == [-9]


@pytest.mark.parametrize("step", [1, 10])
@pytest.mark.parametrize("minimum", [-1, -2, -4, -20])
def test_evenly_spaced_negative_values_are_not_special(minimum, step):
    values = np.repeat(np.arange(minimum, 9.0), 30) * step
    assert compute_numeric_bins(values, 32).special_values.tolist() == []
