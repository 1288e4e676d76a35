"""Plots of separability proofs: a separating line, the conflicting rows, or the maximum-margin line."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patheffects import Normal, Stroke
from numpy.typing import NDArray

from rosenblatt.core.arrays import Floats
from rosenblatt.errors import DataError
from rosenblatt.logic.decimals import as_floats, format_number, to_nearest_float
from rosenblatt.logic.inputs import as_numeric_array, make_default_names
from rosenblatt.logic.labels import check_binary_classes, encode_labels_with_implied_class
from rosenblatt.logic.unit import Unit
from rosenblatt.plotting import canvas, plane
from rosenblatt.plotting.plots.logic import get_axis_names, to_dense
from rosenblatt.proof.separation.margin import Margin
from rosenblatt.proof.separation.verdict import Verdict
from rosenblatt.utils.files import StrPath
from rosenblatt.utils.text import pluralize

_MAX_SPAN_RATIO_FOR_EQUAL_ASPECT = 15


def save_verdict_plot(
    path: StrPath, verdict: Verdict, X: Any, y: Any, axis_names: Sequence[str], line_numbers: NDArray[np.int64]
) -> None:
    """Write the plot of `verdict` to `path`, identifying rows by their `line_numbers` in the input file."""
    with canvas.open_figure_file(path) as ax:
        plot_verdict(ax, verdict, X, y, axis_names, line_numbers)


def plot_verdict(
    ax: Axes,
    verdict: Verdict,
    X: Any,
    y: Any,
    axis_names: Sequence[str] = (),
    line_numbers: NDArray[np.int64] | None = None,
) -> Axes:
    """Plot the proof in `verdict`. With more than two inputs, plot each row's score or multiplier."""
    if X is None or y is None:
        raise DataError("A verdict does not store its points. Call plot(verdict, X, y).")
    points = as_numeric_array(to_dense(X), "X")
    classes, class_indices = encode_labels_with_implied_class(y, len(points))
    check_binary_classes(classes)
    if classes[::-1] == verdict.classes:  # The verdict was computed with an explicit positive class.
        classes = verdict.classes
        class_indices = 1 - class_indices
    is_positive = class_indices == 1
    axis_names = axis_names or get_axis_names(make_default_names(points.shape[1]), X)
    if not _matches_data(verdict, points, is_positive):
        raise DataError("This verdict is about other data. Pass the X and y that it was computed from.")
    row_noun = "row" if line_numbers is None else "line"
    row_numbers = np.arange(len(points)) if line_numbers is None else line_numbers
    is_planar = len(axis_names) <= 2
    if is_planar:
        plane.configure_axes(ax, as_floats(points), axis_names)
        canvas.draw_class_points(ax, plane.pad_to_2d(as_floats(points)), is_positive, classes)

    if verdict.weights is not None and verdict.bias is not None:
        unit = _make_normalized_unit(verdict.weights, verdict.bias, axis_names)
        if is_planar:
            plane.draw_decision_regions(ax, [unit])
            return canvas.add_title_and_legend(ax, "Separable", canvas.format_equation(unit))
        positions = np.column_stack([row_numbers, unit.score(points)]).astype(float)
        canvas.draw_class_points(ax, positions, is_positive, classes)
        ax.axhline(0, color=canvas.FOREGROUND, linewidth=2.5, label="score 0")
        canvas.label_axes(ax, row_noun.capitalize(), "Score")
        return canvas.add_title_and_legend(ax, "Separable: every row scores on the correct side of 0")

    if verdict.rows is None or verdict.multipliers is None:
        if not is_planar:
            ax.set_axis_off()
        return canvas.add_title_and_legend(ax, "Undecided: time ran out")

    conflict_indices = np.array(verdict.rows)
    multipliers = np.array([to_nearest_float(multiplier) for multiplier in verdict.multipliers])
    if is_planar:
        conflict_points = plane.pad_to_2d(as_floats(points[conflict_indices]))
        _draw_convex_hulls(ax, conflict_points, is_positive[conflict_indices], multipliers)
        _annotate_points(ax, conflict_points, row_noun, row_numbers[conflict_indices])
    else:
        _draw_multipliers(
            ax, row_noun, row_numbers[conflict_indices], is_positive[conflict_indices], multipliers, classes
        )
    return canvas.add_title_and_legend(ax, f"Not separable: {pluralize(len(conflict_indices), 'row')} conflict")


def _matches_data(verdict: Verdict, points: NDArray[Any], is_positive: NDArray[np.bool_]) -> bool:
    if verdict.weights is None or verdict.bias is None:
        return verdict.separable is None or verdict.verify(points, is_positive)
    if len(verdict.weights) != points.shape[1]:
        return False
    # This is faster than `verify`, which computes every score in fractions: a Unit does so only for scores near 0.
    unit = _make_normalized_unit(verdict.weights, verdict.bias)
    return np.array_equal(unit(points), is_positive)


def _make_normalized_unit(weights: Sequence[Fraction], bias: Fraction, names: Sequence[str] | None = None) -> Unit:
    # A proof's weights can have too many digits to print, and any positive multiple is equivalent.
    max_weight = max(map(abs, weights)) or 1
    scale = 1 if 1e-4 < max_weight < 1e7 else max_weight
    return Unit([weight / scale for weight in weights], bias / scale, names)


def _draw_convex_hulls(ax: Axes, points: Floats, is_positive: NDArray[np.bool_], multipliers: Floats) -> None:
    """Draw the convex hull of each class's `points`, and mark a point that lies in both hulls.

    Each class has at most three conflicting points.
    """
    for class_index in (0, 1):
        colour = canvas.get_class_color(class_index)
        vertices = points[is_positive == class_index]
        (hull,) = ax.fill(*vertices.T, facecolor=(colour, 0.2), edgecolor=colour, linewidth=2, zorder=2)
        # A white outline keeps the hull visible among dense points of the same colour.
        hull.set_path_effects([Stroke(linewidth=5, foreground="white"), Normal()])
    canvas.draw_highlight_rings(ax, points, "conflicting rows")
    x, y = multipliers[is_positive] @ points[is_positive]
    ax.scatter(x, y, s=170, color=canvas.FOREGROUND, marker="*", label="intersection", zorder=8)


def _annotate_points(ax: Axes, points: Floats, row_noun: str, row_numbers: NDArray[np.int64]) -> None:
    """Label `points` with their `row_numbers`. Points whose labels would overlap get one combined label."""
    positions = ax.transLimits.transform(points)  # In fractions of the axes' size.
    is_neighbour = (abs(positions[:, None] - positions) < (0.14, 0.06)).all(axis=2)
    anchor_indices = is_neighbour.argmax(axis=1)
    for anchor_index in np.unique(anchor_indices):
        label_row_numbers = row_numbers[anchor_indices == anchor_index]
        noun = row_noun if len(label_row_numbers) == 1 else f"{row_noun}s"
        is_blocked_above = (abs(positions - positions[anchor_index] - (0, 0.07)) < (0.12, 0.05)).all(axis=1).any()
        ax.annotate(
            f"{noun} {', '.join(map(str, label_row_numbers))}",
            tuple(points[anchor_index]),
            xytext=(0, -22 if is_blocked_above else 22),
            textcoords="offset points",
            ha="center",
            va="center",
            fontsize=12,
            bbox={"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1},
            zorder=7,
        )


def _draw_multipliers(
    ax: Axes,
    row_noun: str,
    row_numbers: NDArray[np.int64],
    is_positive: NDArray[np.bool_],
    multipliers: Floats,
    classes: Sequence[object],
) -> None:
    """Draw a stem plot of `multipliers`, the weights that make the two classes' weighted averages equal."""
    x = np.arange(len(row_numbers))
    ax.vlines(x, 0, multipliers, colors=canvas.GREY)
    canvas.draw_class_points(ax, np.column_stack([x, multipliers]), is_positive, classes)
    tick_stride = 1 + len(row_numbers) // 32
    character_count = len(row_numbers) * (len(str(row_numbers.max())) + 1)
    ax.set_xticks(x[::tick_stride], map(str, row_numbers[::tick_stride]), rotation=90 if character_count > 50 else 0)
    ax.set_ylim(bottom=0)
    canvas.label_axes(ax, row_noun.capitalize(), "Weight in the common average")


def plot_margin(ax: Axes, margin: Margin, X: Any, y: Any) -> Axes:
    """Plot the maximum-margin line and its support vectors. `margin` stores its points, so `X` and `y` are optional."""
    plane.check_plot_dimensions(len(margin.unit.names), "Plot its verdict instead.")
    unit = margin.widest
    points = as_floats(to_dense(margin.X))
    if X is not None and np.shape(X) != points.shape:
        raise DataError("This margin is about other data. Omit X and y.")
    spans = np.ptp(points, axis=0)
    has_similar_spans = bool(spans.max() <= _MAX_SPAN_RATIO_FOR_EQUAL_ASPECT * spans[spans > 0].min())
    plane.configure_axes(ax, points, unit.names, equal_aspect=len(unit.names) == 2 and has_similar_spans)
    canvas.draw_class_points(ax, plane.pad_to_2d(points), margin.signs > 0, margin.classes)
    plane.draw_decision_regions(ax, [unit], label="widest line")
    plane.draw_margin_lines(ax, unit, score=1, label="its margin")
    canvas.draw_highlight_rings(ax, plane.pad_to_2d(points[list(margin.support)]), "nearest rows")
    distance = format_number(margin.distance, 4)
    title = f"The widest line, at a distance of {distance} from {pluralize(len(margin.support), 'row')}"
    return canvas.add_title_and_legend(ax, title, canvas.format_equation(unit))
