"""Reading tables with named and typed columns: data frames, rows of Python values and the sample datasets."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence, Sized
from dataclasses import replace
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from rosenblatt.data.parsers.numbers import AMBIGUOUS_NUMBER_PATTERN
from rosenblatt.data.table import CELLS_PER_CHUNK, SourceTable, TableChunk, TableLayout, check_column_count
from rosenblatt.datasets import load_sample
from rosenblatt.errors import DataError
from rosenblatt.utils.text import quote_value

_STRING_DTYPES = (pl.String, pl.Categorical, pl.Enum)
_LIST_TYPES = {list, tuple, set, np.ndarray}
_UTC_OFFSET_PATTERN = re.compile(r"(?:UTC|GMT)?([-+])([0-9]{1,2}):?([0-9]{2})?")


def read_frame(frame: Any) -> SourceTable:
    """Read a Polars or pandas frame, a dict of columns, or a list of dicts. Row numbers start at 0."""
    if hasattr(frame, "iloc") and frame.ndim == 2:
        table = wrap_frame(_convert_pandas_frame(frame), "the table", first_row_number=0)
        dtypes = [(str(name), dtype) for name, dtype in frame.dtypes.items()]
        categorical_names = frozenset(name for name, dtype in dtypes if dtype.name == "category")
        duration_names = frozenset(name for name, dtype in dtypes if dtype.kind == "m")
        return replace(table, categorical_columns=categorical_names, duration_columns=duration_names)
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    elif isinstance(frame, dict) or _is_list_of_dicts(frame):
        try:
            frame = _convert_python_table(frame)
        except (pl.exceptions.PolarsError, TypeError) as error:
            raise DataError(f"These values do not make a table: {error}") from error
    if not isinstance(frame, pl.DataFrame):
        raise DataError(
            f"A table is a path, a data frame, a dict of columns or a list of dicts, not "
            f"{type(frame).__name__}. For arrays, use Perceptron."
        )
    return wrap_frame(frame, "the table", first_row_number=0)


def read_sample_dataset(name: str) -> SourceTable:
    X, y, names, target = load_sample(name)
    frame = pl.DataFrame(X, schema=names, orient="row").with_columns(pl.Series(target, y))
    return wrap_frame(frame, name, first_row_number=1)


def create_typed_table(source: str, dtypes: pl.Schema, chunks: Iterator[TableChunk]) -> SourceTable:
    """Return a table whose source declares `dtypes` for its columns."""
    check_column_count(len(dtypes), source)
    return SourceTable(
        source,
        TableLayout(tuple(dtypes)),
        chunks,
        is_typed=True,
        categorical_columns=frozenset(name for name, dtype in dtypes.items() if dtype in (pl.Categorical, pl.Enum)),
        duration_columns=frozenset(name for name, dtype in dtypes.items() if dtype == pl.Duration),
    )


def build_series(name: str, values: list[Any]) -> pl.Series:
    """Return a Boolean, duration or numeric series if all `values` have such a type, and otherwise a string series."""
    value_types = set(map(type, values)) - {type(None)}
    if len(value_types) > 1 or not value_types <= {bool, int, float, str}:
        values = list(map(_to_native_value, values))
        value_types = set(map(type, values)) - {type(None)}
    if value_types & _LIST_TYPES:
        return pl.Series(name, list(map(_serialize_list, values)), pl.String)
    if value_types <= {dict, bytes}:
        return pl.Series(name, [None] * len(values), pl.Null)
    if value_types in ({bool}, {str}) or all(issubclass(value_type, timedelta) for value_type in value_types):
        return pl.Series(name, values)
    if value_types <= {int, float} and not any(isinstance(value, int) and abs(value) >= 2**53 for value in values):
        if value_types == {int}:
            return pl.Series(name, values, pl.Int64)
        return pl.Series(name, [None if value is None else float(value) for value in values], pl.Float64)
    return pl.Series(name, [None if value is None else _format_cell(value) for value in values], pl.String)


def _serialize_list(value: Any) -> str | None:
    """Return a list of strings or integers as JSON, a string unchanged, and None for any other value."""
    if type(value) not in _LIST_TYPES:
        return value if isinstance(value, str) else None
    items = [item for item in map(_to_native_value, value) if item is not None]
    is_serializable = all(isinstance(item, str | int) for item in items)
    return json.dumps(list(map(str, items)), ensure_ascii=False) if is_serializable else None


def _to_native_value(value: Any) -> Any:
    """Convert a NumPy, pandas, Enum or Decimal scalar to a built-in type, and a missing value to None."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, np.floating):
        value = float(str(value))  # A float32 is read as its shortest decimal representation.
    elif isinstance(value, np.datetime64 | np.timedelta64):
        item = value.item()  # an integer if the unit is nanoseconds
        return item if isinstance(item, date) else value.astype(f"{value.dtype.kind}8[us]").item()
    elif isinstance(value, np.generic):
        value = value.item()
    elif isinstance(value, Decimal):
        is_integer = value.is_finite() and value == value.to_integral_value()
        value = int(value) if is_integer and abs(value) < 10**38 else float(value)
    is_nan = isinstance(value, float) and value != value
    return None if is_nan or type(value).__name__ in ("NAType", "NaTType") else value


def normalize_frame(frame: pl.DataFrame) -> pl.DataFrame:
    """Return `frame` with only numeric, Boolean and string columns, as after a round trip through a text file."""
    return pl.DataFrame([normalize_dtype(cells) for cells in frame])


def normalize_dtype(cells: pl.Series) -> pl.Series:
    dtype = cells.dtype
    if dtype in (pl.Int128, pl.UInt128):  # NumPy has no such type.
        return cells.cast(pl.String)
    if dtype.is_integer() or dtype in (pl.Float64, pl.Boolean, pl.String):
        return cells
    if isinstance(dtype, pl.BaseExtension):
        return normalize_dtype(_unwrap_extension(cells, dtype))
    if is_serializable_list(dtype):
        return build_series(cells.name, cells.to_list())
    if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
        return pl.Series(cells.name, [None] * len(cells), pl.Null)
    if dtype == pl.Duration:
        return cells.dt.total_microseconds() / 1e6
    if dtype == pl.Float32 or (isinstance(dtype, pl.Decimal) and dtype.scale):
        return cells.cast(pl.String).cast(pl.Float64)
    if isinstance(dtype, pl.Datetime) and (offset_match := _UTC_OFFSET_PATTERN.fullmatch(dtype.time_zone or "")):
        # Polars supports only named time zones, and cannot format a timestamp that has a bare offset.
        sign = offset_match[1]
        hours = int(offset_match[2])
        minutes = int(offset_match[3] or 0)
        utc_offset = timedelta(hours=hours, minutes=minutes) * int(f"{sign}1")
        local_times = cells.to_physical().cast(pl.Datetime(dtype.time_unit)) + utc_offset
        return local_times.cast(pl.String) + f"{sign}{hours:02}:{minutes:02}"
    return cells.cast(pl.String)


def is_serializable_list(dtype: pl.DataType | pl.datatypes.DataTypeClass) -> bool:
    """Return whether `dtype` is a list of integers or strings, the only nested types that are read."""
    return isinstance(dtype, pl.List) and (dtype.inner.is_integer() or dtype.inner in _STRING_DTYPES)


def _unwrap_extension(cells: pl.Series, dtype: pl.BaseExtension) -> pl.Series:
    """Return the storage values of an extension type. pandas periods become strings, in pandas' format."""
    storage = cells.ext.storage()
    frequency_match = re.search(r'"freq": "(D|M|Q-DEC|[YA]-DEC)"', dtype.ext_metadata() or "")
    if dtype.ext_name() != "pandas.period" or frequency_match is None:
        return storage
    format_period = {
        "D": lambda ordinal: str(np.datetime64(ordinal, "D")),
        "M": lambda ordinal: str(np.datetime64(ordinal, "M")),
        "Q-DEC": lambda ordinal: f"{1970 + ordinal // 4}Q{ordinal % 4 + 1}",
    }.get(frequency_match[1], lambda ordinal: str(1970 + ordinal))
    ordinals = storage.unique().drop_nulls()
    period_names = pl.Series(list(map(format_period, ordinals)), dtype=pl.String)
    return storage.replace_strict(ordinals, period_names, default=None, return_dtype=pl.String)


def _format_cell(value: object) -> str:
    """Return `value` as a string. The float 1.234 becomes 1.2340, so that it cannot be parsed as 1234."""
    text = str(value)
    return f"{text}0" if isinstance(value, float) and re.match(AMBIGUOUS_NUMBER_PATTERN, text) else text


def _is_list_of_dicts(rows: object) -> bool:
    return isinstance(rows, list) and all(isinstance(row, dict) for row in rows)


def wrap_frame(frame: pl.DataFrame, source: str, first_row_number: int) -> SourceTable:
    check_column_count(frame.width, source)
    chunk = TableChunk(normalize_frame(frame), np.arange(frame.height) + first_row_number, source, "row")
    return create_typed_table(source, frame.schema, filter(len, [chunk]))


def _convert_python_table(table: Any) -> pl.DataFrame:
    """Convert a dict of columns or a list of dicts. Polars' type inference would make each cell depend on others."""
    if isinstance(table, list):
        names = dict.fromkeys(name for row in table for name in row)
        table = {name: [row.get(name) for row in table] for name in names}
    iterable_names = {name for name, column in table.items() if np.iterable(column) and not isinstance(column, str)}
    row_count = max((len(table[name]) for name in iterable_names if isinstance(table[name], Sized)), default=1)
    columns = {}
    for name, column in table.items():
        column = column if name in iterable_names else [column] * row_count
        dtype_kind = column.dtype.kind if isinstance(column, np.ndarray) else ""
        if isinstance(column, list | tuple) or dtype_kind == "O":
            column = build_series(str(name), list(column))
        elif dtype_kind == "M" and column.dtype != "M8[D]":
            column = column.astype("M8[us]")
        columns[name] = column
    return pl.DataFrame(columns, strict=False)


def _convert_pandas_frame(frame: Any) -> pl.DataFrame:
    """Convert a pandas frame. Polars' conversion requires PyArrow, and rejects a column that mixes 1.5 with "?"."""
    for name, count in Counter(map(str, frame.columns)).items():
        if count > 1:
            raise DataError(f"The table has {count} columns named {quote_value(name)}. Rename them.")
    columns = []
    for name, source_column in frame.items():
        column = source_column.dt.total_seconds() if source_column.dtype.kind == "m" else source_column
        dtype = column.dtype.categories.dtype if column.dtype.name == "category" else column.dtype
        if dtype.kind == "f":  # As objects, narrow floats would be widened.
            floats = column.to_numpy(f"f{getattr(dtype, 'itemsize', 8)}", na_value=np.nan)
            columns.append(pl.Series(str(name), floats))
        elif isinstance(column.dtype, np.dtype) and dtype.kind in "biu":
            columns.append(pl.Series(str(name), column.to_numpy()))
        else:
            values = column.astype(object).where(column.notna(), None).tolist()
            columns.append(build_series(str(name), values))
    return pl.DataFrame(columns)


def iter_row_chunks(
    rows: Iterator[tuple[int, Sequence[object]]],
    names: Sequence[str],
    source: str,
    location_unit: str,
    get_fraction_read: Callable[[], float] = lambda: 0.0,
) -> Iterator[TableChunk]:
    """Yield chunks of `rows`, each of which is a line number and a sequence of Python values."""
    while batch := list(islice(rows, CELLS_PER_CHUNK // max(len(names), 20))):
        line_numbers, values = zip(*batch, strict=True)
        columns = zip(names, zip(*values, strict=True), strict=True)
        try:
            cells = pl.DataFrame([build_series(name, list(column)) for name, column in columns])
        except UnicodeError:
            raise DataError(f"{source} contains an unpaired surrogate. Correct it.") from None
        yield TableChunk(cells, np.array(line_numbers), source, location_unit, get_fraction_read())
