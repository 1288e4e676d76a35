"""Plots of three inputs: a bounding box in oblique projection, intersected by the units' decision planes."""

from collections.abc import Mapping, Sequence
from itertools import combinations, cycle, product

import numpy as np
from matplotlib.axes import Axes

from rosenblatt.core.arrays import Floats
from rosenblatt.logic.decimals import as_floats, format_number, to_nearest_float
from rosenblatt.logic.unit import Unit
from rosenblatt.plotting import canvas

_VERTICES = np.array(list(product((0.0, 1.0), repeat=3)))
_EDGES = [(start, end) for start, end in combinations(range(8), 2) if (start ^ end).bit_count() == 1]
_HIDDEN_VERTEX = 0b010
# Candidate projections of the second input's axis. None of them makes two vertices overlap.
_DEPTH_VECTORS = np.array([[0.45, 0.33], [0.28, 0.46], [0.58, 0.2], [0.3, 0.2]])
_SUFFICIENT_VISIBILITY = 0.3


def draw_cube(ax: Axes, points: Floats, axis_names: Sequence[str], units: Mapping[str, Unit]) -> Floats:
    """Draw the bounding box of `points` and the plane of each unit. Return the points' 2D projections."""
    is_binary = bool(np.isin(points, (0, 1)).all())
    box_origin = np.zeros(3)
    box_size = np.ones(3)
    if not is_binary:
        minima = points.min(axis=0)
        spans = np.ptp(points, axis=0)
        box_origin = np.where(spans, minima, minima - 1)
        box_size = np.where(spans, spans, 2)
    normals = [as_floats(unit.weights) * box_size for unit in units.values() if unit.weights.any()]
    depth_vector = max(_DEPTH_VECTORS, key=lambda vector: _measure_visibility(vector, normals))
    projection = np.array([[1, 0], depth_vector, [0, 1]])

    projected_vertices = _VERTICES @ projection
    for edge in _EDGES:
        line_style = ":" if _HIDDEN_VERTEX in edge else "-"
        ax.plot(*projected_vertices[list(edge)].T, color=canvas.GREY, linewidth=1.2, linestyle=line_style)
    colours = cycle([canvas.FOREGROUND, canvas.PURPLE, canvas.GREEN, canvas.ORANGE])
    for (name, unit), colour in zip(units.items(), colours, strict=False):
        cross_section = _compute_cross_section(unit, box_origin, box_size)
        if len(cross_section) >= 2:
            outline = _sort_by_angle(cross_section @ projection)
            label = canvas.format_escaped_label(name)
            ax.fill(*outline.T, facecolor=(colour, 0.16), edgecolor=colour, linewidth=2, label=label)
        elif len(units) == 1:
            canvas.draw_note(ax, "The plane misses the box" if unit.weights.any() else "No plane: the weights are 0")

    if is_binary:
        _label_vertices(ax, projected_vertices)
    axis_limits = None if is_binary else np.array([box_origin, box_origin + box_size])
    _label_cube_axes(ax, axis_names, depth_vector, axis_limits)
    ax.set(xlim=(-0.25, 1.3 + depth_vector[0]), ylim=(-0.25, 1.17 + depth_vector[1]), aspect="equal")
    ax.set_axis_off()
    return np.asarray((points - box_origin) / box_size @ projection)


def _measure_visibility(depth_vector: Floats, normals: list[Floats]) -> float:
    """Return the minimum visibility of the planes with `normals`: 0 if edge-on, at most `_SUFFICIENT_VISIBILITY`."""
    view_direction = np.array([depth_vector[0], -1, depth_vector[1]])
    visibilities = [abs(view_direction @ normal) / np.linalg.norm(normal) for normal in normals]
    return float(min([_SUFFICIENT_VISIBILITY, *visibilities]))


def _compute_cross_section(unit: Unit, box_origin: Floats, box_size: Floats) -> Floats:
    """Return the intersections of the plane of `unit` with the box's edges, in unit-cube coordinates."""
    weights = as_floats(unit.weights)
    scores = (box_origin + _VERTICES * box_size) @ weights + to_nearest_float(unit.bias)
    intersections = list(_VERTICES[scores == 0]) if weights.any() else []
    for start_index, end_index in _EDGES:
        if np.sign(scores[start_index]) * np.sign(scores[end_index]) < 0:
            edge_fraction = scores[start_index] / (scores[start_index] - scores[end_index])
            intersections.append(
                _VERTICES[start_index] + edge_fraction * (_VERTICES[end_index] - _VERTICES[start_index])
            )
    return np.reshape(intersections, (-1, 3))


def _sort_by_angle(vertices: Floats) -> Floats:
    """Return the `vertices` of a convex polygon in counterclockwise order."""
    x, y = (vertices - vertices.mean(axis=0)).T
    return np.asarray(vertices[np.arctan2(y, x).argsort()])


def _label_vertices(ax: Axes, projected_vertices: Floats) -> None:
    for bits, position in zip(_VERTICES.astype(int), projected_vertices, strict=True):
        offset = (0, 16 if bits[2] else -18)
        ax.annotate("".join(map(str, bits)), position, offset, textcoords="offset points", ha="center", va="center")


def _label_cube_axes(ax: Axes, axis_names: Sequence[str], depth_vector: Floats, axis_limits: Floats | None) -> None:
    """Label each axis with its name, and with its range unless `axis_limits`, of shape (2, 3), is None."""
    depth_x, depth_y = depth_vector
    positions = [(0.5, -0.14), (1.14 + depth_x / 2, depth_y / 2 - 0.16), (-0.14, 0.5)]
    angles = [0, np.degrees(np.arctan2(depth_y, depth_x)), 90]
    font_size = 14 if axis_limits is None else 11
    for axis_index, (name, position, angle) in enumerate(zip(axis_names, positions, angles, strict=True)):
        axis_label = canvas.format_escaped_label(name, max_length=16)
        if axis_limits is None:
            axis_label += " →"
        else:
            lower_limit, upper_limit = axis_limits[:, axis_index]
            axis_label += f": {format_number(lower_limit, 3)} → {format_number(upper_limit, 3)}"
        ax.text(*position, axis_label, rotation=angle, ha="center", va="center", fontsize=font_size)
