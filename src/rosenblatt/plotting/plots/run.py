"""Plots of a learning run: its decision boundaries, or its learning curves."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from rosenblatt.core.arrays import Floats
from rosenblatt.errors import DataError
from rosenblatt.logic.decimals import as_floats
from rosenblatt.logic.inputs import as_points
from rosenblatt.logic.labels import encode_ordered_labels
from rosenblatt.logic.unit import Unit
from rosenblatt.plotting import canvas, plane
from rosenblatt.plotting.plots import curves
from rosenblatt.plotting.plots.cube import draw_cube
from rosenblatt.plotting.weight_vectors import Viewport, compute_viewport
from rosenblatt.textbook.polynomial import expand_polynomial_features
from rosenblatt.textbook.run import Run
from rosenblatt.utils.text import pluralize
from rosenblatt.utils.validation import check_choice_option, check_option

_PLOT_KINDS = ("plane", "curves", "errors", "energy", "passes", "weights")
_MAX_EARLIER_BOUNDARY_COUNT = 14
_MAX_LABELLED_CYCLE_LENGTH = 8  # Up to this length, each boundary of a cycle has a legend entry.
_MAX_TITLE_TERM_COUNT = 5
_MAX_ANNOTATED_POINT_COUNT = 20
_EARLIER_BOUNDARY_STYLE = {"color": canvas.GREY, "linestyle": "--", "linewidth": 1.4}


def plot_run(ax: Axes, run: Run, X: Any, y: Any, kind: str | None, reference_unit: Unit | None) -> Axes:
    """Draw the plot of `run` that `kind` selects. See `plot` for the parameters."""
    kind = kind or _choose_default_kind(run, X)
    check_choice_option("kind", kind, *_PLOT_KINDS)
    if reference_unit is not None:
        is_valid = kind == "plane" and isinstance(reference_unit, Unit) and len(reference_unit.names) == len(run.names)
        check_option("beside", reference_unit, is_valid, 'a Unit with the run\'s inputs, under kind="plane"')
    has_test_set = X is not None or y is not None
    if has_test_set and kind not in ("plane", "errors"):
        raise DataError(f'kind="{kind}" shows no other rows. Omit X and y, or use kind="errors".')

    title_lines = [run.stop_description.capitalize()]
    if kind == "plane":
        _draw_input_space(ax, run, X, y, reference_unit)
        if _is_binary(run) and not run.cycle and len(run.terms) <= _MAX_TITLE_TERM_COUNT:
            title_lines.append(canvas.format_equation(run.unit, run.comparison_operator))
    elif has_test_set:
        curves.draw_table_columns(ax, run.errors_by_pass(X, y), ["training error", "test error"], y_label="Error rate")
    elif kind == "passes" and run.rule == "delta":
        curves.draw_table_columns(ax, run.errors_by_pass(), ["squared error"], y_label="Σ (y − score)²")
    elif kind == "passes":
        curves.draw_updates_per_pass(ax, run)
    else:
        curves.draw_errors_and_energy(ax, run.abridged, kind)
    return canvas.add_title_and_legend(ax, *title_lines)


def _choose_default_kind(run: Run, X: Any) -> str:
    if len(run.names) <= 2:
        return "plane"
    return "curves" if X is None else "errors"


def _is_binary(run: Run) -> bool:
    return len(run.classes) == 2


def _draw_input_space(ax: Axes, run: Run, X: Any, y: Any, reference_unit: Unit | None) -> None:
    max_input_count = 3 if _is_binary(run) and not run.degree else 2
    plane.check_plot_dimensions(len(run.names), 'Use kind="curves".', max_input_count)
    points, class_indices = _get_labelled_points(run, X, y)
    if len(run.names) == 3:
        _draw_decision_planes(ax, run.abridged, points, class_indices, reference_unit)
        return
    if run.degree:
        _draw_kernel_boundary(ax, run.abridged, points, class_indices)
    else:
        _draw_linear_boundaries(ax, run.abridged, points, class_indices)
    if reference_unit is not None:
        plane.draw_decision_boundaries(ax, [reference_unit], color=canvas.GREEN, linewidth=2, label="given line")


def _get_labelled_points(run: Run, X: Any, y: Any) -> tuple[Floats, NDArray[Any]]:
    """Return the points of `X` and each one's index in `run.classes`. If `X` is None, use the training points."""
    if X is None:
        if y is not None:
            raise DataError("y labels the rows of X. Pass X too.")
        return run.X, run.class_indices
    points, _ = as_points(X, run.names)
    labels = run.predict(points) if y is None else y
    _, class_indices = encode_ordered_labels(labels, len(points), classes=run.classes)
    return as_floats(points), class_indices


def _draw_linear_boundaries(ax: Axes, run: Run, points: Floats, class_indices: NDArray[Any]) -> None:
    is_short_cycle = False
    if not _is_binary(run):
        steps = np.array([run.updates])
    elif run.cycle and run.cycle[1] <= _MAX_LABELLED_CYCLE_LENGTH:
        is_short_cycle = True
        steps = np.arange(run.cycle[0] + 1, run.updates + 1)
    else:
        steps = run.sample_steps(_MAX_EARLIER_BOUNDARY_COUNT + 1)
    units_by_step = run.get_units_for_steps(steps)
    # A cycle has no final weights, so the pocket weights are used.
    final_units = run.get_kept_units("pocket" if run.cycle else "last")
    arrow_units = [] if is_short_cycle else final_units
    viewport = compute_viewport(points, run.names, [*units_by_step, final_units], arrow_units)
    viewport.configure_axes(ax)
    canvas.draw_class_points(ax, plane.pad_to_2d(points), class_indices, run.classes)
    if is_short_cycle:
        _draw_cycle_boundaries(ax, run, steps, units_by_step)
        return

    label: str | None = "earlier lines" if len(steps) > run.updates else "some earlier lines"
    for units, opacity in zip(units_by_step[:-1], np.linspace(0.4, 0.9, len(steps)), strict=False):
        if plane.draw_decision_boundaries(ax, units, label=label, alpha=opacity, **_EARLIER_BOUNDARY_STYLE):
            label = None
    _draw_final_weights(ax, run, final_units, viewport)


def _draw_final_weights(ax: Axes, run: Run, units: list[Unit], viewport: Viewport) -> None:
    """Draw the regions and weight vectors of `units`, and the boundary of the pocket weights if they differ."""
    pocket_label = f"pocket: {pluralize(run.errors_at(run.pocket_step)[0], 'error')}"
    final_label = "last line" if _is_binary(run) else "last boundaries"
    plane.draw_decision_regions(ax, units, run.comparison_operator, label=pocket_label if run.cycle else final_label)
    if run.rule == "perceptron" and units != (pocket_units := run.get_kept_units("pocket")):
        plane.draw_decision_boundaries(ax, pocket_units, color=canvas.PURPLE, linestyle="-.", label=pocket_label)
    if _is_binary(run):
        if run.theta:
            plane.draw_margin_lines(ax, units[0], run.theta, "dead zone")
        viewport.draw_weight_vector(ax, units[0], "weights", canvas.FOREGROUND)
        viewport.draw_right_angle(ax, units[0])
        return
    for class_index, unit in enumerate(units):
        label = f"w of {canvas.format_escaped_label(run.classes[class_index], max_length=12)}"
        viewport.draw_weight_vector(ax, unit, label, canvas.get_class_color(class_index))


def _draw_cycle_boundaries(ax: Axes, run: Run, steps: NDArray[np.int64], units_by_step: list[list[Unit]]) -> None:
    styles = zip(cycle([canvas.FOREGROUND, canvas.PURPLE, canvas.GREEN]), cycle(canvas.LINE_STYLES))
    for step, (unit,), (colour, line_style) in zip(steps, units_by_step, styles, strict=False):
        equation = canvas.format_equation(unit, run.comparison_operator)
        label = f"update {step:,}: {canvas.format_escaped_label(equation, max_length=26)}"
        if not unit.weights.any():
            ax.plot([], [], linestyle="none", label=f"update {step:,}: no line")
        elif not plane.draw_decision_boundaries(ax, [unit], color=colour, linestyle=line_style, label=label):
            ax.plot([], [], linestyle="none", label=f"{label} (out of view)")


def _draw_kernel_boundary(ax: Axes, run: Run, points: Floats, class_indices: NDArray[Any]) -> None:
    positions = plane.pad_to_2d(points)
    plane.configure_axes(ax, points, run.names)
    canvas.draw_class_points(ax, positions, class_indices, run.classes)
    # A cycle has no final weights, so the pocket weights are used.
    weights = np.atleast_2d(run.weights_at(run.pocket_step if run.cycle else -1)[0])
    grid = plane.make_mesh_grid(ax)[:, : len(run.names)]
    features = as_floats(expand_polynomial_features(grid, run.degree))
    scores = weights[:, 1:] @ features.T + weights[:, :1]
    if _is_binary(run):
        scores = np.vstack([-scores, scores])
    second_highest_scores, top_scores = np.sort(scores, axis=0)[-2:]
    margins = scores - np.where(scores == top_scores, second_highest_scores, top_scores)
    plane.draw_decision_contours(ax, margins, range(len(scores)))
    ax.plot([], [], color=canvas.FOREGROUND, linewidth=2, label="pocket boundary" if run.cycle else "last boundary")
    if points is run.X and len(points) <= _MAX_ANNOTATED_POINT_COUNT:
        for position, update_count in zip(positions, run.counts, strict=True):
            ax.annotate(f"α = {update_count:,}", position, (0, 12), textcoords="offset points", ha="center")


def _draw_decision_planes(
    ax: Axes, run: Run, points: Floats, class_indices: NDArray[Any], reference_unit: Unit | None
) -> None:
    units = {"pocket": run.pocket} if run.cycle else {"last plane": run.unit}
    if reference_unit is not None:
        units["given plane"] = reference_unit
    positions = draw_cube(ax, points, run.names, units)
    canvas.draw_class_points(ax, positions, class_indices, run.classes)
