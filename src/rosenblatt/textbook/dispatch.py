"""Selection of a backend for `loops.py`: the interpreter for short work, and Numba for long work.

Importing Numba takes longer than a typical exercise, and compiling takes seconds. Both backends run the same source
and give the same result. A small non-separable problem can take 100,000 updates, which is slow on either, so it is
solved in the dual form (`dual_form.py`).
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from inspect import getmembers, isfunction
from math import inf
from time import thread_time
from typing import Any, Literal

import numpy as np

from rosenblatt.core.arrays import Floats
from rosenblatt.textbook import loops
from rosenblatt.textbook.problem import Int32Array, Int64Array, PlaProblem

type LoopBackend = Literal["dual", "python", "compiled"]

_SECONDS_PER_MULTIPLICATION = 2e-7  # In the interpreter.
_MAX_SMALL_PROBLEM_CELL_COUNT = (
    64  # At this size, the interpreter finishes a run of the default length within a second.
)
_SMALL_PROBLEM_BUDGET_SECONDS = 1.5
_DEFAULT_BUDGET_SECONDS = 0.1
# Above either size, compiling is faster than the dual form.
_MAX_DUAL_ROW_COUNT = 24
_MAX_DUAL_CELL_COUNT = 256
# Compiled without fastmath, which could reorder or fuse their operations.
_STRICT_ROUNDING_FUNCTIONS = (
    loops.update_unit_weights,
    loops.compute_exact_score,
    loops.multiply_exactly,
    loops.subtract_exactly,
)


@dataclass
class _DispatchState:
    interpreted_seconds: float = 0.0  # CPU time, so that system load does not trigger compilation.
    forced_backend: LoopBackend | None = None
    on_compile: Callable[[], object] | None = None


_state = _DispatchState()


def dispatch_loop[Result](loop: Callable[..., Result], Z: Floats, *arguments: Any, multiplication_count: int) -> Result:
    """Return `loop(Z, *arguments)`. Compile `loop` if `multiplication_count` predicts exceeding the time budget."""
    if _should_compile(Z.size, multiplication_count):
        from rosenblatt.perceptron.jit.compiler import on_first_compile

        _state.interpreted_seconds = inf
        with on_first_compile(_state.on_compile) if _state.on_compile else nullcontext():
            loop_result: Result = _get_compiled_loops()[loop](Z, *arguments)
        return loop_result
    start_time = thread_time()
    # A memoryview yields Python floats, which are several times faster than NumPy scalars.
    argument_views = [argument.data if isinstance(argument, np.ndarray) else argument for argument in (Z, *arguments)]
    with np.errstate(over="ignore"):
        loop_result = loop(*argument_views)
    _state.interpreted_seconds += thread_time() - start_time
    return loop_result


@contextmanager
def use_backend(backend: LoopBackend) -> Iterator[None]:
    """Force `backend` within the block, to compare backends. "dual" falls back to "python" where it does not apply."""
    previous_backend = _state.forced_backend
    previous_seconds = _state.interpreted_seconds
    _state.forced_backend = backend
    try:
        yield
    finally:
        _state.forced_backend = previous_backend
        _state.interpreted_seconds = previous_seconds


@contextmanager
def report_compilation(callback: Callable[[], object]) -> Iterator[None]:
    """Call `callback` once if a loop is compiled within the block. A cache hit does not count."""
    _state.on_compile = cache(callback)
    try:
        yield
    finally:
        _state.on_compile = None


def should_bypass_loops(problem: PlaProblem) -> bool:
    """Return whether `problem` is binary, and small enough for the dual form and for replay in NumPy."""
    if _state.forced_backend in ("python", "compiled") or problem.class_indices is not None:
        return False
    return len(problem.Z) <= _MAX_DUAL_ROW_COUNT and problem.Z.size <= _MAX_DUAL_CELL_COUNT


def replay_weights(problem: PlaProblem, weights: Floats, update_rows: Int32Array, steps: Int64Array) -> Floats:
    """Apply `update_rows` to `weights` in place, and return the weights at each of the sorted `steps`."""
    update_rows = update_rows[: steps[-1]]
    is_batch = loops.ALL_MISCLASSIFIED_ROWS in update_rows[:1]
    if should_bypass_loops(problem) and not is_batch:
        # A cumulative sum adds in order, so it rounds as the loop does.
        weights_by_step = np.vstack([weights, problem.compute_update_vectors()[update_rows]]).cumsum(axis=0)
        weights[0] = weights_by_step[-1]
        return np.asarray(weights_by_step[steps, None])
    replayed_weights = np.empty((len(steps), *weights.shape))
    rows_per_update = len(problem.Z) if is_batch else 1
    dispatch_loop(
        loops.replay_updates,
        problem.Z,
        problem.class_indices,
        weights,
        problem.learning_rates,
        problem.margin_config,
        update_rows,
        steps,
        replayed_weights,
        multiplication_count=len(update_rows) * weights.size * rows_per_update + replayed_weights.size,
    )
    return replayed_weights


def _should_compile(cell_count: int, multiplication_count: int) -> bool:
    if _state.forced_backend:
        return _state.forced_backend == "compiled"
    budget_seconds = (
        _SMALL_PROBLEM_BUDGET_SECONDS if cell_count <= _MAX_SMALL_PROBLEM_CELL_COUNT else _DEFAULT_BUDGET_SECONDS
    )
    return _state.interpreted_seconds + multiplication_count * _SECONDS_PER_MULTIPLICATION > budget_seconds


@cache
def _get_compiled_loops() -> dict[Callable[..., Any], Any]:
    """Map each entry point of `loops.py` to a dispatcher that compiles it on its first call."""
    from numba.extending import register_jitable

    from rosenblatt.perceptron.jit.compiler import FASTMATH_FLAGS, compile_cached

    for _, function in getmembers(loops, isfunction):
        fastmath = False if function in _STRICT_ROUNDING_FUNCTIONS else FASTMATH_FLAGS
        register_jitable(fastmath=fastmath, error_model="numpy")(function)
    entry_points = (
        loops.run_updates,
        loops.replay_updates,
        loops.refine_margins,
        loops.compute_multiclass_margins,
        loops.predict_multiclass,
    )
    return {loop: compile_cached(loop) for loop in entry_points}
