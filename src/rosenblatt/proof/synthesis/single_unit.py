"""Threshold function identification: whether one unit computes a Boolean function, and with which integer weights.

The weights solve this program, first as a linear relaxation and then, if necessary, in integers:

    minimize Σ |w|  subject to  w·x + bias ≥ 0 on the on-set,  w·x + bias ≤ −1 on the off-set

Its constraints are generated lazily, from the rows that the last solution violates most.
"""

from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from itertools import chain, count
from typing import Any

import numpy as np
from highspy import Highs, HighsModelStatus, HighsVarType, kHighsInf
from numpy.typing import ArrayLike, NDArray

from rosenblatt.core.arrays import Floats
from rosenblatt.proof.deadline import Deadline
from rosenblatt.proof.separation.separability import separability
from rosenblatt.proof.separation.verdict import Verdict
from rosenblatt.proof.synthesis.circuit import BooleanFunction, Circuit, CircuitGate, split_cofactors

_FEASIBILITY_TOLERANCE = 1e-4


def find_binate_conflict(function: BooleanFunction) -> Verdict | None:
    """Return a proof of non-separability if `function` is binate in some input, else None.

    A binate input increases the output on one pair of rows and decreases it on another. A weight has only one sign,
    so those four rows prove that no single unit computes `function`.
    """
    row_count = len(function.on_set)
    for input_index in range(row_count.bit_length() - 1):
        on_0, on_1 = split_cofactors(function.on_set, input_index)
        off_0, off_1 = split_cofactors(function.off_set, input_index)
        rising_mask = off_0 & on_1
        falling_mask = on_0 & off_1
        if rising_mask.any() and falling_mask.any():
            cofactor_row_indices = split_cofactors(np.arange(row_count), input_index)
            conflict_row_indices = [
                int(row_indices.flat[mask.argmax()])
                for mask in (rising_mask, falling_mask)
                for row_indices in cofactor_row_indices
            ]
            return Verdict(False, (0, 1), rows=tuple(sorted(conflict_row_indices)), multipliers=(Fraction(1, 2),) * 4)
    return None


class ThresholdGateSolver:
    """Solves for one gate that computes `function` from `signals`. `verdict` says whether such a gate exists."""

    def __init__(self, circuit: Circuit, signals: list[int], function: BooleanFunction, deadline: Deadline) -> None:
        self._signals = signals
        self._deadline = deadline
        specified_row_indices = np.flatnonzero(function.on_set | function.off_set)
        self._labels = function.on_set[specified_row_indices]
        self._points = np.zeros((len(specified_row_indices), len(signals)), np.int8, order="F")
        for column_index, signal in enumerate(signals):
            self._points[:, column_index] = circuit.get_signal_values(signal)[specified_row_indices]

        if function.on_set.any() and function.off_set.any():
            verdict = separability(self._points, self._labels, deadline.remaining_seconds)
        else:
            zero_weights = (Fraction(0),) * len(signals)
            verdict = Verdict(True, (0, 1), zero_weights, Fraction(-1 if function.off_set.any() else 1))
        table_row_indices = tuple(specified_row_indices[list(verdict.rows)].tolist()) if verdict.rows else verdict.rows
        self.verdict = Verdict(
            verdict.separable, (0, 1), verdict.weights, verdict.bias, table_row_indices, verdict.multipliers
        )

    def find_gate(self, *, minimize_weights: bool) -> tuple[CircuitGate, bool]:
        """Return a gate with small integer weights, and whether their L1 norm is proven minimal.

        The function must be separable. With `minimize_weights`, the integer program is solved if
        rounding the relaxation does not reach its lower bound.
        """
        program = self._build_program()
        relaxed_weights = self._solve_with_lazy_constraints(program, is_integer=False)
        is_solved = relaxed_weights is not None and program.getModelStatus() == HighsModelStatus.kOptimal
        if relaxed_weights is None:
            proof_weights = np.array(self.verdict.weights)
            relaxed_weights = (proof_weights / (np.abs(proof_weights).max(initial=0) or 1)).astype(float)
        norm_lower_bound = np.ceil(np.abs(relaxed_weights).sum() - 1e-6) if is_solved else 0

        # The loop ends because the margin grows with the factor, while the rounding error is bounded.
        factors = chain(range(1, 8), (2**exponent for exponent in count(3)))
        candidates = (np.rint(relaxed_weights * factor) for factor in factors)
        weights = next(filter(self._is_separating, candidates))
        is_minimal = np.abs(weights).sum() <= norm_lower_bound
        if minimize_weights and is_solved and not is_minimal:
            integer_weights = self._solve_integer_program(program)
            if integer_weights is not None and self._is_separating(integer_weights):
                is_minimal = program.getModelStatus() == HighsModelStatus.kOptimal
                weights = min(integer_weights, weights, key=lambda candidate: np.abs(candidate).sum())
        return self._make_gate(weights), bool(is_minimal)

    def _build_program(self) -> Any:
        """Return a HiGHS model whose variables are max(w, 0), then max(−w, 0), then the bias."""
        program = Highs()
        program.silent()
        program.setOptionValue("mip_rel_gap", 0)
        variable_count = 2 * len(self._signals)
        lower_bounds = np.append(np.zeros(variable_count), -kHighsInf)
        upper_bounds = np.full(variable_count + 1, kHighsInf)
        program.addVars(variable_count + 1, lower_bounds, upper_bounds)
        program.changeColsCost(variable_count, np.arange(variable_count, dtype=np.int32), np.ones(variable_count))
        return program

    def _solve_integer_program(self, program: Any) -> Floats | None:
        variable_count = 2 * len(self._signals)
        variable_types = np.full(variable_count, HighsVarType.kInteger)
        program.changeColsIntegrality(variable_count, np.arange(variable_count, dtype=np.int32), variable_types)
        program.HandleUserInterrupt = True
        # HiGHS blocks the thread that calls it, so a worker calls it and this thread can receive Ctrl-C.
        with ThreadPoolExecutor(max_workers=1) as executor:
            try:
                weights = executor.submit(self._solve_with_lazy_constraints, program, is_integer=True).result()
            finally:
                program.cancelSolve()
        return None if weights is None else np.rint(weights)

    def _solve_with_lazy_constraints(self, program: Any, *, is_integer: bool) -> Floats | None:
        """Return the best weights that satisfy every row, or None if the solver fails or the deadline passes."""
        signal_count = len(self._signals)
        while self._deadline.remaining_seconds:
            # For a linear program, HiGHS compares time_limit with the total time of all run() calls.
            # For an integer program, it starts a new clock on each call.
            elapsed_seconds = 0 if is_integer else program.getRunTime()
            program.setOptionValue("time_limit", elapsed_seconds + self._deadline.remaining_seconds)
            program.run()
            if program.getModelStatus() not in (HighsModelStatus.kOptimal, HighsModelStatus.kTimeLimit):
                break
            if not program.getSolution().value_valid:
                break
            solution = np.array(program.getSolution().col_value)
            weights: Floats = solution[:signal_count] - solution[signal_count:-1]
            scores = self._compute_scores(weights) + solution[-1]
            violations = np.where(self._labels, -scores, scores + 1)
            if not (violations > _FEASIBILITY_TOLERANCE).any():
                return weights
            self._add_violated_constraints(program, violations)
        return None

    def _add_violated_constraints(self, program: Any, violations: Floats) -> None:
        """Add the rows with the largest `violations` to `program`, up to its variable count for each label."""
        variable_count = 2 * len(self._signals) + 1
        variable_indices = np.arange(variable_count, dtype=np.int32)
        is_violated = violations > _FEASIBILITY_TOLERANCE
        for label_mask, bounds in (self._labels, (0, kHighsInf)), (~self._labels, (-kHighsInf, -1)):
            row_indices = np.flatnonzero(is_violated & label_mask)
            for row_index in row_indices[np.argsort(-violations[row_indices], kind="stable")[:variable_count]]:
                point = self._points[row_index].astype(float)
                program.addRow(*bounds, variable_count, variable_indices, np.hstack([point, -point, 1]))

    def _compute_scores(self, weights: ArrayLike) -> NDArray[Any]:
        return np.asarray(np.einsum("ij,j->i", self._points, np.asarray(weights)))

    def _is_separating(self, weights: Floats) -> bool:
        scores = self._compute_scores(weights)
        return bool(scores[self._labels].min(initial=np.inf) > scores[~self._labels].max(initial=-np.inf))

    def _make_gate(self, weights: Floats) -> CircuitGate:
        """Return the gate with `weights` and the feasible bias that is nearest to zero."""
        integer_weights = [int(weight) for weight in weights]
        scores = self._compute_scores(integer_weights)
        bias = -int(scores[self._labels].min(initial=0))
        max_bias = -int(scores[~self._labels].max(initial=-bias - 1)) - 1
        return CircuitGate(dict(zip(self._signals, integer_weights, strict=True)), min(bias, max_bias))
