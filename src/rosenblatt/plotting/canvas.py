"""Colours, markers, text formatting and file output shared by all plots."""

import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from numpy.typing import NDArray

from rosenblatt.core.arrays import Floats
from rosenblatt.logic.labels import format_label
from rosenblatt.logic.unit import Unit
from rosenblatt.plotting.formats import PLOT_FORMATS, get_file_format
from rosenblatt.utils.files import StrPath, write_atomically
from rosenblatt.utils.output_kinds import OutputKind
from rosenblatt.utils.text import escape_control_characters, truncate_text

# `OutputKind` recognizes earlier plots and animations by the image size that results from this figsize.
FIGURE_OPTIONS: dict[str, Any] = {"figsize": (8, 5.4), "layout": "compressed"}
FOREGROUND = "#1a1a1a"
GREY = "#6b6b6b"
PURPLE = "#7b3294"
GREEN = "#009E73"
ORANGE = "#E69F00"
LINE_STYLES = ("-", "--", "-.", ":")

# The Okabe-Ito palette, which is distinguishable with colour blindness, and four more colours.
_CLASS_COLORS = (
    *("#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"),
    *("#7B3294", "#8C510A", "#999933", "#444444"),
)
_CLASS_MARKERS = "so^DvPX*p<>"


def get_class_color(class_index: int) -> str:
    return _CLASS_COLORS[class_index % len(_CLASS_COLORS)]


def format_plot_label(value: object, max_length: int = 28) -> str:
    """Format a name or class label as printable text of at most `max_length` characters."""
    return truncate_text(escape_control_characters(format_label(value)), max_length)


def escape_matplotlib_text(text: str) -> str:
    """Escape `text` so that Matplotlib neither parses it as mathtext nor omits it from a legend."""
    prefix = "\N{ZERO WIDTH SPACE}" if text.startswith("_") else ""
    return prefix + text.replace("$", r"\$")


def format_escaped_label(value: object, max_length: int = 28) -> str:
    """Return `format_plot_label(value, max_length)`, escaped for Matplotlib."""
    return escape_matplotlib_text(format_plot_label(value, max_length))


def format_equation(unit: Unit, relation: str = "≥") -> str:
    return unit.equation([format_plot_label(name) for name in unit.names], 7, relation)


def draw_class_points(ax: Axes, points: Floats, class_indices: NDArray[Any], labels: Sequence[object]) -> None:
    """Scatter `points`, of shape (n_rows, 2), with one colour and marker for each of `labels`."""
    marker_size = float(np.clip(520 / np.sqrt(max(len(points), 1)), 6, 200))
    for class_index, label in enumerate(labels):
        class_mask = class_indices == class_index
        ax.scatter(
            points[class_mask, 0],
            points[class_mask, 1],
            s=marker_size,
            color=get_class_color(class_index),
            marker=_CLASS_MARKERS[class_index % len(_CLASS_MARKERS)],
            edgecolors="white",
            linewidths=min(marker_size / 80, 1),
            label=format_escaped_label(label),
            rasterized=len(points) > 5000,
            zorder=3 if len(points) <= 1000 else 1.5,  # Dense points go behind the lines, which they would hide.
        )


def draw_highlight_rings(ax: Axes, points: Floats, label: str) -> None:
    marker_size = 520 if len(points) <= 30 else 160
    x, y = points.T
    ax.scatter(x, y, s=marker_size, color="none", edgecolors=FOREGROUND, linewidth=2, label=label, zorder=5)


def draw_note(ax: Axes, text: str) -> None:
    """Write `text` in the top left corner of `ax`."""
    ax.text(0.02, 0.98, text, transform=ax.transAxes, va="top", color=GREY, fontsize=12)


def label_axes(ax: Axes, x_label: str, y_label: str) -> None:
    ax.set_xlabel(format_escaped_label(x_label, max_length=50), fontsize=14)
    ax.set_ylabel(format_escaped_label(y_label, max_length=40), fontsize=14)
    ax.tick_params(labelsize=12)
    ax.spines[["top", "right"]].set_visible(False)


def add_title_and_legend(ax: Axes, *title_lines: str) -> Axes:
    """Add the wrapped `title_lines` and a legend of the labelled artists, and return `ax`."""
    wrapped_lines = [wrapped_line for line in title_lines for wrapped_line in textwrap.wrap(line, width=64)]
    ax.set_title(escape_matplotlib_text("\n".join(wrapped_lines)), fontsize=14, loc="left", pad=10)
    handles, labels = ax.get_legend_handles_labels()
    if not handles:
        return ax
    legend_options: dict[str, Any] = {}
    # Only a constrained or compressed layout reserves space for a legend outside the axes.
    if isinstance(ax.figure.figure.get_layout_engine(), ConstrainedLayoutEngine):
        legend_options = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
    legend = ax.legend(handles, labels, fontsize=12, ncols=1 + len(handles) // 17, **legend_options)
    for handle in legend.legend_handles:
        if handle is not None and hasattr(handle, "set_sizes"):
            handle.set_sizes([110])
    return ax


@contextmanager
def open_figure_file(path: StrPath) -> Iterator[Axes]:
    """Yield new axes and save them to `path` after the block, without a window or pyplot's global state."""
    file_format = get_file_format(path, PLOT_FORMATS)
    figure = Figure(**FIGURE_OPTIONS)
    yield figure.subplots()
    with write_atomically(path, OutputKind.PLOT) as file:
        figure.savefig(file, format=file_format, dpi=150)
