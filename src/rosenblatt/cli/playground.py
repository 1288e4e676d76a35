"""`rosenblatt playground`: write the interactive perceptron page."""

from pathlib import Path
from typing import Annotated

from rosenblatt.cli import options
from rosenblatt.reporting.terminal import print_note
from rosenblatt.utils.output_kinds import OutputKind

_DEFAULT_OUTPUT_PATH = Path("playground.html")


def write_playground(
    output: Annotated[Path, options.make_output_option("FILE", "Where to write the page.")] = _DEFAULT_OUTPUT_PATH,
) -> None:
    """Write an interactive page: drag points and watch the perceptron train."""
    options.check_output_paths([(output, OutputKind.PAGE)], [])

    from rosenblatt.reporting.html.report import render_playground

    render_playground().save(output)
    print_note(f"Wrote {output}. Open it in a browser: it needs no network.")
