"""The loops of the perceptron learning algorithm, in plain Python, which `dispatch.py` compiles for long runs.

Two classes: `labels` is None, `weights` has one row, and row i of `Z` is y·(1, x). Three or more: `labels` holds each
row's class index, `weights` has a row for each class, and row i of `Z` is (1, x). Numba prunes the branch of
`if labels is None` that does not apply. `norm` is always `compute_l1_norm(weights, config)`.

A margin is computed in floats, and again exactly if it is within the rounding error of the threshold. `Unit.score`
does that with Fractions, which Numba cannot compile.
"""

from typing import NamedTuple

import numpy as np

from rosenblatt.core.arrays import Floats, Mask
from rosenblatt.textbook.problem import Int32Array, Int64Array, MarginConfig
from rosenblatt.textbook.ties import is_binary_tie_lost, is_multiclass_tie_lost

SELECTION_STRATEGIES = ("cycle", "first", "random", "worst", "all", "shuffle")
CYCLE, FIRST, RANDOM, WORST, ALL, SHUFFLE = range(len(SELECTION_STRATEGIES))
ALL_MISCLASSIFIED_ROWS = -1  # The row index recorded for a batch update.
NO_ROW = -2

# A sum of products as (integer part, float part), of which only one is in use. Integer products may overflow 64 bits,
# but a difference near 0 does not, so arithmetic modulo 2⁶⁴ finds it exactly. Floats are added in index order, which
# gives the same result on every machine.
type ExactSum = tuple[np.uint64, float]


class ChunkLimits(NamedTuple):
    """The first row and the stopping conditions of one call of `run_updates`."""

    start_row: int  # Where pick="cycle" resumes.
    max_direction_change: float  # As measured by `compute_direction_change`.
    max_visits: int


def apply_update(
    Z: Floats,
    labels: Int32Array | None,
    row_index: int,
    scoring_weights: Floats,
    weights: Floats,
    rates: Floats,
    config: MarginConfig,
) -> None:
    """Apply the perceptron update to `weights`, in place, for row `row_index`, misclassified by `scoring_weights`."""
    if labels is None:
        update_unit_weights(Z, row_index, weights, 0, rates, 1.0)
    else:
        norm = compute_l1_norm(scoring_weights, config)
        competing_class = find_top_class(Z, row_index, scoring_weights, config, norm, labels[row_index])
        update_unit_weights(Z, row_index, weights, labels[row_index], rates, 1.0)
        update_unit_weights(Z, row_index, weights, competing_class, rates, -1.0)


def update_unit_weights(
    Z: Floats, row_index: int, weights: Floats, unit_index: int, rates: Floats, sign: float
) -> None:
    for weight_index in range(Z.shape[1]):
        weights[unit_index, weight_index] += sign * rates[weight_index] * Z[row_index, weight_index]


def apply_batch_update(
    Z: Floats, labels: Int32Array | None, weights: Floats, rates: Floats, config: MarginConfig
) -> None:
    """Apply the update for every row that `weights` misclassify on entry."""
    previous_weights = np.copy(weights)
    norm = compute_l1_norm(weights, config)
    safe_margin = compute_safe_margin(norm, config)
    for row_index in range(len(Z)):
        margin = compute_float_margin(Z, labels, row_index, previous_weights)
        if margin <= safe_margin and is_misclassified(Z, labels, row_index, previous_weights, config, norm):
            apply_update(Z, labels, row_index, previous_weights, weights, rates, config)


def run_updates(
    Z: Floats,
    labels: Int32Array | None,
    weights: Floats,
    start_weights: Floats,
    rates: Floats,
    config: MarginConfig,
    strategy: int,
    rng: np.random.Generator | None,
    limits: ChunkLimits,
    update_rows: Int32Array,
) -> tuple[int, int, float]:
    """Update `weights`, a copy of `start_weights`, in place, and write each update's row index to `update_rows`.

    Stop at `limits`, on convergence, when `update_rows` is full, or on returning to the initial state. Return the
    update count, the visit count and the maximum L1 norm of the weights.
    """
    next_row_index = limits.start_row
    norm = max_norm = compute_l1_norm(weights, config)
    update_count = visit_count = 0
    while update_count < len(update_rows) and visit_count < limits.max_visits:
        # Testing `rng`, not `strategy`, lets Numba skip compiling the generator for the other strategies.
        if rng is not None:
            row_index, scanned_count = sample_misclassified_row(Z, labels, weights, config, norm, rng)
        elif strategy == WORST:
            row_index, scanned_count = find_min_margin_row(Z, labels, weights, config, norm)
        else:
            # For SHUFFLE, Z is a concatenation of permuted passes, which is scanned only once.
            first_row_index = next_row_index if strategy in (CYCLE, SHUFFLE) else 0
            row_count = len(Z) - next_row_index if strategy == SHUFFLE else len(Z)
            row_index, scanned_count = find_next_misclassified_row(
                Z, labels, weights, config, norm, first_row_index, row_count
            )
        visit_count += scanned_count
        if row_index == NO_ROW:
            break
        if strategy == ALL:
            apply_batch_update(Z, labels, weights, rates, config)
            row_index = ALL_MISCLASSIFIED_ROWS
            visit_count += len(Z)
        else:
            apply_update(Z, labels, row_index, weights, weights, rates, config)
        update_rows[update_count] = row_index
        update_count += 1
        next_row_index = row_index + 1
        norm = compute_l1_norm(weights, config)
        max_norm = max(max_norm, norm)
        if next_row_index == limits.start_row and has_equal_weights(weights, start_weights):
            break
        max_change = limits.max_direction_change
        if max_change < np.inf and not compute_direction_change(weights, start_weights) < max_change:
            break
    return update_count, visit_count, max_norm


def find_next_misclassified_row(
    Z: Floats,
    labels: Int32Array | None,
    weights: Floats,
    config: MarginConfig,
    norm: float,
    row_index: int,
    row_count: int,
) -> tuple[int, int]:
    """Scan `row_count` rows cyclically from `row_index`. Return the first misclassified one, and the visit count."""
    safe_margin = compute_safe_margin(norm, config)
    for offset in range(row_count):
        if row_index == len(Z):
            row_index = 0
        margin = compute_float_margin(Z, labels, row_index, weights)
        if margin <= safe_margin and is_misclassified(Z, labels, row_index, weights, config, norm):
            return row_index, offset + 1
        row_index += 1
    return NO_ROW, row_count


def sample_misclassified_row(
    Z: Floats, labels: Int32Array | None, weights: Floats, config: MarginConfig, norm: float, rng: np.random.Generator
) -> tuple[int, int]:
    """Return a uniformly random misclassified row, by rejection sampling, and the number of draws."""
    safe_margin = compute_safe_margin(norm, config)
    draw_count = 0
    while True:
        row_index = int(rng.random() * len(Z))
        draw_count += 1
        margin = compute_float_margin(Z, labels, row_index, weights)
        if margin <= safe_margin and is_misclassified(Z, labels, row_index, weights, config, norm):
            return row_index, draw_count
        # After this many rejections, check that a misclassified row exists.
        if draw_count == len(Z) // 8 + 1:
            next_row_index, _ = find_next_misclassified_row(Z, labels, weights, config, norm, row_index, len(Z))
            if next_row_index == NO_ROW:
                return NO_ROW, draw_count


def find_min_margin_row(
    Z: Floats, labels: Int32Array | None, weights: Floats, config: MarginConfig, norm: float
) -> tuple[int, int]:
    """Return the first misclassified row with the minimum margin, and the visit count."""
    min_row_index = NO_ROW
    min_margin = np.inf
    tolerance = 2 * compute_error_bound(norm, config)
    for row_index in range(len(Z)):
        margin = compute_float_margin(Z, labels, row_index, weights)
        if margin >= min_margin + tolerance or margin > config.theta * config.bias_input + tolerance:
            continue
        if not is_misclassified(Z, labels, row_index, weights, config, norm):
            continue
        if (
            margin < min_margin - tolerance
            or compare_margins(Z, labels, row_index, min_row_index, weights, config, norm) < 0
        ):
            min_row_index = row_index
            min_margin = margin
    return min_row_index, len(Z)


def replay_updates(
    Z: Floats,
    labels: Int32Array | None,
    weights: Floats,
    rates: Floats,
    config: MarginConfig,
    update_rows: Int32Array,
    steps: Int64Array,
    out: Floats,
) -> None:
    """Apply `update_rows` to `weights` in place, and set `out[i]` to the weights after `steps[i]` updates."""
    step = 0
    unit_count, weight_count = weights.shape
    for output_index in range(len(steps)):
        while step < steps[output_index]:
            if update_rows[step] == ALL_MISCLASSIFIED_ROWS:
                apply_batch_update(Z, labels, weights, rates, config)
            else:
                apply_update(Z, labels, int(update_rows[step]), weights, weights, rates, config)
            step += 1
        for unit_index in range(unit_count):
            for weight_index in range(weight_count):
                out[output_index, unit_index, weight_index] = weights[unit_index, weight_index]


def refine_margins(Z: Floats, weight_block: Floats, config: MarginConfig, margins: Floats) -> None:
    """Recompute the binary `margins` (minus theta), of shape (n_steps, n_rows), whose sign is uncertain."""
    for step in range(len(weight_block)):
        weights = np.asarray(weight_block)[step]
        norm = compute_l1_norm(weights, config)
        error_bound = compute_error_bound(norm, config)
        uncertain_count = 0
        for row_index in range(len(Z)):
            uncertain_count += abs(margins[step, row_index]) <= error_bound
        if not uncertain_count:
            continue
        for row_index in range(len(Z)):
            if abs(margins[step, row_index]) <= error_bound:
                margins[step, row_index] = compute_excess_margin(Z, None, row_index, weights, config, norm)


def compute_multiclass_margins(
    Z: Floats, labels: Int32Array, weight_block: Floats, config: MarginConfig, margins: Floats, mistake_mask: Mask
) -> None:
    """Fill `margins` (minus theta) and `mistake_mask`, both of shape (n_steps, n_rows)."""
    for step in range(len(weight_block)):
        weights = np.asarray(weight_block)[step]
        norm = compute_l1_norm(weights, config)
        for row_index in range(len(Z)):
            margin = margins[step, row_index] = compute_excess_margin(Z, labels, row_index, weights, config, norm)
            if margin == 0:
                mistake_mask[step, row_index] = is_misclassified(Z, labels, row_index, weights, config, norm)
            else:
                mistake_mask[step, row_index] = margin < 0


def predict_multiclass(Z: Floats, weight_block: Floats, config: MarginConfig, predictions: Int32Array) -> None:
    """Fill `predictions`, of shape (n_steps, n_rows), with the index of the highest-scoring class."""
    for step in range(len(weight_block)):
        weights = np.asarray(weight_block)[step]
        norm = compute_l1_norm(weights, config)
        for row_index in range(len(Z)):
            predictions[step, row_index] = find_top_class(Z, row_index, weights, config, norm, -1)


def has_equal_weights(weights: Floats, other_weights: Floats) -> bool:
    is_equal = True
    for unit_index in range(len(weights)):
        for weight_index in range(weights.shape[1]):
            is_equal &= weights[unit_index, weight_index] == other_weights[unit_index, weight_index]
    return is_equal


def compute_direction_change(weights: Floats, start_weights: Floats) -> float:
    """Return the Euclidean distance between two binary weight vectors, each normalized to length 1."""
    squared_norm = start_squared_norm = squared_distance = 0.0
    for weight_index in range(weights.shape[1]):
        squared_norm += weights[0, weight_index] ** 2
        start_squared_norm += start_weights[0, weight_index] ** 2
    if squared_norm == 0:
        return np.inf
    scale = 1 / np.sqrt(squared_norm)
    start_scale = 1 / np.sqrt(start_squared_norm)
    for weight_index in range(weights.shape[1]):
        squared_distance += (weights[0, weight_index] * scale - start_weights[0, weight_index] * start_scale) ** 2
    return float(np.sqrt(squared_distance))


def is_misclassified(
    Z: Floats, labels: Int32Array | None, row_index: int, weights: Floats, config: MarginConfig, norm: float
) -> bool:
    """Return whether `weights` misclassify the row at `row_index`, using the exact sign of its margin.

    This is slow, so callers first skip the rows whose float margin exceeds `compute_safe_margin`.
    """
    margin = compute_excess_margin(Z, labels, row_index, weights, config, norm)
    if margin != 0:
        return margin < 0
    if labels is None:
        return bool(is_binary_tie_lost(config.tie_sign, Z[row_index, 0]))
    competing_class = find_top_class(Z, row_index, weights, config, norm, labels[row_index])
    return bool(is_multiclass_tie_lost(config.tie_sign, labels[row_index], competing_class))


def compute_float_margin(Z: Floats, labels: Int32Array | None, row_index: int, weights: Floats) -> float:
    """Return y·score, or the true class's score minus the highest other score, in floats."""
    if labels is None:
        return compute_float_score(Z, row_index, weights, 0)
    competing_score = -np.inf
    for unit_index in range(len(weights)):
        if unit_index != labels[row_index]:
            competing_score = max(competing_score, compute_float_score(Z, row_index, weights, unit_index))
    return compute_float_score(Z, row_index, weights, labels[row_index]) - competing_score


def compute_float_score(Z: Floats, row_index: int, weights: Floats, unit_index: int) -> float:
    score = 0.0
    for weight_index in range(Z.shape[1]):
        score += Z[row_index, weight_index] * weights[unit_index, weight_index]
    return score


def compute_l1_norm(weights: Floats, config: MarginConfig) -> float:
    """Return theta + Σ|weights|."""
    norm = config.theta
    unit_count, weight_count = weights.shape
    for unit_index in range(unit_count):
        for weight_index in range(weight_count):
            norm += abs(weights[unit_index, weight_index])
    return norm


def compute_error_bound(norm: float, config: MarginConfig) -> float:
    """Return a bound on the rounding error of a float margin. It is 0 for small integers."""
    error_bound = config.relative_error_bound * norm
    return 0.0 if error_bound < 1 and norm < config.max_exact_norm else error_bound


def compute_safe_margin(norm: float, config: MarginConfig) -> float:
    """Return the float margin above which a row is certainly classified correctly."""
    return config.theta * config.bias_input + compute_error_bound(norm, config)


def compute_excess_margin(
    Z: Floats, labels: Int32Array | None, row_index: int, weights: Floats, config: MarginConfig, norm: float
) -> float:
    """Return the margin of row `row_index` minus theta, with an exact sign."""
    margin = compute_float_margin(Z, labels, row_index, weights) - config.theta * config.bias_input
    error_bound = compute_error_bound(norm, config)
    if abs(margin) > error_bound or error_bound == 0:
        return margin
    threshold = multiply_exactly(config.theta, config.bias_input, norm < config.max_exact_norm)
    return to_float(subtract_exactly(compute_exact_margin(Z, labels, row_index, weights, config, norm), threshold))


def find_top_class(
    Z: Floats, row_index: int, weights: Floats, config: MarginConfig, norm: float, excluded_class: int
) -> int:
    """Return the lowest class index with the highest score on row `row_index`, other than `excluded_class`."""
    top_class = -1
    top_score = -np.inf
    error_bound = compute_error_bound(norm, config)
    is_integer = norm < config.max_exact_norm
    for unit_index in range(len(weights)):
        score = compute_float_score(Z, row_index, weights, unit_index)
        if unit_index == excluded_class or score <= top_score - error_bound:
            continue
        if score <= top_score + error_bound:
            exact_score = compute_exact_score(Z, row_index, weights, unit_index, is_integer)
            exact_top_score = compute_exact_score(Z, row_index, weights, top_class, is_integer)
            if to_float(subtract_exactly(exact_score, exact_top_score)) <= 0:
                continue
        top_class = unit_index
        top_score = score
    return top_class


def compare_margins(
    Z: Floats,
    labels: Int32Array | None,
    row_index: int,
    other_row_index: int,
    weights: Floats,
    config: MarginConfig,
    norm: float,
) -> float:
    """Return the margin of row `row_index` minus that of row `other_row_index`. The difference must be near 0."""
    margin = compute_exact_margin(Z, labels, row_index, weights, config, norm)
    other_margin = compute_exact_margin(Z, labels, other_row_index, weights, config, norm)
    return to_float(subtract_exactly(margin, other_margin))


def compute_exact_margin(
    Z: Floats, labels: Int32Array | None, row_index: int, weights: Floats, config: MarginConfig, norm: float
) -> ExactSum:
    is_integer = norm < config.max_exact_norm
    if labels is None:
        return compute_exact_score(Z, row_index, weights, 0, is_integer)
    competing_class = find_top_class(Z, row_index, weights, config, norm, labels[row_index])
    true_score = compute_exact_score(Z, row_index, weights, labels[row_index], is_integer)
    return subtract_exactly(true_score, compute_exact_score(Z, row_index, weights, competing_class, is_integer))


def compute_exact_score(Z: Floats, row_index: int, weights: Floats, unit_index: int, is_integer: bool) -> ExactSum:
    integer_sum = np.uint64(0)
    float_sum = 0.0
    for weight_index in range(Z.shape[1]):
        integer_product, float_product = multiply_exactly(
            Z[row_index, weight_index], weights[unit_index, weight_index], is_integer
        )
        integer_sum += integer_product
        float_sum += float_product
    return integer_sum, float_sum


def multiply_exactly(left: float, right: float, is_integer: bool) -> ExactSum:
    if is_integer:
        return np.uint64(np.int64(left)) * np.uint64(np.int64(right)), 0.0
    return np.uint64(0), left * right


def subtract_exactly(left: ExactSum, right: ExactSum) -> ExactSum:
    return left[0] - right[0], left[1] - right[1]


def to_float(exact_sum: ExactSum) -> float:
    return float(np.int64(exact_sum[0])) + exact_sum[1]
