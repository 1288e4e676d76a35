"""Terminal output: results go to standard output, and notes and progress to standard error."""

import json
import sys
import textwrap
import warnings
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.cells import cell_len

from rosenblatt.errors import DataWarning
from rosenblatt.message_templates import Interface, Message, render_message
from rosenblatt.utils.text import escape_control_characters

_PARAGRAPH_WIDTH = 96


def _format_for_terminal(message: Message) -> str:
    return escape_control_characters(render_message(message, Interface.COMMAND_LINE))


def print_line(line: Message = "") -> None:
    """Print `line` to standard output, with control characters escaped."""
    print(_format_for_terminal(line))


def print_paragraph(paragraph: Message) -> None:
    """Print `paragraph` to standard output, escaped and wrapped."""
    for line in textwrap.wrap(_format_for_terminal(paragraph), _PARAGRAPH_WIDTH, break_long_words=False):
        print(line)


def print_note(line: Message) -> None:
    """Print `line` to standard error, with control characters escaped."""
    print(_format_for_terminal(line), file=sys.stderr)


@contextmanager
def print_warnings_as_notes() -> Iterator[None]:
    """Capture the block's warnings, and print them to standard error when it completes."""
    with warnings.catch_warnings(record=True) as caught_warnings:
        warnings.simplefilter("always", DataWarning)
        yield
    for warning in caught_warnings:
        print_note(t"{warning.message}")


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))


def print_table(rows: Iterable[Sequence[object]], left_aligned_columns: Container[int] = (0,)) -> None:
    """Print `rows` as an indented table. Columns are right-aligned unless their index is in `left_aligned_columns`."""
    escaped_rows = [[escape_control_characters(cell) for cell in row] for row in rows]
    column_widths = [max(map(cell_len, column)) for column in zip(*escaped_rows, strict=True)]
    for row in escaped_rows:
        padded_cells = []
        for column_index, (cell, width) in enumerate(zip(row, column_widths, strict=True)):
            padding = " " * (width - cell_len(cell))
            padded_cells.append(cell + padding if column_index in left_aligned_columns else padding + cell)
        print("  " + "  ".join(padded_cells).rstrip())


def report_saved_files(*paths: Path | None) -> None:
    for path in filter(None, paths):
        print_note(f"Wrote {path}.")


def print_compilation_note() -> None:
    print_note("Compiling a loop for this kind of data. Later runs will reuse it.")


@contextmanager
def show_progress_bar(enabled: bool = True) -> Iterator[Callable[[str, int, int], None]]:
    """Yield `update_progress(stage, completed, total)`, which draws a bar if `enabled` and stderr is a terminal."""
    if not (enabled and sys.stderr.isatty()):
        yield lambda stage, completed, total: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeRemainingColumn()
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task_id = bar.add_task("", visible=False)

        def update_progress(stage: str, completed: int, total: int) -> None:
            if completed < bar.tasks[0].completed:
                bar.reset(task_id)
            bar.update(task_id, description=stage, completed=completed, total=total or None, visible=True)

        yield update_progress
