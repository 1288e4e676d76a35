"""`rosenblatt export`: export a model as SQL or ONNX."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from rosenblatt.cli import options
from rosenblatt.cli.predict import ThresholdOption, load_model
from rosenblatt.reporting.terminal import print_note, report_saved_files
from rosenblatt.utils.files import write_atomically
from rosenblatt.utils.output_kinds import OutputKind

DialectName = Literal["postgresql", "duckdb", "sqlite"]


def export_model(
    model_file: options.ModelFileArgument,
    output: Annotated[Path, options.make_output_option("FILE", "Write a .sql or .onnx file.")],
    dialect: Annotated[DialectName | None, typer.Option(help="For SQL. Default: postgresql.")] = None,
    table: Annotated[
        str | None, typer.Option(metavar="NAME", help="For SQL: the table to read. Default: data.")
    ] = None,
    copy: options.CopyOption = None,
    explain: options.ExplainOption = 0,
    against: options.AgainstOption = False,
    threshold: ThresholdOption = None,
) -> None:
    """Export a model as one SQL query, or as ONNX."""
    extension = output.suffix.lower()
    if extension not in (".sql", ".onnx"):
        raise typer.BadParameter("A model is exported as .sql or .onnx.")
    is_onnx = extension == ".onnx"
    if is_onnx and (dialect or table or copy or explain or against):
        raise typer.BadParameter("--dialect, --table, --copy and --explain are for a .sql file.")
    options.check_output_paths([(output, OutputKind.ONNX if is_onnx else OutputKind.SQL)], [model_file])
    model = load_model(model_file, threshold)
    if is_onnx:
        model.to_onnx(output)
        report_saved_files(output)
        return
    dialect = dialect or "postgresql"
    table_name = "data" if table is None else table
    query = model.to_sql(dialect, table_name, copy=copy or (), explain=explain, against=against)
    with write_atomically(output, OutputKind.SQL) as file:
        file.write(query.encode())
    print_note(f"Wrote {output}, a {dialect} query of the table {table_name}.")
    if not copy:
        print_note("SQL does not guarantee row order. To identify rows, add a key with --copy.")
