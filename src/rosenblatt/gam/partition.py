"""Fisher's optimal partition (1958) of ordered bins into segments, by dynamic programming.

The partition minimizes the second-order increase in log loss, plus a penalty for each segment:

    Σ_bins hessian × (value − weighted mean of its segment)² / 2 + penalty × segments
"""

import numpy as np

from rosenblatt.core.arrays import Floats, Integers

_MAX_CHUNK_SIZE = 2**16  # candidate segments that are evaluated together, so that they stay in the CPU cache


def merge_adjacent_bins(
    values: Floats,
    hessians: Floats,
    row_counts: Floats,
    *,
    max_segment_count: int,
    segment_penalties: Floats | float,
    min_support: float,
) -> tuple[Integers, Floats]:
    """Partition the bins of several features. Return each bin's segment index, and each feature's loss increase.

    `values` and `hessians` have shape (n_features, n_bins, n_outputs), and `row_counts` (n_features, n_bins).
    Trailing bins with no rows are padding. A segment has at least `min_support` rows, which must be positive.
    """
    feature_count, bin_count = row_counts.shape
    penalties = np.broadcast_to(segment_penalties, feature_count)
    means = (values * hessians).sum(axis=1, keepdims=True) / (hessians.sum(axis=1, keepdims=True) + 1e-30)
    values = values - means
    segment_indices = np.zeros(row_counts.shape, np.intp)
    losses = (hessians * values**2).sum(axis=(1, 2)) / 2

    # Features of similar length share a chunk, which then has little padding.
    unpadded_bin_counts = bin_count - (hessians.any(axis=2) | (row_counts > 0))[:, ::-1].argmax(axis=1)
    remaining_features = np.argsort(-unpadded_bin_counts, kind="stable")
    remaining_features = remaining_features[losses[remaining_features] > penalties[remaining_features]]
    while len(remaining_features):
        chunk_bin_count = unpadded_bin_counts[remaining_features[0]]
        chunk_features, remaining_features = np.split(
            remaining_features, [max(1, _MAX_CHUNK_SIZE // chunk_bin_count**2)]
        )
        chunk_selector = chunk_features, slice(chunk_bin_count)
        gains = _compute_segment_gains(
            values[chunk_selector], hessians[chunk_selector], row_counts[chunk_selector], min_support
        )
        segment_indices[chunk_selector], total_gains = _find_optimal_partitions(
            gains, penalties[chunk_features], losses[chunk_features], min(chunk_bin_count, max_segment_count)
        )
        losses[chunk_features] -= total_gains
    return np.maximum.accumulate(segment_indices, axis=1), np.maximum(losses, 0)


def _compute_segment_gains(values: Floats, hessians: Floats, row_counts: Floats, min_support: float) -> Floats:
    """Return the loss reduction from fitting one mean to bins i to j - 1, at index [feature, i, j]."""
    segment_row_counts = _compute_range_sums(row_counts)
    gains = np.where(segment_row_counts < np.minimum(min_support, segment_row_counts[:, :1, -1:]), -np.inf, 0.0)
    for output_values, output_hessians in zip(np.moveaxis(values, 2, 0), np.moveaxis(hessians, 2, 0), strict=True):
        value_sums = _compute_range_sums(output_hessians * output_values)
        gains += value_sums**2 / (np.abs(_compute_range_sums(2 * output_hessians)) + 1e-12)
    return gains


def _find_optimal_partitions(
    gains: Floats, penalties: Floats, max_gains: Floats, max_segment_count: int
) -> tuple[Integers, Floats]:
    """Return each bin's segment index and each feature's total gain, for the best penalized partition.

    `max_gains` are the gains with a segment for each bin. They are an upper bound on the gain of any partition.
    """
    feature_indices = np.arange(len(gains))
    bin_count = gains.shape[1] - 1
    # best_gains[k][feature, i] is for the first i bins in k + 1 segments.
    best_gains = [gains[:, 0]]
    best_objectives = best_gains[0][:, -1]
    for edge_count in range(1, max_segment_count):
        if (best_objectives >= max_gains - edge_count * penalties).all():
            break
        best_gains.append((best_gains[-1][:, :, None] + gains).max(axis=1))
        best_objectives = np.maximum(best_objectives, best_gains[-1][:, -1] - edge_count * penalties)
    total_gains = np.array([prefix_gains[:, -1] for prefix_gains in best_gains])
    edge_counts = (total_gains - penalties * np.arange(len(best_gains))[:, None]).argmax(axis=0)

    is_segment_start = np.zeros((len(gains), bin_count + 1), np.intp)
    boundaries = np.full(len(gains), bin_count)
    for edge_index in reversed(range(edge_counts.max())):
        segment_starts = (best_gains[edge_index] + gains[feature_indices, :, boundaries]).argmax(axis=1)
        boundaries = np.where(edge_index < edge_counts, segment_starts, boundaries)
        is_segment_start[feature_indices, boundaries] = 1
    return is_segment_start[:, :-1].cumsum(axis=1), total_gains[edge_counts, feature_indices]


def _compute_range_sums(values: Floats) -> Floats:
    """Return the sum of `values[feature, i:j]` at index [feature, i, j]."""
    prefix_sums = np.zeros((len(values), values.shape[1] + 1))
    values.cumsum(axis=1, out=prefix_sums[:, 1:])
    return prefix_sums[:, None] - prefix_sums[:, :, None]
