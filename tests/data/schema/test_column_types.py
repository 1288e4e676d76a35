from typing import get_args

import polars as pl
import pytest

from rosenblatt.data.features.encoding import FeatureEncoder
from rosenblatt.data.features.values import build_column_batch
from rosenblatt.data.schema.columns import COLUMN_TYPES, ColumnRole, ColumnSpec, NumberType


def test_every_role_has_column_type():
    assert set(COLUMN_TYPES) == set(get_args(ColumnRole.__value__))


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("x", [1.5, 2.5] * 10, []),
        ("n", list(range(20)), ["a row counter"]),
        ("x", [f"user{index}@example.org" for index in range(20)], ["a list of email addresses"]),
    ],
)
def test_details_include_exclusion_reason(read_table, name, cells, expected):
    column = read_table({name: cells, "z": [0.5, 1.5] * 10, "y": [0, 1] * 10}).columns[name]
    assert column.type.list_details(column) == expected
    assert type(column.exclusion_reason) is str


class RatingType(NumberType):
    """Ratings such as "***", parsed as the number of stars."""

    role = "rating"

    def detect(self, sample):
        return ColumnSpec(sample.name, self.role) if set("".join(sample.values)) == {"*"} else None

    def normalize_notation(self, column, cells):
        return cells.str.len_chars().cast(pl.String)


def test_registered_column_type_is_detected_parsed_and_encoded(read_table, monkeypatch):
    monkeypatch.setitem(COLUMN_TYPES, "rating", RatingType())
    table = read_table({"x": ["*", "***"] * 10, "y": [0, 1] * 10})
    assert table.roles == {"x": "rating"}
    batch = build_column_batch(pl.DataFrame(table.cells), table.schema.columns)
    _, [values], _ = FeatureEncoder.from_columns(table.schema.columns, batch).encode(batch)
    assert values.tolist() == [1, 3] * 10
