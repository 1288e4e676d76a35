"""A batch of labeled rows in memory, and the order in which each epoch visits them."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from rosenblatt.core.arrays import Floats, Integers, LabeledBlock, Matrix
from rosenblatt.core.classifiers import DecisionModel, is_misclassified
from rosenblatt.core.folds import assign_folds
from rosenblatt.core.input_checks import check_finite
from rosenblatt.errors import DataError
from rosenblatt.perceptron.jit.compiler import compile_without_refcounts
from rosenblatt.perceptron.jit.rows import JitMatrix, as_jit_matrix, as_readonly, get_row
from rosenblatt.perceptron.jit.simd import get_pointer
from rosenblatt.perceptron.jit.update import generate_random_bits
from rosenblatt.perceptron.settings import PerceptronConfig

LARGE_BATCH_ROW_COUNT = 2**15  # From this size, an epoch is slow enough to justify approximations.
_MAX_ROW_COUNT = 2**31 - 1  # Row indices are int32.
# Block shuffling permutes runs of consecutive rows, and interleaves several runs. The run length is prime, so that
# runs do not align with periodic labels.
_RUN_LENGTH = 61
_INTERLEAVED_RUN_COUNT = 8
_EMPTY_WEIGHTS = as_readonly(np.empty(0))


class PerceptronBatch:
    """Rows, class indices and sample weights, in the layout that the compiled loop requires.

    `training_indices` excludes rows with zero weight and those in `validation_indices`.
    """

    def __init__(self, block: LabeledBlock, config: PerceptronConfig) -> None:
        X, class_indices = block[:2]
        sample_weights = block[2] if len(block) == 3 else None
        row_count = X.shape[0]
        if row_count > _MAX_ROW_COUNT:
            raise DataError(f"X has {row_count:,} rows. For more than {_MAX_ROW_COUNT:,}, use partial_fit.")
        self.X = _prepare_matrix(X, config)
        self.config = config
        self.is_sparse = not isinstance(X, np.ndarray)
        self.entries_per_row = X.size // max(1, row_count) + 1
        self.class_indices = as_readonly(class_indices, np.int32)
        self.sample_weights = _EMPTY_WEIGHTS if sample_weights is None else as_readonly(sample_weights, np.float64)
        self.training_indices: Integers = np.arange(row_count, dtype=np.int32)
        if sample_weights is not None:
            self.training_indices = self.training_indices[self.sample_weights > 0]
        self.validation_indices: Integers = self.training_indices[:0]
        if config.early_stopping:
            self._split_validation_rows()
        if len(self.training_indices) < row_count:
            check_finite(self.X)  # The training loop detects NaN only in the rows that it visits.
        self.visit_order: Integers = self.training_indices.copy()

    def __sizeof__(self) -> int:  # Dask uses this to decide what to transfer and when to spill.
        bytes_per_entry = self.X.dtype.itemsize + (4 if self.is_sparse else 0)
        return int(self.X.size * bytes_per_entry + 12 * len(self.class_indices))

    def _split_validation_rows(self) -> None:
        """Move `validation_fraction` of each class to `validation_indices`, leaving each class a training row."""
        class_indices = self.class_indices[self.training_indices]
        rng = np.random.default_rng(self.config.seed)
        # With one fold per row, evenly spaced folds form a stratified sample of any fraction.
        fold_indices = assign_folds(class_indices, len(class_indices), rng)
        validation_fraction = self.config.validation_fraction
        is_validation = (fold_indices + 1) * validation_fraction // 1 > fold_indices * validation_fraction // 1
        is_validation &= (np.bincount(class_indices, ~is_validation) > 0)[class_indices]
        self.training_indices, self.validation_indices = (
            self.training_indices[~is_validation],
            self.training_indices[is_validation],
        )

    def get_chunk_row_count(self, output_count: int = 1) -> int:
        """Return the maximum rows per call to compiled code, which Ctrl-C cannot interrupt."""
        return max(1, 2**25 // (output_count * (self.entries_per_row + 32)))

    def generate_visit_orders(self, step_count: int, epoch_count: int = 1) -> Integers:
        """Return the row order of each epoch after `step_count` visits, with shape (epoch_count, n_training_rows).

        With `LARGE_BATCH_ROW_COUNT` rows or more, `epoch_count` must be 1.
        """
        if len(self.training_indices) >= LARGE_BATCH_ROW_COUNT and self.config.shuffle and self.is_block_shuffled:
            self._shuffle_blocks(step_count)
            return self.visit_order[None]
        orders = self.visit_order[None] if epoch_count == 1 else self.visit_order[None].repeat(epoch_count, axis=0)
        shuffle_visit_orders(orders, self.config, step_count)
        self.visit_order = orders[-1]
        return orders

    def _shuffle_blocks(self, step_count: int) -> None:
        group_count, remainder = divmod(len(self.training_indices), _RUN_LENGTH * _INTERLEAVED_RUN_COUNT)
        run_indices = np.arange(group_count * _INTERLEAVED_RUN_COUNT, dtype=np.int32)
        shuffle_visit_orders(run_indices[None], self.config, step_count)
        first_row_index = int(run_indices[0]) % (remainder + 1)
        _fill_interleaved_order(run_indices, first_row_index, self.visit_order)
        if len(self.training_indices) < len(self.class_indices):
            self.visit_order = self.training_indices[self.visit_order]

    @cached_property
    def is_block_shuffled(self) -> bool:
        """Whether to shuffle runs of consecutive rows, which are several times faster to read from memory.

        That is as good as a full shuffle unless adjacent rows tend to have the same class.
        """
        class_indices = self._training_class_indices
        class_fractions = self._class_counts / len(self.training_indices)
        change_rate = np.count_nonzero(class_indices[1:] != class_indices[:-1]) / len(class_indices)
        return bool(change_rate > 0.98 * (1 - class_fractions @ class_fractions))

    @property
    def _training_class_indices(self) -> Integers:
        if len(self.training_indices) == len(self.class_indices):
            return self.class_indices
        return self.class_indices[self.training_indices]

    @cached_property
    def _class_counts(self) -> Integers:
        class_counts = np.zeros(self.class_indices.max(initial=0) + 1, np.intp)
        _count_classes(self.class_indices, self.training_indices, class_counts)
        return class_counts

    def count_class_rows(self, class_count: int) -> Floats:
        """Return the number of training rows in each class."""
        class_counts = np.zeros(class_count)
        class_counts[: len(self._class_counts)] = self._class_counts
        return class_counts

    def sum_class_weights(self, class_weights: Floats) -> Floats:
        """Return each class's total sample weight, multiplied by `class_weights`."""
        if not self.sample_weights.size:
            return self.count_class_rows(len(class_weights)) * class_weights
        return (
            np.bincount(self._training_class_indices, self.sample_weights[self.training_indices], len(class_weights))
            * class_weights
        )

    def get_effective_weights(self, row_indices: Integers, class_weights: Floats) -> Floats:
        """Return the sample weight times the class weight of each of `row_indices`."""
        weights: Floats = class_weights[self.class_indices[row_indices]]
        return weights * self.sample_weights[row_indices] if self.sample_weights.size else weights

    def sample_stratified(self, size: int, class_weights: Floats) -> tuple[Integers, Floats]:
        """Return about `size` row indices, balanced among the classes, and their inverse-probability weights."""
        row_count = len(self.training_indices)
        if row_count <= size:
            return self.training_indices, self.get_effective_weights(self.training_indices, class_weights)
        rng = np.random.default_rng(self.config.seed)
        class_probabilities = np.minimum(
            1, size / np.count_nonzero(self._class_counts) / np.maximum(self._class_counts, 1)
        )
        max_probability = class_probabilities.max()
        # Uniform subsampling first leaves few rows for the per-class rejection step.
        sampled_positions = rng.choice(row_count, round(row_count * max_probability), replace=False, shuffle=False)
        candidate_indices = self.training_indices[sampled_positions]
        is_accepted = (
            rng.random(len(candidate_indices)) * max_probability
            < class_probabilities[self.class_indices[candidate_indices]]
        )
        row_indices = np.sort(candidate_indices[is_accepted])
        weights = self.get_effective_weights(row_indices, class_weights)
        return row_indices, weights / class_probabilities[self.class_indices[row_indices]]

    def iter_scores(self, model: DecisionModel, row_indices: Integers) -> Iterator[tuple[Integers, Floats]]:
        """Yield chunks of `row_indices` with their scores. Chunks start small, so that a caller can stop early."""
        if len(row_indices) == len(self.class_indices) and self.X.size < 2**16:
            yield row_indices, model.compute_scores(self.X)
            return
        start = 0
        max_chunk_size = max(16, 2**18 // (self.entries_per_row + len(self._class_counts)))
        while start < len(row_indices):
            chunk_indices = row_indices[start : start + min(256 + 3 * start, max_chunk_size)]
            yield chunk_indices, model.compute_scores(self.X[chunk_indices])
            start += len(chunk_indices)

    def compute_weighted_errors(
        self, model: DecisionModel, class_weights: Floats, *, use_validation_rows: bool
    ) -> tuple[float, float]:
        """Return the weight of the rows that `model` misclassifies, and the weight of all evaluated rows."""
        row_indices = self.validation_indices if use_validation_rows else self.training_indices
        error_weight = total_weight = 0.0
        for chunk_indices, scores in self.iter_scores(model, row_indices):
            weights = self.get_effective_weights(chunk_indices, class_weights)
            error_weight += weights[is_misclassified(scores, self.class_indices[chunk_indices])].sum()
            total_weight += weights.sum()
        return float(error_weight), float(total_weight)

    def is_classified_correctly(self, model: DecisionModel) -> bool:
        """Return whether `model` classifies every row correctly, including rows excluded from training."""
        row_count = len(self.class_indices)
        row_indices = self.training_indices if len(self.training_indices) == row_count else np.arange(row_count)
        chunks = self.iter_scores(model, row_indices)
        return not any(is_misclassified(scores, self.class_indices[indices]).any() for indices, scores in chunks)


def shuffle_visit_orders(orders: Integers, config: PerceptronConfig, step_count: int) -> None:
    """Shuffle `orders[0]` in place, and set each later row of `orders` to a shuffle of the previous row."""
    if config.shuffle and orders.shape[1] > 1:
        _shuffle_fisher_yates(orders, np.uint64((int(config.seed) * 0xD1342543DE82EF95 + step_count) % 2**64))


@compile_without_refcounts
def _shuffle_fisher_yates(orders: Integers, seed: np.uint64) -> None:
    row_count = orders.shape[1]
    for epoch_index in range(len(orders)):
        order = get_pointer(orders, epoch_index * row_count)
        for position in range(row_count if epoch_index else 0):
            order[position] = order[position - row_count]
        for position in range(row_count):
            random_bits = generate_random_bits(seed + np.uint64(epoch_index * row_count), position)
            swap_position = position + np.int64(random_bits * np.uint64(row_count - position) >> np.uint64(32))
            order[position], order[swap_position] = order[swap_position], order[position]


@compile_without_refcounts
def _fill_interleaved_order(run_indices: Integers, first_row: int, order: Integers) -> None:
    """Fill `order` with the interleaved runs `run_indices`, counted from `first_row`, and then the remaining rows."""
    order_pointer = get_pointer(order, 0)
    run_pointer = get_pointer(run_indices, 0)
    for group_start in range(0, run_indices.size, _INTERLEAVED_RUN_COUNT):
        for run_offset in range(_RUN_LENGTH):
            order_offset = group_start * _RUN_LENGTH + run_offset * _INTERLEAVED_RUN_COUNT
            for lane_index in range(_INTERLEAVED_RUN_COUNT):
                order_pointer[order_offset + lane_index] = (
                    first_row + run_pointer[group_start + lane_index] * _RUN_LENGTH + run_offset
                )
    for position in range(run_indices.size * _RUN_LENGTH, order.size):
        order_pointer[position] = (first_row + position) % order.size


@compile_without_refcounts
def _count_classes(class_indices: Integers, row_indices: Integers, counts: Integers) -> None:
    for position in range(row_indices.size):
        counts[class_indices[row_indices[position]]] += 1


def _prepare_matrix(X: Matrix, config: PerceptronConfig) -> Matrix:
    """Return `X` in C order if dense. If sparse, sum its duplicate entries when scaling requires that."""
    if isinstance(X, np.ndarray):
        return np.ascontiguousarray(X)
    if not config.requires_moments or X.has_canonical_format:
        return X
    if _has_duplicate_entries(as_jit_matrix(X), X.shape[0], np.full(X.shape[1], -1)):
        X = X.copy()
        X.sum_duplicates()
    return X


@compile_without_refcounts
def _has_duplicate_entries(X: JitMatrix, row_count: int, last_row_by_column: Integers) -> bool:
    """Return whether the sparse `X` has a duplicate entry. `last_row_by_column` must be filled with -1."""
    for i in range(row_count):
        row = get_row(X, i)
        for entry_index in range(row.size):
            if last_row_by_column[row.column_indices[entry_index]] == i:
                return True
            last_row_by_column[row.column_indices[entry_index]] = i
    return False
