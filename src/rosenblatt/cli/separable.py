"""`rosenblatt separable`: decide linear separability, with a certificate."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rosenblatt.cli import options
from rosenblatt.errors import DataError
from rosenblatt.reporting.terminal import print_json, print_line, print_note, print_table, report_saved_files
from rosenblatt.utils.output_kinds import OutputKind
from rosenblatt.utils.text import pluralize, quote_value

if TYPE_CHECKING:
    from rosenblatt.data.points import PointTable
    from rosenblatt.proof.separation.verdict import Verdict

_MAX_PRINTED_ROWS = 40


@options.add_read_options
def check_separability(
    data: options.DataArgument,
    target: options.TargetOption = None,
    columns: options.ColumnsOption = None,
    ignore: options.IgnoreOption = None,
    classes: options.ClassesOption = None,
    positive: Annotated[str | None, typer.Option(metavar="CLASS", help="The positive class, of two.")] = None,
    time_limit: Annotated[float, typer.Option(min=0, metavar="SECONDS", help="Report undecided after this long.")] = 60,
    plot: options.PlotOption = None,
    as_json: options.JsonOption = False,
    **read_options: Any,
) -> None:
    """Prove that the classes are linearly separable, or that they are not."""
    from rosenblatt.data.points import read_points
    from rosenblatt.data.table import ReadOptions
    from rosenblatt.plotting import formats
    from rosenblatt.proof.separation import formatting
    from rosenblatt.proof.separation.separability import decide_separability_per_class, separability

    options.check_output_paths([(plot, OutputKind.PLOT)], [data])
    if plot:
        formats.get_file_format(plot, formats.PLOT_FORMATS)
    points = read_points(data, ReadOptions(**read_options), target, columns, classes, ignore or (), positive)
    for note in points.notes:
        print_note(note)
    if len(points.classes) > 2:
        if plot:
            raise DataError("A plot shows two classes. Choose them with --classes A,B.")
        verdicts = decide_separability_per_class(points.X_exact, points.y, time_limit)
        if as_json:
            print_json(_serialize_one_vs_rest(points, verdicts))
        else:
            _print_one_vs_rest(points, verdicts)
        return

    positive_class = points.classes[-1] if positive or len(points.classes) == 2 else None
    verdict = separability(points.X_exact, points.y, time_limit, positive=positive_class)
    if as_json:
        proof = formatting.serialize_verdict(verdict, points.feature_names, points.line_numbers)
        print_json({"target": points.target, **proof})
    else:
        _print_table_summary(points)
        _print_proof(points, verdict, points.y, [quote_value(label) for label in verdict.classes])
    if plot:
        from rosenblatt.plotting.plots.verdict import save_verdict_plot

        save_verdict_plot(plot, verdict, points.X_exact, points.y, points.feature_names, points.line_numbers)
    report_saved_files(plot)


def _print_table_summary(points: PointTable) -> None:
    table_size = f"{pluralize(len(points.y), 'row')} of {pluralize(len(points.feature_names), 'input')}"
    print_line(f"{points.source}: {table_size}, labelled by {quote_value(points.target)}.")
    print_line()


def _print_one_vs_rest(points: PointTable, verdicts: dict[Any, Verdict]) -> None:
    _print_table_summary(points)
    outcome_names = {True: "separable", False: "not separable", None: "undecided"}
    rows = [(label, outcome_names[verdict.separable]) for label, verdict in verdicts.items()]
    print_table([("Class", "Against the rest"), *rows], left_aligned_columns=(0, 1))
    for label, verdict in verdicts.items():
        print_line()
        print_line(f"{quote_value(label)} against the rest")
        _print_proof(points, verdict, points.y == label, ["the rest", quote_value(label)])


def _serialize_one_vs_rest(points: PointTable, verdicts: dict[Any, Verdict]) -> dict[str, Any]:
    from rosenblatt.proof.separation import formatting

    outcomes = {verdict.separable for verdict in verdicts.values()}
    is_undecided = None in outcomes and False not in outcomes
    is_separable = None if is_undecided else all(outcomes)
    proofs = {
        str(label): formatting.serialize_verdict(verdict, points.feature_names, points.line_numbers)
        for label, verdict in verdicts.items()
    }
    return {"target": points.target, "separable": is_separable, "classes": list(verdicts), "each": proofs}


def _print_proof(points: PointTable, verdict: Verdict, y: Any, class_names: Sequence[str]) -> None:
    """Print the separating weights or conflicting rows of `verdict`. `class_names` has the negative class first."""
    from rosenblatt.proof.separation import formatting

    print_line(formatting.format_verdict_headline(verdict))
    header: Sequence[str]
    rows: list[Sequence[object]]
    if verdict.weights is not None and verdict.bias is not None:
        if len(class_names) == 1:
            print_line(f"Every row is {class_names[0]}, so there is nothing to separate.")
            return
        print_line(f"This score is above 0 on every row of {class_names[1]}, and below 0 on {class_names[0]}:")
        named_weights = zip(["(bias)", *points.feature_names], [verdict.bias, *verdict.weights], strict=True)
        header = ("Input", "Weight")
        rows = [(name, formatting.format_exact_decimal(weight)) for name, weight in named_weights]
    elif verdict.rows and verdict.multipliers:
        print_line(formatting.explain_conflict(verdict, y, points.line_numbers, class_descriptions=class_names))
        multipliers = dict(zip(verdict.rows, map(formatting.format_multiplier, verdict.multipliers), strict=True))
        row_indices = sorted(multipliers, key=lambda index: y[index] == verdict.classes[-1])
        header = ("Line", "Class", "Weight in the average")
        rows = [(points.line_numbers[index], points.y[index], multipliers[index]) for index in row_indices]
    else:
        print_line("Allow more time with --time-limit.")
        return
    print_table([header, *rows[:_MAX_PRINTED_ROWS]], left_aligned_columns=(0,) if verdict.separable else (1,))
    if len(rows) > _MAX_PRINTED_ROWS:
        print_line(f"  … and {len(rows) - _MAX_PRINTED_ROWS:,} more, which --json lists.")
