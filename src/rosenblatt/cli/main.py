"""The `rosenblatt` entry point: registers the subcommands, and maps errors to exit statuses."""

import io
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from rosenblatt.cli import evaluate, export, gate, pla, playground, predict, separable, show, tagger, train, update
from rosenblatt.errors import DataError, MissingExtraError
from rosenblatt.message_templates import Interface, render_message
from rosenblatt.reporting.terminal import print_note
from rosenblatt.version import __version__

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
# Each command defers its heavy imports until it runs, so that --help and `gate` start quickly.
app.command("train")(train.train_table_model)
app.command("predict")(predict.predict_table)
app.command("evaluate")(evaluate.evaluate_saved_model)
app.command("show")(show.show_model)
app.command("update")(update.update_model)
app.command("export")(export.export_model)
app.command("pla", cls=pla.PlaCommand)(pla.run_pla)
app.command("playground")(playground.write_playground)
app.command("separable")(separable.check_separability)
app.command("gate")(gate.describe_gate)
app.add_typer(tagger.app, name="tagger")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"rosenblatt {__version__}")
        raise typer.Exit


@app.callback()
def _handle_global_options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Build, train, verify and visualize perceptrons."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command in `arguments`, and exit with status 0 on success, 1 for invalid data or 2 for invalid usage."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # The locale's encoding may lack − or ≥.
    try:
        # On Windows, Typer would expand ~ and * in a Boolean expression as path patterns.
        app(arguments, prog_name="rosenblatt", windows_expand_args=False)
    except (DataError, MissingExtraError) as error:
        for line in render_message(t"{error}", Interface.COMMAND_LINE).split("\n"):
            print_note(f"Error: {line}")
    except OSError as error:
        print_note(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}")
    sys.exit(1)
