"""The driver of the perceptron learning algorithm: it runs updates in chunks, with a checkpoint after each.

A scheduler selects the rows of each chunk, and decides when the run ends.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from rosenblatt.core.arrays import Floats
from rosenblatt.errors import DataError
from rosenblatt.textbook import dispatch, loops
from rosenblatt.textbook.dual_form import can_use_dual_form, run_dual_updates
from rosenblatt.textbook.history import STEPS_PER_BLOCK, PlaTrace, compute_pass_indices, iter_permutations
from rosenblatt.textbook.problem import Int32Array, PlaProblem
from rosenblatt.utils.text import pluralize

_MAX_CHUNK_UPDATE_COUNT = 2**16
_MAX_CHUNK_VISIT_COUNT = 2**17
_INITIAL_CHUNK_VISIT_COUNT = 2**6  # Small, so that a short run or an early cycle needs no compilation.
_MIN_SCREENING_ROW_COUNT = 2**12  # With fewer rows, a full scan is faster than screening.
_MAX_SCREENING_RADIUS = 0.25
_MIN_SCREENING_RADIUS = 1e-6
_MAX_REPEATED_UPDATE_COUNT = 2**28  # 1 GB of row indices.


class _UpdateChunk(NamedTuple):
    problem: PlaProblem  # Restricted to `row_indices`.
    row_indices: Int32Array
    limits: loops.ChunkLimits
    max_update_count: int


class _ChunkOutcome(NamedTuple):
    chunk: _UpdateChunk
    chunk_row_indices: Int32Array  # Each update's index in the chunk.
    update_rows: Int32Array  # Each update's index in the full problem.
    visit_count: int
    has_unchanged_weights: bool


def run_pla(
    problem: PlaProblem,
    selection_strategy: str,
    *,
    max_updates: int,
    max_passes: int | None,
    seed: int,
    rng: np.random.Generator,
    progress: Callable[[int, int], None] | None,
) -> PlaTrace:
    """Run the algorithm until convergence, `max_updates` or `max_passes`.

    The strategy "shuffle" derives its permutations from `seed`, and "random" draws from `rng`.
    """
    is_dual = can_use_dual_form(problem, selection_strategy, max_updates)
    scheduler: _ShuffleScheduler | _ScreeningScheduler
    if selection_strategy == "shuffle":
        scheduler = _ShuffleScheduler(problem, max_passes, seed)
    else:
        scheduler = _ScreeningScheduler(problem, selection_strategy, max_passes, is_dual=is_dual)
    weights = problem.initial_weights.copy()
    checkpoints = {0: weights.copy()}
    update_row_blocks = [np.empty(0, np.int32)]
    step = 0
    max_norm = 0.0
    while step < max_updates and (chunk := scheduler.create_chunk(weights)):
        start_weights = checkpoints[step]
        chunk_row_indices = np.empty(min(chunk.max_update_count, max_updates - step), np.int32)
        if is_dual:
            update_count = run_dual_updates(
                problem, weights, selection_strategy, chunk.limits.start_row, chunk_row_indices
            )
            visit_count = update_count
        else:
            update_count, visit_count, chunk_max_norm = dispatch.dispatch_loop(
                loops.run_updates,
                chunk.problem.Z,
                chunk.problem.class_indices,
                weights,
                start_weights,
                problem.learning_rates,
                problem.margin_config,
                loops.SELECTION_STRATEGIES.index(selection_strategy),
                rng if selection_strategy == "random" else None,
                chunk.limits,
                chunk_row_indices,
                multiplication_count=chunk.limits.max_visits * weights.size,
            )
            max_norm = max(max_norm, chunk_max_norm)
        if update_count == 0:
            break
        chunk_row_indices = chunk_row_indices[:update_count]
        update_row_indices = (
            chunk_row_indices.copy() if selection_strategy == "all" else chunk.row_indices[chunk_row_indices]
        )
        is_unchanged = np.array_equal(weights, start_weights)
        scheduler.record_chunk(_ChunkOutcome(chunk, chunk_row_indices, update_row_indices, visit_count, is_unchanged))
        update_row_blocks.append(update_row_indices)
        step += update_count
        checkpoints[step] = weights.copy()
        if progress:
            progress(step, max_updates)
    trace = PlaTrace(
        problem=problem,
        selection_strategy=selection_strategy,
        update_rows=np.concatenate(update_row_blocks),
        checkpoints=checkpoints,
        computed_update_count=step,
        is_exact=max_norm < problem.margin_config.max_exact_norm,
        max_passes=max_passes,
        seed=seed,
    )
    return scheduler.finalize_trace(trace, max_updates)


class _ShuffleScheduler:
    """Schedules pick="shuffle". A chunk is a concatenation of complete, independently permuted passes."""

    def __init__(self, problem: PlaProblem, max_passes: int | None, seed: int) -> None:
        self._problem = problem
        self._permutations = islice(iter_permutations(len(problem.Z), seed), max_passes)
        self._visit_count = 0
        self._visit_index_blocks = [np.empty(0, np.int64)]

    def create_chunk(self, weights: Floats) -> _UpdateChunk | None:
        completed_pass_count = self._visit_count // len(self._problem.Z)
        pass_count = 1 + min(completed_pass_count, _MAX_CHUNK_VISIT_COUNT // self._problem.Z.size)
        permutations = list(islice(self._permutations, pass_count))
        if not permutations:
            return None
        row_indices = np.concatenate(permutations)
        limits = loops.ChunkLimits(start_row=0, max_direction_change=np.inf, max_visits=len(row_indices))
        return _UpdateChunk(self._problem.select_rows(row_indices), row_indices, limits, len(row_indices))

    def record_chunk(self, outcome: _ChunkOutcome) -> None:
        self._visit_index_blocks.append(self._visit_count + outcome.chunk_row_indices.astype(np.int64))
        self._visit_count += len(outcome.chunk.row_indices)

    def finalize_trace(self, trace: PlaTrace, max_updates: int) -> PlaTrace:
        return replace(
            trace,
            has_reached_max_passes=trace.computed_update_count < max_updates,
            shuffled_visit_indices=np.concatenate(self._visit_index_blocks),
        )


class _ScreeningScheduler:
    """Schedules the strategies with a fixed row order, and detects cycles.

    A row whose cosine with the weights is c stays correct until their direction changes by c. So on a large problem
    a chunk scans only the rows with a cosine below a screening radius r, and ends when the direction has changed by r.
    """

    def __init__(self, problem: PlaProblem, selection_strategy: str, max_passes: int | None, *, is_dual: bool) -> None:
        Z = problem.Z
        self._problem = problem
        self._is_dual = is_dual
        self._is_deterministic = selection_strategy != "random"
        self._max_passes = max_passes if selection_strategy == "cycle" else None
        self._all_rows = np.arange(len(Z), dtype=np.int32)
        self._row_norms = np.sqrt(np.einsum("ij,ij->i", Z, Z))
        is_binary = problem.class_indices is None
        self._can_screen = len(Z) >= _MIN_SCREENING_ROW_COUNT and is_binary and not problem.margin_config.theta
        self._screening_radius = _MAX_SCREENING_RADIUS
        self._visit_budget = _MAX_CHUNK_VISIT_COUNT if self._can_screen else _INITIAL_CHUNK_VISIT_COUNT
        self._pass_number = 1
        self._last_row = loops.NO_ROW
        self._cycle_rows: Int32Array | None = None

    def create_chunk(self, weights: Floats) -> _UpdateChunk | None:
        if self._cycle_rows is not None or (self._max_passes and self._pass_number > self._max_passes):
            return None
        problem = self._problem
        row_indices = self._all_rows
        max_direction_change = np.inf
        weight_norm = np.linalg.norm(weights)
        if self._can_screen and self._screening_radius < _MAX_SCREENING_RADIUS and weight_norm > 1e-100:
            # The two small constants cover the rounding error of this test.
            max_projections = (self._screening_radius + 1e-9) * self._row_norms + 1e-140
            row_indices = row_indices[problem.Z @ (weights[0] / weight_norm) <= max_projections]
            if not len(row_indices):
                return None
            problem = problem.select_rows(row_indices)
            max_direction_change = self._screening_radius
        limits = loops.ChunkLimits(
            start_row=int(row_indices.searchsorted(np.int32(self._last_row), side="right")),
            max_direction_change=max_direction_change,
            max_visits=max(8 * len(self._all_rows), self._visit_budget),
        )
        # The dual form does not count visits, so the budget limits its updates.
        max_update_count = self._visit_budget if self._is_dual else _MAX_CHUNK_UPDATE_COUNT
        return _UpdateChunk(problem, row_indices, limits, min(max_update_count, _MAX_CHUNK_UPDATE_COUNT))

    def record_chunk(self, outcome: _ChunkOutcome) -> None:
        update_row_indices = outcome.update_rows
        if self._is_deterministic and outcome.has_unchanged_weights and update_row_indices[-1] == self._last_row:
            self._cycle_rows = update_row_indices
        if self._max_passes:
            self._pass_number += int(update_row_indices[0] <= self._last_row) + int(
                compute_pass_indices(update_row_indices)[-1]
            )
        self._last_row = int(update_row_indices[-1])
        self._visit_budget = min(2 * self._visit_budget, _MAX_CHUNK_VISIT_COUNT)
        # Screening costs one pass over the rows, so adjust the radius until a chunk costs several passes.
        limits = outcome.chunk.limits
        is_screened = limits.max_direction_change < np.inf
        if outcome.visit_count >= limits.max_visits or not is_screened:
            self._screening_radius = max(self._screening_radius / 2, _MIN_SCREENING_RADIUS)
        elif outcome.visit_count < len(self._all_rows) and len(update_row_indices) < _MAX_CHUNK_UPDATE_COUNT:
            self._screening_radius *= 2

    def finalize_trace(self, trace: PlaTrace, max_updates: int) -> PlaTrace:
        if self._cycle_rows is not None:
            if self._max_passes:
                max_updates = min(max_updates, trace.computed_update_count + len(self._cycle_rows) * self._max_passes)
            trace = _repeat_cycle(trace, self._cycle_rows, max_updates)
        if not self._max_passes:
            return trace
        update_count = int(compute_pass_indices(trace.update_rows).searchsorted(self._max_passes))
        return trace.truncate(update_count, has_reached_max_passes=update_count < max_updates)


def _repeat_cycle(trace: PlaTrace, cycle_row_indices: Int32Array, max_updates: int) -> PlaTrace:
    """Extend `trace`, which ends with `cycle_row_indices`, to `max_updates` by repeating them."""
    step = trace.computed_update_count
    remaining_count = max_updates - step
    if remaining_count > _MAX_REPEATED_UPDATE_COUNT:
        raise DataError(
            f"The run repeats a cycle of {pluralize(len(cycle_row_indices), 'update')} indefinitely, and "
            f"{max_updates:,} updates are too many to store. Give a lower limit."
        )
    cycle_count = remaining_count // len(cycle_row_indices)
    checkpoint_interval = len(cycle_row_indices) * (1 + cycle_count // STEPS_PER_BLOCK)
    checkpoints = dict.fromkeys(range(step, max_updates + 1, checkpoint_interval), trace.checkpoints[step])
    repeated_row_indices = np.tile(cycle_row_indices, cycle_count + 1)[:remaining_count]
    return replace(
        trace,
        update_rows=np.concatenate([trace.update_rows, repeated_row_indices]),
        checkpoints=trace.checkpoints | checkpoints,
    )
