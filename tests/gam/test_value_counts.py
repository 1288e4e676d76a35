from collections import Counter

import numpy as np

from rosenblatt.gam.value_counts import count_values


def test_counts_and_supports_match_a_counter_for_each_column(random):
    columns = [random.choice([-np.inf, -1, 0, 2.5, np.nan], 200), np.full(200, np.nan), random.normal(size=200)]
    row_supports = random.choice([0.25, 1, 2], 200)
    table = count_values(columns, row_supports)
    assert table.feature_indices.tolist() == [0, 2]
    for column, segment in zip(columns[::2], table.slices, strict=True):
        expected_counts = sorted(Counter(column[~np.isnan(column)]).items())
        assert list(zip(table.values[segment], table.counts[segment], strict=True)) == expected_counts
        expected_supports = [np.ceil(row_supports[column == value].sum()) for value, _ in expected_counts]
        assert table.supports[segment].tolist() == expected_supports
