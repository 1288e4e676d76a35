"""A fast path for a few records with typed values, as in a request to a service.

The table reader takes milliseconds on any table, however small. This module accepts only unambiguous
values, and returns None for any other input, so that the reader handles it and raises any error.
"""

import math
import re
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

from rosenblatt.data.features.encoding import FeatureEncoder
from rosenblatt.data.features.values import ColumnBatch, build_categorical_column
from rosenblatt.data.schema.columns import ColumnSpec, get_secondary_column_name

_MAX_ROW_COUNT = 16
_MAX_EXACT_INTEGER = 2**53
_ISO_DATETIME = re.compile(r"[12]\d{3}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d)?(?:Z|[-+]\d\d:\d\d)?)?", re.ASCII)
_NUMBER_TYPES = {float, int, bool, np.float64, np.int64, np.int32, np.int16, np.int8, np.uint8}
_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()
_SECONDS_PER_DAY = 86_400


def read_records(table: Any, columns: list[ColumnSpec], encoder: FeatureEncoder) -> ColumnBatch | None:
    """Return the parsed `columns` of `table`, or None if it needs the table reader."""
    raw_columns = _extract_columns(table, [column.name for column in columns])
    if raw_columns is None:
        return None
    prepared: dict[str, Any] = {}
    for column, raw_values in zip(columns, raw_columns, strict=True):
        values: list[Any]
        if column.type.is_number:
            values = [_parse_number(value, column) for value in raw_values]
        elif column.type.is_date:
            values = [_parse_date(value, column) for value in raw_values]
        else:
            values = [_parse_string(value, column) for value in raw_values]
        if None in values:
            return None
        if column.type.is_categorical:
            prepared[column.name] = build_categorical_column(values, column)
        elif column.type.is_text:
            prepared |= encoder.prepare_batch(pl.DataFrame({column.name: values}), [column]).columns
        elif column.type.is_date:
            prepared[column.name], prepared[get_secondary_column_name(column.name)] = np.array(values).T
        else:
            prepared[column.name] = np.array(values)
    return ColumnBatch(len(raw_columns[0]), prepared)


def _extract_columns(table: Any, names: list[str]) -> list[list[Any]] | None:
    """Return the raw values of each column in `names`, or None if `table` is too long or lacks one."""
    if type(table) is dict:
        values = list(table.values())
        if all(type(value) is list for value in values) and len(set(map(len, values))) == 1:
            is_supported = 0 < len(values[0]) <= _MAX_ROW_COUNT and all(name in table for name in names)
            return [table[name] for name in names] if is_supported else None
        is_record = all(np.isscalar(value) or value is None or isinstance(value, date) for value in values)
        records = [table] if is_record else None
    else:
        records = table if type(table) is list else _convert_frame_to_records(table)
    if records is None or not 0 < len(records) <= _MAX_ROW_COUNT:
        return None
    if all(type(record) is dict and all(name in record for name in names) for record in records):
        return [[record[name] for record in records] for name in names]
    return None


def _convert_frame_to_records(frame: Any) -> list[dict[str, Any]] | None:
    """Return the rows of a short Polars or pandas frame, or None for any other input."""
    # A narrow float means the decimal that it prints as, which is lost in converting it to a Python float.
    if isinstance(frame, pl.DataFrame) and len(frame) <= _MAX_ROW_COUNT:
        if any(dtype in (pl.Float16, pl.Float32, pl.Object) for dtype in frame.dtypes):
            return None
        return frame.to_dicts()
    if hasattr(frame, "iloc") and frame.ndim == 2 and len(frame) <= _MAX_ROW_COUNT:
        if not frame.columns.is_unique or any(map(_is_narrow_float, set(frame.dtypes))):
            return None
        names = frame.columns.tolist()
        return [dict(zip(names, row, strict=True)) for row in frame.to_numpy(object).tolist()]
    return None


def _is_narrow_float(dtype: Any) -> bool:
    """Return whether a pandas `dtype`, or that of its categories, is a float of under 64 bits."""
    if dtype.name == "category":
        dtype = dtype.categories.dtype
    return dtype.kind == "f" and getattr(dtype, "itemsize", 0) != 8


def _is_missing(value: object) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _parse_number(value: Any, column: ColumnSpec) -> float | None:
    if _is_missing(value):
        return math.nan
    limit = column.bare_limit or _MAX_EXACT_INTEGER
    is_number = type(value) in _NUMBER_TYPES and -limit < value < limit
    return float(value) if is_number and column.unit != "%" else None


def _parse_string(value: object, column: ColumnSpec) -> str | None:
    if not (column.type.is_categorical or column.type.is_text):
        return None
    if value is None:
        return ""
    if type(value) is bool:
        return str(value).lower()
    if type(value) not in (str, int):
        return None
    text = str(value)
    if text and column.is_boolean and column.compute_key(text) not in ("true", "false"):
        return None
    return text


def _parse_date(value: object, column: ColumnSpec) -> tuple[float, float] | None:
    """Return the days since 1970 in UTC, and in the time zone from which calendar features are derived."""
    if _is_missing(value):
        return math.nan, math.nan
    if type(value) is str and _ISO_DATETIME.fullmatch(value):
        try:
            value = datetime.fromisoformat(value)
        except ValueError:
            return None
    if type(value) is date:
        value = datetime(value.year, value.month, value.day)
    if type(value) is not datetime or value.microsecond:
        return None
    offset_seconds = (value.utcoffset() or timedelta()).total_seconds()
    seconds = (value.hour * 60 + value.minute) * 60 + value.second
    utc_days = value.toordinal() - _EPOCH_ORDINAL + (seconds - offset_seconds) / _SECONDS_PER_DAY
    calendar_days = utc_days + offset_seconds / _SECONDS_PER_DAY if column.is_local_time else utc_days
    return utc_days, calendar_days
