"""`rosenblatt train`: fit a model to a table, validate it and explain it."""

import re
import shlex
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from rosenblatt.cli import options
from rosenblatt.cli.predict import ThresholdOption
from rosenblatt.message_templates import Interface, OptionReference
from rosenblatt.reporting.terminal import (
    print_compilation_note,
    print_json,
    print_warnings_as_notes,
    report_saved_files,
    show_progress_bar,
)
from rosenblatt.utils.output_kinds import OutputKind
from rosenblatt.utils.text import NUMBER_PATTERN

# Every other parameter of the command is a keyword of `rb.train`.
_COMMAND_ONLY_PARAMETERS = ("data", "output", "report", "report_cells", "as_json")


def _make_column_option(help_text: str) -> Any:
    return typer.Option(metavar="COL", help=help_text)


def _make_role_option(description: str, *flags: str) -> Any:
    return typer.Option(*flags, metavar="COL,COL", help=f"Read these columns as {description}.")


@options.add_read_options
def train_table_model(
    context: typer.Context,
    data: options.DataArgument,
    target: options.TargetOption = None,
    output: Annotated[Path | None, options.make_output_option("MODEL", "Save the model.")] = None,
    report: options.ReportOption = None,
    report_cells: Annotated[
        bool, typer.Option("--report-cells", help="Include misclassified rows' cells in the report.")
    ] = False,
    as_json: options.JsonOption = False,
    columns: options.ColumnsOption = None,
    ignore: options.IgnoreOption = None,
    number: Annotated[list[str] | None, _make_role_option("numbers")] = None,
    category: Annotated[list[str] | None, _make_role_option("categories")] = None,
    lists: Annotated[list[str] | None, _make_role_option("lists of several values", "--list")] = None,
    text: Annotated[list[str] | None, _make_role_option("free text")] = None,
    date: Annotated[list[str] | None, _make_role_option("dates")] = None,
    positive: Annotated[str | None, typer.Option(metavar="CLASS", help="The positive class.")] = None,
    threshold: ThresholdOption = None,
    class_weight: Annotated[str | None, typer.Option(metavar="A=W,B=W", help='Class weights, or "balanced".')] = None,
    weight: Annotated[str | None, _make_column_option("The column of sample weights.")] = None,
    group: Annotated[str | None, _make_column_option("Validate on unseen groups of this column.")] = None,
    time: Annotated[str | None, _make_column_option("Validate on the latest rows by this column.")] = None,
    gates: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="Maximum number of pairs and gates; 0 fits a linear model."),
    ] = None,
    interactions: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="As --gates, but 0 keeps nonlinear main effects.")
    ] = None,
    codes: Annotated[
        list[str] | None,
        typer.Option(metavar="COL=N,N", help="Special values of a numeric column, such as bureau=-7,-8."),
    ] = None,
    points: Annotated[
        int | None,
        typer.Option(metavar="N", help="Make a card of at most N items, with integer points."),
    ] = None,
    scorecard: Annotated[
        str | None,
        typer.Option(metavar="SCORE,ODDS,DOUBLE", help="Make a credit scorecard, such as 600,50,20."),
    ] = None,
    monotone: Annotated[
        list[str] | None,
        typer.Option(metavar="COL=up|down", help="Constrain the score to be monotone in a numeric column."),
    ] = None,
    min_rows: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Store no value that occurs in fewer rows. Default: 3."),
    ] = None,
    keep: Annotated[
        Literal["average", "last", "best"] | None,
        typer.Option(help="Fit a linear model, keeping these weights."),
    ] = None,
    margin: Annotated[
        float | None,
        typer.Option(min=0, help="Fit a linear model with this fixed margin."),
    ] = None,
    scale: Annotated[bool | None, typer.Option(help="Fit a linear model, with or without feature scaling.")] = None,
    multiclass: Annotated[
        Literal["joint", "ovr"] | None, typer.Option(help="Fit a linear model, jointly or one-vs-rest.")
    ] = None,
    max_iter: Annotated[int | None, typer.Option(min=1, help="Fit a linear model in at most this many passes.")] = None,
    kernel: Annotated[Literal["poly", "rbf"] | None, typer.Option(help="Fit a kernel perceptron.")] = None,
    degree: Annotated[int | None, typer.Option(min=1, help="The poly kernel's degree.")] = None,
    gamma: Annotated[float | None, typer.Option(min=0, help="The kernel coefficient.")] = None,
    coef0: Annotated[float | None, typer.Option(help="The poly kernel's constant.")] = None,
    max_stored: Annotated[int | None, typer.Option(min=2, help="Maximum number of support vectors.")] = None,
    stream: Annotated[
        bool | None, typer.Option(help="Keep the table on disk. Default: if memory is insufficient.")
    ] = None,
    cluster: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help='Train on Dask: "local" or tcp://host:port.'),
    ] = None,
    n_jobs: Annotated[int | None, typer.Option(min=1, help="Threads, or local workers. Default: one per core.")] = None,
    seed: options.SeedOption = 0,
    **read_options: Any,
) -> None:
    """Fit a model to a table, validate it and explain it."""
    arguments = {
        name: value
        for name, value in context.params.items()
        if name not in _COMMAND_ONLY_PARAMETERS and value not in (None, (), [])
    }
    if lists:
        arguments["list"] = arguments.pop("lists")
    if kernel is None and arguments.keys() & {"degree", "gamma", "coef0", "max_stored"}:
        raise typer.BadParameter("--degree, --gamma, --coef0 and --max-stored need --kernel.")
    if kernel and (stream or cluster or gates or interactions):
        raise typer.BadParameter("--kernel trains in memory, without --gates, --stream or --cluster.")
    options.check_output_paths([(output, OutputKind.MODEL), (report, OutputKind.PAGE)], [data])

    from rosenblatt.reporting.model_summary import print_summary, serialize_summary
    from rosenblatt.training.options import TrainOptions
    from rosenblatt.training.train import train as train_model

    keywords: dict[str, Any] = arguments | {
        "class_weight": _parse_class_weight(class_weight),
        "codes": _parse_codes(codes),
        "scorecard": _parse_scorecard(scorecard),
        "monotone": _parse_monotone(monotone),
    }
    use_perceptron = TrainOptions.from_keywords(keywords).use_perceptron
    with (
        print_warnings_as_notes(),
        _report_compilation(use_perceptron=use_perceptron),
        show_progress_bar() as progress,
    ):
        model = train_model(data, progress=progress, **keywords)
        model = replace(model, summary=replace(model.summary, command=_format_command(data, arguments)))
        if output:
            model.save(output)
    if report:
        from rosenblatt.reporting.html.report import render_model_report

        render_model_report(model, cells=report_cells, interface=Interface.COMMAND_LINE).save(report)
    if as_json:
        print_json(serialize_summary(model))
    else:
        print_summary(model, is_target_explicit=target is not None)
    report_saved_files(output, report)


def _report_compilation(*, use_perceptron: bool) -> AbstractContextManager[None]:
    """Print a note if Numba compiles. Only the perceptron needs Numba, which is slow to import."""
    if not use_perceptron:
        return nullcontext()
    from rosenblatt.perceptron.jit.compiler import on_first_compile

    return on_first_compile(print_compilation_note)


def _parse_codes(entries: list[str] | None) -> dict[str, list[float]] | None:
    pattern = rf"(.+?)=\s*({NUMBER_PATTERN}(?:\s*,\s*{NUMBER_PATTERN})*)\s*(?:,|$)"
    special_values: dict[str, list[float]] = {}
    for entry in entries or ():
        if not entry or re.sub(pattern, "", entry):
            raise typer.BadParameter("Give a column and its codes, such as bureau=-7,-8.", param_hint="--codes")
        for name, numbers in re.findall(pattern, entry):
            special_values.setdefault(name.strip(), []).extend(map(float, numbers.split(",")))
    return special_values or None


def _parse_scorecard(text: str | None) -> tuple[float, ...] | None:
    if text is None:
        return None
    if not re.fullmatch(",".join([rf"\s*{NUMBER_PATTERN}\s*"] * 3), text):
        raise typer.BadParameter(
            "Give a score, its odds, and the points that double them, such as 600,50,20.",
            param_hint="--scorecard",
        )
    return tuple(map(float, text.split(",")))


def _parse_monotone(entries: list[str] | None) -> dict[str, str] | None:
    if not entries:
        return None
    pattern = r"(?i)(.+?)=\s*(up|down)\s*(?:,|$)"
    text = ",".join(entries)
    constraints = {(name.strip(), direction.lower()) for name, direction in re.findall(pattern, text)}
    directions = dict(sorted(constraints))
    has_conflict = len(directions) < len(constraints)
    if not directions or has_conflict or re.sub(pattern, "", text):
        raise typer.BadParameter(
            "Give each column one direction, such as late=up,income=down.", param_hint="--monotone"
        )
    return directions


def _parse_class_weight(text: str | None) -> dict[str, float] | str | None:
    if text in (None, "balanced"):
        return text
    if not re.fullmatch(rf".+[=:]\s*{NUMBER_PATTERN}\s*", text):
        raise typer.BadParameter('Give "balanced", or weights such as yes=5,no=1.', param_hint="--class-weight")
    matches = re.findall(rf"(.+?)[=:]\s*({NUMBER_PATTERN})\s*(?:,|$)", text)
    return {name.strip(): float(weight) for name, weight in matches}


def _format_command(data: str, arguments: dict[str, Any]) -> str:
    """Return a command line that trains the same model."""
    tokens = ["rosenblatt train", shlex.quote(data)]
    for name, value in arguments.items():
        if (name, value) != ("seed", 0):
            entries = value if isinstance(value, list | tuple) else [value]
            tokens += [OptionReference(name, entry).render(Interface.COMMAND_LINE) for entry in entries]
    return " ".join(tokens)
