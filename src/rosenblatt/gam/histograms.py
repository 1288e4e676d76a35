"""The bins of all features in one sequence, so that a stage can process every feature in one array operation."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from rosenblatt.core.arrays import Floats, Integers, Mask, Reals, sum_by_index
from rosenblatt.gam.bins import FeatureBins
from rosenblatt.gam.solver import build_one_hot_matrix, sum_rows_by_index


class BinLayout:
    """The concatenated bins of all features. Per-bin arrays are indexed by concatenated bin on axis 0."""

    def __init__(self, bins: Sequence[FeatureBins], bin_indices: Sequence[Integers], columns: Sequence[Floats]) -> None:
        self._bin_indices = bin_indices
        self.bin_counts = np.array([feature_bins.bin_count for feature_bins in bins], int)
        self.interval_counts = np.array([feature_bins.interval_count for feature_bins in bins], int)
        self.offsets = np.append(0, self.bin_counts.cumsum())
        self.feature_indices = np.repeat(np.arange(len(bins)), self.bin_counts)
        self.row_counts = np.concatenate([np.empty(0), *(feature_bins.row_counts for feature_bins in bins)])
        self.positions = np.arange(self.offsets[-1]) - self.offsets[self.feature_indices]  # within the feature
        self.is_interval: Mask = self.positions < self.interval_counts[self.feature_indices]

        # The z-scores of each numeric feature that is not constant, and their moments in each bin.
        self.z_scores: dict[int, Reals] = {}
        moments = np.zeros((3, self.offsets[-1]))
        for index, feature_bins in enumerate(bins):
            if feature_bins.standard_deviation:
                row_bin_indices = bin_indices[index].astype(np.intp)
                z_scores = feature_bins.standardize_values(columns[index], row_bin_indices)
                self.z_scores[index] = z_scores.astype(np.float32)
                moments[:, self.get_bin_slice(index)] = [
                    sum_by_index(row_bin_indices, weights, feature_bins.bin_count)
                    for weights in (None, z_scores, z_scores**2)
                ]
        self.z_score_means, mean_squares = moments[1:] / np.maximum(moments[0], 1)
        self.z_score_variances = np.maximum(mean_squares - self.z_score_means**2, 0)

    def get_bin_slice(self, feature_index: int) -> slice:
        return slice(self.offsets[feature_index], self.offsets[feature_index + 1])

    def compute_histograms(self, row_values: Reals) -> Floats:
        """Sum `row_values`, of shape (n_rows, n_columns), in each bin."""
        if not len(self.bin_counts):
            return np.zeros((0, row_values.shape[1]))
        return np.asarray(self._transposed_one_hot_matrix @ row_values, float)

    def sum_by_row(self, values: Floats) -> Floats:
        """Sum `values`, of shape (n_bins, n_columns), over each row's bins. Requires at least one feature."""
        return np.asarray(self._transposed_one_hot_matrix.T @ values, float)

    def sum_by_feature(self, values: Floats) -> Floats:
        """Sum `values`, of shape (n_bins, n_columns), over the bins of each feature."""
        return sum_rows_by_index(self.feature_indices, values, len(self.bin_counts))

    def center_by_feature(self, values: Floats, weights: Floats) -> Floats:
        """Subtract from `values` their weighted mean over the bins of each feature."""
        means = self.sum_by_feature(values * weights) / (self.sum_by_feature(weights) + 1e-30)
        return np.asarray(values - means[self.feature_indices])

    def stack_intervals(self, values: Floats, feature_indices: Integers) -> Floats:
        """Return the interval `values` of `feature_indices`, zero-padded to shape (n_features, n_intervals, ...)."""
        interval_counts = self.interval_counts[feature_indices, None]
        positions = np.arange(interval_counts.max(initial=1))
        is_padding = positions >= interval_counts
        stacked_values = values[np.where(is_padding, 0, self.offsets[feature_indices, None] + positions)]
        stacked_values[is_padding] = 0
        return stacked_values

    @cached_property
    def _transposed_one_hot_matrix(self) -> Any:
        return build_one_hot_matrix(self._bin_indices, self.bin_counts.tolist(), len(self._bin_indices[0])).T
