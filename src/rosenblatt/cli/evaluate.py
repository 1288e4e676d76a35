"""`rosenblatt evaluate`: evaluate a saved model on labelled rows."""

from typing import Annotated, Any

import typer

from rosenblatt.cli import options
from rosenblatt.cli.predict import ThresholdOption, load_model
from rosenblatt.reporting.terminal import print_json, print_warnings_as_notes, show_progress_bar


@options.add_read_options
def evaluate_saved_model(
    model_file: options.ModelFileArgument,
    data: options.DataArgument,
    by: Annotated[
        str | None, typer.Option(metavar="COL", help="Report the metrics for each value of a column.")
    ] = None,
    threshold: ThresholdOption = None,
    as_json: options.JsonOption = False,
    **read_options: Any,
) -> None:
    """Evaluate a saved model on labelled rows."""
    from rosenblatt.reporting import evaluation_summary

    with print_warnings_as_notes(), show_progress_bar() as progress:
        model = load_model(model_file, threshold)
        evaluation = model.evaluate(data, by=by, progress=progress, **read_options)
    if as_json:
        print_json(evaluation_summary.serialize_test_evaluation(evaluation))
    else:
        evaluation_summary.print_test_evaluation(evaluation, model)
        evaluation_summary.print_gains_table(evaluation)
        evaluation_summary.print_group_metrics(evaluation, by)
