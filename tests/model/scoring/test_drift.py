"""Drift notes name a column that became constant, missing or rescaled, and no other column."""

import json
import re

import numpy as np
import polars as pl
import pytest

import rosenblatt as rb


@pytest.fixture(scope="module")
def trust_directory(cases_directory):
    return cases_directory / "trust"


@pytest.fixture(scope="module")
def model_path(trust_directory, tmp_path_factory):
    path = tmp_path_factory.mktemp("drift") / "model"
    rb.train(trust_directory / "drift_train.csv").save(path)
    return path


@pytest.mark.parametrize("command", ["predict", "evaluate"])
@pytest.mark.parametrize(
    ("batch", "expected_columns"), [("stuck", ["late"]), ("null", ["late"]), ("units", ["paid"]), ("ok", [])]
)
def test_drift_note_names_only_the_corrupted_column(
    run_cli, trust_directory, model_path, command, batch, expected_columns
):
    result = run_cli(command, model_path, trust_directory / f"drift_{batch}.csv")
    assert result.status == 0
    assert re.findall(r'^"(\w+)"', result.err, re.M) == expected_columns


def test_evaluate_prints_expected_and_observed_rates(run_cli, trust_directory, model_path):
    path = trust_directory / "drift_rate.csv"
    expected = rb.load(model_path).probabilities(path)[:, 1].mean()
    observed = pl.read_csv(path)["bad"].mean()
    assert (expected, observed) == pytest.approx((0.11, 0.29), abs=0.005)
    percentages = re.search(r"expected ([\d.]+)% .* ([\d.]+)%", run_cli("evaluate", model_path, path).out).groups()
    assert [float(percentage) / 100 for percentage in percentages] == pytest.approx([expected, observed], abs=0.00051)


def make_orders(row_count, seed):
    rng = np.random.default_rng(seed)
    table = {
        "price": rng.lognormal(3, 1, row_count).round(2),
        "items": rng.poisson(2, row_count),
        "rating": pl.Series(rng.normal(size=row_count)).set(pl.Series(rng.random(row_count) < 0.1), None),
        "shop": rng.choice([*"abcdefgh"], row_count),
    }
    score = np.log(table["price"]) - table["items"] + (table["shop"] < "d")
    return pl.DataFrame(table).with_columns(y=score + rng.logistic(size=row_count) > 1)


@pytest.fixture(scope="module")
def model():
    return rb.train(make_orders(2000, seed=0))


@pytest.mark.parametrize("row_count", [5, 25, 100, 3000])
def test_batches_from_training_distribution_have_no_notes(model, row_count):
    assert [model.evaluate(make_orders(row_count, seed)).notes for seed in range(1, 16)] == [()] * 15


@pytest.mark.parametrize(
    "change",
    [
        {"price": 20.0},
        {"items": 2},
        {"shop": pl.lit("c")},
        {"price": None},
        {"shop": None},
        {"price": pl.col("price") * 100},
        {"items": pl.col("items") * 12},
    ],
    ids=["constant price", "constant count", "constant shop", "missing price", "missing shop", "cents", "dozens"],
)
def test_drift_note_names_only_the_changed_column(model, change):
    [note] = model.evaluate(make_orders(200, seed=1).with_columns(**change)).notes
    assert note.startswith(f'"{next(iter(change))}"')


def test_shift_equals_population_stability_index(run_cli, write_file, tmp_path):
    def make_table(fraction):
        return pl.DataFrame({"kind": np.where(np.arange(4000) < 4000 * fraction, "a", "b")}).with_columns(
            y=np.arange(4000) % 2
        )

    rb.train(make_table(0.5)).save(tmp_path / "model")
    result = run_cli("evaluate", tmp_path / "model", write_file(make_table(0.2).write_csv()), "--json")
    expected_psi = (0.2 - 0.5) * np.log(0.2 / 0.5) + (0.8 - 0.5) * np.log(0.8 / 0.5)
    assert json.loads(result.out)["shift"] == {"kind": pytest.approx(expected_psi, abs=0.002)}


def test_population_matching_sample_weights_has_no_drift(trust_directory):
    model = rb.train(trust_directory / "weight_sample.csv", weight="w")
    assert model.evaluate(trust_directory / "weight_population.csv.gz").notes == ()
