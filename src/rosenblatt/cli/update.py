"""`rosenblatt update`: continue training a saved model on new rows."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

from rosenblatt.cli import options
from rosenblatt.reporting.terminal import print_json, print_line, print_warnings_as_notes, report_saved_files
from rosenblatt.utils.files import lock_file
from rosenblatt.utils.output_kinds import OutputKind
from rosenblatt.utils.text import format_list, pluralize


@options.add_read_options
def update_model(
    model_file: options.ModelFileArgument,
    data: options.DataArgument,
    output: Annotated[Path, options.make_output_option("NEW", "Where to save. It may be MODEL.")],
    as_json: options.JsonOption = False,
    **read_options: Any,
) -> None:
    """Evaluate a saved model on new rows, and then train on them."""
    options.check_output_paths([(output, OutputKind.MODEL)], [data])

    from rosenblatt.model.model import load_table_model
    from rosenblatt.reporting import evaluation_summary

    # An in-place update is a read-modify-write: without the lock, concurrent ones would lose a batch.
    with lock_file(output) if options.is_same_file(output, model_file) else nullcontext():
        original_model = load_table_model(model_file)
        with print_warnings_as_notes():
            updated_model = original_model.update(data, **read_options)
        updated_model.save(output)
    summary = updated_model.summary
    new_features = sorted(set(updated_model.features) - set(original_model.features))
    if as_json:
        totals = {"total_rows": summary.rows, "new_features": new_features}
        print_json(evaluation_summary.serialize_test_evaluation(summary.evaluation) | totals)
    else:
        print_line("Before learning from these rows:")
        evaluation_summary.print_test_evaluation(summary.evaluation, original_model)
        print_line()
        print_line(
            f"The model has now learned from {pluralize(summary.rows, 'row')}, "
            f"and has {pluralize(len(new_features), 'new feature')}."
        )
        if new_features:
            print_line(f"New: {format_list(new_features, 5)}.")
    report_saved_files(output)
