"""Tables of a run's trace, such as the one with a line for every visit."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import islice
from typing import Any

from numpy.typing import NDArray

from rosenblatt.errors import DataError
from rosenblatt.logic import table_rendering
from rosenblatt.logic.decimals import format_number, to_fraction
from rosenblatt.logic.inputs import make_default_names, make_unique_name
from rosenblatt.logic.labels import ClassLabels, format_label
from rosenblatt.message_templates import OptionReference
from rosenblatt.textbook.delta import DeltaRuleTrace
from rosenblatt.textbook.history import PlaTrace
from rosenblatt.textbook.polynomial import expand_polynomial_features
from rosenblatt.textbook.problem import Int32Array
from rosenblatt.textbook.ties import is_binary_tie_lost, is_multiclass_tie_lost
from rosenblatt.utils.files import StrPath
from rosenblatt.utils.output_kinds import OutputKind

MAX_CELL_COUNT = 5_000_000
DISPLAY_DIGIT_COUNT = 7  # Significant digits of a number that is printed rounded.

_PREVIEW_LINE_COUNT = 200


@dataclass(frozen=True, eq=False, repr=False)
class TraceTable:
    """A lazy table. Iteration yields a tuple per line, in the order of `columns`, with numbers as Fractions.

    >>> from rosenblatt import pla
    >>> pla([[2], [-1]], ["yes", "no"]).table()
    pass  row  x1  target  score  output  Δbias  Δw1  bias  w1
       1    0   2     yes      0    none      1    2     1   2
       1    1  −1      no     −1      no      0    0     1   2
       2    0   2     yes      5     yes      0    0     1   2
       2    1  −1      no     −1      no      0    0     1   2
    """

    columns: tuple[str, ...]
    _iter_lines: Callable[[], Iterator[tuple[Any, ...]]]
    _line_count: int
    _digit_count: int | None  # Significant digits to print, or None for exact values.

    def __len__(self) -> int:
        return self._line_count

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return self._iter_lines()

    def to_csv(self) -> str:
        """Return the table as CSV."""
        return table_rendering.to_csv(self._format_cells(minus_sign="-"))

    def to_markdown(self) -> str:
        """Return the table as Markdown."""
        return table_rendering.to_markdown(self._format_cells())

    def to_latex(self) -> str:
        """Return the table as a LaTeX tabular, which needs no package."""
        return table_rendering.to_latex(self._format_cells())

    def save(self, path: StrPath) -> None:
        """Write the table to `path` as CSV (.csv), Markdown (.md) or LaTeX (.tex)."""
        renderers = {"csv": self.to_csv, "md": self.to_markdown, "tex": self.to_latex}
        table_rendering.save_table(path, OutputKind.RUN_TABLE, renderers)

    def check_size(self) -> None:
        """Raise DataError if the table has more than `MAX_CELL_COUNT` cells."""
        if len(self) * len(self.columns) > MAX_CELL_COUNT:
            raise DataError(
                t"The table has {len(self):,} lines of {len(self.columns):,} cells, and the limit "
                t"is {MAX_CELL_COUNT:,} cells. Shorten the run with {OptionReference('max_passes')} or "
                t"{OptionReference('max_updates')}."
            )

    def _format_cells(self, max_line_count: int | None = None, minus_sign: str = "−") -> list[list[str]]:
        if max_line_count is None:
            self.check_size()

        def format_cell(cell: object) -> str:
            if isinstance(cell, Fraction):
                return format_number(cell, self._digit_count).replace("−", minus_sign)
            if isinstance(cell, int | float) and cell < 0:
                return minus_sign + format_label(-cell)
            return "none" if cell is None else format_label(cell)

        return [list(self.columns), *(list(map(format_cell, line)) for line in islice(self, max_line_count))]

    def _format_preview_footer(self) -> str:
        return table_rendering.format_truncation_footer(len(self) - _PREVIEW_LINE_COUNT, "lines")

    def __str__(self) -> str:
        return table_rendering.to_text(self._format_cells())

    def __repr__(self) -> str:
        preview = table_rendering.to_text(self._format_cells(_PREVIEW_LINE_COUNT))
        return f"{preview}\n{self._format_preview_footer()}".rstrip()

    def _repr_html_(self) -> str:
        return table_rendering.to_html(self._format_cells(_PREVIEW_LINE_COUNT), self._format_preview_footer())


@dataclass(frozen=True, eq=False)
class VisitTableBuilder:
    """Builds the table of each visit's score, output and update. A kernel run lists dual coefficients, not weights."""

    trace: PlaTrace
    X: NDArray[Any]
    class_indices: Int32Array
    feature_names: tuple[str, ...]
    classes: ClassLabels
    rate: Fraction
    degree: int | None
    includes_previous_weights: bool

    def build(self) -> TraceTable:
        digit_count = None if self.trace.is_exact and not self._is_delta_rule else DISPLAY_DIGIT_COUNT
        return TraceTable(self._build_column_names(), self._iter_lines, self.trace.visit_count, digit_count)

    def _build_column_names(self) -> tuple[str, ...]:
        has_default_names = self.feature_names == make_default_names(len(self.feature_names))
        weight_names = ["bias", *(f"w{name[1:]}" if has_default_names else f"w {name}" for name in self.feature_names)]
        unit_suffixes = [f"[{format_label(label)}]" for label in self.classes] if self._is_multiclass else [""]
        if self.degree:
            change_names = []
            state_names = [f"α{row_index}" for row_index in range(len(self.X))]
        else:
            change_names = [f"Δ{name}" for name in weight_names[self._first_learned_index :]]
            visible_names = weight_names[self._first_visible_index :]
            state_names = [f"{name}{suffix}" for suffix in unit_suffixes for name in visible_names]
        if self._is_delta_rule:
            outcome_names = ["error", "error²"]
        else:
            outcome_names = ["output", "rival"] if self._is_multiclass else ["output"]
        leading_names = ["pass", "row"] if self.trace.has_passes else ["row"]
        trailing_names = [
            "target",
            *(f"old {name}" for name in state_names if self.includes_previous_weights),
            *(f"score{suffix}" for suffix in unit_suffixes),
            *outcome_names,
            *change_names,
            *state_names,
        ]
        input_names = [make_unique_name(name, leading_names + trailing_names) for name in self.feature_names]
        return (*leading_names, *input_names, *trailing_names)

    def _iter_lines(self) -> Iterator[tuple[Any, ...]]:
        trace = self.trace
        features = expand_polynomial_features(self.X, self.degree)
        weights_by_step = self._iter_exact_weights()
        weights = next(weights_by_step)
        update_visit_indices = map(int, trace.get_update_visit_indices())
        next_update_visit_index = next(update_visit_indices, None)
        dual_coefficients = [0] * len(self.X)
        state_cells = self._list_state(weights, dual_coefficients)
        for visit_index, (pass_number, row_index) in enumerate(trace.iter_visits()):
            inputs = [Fraction(1), *map(to_fraction, features[row_index].tolist())]
            true_class = int(self.class_indices[row_index])
            label_sign = 1 if self._is_multiclass or true_class else -1
            scores = [
                sum(
                    weight * input_value
                    for weight, input_value in zip(unit_weights, inputs, strict=True)
                    if input_value
                )
                for unit_weights in weights
            ]
            output_class = self._find_output_class(scores)
            is_update = visit_index == next_update_visit_index
            is_added = output_class != true_class if trace.selection_strategy == "all" else is_update
            if is_added:
                dual_coefficients[row_index] += 1
            previous_state_cells = state_cells if self.includes_previous_weights else []
            if is_update:
                weights = next(weights_by_step)
                next_update_visit_index = next(update_visit_indices, None)
                state_cells = self._list_state(weights, dual_coefficients)
            outcome_cells: list[Any]
            if self._is_delta_rule:
                coefficient = label_sign - scores[0]
                outcome_cells = [coefficient, coefficient**2]
            else:
                coefficient = label_sign if is_added else 0
                outcome_cells = [None if output_class is None else self.classes[output_class]]
                if self._is_multiclass:
                    outcome_cells.append(self.classes[_find_competing_class(scores, true_class)] if is_added else None)
            weight_changes = (
                self.rate * coefficient * input_value for input_value in inputs[self._first_learned_index :]
            )
            yield (
                *([pass_number, row_index] if trace.has_passes else [row_index]),
                *inputs[1 : 1 + len(self.feature_names)],
                label_sign if self._is_delta_rule else self.classes[true_class],
                *previous_state_cells,
                *scores,
                *outcome_cells,
                *([] if self.degree else weight_changes),
                *state_cells,
            )

    def _iter_exact_weights(self) -> Iterator[list[list[Fraction]]]:
        scale = self.trace.problem.weight_scale
        for weight_block in self.trace.iter_weight_blocks():
            for weights in weight_block.tolist():
                yield [[Fraction(weight) * scale for weight in unit_weights] for unit_weights in weights]

    def _list_state(self, weights: list[list[Fraction]], dual_coefficients: list[int]) -> list[Any]:
        if self.degree:
            return list(dual_coefficients)
        return [weight for unit_weights in weights for weight in unit_weights[self._first_visible_index :]]

    @property
    def _is_delta_rule(self) -> bool:
        return isinstance(self.trace, DeltaRuleTrace)

    @property
    def _is_multiclass(self) -> bool:
        return len(self.classes) > 2

    @property
    def _first_learned_index(self) -> int:
        """The index of the first weight with a Δ column: 1 if the bias is fixed, otherwise 0."""
        return 0 if self.trace.problem.learning_rates[0] else 1

    @cached_property
    def _first_visible_index(self) -> int:
        """The index of the first weight with a table column: 1 if the bias is always 0, otherwise 0."""
        return 0 if self.trace.problem.initial_weights[:, 0].any() else self._first_learned_index

    def _find_output_class(self, scores: Sequence[Any]) -> int | None:
        """Return the index of the class that wins under `scores`, theta and the tie rule, or None if no class wins."""
        config = self.trace.problem.margin_config
        theta = Fraction(config.theta) * self.trace.problem.weight_scale
        class_scores = scores if self._is_multiclass else [0, scores[0]]
        top_class = max(range(len(class_scores)), key=class_scores.__getitem__)
        second_class = _find_competing_class(class_scores, top_class)
        for candidate_class, competing_class in (top_class, second_class), (second_class, top_class):
            if self._is_multiclass:
                is_tie_lost = is_multiclass_tie_lost(config.tie_sign, candidate_class, competing_class)
            else:
                is_tie_lost = is_binary_tie_lost(config.tie_sign, label_sign=2 * candidate_class - 1)
            margin = class_scores[candidate_class] - class_scores[competing_class]
            if margin > theta or (margin == theta and not is_tie_lost):
                return candidate_class
        return None


def _find_competing_class(class_scores: Sequence[Any], excluded_class: int) -> int:
    """Return the lowest index with the highest score, other than `excluded_class`."""
    other_classes = (index for index in range(len(class_scores)) if index != excluded_class)
    return max(other_classes, key=class_scores.__getitem__)
