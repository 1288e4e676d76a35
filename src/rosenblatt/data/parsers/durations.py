"""Parsing of durations, such as 1:18:48 or 1h 30m. A time of day is the duration since midnight."""

import re
from typing import Literal

import polars as pl

from rosenblatt.data.parsers.numbers import normalize_number_text

type TimeUnit = Literal["hours", "minutes", "seconds"]
SECONDS_PER_UNIT = {"hours": 3600, "minutes": 60, "seconds": 1}

_CLOCK_PATTERN = (
    r"^(?:(?P<sheet>1899-12-31|1900-0[12]-[0-9]{2}) |(?P<days>-?[0-9]+) days?,? \+?|(?P<minus>-))?"
    r"(?P<first>[0-9]+):(?P<second>[0-5][0-9])(?::(?P<third>[0-5][0-9]))?(?P<fraction>[.,][0-9]+)?"
    r" ?(?:(?P<half>[ap])\.?m\.?)?$"
)
_CLOCK_REGEX = re.compile(_CLOCK_PATTERN, re.IGNORECASE)
_SECONDS_BY_UNIT_PATTERN = {"d(?:ays?)?": 86_400, "h(?:ours?|rs?)?": 3600, "m(?:in(?:ute)?s?)?": 60, "s(?:ecs?)?": 1}
# 1h 30m, and PT1H30M as in ISO 8601
_UNIT_COMPONENTS_PATTERN = (
    "^p?"
    + "t?".join(rf"(?:([0-9]+(?:\.[0-9]+)?) ?{unit_pattern} ?)?" for unit_pattern in _SECONDS_BY_UNIT_PATTERN)
    + "$"
)
_WORKBOOK_EPOCH_DAY = -25_568  # A workbook's durations are read as timestamps counted from 1899-12-31.


def parse_durations(cells: pl.Series, unit: TimeUnit) -> pl.Series:
    """Return `cells` in `unit`, with null for a cell that is not a duration.

    45:30 means minutes and seconds if `unit` is "minutes", and hours and minutes otherwise.
    """

    def parse_field(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False)

    is_pm = (pl.col("half") == "p").cast(pl.Float64)
    first_field = (parse_field("first") % 12 + 12 * is_pm).fill_null(parse_field("first"))
    two_field_total = first_field * 60 + parse_field("second")
    fraction = parse_field("fraction").fill_null(0)
    two_field_seconds = (two_field_total + fraction) * (1 if unit == "minutes" else 60)
    sheet_day = pl.col("sheet").str.to_date("%Y-%m-%d", strict=False).cast(pl.Int32) - _WORKBOOK_EPOCH_DAY
    days = pl.coalesce(sheet_day, parse_field("days"), 0)
    seconds = (two_field_total * 60 + parse_field("third") + fraction).fill_null(two_field_seconds) + 86_400 * days
    signed_seconds = pl.when(pl.col("minus").is_null()).then(seconds).otherwise(-seconds)
    text = normalize_number_text(cells)
    fields = text.str.extract_groups(_CLOCK_PATTERN).struct.unnest()
    total_seconds = fields.select(signed_seconds).to_series()
    if total_seconds.null_count() > text.null_count():
        total_seconds = total_seconds.fill_null(_sum_unit_components(text))
    return (total_seconds / SECONDS_PER_UNIT[unit]).alias(cells.name)


def _sum_unit_components(text: pl.Series) -> pl.Series:
    fields = text.str.extract_groups(_UNIT_COMPONENTS_PATTERN).struct.unnest().cast(pl.Float64)
    seconds = pl.sum_horizontal(
        pl.nth(field_index) * unit_seconds for field_index, unit_seconds in enumerate(_SECONDS_BY_UNIT_PATTERN.values())
    )
    return fields.select(pl.when(pl.any_horizontal(pl.all().is_not_null())).then(seconds)).to_series()


def is_duration_column(cells: list[str]) -> bool:
    """Return whether over 80% of `cells` are durations. Cells that all have one unit, such as 5 m, are numbers."""
    component_matches = [match for cell in cells if (match := re.match(_UNIT_COMPONENTS_PATTERN, cell.lower()))]
    if not any(sum(map(bool, match.groups())) > 1 for match in component_matches):
        component_matches = []
    return len(component_matches) + sum(bool(_CLOCK_REGEX.match(cell)) for cell in cells) > 0.8 * len(cells)


def is_possible_ratio_column(cells: list[str]) -> bool:
    """Return whether cells such as 2:10 could be ratios: none has seconds, AM or PM, or a leading zero."""
    pairs = [cell for cell in cells if ":" in cell]
    return bool(pairs) and all(re.fullmatch("[1-9]?[0-9]:[0-9]{2}", cell) for cell in pairs)


def infer_time_unit(cells: list[str]) -> TimeUnit:
    """Return "minutes" for stopwatch times, such as 4:05.3, or 58:10 with 1:02:10, and otherwise "hours"."""
    matches = [match for cell in cells if (match := _CLOCK_REGEX.match(cell))]
    two_field_matches = [match for match in matches if not match["third"]]
    hours = [int(match["first"]) for match in matches if match["third"]]
    if any(match["fraction"] for match in two_field_matches):
        return "minutes"
    exceeds_24 = any(int(match["first"]) > 24 for match in two_field_matches)
    return "minutes" if exceeds_24 and hours and max(hours) <= 24 else "hours"
