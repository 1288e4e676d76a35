import numpy as np


def test_bins_have_near_equal_row_counts_on_a_skewed_feature(random, build_context):
    values = random.lognormal(size=10_000)
    bins = build_context([values], random.integers(2, size=10_000)).bins[0]
    quantiles = (values[:, None] < bins.edges).mean(axis=0)
    # There are 64 bins by default, and an edge may move by half a bin, in whole rows, to reach a round number.
    distances = np.abs(quantiles[:, None] - np.arange(1, 64) / 64).min(axis=0)
    assert distances.max() <= 0.5 / 64 + 2 / 10_000


def test_class_counts_match_a_histogram_with_missing_values_last(random, build_context):
    values = random.normal(size=2000)
    values[::10] = np.nan
    y = random.integers(3, size=2000)
    bins = build_context([values], y).bins[0]
    for class_index in range(3):
        class_values = values[y == class_index]
        is_missing = np.isnan(class_values)
        histogram, _ = np.histogram(class_values[~is_missing], [-np.inf, *bins.edges, np.inf])
        assert bins.class_counts[:, class_index].tolist() == [*histogram, is_missing.sum()]
