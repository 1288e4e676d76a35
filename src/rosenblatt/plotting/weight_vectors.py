"""Weight vectors as arrows, in a viewport that contains the origin, the decision boundaries and the points."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import floor, log10

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from rosenblatt.core.arrays import Floats
from rosenblatt.logic.decimals import as_floats, format_number, to_nearest_float
from rosenblatt.logic.unit import Unit
from rosenblatt.plotting import plane
from rosenblatt.plotting.canvas import GREY

# Up to this many points remain distinguishable in a viewport that is much larger than their range.
_MAX_SPARSE_ROW_COUNT = 60


@dataclass(frozen=True)
class Viewport:
    """The view that all steps of a run use. Arrows are multiplied by `arrow_scale`, and omitted if it is None."""

    extent_points: Floats
    axis_names: Sequence[str]
    arrow_scale: float | None = None

    def configure_axes(self, ax: Axes) -> None:
        has_arrows = self.arrow_scale is not None
        plane.configure_axes(ax, self.extent_points, self.axis_names, equal_aspect=has_arrows)
        if has_arrows:
            for draw_axis_line in ax.axhline, ax.axvline:
                draw_axis_line(0, color=GREY, linewidth=0.5, alpha=0.6, zorder=0.5)

    def draw_weight_vector(self, ax: Axes, unit: Unit, label: str, colour: str, line_width: float = 2.5) -> None:
        """Draw an arrow from the origin to the weights of `unit`."""
        self._draw_arrow(ax, np.zeros(2), as_floats(unit.weights), label, colour, line_width)

    def draw_update_vector(self, ax: Axes, before: Unit, after: Unit, label: str, colour: str) -> None:
        """Draw an arrow from the weights of `before` to the weights of `after`."""
        self._draw_arrow(ax, as_floats(before.weights), as_floats(after.weights), label, colour, line_width=2.5)

    def _draw_arrow(self, ax: Axes, tail: Floats, tip: Floats, label: str, colour: str, line_width: float) -> None:
        if self.arrow_scale is None or (tail == tip).all():
            return
        style = {"arrowstyle": "-|>", "color": colour, "linewidth": line_width, "mutation_scale": 18}
        ax.annotate(
            "",
            xy=tuple(tip * self.arrow_scale),
            xytext=tuple(tail * self.arrow_scale),
            arrowprops=style | {"shrinkA": 0, "shrinkB": 0},
            annotation_clip=False,
            zorder=6,
        )
        if label:
            if self.arrow_scale != 1:
                label += f" (× {format_number(self.arrow_scale)})"
            # A legend ignores annotations, so an empty line provides the arrow's legend entry.
            ax.add_line(Line2D([], [], color=colour, linewidth=line_width, marker=">", label=label))

    def draw_right_angle(self, ax: Axes, unit: Unit) -> None:
        """Mark the right angle between the weight vector of `unit` and its decision boundary."""
        if self.arrow_scale is None or not unit.weights.any():
            return
        perpendicular_foot = _project_onto_boundary(unit, np.zeros(2))
        weights = as_floats(unit.weights)
        normal = weights / np.hypot(*weights) * np.ptp(ax.get_xlim()) / 36
        if unit.bias < 0:
            normal = -normal  # The mark goes on the origin's side of the boundary.
        tangent = normal[::-1] * [1, -1]
        corner_vertices = [
            perpendicular_foot + normal,
            perpendicular_foot + normal + tangent,
            perpendicular_foot + tangent,
        ]
        ax.plot(*np.array([[0, 0], perpendicular_foot]).T, color=GREY, linewidth=1, linestyle=":")
        ax.plot(*np.array(corner_vertices).T, color=GREY, linewidth=1)


def compute_viewport(
    points: Floats, axis_names: Sequence[str], units_by_step: Sequence[Sequence[Unit]], arrow_units: Sequence[Unit]
) -> Viewport:
    """Return a viewport for `points`, the origin, the boundaries of `units_by_step` and the weights of `arrow_units`.

    The origin and the boundaries are excluded if including them would make `points` too small to distinguish.
    """
    if not len(points):
        return Viewport(points, axis_names)
    is_sparse = len(points) <= _MAX_SPARSE_ROW_COUNT
    spans = np.ptp(points, axis=0)
    max_span = (15 if is_sparse else 2) * spans[spans > 0].min(initial=np.inf)
    origin = np.zeros(len(axis_names))
    extent_points = np.vstack([points, origin])
    if np.ptp(extent_points, axis=0).max() > max_span:
        return Viewport(points, axis_names)

    radius = np.abs(points).max() or 1
    max_coordinate = radius * (6 if is_sparse else 2)
    for units in units_by_step:
        if len(units) != 1 or not units[0].weights.any():
            continue
        for anchor in origin, points.mean(axis=0):
            projection = _project_onto_boundary(units[0], anchor)
            candidate_extent = np.vstack([extent_points, projection - radius / 6, projection + radius / 6])
            if np.abs(projection).max() <= max_coordinate and np.ptp(candidate_extent, axis=0).max() <= max_span:
                extent_points = candidate_extent
                break
    if len(axis_names) == 1:
        return Viewport(extent_points, axis_names)

    arrow_tips = np.array([[0.0, 0.0], *(as_floats(unit.weights) for unit in arrow_units)])
    max_weight = np.abs(arrow_tips).max()
    max_unscaled_weight = min(1.5 * np.abs(extent_points).max(), max_span / 2)
    arrow_scale = 1.0
    if max_weight and not radius / 4 <= max_weight <= max_unscaled_weight:
        arrow_scale = _round_down_to_nice_number(radius / max_weight)
    return Viewport(np.vstack([extent_points, arrow_tips * arrow_scale]), axis_names, arrow_scale)


def _project_onto_boundary(unit: Unit, point: Floats) -> Floats:
    weights = as_floats(unit.weights)
    scale = np.abs(weights).max()  # Normalizing keeps `weights @ weights` from overflowing.
    weights = weights / scale
    bias = to_nearest_float(unit.bias) / scale
    return np.asarray(point - weights * (weights @ point + bias) / (weights @ weights))


def _round_down_to_nice_number(upper_bound: float) -> float:
    """Return the largest number <= `upper_bound` that is 1, 2 or 5 times a power of ten."""
    exponent = floor(log10(upper_bound))
    mantissa = next((mantissa for mantissa in (5, 2) if mantissa * 10.0**exponent <= upper_bound), 1)
    return float(f"{mantissa}e{exponent}")
