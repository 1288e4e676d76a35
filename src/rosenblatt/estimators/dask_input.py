"""Validation of Dask arrays and data frames for an estimator, and lazy prediction on them."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import dask.array
import numpy as np
from dask import compute, delayed, persist
from dask.delayed import Delayed
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from rosenblatt.core.arrays import Floats, Integers, LabeledBlock, Labels, Matrix
from rosenblatt.core.input_checks import check_finite, make_no_rows_error
from rosenblatt.errors import DataError
from rosenblatt.estimators import validation
from rosenblatt.estimators.validation import EstimatorInput, is_dask_collection
from rosenblatt.perceptron.settings import compute_class_weights
from rosenblatt.utils.text import pluralize


class _ValidatedPartition(NamedTuple):
    X: Matrix
    classes: Labels  # The classes present in this partition.
    class_indices: Integers
    weights: Floats | None


def read_partitions(
    estimator: BaseEstimator, X: EstimatorInput, y: EstimatorInput, sample_weight: EstimatorInput
) -> tuple[list[Delayed], Labels, Floats]:
    """Return the validated partitions as delayed training blocks, with the classes and the class weights."""
    validate_data(estimator, _create_example_row(X), y, skip_check_array=True)
    # Persist together, so that a shared source is read once and in one row order.
    X, y, sample_weight = persist(X, y, sample_weight, traverse=False)
    partitions = _split_partitions(X)
    row_counts = compute(*map(delayed(_count_rows), partitions))
    labels = _align_partitions(row_counts, y, "y")
    sample_weights = [None] * len(row_counts)
    if sample_weight is not None:
        sample_weights = _align_partitions(row_counts, sample_weight, "sample_weight")
    validated_partitions = persist(
        *(
            delayed(_validate_partition)(partition_index, *columns)
            for partition_index, columns in enumerate(zip(partitions, labels, sample_weights, strict=True))
            if row_counts[partition_index]
        )
    )
    if not validated_partitions:
        raise make_no_rows_error()
    class_summaries = compute(*map(delayed(_count_classes), validated_partitions))
    partition_classes, partition_counts = (np.concatenate(column) for column in zip(*class_summaries, strict=True))
    classes, class_indices = validation.encode_target(partition_classes, len(partition_classes))
    validation.check_class_count(classes)
    class_counts = np.bincount(class_indices, partition_counts)
    class_weights = compute_class_weights(estimator.class_weight, classes, class_counts)
    blocks = [delayed(_encode_partition)(partition, classes) for partition in validated_partitions]
    return blocks, classes, class_weights


def predict_with_aligned_columns(
    estimator: BaseEstimator, X: EstimatorInput, *columns: EstimatorInput
) -> tuple[EstimatorInput, ...]:
    """Compute the predictions for `X` together with `columns`, so that all have the same row order.

    Two computations of a shuffled frame may order its rows differently, and converting a frame to an array starts a
    separate computation. So a frame's predictions stay a Dask series.
    """
    predicted = estimator.predict(X)  # This checks the columns.
    if not isinstance(X, dask.array.Array):
        meta = (None, object if predicted.dtype.kind == "U" else predicted.dtype)
        predicted = X.map_partitions(_predict_series, _create_delayed_copy(estimator), meta=meta)
    return tuple(compute(predicted, *columns, traverse=False))


def _predict_series(
    X: EstimatorInput, model: BaseEstimator, partition_info: dict[str, int] | None = None
) -> EstimatorInput:
    import pandas

    partition_index = partition_info["number"] if partition_info else 0
    return pandas.Series(_apply_method(model, "predict", partition_index, X, model.classes_[:0]))


def _create_delayed_copy(estimator: BaseEstimator) -> Delayed:
    model = copy.copy(estimator)  # A later fit must not change what is computed.
    # Caches the coefficients of a `partial_fit` stream, so that the stream need not be sent.
    model._get_model()
    vars(model).pop("_stream", None)
    return delayed(model, traverse=False)


def apply_lazily(estimator: BaseEstimator, method_name: str, X: EstimatorInput) -> dask.array.Array:
    """Return a lazy Dask array of the fitted estimator's method `method_name` applied to `X`."""
    empty_result = getattr(estimator, method_name)(_create_example_row(X))[:0]
    partitions = _split_partitions(X)
    delayed_estimator = _create_delayed_copy(estimator)
    row_counts = X.chunks[0] if isinstance(X, dask.array.Array) else [np.nan] * len(partitions)
    return dask.array.concatenate(
        [
            dask.array.from_delayed(
                delayed(_apply_method)(delayed_estimator, method_name, partition_index, partition, empty_result),
                shape=(row_count, *empty_result.shape[1:]),
                meta=empty_result,
            )
            for partition_index, (partition, row_count) in enumerate(zip(partitions, row_counts, strict=True))
        ]
    )


def _apply_method(
    model: BaseEstimator, method_name: str, partition_index: int, X: EstimatorInput, empty_result: EstimatorInput
) -> EstimatorInput:
    with _report_partition_errors(partition_index):
        return getattr(model, method_name)(X) if _count_rows(X) else empty_result


def _create_example_row(X: EstimatorInput) -> EstimatorInput:
    """Return one row of zeros with the columns of `X`, to validate them without computing `X`."""
    if not hasattr(X, "ndim"):
        raise DataError(f"X is a Dask {type(X).__name__}. Give a Dask array or data frame.")
    if X.ndim != 2:
        raise DataError(f"X must have rows and columns, and has {pluralize(X.ndim, 'dimension')}.")
    if isinstance(X, dask.array.Array):
        return np.zeros((1, X.shape[1]))
    import pandas

    return pandas.DataFrame(0.0, index=[0], columns=X.columns)


def _split_partitions(collection: EstimatorInput) -> list[Delayed]:
    if not is_dask_collection(collection):
        return [delayed(np.atleast_1d(collection), traverse=False)]
    if isinstance(collection, dask.array.Array):
        row_chunks = collection.rechunk({1: -1}) if collection.ndim > 1 else collection
        return list(row_chunks.to_delayed().ravel())
    return list(collection.to_delayed())


def _count_rows(partition: EstimatorInput) -> int:
    return int(partition.shape[0])


def _align_partitions(row_counts: tuple[int, ...], column: EstimatorInput, name: str) -> list[Delayed]:
    """Return `column` repartitioned to `row_counts`. `name` is the argument's name, for the error message."""
    partitions = _split_partitions(column)
    boundaries = np.cumsum([0, *compute(*map(delayed(_count_rows), partitions))])
    if boundaries[-1] != sum(row_counts):
        raise DataError(
            f"X has {pluralize(sum(row_counts), 'row')} and {name} has {boundaries[-1]:,}. Give one for each row."
        )
    aligned_partitions = []
    for stop, row_count in zip(np.cumsum(row_counts), row_counts, strict=True):
        start = stop - row_count
        overlapping_indices = np.flatnonzero(np.minimum(boundaries[1:], stop) > np.maximum(boundaries[:-1], start))
        slices = [
            delayed(_slice_partition)(partitions[i], start - boundaries[i], stop - boundaries[i])
            for i in overlapping_indices
        ]
        aligned_partitions.append(delayed(np.concatenate)(slices))
    return aligned_partitions


def _slice_partition(partition: EstimatorInput, start: int, stop: int) -> EstimatorInput:
    return np.asarray(partition)[max(0, start) : stop]


def _validate_partition(
    partition_index: int, X: EstimatorInput, y: EstimatorInput, sample_weights: EstimatorInput
) -> _ValidatedPartition:
    with _report_partition_errors(partition_index):
        row_count = _count_rows(X)
        X = validation.validate_matrix(X)
        check_finite(X)
        classes, class_indices = validation.encode_target(y, row_count)
        weights = validation.validate_sample_weight(sample_weights, row_count)
        return _ValidatedPartition(X, classes, class_indices, weights)


def _count_classes(partition: _ValidatedPartition) -> tuple[Labels, Integers]:
    return partition.classes, np.bincount(partition.class_indices)


def _encode_partition(partition: _ValidatedPartition, classes: Labels) -> LabeledBlock:
    return partition.X, np.searchsorted(classes, partition.classes)[partition.class_indices], partition.weights


@contextmanager
def _report_partition_errors(partition_index: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise DataError(t"In partition {partition_index} (from 0): {error}") from error
