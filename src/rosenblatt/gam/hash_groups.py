"""Hashing of columns, and grouping of rows by their hashes. The sum of a row's hashes identifies it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rosenblatt.core.arrays import Floats, Integers, Mask, sum_by_index
from rosenblatt.core.privacy import SPLITMIX_INCREMENT, Hashes, mix_bits

_PREFIX_ROW_COUNT = 256  # Most columns repeat a value within this many rows.


def hash_bits(bits: Hashes, salt: int | Integers) -> Hashes:
    """Return the SplitMix64 hash of each value. `salt` is broadcast against `bits`."""
    return mix_bits(bits + np.atleast_1d(salt).astype(np.uint64) * np.uint64(SPLITMIX_INCREMENT))


def hash_numbers(values: NDArray[Any], salt: int | Integers) -> Hashes:
    """Return a hash of each value, which is equal for 0.0 and -0.0, and for every NaN."""
    normalized_values = np.add(values, 0.0, dtype=np.float64)
    normalized_values[np.isnan(normalized_values)] = np.nan
    return hash_bits(normalized_values.view(np.uint64), salt)


def sum_hashes(hashes: Sequence[Hashes]) -> Hashes:
    return sum(hashes[1:], hashes[0]) if hashes else np.zeros(1, np.uint64)


def count_distinct(hashes: Hashes) -> int:
    sorted_hashes = np.sort(hashes)
    return 1 + int(np.count_nonzero(sorted_hashes[1:] != sorted_hashes[:-1]))


def find_unique_columns(columns: Sequence[Hashes]) -> list[int]:
    """Return the indices of the `columns` in which no hash repeats."""
    sorted_prefixes = np.sort([hashes[:_PREFIX_ROW_COUNT] for hashes in columns])
    candidate_indices = np.flatnonzero((sorted_prefixes[:, 1:] != sorted_prefixes[:, :-1]).all(axis=1)).tolist()
    return [index for index in candidate_indices if count_distinct(columns[index]) == len(columns[index])]


def find_first_row_indices(hashes: Hashes) -> Integers:
    """Return, for each row, the index of the first row with the same value in `hashes`."""
    sort_order, equals_next = _sort_rows(hashes)
    run_starts = np.arange(len(hashes))
    run_starts[1:] *= ~equals_next
    first_row_indices = np.empty_like(sort_order)
    first_row_indices[sort_order] = sort_order[np.maximum.accumulate(run_starts)]
    return first_row_indices


def sum_by_hash(hashes: Hashes, weights: Floats) -> Floats:
    """Return, for each row, the sum of `weights` over the rows with the same value in `hashes`."""
    first_row_indices = find_first_row_indices(hashes)
    return sum_by_index(first_row_indices, weights)[first_row_indices]


def iter_near_matches(
    column_groups: Sequence[Sequence[Hashes]], rows: Integers
) -> Iterator[tuple[int, Integers, Hashes]]:
    """Find the `rows` that equal another row when one of `column_groups` is ignored.

    For each column group with such rows, yield the group's index, the matching row indices, and those rows' hashes
    over the remaining columns.

    Rows that match when one group is ignored also match when a range containing that group is ignored, so bisection
    discards most rows after a few sorts (adaptive group testing).
    """

    def bisect_groups(
        group_indices: range, candidate_indices: Integers, hashes: Hashes
    ) -> Iterator[tuple[int, Integers, Hashes]]:
        if len(group_indices) == 1:
            yield group_indices[0], candidate_indices, hashes
            return
        group_halves = group_indices[: len(group_indices) // 2], group_indices[len(group_indices) // 2 :]
        for excluded_groups, included_groups in group_halves, group_halves[::-1]:
            remaining_column_hashes = hashes.copy()
            for group_index in included_groups:
                for column in column_groups[group_index]:
                    remaining_column_hashes += column.take(candidate_indices)
            if len(match_indices := _find_repeated_indices(remaining_column_hashes)):
                yield from bisect_groups(
                    excluded_groups, candidate_indices[match_indices], remaining_column_hashes[match_indices]
                )

    return bisect_groups(range(len(column_groups)), rows, np.zeros(len(rows), np.uint64))


def _find_repeated_indices(hashes: Hashes) -> Integers:
    sort_order, equals_next = _sort_rows(hashes)
    repeat_indices = equals_next.nonzero()[0]
    is_repeated = np.zeros(len(hashes), bool)
    is_repeated[sort_order[repeat_indices]] = is_repeated[sort_order[repeat_indices + 1]] = True
    return is_repeated.nonzero()[0]


def _sort_rows(hashes: Hashes) -> tuple[Integers, Mask]:
    """Return the stable sort order of `hashes`, and a mask of the sorted hashes that equal their successor.

    The row index replaces the low bits of each hash, since `sort` is several times as fast as `argsort`.
    """
    index_mask = np.uint64(2 ** len(hashes).bit_length() - 1)
    sort_keys = hashes & ~index_mask
    sort_keys |= np.arange(len(hashes), dtype=np.uint64)
    sort_keys.sort()
    return (sort_keys & index_mask).view(np.int64), (sort_keys[1:] ^ sort_keys[:-1]) <= index_mask
