"""The column types, and `ColumnSpec`, which holds the type and notation that training inferred for a column.

A `ColumnType` is stateless. It detects, parses, encodes and describes the columns that have its `role`, which is
the name that options, summaries and model files use for it.
"""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import ClassVar, Literal, Protocol

import numpy as np
import polars as pl

from rosenblatt.core.arrays import Floats
from rosenblatt.data.parsers import categories, dates, lists, numbers, suffixes
from rosenblatt.data.parsers.durations import TimeUnit, infer_time_unit, is_duration_column
from rosenblatt.data.schema import format_detection
from rosenblatt.data.schema.format_detection import CellSample

type ColumnRole = Literal["number", "two numbers", "category", "list", "text", "date", "sparse", "left out"]
type NumericComponent = Literal["", "first", "second", "trend", "time of day", "interval", "entry"]
type CalendarComponent = Literal["weekday", "month", "hour"]

# A special token in a numeric column, or a special value with its own bin, is stored as a multiple of this.
TOKEN_SENTINEL = -1e300


class ExclusionReason(StrEnum):
    """Why a column is not a feature. Model files store the values, so they must not change."""

    REQUESTED = "not wanted"
    EMPTY = "empty"
    UNSUPPORTED_DTYPE = "empty, or not made of plain values"
    ROW_NAMES = "a list of row names"
    ROW_COUNTER = "a row counter"
    IDENTIFIER = "an identifier"
    UNIQUE_VALUES = "different on nearly every row"
    EMAIL_ADDRESSES = "a list of email addresses"
    NOT_ON_CARD = "not on the card"
    WEIGHT = "the weight"
    GROUP = "the group"


@dataclass(frozen=True)
class ColumnSpec:
    """A column's role and notation. If `decimal` or `day_first` is None, an ambiguous cell is an error."""

    name: str
    role: ColumnRole
    exclusion_reason: str = ""  # the value of an `ExclusionReason`
    decimal: numbers.DecimalMark | None = None
    unit: str = ""
    has_magnitude_suffixes: bool = False  # whether 1.5M means 1,500,000
    day_first: bool | None = None
    has_dotted_dates: bool = False  # whether `day_first` also applies to dates such as 1.2.2024
    century_start: int | None = dates.DEFAULT_CENTURY_START  # the earliest year that a two-digit year can mean
    has_year_months: bool = False  # whether Nov-2001 is a date
    is_local_time: bool = False  # whether the hour and weekday are in local time, as opposed to UTC
    has_utc_offsets: bool = False  # whether training had timestamps with a nonzero UTC offset
    time_unit: TimeUnit | None = None  # the unit of a number that is formatted as a duration, such as 15:30
    is_percent_fraction: bool = False  # whether 25% is 0.25, as in a workbook
    list_separator: str = ";"
    is_boolean: bool = False  # whether all Boolean tokens map to the keys "true" and "false"
    is_exact: bool = False  # whether letter case and number formatting distinguish categories
    missing_tokens: tuple[str, ...] = categories.MISSING_TOKENS  # the category keys that denote a missing value
    has_unparsed_cells: bool = False  # whether training had cells that did not parse as a number or date
    special_tokens: tuple[str, ...] = ()  # the unparsed cells that have their own bin

    @property
    def type(self) -> ColumnType:
        return COLUMN_TYPES[self.role]

    @property
    def display_unit(self) -> str:
        """The unit of the training cells. In a scaled column, `suffixes.BYTE_UNIT` is only a possible unit."""
        return "" if self.has_magnitude_suffixes and self.unit == suffixes.BYTE_UNIT else self.unit

    @property
    def bare_limit(self) -> float | None:
        """The magnitude from which a number without the unit is ambiguous, or None if it never is."""
        return suffixes.get_bare_limit(self.display_unit)

    def compute_key(self, cell: str) -> str | None:
        """Return the category key of `cell`, which all variants of a value share, or None if it is missing."""
        key = categories.compute_category_key(cell, self.is_exact, self.missing_tokens)
        if self.is_boolean and key in categories.BOOLEANS_BY_TOKEN:
            return "true" if categories.BOOLEANS_BY_TOKEN[key] else "false"
        return key

    def compute_keys(self, cells: pl.Series) -> pl.Series:
        return categories.compute_category_keys(cells, self.compute_key)

    def normalize_notation(self, cells: pl.Series) -> pl.Series:
        """Return `cells` in the notation that the number or date parser accepts."""
        return self.type.normalize_notation(self, cells)


class ColumnStorage(Enum):
    """How a `ColumnBatch` stores a parsed column."""

    FLOATS = auto()
    CATEGORIES = auto()
    TEXT_TERMS = auto()
    LIST_ITEMS = auto()
    SPARSE_ENTRIES = auto()


class CellParser(Protocol):
    """The parsing operations on one column of a chunk. Each raises DataError with the location of an invalid cell."""

    def parse_numbers(self) -> list[pl.Series]: ...
    def parse_number_pairs(self) -> list[pl.Series]: ...
    def parse_dates(self) -> list[pl.Series]: ...
    def parse_strings(self) -> list[pl.Series]: ...
    def parse_lists(self) -> list[pl.Series]: ...
    def parse_sparse_entries(self) -> list[pl.Series]: ...


class FeatureBuilder(Protocol):
    """Collects the features that are derived from each column."""

    is_linear: bool  # whether the features are for a linear model

    def has_time_of_day(self, column: ColumnSpec) -> bool: ...
    def add_numeric(self, name: str, component: NumericComponent, special_tokens: tuple[str, ...] = ()) -> None: ...
    def add_calendar(self, name: str, component: CalendarComponent) -> None: ...
    def add_categorical(self, name: str) -> None: ...
    def add_text(self, name: str) -> None: ...
    def add_list(self, name: str) -> None: ...
    def add_sparse(self, name: str) -> None: ...


class ColumnType:
    """The behaviour of all columns with one `role`. Code outside a type reads its traits, and not its role."""

    role: ClassVar[ColumnRole]
    storage: ClassVar[ColumnStorage] = ColumnStorage.FLOATS

    is_excluded: ClassVar[bool] = False
    is_number: ClassVar[bool] = False  # one number in each cell
    is_number_pair: ClassVar[bool] = False
    is_date: ClassVar[bool] = False
    is_categorical: ClassVar[bool] = False
    is_text: ClassVar[bool] = False
    is_list: ClassVar[bool] = False
    is_sparse: ClassVar[bool] = False

    is_numeric: ClassVar[bool] = False  # cells have a decimal mark and may have a unit
    has_special_tokens: ClassVar[bool] = False  # a frequent unparsed cell gets its own bin
    has_secondary_column: ClassVar[bool] = False  # see `get_secondary_column_name`
    is_coordinate: ClassVar[bool] = False  # `pla` and `separable` can use the column

    def detect(self, sample: CellSample) -> ColumnSpec | None:
        """Return the spec of a string column if its cells have this type's format, else None."""
        return None

    def create_spec(self, sample: CellSample) -> ColumnSpec:
        """Return the spec of a column to which the user assigned this type."""
        return ColumnSpec(sample.name, self.role)

    def normalize_notation(self, column: ColumnSpec, cells: pl.Series) -> pl.Series:
        """Return `cells` in the notation that the parser accepts."""
        return cells

    def parse(self, parser: CellParser) -> list[pl.Series]:
        """Return the parsed column, followed by its secondary column if it has one."""
        return parser.parse_strings()

    def add_features(self, column: ColumnSpec, builder: FeatureBuilder) -> None:
        """Add the features that encode `column` to `builder`."""
        raise NotImplementedError

    def list_details(self, column: ColumnSpec) -> list[str]:
        """Return the phrases that a summary prints after the name of `column`."""
        return [column.exclusion_reason] if column.exclusion_reason else []


class NumberType(ColumnType):
    """Numbers, amounts with a unit or magnitude suffix, and durations."""

    role = "number"
    is_number = True
    is_numeric = True
    has_special_tokens = True
    is_coordinate = True

    def detect(self, sample: CellSample) -> ColumnSpec | None:
        if is_duration_column(sample.values):
            return ColumnSpec(sample.name, self.role, time_unit=infer_time_unit(sample.values))
        number_format = format_detection.detect_number_format(sample)
        if number_format is None:
            return None
        return ColumnSpec(
            sample.name, self.role, unit=number_format.unit, has_magnitude_suffixes=number_format.is_scaled
        )

    def normalize_notation(self, column: ColumnSpec, cells: pl.Series) -> pl.Series:
        if column.has_magnitude_suffixes and cells.dtype == pl.String:
            return numbers.expand_magnitude_suffixes(cells)
        return cells

    def parse(self, parser: CellParser) -> list[pl.Series]:
        return parser.parse_numbers()

    def add_features(self, column: ColumnSpec, builder: FeatureBuilder) -> None:
        builder.add_numeric(column.name, "", column.special_tokens)


class NumberPairType(ColumnType):
    """Two numbers separated by a slash, such as 120/80. The second is the secondary column."""

    role = "two numbers"
    is_number_pair = True
    is_numeric = True
    has_special_tokens = True
    has_secondary_column = True

    def detect(self, sample: CellSample) -> ColumnSpec | None:
        return ColumnSpec(sample.name, self.role) if format_detection.is_number_pair_column(sample) else None

    def normalize_notation(self, column: ColumnSpec, cells: pl.Series) -> pl.Series:
        """Return all the first numbers followed by all the second numbers."""
        return pl.concat(numbers.split_number_pairs(cells))

    def parse(self, parser: CellParser) -> list[pl.Series]:
        return parser.parse_number_pairs()

    def add_features(self, column: ColumnSpec, builder: FeatureBuilder) -> None:
        builder.add_numeric(column.name, "first", column.special_tokens)
        builder.add_numeric(column.name, "second")


class DateType(ColumnType):
    """Dates and timestamps, as days since 1970 in UTC. The secondary column is in local time."""

    role = "date"
    is_date = True
    has_special_tokens = True
    has_secondary_column = True

    def detect(self, sample: CellSample) -> ColumnSpec | None:
        if not format_detection.is_date_column(sample):
            return None
        return ColumnSpec(sample.name, self.role, has_year_months=sample.has_year_months)

    def create_spec(self, sample: CellSample) -> ColumnSpec:
        return ColumnSpec(
            sample.name,
            self.role,
            has_year_months=any(map(dates.YEAR_MONTH_PATTERN.fullmatch, sample.nonmissing_cells)),
            list_separator=lists.infer_list_separator(sample.nonmissing_cells),
        )

    def normalize_notation(self, column: ColumnSpec, cells: pl.Series) -> pl.Series:
        if column.has_year_months and cells.dtype == pl.String:
            return dates.expand_year_months(cells)
        return cells

    def parse(self, parser: CellParser) -> list[pl.Series]:
        return parser.parse_dates()

    def add_features(self, column: ColumnSpec, builder: FeatureBuilder) -> None:
        if builder.has_time_of_day(column):
            builder.add_numeric(column.name, "time of day")
            if builder.is_linear:  # A shape function can follow the time of day, but a slope cannot.
                builder.add_calendar(column.name, "hour")
        if not column.has_year_months:
            builder.add_calendar(column.name, "weekday")
        builder.add_calendar(column.name, "month")
        builder.add_numeric(column.name, "trend", column.special_tokens)


class CategoryType(ColumnType):
    """Nominal values. This is the fallback type of a string column that no other type detects."""

    role = "category"
    storage = ColumnStorage.CATEGORIES
    is_categorical = True
    is_coordinate = True

    def add_features(self, column: ColumnSpec, builder: FeatureBuilder) -> None:
        builder.add_categorical(column.name)


class ListType(ColumnType):
    """Several values in each cell, encoded as one indicator for each value."""

    role = "list"
    storage = ColumnStorage.LIST_ITEMS
    is_list = True

    def detect(self, sample: CellSample) -> ColumnSpec | None:
        separator = format_detection.detect_list_separator(sample)
        return None if separator is None else ColumnSpec(sample.name, self.role, list_separator=separator)

    def create_spec(self, sample: CellSample) -> ColumnSpec:
        return ColumnSpec(sample.name, self.role, list_separator=lists.infer_list_separator(sample.nonmissing_cells))

    def parse(self, parser: CellParser) -> list[pl.Series]:
        return parser.parse_lists()

    def add_features(self, column: ColumnSpec, builder: FeatureBuilder) -> None:
        builder.add_list(column.name)


class TextType(ColumnType):
    """Free text, URLs and paths, encoded as TF-IDF."""

    role = "text"
    storage = ColumnStorage.TEXT_TERMS
    is_text = True

    def detect(self, sample: CellSample) -> ColumnSpec | None:
        return ColumnSpec(sample.name, self.role) if format_detection.is_text_column(sample) else None

    def add_features(self, column: ColumnSpec, builder: FeatureBuilder) -> None:
        builder.add_text(column.name)


class SparseType(ColumnType):
    """The `index:value` entries of a LIBSVM file."""

    role = "sparse"
    storage = ColumnStorage.SPARSE_ENTRIES
    is_sparse = True
    is_coordinate = True

    def parse(self, parser: CellParser) -> list[pl.Series]:
        return parser.parse_sparse_entries()

    def add_features(self, column: ColumnSpec, builder: FeatureBuilder) -> None:
        builder.add_sparse(column.name)


class ExcludedType(ColumnType):
    """A column that is neither parsed nor encoded."""

    role = "left out"
    is_excluded = True

    def parse(self, parser: CellParser) -> list[pl.Series]:
        return []

    def add_features(self, column: ColumnSpec, builder: FeatureBuilder) -> None:
        pass


# The order is the detection order: a more specific format precedes a more general one.
COLUMN_TYPES: dict[str, ColumnType] = {
    column_type.role: column_type
    for column_type in (
        DateType(),
        NumberType(),
        NumberPairType(),
        ListType(),
        TextType(),
        CategoryType(),
        SparseType(),
        ExcludedType(),
    )
}


def detect_column_format(sample: CellSample) -> ColumnSpec | None:
    """Return the spec from the first column type that detects its format in `sample`, or None."""
    detected_specs = (column_type.detect(sample) for column_type in COLUMN_TYPES.values())
    return next(filter(None, detected_specs), None)


def get_secondary_column_name(name: str) -> str:
    """Return the name of the parsed column that holds a pair's second number, or a date in local time."""
    return f"{name}\0"


def map_sentinels_to_tokens(special_tokens: tuple[str, ...]) -> dict[float, str]:
    return {TOKEN_SENTINEL * position: token for position, token in enumerate(special_tokens, 1)}


def replace_sentinels_with_nan(values: Floats) -> Floats:
    return np.where(values <= TOKEN_SENTINEL, np.nan, values)
