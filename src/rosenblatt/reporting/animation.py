"""Animation of a learning run, with one frame for each update."""

import io
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image

from rosenblatt.core.arrays import Floats
from rosenblatt.errors import DataError
from rosenblatt.logic.decimals import format_number
from rosenblatt.logic.unit import Unit
from rosenblatt.plotting import canvas, plane
from rosenblatt.plotting.formats import ANIMATION_FORMATS, get_file_format
from rosenblatt.plotting.weight_vectors import Viewport, compute_viewport
from rosenblatt.reporting.html.report import report
from rosenblatt.reporting.html.run_page import check_animation_support, compute_display_scores
from rosenblatt.textbook.run import Run
from rosenblatt.utils.files import StrPath, write_atomically
from rosenblatt.utils.output_kinds import OutputKind
from rosenblatt.utils.text import pluralize

_MAX_POINT_COUNT = 2000
_MAX_FRAME_COUNT = 1000
# The axes have a fixed position, with space for any title and legend, so that they do not move between frames.
_AXES_POSITION = (0.11, 0.11, 0.57, 0.71)


@dataclass(frozen=True)
class Animation:
    """An animation of a run. A notebook displays it as an interactive player.

    >>> from rosenblatt import pla
    >>> animation = animate(pla([[1, 2], [2, -1]], [1, 0]))
    >>> animation.steps, animation.draw(1, Figure().subplots()).get_title("left").splitlines()[0]
    ((1, 2), 'Update 1 of 2: row 0 was wrong')
    """

    run: Run
    steps: tuple[int, ...]  # The one-based update number of each frame, or (0,) for a run without updates.
    seconds: float

    def draw(self, step: int, ax: Axes) -> Axes:
        """Draw update `step`: the misclassified point, and the boundary and weights before and after it.

        With more than two inputs, draw each row's score instead of the boundary.
        """
        run = self.run
        previous_step = max(step - 1, 0)
        update_rows = run.wrong_rows(previous_step) if run.pick == "all" else run.rows[previous_step:step]
        sampled_rows = np.linspace(0, len(run.X) - 1, min(len(run.X), _MAX_POINT_COUNT)).astype(int)
        visible_rows = np.union1d(sampled_rows, update_rows[:1]).astype(np.int64)
        old_units, new_units = run.get_units_for_steps([previous_step, step])

        is_planar = len(run.names) <= 2
        if is_planar:
            points = plane.pad_to_2d(run.X[visible_rows])
            self._viewport.configure_axes(ax)
        else:
            points = np.column_stack([visible_rows, compute_display_scores(run, new_units, visible_rows)])
        canvas.draw_class_points(ax, points, run.class_indices[visible_rows], run.classes)
        update_points = points[np.isin(visible_rows, update_rows)]
        canvas.draw_highlight_rings(ax, update_points, "wrong points" if run.pick == "all" else "wrong point")
        if is_planar:
            self._draw_boundaries(ax, step, old_units, new_units)
            self._draw_weight_vectors(ax, old_units, new_units)
        else:
            self._draw_score_changes(ax, update_points, old_units)
        if len(visible_rows) < len(run.X):
            ax.set_xlabel(f"{ax.get_xlabel()} (a sample of the {len(run.X):,} rows)")

        title_lines = self._format_title(step, update_rows)
        if is_planar and len(new_units) == 1 and new_units[0].weights.any():
            title_lines.append(canvas.format_equation(new_units[0], run.comparison_operator))
        return canvas.add_title_and_legend(ax, *title_lines)

    def _draw_score_changes(self, ax: Axes, update_points: Floats, old_units: list[Unit]) -> None:
        """Join the old and new scores of `update_points`, which are pairs of a row index and its new score."""
        rows = update_points[:, 0].astype(int)
        old_scores = compute_display_scores(self.run, old_units, rows)
        ax.vlines(rows, old_scores, update_points[:, 1], colors=canvas.GREY, linestyles="--", label="change")
        is_binary = len(old_units) == 1
        ax.axhline(0, color=canvas.FOREGROUND, linewidth=2.5, label="score 0" if is_binary else "margin 0")
        canvas.label_axes(ax, "Row", "Score after the update" if is_binary else "Margin over the best other class")

    def _draw_boundaries(self, ax: Axes, step: int, old_units: list[Unit], new_units: list[Unit]) -> None:
        run = self.run
        noun = "line" if len(new_units) == 1 else "boundaries"
        is_old_boundary_visible = plane.draw_decision_boundaries(
            ax, old_units, label=f"{noun} before", color=canvas.GREY, linestyle="--", linewidth=2
        )
        if is_old_boundary_visible and step and run.pick != "all":
            self._draw_competing_region(ax, old_units, run.find_competing_class(step))
        plane.draw_decision_regions(ax, new_units, run.comparison_operator, label=f"{noun} after")
        if run.theta and len(new_units) == 1:
            plane.draw_margin_lines(ax, new_units[0], run.theta, "dead zone")

    def _draw_competing_region(self, ax: Axes, old_units: list[Unit], class_index: int) -> None:
        """Hatch the region of the incorrect class `class_index` before the update."""
        region = plane.compute_decision_regions(ax, old_units).get(class_index)
        if not region:
            return
        label = f"wrong side: {canvas.format_escaped_label(self.run.classes[class_index], max_length=12)}"
        colour = canvas.get_class_color(class_index), 0.35
        ax.fill(*np.array(region, float).T, facecolor="none", edgecolor=colour, linewidth=0, hatch="//", label=label)

    def _draw_weight_vectors(self, ax: Axes, old_units: list[Unit], new_units: list[Unit]) -> None:
        run = self.run
        viewport = self._viewport
        rate_prefix = "" if run.rate == 1 else f"{format_number(run.rate, 3)}·"
        if len(new_units) == 1:
            update_label = f"{rate_prefix}Σ y·x" if run.pick == "all" else f"{rate_prefix}y·x"
            viewport.draw_weight_vector(ax, old_units[0], "w before", canvas.GREY, line_width=4)
            viewport.draw_update_vector(ax, old_units[0], new_units[0], update_label, canvas.GREEN)
            viewport.draw_weight_vector(ax, new_units[0], f"w + {update_label}", canvas.FOREGROUND, line_width=1.8)
            viewport.draw_right_angle(ax, new_units[0])
            return
        update_label = "changes" if run.pick == "all" else f"±{rate_prefix}x"
        for class_index, (old_unit, new_unit) in enumerate(zip(old_units, new_units, strict=True)):
            label = f"w of {canvas.format_escaped_label(run.classes[class_index], max_length=12)}"
            viewport.draw_weight_vector(ax, new_unit, label, canvas.get_class_color(class_index))
            if old_unit != new_unit:
                viewport.draw_update_vector(ax, old_unit, new_unit, update_label, canvas.GREY)
                update_label = ""  # One legend entry covers all update vectors.

    def _format_title(self, step: int, update_rows: NDArray[np.integer]) -> list[str]:
        run = self.run
        old_error_count, new_error_count = run.errors_at([max(step - 1, 0), step])
        if step == 0:
            return ["No update was made", f"Errors: {new_error_count:,}"]
        cause = f"row {update_rows[0]} was" if len(update_rows) == 1 else f"{pluralize(len(update_rows), 'row')} were"
        status = f"Errors: {old_error_count:,} → {new_error_count:,}"
        if step == run.updates and run.cycle:
            status += f", {run.stop_description.removeprefix('not converged: ')}"
        elif step == run.updates:
            status += ", converged" if run.converged else ", stopped at the limit"
        if len(self.steps) != run.updates:
            status += f" ({len(self.steps)} updates shown)"
        return [f"Update {step:,} of {run.updates:,}: {cause} wrong", status]

    @cached_property
    def _viewport(self) -> Viewport:
        previous_steps = np.maximum(np.subtract(self.steps, 1), 0)
        units_by_step = self.run.get_units_for_steps(np.union1d(self.steps, previous_steps))
        arrow_units = [unit for units in units_by_step for unit in units]
        return compute_viewport(self.run.X, self.run.names, units_by_step, arrow_units)

    def save(self, path: StrPath) -> None:
        """Write a GIF (.gif), or a page with the player (.html).

        >>> from rosenblatt import pla
        >>> animate(pla([[1, 2], [2, -1]], [1, 0])).save(getfixture("tmp_path") / "run.gif")
        """
        if get_file_format(path, ANIMATION_FORMATS) == "html":
            report(self.run, seconds=self.seconds).save(path)
            return
        with write_atomically(path, OutputKind.ANIMATION) as file:
            first_frame, *remaining_frames = self._render_frames()
            # The last frame lasts three times as long, to mark the end of the loop.
            durations_ms = [1000 * self.seconds] * len(remaining_frames) + [3000 * self.seconds]
            first_frame.save(file, "GIF", save_all=True, append_images=remaining_frames, duration=durations_ms, loop=0)

    def _render_frames(self) -> list[Image.Image]:
        figure = Figure(**canvas.FIGURE_OPTIONS)
        ax = figure.subplots()
        frames = []
        for step in self.steps:
            ax.clear()
            self.draw(step, ax).set_position(_AXES_POSITION)
            buffer = io.BytesIO()
            figure.savefig(buffer, format="tiff", dpi=100)
            frames.append(Image.open(buffer).convert("RGB").quantize(dither=Image.Dither.NONE))
        return frames

    def _repr_html_(self) -> str:
        return report(self.run, seconds=self.seconds)._repr_html_()

    def __repr__(self) -> str:
        return f"<Animation: {pluralize(len(self.steps), 'frame')}>"


def animate(run: Run, max_frames: int = 40, seconds: float = 1) -> Animation:
    """Return an animation of `run` at `seconds` per frame.

    A cycle is shown once, and a run with more than `max_frames` updates is sampled.

    >>> from rosenblatt import pla
    >>> animate(pla([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]))
    <Animation: 4 frames>
    """
    if not isinstance(run, Run):
        raise TypeError(f"animate expects the Run that pla returns, got {type(run).__name__}.")
    if not 1 <= max_frames <= _MAX_FRAME_COUNT:
        raise DataError(f"max_frames must be from 1 to {_MAX_FRAME_COUNT:,}, got {max_frames}.")
    if not 0.02 <= seconds <= 60:
        raise DataError(f"seconds must be from 0.02 to 60, got {seconds}.")
    check_animation_support(run)
    run = run.abridged
    steps = run.sample_steps(max_frames + 1)[1:].tolist()
    return Animation(run, tuple(steps or [0]), seconds)
