"""The epoch loop of linear and kernel perceptrons: stopping criteria, and selection of the final weights."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np

from rosenblatt.core.arrays import Floats, Integers
from rosenblatt.core.calibration import fit_inverse_temperature
from rosenblatt.core.classifiers import STOP_REASON_MAX_ITER, KernelModel, LinearModel, TrainingHistory
from rosenblatt.errors import DataError
from rosenblatt.message_templates import OptionReference
from rosenblatt.perceptron.batch import PerceptronBatch
from rosenblatt.perceptron.pocket import Pocket
from rosenblatt.perceptron.scaling import RunningScaler
from rosenblatt.perceptron.settings import PerceptronConfig

type FitProgressCallback = Callable[[int, int], object]  # Called with the completed and total row visits.

_STOP_REASON_NO_UPDATES = "a pass needed no update"
_STOP_REASON_LOSS_PLATEAU = "the loss stopped falling"
_STOP_REASON_ACCURACY_PLATEAU = "accuracy on held-out rows stopped rising"
_MIN_CALIBRATION_ROW_COUNT = 4096  # Sufficient to fit one scale factor.
_DEFAULT_TOLERANCE = 0.001
_REPORT_INTERVAL_SECONDS = 5


@dataclass(frozen=True)
class PerceptronFit[ModelT: (LinearModel, KernelModel)]:
    model: ModelT
    history: TrainingHistory
    scaler: RunningScaler  # Lets `partial_fit` resume.
    is_float32: bool = False  # Whether the scaled weights were trained in float32.

    def scale_scores(self, factor: float, origin: Floats | float = 0.0) -> PerceptronFit[ModelT]:
        """Return a copy whose scores are `origin + factor * (score - origin)`."""
        weights = factor * self.model.weights
        bias = origin + factor * (self.model.bias - origin)
        return replace(self, model=replace(self.model, weights=weights, bias=bias))


class PerceptronTrainer[ModelT: (LinearModel, KernelModel)](Protocol):
    """A perceptron and its training rows, which may be in memory, on disk or on a cluster."""

    scaler: RunningScaler
    class_weights: Floats

    def train(self, max_epochs: int, report_row_count: Callable[[int], None]) -> Floats:
        """Run 1 to `max_epochs` epochs, and return a row of (updates, mistakes, loss) for each.

        `report_row_count` is called with the number of rows visited since its last call.
        """

    def get_model(self, *, last: bool = False, idle_step_count: int = 0) -> ModelT:
        """Return the current model, averaged if the config says so and `last` is false.

        `idle_step_count` adds that many steps without updates to the average.
        """

    def map[Result](self, function: Callable[[PerceptronBatch], Result]) -> Iterable[Result]:
        """Return the result of `function` for each batch."""


def run_epochs[ModelT: (LinearModel, KernelModel)](
    trainer: PerceptronTrainer[ModelT], config: PerceptronConfig, progress: FitProgressCallback | None = None
) -> PerceptronFit[ModelT]:
    """Train until the epoch limit or a stopping criterion is reached."""
    row_count = trainer.scaler.row_count
    max_epochs = config.get_max_epochs(row_count)
    reporter = _ProgressReporter(max_epochs * row_count, progress, verbose=config.verbose)
    plateau_detector = _PlateauDetector(config)
    pocket: Pocket[ModelT] = Pocket()
    checks_every_epoch = config.has_stopping_criterion or config.keep == "best" or config.verbose
    update_counts: list[int] = []
    mistake_counts: list[int] = []
    stop_reason = STOP_REASON_MAX_ITER
    while len(update_counts) < max_epochs and stop_reason == STOP_REASON_MAX_ITER:
        epoch_stats = trainer.train(1 if checks_every_epoch else max_epochs - len(update_counts), reporter.advance)
        new_update_counts, new_mistake_counts, losses = epoch_stats.T.tolist()
        update_counts += map(int, new_update_counts)
        mistake_counts += map(int, new_mistake_counts)
        if config.verbose:
            print(f"Pass {len(update_counts)}: {update_counts[-1]:,} updates, {mistake_counts[-1]:,} mistakes")
        if config.keep == "best":
            model = trainer.get_model()
            pocket.update(model, _compute_error_rate(trainer, model, use_validation_rows=False))
        # A penalty keeps changing the weights, so an epoch without updates is then not final.
        if not update_counts[-1] and not config.is_penalized:
            stop_reason = _STOP_REASON_NO_UPDATES
        elif config.early_stopping:
            validation_error = _compute_error_rate(trainer, trainer.get_model(), use_validation_rows=True)
            if plateau_detector.should_stop(validation_error):
                stop_reason = _STOP_REASON_ACCURACY_PLATEAU
        elif config.tol is not None and plateau_detector.should_stop(losses[-1] / row_count):
            stop_reason = _STOP_REASON_LOSS_PLATEAU

    # After an epoch without updates, the remaining steps would change nothing but would count in the average.
    has_stopped_updating = stop_reason == _STOP_REASON_NO_UPDATES
    remaining_step_count = reporter.total_count - reporter.completed_count
    model = pocket.model or trainer.get_model(idle_step_count=remaining_step_count if has_stopped_updating else 0)
    is_converged = _is_training_error_zero(trainer, model)
    # After an epoch without updates, the last weights classify every training row correctly, so they replace an
    # average that does not. The textbook rule (margin 0) always keeps its average.
    if has_stopped_updating and not is_converged and config.keep == "average" and config.margin != 0:
        model = trainer.get_model(last=True)
        is_converged = _is_training_error_zero(trainer, model)
    reporter.advance(remaining_step_count)
    return PerceptronFit(
        model, TrainingHistory(update_counts, mistake_counts, stop_reason, is_converged), trainer.scaler
    )


def apply_temperature_scaling[ModelT: (LinearModel, KernelModel)](
    fit: PerceptronFit[ModelT], trainer: PerceptronTrainer[ModelT]
) -> PerceptronFit[ModelT]:
    """Scale down the scores of a log-loss fit that is overconfident on its training rows.

    With noisy updates, the mean scores are larger in magnitude than the true log odds.
    """
    config = fit.scaler.config
    class_weights = trainer.class_weights
    if not config.is_log_loss or (config.multiclass == "ovr" and len(class_weights) > 2):
        return fit

    def sample_scores(batch: PerceptronBatch) -> tuple[int, list[Floats], Integers, Floats]:
        row_indices, weights = batch.sample_stratified(
            max(_MIN_CALIBRATION_ROW_COUNT, len(batch.training_indices) // 64), class_weights
        )
        scores = [chunk_scores for _, chunk_scores in batch.iter_scores(fit.model, row_indices)]
        return len(batch.training_indices), scores, batch.class_indices[row_indices], weights

    scores = []
    class_indices = []
    weights = []
    # The number of rows still to be loaded and sampled from.
    remaining_row_count = max(_MIN_CALIBRATION_ROW_COUNT, fit.scaler.row_count // 8)
    for batch_row_count, batch_scores, batch_class_indices, batch_weights in trainer.map(sample_scores):
        scores += batch_scores
        class_indices.append(batch_class_indices)
        weights.append(batch_weights)
        remaining_row_count -= batch_row_count
        if remaining_row_count <= 0:
            break
    factor = fit_inverse_temperature(
        np.concatenate(scores), np.concatenate(class_indices), np.concatenate(weights), upper_bound=1.0
    )
    return fit.scale_scores(factor)


def _is_training_error_zero[ModelT: (LinearModel, KernelModel)](
    trainer: PerceptronTrainer[ModelT], model: ModelT
) -> bool:
    return all(trainer.map(partial(PerceptronBatch.is_classified_correctly, model=model)))


def _compute_error_rate[ModelT: (LinearModel, KernelModel)](
    trainer: PerceptronTrainer[ModelT], model: ModelT, *, use_validation_rows: bool
) -> float:
    compute_errors = partial(
        PerceptronBatch.compute_weighted_errors,
        model=model,
        class_weights=trainer.class_weights,
        use_validation_rows=use_validation_rows,
    )
    error_weight, total_weight = map(sum, zip(*trainer.map(compute_errors), strict=True))
    if not total_weight:
        raise DataError(
            t"There are too few rows for a validation set. Increase {OptionReference('validation_fraction')}, "
            t"or use {OptionReference('early_stopping', False)}."
        )
    return float(error_weight / total_weight)


class _ProgressReporter:
    """Counts row visits, and reports them to the `progress` callback and, if `verbose`, to stdout."""

    def __init__(self, total_count: int, progress: FitProgressCallback | None, *, verbose: int) -> None:
        self.completed_count = 0
        self.total_count = total_count
        self._progress = progress
        self._next_report_time = time.monotonic() + _REPORT_INTERVAL_SECONDS if verbose else math.inf

    def advance(self, row_count: int) -> None:
        self.completed_count += row_count
        if self._progress:
            self._progress(self.completed_count, self.total_count)
        if time.monotonic() > self._next_report_time:
            self._next_report_time = time.monotonic() + _REPORT_INTERVAL_SECONDS
            print(f"Visited {self.completed_count:,} rows of at most {self.total_count:,}", flush=True)


class _PlateauDetector:
    """Detects when a metric has not decreased by `tol` for `n_iter_no_change` consecutive epochs."""

    def __init__(self, config: PerceptronConfig) -> None:
        self._tolerance = _DEFAULT_TOLERANCE if config.tol is None else config.tol
        self._max_no_improvement_count = config.n_iter_no_change
        self._best_metric = math.inf
        self._no_improvement_count = 0

    def should_stop(self, metric: float) -> bool:
        """Record one epoch's `metric`, and return whether it has reached a plateau."""
        if metric > self._best_metric - self._tolerance:
            self._no_improvement_count += 1
        else:
            self._no_improvement_count = 0
        self._best_metric = min(self._best_metric, metric)
        return self._no_improvement_count >= self._max_no_improvement_count
