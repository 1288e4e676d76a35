"""The trace of a run, from which the weights of any step are replayed.

An update changes the weights for a misclassified row. A visit evaluates a row, whether or not an update follows.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice, repeat
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rosenblatt.core.arrays import Floats
from rosenblatt.textbook import dispatch, scores
from rosenblatt.textbook.problem import Int32Array, Int64Array, PlaProblem

FULL_PASS_STRATEGIES = ("cycle", "shuffle", "all")  # Each of their passes visits every row.
STEPS_PER_BLOCK = 1024

_MAX_BLOCK_WEIGHT_COUNT = 2**22


@dataclass(frozen=True, eq=False)
class PlaTrace:
    """The updates of a run. Weights are in scaled units, with shape (n_steps, n_units, 1 + n_features)."""

    problem: PlaProblem
    selection_strategy: str
    update_rows: Int32Array
    checkpoints: dict[int, Floats]  # Weights by step, in step order. They bound the length of a replay.
    computed_update_count: int  # Any later updates are repetitions of a cycle.
    is_exact: bool
    max_passes: int | None
    seed: int
    has_reached_max_passes: bool = False
    shuffled_visit_indices: Int64Array | None = None  # Each update's visit index, stored only for "shuffle".

    def __post_init__(self) -> None:
        self.update_rows.flags.writeable = False

    def truncate(self, step: int, *, has_reached_max_passes: bool = False) -> PlaTrace:
        """Return the trace of the first `step` updates."""
        return replace(
            self,
            update_rows=self.update_rows[:step],
            computed_update_count=min(self.computed_update_count, step),
            has_reached_max_passes=has_reached_max_passes,
        )

    def get_weights(self, steps: ArrayLike) -> Floats:
        """Return the weights at `steps`, each replayed from its checkpoint. A negative step counts from the end."""
        step_array = np.array(steps, dtype=np.int64, ndmin=1)
        last_step = len(self.update_rows)
        if ((step_array > last_step) | (step_array < -last_step - 1)).any():
            raise IndexError(f"The steps of this run are 0 to {last_step:,}.")
        step_array %= last_step + 1
        checkpoint_steps = np.array(list(self.checkpoints))
        start_steps = checkpoint_steps[checkpoint_steps.searchsorted(step_array, side="right") - 1]
        sort_order = step_array.argsort()
        weights = np.empty((len(step_array), *self.problem.initial_weights.shape))
        for group_indices in np.split(sort_order, np.flatnonzero(np.diff(start_steps[sort_order])) + 1):
            if len(group_indices):
                start_step = int(start_steps[group_indices[0]])
                start_weights = self.checkpoints[start_step].copy()
                weights[group_indices] = dispatch.replay_weights(
                    self.problem, start_weights, self.update_rows[start_step:], step_array[group_indices] - start_step
                )
        return weights

    def iter_weight_blocks(self, first_step: int = 0) -> Iterator[Floats]:
        """Yield the weights of every step from `first_step`, in blocks."""
        weights = self.get_weights(first_step)[0]
        yield weights[None].copy()
        block_size = max(1, min(STEPS_PER_BLOCK, _MAX_BLOCK_WEIGHT_COUNT // weights.size))
        for step in range(first_step, len(self.update_rows), block_size):
            offsets = np.arange(1, min(block_size, len(self.update_rows) - step) + 1)
            yield dispatch.replay_weights(self.problem, weights, self.update_rows[step:], offsets)

    def iter_weight_blocks_for_steps(self, steps: ArrayLike) -> Iterator[Floats]:
        """Yield the weights at `steps`, in blocks."""
        block_count = 1 + np.size(steps) // STEPS_PER_BLOCK
        return map(self.get_weights, np.array_split(np.ravel(steps), block_count))

    @cached_property
    def cycle(self) -> tuple[int, int] | None:
        """The first step whose state (weights and position in the pass) recurs, and the period, if any."""
        if self.selection_strategy in ("random", "shuffle"):
            return None
        trace = self.truncate(self.computed_update_count)
        pass_positions = np.zeros(self.computed_update_count + 1, np.int32)
        if self.selection_strategy == "cycle":
            pass_positions[1:] = (trace.update_rows + 1) % len(self.problem.Z)
        # Each state determines the next, so if any state has recurred, the last one has.
        last_weights = trace.get_weights(-1)
        is_equal = np.concatenate(
            [(weight_block == last_weights).all(axis=(1, 2)) for weight_block in trace.iter_weight_blocks()]
        )
        matching_steps = np.flatnonzero(is_equal & (pass_positions == pass_positions[-1]))[:-1]
        if not len(matching_steps):
            return None
        period = self.computed_update_count - int(matching_steps[-1])
        early_blocks = trace.truncate(matching_steps[-1]).iter_weight_blocks()
        block_pairs = zip(early_blocks, trace.iter_weight_blocks(period), strict=True)
        is_equal = np.concatenate(
            [(weight_block == shifted_block).all(axis=(1, 2)) for weight_block, shifted_block in block_pairs]
        )
        is_recurring = is_equal & (pass_positions[:-period] == pass_positions[period:])
        return int(is_recurring.argmax()), period

    @cached_property
    def converged(self) -> bool:
        return not scores.mask_misclassified(self.problem, self.get_weights(-1)).any()

    @property
    def has_passes(self) -> bool:
        """Whether visits are grouped into passes. "random" and "worst" have none; "first" ends one at a mistake."""
        return self.selection_strategy not in ("random", "worst")

    @property
    def visits_per_update(self) -> int:
        """The visit count per update, for strategies where it is constant: the row count for "all", otherwise 1."""
        return len(self.problem.Z) if self.selection_strategy == "all" else 1

    def get_update_visit_indices(self) -> Int64Array:
        """Return the zero-based index of the visit at which each update was made."""
        if self.shuffled_visit_indices is not None:
            return self.shuffled_visit_indices
        if self.selection_strategy == "cycle":
            return compute_pass_indices(self.update_rows) * len(self.problem.Z) + self.update_rows
        if self.selection_strategy == "first":
            return np.cumsum(self.update_rows + 1, dtype=np.int64) - 1
        return np.arange(1, len(self.update_rows) + 1) * self.visits_per_update - 1

    @cached_property
    def visit_count(self) -> int:
        row_count = len(self.problem.Z)
        visit_count = int(self.get_update_visit_indices().max(initial=-1)) + 1
        if self.selection_strategy in ("cycle", "shuffle") and (self.converged or self.has_reached_max_passes):
            visit_count += -visit_count % row_count  # The remainder of the last pass with an update.
        if self.converged and self.has_passes:
            visit_count += row_count  # The pass that confirms convergence.
        return min(visit_count, self.max_passes * row_count) if self.max_passes else visit_count

    def get_pass_end_steps(self) -> Int64Array:
        """Return step 0 and the step at the end of each pass, or every step for a strategy without full passes."""
        if self.selection_strategy not in FULL_PASS_STRATEGIES:
            return np.arange(len(self.update_rows) + 1)
        row_count = len(self.problem.Z)
        return self.get_update_visit_indices().searchsorted(np.arange(0, self.visit_count + row_count, row_count))

    def iter_visits(self) -> Iterator[tuple[int, int]]:
        """Yield the one-based pass number and the row index of each visit."""
        visits = (
            (pass_number, int(row_index))
            for pass_number, row_indices in enumerate(self._iter_passes(), 1)
            for row_index in row_indices
        )
        return islice(visits, self.visit_count)

    def count_votes(self) -> Int64Array:
        """Return the number of visits that each step's weights survived. With no visits, step 0 has one vote."""
        return np.diff(self.get_update_visit_indices(), prepend=0, append=max(self.visit_count, 1))

    def iter_voted_weight_blocks(self) -> Iterator[tuple[Int64Array, Floats]]:
        """Yield the vote counts and the weights of each block of steps."""
        votes = self.count_votes()
        step = 0
        for weight_block in self.iter_weight_blocks():
            yield votes[step : step + len(weight_block)], weight_block
            step += len(weight_block)

    def _iter_passes(self) -> Iterable[Iterable[Any]]:
        row_count = len(self.problem.Z)
        if not self.has_passes:
            return self.update_rows[:, None]
        if self.selection_strategy == "shuffle":
            return iter_permutations(row_count, self.seed)
        partial_passes = map(range, self.update_rows + 1) if self.selection_strategy == "first" else ()
        return chain(partial_passes, repeat(range(row_count)))


def iter_permutations(row_count: int, seed: int) -> Iterator[Int32Array]:
    """Yield the row order of each pass. It sorts random numbers, which the run page's JavaScript can reproduce."""
    rng = np.random.default_rng(seed)
    while True:
        yield rng.random(row_count).argsort().astype(np.int32)


def compute_pass_indices(update_rows: Int32Array) -> Int64Array:
    """Return each update's zero-based pass for pick="cycle". A pass begins where the row index does not increase."""
    return np.append(0, np.cumsum(update_rows[1:] <= update_rows[:-1]))[: len(update_rows)]
