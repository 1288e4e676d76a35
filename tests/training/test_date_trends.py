"""A date's trend is left out of a short series, and kept wherever it can be estimated."""

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter

import rosenblatt as rb

ROW_COUNT = 600


def make_readings(day_count, *, is_series):
    """Return sensor readings whose label is true in the second half of the period, but for 5% of the rows."""
    rng = np.random.default_rng(0)
    progress = np.arange(ROW_COUNT) / ROW_COUNT
    times = np.datetime64("2023-01-29T00:00", "ms") + (progress * day_count * 86_400).astype("m8[s]")
    sensors = lfilter([1], [1, -0.95 if is_series else 0], rng.normal(size=(3, ROW_COUNT)))
    labels = (progress > 0.5) ^ (rng.random(ROW_COUNT) < 0.05)
    return pl.DataFrame({"time": times, "a": sensors[0], "b": sensors[1], "c": sensors[2], "y": labels})


@pytest.mark.parametrize("options", [{}, {"gates": 0}])
def test_short_series_gives_equal_readings_equal_scores_in_any_week(options, tmp_path):
    readings = make_readings(6, is_series=True)
    rb.train(readings, "y", **options).save(tmp_path / "model")
    model = rb.load(tmp_path / "model")
    later_readings = readings.with_columns(pl.col("time").dt.offset_by("1w"))
    np.testing.assert_array_equal(model.probabilities(later_readings), model.probabilities(readings))


@pytest.mark.parametrize(("day_count", "is_series"), [(90, True), (1000, True), (12, False)])
def test_trend_is_kept_in_long_series_and_in_independent_rows(day_count, is_series):
    readings = make_readings(day_count, is_series=is_series)
    model = rb.train(readings, "y")
    later_readings = readings.with_columns(pl.col("time").dt.offset_by(f"{day_count}d"))
    assert ("neighbouring rows" in model.summary.judged_by) == is_series
    assert any(name.startswith(("time (days since 1970)", "time <", "time ≥")) for name in model.features)
    assert np.mean(model.probabilities(later_readings)[:, 1] > 0.5) > 0.7
