"""Dense features: values that a model derives from a table's columns, one for each row.

A numeric feature transforms a batch to floats, with NaN for a missing value. Any other feature gives each row's
index in its `levels`, and `len(levels)` for an unseen value.
"""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from itertools import repeat
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rosenblatt.core.arrays import Floats
from rosenblatt.core.privacy import RowSupport
from rosenblatt.data.features.base import ColumnFeature
from rosenblatt.data.features.level_counts import LevelCounts
from rosenblatt.data.features.values import CategoricalColumn, ColumnBatch
from rosenblatt.data.parsers.categories import BOOLEANS_BY_TOKEN
from rosenblatt.data.parsers.dates import MONTH_NAMES, WEEKDAY_NAMES
from rosenblatt.data.schema.columns import (
    CalendarComponent,
    NumericComponent,
    get_secondary_column_name,
    map_sentinels_to_tokens,
    replace_sentinels_with_nan,
)
from rosenblatt.errors import DataError
from rosenblatt.message_templates import OptionReference
from rosenblatt.utils.text import quote_value
from rosenblatt.utils.validation import SMALL_TABLE_ROW_COUNT

MAX_CATEGORY_COUNT = 2_000_000
_ROLES_BY_COMPONENT = {"": "number", "first": "two numbers", "second": "two numbers", "entry": "sparse"}


@dataclass(frozen=True)
class NumericFeature(ColumnFeature):
    """A number from a numeric column, a number pair, a date or a LIBSVM row."""

    column: str
    component: NumericComponent = ""
    operand: str | int = ""  # an interval's end-date column, or a LIBSVM index
    special_tokens: tuple[str, ...] = ()  # the non-numeric cells that are stored as sentinels

    levels = ()

    @property
    def role(self) -> str:
        """The role of the source columns."""
        return _ROLES_BY_COMPONENT.get(self.component, "date")

    @property
    def source_columns(self) -> tuple[str, ...]:
        """The names of the columns that the feature is derived from."""
        return (self.column, str(self.operand)) if self.component == "interval" else (self.column,)

    @property
    def name(self) -> str:
        return {
            "": self.column,
            "first": f"{self.column} (first number)",
            "second": f"{self.column} (second number)",
            "trend": f"{self.column} (days since 1970)",
            "time of day": f"{self.column} (hours since midnight)",
            "interval": f"days from {self.column} to {self.operand}",
            "entry": f"feature {self.operand}",
        }[self.component]

    @property
    def display_name(self) -> str:
        """The feature's name in a condition, next to a value from `format_value`."""
        return self.column if self.component == "trend" else self.name

    def format_value(self, value: float) -> str:
        if token := map_sentinels_to_tokens(self.special_tokens).get(value):
            return token
        return _format_date(value) if self.component == "trend" else format_float(value)

    def transform(self, batch: ColumnBatch) -> Floats:
        column_values = batch.columns[get_parsed_column_name(self)]
        if self.component == "time of day":
            column_values = _to_epoch_seconds(column_values) % 86_400 / 3600
        elif self.component == "interval":
            column_values = (
                _to_epoch_seconds(batch.columns[str(self.operand)]) - _to_epoch_seconds(column_values)
            ) / 86_400
        elif self.component == "entry":
            column_values = column_values.get_term_values(self.operand)
        return np.asarray(column_values)


@dataclass(frozen=True)
class CalendarFeature(ColumnFeature):
    """A date's weekday, month or hour. A missing date has the index `len(levels)`."""

    column: str
    component: CalendarComponent

    role = "date"

    @property
    def source_columns(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def name(self) -> str:
        return f"{self.column} ({self.component})"

    @property
    def levels(self) -> tuple[str, ...]:
        if self.component == "hour":
            return tuple(f"{hour:02}:00" for hour in range(24))
        return tuple(name.title() for name in (WEEKDAY_NAMES if self.component == "weekday" else MONTH_NAMES))

    def transform(self, batch: ColumnBatch) -> NDArray[Any]:
        seconds = _to_epoch_seconds(batch.columns[get_parsed_column_name(self)])
        is_missing = np.isnan(seconds)
        hours = np.where(is_missing, 0, seconds).astype(np.int64) // 3600
        if self.component == "weekday":
            return np.where(is_missing, 7, (hours // 24 + 3) % 7)  # 1970 began on a Thursday.
        if self.component == "month":
            months = (hours // 24).astype("M8[D]").astype("M8[M]").astype(np.int64)
            return np.where(is_missing, 12, months % 12)
        return np.where(is_missing, 24, hours % 24)


@dataclass(frozen=True)
class CategoricalFeature(ColumnFeature):
    """The level of a categorical column."""

    column: str
    levels: tuple[str, ...] = ("",)  # each key's most frequent raw value; "" is missing
    keys: tuple[str, ...] = ("",)  # from `ColumnSpec.compute_key`, aligned with `levels`
    variants: tuple[str, ...] = ()  # the other raw values of those keys

    role = "category"

    @property
    def source_columns(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def name(self) -> str:
        return self.column

    @cached_property
    def indices_by_key(self) -> dict[str, int]:
        return {key: level_index for level_index, key in enumerate(self.keys)}

    def transform(self, batch: ColumnBatch) -> NDArray[Any]:
        column: CategoricalColumn = batch.columns[self.column]
        level_indices = map(self.indices_by_key.get, column.keys, repeat(len(self.keys)))
        return np.fromiter(level_indices, np.int32, len(column.keys))[column.value_indices]

    def count_values(self, batch: ColumnBatch, row_support: RowSupport) -> LevelCounts:
        return LevelCounts.from_column(batch.columns[self.column], row_support)

    def add_levels(self, counts: LevelCounts, min_rows: int, *, is_update: bool) -> Self:
        """Return the feature with each new key, and each new raw value of a key, whose support reaches `min_rows`.

        When training on a small table, a support of 2 suffices, and Boolean tokens need no support.
        """
        if len(counts.raw_values) > MAX_CATEGORY_COUNT:
            raise DataError(
                t"The column {quote_value(self.column)} has over {MAX_CATEGORY_COUNT:,} categories, the "
                t"limit. Exclude it with {OptionReference('ignore', self.column)}."
            )
        is_small_table = not is_update and counts.total_support < SMALL_TABLE_ROW_COUNT
        min_support = min(min_rows, 2) if is_small_table else min_rows

        def is_storable(value: str, support: float) -> bool:
            return support >= min_support or (is_small_table and value.lower() in BOOLEANS_BY_TOKEN)

        raw_values = sorted(
            (count.row_count, key, raw_value)
            for (key, raw_value), count in counts.raw_values.items()
            if is_storable(raw_value, count.support)
        )
        modes = {key: raw_value for _, key, raw_value in raw_values}
        levels = dict(zip(self.keys, self.levels, strict=True))
        for key in sorted(counts.keys.keys() - levels.keys()):
            if is_storable(key, counts.keys[key].support):
                levels[key] = _format_level(key, modes.get(key, key))
        variants = {value for _, key, value in raw_values if key in levels and value.strip(" ") != levels[key]}
        return replace(
            self,
            levels=tuple(levels.values()),
            keys=tuple(levels),
            variants=tuple(sorted({*self.variants, *variants})),
        )


@dataclass(frozen=True)
class IndicatorFeature(ColumnFeature):
    """A binary feature: whether a list contains `value`."""

    column: str
    value: str

    role = "list"
    component = "flag"
    levels = ("lacks", "has")

    @property
    def source_columns(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def name(self) -> str:
        return f'{self.column} has "{self.value}"'

    def transform(self, batch: ColumnBatch) -> NDArray[Any]:
        return np.asarray(batch.columns[self.column].get_term_values(self.value) > 0, np.int32)


DenseFeature = NumericFeature | CalendarFeature | CategoricalFeature | IndicatorFeature


def get_parsed_column_name(feature: DenseFeature) -> str:
    """Return the name of the parsed column that `feature` reads."""
    is_secondary = getattr(feature, "component", "") in ("second", "time of day", "hour", "weekday", "month")
    return get_secondary_column_name(feature.column) if is_secondary else feature.column


def format_float(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def _format_date(days: float) -> str:
    """Format `days` since 1970 as an ISO 8601 date, with the time unless it is midnight."""
    seconds = round(min(max(days, -719_162), 2_932_896) * 86_400)  # the years 1 to 9999
    return (datetime(1970, 1, 1) + timedelta(seconds=seconds)).isoformat(" ").removesuffix(" 00:00:00")


def _to_epoch_seconds(days: Floats) -> Floats:
    """Convert `days` to integer seconds. The added millisecond absorbs the rounding error of times such as 15:00."""
    return np.floor(replace_sentinels_with_nan(days) * 86_400 + 0.001)


def _format_level(key: str, raw_value: str) -> str:
    """Return the display form of a level: the canonical `key` for a number, else the normalized `raw_value`."""
    is_number = key.removeprefix("-").replace(".", "", 1).isdecimal()
    return key if is_number else " ".join(raw_value.split())
