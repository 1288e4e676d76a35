"""Lazy L2 and L1 regularization: a weight's pending penalty is applied when a row reads that weight.

After every row, each weight is multiplied by `l2_decay` and then moved toward zero by `l1_step`. The L1 part is the
cumulative penalty of Tsuruoka, Tsujii and Ananiadou (2009): penalty that a zero weight could not receive is applied
when it next changes. A sparse row reads few weights. The others receive all their skipped steps at once, in closed
form, with the same result as for dense rows.
"""

import math
from typing import NamedTuple

import numpy as np

from rosenblatt.core.arrays import Floats, Integers
from rosenblatt.perceptron.jit.compiler import compile_inline, compile_without_refcounts
from rosenblatt.perceptron.jit.rows import DenseRow, SparseRow, get_column_index
from rosenblatt.perceptron.jit.simd import get_pointer
from rosenblatt.perceptron.jit.weights import FeatureScaling, WeightState


class LazyPenalty(NamedTuple):
    """The penalty per step, and how much of it each weight has received."""

    l2_decay: float
    l1_step: float
    start_step: int  # The first step that is penalized.
    cumulative_l1: Floats  # Per weight, the signed sum of the L1 penalty applied so far.
    last_applied_steps: Integers  # Per weight, the step up to which the penalty has been applied.
    # The L2 and L1 loss terms times the learning rate, and their running sum. Empty if the loss is not tracked.
    loss_terms: Floats


def create_penalty(
    state: WeightState, strength: float, l1_ratio: float, start_step: int, *, tracks_loss: bool
) -> LazyPenalty:
    """Return a penalty that starts at `start_step`. `strength` is alpha times the learning rate."""
    l2_decay = max(1e-12, 1 - (1 - l1_ratio) * strength)
    l1_step = l1_ratio * strength
    loss_terms = np.zeros(3 if tracks_loss else 0)
    if tracks_loss:
        loss_terms[0] = (1 - l2_decay) / 2 * np.square(state.weights).sum()
        loss_terms[1] = l1_step * np.abs(state.weights).sum()
    cumulative_l1 = np.zeros_like(state.weights, np.float64)
    last_applied_steps = np.full_like(state.weights, start_step, np.int64)
    return LazyPenalty(float(l2_decay), float(l1_step), start_step, cumulative_l1, last_applied_steps, loss_terms)


@compile_inline
def _apply_skipped_steps(
    magnitude: float, skipped_count: int, l2_decay: float, l1_step: float
) -> tuple[float, float, float]:
    """Return a weight's magnitude after the skipped steps, the L1 penalty applied, and the sum of its magnitudes."""
    decay_rate = 1 - l2_decay
    if decay_rate == 0:
        nonzero_step_count = min(float(skipped_count), magnitude // l1_step)
        remaining_magnitude = magnitude - nonzero_step_count * l1_step
        magnitude_sum = nonzero_step_count * (magnitude + remaining_magnitude - l1_step) / 2
    else:
        log_decay = math.log(l2_decay)
        nonzero_step_count = min(
            float(skipped_count), math.log1p(magnitude * decay_rate / l1_step) // -log_decay if l1_step else math.inf
        )
        remaining_magnitude = magnitude + math.expm1(nonzero_step_count * log_decay) * (
            magnitude + l1_step / decay_rate
        )
        magnitude_sum = (l2_decay * (magnitude - remaining_magnitude) - nonzero_step_count * l1_step) / decay_rate
    if nonzero_step_count < skipped_count:
        return 0.0, nonzero_step_count * l1_step + l2_decay * remaining_magnitude, magnitude_sum
    return remaining_magnitude, nonzero_step_count * l1_step, magnitude_sum


@compile_inline
def _apply_pending_penalty(
    state: WeightState, scaling: FeatureScaling | None, penalty: LazyPenalty, output: int, j: int, step_count: int
) -> None:
    """Apply the penalty of all steps before `step_count` to weight (`output`, `j`), in scaled feature space."""
    last_step = penalty.last_applied_steps[output, j]
    penalty.last_applied_steps[output, j] = step_count
    if last_step == step_count or state.weights[output, j] == 0:
        return
    factor = 1.0 if scaling is None else scaling.factor[j]
    scaled_weight = state.weights[output, j] / factor
    sign = math.copysign(1.0, scaled_weight)
    decayed_magnitude = abs(scaled_weight) * penalty.l2_decay
    pending_l1 = (last_step + 1 - penalty.start_step) * penalty.l1_step + sign * penalty.cumulative_l1[output, j]
    magnitude = max(0.0, decayed_magnitude - pending_l1)
    applied_l1 = decayed_magnitude - magnitude
    magnitude_sum = magnitude
    if last_step + 1 < step_count and magnitude > 0:
        magnitude, skipped_l1, skipped_sum = _apply_skipped_steps(
            magnitude, step_count - last_step - 1, penalty.l2_decay, penalty.l1_step
        )
        applied_l1 = applied_l1 + skipped_l1
        magnitude_sum = magnitude_sum + skipped_sum
    state.weights[output, j] = sign * magnitude * factor
    penalty.cumulative_l1[output, j] -= sign * applied_l1
    if state.step_weighted_sums.size:
        state.step_weighted_sums[output, j] += (
            step_count * sign * magnitude - last_step * scaled_weight - sign * magnitude_sum
        ) * factor


@compile_inline
def apply_penalty(
    row: DenseRow | SparseRow,
    state: WeightState,
    scaling: FeatureScaling | None,
    penalty: LazyPenalty,
    output: int,
    step_count: int,
) -> None:
    """Apply the pending penalty to the weights that the score of `row` depends on."""
    for entry_index in range(row.size):
        _apply_pending_penalty(state, scaling, penalty, output, get_column_index(row, entry_index), step_count)
    if scaling is not None:
        for entry_index in range(scaling.centered_columns.size):
            _apply_pending_penalty(state, scaling, penalty, output, scaling.centered_columns[entry_index], step_count)
    if penalty.loss_terms.size:
        loss_terms = get_pointer(penalty.loss_terms, 0)
        loss_terms[2] += loss_terms[0] + loss_terms[1]
        loss_terms[0] *= penalty.l2_decay**2
        loss_terms[1] *= penalty.l2_decay


@compile_without_refcounts
def flush_penalty(state: WeightState, penalty: LazyPenalty, step_count: int) -> None:
    """Apply the pending penalty to every weight."""
    for j in range(state.weights.shape[1]):
        for output_index in range(state.weights.shape[0]):
            _apply_pending_penalty(state, state.scaling, penalty, output_index, j, step_count)


@compile_inline
def compute_penalty_loss(state: WeightState, penalty: LazyPenalty, step_count: int) -> None:
    """Recompute `penalty.loss_terms` for a single-output model after an update, as scikit-learn does."""
    if not penalty.loss_terms.size:
        return
    flush_penalty(state, penalty, step_count)
    weights = get_pointer(state.weights, 0)
    square_sum = 0.0
    magnitude_sum = 0.0
    for j in range(state.weights.size):
        magnitude = abs(weights[j]) * penalty.l2_decay
        square_sum = square_sum + magnitude * magnitude
        magnitude_sum = magnitude_sum + magnitude
    loss_terms = get_pointer(penalty.loss_terms, 0)
    loss_terms[0] = (1 - penalty.l2_decay) / 2 * square_sum
    loss_terms[1] = penalty.l1_step * magnitude_sum
