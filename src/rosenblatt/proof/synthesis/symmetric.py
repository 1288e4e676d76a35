"""Synthesis of symmetric functions, such as parity, "between three and six" or the bits of a sum.

Such a function depends on one weighted sum of its inputs. A fold is a gate that fires when the sum reaches
a threshold and subtracts a shift from it, which maps the top of the sum's range onto the bottom. Each fold
reduces the number of output transitions along the range. When one is left, a single gate computes the output.
"""

import numpy as np
from numpy.typing import NDArray

from rosenblatt.proof.synthesis.circuit import BitVector, BooleanFunction, Circuit, CircuitGate, split_cofactors

_MAX_LEVEL_COUNT = 64

# A level encodes a value of the sum and the output there as 2 * sum + output, so that sorting keeps them paired.
type SumLevels = NDArray[np.int64]


def synthesize_symmetric_function(circuit: Circuit, function: BooleanFunction) -> Circuit | None:
    """Return a copy of `circuit` with more gates, the last of which computes `function`, or None if folding fails."""
    weights = _find_symmetry_weights(function, circuit.input_count)
    if weights is None:
        return None
    sums = np.zeros(1, np.int16)
    for signal in reversed(range(circuit.input_count)):
        sums = np.concatenate([sums, sums + weights.get(signal, 0)])
    on_sums = np.unique(sums[function.on_set])
    off_sums = np.unique(sums[function.off_set])
    if np.isin(on_sums, off_sums).any():
        return None

    levels = np.sort(np.concatenate([2 * on_sums + 1, 2 * off_sums])).astype(np.int64)
    circuit = circuit.copy()
    while _count_transitions(levels) > 1:
        fold = _find_best_fold(levels)
        if fold is None:
            return None
        threshold, shift = fold
        fold_signal = circuit.add_gate(CircuitGate(weights, -threshold))
        weights[fold_signal] = -shift
        levels = np.unique(levels - 2 * shift * (levels >= 2 * threshold))

    transition_level = levels[np.argmax(levels % 2 == levels[-1] % 2)]
    gate = CircuitGate(weights, -int(transition_level // 2))
    circuit.add_gate(gate if transition_level % 2 else gate.negate())
    return circuit


def _count_transitions(levels: SumLevels) -> NDArray[np.intp]:
    """Count the changes of output along the last axis of `levels`."""
    return np.asarray(np.count_nonzero(np.diff(levels % 2), axis=-1))


def _find_best_fold(levels: SumLevels) -> tuple[int, int] | None:
    """Return the threshold and shift that minimize the transition count, or None if no fold reduces it."""
    sums = levels // 2
    shifts = np.unique(np.append(sums[:, None] - sums, np.ptp(sums) + 1))
    shifts = shifts[shifts > 0]
    best_fold = None
    min_transition_count = _count_transitions(levels)
    for threshold in sums[:0:-1]:
        folded_levels = np.sort(levels - 2 * np.outer(shifts, sums >= threshold))
        has_collision = ((np.diff(folded_levels // 2) == 0) & (np.diff(folded_levels) != 0)).any(axis=1)
        transition_counts = np.where(has_collision, min_transition_count, _count_transitions(folded_levels))
        if transition_counts.min() < min_transition_count:
            best_fold = int(threshold), int(shifts[transition_counts.argmin()])
            min_transition_count = transition_counts.min()
    return best_fold


def _find_symmetry_weights(function: BooleanFunction, input_count: int) -> dict[int, int] | None:
    """Return input weights whose sum is a mixed-radix number, with one digit for each group of symmetric inputs.

    Return None if that number has more than `_MAX_LEVEL_COUNT` values.
    """
    groups: list[dict[int, int]] = []  # Each maps an input index to its sign.
    for input_index in range(input_count):
        if not _is_in_support(function, input_index):
            continue
        candidates = ((group, sign) for group in groups for sign in (1, -1))
        for group, sign in candidates:
            if _is_symmetric_pair(function, next(iter(group)), input_index, sign):
                group[input_index] = sign
                break
        else:
            groups.append({input_index: 1})
        if np.prod([len(group) + 1 for group in groups]) > _MAX_LEVEL_COUNT:
            return None
    weights = {}
    digit_value = 1
    for group in groups:
        weights.update({input_index: sign * digit_value for input_index, sign in group.items()})
        digit_value *= len(group) + 1
    return weights


def _is_in_support(function: BooleanFunction, input_index: int) -> bool:
    """Return whether flipping input `input_index` can change the output."""
    on_0, on_1 = split_cofactors(function.on_set, input_index)
    off_0, off_1 = split_cofactors(function.off_set, input_index)
    return bool((on_0 & off_1).any() or (off_0 & on_1).any())


def _is_symmetric_pair(function: BooleanFunction, first_index: int, second_index: int, sign: int) -> bool:
    """Return whether the output depends on two inputs only through x[first_index] + sign * x[second_index]."""

    def split_equal_sums(mask: BitVector) -> tuple[BitVector, BitVector]:
        blocks = mask.reshape(2**first_index, 2, 2 ** (second_index - first_index - 1), 2, -1)[:, :, :, ::sign]
        return blocks[:, 0, :, 1], blocks[:, 1, :, 0]

    on_01, on_10 = split_equal_sums(function.on_set)
    off_01, off_10 = split_equal_sums(function.off_set)
    return not (on_01 & off_10).any() and not (off_01 & on_10).any()
