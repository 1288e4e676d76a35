"""Limits on the classes of a model: a minimum row count for privacy, and a maximum weight count."""

import re
from collections.abc import Sequence

import numpy as np

from rosenblatt.core.arrays import Floats
from rosenblatt.data.features.values import ColumnBatch
from rosenblatt.data.parsers.categories import BOOLEANS_BY_TOKEN
from rosenblatt.data.schema.columns import ColumnSpec
from rosenblatt.data.schema.labels import ClassLabel, LabelSpec
from rosenblatt.errors import DataError
from rosenblatt.message_templates import OptionReference
from rosenblatt.utils.text import format_list, quote_value
from rosenblatt.utils.validation import SMALL_TABLE_ROW_COUNT

MAX_CATEGORY_WEIGHTS = 2_000_000


def find_rare_classes(
    label: LabelSpec, distinct_counts: Floats, min_rows: int, source: str
) -> tuple[list[ClassLabel], int]:
    """Return the classes to exclude, and the number of distinct rows that a class needs.

    `distinct_counts` has the row count of each class, with duplicates counted once. Raises `DataError`
    if fewer than two classes remain.
    """
    is_small_table = distinct_counts.sum() < SMALL_TABLE_ROW_COUNT
    min_count = min(min_rows, 2) if is_small_table else min_rows
    rare_classes = [name for name, count in zip(label.classes, distinct_counts, strict=True) if count < min_count]
    is_binary = len(label.classes) == 2
    if is_small_table and is_binary:  # A truth table such as AND has only one positive row.
        return [], min_count
    if is_small_table or is_binary:
        rare_classes = [name for name in rare_classes if not _is_generic(name)]
    if len(label.classes) - len(rare_classes) < 2:
        raise DataError(
            t"{source}, column {quote_value(label.name)}: training needs two classes of at least {min_count} distinct "
            t"rows each, and fewer rows have the label {format_list(rare_classes)}. Add rows, or use "
            t"{OptionReference('min_rows', 1)}, which lets the model store values that only one row has."
        )
    return rare_classes, min_count


def _is_generic(name: ClassLabel) -> bool:
    """Return whether `name` is a boolean, a single character or a signed digit, which identifies no one."""
    return str(name).lower() in BOOLEANS_BY_TOKEN or re.fullmatch(r".|[-+]?\d(\.0)?", str(name)) is not None


def check_weight_count(columns: Sequence[ColumnSpec], sample: ColumnBatch, min_count: float, class_count: int) -> None:
    """Raise `DataError` if classes times category levels exceed `MAX_CATEGORY_WEIGHTS`.

    A value is a level if `min_count` rows of `sample` have it.
    """
    level_counts = {
        column.name: int((np.bincount(sample.columns[column.name].value_indices) >= max(1, min_count)).sum())
        for column in columns
        if column.type.is_categorical
    }
    level_count = sum(level_counts.values())
    if class_count * level_count > MAX_CATEGORY_WEIGHTS:
        largest_column = max(level_counts, key=level_counts.__getitem__)
        raise DataError(
            t"{class_count:,} classes times {level_count:,} category levels need {class_count * level_count:,} "
            t"weights, and the limit is {MAX_CATEGORY_WEIGHTS:,}. Exclude the column with the most levels with "
            t"{OptionReference('ignore', largest_column)}, or merge some classes."
        )
