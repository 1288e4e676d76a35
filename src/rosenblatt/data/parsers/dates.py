"""Parsing of dates and timestamps into days since 1970."""

import re
from collections import Counter

import numpy as np
import polars as pl

from rosenblatt.data.parsers.categories import normalize_cells
from rosenblatt.data.parsers.numbers import NUMERIC_MISSING_TOKENS

MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
WEEKDAY_NAMES = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
DEFAULT_CENTURY_START = 1969  # POSIX reads two digits as a year from 1969 to 2068.
_MAX_CENTURY_MIDPOINT = 2039  # Two-digit years near 40 are more often birth years than forecasts.

_MONTH_NAME_PATTERN = f"({'|'.join(MONTH_NAMES)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
_MONTH_NUMBER_PATTERN = "(0?[1-9]|1[0-2])"
_FULL_YEAR_PATTERN = r"((?:1[89]|2[01])\d\d)"
# Each year-month pattern, and the replacement that gives the first day of that month.
_YEAR_MONTH_REPLACEMENTS = {
    rf"{_MONTH_NAME_PATTERN}\.?[- /,']{{0,2}}(\d{{4}}|\d\d)": "1 $1 $2",
    rf"{_FULL_YEAR_PATTERN}[- /]{_MONTH_NAME_PATTERN}": "1 $2 $1",
    rf"{_FULL_YEAR_PATTERN}[-/m]{_MONTH_NUMBER_PATTERN}": "$1-$2-1",
    rf"{_MONTH_NUMBER_PATTERN}[-/]{_FULL_YEAR_PATTERN}": "$2-$1-1",
}
YEAR_MONTH_PATTERN = re.compile("|".join(_YEAR_MONTH_REPLACEMENTS), re.IGNORECASE)
# A fast prefilter that matches every date and few words.
DATE_CANDIDATE_PATTERN = re.compile(
    rf"(?i)\d[-/.]\d\d?[-/.]\d|{_MONTH_NAME_PATTERN}.*\d\d|^(?:{YEAR_MONTH_PATTERN.pattern})$"
)
NUMERIC_DATE_PATTERN = r"^\s*(?:[1-5][0-9]{4}(?:[.,][0-9]+)?|(?:19|20)[0-9]{6})\s*$"  # 45322, or 20240131
_YEAR_FIELD = pl.coalesce("y1", "y2", "y3", "y4", "y5")
# Groups y, m and d are the year, month and day. Groups a and b are a day and a month in unknown order.
_DATE_PATTERN = (
    r"^(?:(?<y1>\d{4})[-/.](?<m1>\d\d?)[-/.](?<d1>\d\d?)"
    r"|(?<a>\d\d?)(?:[-/](?<b2>\d\d?)[-/](?<y2>\d{4}|\d\d)|\.(?<b3>\d\d?)\.(?<y3>\d{4}|\d\d))"
    r"|(?<d4>\d\d?)\.?[- ]?(?<m4>[a-z]{3})[a-z]*\.?,?[- ]?(?<y4>\d{4}|\d\d)"
    r"|(?<m5>[a-z]{3})[a-z]*\.? (?<d5>\d\d?),? (?<y5>\d{4}))"
    r"(?:,?[t ](?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d(?:\.\d+)?))? ?(?<half>[ap]m)?"
    r" ?(?:z|(?<sign>[-+])(?<zone_hour>\d\d):?(?<zone_minute>\d\d)?)? ?(?:utc|[a-z]{1,3}t)?)?$"
).replace(r"\d", "[0-9]")


def expand_year_months(cells: pl.Series) -> pl.Series:
    """Return `cells` with each year-month replaced by the first day of that month."""
    text = normalize_cells(cells)
    for pattern, replacement in _YEAR_MONTH_REPLACEMENTS.items():
        text = text.str.replace(f"(?i)^{pattern}$", replacement)
    return text


def extract_date_fields(cells: pl.Series) -> pl.DataFrame:
    """Return the groups of `_DATE_PATTERN` for each cell, and the column `filled`, which is false if it is missing."""
    text = normalize_cells(cells).str.to_lowercase()
    is_present = (~text.is_in(NUMERIC_MISSING_TOKENS) & ~text.str.starts_with("0000-00-00")).fill_null(False)
    text = text.str.replace(rf"^(?:{'|'.join(WEEKDAY_NAMES)})[a-z]*\.?,? ", "")
    text = text.str.replace(r"^([a-z]{3} \d\d?) (\d\d:.+) (\d{4})$", "$1 $3 $2")  # Unix's order
    return text.str.extract_groups(_DATE_PATTERN).struct.unnest().with_columns(filled=is_present)


def compute_epoch_days(
    fields: pl.DataFrame,
    day_first: bool,
    century_start: int | None = DEFAULT_CENTURY_START,
    has_dotted_dates: bool = True,
) -> pl.Series:
    """Return the days since 1970-01-01 in UTC, with null for a cell that is not a date.

    A two-digit year lies in the hundred years from `century_start`, and is invalid if that is None.
    A date such as 1.2.2024 has its day first, unless `has_dotted_dates` makes `day_first` apply to it too.
    """

    first_field = pl.col("a")
    second_field = pl.coalesce("b2", "b3")
    month_numbers = {name: str(position) for position, name in enumerate(MONTH_NAMES, 1)}
    named_month = pl.coalesce("m4", "m5").replace_strict(month_numbers, default=None)
    is_day_first = pl.lit(True) if day_first else pl.col("b3").is_not_null() & (not has_dotted_dates)
    month = pl.coalesce("m1", pl.when(is_day_first).then(second_field).otherwise(first_field), named_month)
    day = pl.coalesce("d1", pl.when(is_day_first).then(first_field).otherwise(second_field), "d4", "d5")
    first_year = pl.lit(century_start, pl.Int64)
    expanded_year = (first_year + (_YEAR_FIELD.cast(pl.Int64) - first_year) % 100).cast(pl.String)
    year = pl.when(_YEAR_FIELD.str.len_chars() == 2).then(expanded_year).otherwise(_YEAR_FIELD)
    date = pl.concat_str(year, month, day, separator="-").str.to_date("%Y-%m-%d", strict=False)

    is_pm = (pl.col("half") == "pm").cast(pl.Float64)
    hour = (_parse_field("hour") % 12 + 12 * is_pm).fill_null(_parse_field("hour"))
    seconds = (hour * 60 + _parse_field("minute") - _compute_offset_minutes()) * 60 + _parse_field("second")
    is_valid_time = (_parse_field("hour") <= 24) & (_parse_field("minute") < 60) & (_parse_field("second") < 61)
    epoch_days = pl.when(is_valid_time).then(date.cast(pl.Int32) + seconds / 86_400)
    return fields.select(epoch_days).to_series()


def mask_valid_dates(fields: pl.DataFrame) -> pl.Series:
    """Mask the cells that are a valid date with either the day or the month first."""
    day_first_days = compute_epoch_days(fields, day_first=True)
    month_first_days = compute_epoch_days(fields, day_first=False)
    return day_first_days.is_not_null() | month_first_days.is_not_null()


def compute_utc_offsets(fields: pl.DataFrame) -> pl.Series:
    """Return the UTC offset of each timestamp, in days."""
    return fields.select(_compute_offset_minutes() / 1440).to_series()


def _compute_offset_minutes() -> pl.Expr:
    sign = pl.when(sign="-").then(-1).otherwise(1)
    return sign * (_parse_field("zone_hour") * 60 + _parse_field("zone_minute"))


def _parse_field(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.Float64, strict=False).fill_null(0)


def count_date_order_votes(fields: pl.DataFrame, has_dotted_dates: bool) -> Counter[bool | None]:
    """Count the cells that are valid only day first (True) or month first (False), and the ambiguous ones (None)."""
    if not fields["a"].count():
        return Counter()
    day_first_days = compute_epoch_days(fields, day_first=True)
    month_first_days = compute_epoch_days(fields, day_first=False, has_dotted_dates=has_dotted_dates)
    return Counter(
        {
            True: int((day_first_days.is_not_null() & month_first_days.is_null()).sum()),
            False: int((month_first_days.is_not_null() & day_first_days.is_null()).sum()),
            None: int((day_first_days != month_first_days).sum()),
        }
    )


def has_only_dotted_dates(fields: pl.DataFrame) -> bool:
    """Return whether all dates with an ambiguous field order are separated by dots."""
    return fields["b3"].count() > 0 and not fields["b2"].count()


def infer_century_start(fields: pl.DataFrame) -> int | None:
    """Return the first year of the century centred on the dates, or None if they span 100 years or more."""
    years = fields.select(_YEAR_FIELD).to_series().drop_nulls()
    year_values = years.cast(pl.Int64).to_numpy()
    has_four_digits = (years.str.len_chars() == 4).to_numpy()
    if has_four_digits.any():
        # Quantiles ignore a placeholder such as 9999.
        min_year, max_year = np.quantile(year_values[has_four_digits], [0.01, 0.99], method="nearest")
        return int(min_year + max_year + 1) // 2 - 50 if max_year - min_year < 100 else None
    if not len(year_values):
        return DEFAULT_CENTURY_START
    # The century boundary is placed in the largest gap between the two-digit years.
    distinct_years = np.unique(year_values)
    gaps = np.diff(distinct_years, append=distinct_years[0] + 100)
    midpoint = int(distinct_years[gaps.argmax()] + gaps.max() // 2 + 50) % 100
    return _MAX_CENTURY_MIDPOINT - (_MAX_CENTURY_MIDPOINT - midpoint) % 100 - 50
