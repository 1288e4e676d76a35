"""The perceptron update rule: score a row and, if it is misclassified, add it to the weights.

A row's margin is the score of its true class minus that of the best other class. The hard rule (Rosenblatt, 1958)
takes a full step, w += learning_rate * y * x, when the margin is at most `parameters.margin`, which is 0 in the
textbook. The graded rule is stochastic gradient descent on the log loss: scores are log odds, and the step is the
probability assigned to the wrong classes.

These functions do not validate their input.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from rosenblatt.core.arrays import Floats, Integers, Reals
from rosenblatt.perceptron.jit.compiler import compile_inline, compile_without_refcounts
from rosenblatt.perceptron.jit.penalty import LazyPenalty, apply_penalty, compute_penalty_loss
from rosenblatt.perceptron.jit.rows import (
    JitMatrix,
    JitRow,
    add_scaled_row,
    compute_dot,
    compute_dots,
    compute_scaled_squared_norm,
    get_row,
    prefetch_row,
)
from rosenblatt.perceptron.jit.simd import Pointer, as_int64_bits, get_pointer, prefetch_address
from rosenblatt.perceptron.jit.weights import FeatureScaling, WeightState

# Columns of `epoch_stats`, which has a row per epoch.
UPDATES_COLUMN, MISTAKES_COLUMN, LOSS_COLUMN = range(3)
type EpochTotals = tuple[int, int, float]  # Update count, mistake count and loss within an epoch.


class JitDataset(NamedTuple):
    """Training rows, their class indices and their weights."""

    X: JitMatrix
    class_indices: Integers
    sample_weights: Floats  # Empty when all are 1.
    class_weights: Floats
    prefetch_distance: int  # In rows.


class UpdateParameters(NamedTuple):
    """The condition for an update, and its size."""

    learning_rate: float
    bias_learning_rate: float
    # The hard rule's update threshold. Softmax subtracts it from the true class's score.
    margin: float = 0.0
    tie_tolerance: float = 0.0  # Scores that differ by at most this are tied.
    min_step: float = 0.0  # The graded rule's minimum step. 0 selects the hard rule.
    max_squared_norm: float = math.inf  # Steps are reduced for scaled rows with a larger squared norm.


class ThreadWorkspace(NamedTuple):
    """One thread's range of outputs, [`output_start`, `output_stop`), and its scratch buffers."""

    output_start: int
    output_stop: int
    scores: Reals
    intercepts: Floats  # The biases for unscaled rows: bias - weights · center.
    updated_outputs: Integers  # The outputs that the current row updates.
    steps: Floats  # The step for each of `updated_outputs`.


def create_workspace(output_start: int, output_stop: int, dtype: DTypeLike) -> ThreadWorkspace:
    capacity = output_stop + 48  # Scores are written several vectors at a time.
    intercepts = np.zeros(capacity)
    updated_outputs = np.zeros(capacity, np.intp)
    steps = np.zeros(capacity)
    return ThreadWorkspace(output_start, output_stop, np.zeros(capacity, dtype), intercepts, updated_outputs, steps)


@compile_without_refcounts
def train_epochs(
    dataset: JitDataset,
    visit_orders: Integers,
    state: WeightState,
    parameters: UpdateParameters,
    joint: bool | None,
    penalty: LazyPenalty | None,
    workspace: ThreadWorkspace,
    step_count: int,
    epoch_stats: Floats,
) -> int:
    """Train one epoch per row of `visit_orders`, add to `epoch_stats`, and return the number of epochs run.

    Training stops after an epoch without updates, unless there is a `penalty`. `joint` is None for two classes,
    which share one output. Otherwise each class has an output, trained jointly if `joint` and one-vs-rest if not.
    `step_count` is the number of rows visited before this call.
    """
    X = dataset.X
    class_indices = get_pointer(dataset.class_indices, 0)
    row_count = visit_orders.shape[1]
    intercepts = get_pointer(workspace.intercepts, 0)
    for epoch_index in range(len(visit_orders)):
        _compute_intercepts(state, state.scaling, workspace)
        totals = (0, 0, 0.0)
        for position in range(row_count):
            order = get_pointer(visit_orders, epoch_index * row_count + position)
            prefetch_distance = dataset.prefetch_distance if position + 2 * dataset.prefetch_distance < row_count else 0
            row = get_row(X, order[0])
            class_index = class_indices[order[0]]
            lookahead_row = prefetch_row(X, order, prefetch_distance)
            prefetch_address(class_indices, order[prefetch_distance])
            if penalty is not None:
                for output_index in range(workspace.output_start, workspace.output_stop):
                    apply_penalty(row, state, state.scaling, penalty, output_index, step_count)
                _compute_intercepts(state, state.scaling, workspace)

            if joint is None:
                sign = 2 * class_index - 1
                margin = sign * (compute_dot(row, state.weights, lookahead_row) + intercepts[0])
                step = _compute_binary_step(parameters, margin, step_count)
                if step:
                    row_weight = _compute_row_weight(dataset, order[0], row, state, parameters)
                    row_weight *= dataset.class_weights[class_index]
                    intercepts[0] = _update_weights(
                        row, sign * step * row_weight, state, 0, parameters, penalty, step_count
                    )
                totals = _accumulate_totals(totals, parameters, margin, step)
            else:
                scores = get_pointer(workspace.scores, 0)
                compute_dots(row, state.weights, workspace.output_start, workspace.output_stop, scores, lookahead_row)
                if joint:
                    update_count, totals = _compute_joint_steps(workspace, class_index, parameters, step_count, totals)
                else:
                    update_count, totals = _compute_ovr_steps(workspace, class_index, parameters, step_count, totals)
                row_weight = _compute_row_weight(dataset, order[0], row, state, parameters) if update_count else 0.0
                for update_index in range(update_count):
                    output_index = get_pointer(workspace.updated_outputs, 0)[update_index]
                    step = get_pointer(workspace.steps, 0)[update_index] * row_weight
                    # As in scikit-learn, the hard "ovr" rule applies the class weight only to the true class.
                    if joint or parameters.min_step or output_index == class_index:
                        step *= dataset.class_weights[class_index]
                    intercepts[output_index] = _update_weights(
                        row, step, state, output_index, parameters, penalty, step_count
                    )
            step_count += 1

        epoch_stats[epoch_index, UPDATES_COLUMN] += totals[0]
        epoch_stats[epoch_index, MISTAKES_COLUMN] += totals[1]
        epoch_stats[epoch_index, LOSS_COLUMN] += totals[2]
        if not totals[0] and penalty is None:
            return epoch_index + 1
    return len(visit_orders)


@compile_inline
def _compute_binary_step(parameters: UpdateParameters, margin: float, step_count: int) -> float:
    """Return the step, from 0 to 1, of a binary classifier for a row with this `margin`."""
    if not parameters.min_step:
        return 1.0 if margin <= parameters.margin else 0.0
    # Stochastic rounding: a step below `min_step` becomes `min_step` or 0, with the same expectation. Most rows then
    # need no update, as under the hard rule.
    threshold = parameters.min_step * (1 - _sample_uniform(step_count))
    if margin > _estimate_log_ratio(1 - threshold, threshold):  # A cheaper bound on the test below.
        return 0.0
    odds = _estimate_exp(margin)
    return max(1 / (1 + odds), parameters.min_step) if threshold * (1 + odds) <= 1 else 0.0


@compile_inline
def _compute_ovr_steps(
    workspace: ThreadWorkspace, class_index: int, parameters: UpdateParameters, step_count: int, totals: EpochTotals
) -> tuple[int, EpochTotals]:
    """Write a row's one-vs-rest steps to `workspace`, and return their count and the updated `totals`."""
    scores = get_pointer(workspace.scores, 0)
    intercepts = get_pointer(workspace.intercepts, 0)
    update_count = 0
    for output_index in range(workspace.output_start, workspace.output_stop):
        sign = 1 if output_index == class_index else -1
        margin = sign * (scores[output_index] + intercepts[output_index])
        step = _compute_binary_step(parameters, margin, step_count)
        if step:
            update_count = _append_step(workspace, update_count, output_index, sign * step)
        totals = _accumulate_totals(totals, parameters, margin, step)
    return update_count, totals


@compile_inline
def _compute_joint_steps(
    workspace: ThreadWorkspace, class_index: int, parameters: UpdateParameters, step_count: int, totals: EpochTotals
) -> tuple[int, EpochTotals]:
    """Like `_compute_ovr_steps`, but the true class's step balances those of the other classes."""
    scores = get_pointer(workspace.scores, 0)
    intercepts = get_pointer(workspace.intercepts, 0)
    class_count = workspace.output_stop
    best_wrong_class = 0
    best_wrong_score = -np.inf
    for output_index in range(class_count):
        score = scores[output_index] + intercepts[output_index] if output_index != class_index else -np.inf
        if score > best_wrong_score + parameters.tie_tolerance:
            best_wrong_class = output_index
            best_wrong_score = score
    margin = scores[class_index] + intercepts[class_index] - best_wrong_score
    true_class_step = 0.0
    update_count = 0

    if not parameters.min_step:  # Hard rule: subtract a full step from the highest-scoring wrong class.
        if margin <= parameters.margin:
            true_class_step = 1.0
            update_count = _append_step(workspace, 0, best_wrong_class, -1.0)
    else:  # Graded rule: subtract each wrong class's probability.
        residual = parameters.min_step * _sample_uniform(step_count)
        probabilities = get_pointer(workspace.steps, 0)
        # For most rows the margin is so large that the wrong classes cannot add up to `min_step`.
        if (class_count - 1) * _estimate_exp(parameters.margin - margin) >= parameters.min_step - residual:
            scores[class_index] -= parameters.margin
            max_score = best_wrong_score + max(0.0, margin - parameters.margin)
            _compute_softmax(scores, intercepts, class_count, max_score, probabilities)
            probabilities[class_index] = 0
            for output_index in range(class_count):
                step = probabilities[output_index]
                if step < parameters.min_step:  # Accumulate small steps until they reach `min_step`.
                    residual += step
                    step = parameters.min_step if residual >= parameters.min_step else 0.0
                    residual -= step
                true_class_step += step
                update_count = _append_step(workspace, update_count, output_index, -step)
    update_count = _append_step(workspace, update_count, class_index, true_class_step)
    return update_count, _accumulate_totals(totals, parameters, margin, true_class_step)


@compile_inline
def _append_step(workspace: ThreadWorkspace, update_count: int, output: int, step: float) -> int:
    """Append `step` to `workspace` unless it is 0, and return the new `update_count`."""
    get_pointer(workspace.updated_outputs, 0)[update_count] = output
    get_pointer(workspace.steps, 0)[update_count] = step
    return update_count + (step != 0)


@compile_inline
def _compute_softmax(
    scores: Pointer, bias: Pointer, class_count: int, max_score: float, probabilities: Pointer
) -> None:
    exponential_sum = 0.0
    for output_index in range(class_count):
        probabilities[output_index] = _estimate_exp(scores[output_index] + bias[output_index] - max_score)
        exponential_sum += probabilities[output_index]
    normalizer = 1 / exponential_sum
    for output_index in range(class_count):
        probabilities[output_index] *= normalizer


@compile_inline
def _compute_row_weight(
    dataset: JitDataset, i: int, row: JitRow, state: WeightState, parameters: UpdateParameters
) -> float:
    """Return the sample weight of row `i`, reduced if its squared norm exceeds `max_squared_norm`."""
    weight = get_pointer(dataset.sample_weights, 0)[i] if dataset.sample_weights.size else 1.0
    if parameters.max_squared_norm < math.inf:
        squared_norm = compute_scaled_squared_norm(row, state.scaling)
        if squared_norm > parameters.max_squared_norm:
            weight *= parameters.max_squared_norm / squared_norm
    return float(weight)


@compile_inline
def _update_weights(
    row: JitRow,
    step: float,
    state: WeightState,
    output: int,
    parameters: UpdateParameters,
    penalty: LazyPenalty | None,
    step_count: int,
) -> float:
    """Add `step` * `row` to the weights of `output` and `step` to its bias, and return its new intercept.

    Each change is multiplied by the corresponding learning rate in `parameters`.
    """
    bias = get_pointer(state.bias, output)
    weight_step = step * parameters.learning_rate
    bias_step = step * parameters.bias_learning_rate
    center_score = add_scaled_row(
        row, state.scaling, weight_step, step_count, state.weights, state.step_weighted_sums, output
    )
    bias[0] += bias_step
    if state.step_weighted_sums.size:
        get_pointer(state.step_weighted_bias_sums, output)[0] += bias_step * step_count
    if penalty is not None:
        compute_penalty_loss(state, penalty, step_count)
    return float(bias[0] - center_score)


@compile_inline
def _compute_intercepts(state: WeightState, scaling: FeatureScaling | None, workspace: ThreadWorkspace) -> None:
    for output_index in range(workspace.output_start, workspace.output_stop):
        intercept = state.bias[output_index]
        if scaling is not None:
            for entry_index in range(scaling.centered_columns.size):
                # An unsigned index skips the wraparound check.
                j = np.uint64(get_pointer(scaling.centered_columns, 0)[entry_index])
                intercept -= state.weights[output_index, j] * scaling.center[j]
        workspace.intercepts[output_index] = intercept


@compile_inline
def _accumulate_totals(totals: EpochTotals, parameters: UpdateParameters, margin: float, step: float) -> EpochTotals:
    """Add one row to `totals`. Its loss is the graded step, or the hinge loss under the hard rule."""
    update_count, mistake_count, loss = totals
    loss += 0 * margin  # Propagates NaN or infinity in a row to the loss, which saves a validation pass.
    if not step:
        return update_count, mistake_count, loss
    loss += step if parameters.min_step else parameters.margin - margin
    return update_count + 1, mistake_count + (margin <= parameters.tie_tolerance), loss


@compile_inline
def generate_random_bits(seed: np.uint64, counter: int) -> np.uint64:
    """Return 32 pseudorandom bits that depend only on `seed` and `counter`, by SplitMix64."""
    bits = seed + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits >> np.uint64(32)


@compile_inline
def _sample_uniform(counter: int) -> float:
    """Return a pseudorandom number in [0, 1) that depends only on `counter`."""
    return float(np.int64(generate_random_bits(np.uint64(0), counter))) / 2**32


@compile_inline
def _estimate_exp(exponent: float) -> float:
    """Approximate exp cheaply, to within 0.1% on [-5, 5] and 2% on [-10, 10]."""
    reduced_exponent = max(-1.0, exponent / 32)
    power = (1 + reduced_exponent) + reduced_exponent * reduced_exponent * (1 / 2 + reduced_exponent * (1 / 6))
    for _ in range(5):
        power *= power
    return power


@compile_inline
def _estimate_log_ratio(a: float, b: float) -> float:
    """Return an upper bound on log(a / b) that exceeds it by at most 0.13.

    A float's bit pattern, read as an integer, is nearly linear in its logarithm.
    """
    return float((as_int64_bits(a) - as_int64_bits(b)) * (0.6931 / 2**52) + 0.07)
