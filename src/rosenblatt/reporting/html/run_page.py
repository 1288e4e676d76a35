"""Template contexts of the run page and the playground. Long runs and large tables are sampled.

The camelCase dictionaries are embedded as JSON. templates/run/scripts/types.js documents their fields.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import PurePath
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rosenblatt.core.arrays import Floats
from rosenblatt.datasets import make_clouds
from rosenblatt.errors import DataError
from rosenblatt.logic.decimals import RealNumber, is_exact_as_float, to_fraction, to_nearest_float
from rosenblatt.logic.labels import format_label
from rosenblatt.logic.unit import Unit
from rosenblatt.message_templates import Interface, OptionReference, render_message
from rosenblatt.plotting import canvas
from rosenblatt.plotting.convergence import ConvergenceAnalysis, analyze_convergence
from rosenblatt.textbook.pla import pla
from rosenblatt.textbook.run import Run
from rosenblatt.utils.text import escape_control_characters, pluralize

type IndexArray = NDArray[np.int64]

_MAX_STEP_COUNT = 2000
_MAX_ROW_COUNT = 800
_MAX_EDITABLE_ROW_COUNT = 500
_MAX_EDITABLE_CLASS_COUNT = 10
_MAX_STEP_INPUT_COUNT = 6  # With more inputs, each step includes the rows' precomputed scores.
_MAX_EQUATION_TERM_COUNT = 100  # For the final weights and the pocket weights.
_MAX_VALUE_COUNT = 150_000  # Over all steps. This keeps a page under 2 MB.
_MAX_WEIGHT_COUNT = 100_000  # Over all steps. Exact arithmetic on more would take many seconds.
_PROOF_TIMEOUT_SECONDS = 2
_MAX_FINITE_SCORE = 1e300  # Scores that overflow are clipped to this, because JSON has no infinity.

_BINARY_INPUTS = (0, 0), (0, 1), (1, 0), (1, 1)
_REJECTED_STUDENTS = (2, 3), (3, 7), (5, 4), (7, 2), (1, 6), (4, 1)
_ADMITTED_STUDENTS = (9, 8), (7, 6), (4, 9), (9, 4), (6, 8), (8, 9)


def build_playground_context() -> dict[str, Any]:
    """Return the playground's context. It holds only problems, because the page computes their runs."""
    run_pla = partial(pla, max_updates=_MAX_STEP_COUNT)
    students = [point for pair in zip(_ADMITTED_STUDENTS, _REJECTED_STUDENTS, strict=True) for point in pair]
    admissions = ["yes", "no"] * len(_ADMITTED_STUDENTS)
    runs = {
        "Admissions": run_pla(students, admissions, start=(-12, 3, -1), rate=0.1, names=["Test", "Grade"]),
        "AND": run_pla(_BINARY_INPUTS, [0, 0, 0, 1]),
        "OR": run_pla(_BINARY_INPUTS, [0, 1, 1, 1]),
        "XOR": run_pla(_BINARY_INPUTS, [0, 1, 1, 0]),
        "Two clouds": run_pla(*make_clouds(), start=(10, -12, 3)),
    }
    examples = []
    for name, run in runs.items():
        target = "Admitted" if name == "Admissions" else "y"
        problem = _serialize_problem(run, np.arange(len(run.X)), None, source=name, target=target, notes=[])
        examples.append({"problem": problem})
    return _build_context(
        "Perceptron playground", "A perceptron to learn with.", examples, is_editable=True, step_seconds=1
    )


def build_run_context(
    run: Run,
    line_numbers: ArrayLike | None,
    source: str,
    target: str,
    notes: Sequence[str],
    analysis: ConvergenceAnalysis | None,
    step_seconds: float,
) -> dict[str, Any]:
    """Return the context of the page of `run`. If `analysis` is None and the run has not converged, it is computed."""
    check_animation_support(run)
    if line_numbers is not None and np.shape(line_numbers) != (len(run.X),):
        raise DataError(
            f"lines must have one number for each of the {len(run.X):,} rows, got shape {np.shape(line_numbers)}."
        )
    run = run.abridged
    if analysis is None and not run.converged:
        analysis = analyze_convergence(run, _PROOF_TIMEOUT_SECONDS)
    conflict_rows = np.array(analysis.conflict_rows if analysis else (), dtype=np.int64)
    steps = _sample_steps(run)
    rows = np.union1d(_sample_rows(run, steps), conflict_rows)
    file_name = escape_control_characters(PurePath(source).name)

    conflict_classes = run.class_indices[conflict_rows]
    conflict_groups = [
        rows.searchsorted(conflict_rows[conflict_classes == class_index]).tolist()
        for class_index in np.unique(conflict_classes)
    ]
    example = {
        "problem": _serialize_problem(run, rows, line_numbers, file_name, target, notes),
        "run": {
            "steps": _serialize_steps(run, steps, rows),
            "updateCount": run.updates,
            "stopReason": _get_stop_reason(run),
            "cycle": {"start": run.cycle[0], "length": run.cycle[1]} if run.cycle else None,
            "isExact": run.exact,
            "convergenceMessage": render_message(analysis.convergence_message, Interface.PYTHON) if analysis else "",
            "conflict": conflict_groups or None,
            "caveats": _list_caveats(run, steps, rows),
        },
    }
    title = f"A perceptron learns {file_name}".strip()
    return _build_context(
        title, _format_headline(run), [example], is_editable=_is_editable(run), step_seconds=step_seconds
    )


def check_animation_support(run: Run) -> None:
    """Raise DataError unless `run` is a linear run of the perceptron rule, which pages and animations require."""
    if run.rule == "delta" or run.degree:
        option = OptionReference("degree") if run.degree else OptionReference("rule", "delta")
        raise DataError(t"A run with {option} has no page or animation. Use its table or a plot.")


def compute_display_scores(run: Run, units: list[Unit], rows: IndexArray) -> Floats:
    """Return the score of each of `rows`, or with three or more classes its margin over the best incorrect class."""
    scores = _compute_scores(run, units, rows)
    if len(units) == 1:
        return scores[:, 0]
    is_true_class = run.class_indices[rows, None] == np.arange(len(units))
    return np.asarray(scores[is_true_class] - np.where(is_true_class, -np.inf, scores).max(axis=1))


def _build_context(
    title: str, headline: str, examples: list[dict[str, Any]], *, is_editable: bool, step_seconds: float
) -> dict[str, Any]:
    """Return the variables of the template run/page.html."""
    config = {
        "examples": examples,
        "isEditable": is_editable,
        "maxPointCount": _MAX_EDITABLE_ROW_COUNT,
        "maxClassCount": _MAX_EDITABLE_CLASS_COUNT,
        "maxInteractiveUpdates": _MAX_STEP_COUNT,
        "colours": [canvas.get_class_color(class_index) for class_index in range(_MAX_EDITABLE_CLASS_COUNT)],
    }
    return {"title": title, "headline": headline, "step_duration_ms": round(1000 * step_seconds), "config": config}


def _serialize_problem(
    run: Run, rows: IndexArray, line_numbers: ArrayLike | None, source: str, target: str, notes: Sequence[str]
) -> dict[str, Any]:
    inputs = run.X_exact[rows, :_MAX_STEP_INPUT_COUNT]
    row_numbers = rows if line_numbers is None else np.asarray(line_numbers)[rows]
    return {
        "source": source,
        "target": escape_control_characters(target),
        "notes": [escape_control_characters(note) for note in notes],
        "usesLineNumbers": line_numbers is not None,
        "inputNames": [escape_control_characters(name) for name in run.names[:_MAX_EQUATION_TERM_COUNT]],
        "classes": [escape_control_characters(format_label(label)) for label in run.classes],
        "inputCount": len(run.names),
        "rowCount": len(run.X),
        "points": [
            [int(row_number), int(class_index), *_serialize_numbers(x)]
            for row_number, class_index, x in zip(row_numbers, run.class_indices[rows], inputs, strict=True)
        ],
        "initialUnits": _serialize_units(run.units_at(0), _MAX_STEP_INPUT_COUNT),
        "rate": _serialize_number(run.rate),
        "theta": _serialize_number(run.theta),
        "pick": run.pick,
        "ties": run.ties,
        "learnBias": run.learn_bias,
        "maxUpdates": max(run.updates, 100_000) if run.max_updates is None else run.max_updates,
        "maxPasses": run.max_passes,
        "seed": run.seed if run.seed < 2**32 else None,  # The command accepts only 32-bit seeds.
        "hasRandomStart": run.has_random_start,
    }


def _serialize_steps(run: Run, steps: IndexArray, rows: IndexArray) -> list[dict[str, Any]]:
    """Return a record for each of `steps`. One whose predecessor is not sampled includes the previous weights."""
    required_steps = np.union1d(steps, steps[1:] - 1).tolist()
    units_by_step = dict(zip(required_steps, run.get_units_for_steps(required_steps), strict=True))
    error_counts = dict(zip(required_steps, run.errors_at(required_steps).tolist(), strict=True))
    sampled_steps = set(steps.tolist())
    records = []
    for step in steps.tolist():
        has_equation = step in (run.updates, run.pocket_step)
        input_count = _MAX_EQUATION_TERM_COUNT if has_equation else _MAX_STEP_INPUT_COUNT
        update_rows = _get_update_rows(run, step)
        record = {
            "update": step,
            "units": _serialize_units(units_by_step[step], input_count),
            "errorCount": error_counts[step],
            "rows": np.flatnonzero(np.isin(rows, update_rows)).tolist(),
        }
        if step and step - 1 not in sampled_steps:
            record["previousUnits"] = _serialize_units(units_by_step[step - 1], _MAX_STEP_INPUT_COUNT)
            record["previousErrorCount"] = error_counts[step - 1]
        is_single_row_update = step > 0 and run.pick != "all"
        if is_single_row_update and len(run.classes) > 2:
            record["competingClass"] = run.find_competing_class(step)
        if len(run.names) > _MAX_STEP_INPUT_COUNT:
            record["rowScores"] = _round_scores(compute_display_scores(run, units_by_step[step], rows))
            if is_single_row_update:
                previous_units = units_by_step[step - 1]
                record["unitScores"] = _serialize_numbers(_compute_scores(run, previous_units, update_rows)[0])
                record["previousScore"] = _round_scores(compute_display_scores(run, previous_units, update_rows))[0]
        records.append(record)
    return records


def _get_update_rows(run: Run, step: int) -> IndexArray:
    """Return the indices of the rows that update `step` used: one, or all misclassified rows in batch mode."""
    if step and run.pick == "all":
        return run.wrong_rows(step - 1)
    return run.rows[max(step - 1, 0) : step].astype(np.int64)


def _compute_scores(run: Run, units: list[Unit], rows: IndexArray) -> Floats:
    """Return finite scores of shape (n_rows, n_units)."""
    weights = np.array([unit.weights for unit in units], dtype=float)
    with np.errstate(over="ignore", invalid="ignore"):
        scores = run.X[rows] @ weights.T + [float(unit.bias) for unit in units]
    return np.asarray(np.nan_to_num(scores).clip(-_MAX_FINITE_SCORE, _MAX_FINITE_SCORE))


def _round_scores(scores: Floats) -> list[float]:
    return [float(f"{score:.3g}") for score in scores.tolist()]


def _sample_steps(run: Run) -> IndexArray:
    """Return all steps if they fit the size limits, else the first ones, an even sample and the pocket's changes."""
    unit_count = len(run.units)
    input_count = len(run.names)
    row_count = min(len(run.X), _MAX_ROW_COUNT)
    values_per_step = 2 * unit_count * (1 + min(input_count, _MAX_STEP_INPUT_COUNT))
    if input_count > _MAX_STEP_INPUT_COUNT:
        values_per_step += row_count
    if run.pick == "all":
        values_per_step += row_count // 2
    weights_per_step = unit_count * input_count
    step_budget = min(_MAX_STEP_COUNT, _MAX_VALUE_COUNT // values_per_step, _MAX_WEIGHT_COUNT // weights_per_step)
    if run.updates <= step_budget:
        return np.arange(run.updates + 1)
    # A sampled step also needs its row and its previous weights, so fewer steps fit.
    pocket_steps, _ = run.pocket_history
    return np.union1d(run.sample_steps(max(step_budget // 2, 12)), pocket_steps[-200:])


def _sample_rows(run: Run, steps: IndexArray) -> IndexArray:
    """Return a stratified sample of row indices, which includes rare classes, and the row used by each of `steps`."""
    if len(run.X) <= _MAX_ROW_COUNT:
        return np.arange(len(run.X))
    samples = [] if run.pick == "all" else [run.rows[steps[1:] - 1].astype(np.int64)]
    min_sample_size = 1 + _MAX_ROW_COUNT // (10 * len(run.classes))
    for class_index in np.unique(run.class_indices):
        class_rows = np.flatnonzero(run.class_indices == class_index)
        sample_size = max(min_sample_size, _MAX_ROW_COUNT * len(class_rows) // len(run.X))
        samples.append(class_rows[np.linspace(0, len(class_rows) - 1, sample_size).astype(int)])
    return np.unique(np.concatenate(samples))


def _is_editable(run: Run) -> bool:
    """Return whether the page can recompute `run`, and export its points without changing any number."""
    if len(run.names) != 2 or len(run.X) > _MAX_EDITABLE_ROW_COUNT or len(run.classes) > _MAX_EDITABLE_CLASS_COUNT:
        return False
    initial_weights = [weight for unit in run.units_at(0) for weight in (unit.bias, *unit.weights)]
    values = map(to_fraction, [*run.X_exact.flat, *initial_weights, run.rate, run.theta])
    return all(abs(value) <= 10**100 and is_exact_as_float(value) for value in values)


def _get_stop_reason(run: Run) -> str:
    if run.converged:
        return "converged"
    return "cycle" if run.cycle else "limit"


def _format_headline(run: Run) -> str:
    if run.converged and not run.updates:
        return "The starting weights get every row right, so no update was needed."
    if run.cycle:
        return f"The perceptron goes round a cycle of {pluralize(run.cycle[1], 'update')} for ever."
    outcome = "gets every row right" if run.converged else "has not converged"
    return f"After {pluralize(run.updates, 'update')} the perceptron {outcome}."


def _list_caveats(run: Run, steps: IndexArray, rows: IndexArray) -> list[str]:
    """Return a sentence for each way in which the page samples or simplifies `run`."""
    caveats = []
    if len(steps) <= run.updates:
        caveats.append(
            f"This long run is sampled: the page has {len(steps) - 1:,} of its {run.updates:,} "
            "updates, the first ones and then evenly spaced ones."
        )
    if len(rows) < len(run.X):
        caveats.append(
            f"This large table is sampled: the plot shows {len(rows):,} of its "
            f"{len(run.X):,} rows. The error counts include all rows."
        )
    if len(run.names) > 2:
        caveats.append("With more than two inputs there is no line to draw, so scores are drawn.")
    if not run.exact:
        caveats.append("The numbers have too many digits for exact arithmetic: the run used floats, shown rounded.")
    return caveats


def _serialize_units(units: list[Unit], max_input_count: int) -> list[list[str]]:
    return [_serialize_numbers([unit.bias, *unit.weights[:max_input_count]]) for unit in units]


def _serialize_numbers(values: Iterable[RealNumber]) -> list[str]:
    return [_serialize_number(value) for value in values]


def _serialize_number(value: RealNumber) -> str:
    """Return `value` as text that the page parses exactly: a decimal if possible, else a fraction."""
    fraction = to_fraction(value)
    nearest_float = to_nearest_float(fraction)
    if abs(nearest_float) < _MAX_FINITE_SCORE and is_exact_as_float(fraction):
        return repr(nearest_float).removesuffix(".0")
    return str(fraction)
