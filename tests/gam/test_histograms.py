"""The concatenated bins, against NumPy on one feature at a time."""

import numpy as np
import pytest


@pytest.fixture
def context(random, build_context, mixed_columns):
    return build_context(mixed_columns, random.integers(2, size=600))


def test_histograms_match_bincount(random, context):
    row_values = random.normal(size=(600, 3))
    histograms = context.layout.compute_histograms(row_values)
    for index, (bins, column) in enumerate(zip(context.bins, context.data.batch.columns, strict=True)):
        expected = [np.bincount(bins.assign_bins(column), values, bins.bin_count) for values in row_values.T]
        np.testing.assert_allclose(histograms[context.layout.get_bin_slice(index)].T, expected, atol=1e-10)


def test_histograms_are_empty_without_features(build_context):
    assert build_context([], np.array([0, 1])).layout.compute_histograms(np.ones((2, 3))).shape == (0, 3)


def test_centering_subtracts_the_weighted_mean_of_each_feature(random, context):
    layout = context.layout
    values, weights = random.uniform(0.1, 2, (2, len(layout.row_counts), 2))
    centered = layout.center_by_feature(values, weights)
    for window in map(layout.get_bin_slice, range(len(context.bins))):
        expected = values[window] - np.average(values[window], axis=0, weights=weights[window])
        np.testing.assert_allclose(centered[window], expected, atol=1e-10)


def test_stacked_intervals_have_the_row_counts_between_edges_and_zero_padding(context):
    feature_indices = np.array([4, 0, 1])
    stacked = context.layout.stack_intervals(context.layout.row_counts, feature_indices)
    for row_counts, index in zip(stacked, feature_indices, strict=True):
        column = context.data.batch.columns[index]
        intervals = np.digitize(column[~np.isnan(column)], context.bins[index].edges)
        np.testing.assert_array_equal(row_counts, np.bincount(intervals, minlength=stacked.shape[1]))
