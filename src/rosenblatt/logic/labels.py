"""Class ordering, shared so that the exact methods and the plots agree on the positive class."""

import re
from collections.abc import Iterable
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rosenblatt.errors import DataError
from rosenblatt.logic.inputs import ClassIndices, check_discrete_labels, encode_labels
from rosenblatt.message_templates import OptionReference
from rosenblatt.utils.text import NUMBER_PATTERN, format_list, quote_value, sort_class_labels

type ClassLabels = tuple[Any, ...]

_MINUS_TO_HYPHEN = str.maketrans("−–", "--")


def encode_ordered_labels(
    y: ArrayLike, row_count: int, positive: object = None, classes: Iterable[Any] | None = None
) -> tuple[ClassLabels, ClassIndices]:
    """Return the ordered classes, and each row's class index. Of two classes, the last is positive.

    `classes` sets the order, and may include classes that are absent from `y`.
    """
    unique_labels, class_indices = encode_labels(y, row_count)
    if len(unique_labels) > 2 and classes is None:
        check_discrete_labels(unique_labels, class_indices)
    observed_classes = [_to_python_scalar(label) for label in unique_labels.tolist()]
    if classes is None:
        ordered_classes = (
            sort_class_labels(observed_classes)
            if any(isinstance(label, str) for label in observed_classes)
            else observed_classes
        )
    else:
        ordered_classes = [_to_python_scalar(label) for label in classes]
        if len(set(ordered_classes)) < len(ordered_classes):
            raise DataError(f"The classes are {format_list(ordered_classes)}. Give each only once.")
    if positive is not None:
        ordered_classes = _move_positive_last(ordered_classes, _to_python_scalar(positive))
    index_by_class = {label: index for index, label in enumerate(ordered_classes)}
    if unknown_labels := [label for label in observed_classes if label not in index_by_class]:
        raise DataError(
            f"y holds {quote_value(unknown_labels[0])}, but the classes are {format_list(ordered_classes)}."
        )
    return tuple(ordered_classes), np.array([index_by_class[label] for label in observed_classes], np.int32)[
        class_indices
    ]


def encode_labels_with_implied_class(
    y: ArrayLike, row_count: int, positive: object = None, classes: Iterable[Any] | None = None
) -> tuple[ClassLabels, ClassIndices]:
    """Call `encode_ordered_labels`, and add the missing class if `y` has only one label of 0/1, ±1 or +/-."""
    ordered_classes, class_indices = encode_ordered_labels(y, row_count, positive, classes)
    if len(ordered_classes) > 1:
        return ordered_classes, class_indices
    label = ordered_classes[0]
    numeric_value = _parse_numeric_label(label)
    if numeric_value not in (-1, 0, 1):
        raise DataError(
            f"Every label is {quote_value(label)}, so there is only one class. "
            "Add rows of another class, or use the labels 0 and 1."
        )
    if not isinstance(label, str):
        implied_class = type(label)(numeric_value != 1)
    elif label.strip().translate(_MINUS_TO_HYPHEN) in ("+", "-"):
        implied_class = "-" if numeric_value == 1 else "+"
    else:
        implied_class = "-1" if numeric_value == 1 else "1"
    if numeric_value == 1 or positive is not None:
        return (implied_class, label), class_indices + 1
    return (label, implied_class), class_indices


def encode_label_signs(y: ArrayLike, row_count: int, positive: object = None) -> tuple[NDArray[np.int8], ClassLabels]:
    """Return each row's label sign, −1 or 1, and the one or two classes.

    A single class is negative if its value is <= 0, so that 0/1 and ±1 keep their meaning.
    """
    classes, class_indices = encode_ordered_labels(y, row_count, positive)
    check_binary_classes(classes)
    if len(classes) == 2:
        return (2 * class_indices - 1).astype(np.int8), classes
    numeric_value = _parse_numeric_label(classes[0])
    is_negative = positive is None and numeric_value is not None and numeric_value <= 0
    return np.full(row_count, -1 if is_negative else 1, np.int8), classes


def check_binary_classes(classes: ClassLabels) -> None:
    if len(classes) > 2:
        raise DataError(
            f"The label has more than two classes: {format_list(classes, 4)}. Pick two classes, or pass y == one_class."
        )


def format_label(label: object) -> str:
    """Format `label` for a table or a plot. An integer-valued float has no decimal point."""
    return str(label).removesuffix(".0") if isinstance(label, float) else str(label)


def _move_positive_last(classes: list[Any], positive: object) -> list[Any]:
    """Return `classes` with `positive` last, matching it by equality or else by numeric value."""
    if len(classes) > 2:
        raise DataError(
            t"{OptionReference('positive', positive)} picks one of two classes, and there are "
            t"{len(classes):,}. Pick two classes first."
        )
    numeric_value = _parse_numeric_label(positive)
    matching_labels = [label for label in classes if label == positive]
    if not matching_labels and numeric_value is not None:
        matching_labels = [label for label in classes if _parse_numeric_label(label) == numeric_value]
    if matching_labels:
        return [*(label for label in classes if label != matching_labels[0]), matching_labels[0]]
    if len(classes) == 2:
        raise DataError(t"{OptionReference('positive', positive)} is neither of {format_list(classes)}.")
    return [*classes, positive]


def _parse_numeric_label(label: object) -> Any:
    """Return the numeric value of `label`, with a bare sign as ±1, or None if it is not numeric."""
    if not isinstance(label, str):
        return label if isinstance(label, Real | Decimal) else None
    label_text = label.strip().translate(_MINUS_TO_HYPHEN)
    if label_text in ("+", "-"):
        label_text += "1"
    return float(label_text) if re.fullmatch(NUMBER_PATTERN, label_text) else None


def _to_python_scalar(label: object) -> Any:
    return label.item() if isinstance(label, np.generic) else label
