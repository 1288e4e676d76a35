"""The stored form of a table's schema."""

from typing import Literal, Self

from rosenblatt.core.structs import StoredStruct
from rosenblatt.data.schema.columns import ColumnSpec
from rosenblatt.data.schema.labels import LabelSpec
from rosenblatt.data.schema.schema import TableSchema
from rosenblatt.data.table import TableLayout

type StoredClass = bool | int | float | str

_DEFAULT_MISSING_MARKERS = ("", "?", "na", "n/a", "nan", "null", "#n/a", "<na>", "nat", "\\n")


class StoredLayout(StoredStruct, frozen=True, kw_only=True):
    names: tuple[str, ...] = ()
    headed: bool = True
    delimiter: str | None = None

    @classmethod
    def from_layout(cls, layout: TableLayout) -> Self:
        return cls(names=layout.column_names, headed=layout.has_header, delimiter=layout.delimiter)

    def to_layout(self) -> TableLayout:
        return TableLayout(column_names=self.names, has_header=self.headed, delimiter=self.delimiter)


class StoredColumn(StoredStruct, frozen=True, kw_only=True):
    name: str
    role: Literal["number", "two numbers", "category", "list", "text", "date", "sparse", "left out"]
    reason: str = ""
    decimal: Literal[".", ","] | None = None
    unit: str = ""
    scaled: bool = False
    day_first: bool | None = None
    dotted: bool = False
    century: int | None = 1969
    monthly: bool = False
    local: bool = False
    zoned: bool = False
    time_unit: Literal["hours", "minutes", "seconds"] | None = None
    hundredths: bool = False
    separator: str = ";"
    boolean: bool = False
    exact: bool = False
    missing: tuple[str, ...] = _DEFAULT_MISSING_MARKERS
    odd: bool = False
    recurring: tuple[str, ...] = ()

    @classmethod
    def from_column(cls, column: ColumnSpec) -> Self:
        return cls(
            name=column.name,
            role=column.role,
            reason=column.exclusion_reason,
            decimal=column.decimal,
            unit=column.unit,
            scaled=column.has_magnitude_suffixes,
            day_first=column.day_first,
            dotted=column.has_dotted_dates,
            century=column.century_start,
            monthly=column.has_year_months,
            local=column.is_local_time,
            zoned=column.has_utc_offsets,
            time_unit=column.time_unit,
            hundredths=column.is_percent_fraction,
            separator=column.list_separator,
            boolean=column.is_boolean,
            exact=column.is_exact,
            missing=column.missing_tokens,
            odd=column.has_unparsed_cells,
            recurring=column.special_tokens,
        )

    def to_column(self) -> ColumnSpec:
        return ColumnSpec(
            name=self.name,
            role=self.role,
            exclusion_reason=self.reason,
            decimal=self.decimal,
            unit=self.unit,
            has_magnitude_suffixes=self.scaled,
            day_first=self.day_first,
            has_dotted_dates=self.dotted,
            century_start=self.century,
            has_year_months=self.monthly,
            is_local_time=self.local,
            has_utc_offsets=self.zoned,
            time_unit=self.time_unit,
            is_percent_fraction=self.hundredths,
            list_separator=self.separator,
            is_boolean=self.boolean,
            is_exact=self.exact,
            missing_tokens=self.missing,
            has_unparsed_cells=self.odd,
            special_tokens=self.recurring,
        )


class StoredLabel(StoredStruct, frozen=True, kw_only=True):
    name: str
    classes: tuple[StoredClass, ...]
    exact: bool = False
    missing: tuple[str, ...] = _DEFAULT_MISSING_MARKERS
    unticked: StoredClass | None = None

    @classmethod
    def from_label(cls, label: LabelSpec) -> Self:
        return cls(
            name=label.name,
            classes=label.classes,
            exact=label.is_exact,
            missing=label.missing_tokens,
            unticked=label.implicit_class,
        )

    def to_label(self) -> LabelSpec:
        return LabelSpec(
            name=self.name,
            classes=self.classes,
            is_exact=self.exact,
            missing_tokens=self.missing,
            implicit_class=self.unticked,
        )


class StoredSchema(StoredStruct, frozen=True, kw_only=True):
    layout: StoredLayout
    columns: tuple[StoredColumn, ...]
    label: StoredLabel

    @classmethod
    def from_schema(cls, schema: TableSchema) -> Self:
        return cls(
            layout=StoredLayout.from_layout(schema.layout),
            columns=tuple(map(StoredColumn.from_column, schema.columns)),
            label=StoredLabel.from_label(schema.label),
        )

    def to_schema(self) -> TableSchema:
        return TableSchema(
            layout=self.layout.to_layout(),
            columns=tuple(column.to_column() for column in self.columns),
            label=self.label.to_label(),
        )
