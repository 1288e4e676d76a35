"""Finding duplicate rows, by frequency-based record linkage (Fellegi and Sunter).

A key is a subset of the columns. Rows that are equal on a key are duplicates if their count exceeds
twice the count expected under independence. So a match on a long text or a precise measurement links rows, and
a match on common values does not.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from rosenblatt.core.arrays import Floats, Integers, Mask, sum_by_index
from rosenblatt.core.privacy import Hashes
from rosenblatt.gam.hash_groups import (
    count_distinct,
    find_first_row_indices,
    find_unique_columns,
    hash_numbers,
    iter_near_matches,
    sum_by_hash,
    sum_hashes,
)

type MatchKey = tuple[int, ...]  # column indices

_MIN_DISTINCT_ROW_COUNT = 10  # Fewer distinct rows are treated as a function's input patterns, not as duplicates.
_MAX_COLUMN_GROUP_COUNT = 32  # In a table with more columns, a key excludes a group of adjacent columns at a time.
_MIN_ENTITY_ROW_COUNT = 20  # A group this large is treated as observations of one entity, such as a store.
_MAX_DISCRETE_VALUE_COUNT = 20


class MatchColumn(NamedTuple):
    """A parsed column, with a hash of each row's value."""

    kind: Literal["number", "date", "category", "tokens"]
    hashes: Hashes
    # For numbers and dates, the values. For tokens, the product of their document frequencies.
    values: Floats | None = None


@dataclass(frozen=True, eq=False)
class Duplicates:
    """The duplicate rows found in a sample, stored as hashes so that any row of the table can be assigned an id."""

    key: MatchKey  # links the rows that are not in the sample
    chance_match_hashes: Hashes  # the values of `key` that rows share by chance
    duplicate_row_hashes: Hashes  # the sorted hashes of the sample's duplicate rows
    duplicate_row_ids: Hashes  # the duplicate id of each of `duplicate_row_hashes`

    def assign_ids(self, hashes: Sequence[Hashes], row_indices: Integers) -> Hashes:
        """Return an id for each row, equal only among duplicates. `hashes` has one array per column."""
        key_hashes = sum_hashes([hashes[index] for index in self.key])
        duplicate_ids = np.where(
            np.isin(key_hashes, self.chance_match_hashes), hash_numbers(row_indices, -2), key_hashes
        )
        row_hashes = sum_hashes(hashes)
        match_indices = self.duplicate_row_hashes.searchsorted(row_hashes).clip(max=len(self.duplicate_row_hashes) - 1)
        return np.where(
            self.duplicate_row_hashes[match_indices] == row_hashes, self.duplicate_row_ids[match_indices], duplicate_ids
        )


def find_duplicates(
    columns: Sequence[MatchColumn], labels: Integers, block_ids: Floats | None = None
) -> Duplicates | None:
    """Return the groups of rows that are equal in all or nearly all `columns`, or None if there are none.

    In a time series, `block_ids` has the id of each row's contiguous block of rows. Equal rows within a block are no
    evidence of duplication. `labels` has each row's class index.
    """
    if not columns:
        return None
    linker = _RecordLinker(columns, labels, np.ones(len(labels)), block_ids)
    matches = [match for key in linker.iter_candidate_keys() if (match := linker.match_rows(key))]
    if not matches:
        return None
    best_match = max(matches, key=lambda match: match.is_duplicate.sum())
    component_ids = _merge_groups(matches)
    is_linked = sum_by_index(component_ids)[component_ids] > 1
    duplicate_ids = np.where(best_match.is_chance_match, linker.row_hashes, best_match.hashes)[component_ids]
    duplicate_row_hashes, first_indices = np.unique(linker.row_hashes[is_linked], return_index=True)
    return Duplicates(
        best_match.key,
        np.unique(best_match.hashes[best_match.is_chance_match]),
        duplicate_row_hashes,
        duplicate_ids[is_linked][first_indices],
    )


def has_frequency_weights(columns: Sequence[MatchColumn], labels: Integers, weights: Floats) -> bool:
    """Return whether `weights` are frequencies: integers that count independent, equal rows."""
    if not columns or (weights % 1).any() or not weights.min() < weights.max() < 2**53:
        return False
    row_hashes = sum_hashes([column.hashes for column in columns])
    if len(np.unique(row_hashes + hash_numbers(labels, -2))) < len(labels):
        return False
    # Only independent rows would often have equal features and different labels.
    if weights[sum_by_hash(row_hashes, weights) > weights].sum() > weights.sum() / 10:
        return True
    return _RecordLinker(columns, labels, weights).match_rows(tuple(range(len(columns)))) is None


class _KeyGrouping(NamedTuple):
    """The rows grouped by one key. Each array has an entry for each row."""

    key: MatchKey
    hashes: Hashes
    first_row_indices: Integers  # the index of the first row in the row's group
    is_chance_match: Mask  # whether the row's group size is expected under independence
    is_duplicate: Mask


class _ColumnStatistics(NamedTuple):
    """The distinct values of a column."""

    hashes: Hashes  # sorted
    counts: Floats  # the number of rows with each value
    probabilities: Floats  # the probability that an independent row has each value
    is_discrete: bool


class _RecordLinker:
    """Groups rows by candidate keys, and tests each grouping against the hypothesis of independent rows."""

    def __init__(
        self, columns: Sequence[MatchColumn], labels: Integers, weights: Floats, block_ids: Floats | None = None
    ) -> None:
        self.columns = columns
        self.labels = labels
        self.weights = weights
        self.block_hashes = None if block_ids is None else hash_numbers(block_ids, -3)
        self.row_count = float(weights.sum())
        self.row_hashes = sum_hashes([column.hashes for column in columns])
        column_group_count = min(len(columns), _MAX_COLUMN_GROUP_COUNT)
        column_group_size, larger_group_count = divmod(len(columns), column_group_count)
        offsets = [
            index * column_group_size + min(index, larger_group_count) for index in range(column_group_count + 1)
        ]
        self.column_groups = [range(start, stop) for start, stop in pairwise(offsets)]
        self._row_surprisals = np.full(len(labels), np.nan)  # computed on demand, as few rows have a match

    def iter_candidate_keys(self) -> Iterator[MatchKey]:
        """Yield the candidate keys, as tuples of column indices.

        The keys are: all columns; all except one column group; all except dates and ids; and each text column.
        """
        column_indices = range(len(self.columns))
        date_columns = [index for index in column_indices if self.columns[index].kind == "date"]
        id_columns = find_unique_columns([column.hashes for column in self.columns])
        near_matches = self._iter_near_matches(self.column_groups, _find_distinct_rows(self.row_hashes))
        column_groups = [self.column_groups[column_group_index] for column_group_index, _, _ in near_matches]
        excluded_column_sets = map(set, [(), *column_groups, date_columns, date_columns + id_columns])
        keys = [
            tuple(index for index in column_indices if index not in excluded_columns)
            for excluded_columns in excluded_column_sets
        ]
        keys += [(index,) for index in column_indices if self.columns[index].kind == "tokens"]
        yield from (key for key in dict.fromkeys(keys) if key and set(id_columns).isdisjoint(key))

    def match_rows(self, key: MatchKey) -> _KeyGrouping | None:
        """Return the rows grouped by `key`, or None if no group consists of duplicates."""
        excluded_columns = sorted(set(range(len(self.columns))).difference(key))
        hashes = self.row_hashes - self._hash_columns(excluded_columns)
        distinct_count = count_distinct(hashes)
        if distinct_count < _MIN_DISTINCT_ROW_COUNT or distinct_count == self.row_count:
            return None
        first_row_indices = find_first_row_indices(hashes)
        group_sizes = sum_by_index(first_row_indices, self.weights)
        row_group_sizes = group_sizes[first_row_indices]
        is_repeated = row_group_sizes > 1
        row_indices = np.flatnonzero(is_repeated)
        surprisals = self._compute_row_surprisals(row_indices) - self._compute_surprisals(excluded_columns, row_indices)
        expected_sizes = self.row_count * np.exp(-surprisals)
        is_chance_match = is_repeated.copy()
        is_expected_size = row_group_sizes[row_indices] <= 2 * expected_sizes
        is_point_mass = row_group_sizes[row_indices] > _compute_max_group_size(group_sizes)
        is_chance_match[row_indices] = is_expected_size | is_point_mass
        match = _KeyGrouping(key, hashes, first_row_indices, is_chance_match, is_repeated & ~is_chance_match)
        if not match.is_duplicate.any():
            return None
        if not self._has_consistent_labels(match, row_group_sizes) and self._may_be_entities(match, row_group_sizes):
            return None
        return match if self._has_excess_matches(match) else None

    def _may_be_entities(self, match: _KeyGrouping, group_sizes: Floats) -> bool:
        """Return whether the groups of `match` may be repeated observations of an entity, such as a store.

        This is true if the key omits a column, or is a single number or date. It is also true if, for some discrete
        column, the median group contains all the rows that have its value in that column, so that the column
        identifies the entity. If every column is discrete, half of those rows suffice. `group_sizes` has the size
        of each row's group.
        """
        kinds = [self.columns[index].kind for index in match.key]
        if len(kinds) < len(self.columns) or kinds in (["number"], ["date"]):
            return True
        row_indices = np.flatnonzero(match.is_duplicate)
        value_counts = [
            statistics.counts[statistics.hashes.searchsorted(column.hashes[row_indices])]
            for column, statistics in zip(self.columns, self._column_statistics, strict=True)
            if statistics.is_discrete
        ]
        min_group_fraction = 0.5 if len(value_counts) == len(self.columns) else 1
        return bool(
            value_counts and (np.median(group_sizes[row_indices] / value_counts, axis=1) >= min_group_fraction).any()
        )

    def _has_consistent_labels(self, match: _KeyGrouping, group_sizes: Floats) -> bool:
        """Return whether most duplicate rows of `match` are in a single-label group below `_MIN_ENTITY_ROW_COUNT`."""
        conflict_counts = sum_by_index(match.first_row_indices, self.labels != self.labels[match.first_row_indices])[
            match.first_row_indices
        ]
        return bool(np.mean(((conflict_counts == 0) & (group_sizes < _MIN_ENTITY_ROW_COUNT))[match.is_duplicate]) > 0.5)

    def _has_excess_matches(self, match: _KeyGrouping) -> bool:
        """Return whether `match` has over twice the matches expected from rows that differ in one column group.

        Surprisals are additive only for independent columns. This test is also valid for correlated columns.
        """
        weights = self.weights * ~match.is_chance_match
        all_row_indices = np.arange(len(weights))
        match_counts = self._count_matches(match.hashes, self.weights, all_row_indices)
        additional_match_count = weights @ match_counts
        if len(match.key) < len(self.columns):  # Exact duplicates are not evidence of partial duplicates.
            additional_match_count -= weights @ self._exact_match_counts
        if additional_match_count <= 0:
            return False

        # The first row of each group in each block represents all rows of that group and block.
        first_row_indices = match.first_row_indices
        if self.block_hashes is not None:
            first_row_indices = find_first_row_indices(match.hashes + self.block_hashes)
        group_sizes = sum_by_index(first_row_indices, self.weights)
        group_weights = sum_by_index(first_row_indices, weights)
        column_groups = [
            indices
            for column_group in self.column_groups
            if (indices := [index for index in column_group if index in match.key])
        ]
        near_matches = self._iter_near_matches(column_groups, np.flatnonzero(first_row_indices == all_row_indices))
        for column_group_index, row_indices, remaining_column_hashes in near_matches:
            partial_match_counts = self._count_matches(remaining_column_hashes, group_sizes[row_indices], row_indices)
            near_match_counts = partial_match_counts - match_counts[row_indices]
            probabilities = math.prod(
                self._get_probabilities(index, row_indices) for index in column_groups[column_group_index]
            )
            odds = probabilities / np.maximum(1 - probabilities, 1 / self.row_count)
            if additional_match_count <= 2 * group_weights[row_indices] @ (near_match_counts * odds):
                return False
        return True

    def _iter_near_matches(
        self, column_groups: Sequence[Sequence[int]], row_indices: Integers
    ) -> Iterator[tuple[int, Integers, Hashes]]:
        hashes_by_group = [[self.columns[index].hashes for index in column_group] for column_group in column_groups]
        return iter_near_matches(hashes_by_group, row_indices)

    def _count_matches(self, hashes: Hashes, weights: Floats, row_indices: Integers) -> Floats:
        """Return, for each of `row_indices`, the total weight of other rows with the same hash outside its block.

        `hashes`, `weights` and `row_indices` have equal lengths.
        """
        group_sizes = sum_by_hash(hashes, weights)
        if self.block_hashes is None:
            return group_sizes - 1
        return group_sizes - sum_by_hash(hashes + self.block_hashes[row_indices], weights)

    @cached_property
    def _exact_match_counts(self) -> Floats:
        return self._count_matches(self.row_hashes, self.weights, np.arange(len(self.weights)))

    def _hash_columns(self, indices: Sequence[int]) -> Hashes:
        return sum_hashes([self.columns[index].hashes for index in indices])

    @cached_property
    def _column_statistics(self) -> list[_ColumnStatistics]:
        weights = None if (self.weights == 1).all() else self.weights
        return [_compute_column_statistics(column, weights, self.row_count) for column in self.columns]

    def _get_probabilities(self, column_index: int, row_indices: Integers) -> Floats:
        statistics = self._column_statistics[column_index]
        return statistics.probabilities[statistics.hashes.searchsorted(self.columns[column_index].hashes[row_indices])]

    def _compute_surprisals(self, column_indices: Sequence[int], row_indices: Integers) -> Floats:
        """Return, for each of `row_indices`, the total surprisal of its values in the columns at `column_indices`."""
        surprisals = np.zeros(len(row_indices))
        for column_index in column_indices:
            surprisals -= np.log(np.maximum(self._get_probabilities(column_index, row_indices), 1e-30))
        return surprisals

    def _compute_row_surprisals(self, row_indices: Integers) -> Floats:
        if len(uncached_row_indices := row_indices[np.isnan(self._row_surprisals[row_indices])]):
            column_indices = range(len(self.columns))
            self._row_surprisals[uncached_row_indices] = self._compute_surprisals(column_indices, uncached_row_indices)
        return self._row_surprisals[row_indices]


def _find_distinct_rows(hashes: Hashes) -> Integers:
    return np.flatnonzero(find_first_row_indices(hashes) == np.arange(len(hashes)))


def _compute_column_statistics(column: MatchColumn, weights: Floats | None, row_count: float) -> _ColumnStatistics:
    sorted_hashes = np.sort(column.hashes)
    offsets = np.concatenate([[0], (sorted_hashes[1:] != sorted_hashes[:-1]).nonzero()[0] + 1, [len(sorted_hashes)]])
    hashes = sorted_hashes[offsets[:-1]]
    value_row_counts = (offsets[1:] - offsets[:-1]).astype(float)
    if weights is not None:
        value_row_counts = sum_by_index(hashes.searchsorted(column.hashes), weights)
    probabilities = value_row_counts / row_count
    is_discrete = column.kind == "category" or len(value_row_counts) <= _MAX_DISCRETE_VALUE_COUNT
    if column.values is not None and (column.kind == "tokens" or not is_discrete):
        values = column.values[column.hashes.argsort()[offsets[:-1]]]
        if column.kind == "tokens":
            probabilities = np.minimum(probabilities, values)
        else:
            is_point_mass = value_row_counts > _compute_max_group_size(value_row_counts)
            probabilities = probabilities * np.where(is_point_mass, 1, _compute_occupancy(values))
    return _ColumnStatistics(hashes, value_row_counts, probabilities, is_discrete)


def _compute_occupancy(values: Floats) -> Floats:
    """Return the local density at each of the distinct `values`, as the fraction of possible values that occur.

    The smallest gap is taken as the resolution, so consecutive integers have an occupancy of 1.
    """
    sort_order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    halved_values = values[sort_order] / 2  # Their differences cannot overflow.
    occupancy = np.ones(len(values))
    occupancy[sort_order] = np.diff(halved_values).min() / np.maximum(np.gradient(halved_values), np.finfo(float).tiny)
    return occupancy


def _compute_max_group_size(group_sizes: Floats) -> float:
    """Return the size above which a group is a point mass, such as the rows that are all 0 or missing.

    It is the larger of √rows and twice the fifth largest of `group_sizes`, since oversampling makes many large
    groups. It is at most a tenth of the rows, which is half of a cross-validation fold, but at least 5.
    """
    row_count = float(group_sizes.sum())
    fifth_largest_size = float(np.sort(group_sizes)[-5:][0])
    return max(5, min(row_count / 10, max(math.sqrt(row_count), 2 * fifth_largest_size)))


def _merge_groups(matches: Sequence[_KeyGrouping]) -> Integers:
    """Return the first row of each row's connected component, over the groups of all `matches`.

    Rows in a component larger than `_compute_max_group_size` are grouped by `matches[0]` only.
    """
    row_indices = np.arange(len(matches[0].hashes))
    first_row_indices_by_match = [
        np.where(match.is_duplicate, match.first_row_indices, row_indices) for match in matches
    ]
    component_ids = first_row_indices_by_match[0]
    previous_component_ids = None
    while previous_component_ids is None or (component_ids != previous_component_ids).any():
        previous_component_ids = component_ids
        for first_row_indices in first_row_indices_by_match:
            min_component_ids = row_indices.copy()
            np.minimum.at(min_component_ids, first_row_indices, component_ids)
            component_ids = component_ids[min_component_ids[first_row_indices]]
    component_sizes = sum_by_index(component_ids)
    is_oversized = component_sizes[component_ids] > _compute_max_group_size(component_sizes)
    return np.where(is_oversized, first_row_indices_by_match[0], component_ids)
