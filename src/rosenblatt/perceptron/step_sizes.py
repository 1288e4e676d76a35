"""Data-dependent choice of the learning rate and the epoch count.

The step size is the change that a full update makes to a typical row's score, so it is independent of feature
scale. For the graded rule it is in log odds, and follows three rules:

1. Large steps fit closely, and small steps limit the variance from label noise. So the step size decreases as the
first epoch's `estimate_noise_ratio` increases.
2. Sparse rows of unit norm, such as TF-IDF vectors, are nearly orthogonal. They get one fixed, large step size.
3. A large dataset needs fewer epochs, with proportionally larger steps.

The constants are round numbers, chosen on the datasets of `benchmarks/accuracy.py`.
"""

import math
from dataclasses import replace

import numpy as np

from rosenblatt.core.arrays import Floats
from rosenblatt.core.input_checks import make_overflow_error
from rosenblatt.perceptron.batch import LARGE_BATCH_ROW_COUNT
from rosenblatt.perceptron.jit.update import MISTAKES_COLUMN, UpdateParameters
from rosenblatt.perceptron.scaling import RunningScaler
from rosenblatt.perceptron.settings import MIN_DEFAULT_EPOCHS, PerceptronConfig, count_outputs

_MIN_STEP_SIZE = 0.5
_MAX_STEP_SIZE = 4.0
_MAX_CLEAN_NOISE_RATIO = 0.3  # Below this noise ratio, labels are treated as noise-free.
_TEXT_STEP_SIZE = 2.0
# The squared norm assumed for text columns when setting the rate of the bias and other columns.
_TEXT_SQUARED_NORM = 4.0
# A row whose squared norm exceeds this multiple of the mean would perturb the weights greatly, and with a rare class
# they would recover slowly.
_MAX_SQUARED_NORM_RATIO = 8
_TIE_TOLERANCE = 1e-9  # Otherwise rounding would break ties, differently for dense and sparse storage.


class LinearSchedule:
    """The epoch count and step sizes of a linear fit, in primal form or with the linear kernel.

    Creating it updates `scaler.config` with the epoch count, and the learning rate that goes with that count.
    """

    def __init__(self, scaler: RunningScaler, class_counts: Floats, *, is_warm_start: bool = False) -> None:
        scaler.config = choose_epoch_count(scaler.config, class_counts, scaler.n_features)
        self.needs_noise_estimate = scaler.config.is_log_loss
        self._scaler = scaler
        self._class_counts = class_counts
        self._is_warm_start = is_warm_start

    def estimate_noise_and_margin(self, first_epoch_stats: Floats) -> tuple[float, float]:
        """Return the `noise_ratio` and `margin` that `compute_linear_update_parameters` takes for later epochs."""
        self.needs_noise_estimate = False
        noise_ratio = estimate_noise_ratio(first_epoch_stats[0, MISTAKES_COLUMN], self._class_counts)
        if self._is_warm_start:
            return noise_ratio, 0.0
        return noise_ratio, choose_softmax_margin(self._scaler, self._class_counts, noise_ratio)


def estimate_noise_ratio(mistake_count: float, class_counts: Floats) -> float:
    """Return `mistake_count` on unseen rows, relative to the mistakes of always predicting the majority class."""
    return float((mistake_count + 1) / (class_counts.sum() - class_counts.max() + 1))


def estimate_online_noise_ratio(mistake_count: float, class_counts: Floats, row_count: int) -> float:
    """Return the noise ratio for `partial_fit`, which visits each row once and has no temperature scaling.

    Its steps therefore start larger than those of `fit`, and end smaller.
    """
    return min(2 * estimate_noise_ratio(mistake_count, class_counts), max(0.2, math.sqrt(row_count / 20_000)))


def choose_epoch_count(config: PerceptronConfig, class_counts: Floats, feature_count: int) -> PerceptronConfig:
    """Return `config` with the epoch count adjusted to the dataset size.

    A large dataset gets fewer than `MIN_DEFAULT_EPOCHS` epochs, and may get a larger `eta0`.
    """
    is_epoch_count_automatic = config.max_iter is None and not config.has_stopping_criterion
    if not (is_epoch_count_automatic and config.is_log_loss and config.keep == "average"):
        return config
    # Two classes tolerate steps twice as large. With more classes, those would bias the probabilities.
    output_count = count_outputs(len(class_counts))
    max_rate_factor = 2 if len(class_counts) == 2 else 1
    balanced_row_count = len(class_counts) * class_counts.min() + 1  # The rarest class converges slowest.
    min_step_count = max(7000, 50 * output_count * feature_count)  # A minimum in total, and a minimum per weight.
    epoch_count = math.ceil(
        max(2, 140 / max_rate_factor / balanced_row_count ** (1 / 3), min_step_count / class_counts.sum())
    )
    if epoch_count >= MIN_DEFAULT_EPOCHS:
        return config
    speedup = config.get_max_epochs(int(class_counts.sum())) / epoch_count
    return replace(config, max_iter=epoch_count, eta0=config.eta0 * min(max_rate_factor, speedup))


def compute_hard_update_parameters(scaler: RunningScaler, squared_norm: float) -> UpdateParameters:
    """Return the hard rule's parameters for rows of mean `squared_norm`.

    `config.margin` is interpreted as a multiple of the step size.
    """
    config = scaler.config
    learning_rate = float(config.eta0)
    bias_input = float(config.fit_intercept)
    step_size = learning_rate * scaler.sample_weight_sum / max(1, scaler.row_count) * (squared_norm + bias_input)
    margin = step_size * float(config.margin or 0) + _TIE_TOLERANCE * step_size
    if not math.isfinite(margin):
        raise make_overflow_error()
    return UpdateParameters(learning_rate, learning_rate * bias_input, margin, _TIE_TOLERANCE * step_size)


def compute_linear_update_parameters(
    scaler: RunningScaler, output_count: int, noise_ratio: float = 1.0, margin: float = 0.0
) -> tuple[UpdateParameters, float]:
    """Return a linear model's update parameters, and the learning rate multiplier for its unscaled columns."""
    config = scaler.config
    if not config.is_log_loss:
        return compute_hard_update_parameters(scaler, scaler.scaled_squared_norm + scaler.unscaled_squared_norm), 1.0
    bias_input = float(config.fit_intercept)
    text_squared_norm = max(1, scaler.unscaled_squared_norm)
    squared_norm = scaler.scaled_squared_norm + bias_input + (_TEXT_SQUARED_NORM if scaler.unscaled_squared_norm else 0)
    step_size = max(_MIN_STEP_SIZE, 0.35 / noise_ratio)
    if output_count > 1 and config.multiclass == "joint":
        step_size *= 2  # Each output learns from only a fraction of the rows.
    learning_rate = _compute_learning_rate(scaler, min(_MAX_STEP_SIZE, step_size), squared_norm)
    max_squared_norm = _MAX_SQUARED_NORM_RATIO * squared_norm if config.scale else math.inf
    # Stochastic rounding of small steps saves time and adds variance, which many rows average out.
    min_step = 0.5 if scaler.row_count >= LARGE_BATCH_ROW_COUNT else 0.125
    parameters = UpdateParameters(
        learning_rate, learning_rate * bias_input, margin, _TIE_TOLERANCE, min_step, max_squared_norm
    )
    if not (scaler.unscaled_squared_norm and learning_rate):
        return parameters, 1.0
    text_rate = _compute_learning_rate(scaler, _TEXT_STEP_SIZE, text_squared_norm)
    parameters = parameters._replace(max_squared_norm=max_squared_norm + text_squared_norm * text_rate / learning_rate)
    if scaler.unscaled_mask.all():  # Without a multiplier, a penalty applies to the unscaled weights.
        return parameters._replace(learning_rate=text_rate), 1.0
    return parameters, text_rate / learning_rate


def choose_softmax_margin(scaler: RunningScaler, class_counts: Floats, noise_ratio: float) -> float:
    """Return the log odds that the softmax rule subtracts from the true class's score, before temperature scaling.

    On large, low-noise data that is not quite linearly separable, a margin concentrates the fit on the decision
    boundaries: MNIST gains 0.14 percentage points. It would overestimate a rare class's probability, so the classes
    must be roughly balanced.
    """
    is_joint = len(class_counts) > 2 and scaler.config.multiclass == "joint"
    is_large = scaler.row_count >= LARGE_BATCH_ROW_COUNT and not scaler.unscaled_squared_norm
    is_balanced = class_counts.min() >= class_counts.mean() / 4
    return 3.0 if is_joint and is_large and is_balanced and noise_ratio < _MAX_CLEAN_NOISE_RATIO else 0.0


def compute_kernel_update_parameters(
    scaler: RunningScaler, squared_norm: float, bias_squared_norm: float, noise_ratio: float
) -> UpdateParameters:
    """Return a nonlinear kernel's update parameters, such that scores are log odds.

    Every row that causes an update becomes a support vector. So low-noise data gets the hard rule, which stores
    few, with a margin of a tenth of a step. Rows at that margin were measured to have log odds of 1.5.
    """
    bias_input = float(scaler.config.fit_intercept)
    if noise_ratio < _MAX_CLEAN_NOISE_RATIO:
        learning_rate = _compute_learning_rate(scaler, 15.0, squared_norm + bias_input)
        return UpdateParameters(learning_rate, learning_rate * bias_input, 1.5, _TIE_TOLERANCE)
    learning_rate = _compute_learning_rate(
        scaler, min(_MAX_STEP_SIZE, max(_MIN_STEP_SIZE, 1 / noise_ratio**2)), squared_norm + bias_squared_norm
    )
    bias_rate = min(learning_rate, _compute_learning_rate(scaler, 0.25, bias_squared_norm))
    return UpdateParameters(learning_rate, bias_rate * bias_input, 0.0, _TIE_TOLERANCE, min_step=0.5)


def _compute_learning_rate(scaler: RunningScaler, step_size: float, squared_norm: float) -> float:
    """Return `eta0` times the learning rate that gives `step_size` for rows with `squared_norm`."""
    if not math.isfinite(squared_norm):
        raise make_overflow_error()
    if not (scaler.sample_weight_sum and squared_norm):
        return 0.0
    # sum(w²) / sum(w): the sample weight of the rows that dominate, whose steps must not be too large.
    typical_weight = scaler.sample_weight_norm * (scaler.sample_weight_norm / scaler.sample_weight_sum)
    return float(scaler.config.eta0 * step_size / (typical_weight * squared_norm))


def compute_initial_bias(class_totals: Floats, scaler: RunningScaler) -> Floats:
    """Return the initial biases: the prior log odds from `class_totals` for the graded rule, and otherwise zeros."""
    config = scaler.config
    class_count = len(class_totals)
    if not (config.is_log_loss and config.fit_intercept and scaler.sample_weight_sum):
        return np.zeros(count_outputs(class_count))
    # Adding half a row avoids log(0).
    smoothed_totals = class_totals + scaler.sample_weight_sum / scaler.row_count / 2
    bias: Floats = np.log(smoothed_totals / smoothed_totals.mean())
    if class_count == 2:
        return bias[1:] - bias[:1]
    return np.log(smoothed_totals / (smoothed_totals.sum() - smoothed_totals)) if config.multiclass == "ovr" else bias
