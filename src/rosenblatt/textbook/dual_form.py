"""The dual form of the perceptron learning algorithm: an update on row i adds row i of the Gram matrix to the margins.

It makes the same updates as `loops.run_updates`, and exists only for speed on small binary problems: 100,000
updates on 8 rows take 0.11 s, against 0.49 s in the interpreted loop.
"""

from operator import add

import numpy as np

from rosenblatt.core.arrays import Floats
from rosenblatt.textbook.dispatch import should_bypass_loops
from rosenblatt.textbook.loops import compute_l1_norm
from rosenblatt.textbook.problem import Int32Array, PlaProblem
from rosenblatt.textbook.ties import is_binary_tie_lost

_MAX_UPDATE_COUNT = 10**6  # Above this, compiling the primal loop is faster.


def can_use_dual_form(problem: PlaProblem, selection_strategy: str, max_updates: int) -> bool:
    """Return whether the dual form applies. It equals the primal form only while no weight can be rounded."""
    if selection_strategy not in ("cycle", "first") or max_updates > _MAX_UPDATE_COUNT:
        return False
    if not should_bypass_loops(problem):
        return False
    config = problem.margin_config
    max_norm_growth = max_updates * np.abs(problem.compute_update_vectors()).sum(axis=1).max()
    return bool(compute_l1_norm(problem.initial_weights, config) + max_norm_growth < config.max_exact_norm)


def run_dual_updates(
    problem: PlaProblem, weights: Floats, selection_strategy: str, start_row: int, update_rows: Int32Array
) -> int:
    """Update `weights` and fill `update_rows` as `loops.run_updates` does, and return the update count."""
    config = problem.margin_config
    row_count = len(problem.Z)
    update_vectors = problem.compute_update_vectors()
    Z, integer_updates, start_weights = (
        array.astype(np.int64).astype(object) for array in (problem.Z, update_vectors, weights[0])
    )
    gram_matrix = (integer_updates @ Z.T).tolist()
    # Margins are integers, so a row that loses ties needs a margin of 1 above the threshold.
    tie_offsets = is_binary_tie_lost(config.tie_sign, Z[:, 0]).astype(object)
    threshold = int(config.theta) * int(config.bias_input)
    slacks = start_slacks = (Z @ start_weights - threshold - tie_offsets).tolist()

    first_row_indices = range(row_count + 1) if selection_strategy == "cycle" else [0] * (row_count + 1)
    scan_orders = [
        [*range(first_row_index, row_count), *range(first_row_index)] for first_row_index in first_row_indices
    ]
    scan_order = scan_orders[start_row]
    selected_row_indices = []
    for _ in range(len(update_rows)):
        for row_index in scan_order:
            if slacks[row_index] < 0:
                break
        else:
            break
        selected_row_indices.append(row_index)
        slacks = list(map(add, slacks, gram_matrix[row_index]))  # noqa: B912 (a keyword slows this hot loop)
        scan_order = scan_orders[row_index + 1]
        if row_index + 1 == start_row and slacks == start_slacks:
            break

    update_count = len(selected_row_indices)
    update_rows[:update_count] = selected_row_indices
    weights += np.bincount(update_rows[:update_count], minlength=row_count) @ update_vectors
    return update_count
