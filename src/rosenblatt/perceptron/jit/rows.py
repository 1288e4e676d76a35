"""Row arithmetic for compiled code, with implementations for dense, CSR and Gram matrix storage.

Weights have shape (n_outputs, n_padded_features), in the layout that `weights.pack_weight_state` gives for the row
storage. The scaled row, (x - center) * factor, is never materialized.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numpy.typing import ArrayLike, DTypeLike, NDArray

from rosenblatt.core.arrays import Floats, Integers, Matrix, Reals
from rosenblatt.perceptron.jit.compiler import dispatch_by_type
from rosenblatt.perceptron.jit.simd import (
    Pointer,
    broadcast_scalar,
    get_column_stride,
    get_lane_count,
    get_pointer,
    load_masked,
    load_vector,
    load_widened,
    multiply_add,
    multiply_vectors,
    prefetch_address,
    select_where_nonzero,
    store_vector,
    subtract_vectors,
    sum_lanes,
)
from rosenblatt.perceptron.jit.weights import FeatureScaling


class CsrArrays(NamedTuple):
    """The arrays of a CSR matrix, for compiled code. A dense matrix is passed as an ndarray."""

    data: Reals
    indices: Integers
    indptr: Integers


class GramBlock(NamedTuple):
    """A block of rows in the dual form, where there is a weight per row instead of per feature."""

    values: Reals  # The block's Gram matrix.
    initial_scores: Floats  # Each row's scores before the block's updates.


class DenseRow(NamedTuple):
    values: Pointer
    size: int


class SparseRow(NamedTuple):
    values: Pointer
    size: int
    column_indices: Pointer


class GramRow(NamedTuple):
    kernels: DenseRow
    initial_scores: Pointer
    row_index: int


class PrefetchRows(NamedTuple):
    """Two upcoming sparse rows. Scoring prefetches the weights that `next` reads and the entries of `lookahead`."""

    next: SparseRow
    lookahead: SparseRow


type JitMatrix = Reals | CsrArrays | GramBlock
type JitRow = DenseRow | SparseRow | GramRow
type JitFunction = Callable[..., Any]


def as_readonly(array: ArrayLike, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """Return a contiguous read-only view, since Numba compiles separately for each layout and write flag."""
    view = np.ascontiguousarray(array, dtype).view()
    view.setflags(write=False)
    return view


def as_jit_matrix(X: Matrix) -> JitMatrix:
    if isinstance(X, np.ndarray):
        return as_readonly(X)
    return CsrArrays(as_readonly(X.data), as_readonly(X.indices), as_readonly(X.indptr))


def _dispatch_by_storage(dense: JitFunction, sparse: JitFunction, gram: JitFunction | None = None) -> JitFunction:
    """Return a helper that dispatches on the storage of its first argument, a matrix or a row."""
    implementations = {CsrArrays: sparse, SparseRow: sparse, GramBlock: gram, GramRow: gram}
    return dispatch_by_type(lambda row, *_: implementations.get(getattr(row, "instance_class", object)) or dense)


def _dispatch_by_scaling(unscaled: JitFunction, dense: JitFunction, sparse: JitFunction) -> JitFunction:
    """Return a helper that dispatches on a row and an optional scaling. It is strict, since factor² may overflow."""

    def select_implementation(row: Any, scaling: Any, *_: Any) -> JitFunction:
        if scaling == types.none:
            return unscaled
        return sparse if row.instance_class is SparseRow else dense

    return dispatch_by_type(select_implementation, strict=True)


def _get_dense_row(X: Reals, i: int) -> DenseRow:
    return DenseRow(get_pointer(X, i * X.shape[1]), X.shape[1])


def _get_sparse_row(X: CsrArrays, i: int) -> SparseRow:
    indptr = get_pointer(X.indptr, i)
    return SparseRow(get_pointer(X.data, indptr[0]), indptr[1] - indptr[0], get_pointer(X.indices, indptr[0]))


def _get_gram_row(X: GramBlock, i: int) -> GramRow:
    return GramRow(get_row(X.values, i), get_row(X.initial_scores, i).values, i)


get_row = _dispatch_by_storage(_get_dense_row, _get_sparse_row, _get_gram_row)
get_column_index = _dispatch_by_storage(lambda row, entry: entry, lambda row, entry: row.column_indices[entry])


def _prefetch_dense_row(X: Reals, order: Pointer, distance: int) -> DenseRow:
    row: DenseRow = get_row(X, order[distance])
    prefetch_address(row.values, row.size - 1)
    return row


def _prefetch_sparse_row(X: CsrArrays, order: Pointer, distance: int) -> PrefetchRows:
    prefetch_address(get_pointer(X.indptr, 0), order[2 * distance])
    row = get_row(X, order[distance])
    prefetch_address(row.values, row.size - 1)
    prefetch_address(row.column_indices, row.size - 1)
    return PrefetchRows(get_row(X, order[min(1, distance)]), row)


# Shuffled access is bound by memory latency, so scoring one row also prefetches a later one.
prefetch_row = _dispatch_by_storage(
    _prefetch_dense_row, _prefetch_sparse_row, lambda X, order, distance: get_row(X.values, 0)
)


def _compute_dense_dot(row: DenseRow, weights: Reals, lookahead: DenseRow) -> Any:
    weight_pointer = get_pointer(weights, 0)
    sums = broadcast_scalar(0, weight_pointer)
    j = 0
    while j + get_lane_count(weight_pointer) < row.size:
        prefetch_address(lookahead.values, j)
        sums = multiply_add(load_widened(weight_pointer, row.values, j), load_vector(weight_pointer, j), sums)
        j += get_lane_count(weight_pointer)
    prefetch_address(lookahead.values, j)
    return sum_lanes(
        multiply_add(load_masked(weight_pointer, row.values, j, row.size - j), load_vector(weight_pointer, j), sums)
    )


def _compute_sparse_dot(row: SparseRow, weights: Reals, prefetch_rows: PrefetchRows) -> Any:
    weight_pointer = get_pointer(weights, 0)
    stride = get_column_stride(weights)
    score = 0.0
    for entry_index in range(row.size):
        prefetch_address(prefetch_rows.lookahead.values, entry_index)
        prefetch_address(prefetch_rows.lookahead.column_indices, entry_index)
        if entry_index < prefetch_rows.next.size:
            prefetch_address(weight_pointer, prefetch_rows.next.column_indices[entry_index] * stride)
        score += row.values[entry_index] * weight_pointer[row.column_indices[entry_index] * stride]
    return score


def _compute_gram_dot(row: GramRow, weights: Reals, lookahead: DenseRow) -> Any:
    return row.initial_scores[0] + compute_dot(row.kernels, weights, lookahead)


# Returns weights[0] · row.
compute_dot = _dispatch_by_storage(_compute_dense_dot, _compute_sparse_dot, _compute_gram_dot)


def _compute_dense_dots(
    row: DenseRow, weights: Reals, output_start: int, output_stop: int, scores: Pointer, lookahead: DenseRow
) -> None:
    # Unrolled, so that five outputs share each load of the row. The last output fills any unused slots.
    weight_pointer = get_pointer(weights, 0)
    stride = weights.shape[1]
    for output_index in range(output_start, output_stop, 5):
        offset0 = output_index * stride
        offset1 = min(output_index + 1, output_stop - 1) * stride
        offset2 = min(output_index + 2, output_stop - 1) * stride
        offset3 = min(output_index + 3, output_stop - 1) * stride
        offset4 = min(output_index + 4, output_stop - 1) * stride
        sums0 = sums1 = sums2 = sums3 = sums4 = broadcast_scalar(0, weight_pointer)
        j = 0
        while j < row.size:
            prefetch_address(lookahead.values, j)
            is_full_vector = j + get_lane_count(weight_pointer) <= row.size
            values = (
                load_widened(weight_pointer, row.values, j)
                if is_full_vector
                else load_masked(weight_pointer, row.values, j, row.size - j)
            )
            sums0 = multiply_add(values, load_vector(weight_pointer, offset0 + j), sums0)
            sums1 = multiply_add(values, load_vector(weight_pointer, offset1 + j), sums1)
            sums2 = multiply_add(values, load_vector(weight_pointer, offset2 + j), sums2)
            sums3 = multiply_add(values, load_vector(weight_pointer, offset3 + j), sums3)
            sums4 = multiply_add(values, load_vector(weight_pointer, offset4 + j), sums4)
            j += get_lane_count(weight_pointer)
        scores[output_index] = sum_lanes(sums0)
        scores[output_index + 1] = sum_lanes(sums1)
        scores[output_index + 2] = sum_lanes(sums2)
        scores[output_index + 3] = sum_lanes(sums3)
        scores[output_index + 4] = sum_lanes(sums4)


def _compute_sparse_dots(
    row: SparseRow, weights: Reals, output_start: int, output_stop: int, scores: Pointer, prefetch_rows: PrefetchRows
) -> None:
    # Unrolled, so that three vectors of outputs share each entry. The last vector fills any unused slots.
    weight_pointer = get_pointer(weights, 0)
    stride = get_column_stride(weights)
    for output0 in range(output_start, output_stop, 3 * get_lane_count(weight_pointer)):
        output1 = (
            output0 + get_lane_count(weight_pointer)
            if output0 + get_lane_count(weight_pointer) < output_stop
            else output0
        )
        output2 = (
            output1 + get_lane_count(weight_pointer)
            if output1 + get_lane_count(weight_pointer) < output_stop
            else output1
        )
        sums0 = sums1 = sums2 = broadcast_scalar(0, weight_pointer)
        for entry_index in range(row.size):
            prefetch_address(prefetch_rows.lookahead.values, entry_index)
            prefetch_address(prefetch_rows.lookahead.column_indices, entry_index)
            if entry_index < prefetch_rows.next.size:
                offset = prefetch_rows.next.column_indices[entry_index] * stride
                prefetch_address(weight_pointer, offset + output0)
                prefetch_address(weight_pointer, offset + output1)
                prefetch_address(
                    weight_pointer, offset + min(output_stop, output2 + get_lane_count(weight_pointer)) - 1
                )
            value = broadcast_scalar(row.values[entry_index], weight_pointer)
            offset = row.column_indices[entry_index] * stride
            sums0 = multiply_add(value, load_vector(weight_pointer, offset + output0), sums0)
            sums1 = multiply_add(value, load_vector(weight_pointer, offset + output1), sums1)
            sums2 = multiply_add(value, load_vector(weight_pointer, offset + output2), sums2)
        store_vector(scores, output0, sums0)
        store_vector(scores, output1, sums1)
        store_vector(scores, output2, sums2)


def _compute_gram_dots(
    row: GramRow, weights: Reals, output_start: int, output_stop: int, scores: Pointer, lookahead: DenseRow
) -> None:
    compute_dots(row.kernels, weights, output_start, output_stop, scores, lookahead)
    for output_index in range(output_start, output_stop):
        scores[output_index] += row.initial_scores[output_index]


# Sets scores[output] = weights[output] · row, for each output in [output_start, output_stop).
compute_dots = _dispatch_by_storage(_compute_dense_dots, _compute_sparse_dots, _compute_gram_dots)


def _add_dense_row(row: DenseRow, step: float, weights: Reals, output: int) -> None:
    weight_pointer = get_pointer(weights, output * weights.shape[1])
    steps = broadcast_scalar(step, weight_pointer)
    j = 0
    while j + get_lane_count(weight_pointer) < row.size:
        store_vector(
            weight_pointer,
            j,
            multiply_add(steps, load_widened(weight_pointer, row.values, j), load_vector(weight_pointer, j)),
        )
        j += get_lane_count(weight_pointer)
    store_vector(
        weight_pointer,
        j,
        multiply_add(steps, load_masked(weight_pointer, row.values, j, row.size - j), load_vector(weight_pointer, j)),
    )


def _add_sparse_row(row: SparseRow, step: float, weights: Reals, output: int) -> None:
    weight_pointer = get_pointer(weights, output)
    stride = get_column_stride(weights)
    for entry_index in range(row.size):
        weight_pointer[row.column_indices[entry_index] * stride] += step * row.values[entry_index]


def _add_gram_row(row: GramRow, step: float, weights: Reals, output: int) -> None:
    get_pointer(weights, output * weights.shape[1])[row.row_index] += step


# weights[output] += step * row
_add_row = _dispatch_by_storage(_add_dense_row, _add_sparse_row, _add_gram_row)


def _add_unscaled_row(
    row: JitRow, scaling: None, step: float, step_count: int, weights: Reals, step_weighted_sums: Reals, output: int
) -> float:
    _add_row(row, step, weights, output)
    if step_weighted_sums.size:
        _add_row(row, step * step_count, step_weighted_sums, output)
    return 0.0


def _add_scaled_dense_row(
    row: DenseRow,
    scaling: FeatureScaling,
    step: float,
    step_count: int,
    weights: Reals,
    step_weighted_sums: Reals,
    output: int,
) -> Any:
    weight_pointer = get_pointer(weights, output * weights.shape[1])
    sums = get_pointer(step_weighted_sums, output * weights.shape[1])
    center = get_pointer(scaling.center, 0)
    factor = get_pointer(scaling.factor, 0)
    steps = broadcast_scalar(step, weight_pointer)
    weighted_steps = broadcast_scalar(step * step_count, weight_pointer)
    center_score = broadcast_scalar(0, weight_pointer)
    j = 0
    while j < row.size:
        centers = load_vector(center, j)
        factors = load_vector(factor, j)
        values = subtract_vectors(load_masked(weight_pointer, row.values, j, row.size - j), centers)
        values = multiply_vectors(multiply_vectors(values, factors), factors)
        updated_weights = multiply_add(steps, values, load_vector(weight_pointer, j))
        store_vector(weight_pointer, j, updated_weights)
        center_score = multiply_add(updated_weights, centers, center_score)
        if step_weighted_sums.size:
            store_vector(sums, j, multiply_add(weighted_steps, values, load_vector(sums, j)))
        j += get_lane_count(weight_pointer)
    return sum_lanes(center_score)


def _add_scaled_sparse_row(
    row: SparseRow,
    scaling: FeatureScaling,
    step: float,
    step_count: int,
    weights: Reals,
    step_weighted_sums: Reals,
    output: int,
) -> Any:
    weight_pointer = get_pointer(weights, output)
    sums = get_pointer(step_weighted_sums, output)
    stride = get_column_stride(weights)
    center = get_pointer(scaling.center, 0)
    factor = get_pointer(scaling.factor, 0)
    # A column spans several cache lines, and scoring has not loaded them all.
    if stride > get_lane_count(weight_pointer):
        for entry_index in range(row.size):
            prefetch_address(sums, row.column_indices[entry_index] * stride)
    for entry_index in range(row.size):
        offset = row.column_indices[entry_index] * stride
        value = row.values[entry_index] * factor[offset] * factor[offset]
        weight_pointer[offset] += value * step
        if step_weighted_sums.size:
            sums[offset] += value * (step * step_count)
    centered_columns = get_pointer(scaling.centered_columns, 0)
    center_score = 0.0
    for entry_index in range(scaling.centered_columns.size):
        offset = centered_columns[entry_index] * stride
        weight_change = center[offset] * factor[offset] * factor[offset] * step
        weight_pointer[offset] -= weight_change
        center_score += weight_pointer[offset] * center[offset]
        if step_weighted_sums.size:
            sums[offset] -= weight_change * step_count
    return center_score


# The weights apply to unscaled features, so that scoring needs no scaling. This adds step * (row - center) * factor²
# to weights[output], and step_count times that to step_weighted_sums[output]. It returns the new weights[output] ·
# center.
add_scaled_row = _dispatch_by_scaling(_add_unscaled_row, _add_scaled_dense_row, _add_scaled_sparse_row)


def _compute_dense_squared_norm(row: DenseRow, scaling: FeatureScaling) -> Any:
    center = get_pointer(scaling.center, 0)
    factor = get_pointer(scaling.factor, 0)
    sums = broadcast_scalar(0, center)
    j = 0
    while j < row.size:
        values = load_masked(center, row.values, j, row.size - j)
        values = select_where_nonzero(
            values, multiply_vectors(subtract_vectors(values, load_vector(center, j)), load_vector(factor, j))
        )
        sums = multiply_add(values, values, sums)
        j += get_lane_count(center)
    return sum_lanes(sums)


def _compute_sparse_squared_norm(row: SparseRow, scaling: FeatureScaling) -> Any:
    center = get_pointer(scaling.center, 0)
    factor = get_pointer(scaling.factor, 0)
    squared_norm = 0.0
    for entry_index in range(row.size):
        offset = row.column_indices[entry_index] * get_column_stride(scaling.factor)
        value = row.values[entry_index]
        scaled_value = (value - center[offset] * (value != 0)) * factor[offset]  # A branch would be slower.
        squared_norm += scaled_value * scaled_value
    return squared_norm


# Returns the squared norm of the scaled row, over its nonzero entries.
compute_scaled_squared_norm = _dispatch_by_scaling(
    lambda *_: 0.0, _compute_dense_squared_norm, _compute_sparse_squared_norm
)
