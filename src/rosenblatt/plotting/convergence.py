"""Convergence analysis of a run, by testing whether its data is linearly separable."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rosenblatt.errors import DataError
from rosenblatt.message_templates import Message, OptionReference
from rosenblatt.proof.separation import formatting
from rosenblatt.proof.separation.separability import separability
from rosenblatt.proof.separation.verdict import Verdict
from rosenblatt.textbook.polynomial import expand_polynomial_features
from rosenblatt.textbook.run import Run

_MAX_KESLER_MATRIX_SIZE = 2**24


@dataclass(frozen=True)
class ConvergenceAnalysis:
    """Whether a run can converge.

    Attributes:
        separable: Whether units with a learned bias separate the data, even if the run's bias is fixed.
            None if undecided.
        convergence_message: Whether more updates could help. Empty if the run has converged.
        conflict_message: Why two classes are not separable.
        conflict_rows: The zero-based indices of the rows that prove it.
    """

    separable: bool | None
    convergence_message: Message = ""
    conflict_message: str = ""
    conflict_rows: tuple[int, ...] = ()


def analyze_convergence(run: Run, time_limit: float, line_numbers: ArrayLike | None = None) -> ConvergenceAnalysis:
    """Test the separability of the data of `run`. Messages cite rows by `line_numbers`, if given."""
    if run.rule == "delta":  # It minimizes the squared error and does not search for a separating hyperplane.
        return ConvergenceAnalysis(separable=None)
    if run.converged and run.exact:  # Convergence proves separability, but only in exact arithmetic.
        return ConvergenceAnalysis(separable=True)
    try:
        verdict = _decide_separability(run, time_limit)
    except DataError:
        message: Message = "Whether more updates could help is undecided: the table is too large for a proof."
        return ConvergenceAnalysis(separable=None, convergence_message="" if run.converged else message)
    if run.converged:
        return ConvergenceAnalysis(verdict.separable)
    message = _explain_convergence(run, verdict.separable, time_limit)
    if len(run.classes) > 2 or run.degree or not verdict.rows:
        return ConvergenceAnalysis(verdict.separable, message)
    conflict_message = formatting.explain_conflict(replace(verdict, classes=run.classes), run.y, line_numbers)
    return ConvergenceAnalysis(
        separable=False, convergence_message=message, conflict_message=conflict_message, conflict_rows=verdict.rows
    )


def _decide_separability(run: Run, time_limit: float) -> Verdict:
    if len(run.classes) == 2:
        return separability(expand_polynomial_features(run.X_exact, run.degree), run.class_indices, time_limit)
    return _decide_strict_feasibility(_build_kesler_matrix(run, with_bias=True), time_limit)


def _explain_convergence(run: Run, separable: bool | None, time_limit: float) -> Message:
    if separable is None:
        if run.cycle:
            return "More updates would only repeat the cycle."
        return "Whether more updates could help is undecided: the time for a proof ran out."
    description = f"separable at degree {run.degree}" if run.degree else "linearly separable"
    if not separable:
        qualifier = "" if len(run.classes) == 2 else " by a unit each"
        return f"The classes are not {description}{qualifier}, so no number of updates can ever converge."
    if not run.learn_bias:
        return _explain_fixed_bias(run, time_limit)
    if run.cycle:
        return f"The classes are {description}, but floating point is too coarse for them."
    return f"The classes are {description}, so with enough updates the run will converge."


def _explain_fixed_bias(run: Run, time_limit: float) -> Message:
    """Explain whether a run that does not learn its bias can converge on separable data."""
    hint = t"Leave out {OptionReference('learn_bias', False)} to learn the bias."
    if not any(unit.bias for unit in run.units):
        origin_verdict = _decide_strict_feasibility(_build_kesler_matrix(run, with_bias=False), time_limit)
        if origin_verdict.separable and not run.cycle:
            return "The classes are separable with no bias, so the run will converge in the end."
        if origin_verdict.separable is False:
            return t"The classes are linearly separable, but only with a bias. {hint}"
    outcome = "never converges" if run.cycle else "may never converge"
    return t"The classes are linearly separable, but with its bias fixed the run {outcome}. {hint}"


def _build_kesler_matrix(run: Run, *, with_bias: bool) -> NDArray[Any]:
    """Return Kesler's construction A, such that the stacked weights w separate the classes iff A @ w > 0.

    A has one row for each pair of a point and an incorrect class.
    """
    X = expand_polynomial_features(run.X_exact, run.degree)
    class_count = len(run.classes)
    if X.dtype.kind != "f":
        X = X.astype(object)  # Negating a fixed-width integer can overflow.
    if with_bias:
        X = np.column_stack([np.ones(len(X), X.dtype), X])
    if class_count == 2:
        return np.asarray(X * run.signs[:, None].astype(X.dtype))
    if X.size * class_count**2 > _MAX_KESLER_MATRIX_SIZE:
        raise DataError("The table is too large for a proof.")
    row_indices, incorrect_class_indices = np.nonzero(run.class_indices[:, None] != np.arange(class_count))
    pair_indices = np.arange(len(row_indices))
    blocks = np.zeros((len(pair_indices), class_count, X.shape[1]), X.dtype)
    blocks[pair_indices, run.class_indices[row_indices]] = X[row_indices]
    blocks[pair_indices, incorrect_class_indices] = -X[row_indices]
    return blocks.reshape(len(pair_indices), -1)


def _decide_strict_feasibility(matrix: NDArray[Any], time_limit: float) -> Verdict:
    """Decide whether `matrix @ w > 0` has a solution, which holds iff its rows are separable from the origin."""
    points = np.vstack([matrix, np.zeros_like(matrix[:1])])
    return separability(points, np.arange(len(points)) < len(matrix), time_limit)
