"""Feature standardization from running statistics, without copying or modifying the data.

A row is trained on as (x - center) * factor. Only mostly nonzero columns are centered, so sparse rows stay sparse.
The factor is sqrt(density) / standard deviation, where density is the column's fraction of nonzeros: a dense column
is standardized, and a rare 0/1 column stays near 0/1 instead of dominating its rows.

Sparse rows of unit norm, such as TF-IDF vectors, are not scaled.
"""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rosenblatt.core.arrays import Floats, Integers, Mask
from rosenblatt.core.input_checks import check_finite
from rosenblatt.errors import DataError
from rosenblatt.perceptron.batch import PerceptronBatch
from rosenblatt.perceptron.jit import simd
from rosenblatt.perceptron.jit.compiler import compile_cached, compile_inline, compile_without_refcounts
from rosenblatt.perceptron.jit.rows import CsrArrays, DenseRow, as_jit_matrix, get_row
from rosenblatt.perceptron.jit.simd import (
    Pointer,
    get_pointer,
    load_vector,
    multiply_add,
    prefetch_address,
    store_vector,
)
from rosenblatt.perceptron.jit.weights import (
    FeatureScaling,
    WeightState,
    allocate_aligned_zeros,
    create_identity_scaling,
    pad_column_count,
)
from rosenblatt.perceptron.settings import PerceptronConfig

# The rows of `moments`, which describes each column's nonzero values. A value is accumulated as (x - origin) *
# value_scale. The origin preserves the precision of a column such as 1e9 ± 1, and the scale keeps squares of 1e±200
# in range.
_COUNT_ROW, _ORIGIN_ROW, _SCALE_ROW, _SUM_ROW, _SQUARE_SUM_ROW = range(5)


class RunningScaler:
    """Running column statistics. `finalize` computes `scaling` and the mean squared norms from them."""

    def __init__(self, n_features: int, config: PerceptronConfig, unscaled_mask: Mask | None = None) -> None:
        self.n_features = n_features
        self.config = config
        self.requested_unscaled_mask = unscaled_mask
        measured_feature_count = n_features if config.requires_moments else 0
        # Allocated with the first batch, whose storage decides the layout.
        self.moments = np.zeros((5, 0))
        self.row_count = 0
        self.sample_weight_sum = self.sample_weight_norm = 0.0  # The L1 and L2 norms of the weights.
        self.row_norm_statistics = np.zeros(4)  # See `_compute_row_norm_statistics`.

        self.finalized_row_count = 0  # The row count from which the attributes below were computed.
        self.unscaled_mask = np.zeros(measured_feature_count, bool) if unscaled_mask is None else unscaled_mask
        self.scaling = create_identity_scaling(measured_feature_count)
        # The mean squared norm of a row's scaled columns, and of those in `unscaled_mask`.
        self.scaled_squared_norm = self.unscaled_squared_norm = 0.0

    def accumulate(self, batch: PerceptronBatch, class_weights: Floats) -> None:
        """Add the training rows of `batch` to the statistics."""
        if batch.X.shape[1] != self.n_features:
            raise DataError(
                f"Blocks have {self.n_features:,} and {batch.X.shape[1]:,} columns. Give each the same columns."
            )
        row_count = len(batch.training_indices)
        self.row_count += row_count
        if not self.config.requires_moments:
            return
        self._accumulate_moments(batch)
        if not row_count:
            return
        # Only the first rows decide `unscaled_mask`, so that it stays fixed for the rest of a stream.
        if self.requested_unscaled_mask is None and self.finalized_row_count < 100:
            self.row_norm_statistics += _compute_row_norm_statistics(batch)

        if batch.sample_weights.size or set(class_weights.tolist()) != {1}:
            weights = batch.get_effective_weights(batch.training_indices, class_weights)
            max_weight = weights.max() or 1
            weight_sum = float(weights.sum())
            weight_norm = float(max_weight * np.linalg.norm(weights / max_weight))
        else:
            weight_sum = row_count
            weight_norm = math.sqrt(row_count)
        self.sample_weight_sum += float(weight_sum)
        self.sample_weight_norm = math.hypot(self.sample_weight_norm, weight_norm)

    def _accumulate_moments(self, batch: PerceptronBatch) -> None:
        if not self.moments.size:
            self.moments = allocate_aligned_zeros((5, pad_column_count(self.n_features)), np.float64, batch.is_sparse)
            self.moments[_SCALE_ROW] = 1e300
        self.moments = np.asarray(self.moments, order="F" if batch.is_sparse else "C")
        accumulate_rows: Callable[..., bool] = _accumulate_sparse_rows if batch.is_sparse else _accumulate_dense_rows
        X = as_jit_matrix(batch.X)
        chunk_row_count = batch.get_chunk_row_count()
        for start in range(0, len(batch.training_indices), chunk_row_count):
            if not accumulate_rows(X, batch.training_indices[start : start + chunk_row_count], self.moments):
                check_finite(batch.X)

    def merge(self, other: RunningScaler) -> RunningScaler:
        """Return a scaler with the combined statistics of `self` and `other`."""
        merged_scaler = copy.copy(self)
        left_count, left_mean, left_std = _summarize_moments(self.moments)
        right_count, right_mean, right_std = _summarize_moments(other.moments)
        left_fraction, right_fraction = (
            count / np.maximum(left_count + right_count, 1) for count in (left_count, right_count)
        )
        within_std = np.hypot(np.sqrt(left_fraction) * left_std, np.sqrt(right_fraction) * right_std)
        between_std = np.sqrt(left_fraction * right_fraction) * (right_mean - left_mean)
        merged_scaler.moments = _build_moments(
            left_count + right_count,
            left_mean + right_fraction * (right_mean - left_mean),
            np.hypot(within_std, between_std),
        )
        merged_scaler.row_count = self.row_count + other.row_count
        merged_scaler.sample_weight_sum = self.sample_weight_sum + other.sample_weight_sum
        merged_scaler.sample_weight_norm = math.hypot(self.sample_weight_norm, other.sample_weight_norm)
        merged_scaler.row_norm_statistics = self.row_norm_statistics + other.row_norm_statistics
        return merged_scaler

    def finalize(self) -> None:
        """Compute `scaling` and the mean squared norms from the rows accumulated so far."""
        self.finalized_row_count = self.row_count
        feature_count = self.n_features
        if not self.moments.size:
            return
        if self.requested_unscaled_mask is None:
            self.unscaled_mask = np.full(feature_count, self._has_unit_norm_rows())
        scaled_mask = ~self.unscaled_mask & bool(self.config.scale)
        is_centering = self.config.fit_intercept
        scaling = create_identity_scaling(feature_count)
        mean_squares = np.zeros(feature_count)
        _compute_scaling(self.moments, self.row_count, scaled_mask, bool(is_centering), scaling, mean_squares)
        self.scaling = scaling._replace(centered_columns=scaling.center.nonzero()[0].astype(np.int32))
        self.scaled_squared_norm = float(mean_squares.sum(where=~self.unscaled_mask))
        self.unscaled_squared_norm = float(mean_squares.sum(where=self.unscaled_mask))

    def update_factors(self, state: WeightState, column_indices: Integers | None = None) -> None:
        """Update the scaling factors in `state` for `column_indices` (default: all), and rescale their weights.

        Each weight keeps its value in scaled feature space. Otherwise a weight learned while its column had tiny
        values would dominate the score once large values appeared.
        """
        if self.config.scale and not self.unscaled_squared_norm:
            column_indices = self.moments[_COUNT_ROW].nonzero()[0] if column_indices is None else column_indices
            _rescale_weights(self.moments, self.row_count, column_indices, bool(self.config.fit_intercept), state)

    def _has_unit_norm_rows(self) -> bool:
        """Return whether rows are sparse, not binary, and concatenations of a few unit-norm vectors."""
        row_count, integer_norm_count, squared_norm_sum, nonzero_count = self.row_norm_statistics
        return bool(
            integer_norm_count == row_count
            and 1.01 * squared_norm_sum < nonzero_count < row_count * self.n_features / 2
        )

    def pack(self) -> dict[str, Any]:
        """Return the statistics as built-in types and arrays, for pickling.

        The statistics of a rarely nonzero column are rounded to two float16 values. Otherwise a text model's
        statistics would be larger than its weights.
        """
        nonzero_counts = self.moments[_COUNT_ROW, : self.n_features]
        is_common = nonzero_counts > self.row_count / 32
        is_rare = (nonzero_counts > 0) & ~is_common
        nonzero_columns = nonzero_counts.nonzero()[0]
        summary = np.array(_summarize_moments(self.moments[:, nonzero_columns]))
        nonzero_count, mean, std = summary[:, is_rare[nonzero_columns]]
        return {
            "totals": (
                self.row_count,
                self.sample_weight_sum,
                self.sample_weight_norm,
                *self.row_norm_statistics.tolist(),
            ),
            "which": np.packbits([is_common, is_rare], axis=1),
            "common": summary[:, is_common[nonzero_columns]],
            "rare": np.log2([nonzero_count, np.hypot(mean, std)]).astype(np.float16),
        }

    def unpack(self, packed: dict[str, Any]) -> None:
        """Restore the statistics from the result of `pack`."""
        self.row_count, self.sample_weight_sum, self.sample_weight_norm, *row_norm_statistics = packed["totals"]
        self.row_norm_statistics = np.array(row_norm_statistics)
        if self.config.requires_moments:
            summary = np.zeros((3, pad_column_count(self.n_features)))
            common_columns, rare_columns = (np.unpackbits(bits).nonzero()[0] for bits in packed["which"])
            summary[:, common_columns] = packed["common"]
            summary[:2, rare_columns] = 2 ** packed["rare"].astype(float)
            self.moments = _build_moments(*summary)


def _compute_row_norm_statistics(batch: PerceptronBatch) -> list[float]:
    """Return four totals over a sample of up to 100 rows of `batch`.

    They are the row count, the count of rows whose squared norm is an integer up to 4, the sum of squared norms,
    and the count of nonzeros.
    """
    X: Any = batch.X[batch.training_indices[:: len(batch.training_indices) // 100 + 1]]
    squared_norms = np.ravel(X.multiply(X).sum(axis=1)) if batch.is_sparse else np.einsum("ij,ij->i", X, X)
    squared_norms = np.minimum(squared_norms, 4.5)
    has_integer_norm = np.abs(squared_norms - np.rint(squared_norms)) <= 1e-4 * squared_norms
    return [len(squared_norms), int(has_integer_norm.sum()), squared_norms.sum(), (X != 0).sum()]


def _summarize_moments(moments: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the count, mean and standard deviation of each column's nonzero values."""
    nonzero_count, origin, value_scale = moments[:_SUM_ROW]
    mean_offset, mean_square = moments[_SUM_ROW:] / np.maximum(nonzero_count, 1)
    return (
        nonzero_count,
        origin + mean_offset / value_scale,
        np.sqrt(np.maximum(0, mean_square - mean_offset**2)) / value_scale,
    )


def _build_moments(count: Floats, mean: Floats, std: Floats) -> Floats:
    """Return the moments array for these statistics. This is the inverse of `_summarize_moments`."""
    value_scale = 1e-10 / np.maximum(np.abs(mean), std).clip(1e-310, 1e290)
    return np.stack([count, mean, value_scale, np.zeros(len(count)), count * (std * value_scale) ** 2])


@compile_inline
def _accumulate_value(moments: Pointer, offset: int, stride: int, value: float) -> bool:
    """Add `value` to the column moments at `offset`, which are `stride` apart. Return False if it is not finite."""
    value_scale = moments[offset + _SCALE_ROW * stride]
    if not abs(value) * value_scale <= 1:
        if not math.isfinite(value):
            return False
        new_scale = 1e-10 / min(abs(value), 1e290)
        scale_ratio = new_scale / value_scale
        value_scale = new_scale
        if not moments[offset]:
            moments[offset + _ORIGIN_ROW * stride] = value
        moments[offset + _SCALE_ROW * stride] = value_scale
        moments[offset + _SUM_ROW * stride] *= scale_ratio
        moments[offset + _SQUARE_SUM_ROW * stride] *= scale_ratio * scale_ratio
    if value:
        scaled_value = (value - moments[offset + _ORIGIN_ROW * stride]) * value_scale
        moments[offset] += 1
        moments[offset + _SUM_ROW * stride] += scaled_value
        moments[offset + _SQUARE_SUM_ROW * stride] += scaled_value * scaled_value
    return True


@compile_inline
def _accumulate_vector(moments: Pointer, j: int, stride: int, row: DenseRow) -> bool:
    """Add one SIMD vector of `row`, from column `j`. Return False, adding nothing, if a value needs rescaling."""
    values = simd.load_masked(moments, row.values, j, row.size - j)
    value_scale = load_vector(moments, _SCALE_ROW * stride + j)
    if simd.has_magnitude_above_one(simd.multiply_vectors(values, value_scale)):
        return False
    ones = simd.broadcast_scalar(1, moments)
    sum_offset = _SUM_ROW * stride + j
    square_sum_offset = _SQUARE_SUM_ROW * stride + j
    scaled_values = simd.multiply_vectors(
        simd.subtract_vectors(values, load_vector(moments, _ORIGIN_ROW * stride + j)), value_scale
    )
    scaled_values = simd.select_where_nonzero(values, scaled_values)
    store_vector(moments, j, multiply_add(simd.select_where_nonzero(values, ones), ones, load_vector(moments, j)))
    store_vector(moments, sum_offset, multiply_add(scaled_values, ones, load_vector(moments, sum_offset)))
    store_vector(
        moments, square_sum_offset, multiply_add(scaled_values, scaled_values, load_vector(moments, square_sum_offset))
    )
    return True


@compile_without_refcounts
def _accumulate_dense_rows(X: Floats, row_indices: Integers, moments: Floats) -> bool:
    """Add rows to the C-ordered `moments`. Return False if a row contains NaN or infinity."""
    moment_pointer = get_pointer(moments, 0)
    feature_count = X.shape[1]
    stride = moments.shape[1]
    for position in range(row_indices.size):
        row = get_row(X, row_indices[position])
        lookahead_row = get_row(X, row_indices[min(position + 2, row_indices.size - 1)])
        for j in range(0, feature_count, simd.get_lane_count(moment_pointer)):
            prefetch_address(lookahead_row.values, j)
            if not _accumulate_vector(moment_pointer, j, stride, row):
                for column_index in range(j, min(j + simd.get_lane_count(moment_pointer), feature_count)):
                    if not _accumulate_value(
                        moment_pointer, column_index, stride, np.float64(row.values[column_index])
                    ):
                        return False
    return True


@compile_without_refcounts
def _accumulate_sparse_rows(X: CsrArrays, row_indices: Integers, moments: Floats) -> bool:
    """Like `_accumulate_dense_rows`, for CSR rows and Fortran-ordered `moments`."""
    moment_pointer = get_pointer(moments, 0)
    stride = moments.shape[0]
    for position in range(row_indices.size):
        row = get_row(X, row_indices[position])
        lookahead_row = get_row(X, row_indices[min(position + 1, row_indices.size - 1)])
        for entry_index in range(row.size):
            if entry_index < lookahead_row.size:
                prefetch_address(moment_pointer, lookahead_row.column_indices[entry_index] * stride)
                prefetch_address(moment_pointer, lookahead_row.column_indices[entry_index] * stride + _SQUARE_SUM_ROW)
            if not _accumulate_value(
                moment_pointer, row.column_indices[entry_index] * stride, 1, np.float64(row.values[entry_index])
            ):
                return False
    return True


@compile_cached(strict=True)
def _compute_scaling(
    moments: Floats, row_count: int, scaled_mask: Mask, is_centering: bool, out: FeatureScaling, mean_squares: Floats
) -> None:
    """Write each column's center and factor to `out`, and its mean square after scaling to `mean_squares`."""
    for j in range(scaled_mask.size):
        if moments[_COUNT_ROW, j]:
            density, mean, root_mean_square, centered_std, factor = _compute_column_statistics(
                moments, j, row_count, is_centering
            )
            is_centered = scaled_mask[j] and is_centering and density > 0.5
            out.factor[j] = factor if scaled_mask[j] else 1.0
            out.center[j] = mean * density if is_centered else 0.0
            scaled_rms = (centered_std if is_centered else root_mean_square) * out.factor[j]
            mean_squares[j] = density * scaled_rms * scaled_rms


@compile_cached(strict=True)
def _rescale_weights(
    moments: Floats, row_count: int, column_indices: Integers, is_centering: bool, state: WeightState
) -> None:
    factors = state.scaling.factor  # type: ignore[union-attr]
    for j in column_indices:
        if not moments[_COUNT_ROW, j]:
            continue
        factor = _compute_column_statistics(moments, j, row_count, is_centering)[-1]
        previous_factor = factors[j]
        factors[j] = factor
        for output_index in range(state.bias.size):
            state.weights[output_index, j] = state.weights[output_index, j] / previous_factor * factor
            if state.step_weighted_sums.size:
                state.step_weighted_sums[output_index, j] = (
                    state.step_weighted_sums[output_index, j] / previous_factor * factor
                )


@compile_cached(strict=True)
def _compute_column_statistics(moments: Floats, j: int, row_count: int, is_centering: bool) -> tuple[float, ...]:
    """Return (density, mean, root mean square, centered standard deviation, scaling factor) for column `j`.

    The mean and the root mean square are computed over the nonzero values only.
    """
    nonzero_count = moments[_COUNT_ROW, j]
    value_scale = moments[_SCALE_ROW, j]
    density = min(1.0, nonzero_count / row_count)
    mean_offset = moments[_SUM_ROW, j] / nonzero_count
    mean = moments[_ORIGIN_ROW, j] + mean_offset / value_scale
    std = math.sqrt(max(0.0, moments[_SQUARE_SUM_ROW, j] / nonzero_count - mean_offset * mean_offset)) / value_scale
    root_mean_square = math.hypot(std, mean)
    centered_std = math.hypot(std, mean * math.sqrt(1 - density))
    # A column that varies only in its last digits is a constant with rounding error.
    has_variance = is_centering and centered_std > 1e-14 * root_mean_square
    return (
        density,
        mean,
        root_mean_square,
        centered_std,
        1 / max(centered_std if has_variance else root_mean_square, 1e-290),
    )
