"""Sequential covering, which synthesizes any Boolean function as a threshold decision list.

Each hidden gate covers a half-space of the remaining rows that all have the same output, until one
gate can classify the remainder. The half-spaces are found by hill climbing on integer weights.
"""

from math import gcd
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rosenblatt.proof.deadline import Deadline, DeadlineExceededError
from rosenblatt.proof.synthesis.circuit import BooleanFunction, Circuit, CircuitGate
from rosenblatt.proof.synthesis.single_unit import ThresholdGateSolver
from rosenblatt.proof.synthesis.two_level import build_two_level_circuit, find_irredundant_cover

type Int16Weights = NDArray[np.int16]
type SignalMatrix = NDArray[np.int8]  # Shape (n_signals, n_rows).
type DecisionList = dict[int, bool]  # The signal of each hidden gate, and the output on the rows that it covers.

_WEIGHT_STEPS = np.array([-2, -1, 1, 2], np.int16)
# With more hidden gates than this, no single output gate is tried for the remaining rows.
_MAX_GATES_FOR_EARLY_EXIT = 40
# With more inputs than this, refitting a gate for each added row is too slow.
_MAX_INPUTS_FOR_EXPANSION = 10
_MAX_CONSECUTIVE_EXPANSION_FAILURES = 4


class _LocalOptimum(NamedTuple):
    covered_count: int
    weights: Int16Weights


def run_sequential_covering(
    circuit: Circuit, function: BooleanFunction, max_gate_count: int, seed: int, deadline: Deadline
) -> Circuit | None:
    """Return a copy of `circuit` with up to `max_gate_count` more gates, the last of which computes `function`.

    Return None if more gates are needed. If `deadline` passes, product terms cover the remaining rows.
    """
    circuit = circuit.copy()
    rng = np.random.default_rng(seed)
    remaining_function = function
    decision_list: DecisionList = {}
    while len(decision_list) < max_gate_count:
        if 0 < len(decision_list) <= _MAX_GATES_FOR_EARLY_EXIT and deadline.remaining_seconds:
            solver = ThresholdGateSolver(circuit, circuit.get_candidate_signals(), function, deadline)
            if solver.verdict.separable:
                output_gate, _ = solver.find_gate(minimize_weights=False)
                circuit.add_gate(output_gate)
                return circuit
        try:
            gate, output = _find_covering_gate(circuit, remaining_function, rng, deadline)
        except DeadlineExceededError:
            max_term_count = max_gate_count - len(decision_list) - 1
            return _finish_with_product_terms(circuit, function, remaining_function, decision_list, max_term_count)

        covered_mask = circuit.evaluate_gate(gate)
        if output:
            remaining_function = BooleanFunction(remaining_function.on_set & ~covered_mask, remaining_function.off_set)
        else:
            remaining_function = BooleanFunction(remaining_function.on_set, remaining_function.off_set & ~covered_mask)
        if not (remaining_function.on_set.any() and remaining_function.off_set.any()):
            output_gate = gate if output else gate.negate()
            circuit.add_gate(_add_overrides(circuit, output_gate, function, decision_list))
            return circuit

        # A hidden gate must never fire on a row with the opposite output, but need not fire on any given row.
        constraint = BooleanFunction(np.zeros_like(covered_mask), function.off_set if output else function.on_set)
        inhibitors = dict.fromkeys(decision_list, False)
        signal = circuit.add_gate(_add_overrides(circuit, gate, constraint, inhibitors))
        decision_list[signal] = output
    return None


def _add_overrides(
    circuit: Circuit, gate: CircuitGate, function: BooleanFunction, decision_list: DecisionList
) -> CircuitGate:
    """Return `gate` with weights that correct its errors on `function`.

    Each gate of `decision_list` that covers a misclassified row gets a weight large enough to determine the output.
    """
    gate_outputs = circuit.evaluate_gate(gate)
    error_mask = (gate_outputs & function.off_set) | (~gate_outputs & function.on_set)
    weights = dict(gate.weights)
    dominant_weight = gate.max_absolute_score + 1
    for signal, output in decision_list.items():
        covered_mask = circuit.get_signal_values(signal)
        if (error_mask & covered_mask).any():
            error_mask &= ~covered_mask
            weights[signal] = weights.get(signal, 0) + (dominant_weight if output else -dominant_weight)
    return CircuitGate(weights, gate.bias)


def _finish_with_product_terms(
    circuit: Circuit,
    function: BooleanFunction,
    remaining_function: BooleanFunction,
    decision_list: DecisionList,
    max_term_count: int,
) -> Circuit | None:
    terms = find_irredundant_cover(remaining_function, max_term_count) if decision_list else None
    if terms is None or (two_level_solution := build_two_level_circuit(circuit, terms, [remaining_function])) is None:
        return None
    circuit, (output_signal,) = two_level_solution
    circuit.add_gate(_add_overrides(circuit, circuit.gates[output_signal], function, decision_list))
    return circuit


def _find_covering_gate(
    circuit: Circuit, function: BooleanFunction, rng: np.random.Generator, deadline: Deadline
) -> tuple[CircuitGate, bool]:
    """Return a gate and an output value. The gate fires on no row where `function` has the opposite value."""
    deadline.check()
    signals = circuit.get_candidate_signals()
    signal_values = np.array([circuit.get_signal_values(signal) for signal in signals]).view(np.int8)
    on_values, off_values = (signal_values.compress(mask, axis=1) for mask in function)
    _, weights, bias, output = max(
        (*_find_half_space(on_values, off_values, circuit.input_count, rng, deadline), True),
        (*_find_half_space(off_values, on_values, circuit.input_count, rng, deadline), False),
    )
    gate = CircuitGate(dict(zip(signals, weights, strict=True)), bias)
    if circuit.input_count <= _MAX_INPUTS_FOR_EXPANSION:
        gate = _expand_gate(circuit, gate, function if output else function.negate(), deadline)
    return gate, output


def _expand_gate(circuit: Circuit, gate: CircuitGate, function: BooleanFunction, deadline: Deadline) -> CircuitGate:
    """Refit `gate` to cover the nearest uncovered on-set row too, until several consecutive refits fail."""
    candidate_mask = function.on_set.copy()
    failure_count = 0
    while failure_count < _MAX_CONSECUTIVE_EXPANSION_FAILURES and deadline.remaining_seconds:
        scores = circuit.compute_scores(gate)
        candidate_mask &= scores < 0
        if not candidate_mask.any():
            break
        nearest_row_index = np.flatnonzero(candidate_mask)[scores[candidate_mask].argmax()]
        candidate_mask[nearest_row_index] = False
        required_mask = function.on_set & (scores >= 0)
        required_mask[nearest_row_index] = True
        expanded_function = BooleanFunction(required_mask, function.off_set)
        solver = ThresholdGateSolver(circuit, circuit.get_candidate_signals(), expanded_function, deadline)
        if solver.verdict.separable:
            gate, _ = solver.find_gate(minimize_weights=False)
            failure_count = 0
        else:
            failure_count += 1
    return gate


def _find_half_space(
    positives: SignalMatrix, negatives: SignalMatrix, input_count: int, rng: np.random.Generator, deadline: Deadline
) -> tuple[float, list[int], int]:
    """Search for a half-space with many `positives` and no `negatives`.

    Return the fraction of `positives` that it covers, its weights and its bias.
    """
    signal_count, positive_count = positives.shape
    mean_difference = positives.mean(axis=1) - negatives.mean(axis=1)
    initial_weights = [np.rint(mean_difference * scale / (np.abs(mean_difference).max() or 1)) for scale in (2, 6)]
    random_start_count = 6 if positive_count < 2**14 else 1
    for row_index in rng.permutation(positive_count)[:random_start_count]:
        # One vertex of the hypercube is always separable from all others, which guarantees progress.
        initial_weights.append((4 * positives[:, row_index] - 2) * (np.arange(signal_count) < input_count))
    optima = [
        _run_hill_climbing(positives, negatives, start_weights.astype(np.int16), deadline)
        for start_weights in initial_weights
    ]
    # Doubling the weights keeps the hyperplane and halves the relative step size.
    for beam_width in (4, 2, 1):
        beam = sorted(optima, key=_rank_optimum, reverse=True)[:beam_width]
        optima += [_run_hill_climbing(positives, negatives, 2 * optimum.weights, deadline) for optimum in beam]
    covered_count, weights = max(optima, key=_rank_optimum)
    weights = weights // (gcd(*weights.tolist()) or 1)
    bias = -int(_compute_scores(weights, negatives).max()) - 1
    return covered_count / positive_count, weights.tolist(), bias


def _rank_optimum(optimum: _LocalOptimum) -> tuple[int, int]:
    return optimum.covered_count, -int(np.abs(optimum.weights).sum())


def _run_hill_climbing(
    positives: SignalMatrix, negatives: SignalMatrix, weights: Int16Weights, deadline: Deadline
) -> _LocalOptimum:
    """Return a local optimum of the number of `positives` that score above all `negatives`.

    Each step changes one of `weights` in place. Ties prefer more rows at the threshold, then a smaller L1 norm.
    """
    positive_scores = _compute_scores(weights, positives)
    negative_scores = _compute_scores(weights, negatives)
    steps = _WEIGHT_STEPS[:, None, None]
    while True:
        deadline.check()
        threshold = negative_scores.max()
        # A step changes a score by at most 2, so only rows near the threshold can cross it.
        near_negative_mask = negative_scores >= threshold - 2
        near_positive_mask = np.abs(positive_scores - threshold) <= 4
        new_thresholds = (negative_scores[near_negative_mask] + steps * negatives[:, near_negative_mask]).max(axis=2)
        new_margins = (
            positive_scores[near_positive_mask] + steps * positives[:, near_positive_mask] - new_thresholds[:, :, None]
        )

        covered_count = np.count_nonzero(positive_scores[near_positive_mask] > threshold)
        coverage_gains = np.count_nonzero(new_margins > 0, axis=2) - covered_count
        # Rows exactly at the threshold break ties, because the next step may cover them.
        boundary_gains = np.count_nonzero(new_margins == 0, axis=2) - np.count_nonzero(positive_scores == threshold)
        norm_reductions = np.abs(weights) - np.abs(weights + _WEIGHT_STEPS[:, None])
        gains = (coverage_gains * (len(positive_scores) + 1) + boundary_gains) * 8 + norm_reductions

        step_index, signal_index = np.unravel_index(gains.argmax(), gains.shape)
        if gains[step_index, signal_index] <= 0:
            return _LocalOptimum(int(np.count_nonzero(positive_scores > threshold)), weights)
        step = _WEIGHT_STEPS[step_index]
        weights[signal_index] += step
        positive_scores += step * positives[signal_index]
        negative_scores += step * negatives[signal_index]


def _compute_scores(weights: Int16Weights, signal_values: SignalMatrix) -> NDArray[np.int16]:
    return np.asarray(np.einsum("i,ij->j", weights, signal_values))
