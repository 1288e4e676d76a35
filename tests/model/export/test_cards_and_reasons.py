"""Exported scorecard points and reason codes equal those of `predict`."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import rosenblatt as rb

pytestmark = pytest.mark.filterwarnings("ignore::rosenblatt.DataWarning")
SCORECARD_OPTIONS = [{"points": 8}, {"scorecard": (600, 50, 20)}]


def make_loans(seed, row_count):
    rng = np.random.default_rng(seed)
    debt, income = rng.normal(size=(2, row_count))
    day_offsets = rng.integers(900, size=row_count)
    home_ownership = rng.choice(["own", "rent", 'it\'s "odd"'], row_count)
    log_odds = debt - (income > 0) + 2 * debt * (home_ownership == "rent") + (day_offsets % 7 == 0)
    columns = {"debt": debt, "points": pl.Series(income).scatter(range(0, row_count, 7), None)}
    columns |= {
        "home": home_ownership,
        "day": [date(2020, 1, 1) + timedelta(int(day_offset)) for day_offset in day_offsets],
    }
    is_default = log_odds > rng.logistic(size=row_count)
    return pl.DataFrame(columns | {"bad": is_default.astype(int)})


@pytest.mark.parametrize("options", SCORECARD_OPTIONS)
def test_card_points_match_in_every_engine(options, engine, assert_outputs_match):
    training_frame = make_loans(seed=0, row_count=2000).rename({"points": "income"})
    test_frame = make_loans(seed=1, row_count=100).rename({"points": "income"})
    model = rb.train(training_frame, **options)
    assert_outputs_match(engine.score(model, test_frame), model, test_frame)


@pytest.mark.parametrize("against", [False, True])
@pytest.mark.parametrize("options", [{}, *SCORECARD_OPTIONS])
def test_sql_reasons_match_predict(options, against, database, run_cli, tmp_path):
    model = rb.train(make_loans(seed=0, row_count=2000), **options)
    test_frame = make_loans(seed=1, row_count=100).with_row_index("id")
    test_frame = test_frame.cast({"id": pl.Int64})
    model_path = tmp_path / "m.model"
    model.save(model_path)
    test_frame.write_parquet(tmp_path / "test.parquet")
    flags = ["--explain", 3, "--copy", "id"]
    if against:
        flags.append("--against")
    run_cli("predict", model_path, tmp_path / "test.parquet", "-o", tmp_path / "predictions.parquet", *flags)
    run_cli("export", model_path, "-o", tmp_path / "m.sql", "--dialect", database.dialect, *flags)
    database.load(test_frame)
    outputs = database.select((tmp_path / "m.sql").read_text())
    expected = pl.read_parquet(tmp_path / "predictions.parquet").to_dict(as_series=False)
    assert list(outputs) == list(expected)
    assert ("band_3" in outputs) == against
    for name, expected_values in expected.items():
        assert outputs[name] == pytest.approx(expected_values, abs=1e-9), name


def test_unsupported_reason_options_raise():
    with pytest.raises(rb.DataError, match="two classes"):
        rb.train("iris").to_sql(explain=2)
    with pytest.raises(rb.DataError, match="Add explain=4"):
        rb.train("clouds").to_sql(against=True)
