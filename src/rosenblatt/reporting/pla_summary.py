"""The output of `rosenblatt pla`: a run's summary as text or JSON."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from rosenblatt.data.points import PointTable
from rosenblatt.errors import DataError
from rosenblatt.logic.decimals import format_number, to_nearest_float
from rosenblatt.logic.labels import format_label
from rosenblatt.logic.unit import Unit
from rosenblatt.plotting.convergence import analyze_convergence
from rosenblatt.proof.separation.margin import Margin, compute_separable_margin
from rosenblatt.reporting.terminal import print_line, print_table
from rosenblatt.textbook.problem import Int64Array
from rosenblatt.textbook.run import RoundedUnit, Run
from rosenblatt.textbook.trace_table import TraceTable
from rosenblatt.utils.text import pluralize, quote_value

_MAX_PRINTED_WEIGHTS = 6
_MAX_EQUATION_TERMS = 16  # A longer equation is truncated to `_MAX_PRINTED_WEIGHTS` terms.
_MAX_PRINTED_COUNTS = 40
_SIGNIFICANT_DIGITS = 7  # For values that are not exact.


class _SummaryStep(NamedTuple):
    fields: dict[str, Any]  # The step's JSON fields, except its weights.
    units: list[Unit]


class RunSummary:
    """A run with its first and last steps, its convergence analysis, and Novikoff's bound where that applies."""

    def __init__(
        self, run: Run, points: PointTable, test_points: PointTable | None, max_steps: int, time_limit: float
    ) -> None:
        self.run = run
        self.points = points
        self.convergence_analysis = analyze_convergence(run, time_limit, points.line_numbers)
        self._is_binary = len(run.classes) == 2
        self._is_delta_rule = run.rule == "delta"
        self._digits = None if run.exact and not self._is_delta_rule else _SIGNIFICANT_DIGITS
        self._test_points = test_points
        self._max_steps = max_steps
        self._margin = self._compute_novikoff_margin(time_limit)
        self._steps = self._select_steps(max_steps)
        self._error_count, self._pocket_error_count = run.errors_at([-1, run.pocket_step]).tolist()

    def serialize(self, trace_table: TraceTable | None) -> dict[str, Any]:
        """Return the summary as a JSON document, including the rows of `trace_table` if it is given."""
        run = self.run
        updates_per_pass = run.updates_per_pass
        document = {
            "converged": run.converged,
            "updates": run.updates,
            "passes": run.passes,
            "cycle": run.cycle,
            **self._serialize_units(run.units),
            "errors": self._error_count,
            "exact": run.exact,
            "target": self.points.target,
            "columns": run.terms,
            "classes": run.classes,
            "pocket": {
                **self._serialize_units(run.get_kept_units("pocket")),
                "errors": self._pocket_error_count,
                "update": run.pocket_step,
            },
            "average": self._serialize_units(run.get_kept_units("average")),
            "votes": run.votes.tolist(),
            "counts": run.counts.tolist(),
            "updates_per_pass": None if updates_per_pass is None else updates_per_pass.tolist(),
            "separable": self.convergence_analysis.separable,
            "bound": self._margin.bound if self._margin and math.isfinite(self._margin.bound) else None,
            "steps": [step.fields | self._serialize_units(step.units) for step in self._steps],
        }
        if self._is_delta_rule:
            document |= {"diverged": run.diverged, "squared_error": run.squared_errors_at([-1])[0]}
        if test_points := self._test_points:
            document["test"] = run.test(test_points.X_exact, test_points.y)
            document["errors_by_pass"] = _serialize_table(run.errors_by_pass(test_points.X_exact, test_points.y))
        if trace_table is not None:
            document["table"] = _serialize_table(trace_table)
        return document

    def print_report(self, trace_table: TraceTable | None, show_views: bool) -> None:
        """Print the summary. `trace_table` replaces the table of steps, and `show_views` is --views."""
        run = self.run
        # Format the table before printing anything, since one that is too large raises an error.
        trace_lines = [] if trace_table is None else str(trace_table).splitlines()
        self._print_header()
        for line in trace_lines:
            print_line(f"  {line}")
        if not trace_lines:
            self._print_steps()
        print_line()
        if self._is_delta_rule:
            self._print_delta_rule_result()
        elif run.converged:
            self._print_converged_result()
        else:
            self._print_unconverged_result()
        if self._margin:
            _print_novikoff_bound(self._margin, run.updates)
        if run.degree:
            _print_counts("Updates on each row (α)", run.tabulated_run.counts)
        if show_views:
            self._print_average_and_counts()
        if not run.exact:
            print_line("The numbers are too long for exact arithmetic, so the run used floating point.")
        if self._test_points:
            self._print_test_errors(self._test_points)

    def _print_header(self) -> None:
        run = self.run
        table_size = f"{pluralize(len(run.X), 'row')} of {pluralize(len(run.names), 'input')}"
        if self._is_binary:
            class_summary = f"{quote_value(run.classes[1])} is positive, {quote_value(run.classes[0])} negative"
        else:
            class_summary = f"each of its {len(run.classes):,} classes has a unit"
        target_name = quote_value(self.points.target)
        print_line(f"{self.points.source}: {table_size}. The label is {target_name}: {class_summary}.")
        if run.degree:
            print_line(f"The kernel is (1 + x·x′)^{run.degree}. Each product of inputs has a weight.")
        print_line()

    def _print_delta_rule_result(self) -> None:
        run = self.run
        if run.diverged:
            print_line(f"The delta rule {run.stop_description}. Use a lower --rate, or smaller inputs.")
            return
        squared_error = format_number(run.squared_errors_at([-1])[0], _SIGNIFICANT_DIGITS)
        print_line(
            f"The delta rule {run.stop_description}, with {pluralize(self._error_count, 'row')} wrong "
            f"and a squared error of {squared_error}:"
        )
        self._print_units(run.units)

    def _print_converged_result(self) -> None:
        run = self.run
        pass_clause = f", in {pluralize(run.passes, 'pass', 'passes')}" if run.passes else ""
        decision_rule = f"{quote_value(run.classes[1])} when" if self._is_binary else "that of the highest score"
        print_line(f"Converged after {pluralize(run.updates, 'update')}{pass_clause}. The label is {decision_rule}:")
        self._print_units(run.units)

    def _print_unconverged_result(self) -> None:
        run = self.run
        has_explicit_limit = run.max_updates is not None or run.max_passes is not None
        if run.cycle:
            print_line(f"{run.stop_description.capitalize()}. It would repeat for ever.")
        if has_explicit_limit or not run.cycle:
            status = "Stopped" if run.cycle else "Not converged: stopped"
            final_errors = pluralize(self._error_count, "error")
            print_line(f"{status} at the limit of {run.limit_description}, with {final_errors}:")
            self._print_units(run.units)
        pocket_origin = f"update {run.pocket_step:,}" if run.pocket_step else "the start"
        pocket_errors = pluralize(self._pocket_error_count, "error")
        print_line(f"The pocket holds the best weights, from {pocket_origin}, with {pocket_errors}:")
        self._print_units(run.get_kept_units("pocket"))
        for message in self.convergence_analysis.convergence_message, self.convergence_analysis.conflict_message:
            if message:
                print_line(message)

    def _print_test_errors(self, test_points: PointTable) -> None:
        run = self.run.tabulated_run
        error_table = run.errors_by_pass(test_points.X_exact, test_points.y)
        rows: list[Sequence[Any]] = [
            [f"{value:,}" if isinstance(value, int) else format_number(value, 4) for value in row]
            for row in error_table
        ]
        if len(rows) > self._max_steps:
            head_count = (self._max_steps + 1) // 2
            tail_count = self._max_steps // 2
            rows[head_count:-tail_count] = [_make_ellipsis_row(len(error_table.columns))]
        print_line()
        print_table([error_table.columns, *rows], left_aligned_columns=())
        print_line()
        print_line(f"Test error on {test_points.source}, after {pluralize(run.updates, 'update')}:")
        row_count = len(test_points.y)
        summary_rows = []
        for variant, error_rate in run.test(test_points.X_exact, test_points.y).items():
            count_text = f"({round(error_rate * row_count):,} of {row_count:,} wrong)"
            summary_rows.append((f"{variant} weights", format_number(error_rate, 4), count_text))
        print_table(summary_rows)

    def _print_average_and_counts(self) -> None:
        run = self.run.tabulated_run
        print_line(f"Averaged over {pluralize(len(run.table()), 'visit')}:")
        self._print_units(run.get_kept_units("average"))
        _print_counts("Votes for the weights of each step, from the start", run.votes)
        if not run.degree and not self._is_delta_rule:
            _print_counts("Updates on each row", run.counts)
        if run.updates_per_pass is not None and not self._is_delta_rule:
            _print_counts("Updates in each pass", run.updates_per_pass)

    def _print_units(self, units: Sequence[Unit]) -> None:
        if self._is_binary:
            inequality = self._format_score(units[0], suffix=f" {self.run.comparison_operator} 0")
            note = "" if units[0].weights.any() else "  (no line: the inputs' weights are all 0)"
            print_line(f"  {inequality}{note}")
        else:
            rows = zip(map(format_label, self.run.classes), map(self._format_score, units), strict=True)
            print_table(rows, left_aligned_columns=(0, 1))

    def _format_score(self, unit: Unit, suffix: str = "") -> str:
        """Return the linear expression of `unit`, truncated if it is long, followed by `suffix`."""
        term_indices = np.flatnonzero(unit.weights)
        digits = self._digits or (unit.digits if isinstance(unit, RoundedUnit) else None)
        if len(term_indices) > _MAX_EQUATION_TERMS:
            printed_indices = term_indices[:_MAX_PRINTED_WEIGHTS]
            omitted_count = len(term_indices) - _MAX_PRINTED_WEIGHTS
            unit = Unit(unit.weights[printed_indices], unit.bias, [unit.names[index] for index in printed_indices])
            suffix = f" + …{suffix}  ({omitted_count:,} more terms: --json gives them all)"
        return unit.equation(digits=digits).removesuffix(" ≥ 0") + suffix

    def _print_steps(self) -> None:
        weight_names = self.run.terms[:_MAX_PRINTED_WEIGHTS]
        ellipsis_column = ["…"] if len(self.run.terms) > len(weight_names) else []
        cause_keys = ["rows"] if self.run.pick == "all" else ["row", "line"]
        class_column = [] if self._is_binary else ["class"]
        loss_key = "squared_error" if self._is_delta_rule else "energy"
        loss_name = loss_key.replace("_", " ")
        header = ["update", *cause_keys, *class_column, "bias", *weight_names, *ellipsis_column, "errors", loss_name]
        rows: list[list[Any]] = [header]
        previous_update = -1
        for step in self._steps:
            update = step.fields["update"]
            if update > previous_update + 1:
                rows.append(_make_ellipsis_row(len(header)))
            previous_update = update
            leading_cells = [f"{update:,}" if update else "start", *(step.fields.get(key, "") for key in cause_keys)]
            trailing_cells = [
                format_number(step.fields["errors"]),
                format_number(step.fields[loss_key], _SIGNIFICANT_DIGITS),
            ]
            for class_cells, unit in self._iter_updated_units(step):
                weights = [unit.bias, *unit.weights[: len(weight_names)]]
                weight_cells = [format_number(weight, self._digits) for weight in weights]
                rows.append([*leading_cells, *class_cells, *weight_cells, *ellipsis_column, *trailing_cells])
                # Only a step's first row has the cells that its units share.
                leading_cells = [""] * len(leading_cells)
                trailing_cells = [""] * len(trailing_cells)
        print_table(rows, left_aligned_columns=())

    def _iter_updated_units(self, step: _SummaryStep) -> Iterator[tuple[list[str], Unit]]:
        """Yield (class cells, unit) for each unit that `step` updates. A multiclass single-row update changes two."""
        if self._is_binary:
            yield [], step.units[0]
            return
        classes = self.run.classes
        class_indices: Sequence[int] = range(len(classes))
        if "rival" in step.fields:
            class_indices = self.run.class_indices[step.fields["row"]], classes.index(step.fields["rival"])
        for class_index in class_indices:
            yield [format_label(classes[class_index])], step.units[class_index]

    def _serialize_units(self, units: Sequence[Unit]) -> dict[str, Any]:
        weights = [list(map(to_nearest_float, unit.weights.tolist())) for unit in units]
        biases = [to_nearest_float(unit.bias) for unit in units]
        if self._is_binary:
            return {"weights": weights[0], "bias": biases[0]}
        return {"weights": weights, "bias": biases}

    def _compute_novikoff_margin(self, time_limit: float) -> Margin | None:
        """Return the data's margin, or None if Novikoff's theorem does not apply or the margin cannot be computed.

        The theorem assumes two separable classes, zero initial weights, and standard single-row updates.
        """
        run = self.run
        is_standard_rule = self._is_binary and run.learn_bias and not run.theta and run.pick != "all"
        if not (is_standard_rule and self.convergence_analysis.separable) or run.degree or run.weights_at(0).any():
            return None
        try:
            return compute_separable_margin(run.X_exact, run.class_indices, time_limit)
        except TimeoutError, DataError:  # The table exceeds the solver's time or size limit.
            return None

    def _select_steps(self, max_steps: int) -> list[_SummaryStep]:
        """Return at most `max_steps` steps, half from the start of the run and half from its end."""
        run = self.run.abridged
        step_count = run.updates + 1
        head_indices = np.arange(min(step_count, (max_steps + 1) // 2))
        tail_indices = np.arange(max(step_count - max_steps // 2, 0), step_count)
        step_indices = np.union1d(head_indices, tail_indices)
        units_by_step = run.get_units_for_steps(step_indices)
        error_counts, energies = run.compute_errors_and_energy(step_indices)
        steps = []
        for step_index, units, error_count, energy in zip(
            step_indices.tolist(), units_by_step, error_counts, energies, strict=True
        ):
            fields = {"update": step_index, **self._serialize_update_cause(step_index), "errors": int(error_count)}
            if self._is_delta_rule:
                fields["squared_error"] = float(run.squared_errors_at([step_index])[0])
            fields["energy"] = int(energy)
            steps.append(_SummaryStep(fields, units))
        return steps

    def _serialize_update_cause(self, step_index: int) -> dict[str, Any]:
        """Return the JSON fields that identify the row, or count the rows, behind update `step_index`."""
        run = self.run
        if step_index == 0:
            return {}
        if run.pick == "all":
            return {"rows": len(run.X) if self._is_delta_rule else int(run.errors_at(step_index - 1)[0])}
        row_index = int(run.rows[step_index - 1])
        fields: dict[str, Any] = {"row": row_index, "line": int(self.points.line_numbers[row_index])}
        if not self._is_binary:
            fields["rival"] = run.classes[run.find_competing_class(step_index)]
        return fields


def _print_novikoff_bound(margin: Margin, update_count: int) -> None:
    if margin.bound < 1e9:
        bound_text = pluralize(int(margin.bound), "update")
    elif math.isfinite(margin.bound):
        bound_text = f"{margin.bound:.3g} updates"
    else:
        bound_text = "over 1e+308 updates"
    print_line(
        f"Novikoff's bound is {bound_text}; this run made {update_count:,}. "
        f"(Radius {margin.radius:.6g}, margin {margin.margin:.6g}.)"
    )


def _make_ellipsis_row(column_count: int) -> list[str]:
    return ["…"] + [""] * (column_count - 1)


def _print_counts(title: str, counts: Int64Array) -> None:
    counts_text = ", ".join(map(str, counts[:_MAX_PRINTED_COUNTS])) or "none"
    truncation_note = ", … (--json gives them all)" if len(counts) > _MAX_PRINTED_COUNTS else ""
    print_line(f"{title}: {counts_text}{truncation_note}")


def _serialize_table(table: TraceTable) -> list[dict[str, Any]]:
    table.check_size()
    return [
        {
            column_name: to_nearest_float(value) if isinstance(value, Fraction) else value
            for column_name, value in zip(table.columns, row, strict=True)
        }
        for row in table
    ]
