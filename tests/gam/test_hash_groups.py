"""Grouping rows by hash, against brute force."""

from collections import Counter

import numpy as np
import pytest

from rosenblatt.gam.hash_groups import find_first_row_indices, find_unique_columns, hash_numbers, iter_near_matches


def test_equal_numbers_have_equal_hashes():
    hashes = hash_numbers(np.array([0.0, -0.0, np.nan, -np.nan, 1.0]), salt=-1)
    assert find_first_row_indices(hashes).tolist() == [0, 0, 2, 2, 4]


@pytest.mark.parametrize("row_count", [1, 2, 255, 256, 257])
def test_first_rows_match_linear_search(row_count):
    values = np.random.default_rng(0).integers(100, size=row_count).tolist()
    first_rows = find_first_row_indices(hash_numbers(np.array(values), salt=0))
    assert first_rows.tolist() == [values.index(value) for value in values]


def test_column_with_late_repeat_is_not_unique():
    columns = [np.arange(1000) % period for period in (999, 1000, 3)]
    assert find_unique_columns([hash_numbers(column, salt=0) for column in columns]) == [1]


@pytest.mark.parametrize("bands", [[[0], [1]], [[0, 1], [2], [3], [4, 5], [6]], [[index] for index in range(11)]])
def test_near_matches_are_the_rows_that_are_equal_outside_a_band(bands):
    column_count = sum(map(len, bands))
    X = np.random.default_rng(0).integers(3, size=(column_count, 400))
    rows = np.arange(0, 400, 2)
    expected = {}
    for band_index, band in enumerate(bands):
        keys = {row: tuple(np.delete(X[:, row], band)) for row in rows.tolist()}
        counts = Counter(keys.values())
        if matching_rows := [row for row, key in keys.items() if counts[key] > 1]:
            expected[band_index] = matching_rows

    hashes = hash_numbers(X, salt=np.arange(column_count)[:, None])
    matches = iter_near_matches([hashes[band] for band in bands], rows)
    assert {band_index: matching_rows.tolist() for band_index, matching_rows, _ in matches} == expected
