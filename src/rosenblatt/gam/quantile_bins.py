"""Quantile bins with edges at round numbers, and a range that excludes outliers, for many features at once.

A segment is one feature's sorted distinct values in a `ValueCounts`. A value's support is the number of independent
rows that have it.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rosenblatt.core.arrays import Floats, Integers
from rosenblatt.core.privacy import compute_range_exponents, is_short_table, round_to_exponent
from rosenblatt.gam.bins import FeatureBins, compute_min_support, compute_outlier_fences
from rosenblatt.gam.config import DEFAULT_CONFIG, GamConfig
from rosenblatt.gam.round_numbers import find_shortest_decimals, round_edges_to_float32
from rosenblatt.gam.special_values import find_special_values
from rosenblatt.gam.value_counts import ValueCounts, WeightedRanks, count_values

_CONSTANT_FEATURE_OFFSETS = np.outer(10.0 ** np.arange(-2, 7), [1, 3]).ravel()


class NumericFeature(NamedTuple):
    """A feature's value in each row, the special values that the user declared, and whether to infer more."""

    values: Floats
    user_special_values: Sequence[float] = ()
    infer_special_values: bool = True


class _Edges(NamedTuple):
    """The bin edges of all segments of a `ValueCounts`."""

    segment_indices: Integers  # ascending
    values: Floats


def compute_numeric_bins(
    values: Floats,
    max_bin_count: int,
    user_special_values: Sequence[float] = (),
    min_rows: int = 3,
    *,
    infer_special_values: bool = True,
    row_supports: Floats | None = None,
    config: GamConfig = DEFAULT_CONFIG,
) -> FeatureBins:
    """Return the bins of one feature, by `compute_quantile_bins`. By default all rows are independent."""
    feature = NumericFeature(values, user_special_values, infer_special_values)
    row_supports = np.ones(len(values)) if row_supports is None else row_supports
    return compute_quantile_bins([feature], max_bin_count, min_rows, row_supports, config)[0]


def compute_quantile_bins(
    features: Sequence[NumericFeature], max_bin_count: int, min_rows: int, row_supports: Floats, config: GamConfig
) -> list[FeatureBins]:
    """Return about `max_bin_count` quantile bins for each of `features`.

    `row_supports` is the number of independent observations that each row counts as. A value with fewer than
    `min_rows` observations is rounded before it can affect a stored edge, bound or mean.
    """
    row_count = len(row_supports)
    min_bin_size = min(config.min_support // 2, compute_min_support(row_count, config))
    min_tail_support = 1 if is_short_table(row_supports) else min_rows
    value_counts = count_values([feature.values for feature in features], row_supports)
    value_counts, special_values = _extract_special_values(value_counts, features, min_bin_size, min_rows, config)
    value_counts = _clip_infinities(value_counts)
    lower_bounds, upper_bounds = _compute_supported_ranges(value_counts, min_tail_support)
    lower_bounds, upper_bounds = _exclude_outliers(value_counts, lower_bounds, upper_bounds, config)

    bins_by_feature = {}
    for segment_index in (lower_bounds == upper_bounds).nonzero()[0]:
        feature_index = int(value_counts.feature_indices[segment_index])
        segment_slice = value_counts.slices[segment_index]
        value = float(lower_bounds[segment_index])
        if value_counts.supports[segment_slice][value_counts.values[segment_slice] == value].sum() >= min_rows:
            inferred_values = [value] if features[feature_index].infer_special_values else []
            bins_by_feature[feature_index] = _build_constant_bins(
                value, [*special_values[feature_index], *inferred_values]
            )

    is_varying = lower_bounds < upper_bounds
    value_counts = value_counts.select_segments(is_varying)
    lower_bounds, upper_bounds = _round_ranges_outward(lower_bounds[is_varying], upper_bounds[is_varying])
    exponents = compute_range_exponents(lower_bounds, upper_bounds)
    means, standard_deviations = _compute_clipped_moments(value_counts, lower_bounds, upper_bounds, exponents, min_rows)
    outlier_counts = _count_outliers(value_counts, lower_bounds, upper_bounds)
    edges = _compute_edges(value_counts, max_bin_count, min_bin_size)
    edges = _round_edges_between_rare_values(value_counts, edges, exponents, min_rows)
    for segment_index, segment_edges in enumerate(_merge_small_bins(value_counts, edges, min_bin_size)):
        feature_index = value_counts.feature_indices.item(segment_index)
        bins_by_feature[feature_index] = FeatureBins(
            segment_edges,
            special_values[feature_index],
            lower_bound=lower_bounds.item(segment_index),
            upper_bound=upper_bounds.item(segment_index),
            mean=means.item(segment_index),
            standard_deviation=standard_deviations.item(segment_index),
            outlier_fraction=outlier_counts.item(segment_index) / row_count,
        )
    return [
        bins_by_feature.get(index) or FeatureBins(special_values=values, lower_bound=0.0, upper_bound=0.0)
        for index, values in enumerate(special_values)
    ]


def _extract_special_values(
    value_counts: ValueCounts, features: Sequence[NumericFeature], min_bin_size: int, min_rows: int, config: GamConfig
) -> tuple[ValueCounts, list[Floats]]:
    """Return `value_counts` without user-specified and inferred special values, and each feature's special values."""
    special_values = [np.array(sorted(set(feature.user_special_values)), float) for feature in features]
    is_special = np.zeros(len(value_counts.values), bool)
    is_candidate = np.isfinite(value_counts.values)
    is_frequent = (value_counts.counts >= max(min_bin_size, 2)) & (value_counts.supports >= min_rows)
    for feature_index, segment_slice in zip(value_counts.feature_indices.tolist(), value_counts.slices, strict=True):
        feature = features[feature_index]
        values = value_counts.values[segment_slice]
        if len(feature.user_special_values):
            is_special[segment_slice] = np.isin(values, feature.user_special_values)
            is_candidate[segment_slice] &= ~is_special[segment_slice]
        if feature.infer_special_values and config.enable_special_value_inference and len(values) > 2:
            candidate_mask = is_candidate[segment_slice]
            is_inferred = find_special_values(
                values[candidate_mask], is_frequent[segment_slice][candidate_mask], config
            )
            if is_inferred.any():
                is_special[segment_slice][candidate_mask] = is_inferred
                special_values[feature_index] = np.sort(
                    [*special_values[feature_index], *values[candidate_mask][is_inferred]]
                )
    return value_counts.select_values(~is_special), special_values


def _clip_infinities(value_counts: ValueCounts) -> ValueCounts:
    """Clip infinite values to just outside each segment's finite range, and drop segments with no finite value."""
    if np.isfinite(value_counts.values).all():
        return value_counts
    value_counts = value_counts.select_segments(
        value_counts.reduce_segments(np.logical_or, np.isfinite(value_counts.values))
    )
    finite_values = np.where(np.isfinite(value_counts.values), value_counts.values, np.nan)
    lower_bounds = value_counts.reduce_segments(np.fmin, finite_values)
    upper_bounds = value_counts.reduce_segments(np.fmax, finite_values)
    margins = np.where(lower_bounds < upper_bounds, upper_bounds / 10 - lower_bounds / 10, 1)
    with np.errstate(over="ignore"):
        values = value_counts.values.clip(
            value_counts.expand_segments(lower_bounds - margins), value_counts.expand_segments(upper_bounds + margins)
        )
    return replace(value_counts, values=values)


def _compute_supported_ranges(value_counts: ValueCounts, min_tail_support: int) -> tuple[Floats, Floats]:
    """Return each segment's bounds, after trimming tails of fewer than `min_tail_support` independent rows.

    Each bound may exceed the trimmed range by at most half of that range's width.

    A segment with total support below `min_tail_support` has a minimum above its maximum.
    """
    ranks = WeightedRanks(value_counts, np.minimum(value_counts.supports, min_tail_support))
    lower_bounds = value_counts.values[ranks.search_ranks(np.array(min_tail_support))]
    upper_bounds = value_counts.values[ranks.search_ranks(ranks.totals - min_tail_support + 1)]
    margins = np.maximum(upper_bounds / 2 - lower_bounds / 2, 0)
    with np.errstate(over="ignore"):
        lower_bounds = np.maximum(value_counts.values[value_counts.offsets[:-1]], lower_bounds - margins)
        upper_bounds = np.minimum(value_counts.values[value_counts.offsets[1:] - 1], upper_bounds + margins)
    return np.where(ranks.totals < min_tail_support, np.inf, lower_bounds), upper_bounds


def _exclude_outliers(
    value_counts: ValueCounts, lower_bounds: Floats, upper_bounds: Floats, config: GamConfig
) -> tuple[Floats, Floats]:
    """Clip `lower_bounds` and `upper_bounds` to the outlier fences of each segment's trimmed range."""
    # Counts are capped, since trimming a mostly zero feature would otherwise leave only 0.
    nonmodal_counts = value_counts.row_counts - value_counts.reduce_segments(np.maximum, value_counts.counts)
    count_caps = np.maximum(nonmodal_counts // config.inverse_tail_fraction, 1).astype(np.int64)
    ranks = WeightedRanks(value_counts, np.minimum(value_counts.counts, value_counts.expand_segments(count_caps)))
    tail_counts = np.maximum(
        ranks.totals // config.inverse_tail_fraction, value_counts.row_counts >= config.inverse_tail_fraction
    )
    trimmed_minima, trimmed_maxima = value_counts.values[
        ranks.search_ranks(np.array([tail_counts + 1, ranks.totals - tail_counts]))
    ]
    lower_fences, upper_fences = compute_outlier_fences(trimmed_minima, trimmed_maxima)
    return np.maximum(lower_bounds, lower_fences), np.minimum(upper_bounds, upper_fences)


def _build_constant_bins(value: float, special_values: Sequence[float]) -> FeatureBins:
    """Return bins for a constant feature, with log-spaced edges around `value` in case it varies in an update."""
    offsets = (*-_CONSTANT_FEATURE_OFFSETS, 0, *_CONSTANT_FEATURE_OFFSETS)
    edges = np.unique([float(f"{value + offset:.15g}") for offset in offsets])
    return FeatureBins(edges, np.unique(special_values), lower_bound=value, upper_bound=value, mean=value)


def _round_ranges_outward(lower_bounds: Floats, upper_bounds: Floats) -> tuple[Floats, Floats]:
    """Round `lower_bounds` down and `upper_bounds` up, each by at most 5% of the range's width."""
    max_shifts = upper_bounds / 20 - lower_bounds / 20
    with np.errstate(over="ignore"):
        interval_starts = np.concatenate([lower_bounds - max_shifts, upper_bounds])
        interval_ends = np.concatenate([lower_bounds, upper_bounds + max_shifts])
    bounds = find_shortest_decimals(interval_starts, interval_ends, closed=True)
    return bounds[: len(lower_bounds)], bounds[len(lower_bounds) :]


def _compute_clipped_moments(
    value_counts: ValueCounts, lower_bounds: Floats, upper_bounds: Floats, exponents: Floats, min_rows: int
) -> tuple[Floats, Floats]:
    """Return the mean and standard deviation of each segment, clipped to its range.

    Rare values are rounded to multiples of 10 ** `exponents`, or the mean times the row count could disclose them.
    """
    rounding_units = 10.0**exponents  # Arithmetic in these units cannot overflow.
    with np.errstate(over="ignore"):
        values = value_counts.values / value_counts.expand_segments(rounding_units)
    np.rint(values, out=values, where=value_counts.supports < min_rows)
    np.maximum(values, value_counts.expand_segments(lower_bounds / rounding_units), out=values)
    np.minimum(values, value_counts.expand_segments(upper_bounds / rounding_units), out=values)
    means = value_counts.reduce_segments(np.add, values * value_counts.counts) / value_counts.row_counts
    values -= value_counts.expand_segments(means)
    variances = value_counts.reduce_segments(np.add, values * values * value_counts.counts) / value_counts.row_counts
    return means * rounding_units, np.sqrt(variances) * rounding_units


def _count_outliers(value_counts: ValueCounts, lower_bounds: Floats, upper_bounds: Floats) -> Integers:
    """Return each segment's number of rows outside the outlier fences of `lower_bounds` and `upper_bounds`."""
    lower_fences, upper_fences = compute_outlier_fences(lower_bounds, upper_bounds)
    is_below_fence = value_counts.values < value_counts.expand_segments(lower_fences)
    is_above_fence = value_counts.values > value_counts.expand_segments(upper_fences)
    is_outlier = is_below_fence | is_above_fence
    return value_counts.reduce_segments(np.add, value_counts.counts * is_outlier)


def _compute_edges(value_counts: ValueCounts, max_bin_count: int, min_bin_size: int) -> _Edges:
    """Return each segment's bin edges, at round numbers.

    A segment with at most `max_bin_count` distinct values has an edge between each pair of adjacent values. Other
    segments have edges near their quantiles.
    """
    # Counts are capped so that one very frequent value does not span most of the quantiles.
    count_caps = value_counts.expand_segments(value_counts.row_counts // max_bin_count + 1)
    ranks = WeightedRanks(value_counts, np.minimum(value_counts.counts, count_caps))
    is_continuous = value_counts.lengths > max_bin_count
    quantile_segments, quantile_ranks = _compute_quantile_intervals(
        ranks.totals * is_continuous, max_bin_count, min_bin_size
    )
    quantile_starts, quantile_ends = ranks.search_ranks(quantile_ranks, quantile_segments)
    last_gap_indices = value_counts.offsets[quantile_segments + 1] - 2

    # A frequent value, and any value of a discrete feature, gets an edge on each side.
    needs_separate_bin = (value_counts.counts >= count_caps) | value_counts.expand_segments(~is_continuous)
    has_edge_above = needs_separate_bin[:-1] | needs_separate_bin[1:]
    has_edge_above[value_counts.offsets[1:-1] - 1] = False
    gap_indices = has_edge_above.nonzero()[0]

    start_indices = np.concatenate([np.minimum(quantile_starts, last_gap_indices), gap_indices])
    end_indices = np.concatenate([np.minimum(quantile_ends, last_gap_indices), gap_indices]) + 1
    sort_order = start_indices.argsort(kind="stable")
    segment_indices = value_counts.offsets.searchsorted(start_indices[sort_order], "right") - 1
    lower_bounds = value_counts.values[start_indices[sort_order]]
    upper_bounds = value_counts.values[end_indices[sort_order]]
    # The only edge of a binary feature is in the middle half of its range.
    margins = np.where(value_counts.lengths[segment_indices] == 2, upper_bounds / 4 - lower_bounds / 4, 0)
    return _Edges(segment_indices, find_shortest_decimals(lower_bounds + margins, upper_bounds - margins))


def _compute_quantile_intervals(rank_totals: Integers, bin_count: int, min_bin_size: int) -> tuple[Integers, Floats]:
    """Return each quantile edge's segment index, and its lowest and highest rank, of shape (2, n_edges).

    `rank_totals` is each segment's number of ranks, or 0 for no edges. An edge may move by half a bin, to reach a
    round number. The bin at each end is bisected repeatedly, so that a sparse tail also has bins.
    """
    bin_sizes = rank_totals / bin_count
    bisection_count = int(math.log2(bin_sizes.max(initial=min_bin_size) / min_bin_size))
    tail_widths = 0.5 ** np.arange(1, bisection_count + 1)  # in bins, like `positions`
    positions = np.concatenate([np.arange(1, bin_count), tail_widths, bin_count - tail_widths])
    widths = np.concatenate([np.ones(bin_count - 1), tail_widths, tail_widths])
    min_bin_sizes = np.where(widths < 1, min_bin_size / widths, 0)
    segment_indices, edge_indices = (bin_sizes[:, None] > min_bin_sizes).nonzero()
    intervals = np.array([positions - widths / 2, positions + widths / 2])
    return segment_indices, intervals[:, edge_indices] * bin_sizes[segment_indices]


def _round_edges_between_rare_values(
    value_counts: ValueCounts, edges: _Edges, exponents: Floats, min_rows: int
) -> _Edges:
    """Move each edge between rare values to the roundest number within a support of `min_rows` on either side.

    An edge between two close values would disclose both. An edge never moves past a frequent value,
    and is unchanged if it is a multiple of 10 ** `exponents`.
    """
    is_unrounded = edges.values != round_to_exponent(edges.values, exponents[edges.segment_indices])
    segment_indices = edges.segment_indices[is_unrounded]
    unrounded_values = edges.values[is_unrounded]
    ranks = WeightedRanks(value_counts, np.minimum(value_counts.supports, min_rows))
    edge_ranks = ranks.get_ranks(segment_indices, value_counts.search_values(segment_indices, unrounded_values))
    start_indices, end_indices = ranks.search_ranks(
        np.array([edge_ranks - min_rows + 1, edge_ranks + min_rows]), segment_indices
    )
    rounded_values = find_shortest_decimals(value_counts.values[start_indices], value_counts.values[end_indices])
    values = edges.values.copy()
    values[is_unrounded] = np.where(end_indices - start_indices > 1, rounded_values, unrounded_values)
    return _Edges(edges.segment_indices, values[np.lexsort((values, edges.segment_indices))])


def _merge_small_bins(value_counts: ValueCounts, edges: _Edges, min_bin_size: int) -> list[Floats]:
    """Return each segment's `edges`, omitting those that would create a bin with fewer than `min_bin_size` rows.

    The edge of a binary feature is always kept.
    """
    ranks = WeightedRanks(value_counts, value_counts.counts)
    edge_ranks = ranks.get_ranks(edges.segment_indices, value_counts.search_values(*edges)).tolist()
    is_binary = value_counts.lengths == 2
    values = np.where(is_binary[edges.segment_indices], edges.values, round_edges_to_float32(edges.values)).tolist()
    min_sizes = np.where(is_binary, 0, min_bin_size).tolist()
    row_counts = ranks.totals.tolist()
    previous_ranks = [0] * len(row_counts)
    kept_edges: list[list[float]] = [[] for _ in row_counts]
    for segment_index, value, rank in zip(edges.segment_indices.tolist(), values, edge_ranks, strict=True):
        min_size = min_sizes[segment_index]
        if previous_ranks[segment_index] + min_size <= rank <= row_counts[segment_index] - min_size:
            kept_edges[segment_index].append(value)
            previous_ranks[segment_index] = rank
    return [np.array(segment_edges) for segment_edges in kept_edges]
