"""The geometry of a model's charts.

Positions are percentages of a chart's box, from its top left. So the browser can stretch the box
while text and markers keep their size, and it never has to render very large coordinates.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from matplotlib.ticker import MaxNLocator

from rosenblatt.logic.decimals import format_number

type ChartPosition = tuple[float, float]
type Tick = tuple[float, str]  # position and label

_MAX_TICK_CHARACTER_COUNT = 32  # across the width of a phone


def _format_tick(value: float) -> str:
    return format_number(float(f"{value:.15g}"))


@dataclass(frozen=True)
class ChartAxis:
    """An axis from `start` to `end`: left to right, or top to bottom."""

    start: float
    end: float
    format_label: Callable[[float], str] = _format_tick
    has_integer_ticks: bool = False
    knots: tuple[float, ...] = ()  # If not empty, the axis is piecewise linear, with these values evenly spaced.

    def to_position(self, value: float) -> float:
        if self.knots:
            knot_positions = np.linspace(0, 100, len(self.knots))
            return round(float(np.interp(value, self.knots, knot_positions)), 2)
        offset = Fraction(value) - Fraction(self.start)
        length = Fraction(self.end) - Fraction(self.start)
        return round(float(100 * offset / length), 2)

    @property
    def ticks(self) -> list[Tick]:
        """Ticks at the knots or at round values, thinned until their labels fit."""
        if self.knots:
            ticks = [(self.to_position(knot), self.format_label(knot)) for knot in self.knots[1:-1]]
            label_width = max(len(label) for _, label in ticks) + 3
            return ticks[:: math.ceil((len(ticks) + 1) * label_width / _MAX_TICK_CHARACTER_COUNT)]
        low, high = sorted((self.start, self.end))
        for max_interval_count in 6, 4, 2:
            locator = MaxNLocator(
                max_interval_count, steps=[1, 2, 5, 10], integer=self.has_integer_ticks, min_n_ticks=1
            )
            values = np.asarray(locator.tick_values(low, high)).tolist()
            decimal_count = 1 - math.floor(math.log10(values[1] - values[0]))
            rounded_values = [round(value, decimal_count) for value in values if low <= value <= high]
            ticks = [(self.to_position(value), self.format_label(value)) for value in rounded_values]
            if sum(len(label) + 2 + len(label) // 6 for _, label in ticks) <= _MAX_TICK_CHARACTER_COUNT:
                break
        return ticks


@dataclass(frozen=True)
class Chart:
    x_axis: ChartAxis
    y_axis: ChartAxis

    def to_position(self, x: float, y: float) -> ChartPosition:
        return self.x_axis.to_position(x), self.y_axis.to_position(y)

    def format_polyline(self, vertices: Iterable[tuple[float, float]]) -> str:
        """Return `vertices`, in data coordinates, as the `points` attribute of an SVG polyline."""
        return " ".join("{},{}".format(*self.to_position(x, y)) for x, y in vertices)


def make_percentage_chart(max_fraction: float = 1) -> Chart:
    """Return a chart whose axes both run from 0 to `max_fraction`, labelled as percentages."""

    def format_label(fraction: float) -> str:
        return f"{fraction:.0%}" if max_fraction >= 0.1 else f"{100 * fraction:.3g}%"

    return Chart(ChartAxis(0, max_fraction, format_label), ChartAxis(max_fraction, 0, format_label))
