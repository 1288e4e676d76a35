"""Binning: quantile bins for every feature, as in histogram gradient boosting, under the term constraints.

A numeric feature gets about 2√rows bins (quantile_bins.py), and separate bins for missing and special values.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import batched

import numpy as np

from rosenblatt.core.arrays import Integers, sum_by_index
from rosenblatt.core.privacy import round_significant
from rosenblatt.gam.additive_model import TrainingData
from rosenblatt.gam.bins import FeatureBins
from rosenblatt.gam.config import DEFAULT_CONFIG, GamConfig
from rosenblatt.gam.quantile_bins import NumericFeature, compute_quantile_bins

DEFAULT_MAX_INTERACTIONS = 256
_VALUES_PER_BATCH = 2**16  # Rows × features that are binned together. It bounds memory, and changes no result.


@dataclass(frozen=True)
class TermConstraints:
    """Constraints on the terms of a model. Features are identified by index."""

    level_counts: Sequence[int]  # of each feature, and 0 if it is numeric
    max_interaction_count: int = DEFAULT_MAX_INTERACTIONS
    # The user's special values. More are inferred for each feature index in this mapping.
    special_values: Mapping[int, Sequence[float]] = field(default_factory=dict)
    pooled_features: frozenset[int] = frozenset()  # categorical features with `FeatureBins.has_pooled_levels`
    linear_features: frozenset[int] = frozenset()  # numeric features that may have only a slope
    should_clip: bool = True  # whether a slope's feature is clipped to its training range
    min_rows: int = 1  # the support that a value needs to be stored unrounded
    precomputed_bins: Mapping[int, FeatureBins] = field(default_factory=dict)  # of numeric features
    max_bin_count: int = 64  # of a numeric feature
    stepwise_features: frozenset[int] = frozenset()  # numeric features that may not have a slope
    monotone: Mapping[int, int] = field(default_factory=dict)  # 1 for increasing, and -1 for decreasing


def bin_features(
    data: TrainingData, constraints: TermConstraints, *, config: GamConfig = DEFAULT_CONFIG
) -> tuple[list[FeatureBins], list[Integers]]:
    """Return, for each feature, its bins with their class counts, and each row's bin index."""
    numeric_bins = _bin_numeric_features(data, constraints, config)
    rounded_weights = None
    if data.sample_weights is not None and data.frequency_weights is None:
        # The total weight of a bin with one row would disclose that row's weight.
        rounded_weights = round_significant(data.sample_weights)

    bins_by_feature = []
    indices_by_feature: list[Integers] = []
    for feature_index, (values, level_count) in enumerate(
        zip(data.batch.columns, constraints.level_counts, strict=True)
    ):
        if level_count:
            bins = FeatureBins(level_count=level_count, has_pooled_levels=feature_index in constraints.pooled_features)
        else:
            bins = numeric_bins[feature_index]
        bin_indices: Integers = bins.assign_bins(values).astype(np.int16 if bins.bin_count < 2**15 else np.int32)
        if data.sample_weights is not None:
            bins = replace(bins, weight_sums=sum_by_index(bin_indices, rounded_weights, bins.bin_count))
        bins_by_feature.append(replace(bins, class_counts=data.count_rows_by_class(bin_indices, bins.bin_count)))
        indices_by_feature.append(bin_indices)
    return bins_by_feature, indices_by_feature


def _bin_numeric_features(
    data: TrainingData, constraints: TermConstraints, config: GamConfig
) -> dict[int, FeatureBins]:
    """Return the bins of each numeric feature, by feature index."""
    bins_by_feature = {}
    features = {}
    for index, level_count in enumerate(constraints.level_counts):
        if level_count:
            continue
        user_special_values = constraints.special_values.get(index, ())
        # A special value is exempt from a monotone constraint, so none is inferred for a monotone feature.
        is_monotone = index in constraints.monotone
        bins = constraints.precomputed_bins.get(index)
        if bins and (not is_monotone or np.isin(bins.special_values, user_special_values).all()):
            bins_by_feature[index] = bins
        else:
            infer_special_values = index in constraints.special_values and not is_monotone
            features[index] = NumericFeature(data.batch.columns[index], user_special_values, infer_special_values)

    row_count = data.batch.row_count
    max_bin_count = _compute_max_bin_count(row_count, constraints, config)
    for indices in batched(features, _VALUES_PER_BATCH // (row_count + 1) + 1, strict=False):
        row_supports = data.row_supports if constraints.min_rows > 1 else np.ones(row_count)
        feature_batch = [features[index] for index in indices]
        batch_bins = compute_quantile_bins(feature_batch, max_bin_count, constraints.min_rows, row_supports, config)
        for index, bins in zip(indices, batch_bins, strict=True):
            # A constant feature keeps its edges for later updates only if it may have special values.
            has_edges = bins.standard_deviation or index in constraints.special_values
            bins_by_feature[index] = bins if has_edges else replace(bins, edges=np.empty(0))
    return bins_by_feature


def _compute_max_bin_count(row_count: int, constraints: TermConstraints, config: GamConfig) -> int:
    """Return the number of quantile bins per feature, dividing `max_total_bin_count` among features with a curve."""
    curve_count = min(len(constraints.level_counts), config.max_curve_count)
    bin_budget = config.max_total_bin_count / max(1, curve_count)
    preferred_bin_count = config.bins_per_sqrt_row_count * math.sqrt(row_count)
    return int(min(preferred_bin_count, bin_budget, constraints.max_bin_count))
