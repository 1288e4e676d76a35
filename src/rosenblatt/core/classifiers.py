"""Fitted linear and kernel classifiers, and conversion of scores to classes and probabilities."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from threading import Event
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from rosenblatt.core.arrays import Floats, Integers, Mask, Matrix
from rosenblatt.core.kernels import (
    TILE_ROW_COUNT,
    KernelFunction,
    as_tile,
    compute_dot_products,
    get_block_row_count,
    scale_block,
)

STOP_REASON_MAX_ITER = "the planned passes were done"  # The most common `stop_reason`.

_MIN_BLOCK_ROW_COUNT = 64
_DENSE_BLOCK_ENTRY_COUNT = 2**18
_SPARSE_BLOCK_ENTRY_COUNT = 2**20


@dataclass(frozen=True)
class TrainingHistory:
    """The update and mistake counts of each epoch, and why training stopped.

    `converged` is true only if the returned model classifies every training row correctly.
    """

    updates: list[int]
    mistakes: list[int]
    stop_reason: str
    converged: bool


class DecisionModel(Protocol):
    def compute_scores(self, X: Matrix, thread_count: int = 1, *, exact: bool = False) -> Floats:
        """Return the scores of `X`, of shape (n_rows, n_outputs).

        With `exact`, which is slower, a row's scores are bitwise identical in any batch.
        """


@dataclass(frozen=True, eq=False)
class LinearModel:
    """Weights of shape (n_outputs, n_features) and biases, for unscaled features. Two classes have one output.

    >>> LinearModel(np.array([[2.0, 1.0]]), np.array([-18.0])).compute_scores(np.array([[7.0, 6.0]]))
    array([[2.]])
    """

    weights: Floats
    bias: Floats

    def compute_scores(self, X: Matrix, thread_count: int = 1, *, exact: bool = False) -> Floats:
        if isinstance(X, np.ndarray):
            if len(X) <= _MIN_BLOCK_ROW_COUNT:  # For a few rows, setting up blocks is a noticeable cost.
                return compute_dot_products(X, self.weights, exact=exact) + self.bias

            def score_dense_block(X_block: Matrix) -> Floats:
                return compute_dot_products(X_block, self.weights, exact=exact) + self.bias

            block_row_count = max(_MIN_BLOCK_ROW_COUNT, _DENSE_BLOCK_ENTRY_COUNT // max(1, X.shape[1]))
            return _score_in_blocks(score_dense_block, X, block_row_count, thread_count)
        weights = np.ascontiguousarray(self.weights.T)
        block_row_count = max(_MIN_BLOCK_ROW_COUNT, _SPARSE_BLOCK_ENTRY_COUNT * X.shape[0] // max(1, X.nnz))
        return _score_in_blocks(lambda X_block: X_block @ weights + self.bias, X, block_row_count, thread_count)


@dataclass(frozen=True, eq=False)
class KernelModel:
    """Support vectors (`rows`) and their dual `weights`, of shape (n_outputs, n_support_vectors).

    `rows` are scaled, as (x - centre) * factor. `sources` holds their row indices in the training X.
    """

    rows: Matrix
    weights: Floats
    bias: Floats
    centre: Floats
    factor: Floats
    name: str
    degree: int
    gamma: float
    coef0: float
    sources: Integers

    def compute_scores(self, X: Matrix, thread_count: int = 1, *, exact: bool = False) -> Floats:
        kernel = KernelFunction(self.name, self.degree, self.gamma, self.coef0)
        start_indices = range(0, self.rows.shape[0], TILE_ROW_COUNT)
        tiles = [as_tile(self.rows[start : start + TILE_ROW_COUNT]) for start in start_indices]

        def score_block(X_block: Matrix) -> Floats:
            block = scale_block(X_block, self.centre, self.factor, template=self.rows)
            scores = kernel.compute_scores(block, tiles, self.weights, exact) + self.bias
            scores[~np.isfinite(block.squared_norms)] = np.nan  # A kernel can hide NaN and infinity.
            return scores

        return _score_in_blocks(score_block, X, get_block_row_count(self.rows), thread_count)


def predict_class_indices(scores: Floats) -> NDArray[np.intp]:
    """Return each row's predicted class index. With one output, a score above 0 predicts class 1."""
    return (scores[:, 0] > 0).astype(np.intp) if scores.shape[1] == 1 else scores.argmax(axis=1)


def is_misclassified(scores: Floats, class_indices: Integers) -> Mask:
    """Return a mask of the rows whose predicted class differs from `class_indices`."""
    is_incorrect: Mask = predict_class_indices(scores) != class_indices
    return is_incorrect


def expand_binary_scores(scores: Floats) -> Floats:
    """Return `scores` with shape (n_rows, n_classes). A single output is class 1's score, and class 0's is 0."""
    return np.column_stack([np.zeros(len(scores)), scores]) if scores.shape[1] == 1 else scores


def compute_log_probabilities(scores: Floats) -> Floats:
    """Return the log of `compute_probabilities(scores)`, which stays finite where a probability underflows to 0."""
    if scores.shape[1] == 1:
        log_normalizer = np.log1p(np.exp(-np.abs(scores)))
        return np.hstack([np.minimum(-scores, 0) - log_normalizer, np.minimum(scores, 0) - log_normalizer])
    log_probabilities: Floats = np.ascontiguousarray(scores - scores.max(axis=1, keepdims=True))
    log_probabilities -= np.log(np.exp(log_probabilities).sum(axis=1, keepdims=True))
    return log_probabilities


def compute_probabilities(scores: Floats) -> Floats:
    """Convert log odds of shape (n_rows, n_outputs) to probabilities (n_rows, n_classes), by sigmoid or softmax.

    >>> compute_probabilities(np.log([[3.0]])), compute_probabilities(np.log([[1.0, 2.0, 5.0]]))
    (array([[0.25, 0.75]]), array([[0.125, 0.25 , 0.625]]))
    """
    return np.exp(compute_log_probabilities(scores))


def _score_in_blocks(
    score_block: Callable[[Matrix], Floats], X: Matrix, block_row_count: int, thread_count: int
) -> Floats:
    """Score `block_row_count` rows at a time, so that no temporary array is as large as `X`."""
    if X.shape[0] <= block_row_count:
        return score_block(X)
    start_indices = range(0, X.shape[0], block_row_count)
    cancel_event = Event()
    first_block_scores = score_block(_slice_rows(X, 0, block_row_count))
    scores = np.empty((X.shape[0], first_block_scores.shape[1]))
    scores[:block_row_count] = first_block_scores

    def fill_scores(thread_index: int) -> None:
        for start in start_indices[1 + thread_index :: thread_count]:
            if not cancel_event.is_set():
                scores[start : start + block_row_count] = score_block(_slice_rows(X, start, block_row_count))

    with ThreadPoolExecutor(thread_count) as pool:
        futures = [pool.submit(fill_scores, thread_index) for thread_index in range(1, thread_count)]
        try:
            fill_scores(0)
            for future in futures:
                future.result()
        finally:
            cancel_event.set()  # Stops the other threads after Ctrl-C or an error.
    return scores


def _slice_rows(X: Matrix, start: int, row_count: int) -> Matrix:
    if isinstance(X, np.ndarray):
        return X[start : start + row_count]
    # SciPy's slices and constructor would copy the entries, which takes longer than scoring them.
    indptr = X.indptr[start : start + row_count + 1]
    entry_slice = slice(indptr[0], indptr[-1])
    block = type(X)((len(indptr) - 1, X.shape[1]), dtype=X.dtype)
    block.data = X.data[entry_slice]
    block.indices = X.indices[entry_slice]
    block.indptr = indptr - indptr[0]
    return block
