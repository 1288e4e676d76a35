"""Exact error counts for each step of a run, and the pocket, averaged and voted perceptrons.

A weight block has shape (n_steps, n_units, 1 + n_features), in the scaled units of its problem.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rosenblatt.core.arrays import Floats, Mask
from rosenblatt.logic.decimals import EXACT_INTEGER_LIMIT, to_fraction
from rosenblatt.logic.unit import Unit
from rosenblatt.textbook import loops
from rosenblatt.textbook.dispatch import dispatch_loop
from rosenblatt.textbook.problem import Int64Array, PlaProblem
from rosenblatt.textbook.ties import mask_binary_mistakes, predict_binary

_ROWS_PER_BLOCK = 512  # The margins of 1,024 steps on this many rows fit in the CPU cache.


def mask_misclassified(problem: PlaProblem, weight_block: Floats) -> Mask:
    """Return the mask of misclassified rows, of shape (n_steps, n_rows)."""
    _, mistake_mask = _compute_margins(problem, weight_block)
    return mistake_mask


def compute_learning_curves(problem: PlaProblem, weight_blocks: Iterable[Floats]) -> tuple[Int64Array, Int64Array]:
    """Return the error count and the energy, Σ sign(margin), of every step in `weight_blocks`."""
    curve_blocks = []
    for weight_block in weight_blocks:
        error_counts = np.zeros(len(weight_block), np.int64)
        energies = np.zeros(len(weight_block), np.int64)
        for subproblem in map(problem.select_rows, _iter_row_slices(problem)):
            margins, mistake_mask = _compute_margins(subproblem, weight_block)
            if subproblem.margin_config.theta:
                zero_theta_config = subproblem.margin_config._replace(theta=0.0)
                margins, _ = _compute_margins(replace(subproblem, margin_config=zero_theta_config), weight_block)
            error_counts += _count_by_step(mistake_mask)
            energies += _count_by_step(margins > 0) - _count_by_step(margins < 0)
        curve_blocks.append([error_counts, energies])
    error_curve, energy_curve = np.hstack(curve_blocks)
    return error_curve, energy_curve


def find_pocket_updates(problem: PlaProblem, weight_blocks: Iterable[Floats]) -> tuple[Int64Array, Int64Array]:
    """Return the steps with fewer errors than every earlier step (Gallant's pocket), and their error counts.

    A step is pruned once its partial error count reaches the minimum error count of earlier steps. To prune early,
    the rows are sorted by their margin under the mean of recent weights.
    """
    min_error_count = len(problem.Z) + 1
    first_step = 0
    pocket_updates = []
    for block_index, weight_block in enumerate(weight_blocks):
        if block_index.bit_count() == 1:
            mean_margins, _ = _compute_margins(problem, weight_block.mean(axis=0)[None])
            problem = problem.select_rows(mean_margins[0].argsort())
        candidate_steps = np.arange(len(weight_block))
        error_counts = np.zeros(len(weight_block), dtype=np.int64)
        for subproblem in map(problem.select_rows, _iter_row_slices(problem)):
            error_counts += _count_by_step(mask_misclassified(subproblem, weight_block[candidate_steps]))
            is_candidate = error_counts < min_error_count
            candidate_steps = candidate_steps[is_candidate]
            error_counts = error_counts[is_candidate]
            if not len(candidate_steps):
                break
        for step, error_count in zip(candidate_steps.tolist(), error_counts.tolist(), strict=True):
            if error_count < min_error_count:
                min_error_count = error_count
                pocket_updates.append((first_step + step, error_count))
        first_step += len(weight_block)
    pocket_steps, pocket_error_counts = np.array(pocket_updates, dtype=np.int64).T
    return pocket_steps, pocket_error_counts


def average_weights(voted_blocks: Iterable[tuple[Int64Array, Floats]], *, is_exact: bool) -> NDArray[Any]:
    """Return the vote-weighted mean of the weights in `voted_blocks`, as Fractions."""
    weighted_sum = Fraction(0)
    vote_count = 0
    for votes, weight_block in voted_blocks:
        has_float_integers = is_exact and weight_block.dtype != object
        if has_float_integers and votes.sum() * np.abs(weight_block).max() >= EXACT_INTEGER_LIMIT:
            weight_block = weight_block.astype(np.int64).astype(object)
        weighted_sum += np.frompyfunc(Fraction, 1, 1)(np.tensordot(votes, weight_block, 1))
        vote_count += int(votes.sum())
    return np.asarray(weighted_sum / vote_count)


def predict_from_units(units: list[Unit], points: NDArray[Any], tie_sign: int) -> Int64Array:
    """Return each point's class index: by the sign of a single unit, or by the first highest score of several."""
    if len(units) == 1:
        return predict_binary(units[0].score(points), tie_sign)
    predictions = np.zeros(len(points), np.int64)
    weights = np.array([list(map(to_fraction, [unit.bias, *unit.weights])) for unit in units])
    for class_index in range(1, len(units)):
        for top_class in np.unique(predictions):
            # Only the sign of a score is exact, so two units are compared by scoring their difference.
            row_indices = np.flatnonzero(predictions == top_class)
            weight_difference = weights[class_index] - weights[top_class]
            is_higher = Unit(weight_difference[1:], bias=weight_difference[0]).score(points[row_indices]) > 0
            predictions[row_indices[is_higher]] = class_index
    return predictions


def predict_by_vote(problem: PlaProblem, voted_blocks: Iterable[tuple[Int64Array, Floats]]) -> Int64Array:
    """Return the voted perceptron's class index for each row of a problem from `make_prediction_problem`."""
    class_count = max(len(problem.initial_weights), 2)
    class_votes = np.zeros((class_count, len(problem.Z)))
    for votes, weight_block in voted_blocks:
        for row_slice in _iter_row_slices(problem):
            predictions = _predict_by_step(problem.select_rows(row_slice), weight_block)
            for class_index in range(class_count):
                class_votes[class_index, row_slice] += votes.astype(float) @ (predictions == class_index)
    if class_count == 2:
        return predict_binary(class_votes[1] - class_votes[0], problem.margin_config.tie_sign)
    return np.asarray(class_votes.argmax(axis=0))


def count_prediction_errors(
    problem: PlaProblem, class_indices: NDArray[Any], weight_blocks: Iterable[Floats]
) -> Iterator[int]:
    """Yield each step's error count against `class_indices`, on a problem from `make_prediction_problem`."""
    for weight_block in weight_blocks:
        error_counts = np.zeros(len(weight_block), np.int64)
        for row_slice in _iter_row_slices(problem):
            predictions = _predict_by_step(problem.select_rows(row_slice), weight_block)
            error_counts += _count_by_step(predictions != class_indices[row_slice])
        yield from error_counts.tolist()


def _predict_by_step(problem: PlaProblem, weight_block: Floats) -> NDArray[Any]:
    """Return class indices of shape (n_steps, n_rows), for a problem from `make_prediction_problem`."""
    if len(problem.initial_weights) == 1:
        return ~mask_misclassified(problem, weight_block)
    predictions = np.empty((len(weight_block), len(problem.Z)), np.int32)
    dispatch_loop(
        loops.predict_multiclass,
        problem.Z,
        weight_block,
        problem.margin_config,
        predictions,
        multiplication_count=weight_block.size * len(problem.Z),
    )
    return predictions


def _compute_margins(problem: PlaProblem, weight_block: Floats) -> tuple[Floats, Mask]:
    """Return the margins minus theta, with exact signs, and the mistake mask, both of shape (n_steps, n_rows)."""
    Z = problem.Z
    config = problem.margin_config
    if problem.class_indices is not None:
        margins = np.empty((len(weight_block), len(Z)))
        mistake_mask = np.empty(margins.shape, bool)
        dispatch_loop(
            loops.compute_multiclass_margins,
            Z,
            problem.class_indices,
            weight_block,
            config,
            margins,
            mistake_mask,
            multiplication_count=weight_block.size * len(Z),
        )
        return margins, mistake_mask
    if weight_block.dtype == object:  # The Fractions of a short run of the delta rule.
        margins = np.array([Unit(weights).score(Z) for weights in weight_block[:, 0]])
    else:
        margins = weight_block[:, 0] @ Z.T
        if config.theta:
            margins -= config.theta * config.bias_input
        max_norm = np.abs(weight_block).sum(axis=(1, 2)).max() + config.theta
        if loops.compute_error_bound(max_norm, config):
            operation_count = margins.size + weight_block.size
            dispatch_loop(loops.refine_margins, Z, weight_block, config, margins, multiplication_count=operation_count)
    return margins, mask_binary_mistakes(margins, Z[:, 0], config.tie_sign)


def _count_by_step(mask: Mask) -> NDArray[np.int16]:
    return np.asarray(mask.sum(axis=1, dtype=np.int16))


def _iter_row_slices(problem: PlaProblem) -> Iterator[slice]:
    return (
        slice(start_index, start_index + _ROWS_PER_BLOCK) for start_index in range(0, len(problem.Z), _ROWS_PER_BLOCK)
    )
