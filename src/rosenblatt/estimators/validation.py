"""Validation of estimator arguments, and their conversion to arrays."""

from collections.abc import Mapping
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from rosenblatt.core.arrays import Floats, Integers, Labels, Matrix
from rosenblatt.core.classifiers import LinearModel
from rosenblatt.errors import DataError
from rosenblatt.logic.inputs import check_discrete_labels, encode_labels, validate_csr
from rosenblatt.perceptron.settings import ClassWeight, compute_class_weights
from rosenblatt.utils.text import pluralize, quote_value

type EstimatorInput = Any  # A list, array, sparse matrix, data frame or Dask collection.

_FLOAT_DTYPES = (np.dtype(np.float64), np.dtype(np.float32))
_CHECK_ARRAY_OPTIONS = {"accept_sparse": "csr", "dtype": _FLOAT_DTYPES, "ensure_all_finite": False}


def is_dask_collection(X: EstimatorInput) -> bool:
    """Return whether `X` is a Dask collection, without importing Dask."""
    return type(X).__module__.startswith("dask")


def validate_features(estimator: BaseEstimator, X: EstimatorInput, *, reset: bool) -> Matrix:
    """Return `X` as a float matrix, copying only if necessary. NaN is detected later, from the scores."""
    # scikit-learn's validation takes ten times as long as scoring a row, so a float matrix bypasses it.
    attributes = vars(estimator)
    has_native_type = type(X) in (np.ndarray, sparse.csr_array, sparse.csr_matrix)
    is_float_matrix = has_native_type and X.dtype in _FLOAT_DTYPES and X.ndim == 2 and all(X.shape)
    if is_float_matrix and "feature_names_in_" not in attributes:
        if reset:
            estimator.n_features_in_ = X.shape[1]
        if X.shape[1] == attributes.get("n_features_in_"):
            return validate_csr(X)
    return validate_data(estimator, validate_csr(X), reset=reset, **_CHECK_ARRAY_OPTIONS)


def validate_matrix(X: EstimatorInput) -> Matrix:
    """Validate like `validate_features`, without matching an estimator's columns."""
    return check_array(validate_csr(X), **_CHECK_ARRAY_OPTIONS)


def encode_target(y: EstimatorInput, row_count: int) -> tuple[Labels, Integers]:
    """Return the sorted classes of `y`, and each row's class index."""
    if y is None:
        raise DataError("Fitting requires y to be passed, but the target y is None.")
    # scikit-learn would turn pandas's nullable labels into floats, and a mixed list into text.
    if not isinstance(y, list):
        y = np.asarray(y)
    if np.ndim(y) != 1:
        y = column_or_1d(y, warn=True)
    classes, class_indices = encode_labels(y, row_count)
    check_discrete_labels(classes, class_indices)
    return classes, class_indices


def encode_target_incrementally(y: EstimatorInput, row_count: int, known_classes: Labels) -> tuple[Labels, Integers]:
    """Encode like `encode_target`, and include `known_classes` in the returned classes."""
    index_by_label = {label: index for index, label in enumerate(known_classes.tolist())}
    labels = y.tolist() if type(y) is np.ndarray and y.size < 200 else y
    if type(labels) is list and len(labels) == row_count:
        with suppress(KeyError, TypeError):  # Labels seen before need no checks.
            return known_classes, np.array([index_by_label[label] for label in labels], np.int32)
    batch_classes, class_indices = encode_target(y, row_count)
    if not len(known_classes):
        return batch_classes, class_indices
    if not all(label in index_by_label for label in batch_classes.tolist()):
        _check_label_type(batch_classes[0], known_classes, "The label")
        known_classes = np.union1d(known_classes, batch_classes)
    return known_classes, np.searchsorted(known_classes, batch_classes)[class_indices]


def _check_label_type(label: object, classes: Labels, subject: str) -> None:
    if isinstance(label, str) != isinstance(classes[0], str):
        raise DataError(
            f"{subject} {quote_value(label)} has a different type from the class {quote_value(classes[0])}. "
            "Make them all text or all numbers."
        )


def check_class_count(classes: Labels) -> None:
    """Raise DataError if there are fewer than two `classes`."""
    if len(classes) < 2:
        raise DataError(f"y contains only one class, {quote_value(classes[0])}. Give rows of at least two classes.")


def validate_sample_weight(sample_weight: EstimatorInput, row_count: int) -> Floats | None:
    """Return `sample_weight` as a float array of shape (row_count,), or None if it is None."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(row_count, sample_weight)
    weights: Floats = check_array(sample_weight, ensure_2d=False, dtype=np.float64, ensure_all_finite=False)
    if weights.shape != (row_count,):
        raise DataError(
            f"sample_weight has the shape {weights.shape} and X has {pluralize(row_count, 'row')}. "
            "Give one weight for each row."
        )
    if not (is_valid := np.isfinite(weights) & (weights >= 0)).all():
        raise DataError(
            f"sample_weight contains {weights[is_valid.argmin()]} at row {is_valid.argmin()} (from 0). "
            "A weight must be finite and not negative."
        )
    return weights


def compute_online_class_weights(
    class_weight: ClassWeight, classes: Labels, are_classes_declared: bool
) -> Floats | None:
    """Return class weights for `partial_fit`. Unless `are_classes_declared`, a key may name a future class."""
    if class_weight is None:
        return None
    if not isinstance(class_weight, Mapping):
        raise DataError(
            f"partial_fit cannot use class_weight={class_weight!r}, as it does not see all the "
            "rows. Give a dict of a weight for each class."
        )
    for label in class_weight:
        _check_label_type(label, classes, "class_weight's key")
    if not are_classes_declared:
        class_weight = {label: class_weight.get(label, 1) for label in classes.tolist()}
    weights = np.ones(max(2, len(classes)))
    weights[: len(classes)] = compute_class_weights(class_weight, classes, class_counts=())
    return weights


def validate_initial_weights(
    weights: ArrayLike | None, bias: ArrayLike | None, output_count: int, feature_count: int
) -> LinearModel | None:
    """Return the initial model, with zeros for a missing `weights` or `bias`, or None if both are missing."""
    if weights is None and bias is None:
        return None
    model = LinearModel(
        np.zeros((output_count, feature_count)) if weights is None else check_array(np.atleast_2d(weights)),
        np.zeros(output_count) if bias is None else check_array(np.ravel(bias), ensure_2d=False),
    )
    if model.weights.shape != (output_count, feature_count) or model.bias.shape != (output_count,):
        raise DataError(
            f"The starting weights and biases have the shapes {model.weights.shape} and "
            f"{model.bias.shape}. These rows and classes need {(output_count, feature_count)} and {(output_count,)}."
        )
    return model
