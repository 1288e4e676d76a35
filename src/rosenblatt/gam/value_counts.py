"""The distinct values of several numeric features, concatenated so that one NumPy call processes them all."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rosenblatt.core.arrays import Floats, Integers, Mask
from rosenblatt.core.privacy import sum_supports


@dataclass(frozen=True, eq=False)
class ValueCounts:
    """A segment of ascending distinct values for each feature, in the layout of a CSR matrix. No segment is empty."""

    values: Floats
    counts: Integers  # of rows, for each value
    supports: Floats  # the number of independent rows with each value
    lengths: Integers  # of each segment
    feature_indices: Integers  # of each segment

    @cached_property
    def offsets(self) -> Integers:
        """The index of each segment's first value, followed by the number of values."""
        return accumulate_from_zero(self.lengths)

    @cached_property
    def slices(self) -> list[slice]:
        return [slice(start, stop) for start, stop in pairwise(self.offsets.tolist())]

    @cached_property
    def row_counts(self) -> Integers:
        return self.reduce_segments(np.add, self.counts)

    def reduce_segments(self, operation: np.ufunc, array: NDArray[Any]) -> NDArray[Any]:
        """Reduce `array`, which has an entry for each value, to an entry for each segment."""
        return operation.reduceat(array, self.offsets[:-1])

    def expand_segments(self, array: NDArray[Any]) -> NDArray[Any]:
        """Repeat each segment's entry of `array` for each of its values."""
        return array.repeat(self.lengths)

    def select_values(self, is_selected: Mask) -> ValueCounts:
        """Return the selected values, without the segments that become empty."""
        if is_selected.all():
            return self
        segment_lengths = self.reduce_segments(np.add, is_selected)
        return ValueCounts(
            self.values[is_selected],
            self.counts[is_selected],
            self.supports[is_selected],
            segment_lengths[segment_lengths > 0],
            self.feature_indices[segment_lengths > 0],
        )

    def select_segments(self, is_selected: Mask) -> ValueCounts:
        return self.select_values(self.expand_segments(is_selected))

    def search_values(self, segment_indices: Integers, numbers: Floats) -> Integers:
        """Return the insertion index of each of `numbers` in its segment. `segment_indices` must be ascending."""
        boundary_indices = segment_indices.searchsorted(np.arange(len(self.offsets))).tolist()
        value_indices = self.offsets[segment_indices]
        for segment_slice, (start, stop) in zip(self.slices, pairwise(boundary_indices), strict=True):
            if start < stop:
                value_indices[start:stop] += self.values[segment_slice].searchsorted(numbers[start:stop])
        return value_indices


class WeightedRanks:
    """Cumulative sums of integer `weights`, one per value of a `ValueCounts`, for quantile queries."""

    def __init__(self, value_counts: ValueCounts, weights: NDArray[Any]) -> None:
        self._offsets = value_counts.offsets
        self._cumulative_weights = accumulate_from_zero(weights)
        self._segment_ranks = self._cumulative_weights[self._offsets]
        self.totals = self._segment_ranks[1:] - self._segment_ranks[:-1]

    def get_ranks(self, segment_indices: Integers, value_indices: Integers) -> Integers:
        """Return the total weight of the values before each of `value_indices` within its segment."""
        return self._cumulative_weights[value_indices] - self._segment_ranks[segment_indices]

    def search_ranks(self, ranks: NDArray[Any], segment_indices: Integers | slice = slice(None)) -> Integers:
        """Return the index of the first value at which its segment's cumulative weight reaches each of `ranks`.

        By default the last axis of `ranks` has an entry for each segment. Each index is clipped to its segment.
        """
        target_ranks = self._segment_ranks[:-1][segment_indices] + np.ceil(ranks).astype(np.int64)
        value_indices = np.maximum(
            self._cumulative_weights[1:].searchsorted(target_ranks), self._offsets[:-1][segment_indices]
        )
        return np.asarray(np.minimum(value_indices, self._offsets[1:][segment_indices] - 1))


def accumulate_from_zero(counts: NDArray[Any]) -> Integers:
    """Return 0, followed by the cumulative sums of `counts`."""
    cumulative_sums = np.zeros(len(counts) + 1, np.int64)
    np.add.accumulate(counts, dtype=np.int64, out=cumulative_sums[1:])
    return cumulative_sums


def count_values(columns: Sequence[Floats], row_supports: Floats) -> ValueCounts:
    """Count the distinct values other than NaN in each of `columns`.

    `row_supports` is the number of independent observations that each row counts as. A value's support is the sum
    over its rows.
    """
    sorted_values = np.array(columns, np.float64)
    sorted_values.sort(axis=1)
    is_first_occurrence = np.ones(sorted_values.shape, bool)
    is_first_occurrence[:, 1:] = (sorted_values[:, 1:] != sorted_values[:, :-1]) & ~np.isnan(sorted_values[:, :-1])
    boundary_indices = np.append(is_first_occurrence, True).nonzero()[0]
    values = sorted_values[is_first_occurrence]
    counts = boundary_indices[1:] - boundary_indices[:-1]
    segment_lengths = np.diff(boundary_indices.searchsorted(np.arange(len(sorted_values) + 1) * sorted_values.shape[1]))
    value_counts = ValueCounts(
        values, counts, counts.astype(float), segment_lengths[segment_lengths > 0], segment_lengths.nonzero()[0]
    )

    # A value's support differs from its row count only through the rows whose support is not 1.
    row_indices = (row_supports != 1).nonzero()[0]
    if len(row_indices):
        support_corrections = row_supports[row_indices] - 1
        for column, segment_slice in zip(columns, value_counts.slices, strict=True):
            value_indices = values[segment_slice].searchsorted(column[row_indices])
            value_counts.supports[segment_slice] += sum_supports(
                value_indices, support_corrections, segment_slice.stop - segment_slice.start
            )
    return value_counts.select_values(~np.isnan(values))
