"""Training of a linear perceptron on rows in memory, or on blocks that are loaded one at a time."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from rosenblatt.core.arrays import Floats, Integers, LabeledBlock, Mask
from rosenblatt.core.classifiers import LinearModel
from rosenblatt.core.input_checks import (
    check_finite,
    check_model_size,
    make_no_rows_error,
    make_overflow_error,
    translate_memory_error,
)
from rosenblatt.perceptron.batch import LARGE_BATCH_ROW_COUNT, PerceptronBatch
from rosenblatt.perceptron.epochs import FitProgressCallback, PerceptronFit, apply_temperature_scaling, run_epochs
from rosenblatt.perceptron.jit.penalty import LazyPenalty, create_penalty, flush_penalty
from rosenblatt.perceptron.jit.rows import as_jit_matrix
from rosenblatt.perceptron.jit.update import (
    LOSS_COLUMN,
    JitDataset,
    ThreadWorkspace,
    create_workspace,
    train_epochs,
)
from rosenblatt.perceptron.jit.weights import create_weight_state, pack_weight_state
from rosenblatt.perceptron.scaling import RunningScaler
from rosenblatt.perceptron.settings import PerceptronConfig, count_outputs, count_threads
from rosenblatt.perceptron.step_sizes import (
    LinearSchedule,
    compute_initial_bias,
    compute_linear_update_parameters,
)


def fit_linear(
    blocks: Sequence[LabeledBlock],
    n_classes: int,
    config: PerceptronConfig,
    *,
    class_weights: Floats | None = None,
    initial_model: LinearModel | None = None,
    unscaled_mask: Mask | None = None,
    progress: FitProgressCallback | None = None,
) -> PerceptronFit[LinearModel]:
    """Train a perceptron on blocks of `(X, class_indices)` or `(X, class_indices, sample_weights)`.

    X is a dense or CSR float matrix. One block is in memory at a time and rows are shuffled only within it, so rows
    should be assigned to blocks at random.

    `initial_model` is a warm start. `unscaled_mask` marks columns that together have unit norm in each row, such as
    TF-IDF features. If it is None, all columns are left unscaled when the rows appear to have unit norm.

    >>> X = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
    >>> nand = fit_linear([(X, np.array([1, 1, 1, 0]))], 2, PerceptronConfig())
    >>> nand.model.compute_scores(X).ravel() > 0
    array([ True,  True,  True, False])
    """
    class_weights = np.ones(max(2, n_classes)) if class_weights is None else class_weights
    with translate_memory_error():
        trainer = _LinearTrainer(blocks, class_weights, config, initial_model, unscaled_mask)
        fit = run_epochs(trainer, trainer.scaler.config, progress)
        if config.requires_moments and trainer.learner.state.weights.dtype == np.float32:
            fit = replace(fit, is_float32=True)
        # After a warm start, these rows may be too few to represent all the training data.
        return apply_temperature_scaling(fit, trainer) if initial_model is None else fit


class _LinearTrainer:
    """A `PerceptronTrainer` for a sequence of blocks. It releases each block before loading the next."""

    def __init__(
        self,
        blocks: Sequence[LabeledBlock],
        class_weights: Floats,
        config: PerceptronConfig,
        initial_model: LinearModel | None,
        unscaled_mask: Mask | None,
    ) -> None:
        self.blocks = blocks
        self.config = config
        self.class_weights = class_weights
        self.rng = np.random.default_rng(config.seed) if len(blocks) > 1 else None
        self.cached_batch = PerceptronBatch(blocks[0], config) if len(blocks) == 1 else None

        learner = None
        class_counts = np.zeros(len(class_weights))
        class_totals = np.zeros(len(class_weights))
        for batch in self._iter_batches():
            if learner is None:
                learner = LinearLearner(batch.X.shape[1], class_weights, config, unscaled_mask)
            learner.scaler.accumulate(batch, class_weights)
            if config.is_log_loss:
                class_counts += batch.count_class_rows(len(class_weights))
                class_totals += batch.sum_class_weights(class_weights)
            del batch
        if learner is None or not learner.scaler.row_count:
            raise make_no_rows_error()

        self.schedule = LinearSchedule(learner.scaler, class_counts, is_warm_start=initial_model is not None)
        learner.rescale()
        learner.initialize_weights(initial_model or class_totals)
        self.learner = learner
        self.scaler = learner.scaler
        self.get_model = learner.get_model

    def _iter_batches(self) -> Iterator[PerceptronBatch]:
        block_order = list(range(len(self.blocks)))
        if self.rng and self.config.shuffle:
            self.rng.shuffle(block_order)
        for block_index in block_order:
            yield self.cached_batch or PerceptronBatch(self.blocks[block_index], self.config)

    def map[Result](self, function: Callable[[PerceptronBatch], Result]) -> Iterable[Result]:
        return map(function, self._iter_batches())

    def train(self, max_epochs: int, report_row_count: Callable[[int], None]) -> Floats:
        learner = self.learner
        # An epoch over few rows takes less time than the call to compiled code, so one call runs several.
        epoch_count = min(max_epochs, learner.count_epochs_per_call(self.cached_batch)) if self.cached_batch else 1
        if self.schedule.needs_noise_estimate:
            epoch_count = 1

        def train_batch(batch: PerceptronBatch) -> Floats:
            return learner.train(batch, batch.generate_visit_orders(learner.step_count, epoch_count), report_row_count)

        epoch_stats: Floats = reduce(np.add, self.map(train_batch))
        if self.schedule.needs_noise_estimate:
            noise_ratio, margin = self.schedule.estimate_noise_and_margin(epoch_stats)
            learner.set_step_sizes(noise_ratio, margin)
        return epoch_stats


class LinearLearner:
    """A linear perceptron in training. Call `scaler.accumulate`, `rescale`, `initialize_weights`, then `train`."""

    def __init__(
        self, n_features: int, class_weights: Floats, config: PerceptronConfig, unscaled_mask: Mask | None = None
    ) -> None:
        output_count = count_outputs(len(class_weights))
        is_averaged = config.keep == "average"
        check_model_size(
            output_count, n_features, copy_count=(5 if is_averaged else 4) + (2 if config.is_penalized else 0)
        )
        self.n_features = n_features
        self.class_weights = class_weights
        self.config = config
        self.scaler = RunningScaler(n_features, config, unscaled_mask)
        scaling = self.scaler.scaling if config.requires_moments else None
        self.state = create_weight_state(output_count, n_features, averaged=is_averaged, scaling=scaling)
        self.update_parameters, _ = compute_linear_update_parameters(self.scaler, output_count)
        self.step_count = 0  # Rows visited so far.
        self.is_streaming = False  # Whether the scaling keeps changing, as in `partial_fit`.
        # The (dtype, is_sparse) that `state` is packed for.
        self._storage: tuple[np.dtype[Any], bool] | None = None
        self._workspaces: list[ThreadWorkspace] = []
        self._penalty: LazyPenalty | None = None

    def rescale(self, noise_ratio: float = 1.0) -> None:
        """Recompute the scaling and the step sizes from the rows accumulated in `scaler`."""
        self.scaler.finalize()
        weights, bias, weight_sums, bias_sums, scaling = self.state
        if scaling:
            center, factor, centered_columns = self.scaler.scaling
            # Adjust the biases for the changed centers, so that scores stay the same.
            if self.step_count:
                changed_columns = np.flatnonzero(center != scaling.center)
                center_shift = center[changed_columns] - scaling.center[changed_columns]
                bias += weights[:, changed_columns] @ center_shift
                bias_sums[: len(weight_sums)] += weight_sums[:, changed_columns] @ center_shift
            scaling.center[:] = center
            scaling.factor[:] = factor
            self.state = self.state._replace(scaling=scaling._replace(centered_columns=centered_columns))
        self.set_step_sizes(noise_ratio)

    def set_step_sizes(self, noise_ratio: float, margin: float = 0.0) -> None:
        """Set the step sizes, given the results of `estimate_noise_ratio` and `choose_softmax_margin`."""
        self.update_parameters, rate_multiplier = compute_linear_update_parameters(
            self.scaler, len(self.state.bias), noise_ratio, margin
        )
        self._penalty = None
        if self.state.scaling and self.scaler.unscaled_squared_norm:
            # The compiled loop has one learning rate, and applies a column's factor twice.
            self.state.scaling.factor[: self.n_features][self.scaler.unscaled_mask] = math.sqrt(rate_multiplier)

    def initialize_weights(self, source: LinearModel | Floats) -> None:
        """Initialize from `source`: either each class's total weight, or a model, which also resets the average."""
        weights, bias, weight_sums, bias_sums, _ = self.state
        if isinstance(source, LinearModel):
            weights[:, : self.n_features] = source.weights
            bias[:] = source.bias + self._compute_center_scores(source.weights)
            weight_sums[:] = 0
            bias_sums[:] = 0
        else:
            bias[:] = compute_initial_bias(source, self.scaler)

    def count_epochs_per_call(self, batch: PerceptronBatch) -> int:
        """Return the maximum number of epochs for one call of `train`.

        With several threads it is 1, since no single thread can detect an epoch without updates.
        """
        self._prepare_for_batch(batch)
        max_row_count = (
            min(LARGE_BATCH_ROW_COUNT, self._get_chunk_row_count(batch)) if len(self._workspaces) == 1 else 0
        )
        return max(1, max_row_count // len(batch.training_indices))

    def _get_chunk_row_count(self, batch: PerceptronBatch) -> int:
        return batch.get_chunk_row_count(len(self.state.bias) * (16 if self.config.is_penalized else 1))

    def train(
        self, batch: PerceptronBatch, visit_orders: Integers, report_row_count: Callable[[int], None] | None = None
    ) -> Floats:
        """Run an epoch per row of `visit_orders`, and return a row of (updates, mistakes, loss) for each.

        Training stops after an epoch without updates. `report_row_count` is called with the row count of each completed
        chunk.
        """
        self._prepare_for_batch(batch)
        penalty = self._penalty
        parameters = self.update_parameters
        # Compensate for the decay that follows each update, which should not apply to that update.
        if penalty:
            parameters = parameters._replace(learning_rate=parameters.learning_rate / penalty.l2_decay)
        prefetch_distance = 2 + min(30, 512 // batch.entries_per_row)
        dataset = JitDataset(
            as_jit_matrix(batch.X), batch.class_indices, batch.sample_weights, self.class_weights, prefetch_distance
        )
        joint_mode = self.config.get_joint_mode(len(self.state.bias))
        epoch_stats = np.zeros((len(visit_orders), 3))
        chunk_row_count = self._get_chunk_row_count(batch)
        for start in range(0, visit_orders.shape[1], chunk_row_count):
            chunk = visit_orders[:, start : start + chunk_row_count]
            train_chunk = partial(train_epochs, dataset, chunk, self.state, parameters, joint_mode, penalty)
            if len(self._workspaces) == 1:
                epoch_count = train_chunk(self._workspaces[0], self.step_count, epoch_stats)
                epoch_stats = epoch_stats[:epoch_count]
            else:
                epoch_stats += self._train_in_threads(train_chunk)
            if not math.isfinite(epoch_stats[-1, LOSS_COLUMN]):
                check_finite(batch.X)
                raise make_overflow_error()
            self.step_count += chunk.shape[1] * len(epoch_stats)
            if report_row_count:
                report_row_count(chunk.shape[1] * len(epoch_stats))
        if penalty:
            flush_penalty(self.state, penalty, self.step_count)
            if penalty.loss_terms.size:
                epoch_stats[-1, LOSS_COLUMN] += penalty.loss_terms[2] / self.update_parameters.learning_rate
                penalty.loss_terms[2] = 0
        return epoch_stats

    def _train_in_threads(self, train_chunk: Callable[[ThreadWorkspace, int, Floats], int]) -> Floats:
        thread_count = len(self._workspaces)
        thread_stats = np.zeros((thread_count, 1, 3))
        with ThreadPoolExecutor(thread_count) as pool:
            list(pool.map(train_chunk, self._workspaces, [self.step_count] * thread_count, thread_stats))
        return np.asarray(thread_stats.sum(axis=0))

    def _prepare_for_batch(self, batch: PerceptronBatch) -> None:
        """Pack the weights for the storage of `batch`, divide the outputs among threads, and create the penalty."""
        config = self.config
        output_count = len(self.state.bias)
        if self._storage != (batch.X.dtype, batch.is_sparse):
            dtype = batch.X.dtype if self._can_use_float32(batch) else np.float64
            self.state = pack_weight_state(self.state, dtype, batch.is_sparse)
            # With sparse rows the outputs share cache lines, so threads would suffer false sharing.
            is_single_threaded = batch.is_sparse or config.multiclass == "joint"
            thread_count = 1 if is_single_threaded else count_threads(config.n_jobs)
            output_bounds = sorted(
                {output_count * thread_index // thread_count for thread_index in range(thread_count + 1)}
            )
            self._workspaces = [create_workspace(*output_range, dtype) for output_range in pairwise(output_bounds)]
            self._storage = (batch.X.dtype, batch.is_sparse)
            self._penalty = None
        if config.is_penalized and not self._penalty:
            # scikit-learn's `tol` monitors the loss plus the penalty. That reads every weight after each update,
            # which is too slow for wide sparse rows.
            tracks_loss = config.tol is not None and output_count == 1 and not config.requires_moments
            tracks_loss &= not batch.is_sparse or self.n_features <= 1024
            penalty_strength = self.update_parameters.learning_rate * config.alpha
            self._penalty = create_penalty(
                self.state, penalty_strength, config.effective_l1_ratio, self.step_count, tracks_loss=tracks_loss
            )

    def _can_use_float32(self, batch: PerceptronBatch) -> bool:
        """Return whether float32 rows may be trained with float32 weights.

        With scaling, the model must be large enough that reading its weights dominates the training time, and the
        scaling and the learning rate must fit the range and precision of float32.
        """
        if self.state.scaling is None:
            return True
        if self.is_streaming or batch.is_sparse or self.state.weights.size < 4096:
            return False
        center, factor, _ = self.state.scaling
        magnitudes = np.append(factor, self.update_parameters.learning_rate)
        is_in_range = magnitudes.min() > 1e-20 and magnitudes.max() < 1e20
        return bool(is_in_range and (abs(center * factor) < 100).all())

    def get_model(self, *, last: bool = False, idle_step_count: int = 0) -> LinearModel:
        """Return the model for unscaled features. See `PerceptronTrainer.get_model`."""
        weights, bias = self.state.compute_average(self.n_features, 0 if last else self.step_count + idle_step_count)
        if self.config.is_penalized and self.config.effective_l1_ratio:
            # An averaged weight is almost never zero, and the purpose of L1 is sparsity.
            weights[self.state.weights[:, : self.n_features] == 0] = 0
        bias -= self._compute_center_scores(weights)
        if not (np.isfinite(weights).all() and np.isfinite(bias).all()):
            raise make_overflow_error()
        return LinearModel(weights, bias)

    def _compute_center_scores(self, weights: Floats) -> Floats:
        """Return `weights` · center for each output."""
        if self.state.scaling is None:
            return np.zeros(len(weights))
        center, _, centered_columns = self.state.scaling
        return np.asarray((weights[:, centered_columns] * center[centered_columns]).sum(axis=1), np.float64)
