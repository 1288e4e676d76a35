"""Arguments and options that several commands share."""

import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from rosenblatt.errors import DataError
from rosenblatt.utils.files import check_replaceable, is_stream
from rosenblatt.utils.output_kinds import OutputKind

_TABLE_EXTENSIONS = {".csv", ".tsv", ".xlsx", ".xls", ".ods", ".parquet", ".json", ".jsonl", ".arff"}
_TABLE_EXTENSIONS |= {".feather", ".arrow", ".sqlite", ".db", ".dta", ".sav", ".sas7bdat", ".xpt"}


def make_output_option(metavar: str, help_text: str) -> Any:
    """Return the definition of --output and -o."""
    return typer.Option("--output", "-o", metavar=metavar, help=help_text)


DataArgument = Annotated[
    str,
    typer.Argument(metavar="DATA", help="A file, - for standard input, or a sample such as iris."),
]
ModelFileArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="A file saved by train.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
SeedOption = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="The random seed.")]
ReportOption = Annotated[Path | None, typer.Option(metavar="HTML", help="Write an HTML report.")]
CopyOption = Annotated[list[str] | None, typer.Option(metavar="COL,COL", help="Copy columns, such as an id.")]
ExplainOption = Annotated[int, typer.Option(min=0, metavar="N", help="Add each row's top N reasons.")]
AgainstOption = Annotated[bool, typer.Option("--against", help="Report only adverse-action reasons, with their bins.")]
PlotOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Draw a plot: PNG, SVG or PDF.")]
TargetOption = Annotated[
    str | None,
    typer.Option(metavar="COL", help="The label column's name, or position from 1. Default: the last."),
]
ColumnsOption = Annotated[str | None, typer.Option(metavar="COL,COL", help="Use only these columns as inputs.")]
IgnoreOption = Annotated[list[str] | None, typer.Option(metavar="COL,COL", help="Exclude these columns.")]
ClassesOption = Annotated[str | None, typer.Option(metavar="A,B", help="Use only the rows of these classes.")]


def _make_optional_option(value_type: type, *flags: str, **option_settings: Any) -> Any:
    return Annotated[value_type | None, typer.Option(*flags, **option_settings)]


_READ_OPTIONS = {
    "sheet": _make_optional_option(str, metavar="NAME", help="A workbook's sheet, or a database's table."),
    "delimiter": _make_optional_option(str, metavar="CHAR", help='The field delimiter: a character, "tab" or "space".'),
    "decimal": _make_optional_option(str, metavar="CHAR", help='The decimal separator: "." or ",".'),
    "encoding": _make_optional_option(str, metavar="NAME", help="The text encoding, such as latin-1."),
    "header": _make_optional_option(bool, "--header/--no-header", help="Whether the table has a header row."),
    "skip": _make_optional_option(int, min=0, metavar="N", help="Skip N lines before the table."),
    "day_first": _make_optional_option(bool, "--day-first/--month-first", help="How to parse 01/02/2024."),
    "names": _make_optional_option(str, metavar="A,B,C", help="Column names for a file with no header."),
    "exact": _make_optional_option(list[str], metavar="COL,COL", help="Read these columns verbatim."),
    "lenient": _make_optional_option(
        bool,
        "--lenient/--no-lenient",
        help="Treat an unparsable number or date as missing. Default: only in training.",
    ),
}


def add_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add an option for each field of `ReadOptions` to `command`, whose last parameter must be `**kwargs`."""
    *declared_parameters, _ = inspect.signature(command, eval_str=True).parameters.values()
    read_parameters = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in _READ_OPTIONS.items()
    ]
    command.__signature__ = inspect.Signature([*declared_parameters, *read_parameters])  # type: ignore[attr-defined]
    return command


def check_output_paths(outputs: Iterable[tuple[Path | None, OutputKind]], inputs: Iterable[str | Path]) -> None:
    """Reject an output path that cannot be written or would destroy a file. Call this before reading `inputs`.

    `outputs` pairs each path with its kind. The path of an option that was not given is None.
    """
    used_paths = [Path("/dev/stdin" if path == "-" else path) for path in inputs]
    input_directories = [path.resolve() for path in used_paths if path.is_dir()]
    for path, kind in outputs:
        if path is None or is_stream(path):
            continue
        if any(is_same_file(path, used_path) for used_path in used_paths):
            raise DataError(f"{path} is already an input or output. Choose another name.")
        if path.parent.resolve() in input_directories and not path.name.startswith((".", "_")):
            raise DataError(f"{path} would be read as part of the input. Choose another directory.")
        if path.is_dir():
            raise DataError(f"{path} is a directory. Give the name of a file to write.")
        if not path.parent.is_dir():
            raise DataError(f"{path} cannot be written: there is no directory {path.parent}.")
        check_replaceable(path, kind)
        # These kinds take any extension, so a table's extension shows that the user expects a table.
        if kind in (OutputKind.MODEL, OutputKind.TAGGER, OutputKind.PAGE) and path.suffix.lower() in _TABLE_EXTENSIONS:
            raise typer.BadParameter(f"{path} would be {kind.description}, not a table. Choose another extension.")
        used_paths.append(path)


def is_same_file(first_path: Path, second_path: Path) -> bool:
    """Return whether two paths refer to the same file, which need not exist yet."""
    if first_path.exists() and second_path.exists():
        return first_path.samefile(second_path)
    return first_path.resolve() == second_path.resolve()
