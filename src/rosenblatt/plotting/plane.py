"""Decision regions and boundaries in the plane of two inputs.

Regions are found by clipping the view rectangle in exact arithmetic (Sutherland-Hodgman). That never divides
by a weight and keeps its precision far from the origin, so vertical lines and timestamps are not special cases.
"""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator

from rosenblatt.core.arrays import Floats
from rosenblatt.errors import DataError
from rosenblatt.logic.decimals import RealNumber, to_fraction
from rosenblatt.logic.network import Network
from rosenblatt.logic.unit import Unit
from rosenblatt.plotting.canvas import FOREGROUND, GREY, draw_note, get_class_color, label_axes

type Vertex = tuple[Fraction, Fraction]
type Polygon = list[Vertex]
type LineSegment = list[Vertex]  # Its two endpoints.

_REGION_OPACITY = 0.14
_GRID_RESOLUTION = 280


def check_plot_dimensions(input_count: int, hint: str, max_input_count: int = 2) -> None:
    """Raise DataError, ending in `hint`, unless 1 <= `input_count` <= `max_input_count`."""
    if not 1 <= input_count <= max_input_count:
        expected = "one or two" if max_input_count == 2 else "one, two or three"
        raise DataError(f"This plot shows {expected} inputs, and there are {input_count}. {hint}")


def pad_to_2d(points: Floats) -> Floats:
    """Return `points` with shape (n_rows, 2). Points with one coordinate get y = 0."""
    return np.pad(points, [(0, 0), (0, 2 - points.shape[1])])


def configure_axes(ax: Axes, points: Floats, axis_names: Sequence[str], *, equal_aspect: bool = False) -> None:
    """Label the axes and set their limits to contain `points`. `equal_aspect` preserves angles."""
    if not len(points):
        raise DataError("X has no rows. Pass at least one point to draw.")
    x, y = pad_to_2d(points).T
    limits = np.array([_configure_axis(ax.xaxis, x), _configure_axis(ax.yaxis, y)])
    if equal_aspect:
        # Extend the shorter side, so that the plot is not a thin strip.
        spans = np.ptp(limits, axis=1)
        min_spans = spans[::-1] * [1, 0.7]
        limits += np.maximum(min_spans - spans, 0)[:, None] * [-0.5, 0.5]
        ax.set_aspect("equal", adjustable="box")
    ax.set(xlim=limits[0], ylim=limits[1])
    label_axes(ax, axis_names[0], axis_names[1] if len(axis_names) == 2 else "")
    if len(axis_names) == 1:
        ax.set_yticks([])
        ax.spines["left"].set_visible(False)
        ax.set_box_aspect(0.35)


def _configure_axis(axis: Axis, coordinates: Floats) -> tuple[float, float]:
    """Set the ticks of `axis`, and return padded limits that contain `coordinates`."""
    min_coordinate, max_coordinate = float(coordinates.min()), float(coordinates.max())
    padding = max(0.1 * (max_coordinate - min_coordinate) or 1, 1e-12 * abs(max_coordinate))
    axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    if (min_coordinate, max_coordinate) == (0, 1) and np.isin(coordinates, (0, 1)).all():
        padding = 0.5
        axis.set_ticks([0, 1])
    return min_coordinate - padding, max_coordinate + padding


def sum_weights_by_source(unit: Unit, sources: Sequence[str]) -> dict[str, Fraction]:
    """Map each name in `sources` to its exact total weight in `unit`, which may read a source more than once."""
    weights_by_source = dict.fromkeys(sources, Fraction(0))
    for source, weight in zip(sources, unit.weights, strict=True):
        weights_by_source[source] += to_fraction(weight)
    return weights_by_source


def partition_plane(
    ax: Axes, network: Network
) -> tuple[dict[tuple[int, ...], list[Polygon]], dict[str, list[LineSegment]]]:
    """Return the visible polygons for each tuple of output values, and each unit's boundary segments.

    Within a cell of the partition every earlier unit is constant, so the next unit splits it along a straight line.
    """
    cells: list[tuple[Polygon, dict[str, int]]] = [(_get_view_polygon(ax), {})]
    boundaries: dict[str, list[LineSegment]] = {}
    for name, (unit, sources) in network.units.items():
        weights = sum_weights_by_source(unit, sources)
        x_weight, y_weight, *_ = [*(weights.get(input_name, 0) for input_name in network.inputs), 0]
        split_cells = []
        for polygon, activations in cells:
            hidden_sum = sum(weight * activations.get(source, 0) for source, weight in weights.items())
            offset = to_fraction(unit.bias) + hidden_sum
            scores = [x_weight * x + y_weight * y + offset for x, y in polygon]
            negative_side, positive_side, boundary = _split_polygon(polygon, scores)
            for activation, side in enumerate((negative_side, positive_side)):
                if side:
                    split_cells.append((side, activations | {name: activation}))
            if len(boundary) == 2:
                boundaries.setdefault(name, []).append(boundary)
        cells = split_cells
    regions: dict[tuple[int, ...], list[Polygon]] = {}
    for polygon, activations in cells:
        outputs = tuple(activations[name] for name in network.output_names)
        regions.setdefault(outputs, []).append(polygon)
    return regions, boundaries


def compute_decision_regions(ax: Axes, units: Sequence[Unit], relation: str = "≥") -> dict[int, Polygon]:
    """Map each class index to its visible region. `units` is one unit for two classes, or one for each class."""
    coefficients = [[*map(to_fraction, [unit.bias, *unit.weights]), Fraction(0)][:3] for unit in units]
    if len(units) == 1:
        if not any(coefficients[0]):
            return {int(relation == "≥"): _get_view_polygon(ax)}
        coefficients.insert(0, [Fraction(0)] * 3)  # The negative class always scores 0.
    regions = {}
    for class_index, class_coefficients in enumerate(coefficients):
        if class_coefficients in coefficients[:class_index]:
            continue  # An earlier class with the same weights wins the tie.
        polygon = _get_view_polygon(ax)
        for competitor_coefficients in coefficients:
            if polygon:
                bias, x_weight, y_weight = (
                    coefficient - competitor_coefficient
                    for coefficient, competitor_coefficient in zip(
                        class_coefficients, competitor_coefficients, strict=True
                    )
                )
                _, polygon, _ = _split_polygon(polygon, [x_weight * x + y_weight * y + bias for x, y in polygon])
        if polygon:
            regions[class_index] = polygon
    return regions


def _get_view_polygon(ax: Axes) -> Polygon:
    left, right = map(Fraction, ax.get_xlim())
    bottom, top = map(Fraction, ax.get_ylim())
    return [(left, bottom), (right, bottom), (right, top), (left, top)]


def _split_polygon(polygon: Polygon, scores: list[Fraction]) -> tuple[Polygon, Polygon, list[Vertex]]:
    """Split a convex `polygon` by the linear function that has `scores` at its vertices.

    Return the side with score < 0, the side with score >= 0, and the vertices with score 0.
    """
    scored_vertices = list(zip(polygon, scores, strict=True))
    outline = []
    for (start, start_score), (end, end_score) in zip(
        scored_vertices, scored_vertices[1:] + scored_vertices[:1], strict=True
    ):
        outline.append((start, start_score))
        if start_score * end_score < 0:
            edge_fraction = start_score / (start_score - end_score)
            intersection_point = (
                start[0] + edge_fraction * (end[0] - start[0]),
                start[1] + edge_fraction * (end[1] - start[1]),
            )
            outline.append((intersection_point, Fraction(0)))
    has_negative_side = min(scores) < 0
    has_positive_side = max(scores) > 0 or not has_negative_side
    negative_side = [vertex for vertex, score in outline if score <= 0] if has_negative_side else []
    positive_side = [vertex for vertex, score in outline if score >= 0] if has_positive_side else []
    return negative_side, positive_side, [vertex for vertex, score in outline if score == 0]


def fill_polygons(ax: Axes, polygons: Iterable[Polygon], class_index: int) -> None:
    """Fill `polygons` with a class's colour, as one compound path so that no seams are visible."""
    outlines = [Path(np.array([*polygon, polygon[0]], dtype=float), closed=True) for polygon in polygons]
    path = Path.make_compound_path(*outlines)
    ax.add_patch(PathPatch(path, facecolor=get_class_color(class_index), alpha=_REGION_OPACITY, linewidth=0))


def draw_segments(ax: Axes, segments: list[LineSegment], **style: Any) -> None:
    """Draw `segments` as one artist, merging those that are adjacent and collinear."""
    merged_segments: list[LineSegment] = []
    for start, end in sorted(map(sorted, segments)):
        adjacent_segment = next((segment for segment in merged_segments if segment[1] == start), None)
        if adjacent_segment and _is_parallel(adjacent_segment, [start, end]):
            adjacent_segment[1] = end
        else:
            merged_segments.append([start, end])
    separator = (np.nan, np.nan)  # Matplotlib breaks a line at NaN.
    vertices = [vertex for segment in merged_segments for vertex in (separator, *segment)][1:]
    x, y = np.array(vertices, dtype=float).reshape(-1, 2).T
    ax.plot(x, y, **{"color": FOREGROUND, "linewidth": 2.5, "zorder": 2, **style})


def _is_parallel(first_segment: LineSegment, second_segment: LineSegment) -> bool:
    (x0, y0), (x1, y1) = first_segment
    (x2, y2), (x3, y3) = second_segment
    return (x1 - x0) * (y3 - y2) == (y1 - y0) * (x3 - x2)


def draw_decision_boundaries(ax: Axes, units: Sequence[Unit], **style: Any) -> bool:
    """Draw the boundaries between the decision regions of `units`, and return whether any is visible."""
    segments = []
    for first_region, second_region in combinations(compute_decision_regions(ax, units).values(), 2):
        common_vertices = set(first_region) & set(second_region)
        if len(common_vertices) == 2:
            segments.append(list(common_vertices))
    if segments:
        draw_segments(ax, segments, **style)
    return bool(segments)


def draw_margin_lines(ax: Axes, unit: Unit, score: RealNumber, label: str) -> None:
    """Draw the two lines on which `unit` scores ±`score`, with one legend entry."""
    style = {"color": GREY, "linestyle": ":", "linewidth": 1.8}
    lower_unit = Unit(unit.weights, to_fraction(unit.bias) + to_fraction(score))
    upper_unit = Unit(unit.weights, to_fraction(unit.bias) - to_fraction(score))
    is_labelled = draw_decision_boundaries(ax, [lower_unit], label=label, **style)
    draw_decision_boundaries(ax, [upper_unit], label=None if is_labelled else label, **style)


def draw_decision_regions(ax: Axes, units: Sequence[Unit], relation: str = "≥", **style: Any) -> None:
    """Shade each class's region and draw the boundaries. If no boundary is visible, add a note that says why."""
    for class_index, polygon in compute_decision_regions(ax, units, relation).items():
        fill_polygons(ax, [polygon], class_index)
    if not draw_decision_boundaries(ax, units, **style):
        has_weights = any(unit.weights.any() for unit in units)
        draw_note(ax, "No line is in view" if has_weights else "No line: the weights are 0")


def make_mesh_grid(ax: Axes) -> Floats:
    """Return a regular grid over the view, of shape (n_points, 2), on which to trace a nonlinear boundary."""
    x, y = np.meshgrid(np.linspace(*ax.get_xlim(), _GRID_RESOLUTION), np.linspace(*ax.get_ylim(), _GRID_RESOLUTION))
    return np.column_stack([x.ravel(), y.ravel()])


def draw_decision_contours(ax: Axes, margins: Floats, class_indices: Iterable[int]) -> None:
    """Shade and outline each class's region where `margins` > 0.

    `margins` has shape (n_classes, n_points), for the points of `make_mesh_grid`.
    """
    grid_shape = _GRID_RESOLUTION, _GRID_RESOLUTION
    x, y = make_mesh_grid(ax).T.reshape(2, *grid_shape)
    for class_index, class_margins in zip(class_indices, margins.reshape(-1, *grid_shape), strict=True):
        if class_margins.max() > 0:
            class_color = get_class_color(class_index)
            ax.contourf(x, y, class_margins, levels=[0, np.inf], colors=[class_color], alpha=_REGION_OPACITY)
        if class_margins.max() > 0 > class_margins.min():
            ax.contour(x, y, class_margins, levels=[0], colors=FOREGROUND, linewidths=2)
