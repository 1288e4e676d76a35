"""Blocks of parsed, labelled rows, and their training and validation splits."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rosenblatt.core.arrays import Floats, Integers, Mask, find_first_occurrences
from rosenblatt.core.folds import assign_folds
from rosenblatt.core.privacy import Hashes
from rosenblatt.data.features.values import CategoricalColumn, ColumnBatch, sample_row_indices
from rosenblatt.data.schema.columns import replace_sentinels_with_nan

FOLD_COUNT = 5


@dataclass(frozen=True)
class ExampleBlock:
    """Parsed, labelled rows. Each field has one entry for each row."""

    values: ColumnBatch
    class_indices: Integers
    line_numbers: NDArray[np.int64]
    row_indices: NDArray[np.int64]  # in the entire table, from 0
    location_prefixes: CategoricalColumn  # the text before a line number, such as "line" or "part-2.csv, line"
    sample_weights: Floats | None = None
    group_ids: Hashes | None = None  # equal for the rows of one group
    duplicate_ids: Hashes | None = None  # equal for the duplicates of one row
    # Shape (n_rows, 2): the fold of the row's group, and the fold of its duplicates.
    fold_indices: Integers = field(default_factory=lambda: np.empty((0, 2), int))

    def __len__(self) -> int:
        return len(self.class_indices)

    def select_rows(self, selection: Mask | NDArray[np.intp]) -> ExampleBlock:
        arrays = {name: array for name, array in vars(self).items() if array is not None}
        values = arrays.pop("values").select_rows(selection)
        return ExampleBlock(values, **{name: array[selection] for name, array in arrays.items()})

    def subsample_rows(self, max_row_count: int) -> ExampleBlock:
        if len(self) <= max_row_count:
            return self
        return self.select_rows(sample_row_indices(len(self), max_row_count))

    def assign_folds(self, seed: int, *, stratified: bool = True) -> ExampleBlock:
        """Return a copy with `fold_indices`. Without `stratified`, folds are hashed, so that all blocks agree."""

        def hash_to_folds(keys: Integers) -> Integers:
            return (pl.Series(keys).hash(seed) % FOLD_COUNT).to_numpy()

        group_ids = self.duplicate_ids if self.group_ids is None else self.group_ids
        if stratified:
            group_folds: Integers = assign_folds(self.class_indices, FOLD_COUNT, np.random.default_rng(seed), group_ids)
        else:
            group_folds = hash_to_folds(self.row_indices if group_ids is None else group_ids)
        if self.duplicate_ids is None:
            duplicate_folds = group_folds
        elif stratified:
            duplicate_folds = group_folds[find_first_occurrences(self.duplicate_ids)]
        else:
            duplicate_folds = hash_to_folds(self.duplicate_ids)
        return replace(self, fold_indices=np.column_stack([group_folds, duplicate_folds]).astype(np.int8))

    def split_counts_across_folds(self, seed: int) -> ExampleBlock:
        """Distribute each frequency weight multinomially over the folds, as if its row were repeated."""
        assert self.sample_weights is not None
        rng = np.random.default_rng(seed)
        fold_counts = rng.multinomial(self.sample_weights.astype(np.int64), [1 / FOLD_COUNT] * FOLD_COUNT)
        row_indices, fold_indices = np.nonzero(fold_counts)
        return replace(
            self.select_rows(row_indices),
            sample_weights=fold_counts[row_indices, fold_indices].astype(float),
            fold_indices=np.column_stack([fold_indices, fold_indices]),
        )

    def format_location(self, row_index: int) -> str:
        prefixes = self.location_prefixes
        return f"{prefixes.raw_values[prefixes.value_indices[row_index]]} {self.line_numbers[row_index]}"


@dataclass(frozen=True)
class ValidationSplit:
    """A split whose validation set is one fold, the rows from `time_cutoff` on, or their intersection.

    A row is in neither set if its weight is 0, or if its group and its duplicates are in different
    sets. Without `fold_index` and `time_column`, both sets contain all other rows.
    """

    fold_index: int | None = None
    time_column: str | None = None
    time_cutoff: float = 0.0

    def select_training_rows(self, examples: ExampleBlock) -> ExampleBlock:
        return _filter_examples(examples, self._mask_rows(examples, is_validation=False))

    def select_validation_rows(self, examples: ExampleBlock) -> ExampleBlock:
        return _filter_examples(examples, self._mask_rows(examples, is_validation=True))

    def can_split(self, examples: ExampleBlock) -> bool:
        """Return whether both the training set and the validation set of `examples` are non-empty."""
        return all(self._mask_rows(examples, is_validation=is_validation).any() for is_validation in (True, False))

    def _mask_rows(self, examples: ExampleBlock, *, is_validation: bool) -> Mask:
        mask = np.ones(len(examples), bool) if examples.sample_weights is None else examples.sample_weights > 0
        if self.fold_index is not None:
            for fold_indices in examples.fold_indices.T:
                mask &= (fold_indices == self.fold_index) == is_validation
        if self.time_column is not None:
            mask &= (examples.values.columns[self.time_column] >= self.time_cutoff) == is_validation
        return mask


ALL_ROWS_SPLIT = ValidationSplit()


def _filter_examples(examples: ExampleBlock, mask: Mask) -> ExampleBlock:
    return examples if mask.all() else examples.select_rows(np.flatnonzero(mask))


def find_time_cutoff(times: Floats) -> float | None:
    """Return the time at which approximately the latest fifth of the rows begins, or None if all times are equal."""
    distinct_times, counts = np.unique(times[np.isfinite(replace_sentinels_with_nan(times))], return_counts=True)
    if len(distinct_times) < 2:
        return None
    tail_counts = counts.sum() - np.cumsum(counts[:-1])
    return float(distinct_times[1 + np.abs(tail_counts - counts.sum() / FOLD_COUNT).argmin()])


def compute_group_ids(column: CategoricalColumn | Floats, row_indices: NDArray[np.int64]) -> Hashes:
    """Hash the keys in `column`, consistently across blocks. A row with a missing key is a singleton group."""
    if isinstance(column, CategoricalColumn):
        keys = pl.Series(column.keys, dtype=pl.String).replace("", None).gather(column.value_indices)
    else:
        keys = pl.Series(column, nan_to_null=True)
    return np.where(keys.is_null(), pl.Series(row_indices).hash(), keys.hash())
