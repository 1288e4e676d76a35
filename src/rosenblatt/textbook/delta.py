"""The delta rule (Widrow–Hoff, Adaline): every row, even a correct one, adds rate·(y − score)·x to the weights."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import ROUND_DOWN, Context
from fractions import Fraction
from itertools import islice, repeat
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rosenblatt.core.arrays import Floats
from rosenblatt.errors import DataError, DataWarning
from rosenblatt.logic.decimals import RealNumber, format_number, to_fraction
from rosenblatt.message_templates import OptionReference
from rosenblatt.textbook.history import STEPS_PER_BLOCK, PlaTrace, iter_permutations
from rosenblatt.textbook.loops import ALL_MISCLASSIFIED_ROWS
from rosenblatt.textbook.problem import Int64Array, PlaProblem

_MAX_EXACT_VISIT_COUNT = 100  # Each update adds digits to the weights, so a longer run uses floats.
_DIVERGENCE_FACTOR = 1e6  # Relative to the largest initial residual.
_CONVERGENCE_TOLERANCE = 1e-9  # The run has converged if no score changes by more than this in one pass.
_MAX_STORED_WEIGHT_COUNT = 2**27  # 1 GB.


@dataclass(frozen=True, eq=False, kw_only=True)
class DeltaRuleTrace(PlaTrace):
    """A trace that stores every step's weights, in the caller's units. They are Fractions if the run is exact."""

    weights_by_step: NDArray[Any]
    stop_reason: str  # "settled", "diverged" or "stopped".

    def get_weights(self, steps: ArrayLike) -> Floats:
        return self.weights_by_step[np.array(steps, dtype=np.int64, ndmin=1)]

    def iter_weight_blocks(self, first_step: int = 0) -> Iterator[Floats]:
        for step in range(first_step, len(self.weights_by_step), STEPS_PER_BLOCK):
            yield self.weights_by_step[step : step + STEPS_PER_BLOCK]

    @property
    def cycle(self) -> None:
        return None

    def get_update_visit_indices(self) -> Int64Array:
        return np.arange(1, len(self.update_rows) + 1) * self.visits_per_update - 1

    @property
    def visit_count(self) -> int:
        return len(self.update_rows) * self.visits_per_update


def run_delta_rule(
    problem: PlaProblem,
    selection_strategy: str,
    *,
    rate: RealNumber,
    max_updates: int,
    max_passes: int | None,
    seed: int,
    stop_on_convergence: bool,
) -> DeltaRuleTrace:
    """Make `max_updates` updates. Stop early on divergence or, with `stop_on_convergence`, on convergence."""
    if max_updates * problem.initial_weights.size > _MAX_STORED_WEIGHT_COUNT:
        raise DataError(
            t"The delta rule stores every step's weights, which would exceed 1 GB. "
            t"Give a lower {OptionReference('max_updates')} or {OptionReference('max_passes')}."
        )
    row_count = len(problem.Z)
    config = problem.margin_config
    is_batch = selection_strategy == "all"
    max_visits = max_updates * row_count if is_batch else max_updates
    is_exact = bool(config.max_exact_norm) and max_visits <= _MAX_EXACT_VISIT_COUNT
    convert_numbers: Any = np.frompyfunc(Fraction, 1, 1) if is_exact else np.float64
    Z = convert_numbers(problem.Z) / convert_numbers(config.bias_input)
    weights = convert_numbers(problem.initial_weights[0]) * convert_numbers(problem.weight_scale)
    if max(abs(Z).max(), abs(weights).max()) > 1e30:
        raise DataError("Values above 1e30 would overflow the delta rule. Rescale the data.")
    rates = convert_numbers(to_fraction(rate)) * (problem.learning_rates != 0)
    max_residual = _DIVERGENCE_FACTOR * (1 + abs(1 - Z @ weights).max())

    row_orders: Iterator[Any]
    if selection_strategy == "shuffle":
        row_orders = iter_permutations(row_count, seed)
    else:
        row_orders = repeat([ALL_MISCLASSIFIED_ROWS] if is_batch else range(row_count))
    update_row_indices = np.empty(max_updates, np.int32)
    weights_by_step = np.empty((max_updates + 1, 1, len(weights)), weights.dtype)
    weights_by_step[0] = weights
    step = 0
    stop_reason = "stopped"
    while step < max_updates and stop_reason == "stopped":
        pass_start_weights = weights
        for row_index in islice(next(row_orders), max_updates - step):
            # A row z of Z is y·x and y² is 1, so (1 − z·w)·z equals (y − score)·x.
            batch = Z if is_batch else Z[row_index : row_index + 1]
            residuals = 1 - batch @ weights
            if abs(residuals).max() > max_residual:
                stop_reason = "diverged"
                break
            weights = weights + rates * (residuals @ batch)
            update_row_indices[step] = row_index
            step += 1
            weights_by_step[step] = weights
        else:
            if stop_on_convergence and abs(Z @ (weights - pass_start_weights)).max() <= _CONVERGENCE_TOLERANCE:
                stop_reason = "settled"
    _warn_if_diverging(Z, weights_by_step[0, 0], weights, rates, is_batch=is_batch)

    if not is_exact:
        config = config._replace(max_exact_norm=0.0)
    return DeltaRuleTrace(
        problem=replace(problem, initial_weights=weights_by_step[0], margin_config=config, weight_scale=Fraction(1)),
        selection_strategy=selection_strategy,
        update_rows=update_row_indices[:step],
        checkpoints={},
        computed_update_count=step,
        is_exact=is_exact,
        max_passes=max_passes,
        seed=seed,
        weights_by_step=weights_by_step[: step + 1],
        stop_reason=stop_reason,
    )


def _warn_if_diverging(
    Z: Floats, initial_weights: Floats, final_weights: Floats, rates: Floats, *, is_batch: bool
) -> None:
    initial_error, final_error = (float(((1 - Z @ weights) ** 2).sum()) for weights in (initial_weights, final_weights))
    if final_error <= initial_error:
        return
    # Below the stability limit, no update increases the magnitude of its own residual.
    learned_columns = Z[:, rates != 0].astype(float)
    squared_norm = np.linalg.norm(learned_columns, 2) ** 2 if is_batch else (learned_columns**2).sum(axis=1).max()
    stability_limit = 2 / squared_norm
    if rates.max() >= stability_limit:
        safe_rate = float(Context(prec=2, rounding=ROUND_DOWN).create_decimal(stability_limit))
        warnings.warn(
            f"The squared error rose from {format_number(initial_error, digits=4)} to "
            f"{format_number(final_error, digits=4)}. The delta rule can diverge at this rate, "
            f"but not at a rate below {format_number(safe_rate)}.",
            DataWarning,
            stacklevel=4,
        )
