"""`rosenblatt predict`: write a prediction for each row of a table."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rosenblatt.cli import options
from rosenblatt.errors import DataError
from rosenblatt.message_templates import Interface
from rosenblatt.reporting.messages import format_diagnostics
from rosenblatt.reporting.terminal import print_note, show_progress_bar
from rosenblatt.utils.output_kinds import OutputKind
from rosenblatt.utils.text import pluralize

if TYPE_CHECKING:
    from rosenblatt.model.model import Model

ThresholdOption = Annotated[
    float | None,
    typer.Option(min=0, max=1, metavar="P", help="The minimum probability for a positive prediction."),
]


def load_model(path: Path, threshold: float | None) -> Model:
    """Load the table model at `path`, overriding its decision threshold unless `threshold` is None."""
    from rosenblatt.model.model import load_table_model

    model = load_table_model(path)
    return model if threshold is None else model.with_threshold(threshold)


@options.add_read_options
def predict_table(
    model_file: options.ModelFileArgument,
    data: options.DataArgument,
    output: Annotated[Path | None, options.make_output_option("FILE", "Write .csv, .tsv or .parquet.")] = None,
    copy: options.CopyOption = None,
    explain: options.ExplainOption = 0,
    against: options.AgainstOption = False,
    top: Annotated[int | None, typer.Option(min=1, metavar="N", help="Flag only the N highest-risk rows.")] = None,
    threshold: ThresholdOption = None,
    **read_options: Any,
) -> None:
    """Predict a label for each row of a table, as CSV."""
    options.check_output_paths([(output, OutputKind.PREDICTIONS)], [model_file, data])

    import polars as pl

    from rosenblatt.model.predictions import iter_prediction_chunks, mark_top_rows, write_csv, write_predictions
    from rosenblatt.model.scoring.batch import open_scored_table
    from rosenblatt.reporting.scorecard import describe_risk_class

    model = load_model(model_file, threshold)
    if top and (threshold is not None or len(model.classes) > 2):
        raise typer.BadParameter("--top requires two classes, and cannot be combined with --threshold.")
    # A progress bar would overwrite predictions that are printed to the same terminal.
    is_progress_enabled = output is not None or not sys.stdout.isatty()
    row_count = 0
    with (
        open_scored_table(data, read_options, model.predictor) as scored_table,
        show_progress_bar(is_progress_enabled) as update_progress,
    ):
        table = scored_table.table

        def iter_prediction_frames() -> Iterator[Any]:
            nonlocal row_count
            for chunk in iter_prediction_chunks(model, scored_table, copy or (), explain, against):
                row_count += len(chunk)
                update_progress(f"Predicted {row_count:,} rows", round(1000 * chunk.fraction_read), 1000)
                yield chunk.cells
            if not row_count:
                raise DataError(f"{table.source} has no rows.")

        def iter_flagged_frames(flagged_count: int) -> Iterator[Any]:
            predictions = pl.concat(iter_prediction_frames(), how="vertical_relaxed")
            flagged_predictions, cutoff_diagnostic = mark_top_rows(predictions, model, flagged_count)
            table.diagnostics.append(cutoff_diagnostic)
            yield flagged_predictions

        frames = iter_flagged_frames(top) if top else iter_prediction_frames()
        if output:
            write_predictions(frames, output)
        else:
            write_csv(frames, sys.stdout.buffer)
    if against or top:
        print_note(describe_risk_class(model))
    for line in format_diagnostics(table.diagnostics, Interface.COMMAND_LINE):
        print_note(line)
    if output:
        print_note(f"Wrote {pluralize(row_count, 'prediction')} to {output}.")
