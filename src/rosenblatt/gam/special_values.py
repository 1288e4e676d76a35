"""Inferring a numeric column's special values, such as -999, which are sentinels and not measurements.

A special value is frequent, lies at one end of the column, and is separated from the other values
by a gap of more than `special_value_gap_ratio` times a reference length. That length is the width of the
other values or, for negative integers in an otherwise non-negative column, the column's resolution.
"""

import numpy as np

from rosenblatt.core.arrays import Floats, Mask
from rosenblatt.gam.config import DEFAULT_CONFIG, GamConfig


def find_special_values(distinct_values: Floats, is_frequent: Mask, config: GamConfig = DEFAULT_CONFIG) -> Mask:
    """Mask the special values among `distinct_values`, which are finite and ascending.

    >>> find_special_values(np.array([-9.0, 0, 10, 17, 20, 999]), np.ones(6, bool))
    array([ True, False, False, False, False,  True])
    """
    negative_count = _count_negative_sentinels(distinct_values, config)
    low_sentinel_count = _count_low_sentinels(distinct_values, is_frequent, config)
    high_sentinel_count = _count_low_sentinels(-distinct_values[::-1], is_frequent[::-1], config)
    is_special = is_frequent.copy()
    is_special[max(negative_count, low_sentinel_count) : len(is_special) - high_sentinel_count] = False
    return is_special


def _count_negative_sentinels(distinct_values: Floats, config: GamConfig) -> int:
    """Return the number of negative `distinct_values` if they are sentinels, or else 0.

    Sentinels are at most `max_special_values_per_end` integers, separated from the non-negative values by more than
    `special_value_gap_ratio` times the column's resolution.
    """
    negative_values = distinct_values[: distinct_values.searchsorted(0)]
    max_count = min(config.max_special_values_per_end, len(distinct_values) - 2)
    if not 0 < len(negative_values) <= max_count or (negative_values % 1).any():
        return 0
    value_gaps = np.diff(distinct_values[len(negative_values) - 1 :])
    is_integral = value_gaps.max() < 2**53 and not (value_gaps % 1).any()
    resolution = np.gcd.reduce(value_gaps.astype(np.int64)) if is_integral else value_gaps.min()
    return len(negative_values) if value_gaps[0] > config.special_value_gap_ratio * resolution else 0


def _count_low_sentinels(distinct_values: Floats, is_frequent: Mask, config: GamConfig) -> int:
    """Return the number of lowest `distinct_values` that are frequent and separated from the remainder by a gap.

    The gap must exceed `special_value_gap_ratio` times the width of the remaining values.
    """
    max_count = min(config.max_special_values_per_end, len(distinct_values) - 3)
    frequent_count = [*is_frequent[: max(0, max_count)].tolist(), False].index(False)
    for sentinel_count in range(frequent_count, 0, -1):
        remaining_values = distinct_values[sentinel_count:]
        # Twice the interquartile range is the width of uniform values, and ignores the opposite end.
        quartile_index = len(remaining_values) // 4
        remaining_range_width = 2 * (
            float(remaining_values[-1 - quartile_index]) - float(remaining_values[quartile_index])
        )
        gap = float(remaining_values[0]) - float(distinct_values[sentinel_count - 1])
        if gap > config.special_value_gap_ratio * remaining_range_width:
            return sentinel_count
    return 0
