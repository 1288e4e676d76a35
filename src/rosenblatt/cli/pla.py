"""`rosenblatt pla`: run and trace the perceptron learning algorithm."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer.core import TyperCommand

from rosenblatt.cli import options
from rosenblatt.message_templates import Interface, render_message
from rosenblatt.plotting.formats import ANIMATION_FORMATS, PLOT_FORMATS, get_file_format
from rosenblatt.reporting.terminal import (
    print_compilation_note,
    print_json,
    print_note,
    print_warnings_as_notes,
    report_saved_files,
    show_progress_bar,
)
from rosenblatt.utils.output_kinds import OutputKind
from rosenblatt.utils.text import NUMBER_PATTERN

if TYPE_CHECKING:
    from rosenblatt.reporting.pla_summary import RunSummary
    from rosenblatt.textbook.run import Run

_STANDARD_OUTPUT = "-"
_TABLE_FORMATS = ("csv", "md", "tex")


class PlaCommand(TyperCommand):
    """Accepts --table without a file name, since Typer does not support options with an optional value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        next_args = [*args[1:], "--"]
        normalized_args = [
            f"--table={_STANDARD_OUTPUT}" if arg == "--table" and re.match("-.", next_arg) else arg
            for arg, next_arg in zip(args, next_args, strict=False)
        ]
        return super().parse_args(ctx, normalized_args)


@options.add_read_options
def run_pla(
    data: options.DataArgument,
    target: options.TargetOption = None,
    columns: options.ColumnsOption = None,
    ignore: options.IgnoreOption = None,
    classes: options.ClassesOption = None,
    positive: Annotated[str | None, typer.Option(metavar="CLASS", help="The positive class, of two.")] = None,
    start: Annotated[
        str,
        typer.Option(
            metavar="B,W1,W2",
            help="The bias then the weights, zero, or random. With three or more classes, give "
            "one list per class, separated by ;.",
        ),
    ] = "zero",
    rule: Annotated[
        Literal["perceptron", "delta"],
        typer.Option(help="With delta, every row adds rate·(y − score)·x."),
    ] = "perceptron",
    degree: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Use the kernel (1 + x·x′) to power N.")
    ] = None,
    rate: Annotated[float, typer.Option(help="The learning rate.")] = 1,
    pick: Annotated[
        Literal["cycle", "shuffle", "first", "random", "worst", "all"],
        typer.Option(help="Which misclassified row to update on; all sums them."),
    ] = "cycle",
    ties: Annotated[
        Literal["mistake", "step", "negative"],
        typer.Option(help="A score of 0 is a mistake, is positive (step), or is negative."),
    ] = "mistake",
    learn_bias: Annotated[
        bool, typer.Option(help="Learn the bias, or keep its initial value: 0, or a fixed threshold.")
    ] = True,
    theta: Annotated[float, typer.Option(min=0, help="The margin: update until y·score is above this.")] = 0,
    max_updates: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="Stop after N updates. Default, if there is no other limit: 100000."),
    ] = None,
    max_passes: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Stop after N passes through the rows.")
    ] = None,
    seed: options.SeedOption = 0,
    steps: Annotated[int, typer.Option(min=2, metavar="N", help="Print at most N steps: the first and last.")] = 24,
    table: Annotated[
        str | None,
        typer.Option(metavar="[FILE]", help="Print every row visited, or save: .csv, .md or .tex."),
    ] = None,
    weights_before: Annotated[
        bool, typer.Option("--weights-before", help="Add the weights before each visit to --table.")
    ] = False,
    views: Annotated[
        bool,
        typer.Option("--views", help="Add the average, votes, dual counts and updates per pass."),
    ] = False,
    test: Annotated[str | None, typer.Option(metavar="FILE", help="Report the test error on this file.")] = None,
    time_limit: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="Time limit of each proof about the run.")
    ] = 5,
    plot: options.PlotOption = None,
    curves: Annotated[Path | None, typer.Option(metavar="FILE", help="Plot errors and energy, or test error.")] = None,
    pass_plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Plot each pass's updates or squared error.")
    ] = None,
    weights_plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw per-pixel weights as an image.")
    ] = None,
    shape: Annotated[
        tuple[int, int] | None,
        typer.Option(metavar="ROWS COLUMNS", help="The size of that image, if it is not square."),
    ] = None,
    animate: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Animate the run: GIF, or HTML for a player.")
    ] = None,
    report: options.ReportOption = None,
    as_json: options.JsonOption = False,
    **read_options: Any,
) -> None:
    """Run the textbook perceptron algorithm, and print each step."""
    if not 0 < rate < float("inf"):
        raise typer.BadParameter("Give a number above 0.", param_hint="--rate")
    if pass_plot and pick not in ("cycle", "shuffle") and rule != "delta":
        raise typer.BadParameter("Use --pick cycle or shuffle.", param_hint="--pass-plot")
    if weights_before and not table:
        raise typer.BadParameter("Give --table too.", param_hint="--weights-before")
    if shape and not weights_plot:
        raise typer.BadParameter("Give --weights-plot too.", param_hint="--shape")
    initial_weights = _parse_initial_weights(start)
    table_path = None if table is None or table == _STANDARD_OUTPUT else Path(table)
    plot_paths = [plot, curves, pass_plot, weights_plot]
    is_html_animation = animate is not None and get_file_format(animate, ANIMATION_FORMATS) == "html"
    outputs = [
        *((path, OutputKind.PLOT) for path in plot_paths),
        (animate, OutputKind.PAGE if is_html_animation else OutputKind.ANIMATION),
        (report, OutputKind.PAGE),
        (table_path, OutputKind.RUN_TABLE),
    ]
    options.check_output_paths(outputs, filter(None, [data, test]))
    for plot_path in filter(None, plot_paths):
        get_file_format(plot_path, PLOT_FORMATS)
    if table_path:
        get_file_format(table_path, _TABLE_FORMATS)

    from rosenblatt.cli.point_alignment import align_test_points, select_classes
    from rosenblatt.data.points import read_points
    from rosenblatt.data.table import ReadOptions
    from rosenblatt.reporting.pla_summary import RunSummary
    from rosenblatt.textbook.dispatch import report_compilation
    from rosenblatt.textbook.pla import pla

    class_names = classes.split(",") if classes else []
    # If --start has a unit for each of --classes, a class with no rows is intended, and not a typo.
    has_unit_per_class = isinstance(initial_weights, list) and len(initial_weights) == len(class_names) > 2
    required_classes = None if has_unit_per_class else classes
    points = read_points(data, ReadOptions(**read_options), target, columns, required_classes, ignore or (), positive)
    if len(class_names) > 2:
        points = select_classes(points, class_names)
    for note in points.notes:
        print_note(note)
    test_points = None
    if test:
        unaligned_points = read_points(test, ReadOptions(**read_options), points.target, columns, None, ignore or ())
        for note in unaligned_points.notes:
            print_note(f"{unaligned_points.source}: {note}")
        test_points = align_test_points(points, unaligned_points, drop_unknown_classes=bool(classes))

    with print_warnings_as_notes(), report_compilation(print_compilation_note), show_progress_bar() as update_progress:
        run = pla(
            points.X_exact,
            points.y,
            initial_weights,
            rate,
            pick,
            ties,
            max_updates,
            seed,
            rule=rule,
            degree=degree,
            learn_bias=learn_bias,
            theta=theta,
            max_passes=max_passes,
            positive=points.classes[-1] if positive else None,
            classes=points.classes,
            names=points.feature_names,
            progress=partial(update_progress, "Training"),
        )
        update_progress("Checking the run", 0, 0)
        summary = RunSummary(run, points, test_points, max_steps=steps, time_limit=time_limit)

    _save_animation_and_report(summary, animate, report)
    _save_plot(plot, run)
    if test_points:
        _save_plot(curves, run, kind="errors", X=test_points.X_exact, y=test_points.y)
    else:
        _save_plot(curves, run, kind="curves")
    _save_plot(pass_plot, run, kind="passes")
    _save_plot(weights_plot, run, kind="weights", shape=shape)
    if table_path:
        run.table(weights_before).save(table_path)
    trace_table = run.table(weights_before) if table == _STANDARD_OUTPUT else None
    if as_json:
        print_json(summary.serialize(trace_table))
    else:
        summary.print_report(trace_table, show_views=views)
    report_saved_files(*(path for path, _ in outputs))


def _parse_initial_weights(text: str) -> list[list[float]] | Literal["random"] | None:
    """Parse --start into one weight list per unit, "random", or None for zeros."""
    if text == "zero":
        return None
    if text == "random":
        return "random"
    unit_fields = [unit_text.split(",") for unit_text in text.replace("−", "-").split(";")]
    if not all(re.fullmatch(NUMBER_PATTERN, field.strip()) for fields in unit_fields for field in fields):
        raise typer.BadParameter(
            "Give zero, random, or the bias then the weights, as in -10,3,4.", param_hint="--start"
        )
    return [list(map(float, fields)) for fields in unit_fields]


def _save_plot(path: Path | None, run: Run, **plot_options: Any) -> None:
    if path:
        from rosenblatt.plotting.plots.plot import save_plot

        save_plot(path, run, **plot_options)


def _save_animation_and_report(summary: RunSummary, animation_path: Path | None, report_path: Path | None) -> None:
    """Save the requested files. An HTML animation is the report page, which contains a player."""
    page_paths = [report_path] if report_path else []
    if animation_path and get_file_format(animation_path, ANIMATION_FORMATS) == "html":
        page_paths.append(animation_path)
    elif animation_path:
        from rosenblatt.reporting.animation import animate

        animate(summary.run).save(animation_path)
    if page_paths:
        from rosenblatt.reporting.html.report import report

        analysis = summary.convergence_analysis
        convergence_message = render_message(analysis.convergence_message, Interface.COMMAND_LINE)
        page = report(
            summary.run,
            source=summary.points.source,
            target=summary.points.target,
            notes=summary.points.notes,
            convergence_analysis=replace(analysis, convergence_message=convergence_message),
        )
        for path in page_paths:
            page.save(path)
