"""Distinguishing a time series from independent rows, sorted or not, by each column's variogram.

An autocorrelated column's differences grow with the lag, and have both signs at every lag. A sort key
is monotonic, as is a column correlated with one, at the lags where its trend exceeds its noise.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rosenblatt.core.arrays import Floats, Integers, Mask

_MIN_ROW_COUNT = 30
_LAG_COUNT = 6  # in geometric progression
_MIN_ROW_PAIR_COUNT = 10  # of rows, at each lag
_MAX_ROW_PAIR_COUNT = 1000
_MIN_DISTINCT_VALUE_COUNT = 10
_MAX_COLUMN_COUNT = 50
_MIN_BLOCK_COUNT = 5  # one for each fold
_MIN_VARIOGRAM_RATIO = 2  # of the mean absolute difference, from lag 1 to a longer lag
_MIN_REVERSAL_FRACTION = 0.2  # A column with a smaller fraction of steps in its minority direction is monotonic.


def count_blocks(numeric_columns: Sequence[NDArray[Any]], categorical_columns: Sequence[NDArray[Any]]) -> int:
    """Return the number of contiguous blocks to divide a time series into, or 0 if the rows are not one.

    `categorical_columns` has the level indices of each non-numeric column and of the label.
    The rows are a series if at least half of the `numeric_columns` with `_MIN_DISTINCT_VALUE_COUNT` values are
    autocorrelated, and the autocorrelated columns outnumber the monotonic columns (sort keys).
    """
    row_count = len(numeric_columns[0]) if len(numeric_columns) else 0
    if row_count < _MIN_ROW_COUNT:
        return 0
    sampled_row_indices, row_positions = _sample_lagged_rows(row_count)
    values = np.array([column[sampled_row_indices] for column in numeric_columns[:_MAX_COLUMN_COUNT]])
    sorted_samples = np.sort(values[:, row_positions[0]])
    # NaN sorts last, and counts as one value.
    is_new_value = (sorted_samples[:, 1:] != sorted_samples[:, :-1]) & ~np.isnan(sorted_samples[:, :-1])
    distinct_counts = 1 + is_new_value.sum(axis=1)
    is_candidate = distinct_counts >= _MIN_DISTINCT_VALUE_COUNT
    if not is_candidate.any():
        return 0
    rank_differences = _compute_rank_differences(values, sorted_samples, row_positions)
    is_sorted = _mask_monotonic(rank_differences[:, 0])
    lagged_categories = [
        column[sampled_row_indices][row_positions] for column in categorical_columns[:_MAX_COLUMN_COUNT]
    ]
    is_comparable = _mask_comparable_pairs(rank_differences[is_sorted], lagged_categories)
    autocorrelated_count = _mask_autocorrelated(rank_differences[is_candidate] * is_comparable).sum()
    if 2 * autocorrelated_count < is_candidate.sum() or autocorrelated_count <= (is_sorted & is_candidate).sum():
        return 0
    return max(_MIN_BLOCK_COUNT, round(row_count ** (1 / 3)))


def _sample_lagged_rows(row_count: int) -> tuple[Integers, Integers]:
    """Sample pairs of rows at several lags. Return the sorted sampled row indices, and positions in that array.

    The positions have shape (1 + n_lags, n_pairs): each pair's first row, followed by the row at each lag.
    """
    max_lag = max(8, math.isqrt(row_count))
    lags = sorted({round(max_lag ** (index / (_LAG_COUNT - 1))) for index in range(_LAG_COUNT)})
    start_count = row_count - max_lag
    start_indices = np.arange(start_count)
    if start_count > _MAX_ROW_PAIR_COUNT:
        start_indices = np.random.default_rng(0).choice(start_count, _MAX_ROW_PAIR_COUNT, replace=False)
    indices = start_indices + np.array([0, *lags])[:, None]
    is_sampled = np.zeros(row_count, bool)
    is_sampled[indices] = True
    return np.flatnonzero(is_sampled), is_sampled.cumsum()[indices] - 1


def _compute_rank_differences(values: Floats, sorted_samples: Floats, row_positions: Integers) -> Integers:
    """Return each pair's lagged-row rank minus its first-row rank, of shape (n_columns, n_lags, n_pairs).

    A value's rank is the number of its column's sorted `sorted_samples` below it. A pair with a NaN gets 0.
    """
    row_ranks = [
        _count_smaller_values(sorted_sample, column)
        for sorted_sample, column in zip(sorted_samples, values, strict=True)
    ]
    ranks = np.array(row_ranks, np.int16).take(row_positions, axis=1)
    rank_differences = ranks[:, 1:] - ranks[:, :1]
    if (is_missing := np.isnan(values)).any():
        is_missing = is_missing.take(row_positions, axis=1)
        rank_differences[is_missing[:, 1:] | is_missing[:, :1]] = 0
    return rank_differences


def _count_smaller_values(sorted_sample: Floats, values: Floats) -> Integers:
    """Return `sorted_sample.searchsorted(values)`, searching only the distinct entries for speed."""
    run_end_indices = (sorted_sample[1:] != sorted_sample[:-1]).nonzero()[0] + 1
    offsets = np.concatenate([[0], run_end_indices, [len(sorted_sample)]])
    return np.asarray(offsets[sorted_sample[offsets[:-1]].searchsorted(values)])


def _mask_comparable_pairs(sort_key_differences: Integers, categorical_columns: Sequence[NDArray[Any]]) -> Mask:
    """Mask the row pairs within one sorted run, since other columns are discontinuous at a run boundary.

    `sort_key_differences` are rank differences by lag. `categorical_columns` are values, at lag 0 and then at each lag.
    """
    change_masks = [values[1:] != values[0] for values in categorical_columns] + [
        rank_steps != 0 for rank_steps in sort_key_differences
    ]
    run_boundary_masks = [
        change_mask
        for change_mask in change_masks
        if _MIN_VARIOGRAM_RATIO * change_mask[0].sum() < change_mask[-1].sum()
    ]
    run_boundary_masks += [
        rank_steps * np.sign(np.sign(rank_steps[0]).sum()) < 0 for rank_steps in sort_key_differences
    ]
    return ~np.any([np.zeros_like(change_masks[0]), *run_boundary_masks], axis=0)


def _mask_monotonic(rank_steps: Integers) -> Mask:
    """Mask the sequences (last axis of `rank_steps`) with a reversal fraction below `_MIN_REVERSAL_FRACTION`."""
    increase_counts = (rank_steps > 0).sum(axis=-1)
    decrease_counts = (rank_steps < 0).sum(axis=-1)
    reversal_counts = np.minimum(increase_counts, decrease_counts)
    return np.asarray(reversal_counts < _MIN_REVERSAL_FRACTION * (increase_counts + decrease_counts))


def _mask_autocorrelated(rank_differences: Integers) -> Mask:
    """Mask the columns whose mean absolute rank difference grows with the lag, over the non-monotonic lags.

    `rank_differences` has shape (n_columns, n_lags, n_pairs).
    """
    # Ties are excluded, since adjacent duplicates would otherwise resemble autocorrelation.
    step_counts = np.count_nonzero(rank_differences, axis=-1)
    mean_steps = np.abs(rank_differences).sum(axis=-1) / np.maximum(step_counts, 1)
    is_valid = np.logical_and.accumulate(
        (step_counts >= _MIN_ROW_PAIR_COUNT) & ~_mask_monotonic(rank_differences), axis=1
    )
    return np.asarray((is_valid & (mean_steps > _MIN_VARIOGRAM_RATIO * mean_steps[:, :1])).any(axis=1))
