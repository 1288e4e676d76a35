"""The bins of one feature, and the assignment of values to them."""

import sys
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from rosenblatt.core.arrays import Floats, Integers, Mask, Reals
from rosenblatt.gam.config import DEFAULT_CONFIG, GamConfig
from rosenblatt.gam.value_counts import count_values

UNBOUNDED = sys.float_info.max
MIN_RARE_LEVEL_FRACTION = 0.05  # Rare levels with this fraction of the rows also represent unseen levels.
_OUTLIER_GAP_RATIO = 5  # distance from a range to its outlier fences, in multiples of its width
_LOOKUP_GRID_SIZE = 4096


@dataclass(frozen=True, eq=False)
class FeatureBins:
    """The bins of a numeric or categorical feature.

    A numeric feature has a bin for each interval between `edges`, each special value, and missing values.
    A categorical feature's values are integers. It has a bin for each level, and one for any other value.

    >>> ages = FeatureBins(edges=np.array([18.0, 65.0]), special_values=np.array([-999.0]))
    >>> ages.assign_bins(np.array([7, 18, 70, -999, np.nan]))
    array([0, 1, 2, 3, 4])
    """

    edges: Floats = field(default_factory=lambda: np.empty(0))
    special_values: Floats = field(default_factory=lambda: np.empty(0))
    level_count: int = 0
    has_pooled_levels: bool = False  # whether the first level is the missing value, and the last bin the rare levels
    lower_bound: float = -UNBOUNDED  # A slope multiplies the value clipped to these bounds.
    upper_bound: float = UNBOUNDED
    mean: float = 0.0  # of the clipped values. It is imputed for special and missing values.
    standard_deviation: float = 0.0
    outlier_fraction: float = 0.0  # of the training rows, by `mask_outliers`
    class_counts: Floats = field(default_factory=lambda: np.empty((0, 0)))  # in training, (n_bins, n_classes)
    # Each bin's total sample weight or, with frequency weights, its unweighted row count.
    # New rows may follow the distribution of either `weight_sums` or `row_counts`.
    weight_sums: Floats = field(default_factory=lambda: np.empty(0))

    @property
    def interval_count(self) -> int:
        return 0 if self.level_count else len(self.edges) + 1

    @cached_property
    def row_counts(self) -> Floats:
        """The number of training rows in each bin."""
        bin_row_counts: Floats = self.class_counts.sum(axis=1)
        return bin_row_counts

    @property
    def bin_count(self) -> int:
        return self.interval_count + len(self.special_values) + self.level_count + 1

    @property
    def excess_chi_square(self) -> float:
        """Pearson's chi-square statistic of bins against classes, minus its degrees of freedom."""
        expected_counts = np.outer(self.row_counts, self.class_counts.sum(axis=0) / self.row_counts.sum()) + 1e-9
        degrees_of_freedom = (np.count_nonzero(self.row_counts) - 1) * (self.class_counts.shape[1] - 1)
        return float(((self.class_counts - expected_counts) ** 2 / expected_counts).sum() - degrees_of_freedom)

    def assign_bins(self, values: Floats | Integers) -> Integers:
        """Return the bin index of each value."""
        if self.level_count:
            return values  # type: ignore[return-value]
        bin_indices = _search_edges(self.edges, np.asarray(values, np.float64))
        for bin_index, special_value in enumerate(self.special_values, self.interval_count):
            bin_indices[values == special_value] = bin_index
        bin_indices[np.isnan(values)] = self.bin_count - 1
        return bin_indices

    def mask_outliers(self, values: Floats) -> Mask:
        """Mask the finite `values` outside the outlier fences. `values` must not include special values."""
        lower_fence, upper_fence = compute_outlier_fences(np.array(self.lower_bound), np.array(self.upper_bound))
        is_outside_fences = (values < lower_fence) | (values > upper_fence)
        return np.where(np.isfinite(values), is_outside_fences, False)

    def clip_values(self, values: Floats | Integers, bin_indices: Integers) -> Floats:
        """Return `values` clipped to the bounds, with the mean for special and missing values."""
        clipped_values = np.minimum(np.maximum(values, self.lower_bound), self.upper_bound)
        return np.where(bin_indices < self.interval_count, clipped_values, self.mean)

    def standardize_values(self, values: Floats | Integers, bin_indices: Integers) -> Floats:
        """Return the z-scores of the clipped `values`."""
        return (self.clip_values(values, bin_indices) - self.mean) / self.standard_deviation


def _search_edges(edges: Floats, values: Reals) -> Integers:
    """Return the number of `edges` <= each of `values`, using a uniform lookup grid for large inputs."""
    if len(values) < _LOOKUP_GRID_SIZE or len(edges) < 4 or not 1e-100 < edges[-1] / 2 - edges[0] / 2 < 1e100:
        return edges.searchsorted(values, "right")

    def compute_lookup_indices(numbers: Reals) -> Integers:
        clipped_values = np.fmin(np.fmax(numbers, edges[0]), edges[-1])
        return np.asarray((clipped_values - edges[0]) * (_LOOKUP_GRID_SIZE / (edges[-1] - edges[0])), np.intp)

    lookup_indices = compute_lookup_indices(values)
    edges_per_lookup_index = np.bincount(compute_lookup_indices(edges))
    bin_indices: Integers = (edges_per_lookup_index.cumsum() - edges_per_lookup_index).take(lookup_indices)
    bin_indices += values >= edges.take(bin_indices)
    if edges_per_lookup_index.max() > 1:
        ambiguous_indices = np.flatnonzero((edges_per_lookup_index > 1).take(lookup_indices))
        bin_indices[ambiguous_indices] = edges.searchsorted(values[ambiguous_indices], "right")
    return bin_indices


def compute_min_support(row_count: float, config: GamConfig = DEFAULT_CONFIG) -> int:
    """Return the minimum number of rows in a merged bin or a rule, for a table of `row_count` rows."""
    return int(min(config.min_support, max(1, row_count // config.inverse_tail_fraction)))


def compute_outlier_fences(lower_bounds: Floats, upper_bounds: Floats) -> tuple[Floats, Floats]:
    """Return the outlier fences of each range [`lower_bounds`, `upper_bounds`], infinite if its width is 0."""
    with np.errstate(over="ignore"):
        fence_distances = np.where(
            lower_bounds < upper_bounds, _OUTLIER_GAP_RATIO * (upper_bounds - lower_bounds), np.inf
        )
        return lower_bounds - fence_distances, upper_bounds + fence_distances


def count_distinct_values(values: Floats, row_supports: Floats) -> tuple[Floats, Integers, Floats]:
    """Return the distinct values other than NaN in ascending order, with the row count and support of each.

    `row_supports` is the number of independent observations that each row counts as. A value's support is the sum
    over its rows.
    """
    value_counts = count_values([values], row_supports)
    return value_counts.values, value_counts.counts, value_counts.supports


def restore_decimal_edge(edge: float) -> float:
    """Return the short decimal whose float32 value is `edge`, or else `edge`.

    >>> restore_decimal_edge(float(np.float32(0.7)))
    0.7
    """
    decimal_edge = float(f"{edge:.6g}")
    return decimal_edge if abs(edge) < 1e6 and float(np.float32(decimal_edge)) == edge else edge
