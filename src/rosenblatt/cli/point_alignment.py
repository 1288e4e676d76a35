"""Select the classes of `rosenblatt pla`, and align its test table with its training table."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rosenblatt.core.arrays import Mask
from rosenblatt.data.name_lookup import NameResolver
from rosenblatt.data.points import PointTable
from rosenblatt.data.schema.labels import LabelSpec
from rosenblatt.errors import DataError
from rosenblatt.reporting.terminal import print_note
from rosenblatt.utils.text import format_list, quote_value


def select_classes(points: PointTable, class_names: list[str]) -> PointTable:
    """Return the rows of `points` whose label is in `class_names`, with the classes in that order."""
    classes = _resolve_class_names(points, class_names)
    row_mask = np.isin(points.y, [label for label in classes if label in points.classes])
    if not row_mask.any():
        raise DataError(f"No row has one of those classes. The label has {format_list(points.classes)}.")
    return replace(_select_rows(points, row_mask), classes=tuple(classes))


def align_test_points(train_points: PointTable, test_points: PointTable, drop_unknown_classes: bool) -> PointTable:
    """Return `test_points` with the feature order and class labels of `train_points`.

    A row whose class is not in `train_points` is an error, unless `drop_unknown_classes` is true.
    """
    X = _align_features(train_points, test_points)
    label_mapping = dict(zip(test_points.classes, _resolve_class_names(train_points, test_points.classes), strict=True))
    y = np.array([label_mapping[label] for label in test_points.y.tolist()], object)
    is_known = np.array([label in train_points.classes for label in y])
    if not is_known.any() or not (is_known.all() or drop_unknown_classes):
        row_index = np.flatnonzero(~is_known)[0]
        raise DataError(
            f"{test_points.source}, line {test_points.line_numbers[row_index]}: the class {quote_value(y[row_index])} "
            f"is not among {format_list(train_points.classes)}. Correct it, or select rows with --classes."
        )
    return _select_rows(replace(test_points, y=y, X_exact=X), is_known)


def _align_features(train_points: PointTable, test_points: PointTable) -> Any:
    """Return the test matrix with the training features. An absent category or sparse feature is a zero column."""
    test_features = test_points.feature_names
    column_resolver = NameResolver(list(dict.fromkeys(map(_get_source_column, test_features))), test_points.source)
    for column_name in map(_get_source_column, train_points.feature_names):
        if not column_resolver.match(column_name):
            raise DataError(
                f"{test_points.source} has no input {quote_value(column_name)}. It needs the columns of "
                f"{train_points.source}, under the same names. --columns selects them in both files."
            )

    alias_resolver = NameResolver(sorted(set(test_features).difference(train_points.feature_names)), test_points.source)
    matched_names = [
        name if name in test_features else alias_resolver.match(name) for name in train_points.feature_names
    ]
    if unused_features := sorted(set(test_features).difference(matched_names)):
        print_note(f"{test_points.source}: the run has no weight for {format_list(unused_features)}.")
    indices_by_name: dict[str | None, int] = {name: index for index, name in enumerate(test_features)}
    X_with_zero_column = np.column_stack([test_points.X_exact, np.zeros(len(test_points.y))])
    return X_with_zero_column[:, [indices_by_name.get(name, -1) for name in matched_names]]


def _get_source_column(feature_name: str) -> str:
    """Return `feature_name` without its category ("colour = red") or sparse index ("feature 7")."""
    return re.sub(r" = .*|(?<=^feature) \d+$", "", feature_name)


def _resolve_class_names(points: PointTable, names: Sequence[Any]) -> list[Any]:
    """Map each of `names` to the equivalent label in `points.classes`. An unmatched name is unchanged."""
    label_spec = LabelSpec(points.target, points.classes)
    classes_by_key = {key: points.classes[class_index] for key, class_index in label_spec.indices_by_key.items()}
    return [
        name if name in points.classes else classes_by_key.get(label_spec.compute_key(str(name)), name)
        for name in names
    ]


def _select_rows(points: PointTable, row_mask: Mask) -> PointTable:
    return replace(
        points,
        X=points.X[row_mask],
        y=points.y[row_mask],
        line_numbers=points.line_numbers[row_mask],
        X_exact=points.X_exact[row_mask],
    )
