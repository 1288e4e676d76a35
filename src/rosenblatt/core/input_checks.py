"""Checks for non-finite input and oversized models, and the errors that training raises."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from rosenblatt.core.arrays import Matrix
from rosenblatt.errors import DataError
from rosenblatt.message_templates import OptionReference
from rosenblatt.utils import resources
from rosenblatt.utils.text import pluralize

MAX_WEIGHT_COUNT = 2**28  # Classes times columns.
_MIN_CHECKED_BYTES = 2**27  # Available memory is not queried for smaller models.
_SCAN_BLOCK_SIZE = 2**20
_MODEL_SIZE_REMEDY = "Use fewer classes or columns, and check that the label is not an identifier."


def check_finite(X: Matrix) -> None:
    """Raise DataError with the row and column of the first NaN or infinity in `X`, if there is one."""
    stored_values = X if isinstance(X, np.ndarray) else X.data[: X.indptr[-1]]
    if stored_values.flags.c_contiguous and math.isfinite(np.vdot(stored_values, stored_values)):
        return
    stored_values = stored_values.reshape(-1)
    for start in range(0, len(stored_values), _SCAN_BLOCK_SIZE):  # The sum of squares may only have overflowed.
        is_finite = np.isfinite(stored_values[start : start + _SCAN_BLOCK_SIZE])
        if is_finite.all():
            continue
        flat_index = start + int(is_finite.argmin())
        if isinstance(X, np.ndarray):
            row_index, column_index = divmod(flat_index, X.shape[1])
        else:
            row_index = int(np.searchsorted(X.indptr, flat_index, side="right")) - 1
            column_index = X.indices[flat_index]
        value_name = "NaN" if np.isnan(stored_values[flat_index]) else "infinity"
        raise DataError(
            f"X contains {value_name} at row {row_index}, column {column_index} (from 0). "
            "Use a finite number, or remove the row."
        )


def check_model_size(output_count: int, feature_count: int, copy_count: int) -> None:
    """Raise DataError if the model exceeds `MAX_WEIGHT_COUNT`, or `copy_count` copies of it exceed available memory."""
    weight_count = output_count * feature_count
    required_bytes = 8 * copy_count * output_count * feature_count
    model_description = f"A model with {pluralize(output_count, 'set')} of {feature_count:,} weights"
    if weight_count > MAX_WEIGHT_COUNT:
        raise DataError(f"{model_description} exceeds the limit of {MAX_WEIGHT_COUNT:,} weights. {_MODEL_SIZE_REMEDY}")
    if required_bytes > _MIN_CHECKED_BYTES and required_bytes > (available_bytes := resources.get_available_memory()):
        raise DataError(
            f"{model_description} takes {required_bytes / 1e9:.1f} GB of memory to train, "
            f"and {available_bytes / 1e9:.1f} GB is free. {_MODEL_SIZE_REMEDY}"
        )


@contextmanager
def translate_memory_error() -> Iterator[None]:
    """Convert a MemoryError that `check_model_size` did not prevent into a DataError."""
    try:
        yield
    except MemoryError as error:
        raise DataError("Memory ran out during training. Use fewer rows, classes or columns.") from error


def make_no_rows_error() -> DataError:
    return DataError("There are no rows to learn from, or all of them have a weight of zero.")


def make_overflow_error() -> DataError:
    return DataError(
        t"The numbers grew too large for floating point. Use {OptionReference('scale', True)}, or smaller values."
    )
