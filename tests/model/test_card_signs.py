"""A scorecard's points follow each column's marginal weight of evidence, computed here from the raw rows."""

import numpy as np
import polars as pl
import pytest

import rosenblatt as rb
from rosenblatt.training import stores

pytestmark = pytest.mark.filterwarnings("ignore::rosenblatt.DataWarning")

SCALE = 600, 50, 20


def make_correlated_table(seed, row_count=2000):
    """Return rows in which `b` and `region` have conditional effects opposite to their marginal ones."""
    random = np.random.default_rng(seed)
    a = random.integers(12, size=row_count)
    b = a + random.integers(-1, 2, row_count)
    region = (a + random.integers(4, size=row_count)) // 4
    age = random.integers(20, 70, row_count)
    log_odds = 1.2 * a - 0.7 * b - 0.5 * region + (np.abs(age - 45) > 15) - 2.5
    return pl.DataFrame(
        {
            "a": a,
            "b": b,
            "region": np.array(list("nesw"))[region],
            "age": pl.Series(age).scatter(np.arange(0, row_count, 11), None),
            "bad": (log_odds + random.logistic(size=row_count) > 0).astype(int),
        }
    )


def assert_points_follow_woe(model, table):
    contributions = model.explain(table).drop("base")
    assert contributions.to_numpy().any()
    for column in contributions:
        bands = table.group_by(risk=column.round(9)).agg(rate=pl.col("bad").mean()).sort("risk")
        assert bands["rate"].is_sorted(), column.name
        assert (bands["risk"] * (bands["rate"] - table["bad"].mean()) >= 0).all(), column.name


@pytest.mark.parametrize("seed", range(4))
def test_scorecard_points_follow_woe_before_and_after_an_update(seed):
    table, batch = make_correlated_table(seed), make_correlated_table(seed + 10, 1000)
    model = rb.train(table, scorecard=SCALE)
    assert_points_follow_woe(model, table)
    assert_points_follow_woe(model.update(batch), pl.concat([table, batch]))


def test_streamed_scorecard_points_follow_woe_of_all_rows(monkeypatch):
    monkeypatch.setattr(stores, "BLOCK_ROWS", 700)
    table = make_correlated_table(seed=5)
    assert_points_follow_woe(rb.train(table, scorecard=SCALE, stream=True), table)


def test_scorecard_drops_a_column_whose_monotone_direction_opposes_its_woe():
    table = make_correlated_table(seed=6)
    model = rb.train(table, scorecard=SCALE, monotone={"b": "down"})
    assert_points_follow_woe(model, table)
    assert "b" not in model.explain(table).columns


def test_scorecard_log_loss_matches_one_trained_without_the_constrained_columns():
    table, test_table = make_correlated_table(seed=7, row_count=4000), make_correlated_table(seed=8, row_count=20_000)
    model, reduced = (rb.train(table, scorecard=SCALE, ignore=names) for names in ([], ["b", "region"]))
    assert model.evaluate(test_table).log_loss < 1.01 * reduced.evaluate(test_table).log_loss


def test_high_count_gains_points_in_neither_of_two_correlated_columns(cases_directory):
    table = pl.read_csv(cases_directory / "defaults" / "scorecard_signs.csv")
    model = rb.train(table, scorecard=SCALE)
    assert_points_follow_woe(model, table)
    low, high = model.explain({name: [0, 12] for name in table.columns[:2]}).drop("base").to_numpy()
    assert (low <= 0).all()
    assert (high >= 0).all()
