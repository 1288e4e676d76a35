"""Distributed training of a linear perceptron on partitions that stay on the workers of a Dask cluster.

This is iterative parameter mixing (McDonald, Hall and Mann, 2010): in each round every partition trains from the
shared weights, and the results are averaged. Plain mixing converges to a poor model when partitions have different
class distributions, so it has three additions, none of which transfers rows:

- each partition tracks its drift from the mixed weights, and subtracts it;
- the more the partitions differ, the smaller their steps and the more rounds per epoch;
- Nesterov momentum on the shared weights compensates for the smaller steps.

In this module, weight arrays have the bias as their last column.
"""

import copy
import math
import operator
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np
from dask import annotate, compute, delayed, persist
from dask.delayed import Delayed
from distributed import futures_of

from rosenblatt.core.arrays import Floats, LabeledBlock, Mask
from rosenblatt.core.blocks import add_results, reduce_delayed
from rosenblatt.core.classifiers import LinearModel
from rosenblatt.core.input_checks import make_no_rows_error
from rosenblatt.errors import DataError
from rosenblatt.perceptron.batch import PerceptronBatch, shuffle_visit_orders
from rosenblatt.perceptron.epochs import FitProgressCallback, PerceptronFit, run_epochs
from rosenblatt.perceptron.linear import LinearLearner
from rosenblatt.perceptron.scaling import RunningScaler
from rosenblatt.perceptron.settings import PerceptronConfig

_MIN_ROUND_COUNT = 30
_MAX_ROUND_COUNT = 1000
_MAX_DISJOINT_STEP_TOTAL = 10  # Full steps per round, for partitions that have no class in common.
_DRIFT_CORRECTION_COUNT = 4  # The drift is subtracted in this many increments per round.


def fit_partitions(
    blocks: Sequence[Delayed],
    n_classes: int,
    config: PerceptronConfig,
    *,
    class_weights: Floats | None = None,
    initial_model: LinearModel | None = None,
    unscaled_mask: Mask | None = None,
    progress: FitProgressCallback | None = None,
) -> PerceptronFit[LinearModel]:
    """Train like `fit_linear`, on Dask delayed blocks, without temperature scaling."""
    class_weights = np.ones(max(2, n_classes)) if class_weights is None else class_weights
    trainer = _MixingTrainer(blocks, class_weights, config, initial_model, unscaled_mask)
    return run_epochs(trainer, trainer.config, progress)


@dataclass(frozen=True)
class _RoundSchedule:
    row_count: int
    rounds_per_epoch: int
    step_total: float | None  # The sum of a partition's step sizes in a round. None selects plain mixing.


class _MixingState(NamedTuple):
    """The state that all partitions share after `round_count` rounds."""

    round_count: int
    mixed_weights: Floats
    next_weights: Floats  # The next round's initial weights, with momentum.
    mean_weights: Floats


class _PartitionState(NamedTuple):
    """A partition's state after a round, which stays on that partition's worker."""

    weights: Floats
    drift: Floats
    row_fraction: float  # The partition's fraction of all rows.
    epoch_stats: Floats


class _MixingTrainer:
    """A `PerceptronTrainer` for Dask partitions. It builds the task graph from the functions below."""

    def __init__(
        self,
        blocks: Sequence[Delayed],
        class_weights: Floats,
        config: PerceptronConfig,
        initial_model: LinearModel | None,
        unscaled_mask: Mask | None,
    ) -> None:
        batches = persist(*(delayed(_prepare_batch)(block, config) for block in blocks))
        summaries = compute(*(delayed(_summarize_batch)(batch, class_weights) for batch in batches))
        nonempty_partitions = [
            (batch, feature_count, class_counts, class_totals)
            for batch, (feature_count, class_counts, class_totals) in zip(batches, summaries, strict=True)
            if class_counts.any()
        ]
        if not nonempty_partitions:
            raise make_no_rows_error()
        self.batches, feature_counts, class_counts, class_totals = zip(*nonempty_partitions, strict=True)
        if len(set(feature_counts)) > 1:
            raise DataError(f"The partitions have from {min(feature_counts)} to {max(feature_counts)} columns.")
        self.class_weights = class_weights
        self.config, self.schedule = _choose_schedule(config, np.array(class_counts))
        # Averaging is over rounds, so a partition keeps only its last weights.
        worker_config = replace(config, keep="last", n_jobs=None)
        self.learner = learner = LinearLearner(feature_counts[0], class_weights, worker_config, unscaled_mask)
        scalers = self._create_partition_tasks(_fit_scaler, class_weights, unscaled_mask)
        self.scaler = reduce_delayed(RunningScaler.merge, scalers).compute(optimize_graph=False)
        learner.scaler = self.scaler
        learner.rescale()
        learner.initialize_weights(initial_model or np.sum(class_totals, axis=0))
        weights = np.column_stack([learner.state.weights, learner.state.bias]).astype(np.float64, copy=False)
        self.mixing_state = _send_to_cluster(_MixingState(0, weights, weights, weights))
        self.learner_template = _send_to_cluster(copy.deepcopy(learner))
        self.partition_states: Sequence[Delayed | None] = [None] * len(self.batches)

    def _create_partition_tasks(
        self,
        function: Callable[..., object],
        *shared_arguments: object,
        partition_arguments: Sequence[object] | None = None,
    ) -> list[Delayed]:
        """Return a task per partition, with a preference for the worker that stores it.

        Task i calls `function(batch, *shared_arguments)`, followed by `partition_arguments[i]` if those are given.
        """
        tasks = []
        for partition_index, (batch, workers) in enumerate(zip(self.batches, self._locate_partitions(), strict=True)):
            arguments = (
                shared_arguments
                if partition_arguments is None
                else (*shared_arguments, partition_arguments[partition_index])
            )
            with annotate(workers=workers, allow_other_workers=True) if workers else nullcontext():
                tasks.append(delayed(function)(batch, *arguments))
        return tasks

    def _locate_partitions(self) -> list[list[str]]:
        futures = [futures_of(batch) for batch in self.batches]
        if not futures[0]:  # Without a cluster, Dask's local scheduler runs the tasks.
            return [[] for _ in futures]
        workers_by_key = futures[0][0].client.who_has([future for [future] in futures])
        return [list(workers_by_key[future.key]) for [future] in futures]

    def map[Result](self, function: Callable[[PerceptronBatch], Result]) -> Iterable[Result]:
        tasks = self._create_partition_tasks(_apply_function, _send_to_cluster(function))
        return list(compute(*tasks, optimize_graph=False))

    def train(self, max_epochs: int, report_row_count: Callable[[int], None]) -> Floats:
        # Submit several rounds at once, so that the workers rarely wait for this process.
        schedule = self.schedule
        rounds_per_graph = max(1, 64 // len(self.batches))
        row_count = schedule.row_count
        round_count = schedule.rounds_per_epoch
        epoch_stats = np.zeros((1, 3))
        for first_round_index in range(0, round_count, rounds_per_graph):
            mixing_state = self.mixing_state
            partition_states = self.partition_states
            round_stats = []
            stop_round_index = min(round_count, first_round_index + rounds_per_graph)
            for _ in range(first_round_index, stop_round_index):
                partition_states = self._create_partition_tasks(
                    _train_partition,
                    self.learner_template,
                    schedule,
                    mixing_state,
                    partition_arguments=partition_states,
                )
                contributions = [delayed(_compute_contribution)(state) for state in partition_states]
                contribution_sum = reduce_delayed(add_results, contributions)
                mixing_state = delayed(_update_mixing_state)(mixing_state, contribution_sum, schedule)
                round_stats.append(contribution_sum[1])
            total_stats = delayed(reduce)(operator.add, round_stats)
            self.mixing_state, total_stats, *self.partition_states = persist(
                mixing_state, total_stats, *partition_states, optimize_graph=False
            )
            epoch_stats += total_stats.compute()
            report_row_count(row_count * stop_round_index // round_count - row_count * first_round_index // round_count)
        return epoch_stats

    def get_model(self, *, last: bool = False, idle_step_count: int = 0) -> LinearModel:
        is_averaged = self.config.keep == "average" and not last
        weights = (self.mixing_state.mean_weights if is_averaged else self.mixing_state.mixed_weights).compute()
        self.learner.state.weights[:] = weights[:, :-1]
        self.learner.state.bias[:] = weights[:, -1]
        return self.learner.get_model()


def _send_to_cluster(value: object) -> Delayed:
    """Send `value` to the cluster once, in a form that the scheduler can resupply if a worker fails."""
    with warnings.catch_warnings():
        # Dask suggests scattering large values, but scattered data is lost when a worker fails.
        warnings.filterwarnings("ignore", "Sending large graph")
        return delayed(value, traverse=False).persist()


def _choose_schedule(config: PerceptronConfig, class_counts: Floats) -> tuple[PerceptronConfig, _RoundSchedule]:
    """Return the config and the schedule for `class_counts`, of shape (n_partitions, n_classes)."""
    row_count = int(class_counts.sum())
    if config.margin == 0:  # With a margin of 0, the step size has no effect.
        return config, _RoundSchedule(row_count, 1, step_total=None)
    partition_fractions = class_counts.sum(axis=1) / row_count
    class_fractions = class_counts.sum(axis=0) / row_count
    # `heterogeneity` is 0 if all partitions have the same class distribution, and 1 if each has one class.
    total_variation = np.abs(class_counts / row_count - np.outer(partition_fractions, class_fractions)).sum() / 2
    heterogeneity = max(1e-6, total_variation / max(1e-12, 1 - class_fractions @ class_fractions))
    max_step_total = _MAX_DISJOINT_STEP_TOTAL / heterogeneity**2
    # With momentum, R rounds of S steps equal S * R² / 8 sequential steps. Match a single-machine fit.
    epoch_count = min(config.get_max_epochs(row_count), PerceptronConfig().get_max_epochs(row_count))
    visit_count = epoch_count * row_count
    round_count = min(_MAX_ROUND_COUNT, max(_MIN_ROUND_COUNT, math.sqrt(8 * visit_count / max_step_total)))
    epoch_count = min(epoch_count, _MIN_ROUND_COUNT)
    rounds_per_epoch = math.ceil(round(round_count) / epoch_count)
    if config.max_iter is None and not config.has_stopping_criterion:
        config = replace(config, max_iter=epoch_count)
    step_total = min(max_step_total, 8 * visit_count / (rounds_per_epoch * epoch_count) ** 2)
    return config, _RoundSchedule(row_count, rounds_per_epoch, float(step_total))


def _prepare_batch(block: LabeledBlock, config: PerceptronConfig) -> PerceptronBatch:
    batch = PerceptronBatch(block, config)
    # Shuffle once, so that any strided slice of the order is a random sample.
    batch.generate_visit_orders(step_count=0)
    return batch


def _summarize_batch(batch: PerceptronBatch, class_weights: Floats) -> tuple[int, Floats, Floats]:
    """Return a partition's feature count, and each class's row count and total weight."""
    class_counts = batch.count_class_rows(len(class_weights))
    return batch.X.shape[1], class_counts, batch.sum_class_weights(class_weights)


def _fit_scaler(batch: PerceptronBatch, class_weights: Floats, unscaled_mask: Mask | None) -> RunningScaler:
    scaler = RunningScaler(batch.X.shape[1], batch.config, unscaled_mask)
    scaler.accumulate(batch, class_weights)
    return scaler


def _apply_function[Result](batch: PerceptronBatch, function: Callable[[PerceptronBatch], Result]) -> Result:
    return function(batch)


def _train_partition(
    batch: PerceptronBatch,
    learner_template: LinearLearner,
    schedule: _RoundSchedule,
    mixing_state: _MixingState,
    previous_state: _PartitionState | None,
) -> _PartitionState:
    """Train one round on a partition. The arguments are not modified, so Dask can retry the task."""
    learner = copy.copy(learner_template)
    initial_weights = mixing_state.next_weights
    parameters = learner_template.update_parameters
    row_count = len(batch.training_indices)
    learner.step_count = mixing_state.round_count * schedule.row_count
    drift = np.zeros_like(initial_weights)
    learner.state = learner.state._replace(weights=initial_weights[:, :-1], bias=initial_weights[:, -1].copy())
    if schedule.step_total is not None:
        rate_factor = schedule.step_total * schedule.rounds_per_epoch / row_count
        learner.update_parameters = parameters._replace(
            learning_rate=parameters.learning_rate * rate_factor,
            bias_learning_rate=parameters.bias_learning_rate * rate_factor,
        )
        if previous_state:
            drift = previous_state.drift + previous_state.weights - mixing_state.mixed_weights

    round_in_epoch = mixing_state.round_count % schedule.rounds_per_epoch
    order = batch.visit_order[None, round_in_epoch :: schedule.rounds_per_epoch].copy()
    shuffle_visit_orders(order, batch.config, learner.step_count)
    epoch_stats = np.zeros((1, 3))
    drift_correction = drift / _DRIFT_CORRECTION_COUNT
    for chunk in np.array_split(order, _DRIFT_CORRECTION_COUNT, axis=1):
        epoch_stats += learner.train(batch, chunk)
        learner.state.weights[:] -= drift_correction[:, :-1]
        learner.state.bias[:] -= drift_correction[:, -1]
    weights = np.column_stack([learner.state.weights, learner.state.bias]).astype(np.float64, copy=False)
    return _PartitionState(weights, drift, row_count / schedule.row_count, epoch_stats)


def _compute_contribution(state: _PartitionState) -> list[Floats]:
    """Return a partition's weights times its fraction of the rows, and its epoch statistics."""
    return [state.weights * state.row_fraction, state.epoch_stats]


def _update_mixing_state(previous_state: _MixingState, total: list[Floats], schedule: _RoundSchedule) -> _MixingState:
    round_count = previous_state.round_count + 1
    mixed_weights = total[0]
    momentum = 0 if schedule.step_total is None else (round_count - 1) / (round_count + 2)
    # Round r has a weight proportional to r² in the mean, since later rounds represent more steps.
    averaging_weight = 6 * round_count / ((round_count + 1) * (2 * round_count + 1))
    next_weights = mixed_weights + momentum * (mixed_weights - previous_state.mixed_weights)
    mean_weights = previous_state.mean_weights + averaging_weight * (mixed_weights - previous_state.mean_weights)
    return _MixingState(round_count, mixed_weights, next_weights, mean_weights)
