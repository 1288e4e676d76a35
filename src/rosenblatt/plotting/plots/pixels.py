"""Plots of weights as images, for inputs that are pixels."""

from math import ceil, isqrt
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from rosenblatt.core.arrays import Floats
from rosenblatt.errors import DataError
from rosenblatt.logic.decimals import as_floats
from rosenblatt.logic.unit import Unit
from rosenblatt.message_templates import OptionReference
from rosenblatt.plotting import canvas
from rosenblatt.textbook.run import Run


def plot_weights(ax: Axes, model: Any, shape: tuple[int, int] | None) -> Axes:
    """Draw each unit of `model` as an image of `shape` (rows, columns), in a grid with one colour scale."""
    weights, classes = _extract_weights(model)
    image_count, input_count = weights.shape
    height, width = _resolve_image_shape(input_count, shape)
    grid_column_count = ceil(image_count / isqrt(image_count * 2 // 3 or 1))
    max_weight = np.abs(weights).max() or 1
    gap = max(height, width) / 4
    for image_index, pixel_weights in enumerate(weights):
        grid_row_index, grid_column_index = divmod(image_index, grid_column_count)
        left = grid_column_index * (width + gap / 2)
        top = grid_row_index * (height + gap)
        extent = left, left + width, top + height, top
        image = ax.imshow(
            pixel_weights.reshape(height, width), cmap="RdBu", vmin=-max_weight, vmax=max_weight, extent=extent
        )
        if image_count > 1:
            label = canvas.format_escaped_label(classes[image_index], max_length=12)
            ax.text(left + width / 2, top, label, ha="center", va="bottom", fontsize=12)
    label_height = gap if image_count > 1 else 0
    ax.set(xlim=(0, grid_column_count * (width + gap / 2)), ylim=(top + height, -label_height))
    ax.set_axis_off()
    ax.figure.colorbar(image, ax=ax, label="Weight", shrink=0.8)
    if image_count != 1 or len(classes) != 2:
        return canvas.add_title_and_legend(ax, "Blue pixels raise the score, and red ones lower it")
    negative_label, positive_label = map(canvas.format_plot_label, classes)
    title = f'Blue pixels count for "{positive_label}", and red ones for "{negative_label}"'
    return canvas.add_title_and_legend(ax, title)


def _resolve_image_shape(input_count: int, shape: tuple[int, int] | None) -> tuple[int, int]:
    """Return the validated `shape`, which defaults to a square."""
    height, width = shape or (isqrt(input_count), isqrt(input_count))
    if height * width != input_count or height < 1:
        raise DataError(
            t"{input_count:,} inputs do not make an image of {height} by {width} pixels. "
            t"Give its rows and columns in {OptionReference('shape')}."
        )
    return height, width


def _extract_weights(model: Any) -> tuple[Floats, Any]:
    """Return the weights, of shape (n_units, n_inputs), and the class labels or else a name for each unit."""
    if hasattr(model, "coef_") and hasattr(model, "classes_"):
        return np.asarray(model.coef_), model.classes_
    if isinstance(model, Run) and not model.degree:
        return _stack_weights(model.units), model.classes
    units = [model] if isinstance(model, Unit) else model
    if not (isinstance(units, list) and units and all(isinstance(unit, Unit) for unit in units)):
        raise DataError("An image needs a Unit, a list of them, or a linear run or classifier.")
    return _stack_weights(units), [f"unit {index}" for index in range(len(units))]


def _stack_weights(units: list[Unit]) -> Floats:
    return np.array([as_floats(unit.weights) for unit in units])
