from dataclasses import asdict

import numpy as np
import pytest

from rosenblatt.gam.config import DEFAULT_CONFIG
from rosenblatt.gam.quantile_bins import NumericFeature, compute_numeric_bins, compute_quantile_bins

MIN_BIN_SIZE = 5


@pytest.mark.parametrize("row_count", [0, 1, 2, 5, 25, 400])
@pytest.mark.parametrize("min_rows", [1, 3])
def test_bins_do_not_depend_on_the_other_features(random, row_count, min_rows):
    normal = random.normal(size=row_count)
    columns = [
        normal,
        np.full(row_count, np.nan),
        np.sign(normal),
        np.full(row_count, 7.0),
        np.where(normal > 1, -999, normal.round(1)),
        np.where(normal > 0, np.inf, -np.inf),
        np.where(normal > 1, np.inf, normal),
        np.maximum(normal, 0) * 1e300,
        normal * 1e-300,
        np.where(normal > 0, np.nan, normal + 1e9),
    ]
    row_supports = random.choice([0.5, 1], row_count)
    features = [NumericFeature(column) for column in columns]
    all_bins = compute_quantile_bins(features, 16, min_rows, row_supports, DEFAULT_CONFIG)
    for column, bins in zip(columns, all_bins, strict=True):
        expected = compute_numeric_bins(column, 16, min_rows=min_rows, row_supports=row_supports)
        np.testing.assert_equal(asdict(bins), asdict(expected))
        assert (np.diff(bins.edges) > 0).all()
        assert bins.lower_bound <= bins.mean <= bins.upper_bound


def test_moments_of_frequent_values_match_numpy(random):
    values = random.choice([0.123, 1.5, 2.75, 4.001], 500)
    bins = compute_numeric_bins(values, 16)
    assert (bins.mean, bins.standard_deviation) == pytest.approx((values.mean(), values.std()))


def test_each_bin_has_the_minimum_row_count(random):
    values = random.lognormal(size=500).round(1)
    assert np.bincount(np.digitize(values, compute_numeric_bins(values, 44).edges)).min() >= MIN_BIN_SIZE


def test_frequent_value_has_a_separate_bin(random):
    values = np.concatenate([random.normal(size=300), np.full(200, 0.37)])
    bin_indices = np.digitize(values, compute_numeric_bins(values, 16).edges)
    assert (bin_indices == bin_indices[-1]).sum() < 200 + 3 * MIN_BIN_SIZE


@pytest.mark.parametrize("zero_count", [0, 10_000])
def test_range_excludes_outliers_even_if_most_values_are_zero(random, zero_count):
    values = np.concatenate([np.zeros(zero_count), random.uniform(0, 100, 300), random.uniform(1e6, 2e6, 6)])
    bins = compute_numeric_bins(values, 32)
    assert 100 <= bins.upper_bound < 1000
    assert bins.outlier_fraction == 6 / len(values)
