"""The weights of a perceptron during training, and their memory layout."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from rosenblatt.core.arrays import Floats, Integers, Reals
from rosenblatt.perceptron.jit.simd import VECTOR_BYTES


class FeatureScaling(NamedTuple):
    """The transform (x - center) * factor that is applied to each training row."""

    center: Reals
    factor: Reals
    centered_columns: Integers  # Indices of the columns with a nonzero center.


class WeightState(NamedTuple):
    """Weights of shape (n_outputs, n_padded_features) and biases. A score is weights · (x - center) + bias.

    An update made after t rows is missing from t terms of the average. So the running sums of t * update,
    `step_weighted_sums` and `step_weighted_bias_sums`, give the average at any step.
    """

    weights: Reals
    bias: Floats
    step_weighted_sums: Reals  # Empty unless the weights are averaged.
    step_weighted_bias_sums: Floats
    scaling: FeatureScaling | None = None

    def compute_average(self, feature_count: int, step_count: int) -> tuple[Floats, Floats]:
        """Return the mean weights and biases over `step_count` steps.

        If `step_count` is 0 or the state is not averaged, return a copy of the current weights and biases.
        """
        weights = self.weights[:, :feature_count]
        if not (self.step_weighted_sums.size and step_count):
            return weights.astype(np.float64), self.bias.copy()
        mean_weights: Floats = np.divide(self.step_weighted_sums[:, :feature_count], -step_count, dtype=np.float64)
        mean_weights += weights
        return mean_weights, self.bias - self.step_weighted_bias_sums / step_count


def pad_column_count(feature_count: int) -> int:
    """Return `feature_count` plus padding, so that a full vector can be read past the last column."""
    return (feature_count // 16 + 2) * 16


def create_identity_scaling(feature_count: int) -> FeatureScaling:
    """Return a scaling with center 0 and factor 1."""
    padded_count = pad_column_count(feature_count)
    return FeatureScaling(np.zeros(padded_count), np.ones(padded_count), np.empty(0, np.int32))


def create_weight_state(
    output_count: int, feature_count: int, *, averaged: bool, scaling: FeatureScaling | None = None
) -> WeightState:
    """Return a state of zeros, with step-weighted sums only if `averaged`."""
    padded_count = pad_column_count(feature_count)
    weights = np.zeros((output_count, padded_count))
    step_weighted_sums = np.zeros((output_count if averaged else 0, padded_count))
    return WeightState(weights, np.zeros(output_count), step_weighted_sums, np.zeros(output_count), scaling)


def pack_weight_state(state: WeightState, dtype: DTypeLike, sparse: bool) -> WeightState:
    """Return a copy of `state` whose weights, scaling and step-weighted sums are rows of one buffer.

    A dense row reads an output's weights sequentially, so the buffer is in C order. A sparse row reads scattered
    columns, so the buffer is in Fortran order: scoring then caches most of what an update needs.
    """
    output_count, padded_count = state.weights.shape
    scaling = state.scaling
    sums_start = output_count + 2 if scaling else output_count
    buffer_row_count = sums_stop = sums_start + len(state.step_weighted_sums)
    if sparse and scaling:  # Pad so that each column spans the minimum number of cache lines.
        buffer_row_count += -buffer_row_count % (4 if buffer_row_count <= 4 else 8)
    buffer = allocate_aligned_zeros((buffer_row_count, padded_count), dtype, fortran=sparse)
    buffer[:output_count] = state.weights
    buffer[sums_start:sums_stop] = state.step_weighted_sums
    if scaling:
        buffer[output_count] = scaling.center
        buffer[output_count + 1] = scaling.factor
        scaling = FeatureScaling(buffer[output_count], buffer[output_count + 1], scaling.centered_columns)
    return state._replace(
        weights=buffer[:output_count], step_weighted_sums=buffer[sums_start:sums_stop], scaling=scaling
    )


def allocate_aligned_zeros(shape: tuple[int, int], dtype: DTypeLike, fortran: bool) -> NDArray[Any]:
    """Return zeros aligned to a cache line, since a vector that spans two lines takes two loads."""
    element_count = math.prod(shape)
    buffer = np.zeros(element_count + VECTOR_BYTES, dtype)
    aligned_offset = -buffer.ctypes.data % VECTOR_BYTES // buffer.itemsize
    return buffer[aligned_offset : aligned_offset + element_count].reshape(shape, order="F" if fortran else "C")
