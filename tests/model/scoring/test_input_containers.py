"""A value gets the same score in any container and any batch."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum

import numpy as np
import pandas as pd
import polars as pl
import pytest

import rosenblatt as rb

LARGE_INTEGER = 12345678901234567891
AFTERNOON = datetime(2024, 3, 5, 13)
ROW = {"x": 0.2, "when": datetime(2024, 2, 1, 3), "code": "7", "member": False}
Code = Enum("Code", {"big": str(LARGE_INTEGER)}, type=str)


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    x = rng.integers(15, size=600) / 10
    hours = rng.integers(4000, size=600)
    code = rng.choice([str(LARGE_INTEGER), str(LARGE_INTEGER + 1), "7"], 600)
    member = rng.random(600) < 0.5
    timestamps = [datetime(2024, 1, 1) + timedelta(hours=int(hour)) for hour in hours]
    y = 2 * x + (hours % 24 > 11) + (code == str(LARGE_INTEGER)) + member > 2.9
    table = {"x": x, "when": timestamps, "code": code, "member": member, "y": y}
    return rb.train(table, category="code", gates=0)


@pytest.mark.parametrize(
    ("name", "value", "builtin_value"),
    [
        ("x", np.float32(0.7), 0.7),
        ("x", np.float16(0.7), 0.7),
        ("x", Decimal("0.70"), 0.7),
        ("x", np.uint64(1), 1),
        ("when", np.datetime64("2024-03-05T13"), AFTERNOON),
        ("when", np.datetime64(AFTERNOON, "s"), AFTERNOON),
        ("when", np.datetime64(AFTERNOON, "ns"), AFTERNOON),
        ("when", np.datetime64("2024-03"), datetime(2024, 3, 1)),
        ("when", pd.Timestamp("2024-03-05 18:30+05:30"), "2024-03-05T18:30+05:30"),
        ("when", date(2024, 3, 5), datetime(2024, 3, 5)),
        ("when", "2024-03-05T13:00", AFTERNOON),
        ("code", Decimal(LARGE_INTEGER), str(LARGE_INTEGER)),
        ("code", LARGE_INTEGER, str(LARGE_INTEGER)),
        ("code", np.str_(LARGE_INTEGER), str(LARGE_INTEGER)),
        ("code", Code.big, str(LARGE_INTEGER)),
        ("member", np.True_, True),
        *((name, missing_value, None) for name in ROW for missing_value in (pd.NA, pd.NaT, np.nan, Decimal("NaN"))),
        ("when", np.datetime64("NaT", "s"), None),
    ],
    ids=repr,
)
def test_value_scores_as_its_builtin_equivalent_in_any_container(model, name, value, builtin_value):
    expected = model.scores(ROW | {name: builtin_value})
    record = ROW | {name: value}
    assert not np.array_equal(expected, model.scores(ROW))
    assert np.array_equal(model.scores(record), expected)
    for rows in [record], [ROW, record], [record] * 17, [ROW] * 16 + [record]:
        columns = {column: [row[column] for row in rows] for column in ROW}
        for container in rows, columns, pd.DataFrame(columns, dtype=object):
            assert np.array_equal(model.scores(container)[-1:], expected)
    assert model.explain([record]).equals(model.explain([ROW | {name: builtin_value}]))


@pytest.mark.parametrize("row_count", [1, 17])
def test_typed_column_scores_as_its_builtin_values(model, row_count):
    record = {"x": 0.7, "when": AFTERNOON, "code": str(LARGE_INTEGER), "member": True}
    frame = pd.DataFrame([record] * row_count)
    containers = [
        frame.astype({"x": "Float32"}),
        frame.astype({"x": "float32"}).astype({"x": "category"}),
        pl.DataFrame([record] * row_count).cast({"x": pl.Float32, "code": pl.Decimal(38, 0)}),
        record | {"when": np.full(row_count, AFTERNOON, "M8[h]"), "code": np.full(row_count, Decimal(LARGE_INTEGER))},
    ]
    for container in containers:
        assert np.array_equal(model.scores(container), model.scores([record] * row_count))
