"""Plots of labelled points, units, networks and truth tables."""

from collections.abc import Iterable, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from rosenblatt.core.arrays import Floats
from rosenblatt.errors import DataError
from rosenblatt.logic.decimals import as_floats, to_fraction, to_nearest_float
from rosenblatt.logic.inputs import as_numeric_array, as_points, get_column_names, make_default_names
from rosenblatt.logic.labels import check_binary_classes, encode_labels_with_implied_class, encode_ordered_labels
from rosenblatt.logic.network import Network, as_network
from rosenblatt.logic.truth_tables import TruthTable, truth_table
from rosenblatt.logic.unit import Unit
from rosenblatt.plotting import canvas, plane
from rosenblatt.plotting.plots.cube import draw_cube
from rosenblatt.utils.text import pluralize

_MAX_LABELLED_BOUNDARY_COUNT = 8  # More bold lines than this would hide the regions.


def plot_points(ax: Axes, X: Any, y: Any) -> Axes:
    if X is None or y is None:
        raise DataError("Pass the points and their labels, as in plot(X, y).")
    points = as_floats(as_numeric_array(X, "X"))
    if points.ndim == 1:
        points = points[:, None]
    if points.ndim != 2 or not points.size:
        raise DataError(f"X has shape {points.shape}. Pass one row per point.")
    classes, class_indices = encode_ordered_labels(y, len(points))
    axis_names = get_axis_names(make_default_names(points.shape[1]), X)
    plane.check_plot_dimensions(len(axis_names), "Choose some of the columns.", max_input_count=3)
    positions = _configure_view(ax, points, axis_names)
    canvas.draw_class_points(ax, positions, class_indices, classes)
    return canvas.add_title_and_legend(ax)


def plot_unit(ax: Axes, unit: Unit, X: Any, y: Any) -> Axes:
    unit = Unit(unit.weights, unit.bias, get_axis_names(unit.names, X))
    points, positions = _configure_network_view(ax, as_network(unit, "its plane"), X, y)
    if len(unit.names) < 3:
        plane.draw_decision_regions(ax, [unit])
    _draw_binary_points(ax, positions, y, unit(points))
    return canvas.add_title_and_legend(ax, canvas.format_equation(unit))


def plot_network(ax: Axes, network: Network, X: Any, y: Any) -> Axes:
    points, positions = _configure_network_view(ax, network, X, y)
    regions, boundaries = plane.partition_plane(ax, network) if len(network.inputs) < 3 else ({}, {})
    outputs = np.reshape(network(points), (len(points), len(network.output_names)))
    if len(network.output_names) == 1:
        output_patterns: list[tuple[int, ...]] = [(0,), (1,)]
        _draw_binary_points(ax, positions, y, outputs[:, 0])
    elif y is None:
        output_patterns = sorted({*regions, *map(tuple, outputs.tolist())})
        _draw_points_by_output(ax, positions, outputs, output_patterns)
    else:
        raise DataError("With several outputs, the points are coloured by the network's outputs. Omit y.")
    for pattern, polygons in regions.items():
        plane.fill_polygons(ax, polygons, output_patterns.index(pattern))

    styles = zip(cycle([canvas.FOREGROUND, canvas.PURPLE, canvas.GREY]), cycle(canvas.LINE_STYLES))
    for (name, segments), (colour, line_style) in zip(boundaries.items(), styles, strict=False):
        if len(boundaries) <= _MAX_LABELLED_BOUNDARY_COUNT:
            label = canvas.format_escaped_label(name)
            plane.draw_segments(ax, segments, color=colour, linestyle=line_style, label=label)
        else:
            plane.draw_segments(ax, segments, color=canvas.GREY, linewidth=0.5)
    title = f"{_join_labels(network.output_names)}, from {pluralize(len(network.units), 'unit')}"
    return canvas.add_title_and_legend(ax, title)


def plot_truth_table(ax: Axes, table: TruthTable, X: Any, y: Any) -> Axes:
    """Plot the rows of `table`. `X` and `y` are ignored."""
    plane.check_plot_dimensions(len(table.input_names), "Print the table instead.", max_input_count=3)
    positions = _configure_view(ax, as_floats(table.inputs), table.input_names)
    is_specified = table.care.all(axis=1)
    outputs = table.outputs[is_specified]
    output_patterns = [(0,), (1,)] if outputs.shape[1] == 1 else sorted(set(map(tuple, outputs.tolist())))
    _draw_points_by_output(ax, positions[is_specified], outputs, output_patterns)
    if not is_specified.all():
        x_positions, y_positions = positions[~is_specified].T
        ax.scatter(x_positions, y_positions, s=200, color=canvas.GREY, marker="x", label="don't care")
    return canvas.add_title_and_legend(ax, _join_labels(table.output_names))


def get_axis_names(input_names: Sequence[str], X: Any) -> Sequence[str]:
    """Return the column names of a data frame `X` if `input_names` are the defaults (x1, x2), else `input_names`."""
    column_names = [name for name in get_column_names(X) if isinstance(name, str)]
    has_default_names = tuple(input_names) == make_default_names(len(column_names))
    return column_names if has_default_names and set(input_names).isdisjoint(column_names) else input_names


def to_dense(X: Any) -> Any:
    return X.toarray() if hasattr(X, "toarray") else X


def _configure_view(ax: Axes, points: Floats, axis_names: Sequence[str]) -> Floats:
    """Set the limits and labels of `ax` to show `points`, and return their 2D positions.

    Three `axis_names` give a projected cube, and fewer give a plane.
    """
    if len(axis_names) == 3:
        return draw_cube(ax, points, axis_names, units={})
    plane.configure_axes(ax, points, axis_names)
    return plane.pad_to_2d(points)


def _extract_first_layer(network: Network) -> dict[str, Unit]:
    """Return the units that read only inputs, each expanded to one weight per network input."""
    first_layer_units = {}
    for name, (unit, sources) in network.units.items():
        if set(sources) <= set(network.inputs):
            weights = plane.sum_weights_by_source(unit, sources)
            first_layer_units[name] = Unit([weights.get(input_name, 0) for input_name in network.inputs], unit.bias)
    return first_layer_units


def _configure_network_view(ax: Axes, network: Network, X: Any, y: Any) -> tuple[NDArray[Any], Floats]:
    """Set the limits and labels of `ax`, and return the points to draw and their 2D positions.

    The view contains the rows of `X`. If `X` is None, it contains all binary input combinations of `network` and the
    decision boundaries of its first layer.
    """
    plane.check_plot_dimensions(len(network.inputs), "Draw its diagram instead.", max_input_count=3)
    if X is None and y is not None:
        raise DataError("y labels the rows of X. Pass X too.")
    points = truth_table(network).inputs if X is None else as_points(X, network.inputs)[0]
    axis_names = get_axis_names(network.inputs, X)
    extent_points = as_floats(points)
    if len(axis_names) == 3:
        return points, draw_cube(ax, extent_points, axis_names, _extract_first_layer(network))
    if X is None:
        for unit in _extract_first_layer(network).values():
            if len(set(unit(points))) == 1:
                # This boundary does not separate the binary inputs, so include its axis intercepts.
                intercepts = [-to_fraction(unit.bias) / to_fraction(weight) if weight else 0 for weight in unit.weights]
                extent_points = np.vstack([extent_points, np.diag(list(map(to_nearest_float, intercepts)))])
        if abs(extent_points).max() > 3:
            points = points[:0]  # At this scale the binary inputs would overlap.
    return points, _configure_view(ax, extent_points, axis_names)[: len(points)]


def _draw_binary_points(ax: Axes, positions: Floats, y: Any, outputs: NDArray[Any]) -> None:
    """Draw the points coloured by `y`, or by `outputs` if `y` is None."""
    if y is None:
        canvas.draw_class_points(ax, positions, outputs, labels=(0, 1))
        return
    classes, class_indices = encode_labels_with_implied_class(y, len(positions))
    check_binary_classes(classes)
    canvas.draw_class_points(ax, positions, class_indices, classes)


def _draw_points_by_output(
    ax: Axes, positions: Floats, outputs: NDArray[Any], output_patterns: Sequence[tuple[int, ...]]
) -> None:
    pattern_indices = np.array([output_patterns.index(tuple(output_row)) for output_row in outputs.tolist()])
    canvas.draw_class_points(ax, positions, pattern_indices, [_join_labels(pattern) for pattern in output_patterns])


def _join_labels(labels: Iterable[object]) -> str:
    return ", ".join(map(canvas.format_plot_label, labels))
