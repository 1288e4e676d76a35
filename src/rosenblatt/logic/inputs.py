"""Validation of the caller's points, labels and names, and their conversion to arrays."""

from collections import Counter
from collections.abc import Iterable, Sequence
from copy import copy
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rosenblatt.errors import DataError
from rosenblatt.logic.decimals import EXACT_INTEGER_LIMIT, as_finite_number, as_floats
from rosenblatt.utils.text import pluralize, quote_value

type ClassIndices = NDArray[np.int32]

MAX_TRUTH_TABLE_INPUTS = 20

_NUMERIC_TYPES = Real | Decimal | np.bool_


def make_default_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{index + 1}" for index in range(count))


def make_unique_name(name: str, existing_names: Sequence[str]) -> str:
    while name in existing_names:
        name += "_"
    return name


def validate_names(names: Iterable[object], description: str) -> tuple[str, ...]:
    """Return `names` as a tuple of distinct strings. A single string is one name."""
    unique_names = (names,) if isinstance(names, str) else tuple(map(str, names))
    for name, occurrence_count in Counter(unique_names).items():
        if occurrence_count > 1:
            raise DataError(f"Two {description} are named {quote_value(name)}. Give each its own name.")
    return unique_names


def check_input_count(count: int) -> None:
    """Raise DataError if a truth table of `count` inputs is too large. Call it before allocating one."""
    if count > MAX_TRUTH_TABLE_INPUTS:
        raise DataError(
            f"A truth table of {count:,} inputs would have 2^{count} rows. Use at most {MAX_TRUTH_TABLE_INPUTS} inputs."
        )


def get_column_names(x: Any) -> list[Any]:
    """Return the column names of a data frame or the keys of a mapping. An array has none."""
    return list(x.keys() if hasattr(x, "keys") else getattr(x, "columns", ()))


def as_numeric_array(values: Any, description: str) -> NDArray[Any]:
    """Convert `values` to an array of finite integers, float64, or exact Python numbers."""
    if hasattr(values, "toarray"):
        raise DataError(f"{description} must be dense. Pass the result of .toarray().")
    if (isinstance(values, dict) or hasattr(values, "columns")) and (columns := get_column_names(values)):
        values = _stack_columns([as_numeric_array(values[column], description) for column in columns])
    try:
        array = np.asarray(values)
    except ValueError:
        raise DataError(f"{description} must have the same number of values in every row.") from None
    # NumPy rounds a large integer that shares a list with floats.
    may_be_rounded = isinstance(values, list | tuple) and array.dtype.kind == "f"
    if may_be_rounded and (abs(array) >= EXACT_INTEGER_LIMIT).any():
        array = np.asarray(values, dtype=object)
    if array.dtype.kind in "biu":
        return array
    if array.dtype.kind == "f":
        if not np.isfinite(array).all():
            index = tuple(np.argwhere(~np.isfinite(array))[0])
            as_finite_number(array[index], _format_location(description, index))
        return as_floats(array)
    cells = np.ndenumerate(np.asarray(values, dtype=object))
    numbers = [as_finite_number(cell, _format_location(description, index)) for index, cell in cells]
    return to_lossless_array(numbers).reshape(array.shape)


def to_lossless_array(numbers: Sequence[Any]) -> NDArray[Any]:
    """Return `numbers` as a native array if that is lossless, otherwise as an object array."""
    is_native = all(
        isinstance(number, float) or (isinstance(number, int) and abs(number) < EXACT_INTEGER_LIMIT)
        for number in numbers
    )
    return np.array(numbers, dtype=None if is_native else object)


def as_points(x: Any, names: Sequence[str]) -> tuple[NDArray[Any], bool]:
    """Return `x` with a row per point, and whether it was a single point. Named values are matched to `names`."""
    column_names = get_column_names(x)
    if set(names) & set(column_names):
        if missing_names := [name for name in names if name not in column_names]:
            raise DataError(f"There is no value for the input {quote_value(missing_names[0])}. Add one.")
        x = {name: x[name] for name in names}
    elif isinstance(x, dict):
        raise DataError(f"The inputs are named {', '.join(map(quote_value, names))}. Use those names.")
    array = as_numeric_array(x, "The input")
    if array.ndim < 2 and array.size == len(names):
        return array.reshape(1, len(names)), True
    if array.ndim == 1 and (len(names) == 1 or array.size == 0):
        return array.reshape(-1, len(names)), False
    if array.ndim != 2 or array.shape[1] != len(names):
        raise DataError(
            f"Each point needs {pluralize(len(names), 'value')}, but the input has shape "
            f"{array.shape}. Give one point, or a row for each point."
        )
    return array, False


def encode_labels(y: ArrayLike, row_count: int) -> tuple[NDArray[Any], ClassIndices]:
    """Return the sorted classes of `y`, and each row's class index."""
    labels = np.asarray(y, dtype=None if hasattr(y, "__array__") else object)
    if labels.shape not in ((row_count,), (row_count, 1)):
        size_description = pluralize(len(labels), "label") if labels.ndim == 1 else f"shape {labels.shape}"
        raise DataError(
            f"X has {pluralize(row_count, 'row')} and y has {size_description}. Give one label for each row."
        )
    labels = labels.ravel()
    _check_labels(labels)
    if not hasattr(y, "__array__"):
        labels = np.array(labels.tolist())
    if labels.dtype.kind in "iuf" and row_count and max(-int(labels.min()), int(labels.max())) < 2**16:
        # Counting small integers is many times faster than sorting them.
        offsets = labels.astype(np.intp)
        min_label = int(labels.min())
        if labels.dtype.kind != "f" or np.array_equal(offsets, labels):
            offsets -= min_label
            is_present = np.bincount(offsets) > 0
            class_index_by_offset = is_present.cumsum(dtype=np.int32) - 1
            return (np.flatnonzero(is_present) + min_label).astype(labels.dtype), class_index_by_offset.take(offsets)
    classes, class_indices = np.unique(labels, return_inverse=True)
    return classes, class_indices.astype(np.int32)


def check_discrete_labels(classes: NDArray[Any], class_indices: ClassIndices) -> None:
    """Raise DataError if a class is a non-integer float, which indicates a regression target."""
    is_fractional = [isinstance(label, float) and not label.is_integer() for label in classes.tolist()]
    if any(is_fractional):
        row_index = np.array(is_fractional)[class_indices].argmax()
        raise DataError(
            f"The label looks continuous: y holds {classes[class_indices[row_index]]} at row {row_index} (from 0). A "
            "perceptron predicts classes, so bin the values into classes, or use a regression."
        )


def validate_csr(X: Any) -> Any:
    """Validate a sparse matrix and return it as CSR. Return any other `X` unchanged.

    Neither SciPy's routines nor the compiled loops check indices, and both would crash.
    """
    if not (hasattr(X, "tocsr") and X.ndim == 2):
        return X
    try:
        if X.format == "coo":
            return type(X)((X.data, X.coords), X.shape).tocsr()  # The constructor validates it.
        if X.format in ("csc", "bsr"):
            X = copy(X)  # The check may replace its arrays.
            X.check_format()
            return X.tocsr()
    except ValueError as error:
        raise DataError(f"The sparse X is corrupt: {error}. Build it again.") from None
    X = X.tocsr()
    if csr_error := _find_csr_error(X):
        raise DataError(f"The sparse X is corrupt: {csr_error}. Build it again.")
    return X


def _check_labels(labels: NDArray[Any]) -> None:
    if labels.dtype.kind == "O" and len(labels):
        expected_type = _get_comparable_type(labels[0])
        if not all(issubclass(label_type, expected_type) for label_type in set(map(type, labels))):
            row_index = next(
                row_index for row_index, label in enumerate(labels) if not isinstance(label, expected_type)
            )
            raise DataError(
                f"Unknown label type: y holds {quote_value(labels[row_index])} at row {row_index} (from 0). "
                "Give every row a label, and make them all text or all numbers."
            )
        if expected_type is _NUMERIC_TYPES:
            labels = labels.astype(float)
    if labels.dtype.kind == "f" and not (is_finite := np.isfinite(labels)).all():
        row_index = int(is_finite.argmin())
        raise DataError(
            f"y holds {'NaN' if np.isnan(labels[row_index]) else 'infinity'} at row {row_index} (from 0). "
            "Give that row a label, or leave it out."
        )


def _get_comparable_type(label: Any) -> Any:
    """Return the type that the other labels must have to be comparable with `label`."""
    if isinstance(label, _NUMERIC_TYPES):
        return _NUMERIC_TYPES
    try:
        bool(label < label)
    except TypeError:  # A missing value, which the caller then reports as not a string.
        return str
    return str if isinstance(label, str) else type(label)


def _find_csr_error(X: Any) -> str | None:
    """Return a description of the first structural error in the CSR matrix `X`, or None if it is valid.

    The checks are those of SciPy's `check_format`, but take one pass and report the row index.
    """
    indptr = X.indptr
    row_count, column_count = X.shape
    if indptr.dtype.kind != "i" or X.indices.dtype.kind != "i":
        return "its indices are not signed integers"
    entry_count = min(len(X.indices), len(X.data))
    if len(indptr) != row_count + 1 or indptr[0] or not 0 <= indptr[-1] <= entry_count:
        return "indptr does not match its shape and entries"
    if row_count > 1 and (is_decreasing := indptr[1:] < indptr[:-1]).any():
        return f"row {is_decreasing.argmax()} (from 0) ends before it starts"
    # Viewed as unsigned, a negative index is very large, so one comparison checks both bounds.
    column_indices = X.indices[: indptr[-1]].view(f"u{X.indices.itemsize}")
    if not len(column_indices) or column_indices.max() < column_count:
        return None
    entry_index = (column_indices >= column_count).argmax()
    row_index = np.searchsorted(indptr, entry_index, side="right") - 1
    return (
        f"row {row_index} (from 0) has an entry in column {X.indices[entry_index]}, "
        f"and there are {pluralize(column_count, 'column')}"
    )


def _stack_columns(columns: list[NDArray[Any]]) -> NDArray[Any]:
    if len({column.shape for column in columns}) > 1:
        raise DataError("Every input needs the same number of values.")
    has_large_integers = any(
        column.dtype.kind in "iu" and (abs(column) >= EXACT_INTEGER_LIMIT).any() for column in columns
    )
    return np.stack(columns, axis=-1, dtype=object if has_large_integers else None)


def _format_location(description: str, index: tuple[int, ...]) -> str:
    if len(index) == 2:
        return f"{description} at row {index[0]}, column {index[1]} (from 0)"
    return f"{description} at position {index[0]} (from 0)" if index else description
