"""Learning curves of a run: errors and energy by update, and errors or update counts by pass."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator
from numpy.typing import NDArray

from rosenblatt.errors import DataError
from rosenblatt.plotting.canvas import FOREGROUND, GREEN, GREY, PURPLE, label_axes
from rosenblatt.textbook.run import Run
from rosenblatt.textbook.trace_table import TraceTable

_MAX_UNBINNED_POINT_COUNT = 160  # A longer curve would be a solid band, so it is aggregated into bins.
_BINNED_SUFFIX = " (mean and range of each bin)"


def draw_updates_per_pass(ax: Axes, run: Run) -> None:
    if run.updates_per_pass is None:
        raise DataError('Only a run with pick="cycle" or "shuffle" has passes. Use kind="errors".')
    update_counts = run.updates_per_pass[: run.tabulated_run.passes]
    pass_numbers = np.arange(1, len(update_counts) + 1)
    _draw_curve(ax, pass_numbers, update_counts, label="", colour=FOREGROUND, line_format="o-")
    ax.axhline(0, color=GREY, linewidth=0.6, zorder=0)
    x_label = "Pass"
    if len(update_counts) > _MAX_UNBINNED_POINT_COUNT:
        x_label += _BINNED_SUFFIX
    label_axes(ax, x_label, "Updates in the pass")
    _set_integer_ticks(ax)


def draw_table_columns(ax: Axes, table: TraceTable, column_names: Sequence[str], y_label: str) -> None:
    """Plot one or two columns of `table` against its first column, which counts passes or updates."""
    columns = dict(zip(table.columns, np.array(list(table), float).T, strict=True))
    x = columns[table.columns[0]]
    for name, colour, line_format in zip(column_names, (FOREGROUND, GREEN), ("o-", "s--"), strict=False):
        _draw_curve(ax, x, columns[name], name, colour, line_format)
    x_label = "Passes" if "pass" in columns else "Updates"
    if len(table) > _MAX_UNBINNED_POINT_COUNT:
        x_label += _BINNED_SUFFIX
    label_axes(ax, x_label, y_label)
    _set_integer_ticks(ax)
    ax.yaxis.set_major_locator(MaxNLocator(steps=[1, 2, 5, 10]))
    ax.set_ylim(bottom=0)


def draw_errors_and_energy(ax: Axes, run: Run, kind: str) -> None:
    """Plot the error count, the energy or both against the update count: `kind` is "errors", "energy" or "curves"."""
    # Evaluating a step costs a pass over the data, so a long run on a large table is sampled.
    step_budget = max(800, min(2**32 // len(run.X), 2**24) // len(run.terms))
    step_count = min(run.updates + 1, step_budget)
    steps = np.linspace(0, run.updates, step_count).round().astype(int)
    errors, energy = run.compute_errors_and_energy(steps)
    if kind != "energy":
        _draw_curve(ax, steps, errors, label="errors", colour=FOREGROUND, line_format="o-")
    if kind != "errors":
        _draw_curve(ax, steps, energy, label="energy", colour=GREEN, line_format="s--")
        ax.axhline(len(run.X), color=GREY, linestyle=":", label="energy with no errors")
    if kind != "energy" and not run.converged:
        pocket_steps, pocket_errors = run.pocket_history
        ax.step(
            [*pocket_steps, run.updates],
            [*pocket_errors, pocket_errors[-1]],
            where="post",
            label="pocket's errors",
            color=PURPLE,
            linestyle="-.",
            linewidth=2.5,
        )
    if run.cycle:
        ax.axvspan(run.cycle[0], run.updates, color=PURPLE, alpha=0.08, linewidth=0, label="the cycle")
    ax.axhline(0, color=GREY, linewidth=0.6, zorder=0)
    x_label = "Updates"
    if step_count > _MAX_UNBINNED_POINT_COUNT:
        is_sampled = step_count <= run.updates
        x_label += f" (mean and range of {step_count:,} sampled)" if is_sampled else _BINNED_SUFFIX
    label_axes(ax, x_label, "Errors and energy" if kind == "curves" else kind.title())
    _set_integer_ticks(ax)


def _set_integer_ticks(ax: Axes) -> None:
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.yaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))


def _draw_curve(ax: Axes, x: NDArray[Any], y: NDArray[Any], label: str, colour: str, line_format: str) -> None:
    """Plot `y` against `x`, or the mean and range of `y` in bins if there are many points."""
    if len(y) <= _MAX_UNBINNED_POINT_COUNT:
        marker_size = 6 if len(y) <= 60 else 3
        ax.plot(x, y, line_format, color=colour, label=label, linewidth=marker_size / 3, markersize=marker_size)
        return
    # The first and last points each get a separate bin, so they are drawn exactly.
    bin_start_indices = np.append(0, np.linspace(1, len(y) - 1, _MAX_UNBINNED_POINT_COUNT // 2).astype(int))
    bin_sizes = np.diff(bin_start_indices, append=len(y))
    bin_centres = np.add.reduceat(x, bin_start_indices) / bin_sizes
    bin_means = np.add.reduceat(y, bin_start_indices) / bin_sizes
    bin_minima = np.minimum.reduceat(y, bin_start_indices)
    bin_maxima = np.maximum.reduceat(y, bin_start_indices)
    ax.fill_between(bin_centres, bin_minima, bin_maxima, color=colour, alpha=0.15, linewidth=0)
    ax.plot(bin_centres, bin_means, line_format, color=colour, label=label, markevery=[0, -1])
