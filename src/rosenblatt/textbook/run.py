"""`Run`, the result of `pla`, in the caller's units, feature names and labels."""

from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rosenblatt.core.arrays import Floats
from rosenblatt.core.pickling import State, create_state, upgrade_state
from rosenblatt.errors import DataError
from rosenblatt.logic.decimals import (
    EXACT_INTEGER_LIMIT,
    RealNumber,
    as_floats,
    is_exact_as_float,
    is_simple_fraction,
    to_fraction,
)
from rosenblatt.logic.inputs import as_points
from rosenblatt.logic.labels import ClassLabels, encode_ordered_labels
from rosenblatt.logic.unit import Unit
from rosenblatt.textbook import scores
from rosenblatt.textbook.delta import DeltaRuleTrace
from rosenblatt.textbook.history import FULL_PASS_STRATEGIES, PlaTrace
from rosenblatt.textbook.history_state import deserialize_history, serialize_history
from rosenblatt.textbook.loops import compute_l1_norm, find_top_class
from rosenblatt.textbook.polynomial import expand_polynomial_features, format_monomial_names
from rosenblatt.textbook.problem import Int32Array, Int64Array
from rosenblatt.textbook.trace_table import DISPLAY_DIGIT_COUNT, TraceTable, VisitTableBuilder
from rosenblatt.utils.text import pluralize
from rosenblatt.utils.validation import check_choice_option

_MAX_WEIGHT_COUNT = 2**29  # 4 GB of floats.
_KEEP_OPTIONS = ("last", "pocket", "average", "voted")


class RoundedUnit(Unit):
    """A unit that prints simple fractions such as 31/18 exactly, and rounds any others."""

    @property
    def digits(self) -> int | None:
        is_simple = all(is_simple_fraction(to_fraction(coefficient)) for coefficient in (self.bias, *self.weights))
        return None if is_simple else DISPLAY_DIGIT_COUNT

    def __str__(self) -> str:
        return self.equation(digits=self.digits)


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """The result of `pla`. Step 0 is the initial weights, and step t follows the update on `rows[t - 1]`.

    >>> from rosenblatt import pla
    >>> run = pla([[2], [-1]], ["yes", "no"])
    >>> run
    <Run: converged after 1 update>
    >>> run.rows.tolist(), run.weights.tolist(), run.errors.tolist(), run.energy.tolist()
    ([0], [[0.0, 0.0], [1.0, 2.0]], [2, 0], [0, 2])
    >>> run.predict([5]), run.unit_at(0), run.average
    ('yes', Unit([0], bias=0), Unit([2], bias=1))
    """

    __module__ = "rosenblatt"  # Pickles name the class by this.

    X: Floats
    X_exact: NDArray[Any]  # X without rounding: floats would round Fractions and large integers.
    class_indices: Int32Array  # Each row's index in `classes`.
    classes: ClassLabels  # With two classes: the negative label, then the positive label.
    names: tuple[str, ...]
    rule: str
    rate: RealNumber
    pick: str
    ties: str
    theta: RealNumber
    learn_bias: bool
    max_updates: int | None  # None if the caller set no limit.
    max_passes: int | None
    seed: int
    degree: int | None
    has_random_start: bool
    _trace: PlaTrace

    def __post_init__(self) -> None:
        for array in (self.X, self.X_exact, self.class_indices):
            array.flags.writeable = False

    def __getstate__(self) -> State:
        state_entries = {
            "X": self.X,
            "exact_X": self.X_exact,
            "class_indices": self.class_indices,
            "classes": self.classes,
            "names": self.names,
            "rule": self.rule,
            "rate": self.rate,
            "pick": self.pick,
            "ties": self.ties,
            "theta": self.theta,
            "learn_bias": self.learn_bias,
            "max_updates": self.max_updates,
            "max_passes": self.max_passes,
            "seed": self.seed,
            "degree": self.degree,
            "random_start": self.has_random_start,
            "history": serialize_history(self._trace),
        }
        return create_state(state_entries)

    def __setstate__(self, state: State) -> None:
        state = upgrade_state(state, "Run")
        run = Run(
            X=state["X"],
            X_exact=state["exact_X"],
            class_indices=state["class_indices"],
            classes=state["classes"],
            names=state["names"],
            rule=state["rule"],
            rate=state["rate"],
            pick=state["pick"],
            ties=state["ties"],
            theta=state["theta"],
            learn_bias=state["learn_bias"],
            max_updates=state["max_updates"],
            max_passes=state["max_passes"],
            seed=state["seed"],
            degree=state["degree"],
            has_random_start=state["random_start"],
            _trace=deserialize_history(state["history"]),
        )
        vars(self).update(vars(run))

    @cached_property
    def y(self) -> NDArray[Any]:
        """Each row's label."""
        return np.asarray(np.array(self.classes)[self.class_indices])

    @cached_property
    def signs(self) -> NDArray[np.int8]:
        """The labels of two classes as −1 and +1."""
        self._require_binary("class_indices")
        return (2 * self.class_indices - 1).astype(np.int8)

    @property
    def converged(self) -> bool:
        """Whether the final weights classify every row correctly."""
        return self._trace.converged

    @property
    def diverged(self) -> bool:
        """Whether the delta rule was stopped because its errors had grown a millionfold."""
        return isinstance(self._trace, DeltaRuleTrace) and self._trace.stop_reason == "diverged"

    @cached_property
    def terms(self) -> tuple[str, ...]:
        """The names of the features or, with a `degree`, of their monomials."""
        return format_monomial_names(self.names, self.degree) if self.degree else self.names

    @property
    def rows(self) -> Int32Array:
        """The zero-based row index of each update. With pick="all" it is −1: see `wrong_rows`."""
        return self._trace.update_rows

    @property
    def exact(self) -> bool:
        """False if the numbers had too many digits for exact arithmetic, so that floats were used."""
        return self._trace.is_exact

    @property
    def updates(self) -> int:
        """The number of updates."""
        return len(self.rows)

    @property
    def passes(self) -> int | None:
        """With pick="cycle" or "shuffle", the number of passes started, including a final error-free one."""
        pass_count = -(-self._trace.visit_count // len(self.X))
        return pass_count if self.pick in ("cycle", "shuffle") else None

    @property
    def updates_per_pass(self) -> Int64Array | None:
        """With pick="cycle" or "shuffle", the number of updates in each pass."""
        pass_count = self.passes
        if pass_count is None:
            return None
        return np.bincount(self._trace.get_update_visit_indices() // len(self.X), minlength=pass_count)

    @cached_property
    def counts(self) -> Int64Array:
        """The number of updates on each row: the coefficients of the dual form."""
        if self.pick != "all":
            return np.bincount(self.rows, minlength=len(self.X))
        if self.rule == "delta":
            return np.full(len(self.X), self.updates)
        update_counts = np.zeros(len(self.X), np.int64)
        for weight_block in self._trace.iter_weight_blocks():
            for weight_subblock in np.array_split(weight_block, min(len(weight_block), 1 + len(self.X) // 4096)):
                update_counts += scores.mask_misclassified(self._trace.problem, weight_subblock).sum(axis=0)
        update_counts[self.wrong_rows(-1)] -= 1  # No update followed the last step.
        return update_counts

    @property
    def votes(self) -> Int64Array:
        """The number of visits that each step's weights survived: their weight in the vote and the average."""
        return self._trace.count_votes()

    @property
    def cycle(self) -> tuple[int, int] | None:
        """(first step, period) if the weights and the position in the pass have recurred, otherwise None."""
        return None if self.converged else self._trace.cycle

    @cached_property
    def abridged(self) -> Run:
        """The run truncated after the first period of its cycle."""
        if self.cycle is None or sum(self.cycle) == self.updates:
            return self
        return replace(self, _trace=self._trace.truncate(sum(self.cycle)))

    @property
    def tabulated_run(self) -> Run:
        """The run that `table` lists: the full run if it had an explicit limit, otherwise `abridged`."""
        return self.abridged if self.max_updates is None and self.max_passes is None else self

    @property
    def stop_description(self) -> str:
        """A phrase that states why the run stopped."""
        if isinstance(self._trace, DeltaRuleTrace):
            if self._trace.stop_reason == "stopped":
                return f"stopped at its limit of {self.limit_description}"
            return f"{self._trace.stop_reason} after {pluralize(self.updates, 'update')}"
        if self.converged:
            return f"converged after {pluralize(self.updates, 'update')}"
        if self.cycle:
            first_step, period = self.cycle
            cycle_start = f"update {first_step:,}" if first_step else "the start"
            return f"not converged: a cycle of {pluralize(period, 'update')}, back at {cycle_start}"
        return f"not converged at its limit of {self.limit_description}"

    @property
    def limit_description(self) -> str:
        """The limit that stopped an unconverged run, such as "5 passes"."""
        if self.max_passes and self.updates != self.max_updates:
            return pluralize(self.max_passes, "pass", "passes")
        return pluralize(self.updates, "update")

    @property
    def comparison_operator(self) -> str:
        """The operator that compares a positive-class score with 0, for `Unit.equation`."""
        return ">" if self.ties == "negative" else "≥"

    @cached_property
    def unit(self) -> Unit:
        """The final weights of a binary run."""
        self._require_binary("units")
        return self.units[0]

    @property
    def units(self) -> list[Unit]:
        """The final weights: one unit for two classes, otherwise one per class."""
        return self.units_at(-1)

    @cached_property
    def pocket(self) -> Any:
        """The first weights with the fewest errors: a Unit, or a list for three or more classes."""
        return self._unwrap_if_binary(self.get_kept_units("pocket"))

    @cached_property
    def average(self) -> Any:
        """The mean of the weights over all visits: a Unit, or a list for three or more classes."""
        return self._unwrap_if_binary(self.get_kept_units("average"))

    @cached_property
    def pocket_step(self) -> int:
        """The first step with the fewest errors, whose weights `pocket` returns."""
        is_final_step_best = self.converged and self.rule == "perceptron"
        return self.updates if is_final_step_best else int(self.pocket_history[0][-1])

    @cached_property
    def pocket_history(self) -> tuple[Int64Array, Int64Array]:
        """The steps with fewer errors than every earlier step, and their error counts."""
        weight_blocks = self._trace.truncate(self._trace.computed_update_count).iter_weight_blocks()
        return scores.find_pocket_updates(self._trace.problem, weight_blocks)

    @cached_property
    def weights(self) -> Floats:
        """Every step's weights, bias first: shape (n_steps, 1 + n_terms), or (n_steps, n_classes, 1 + n_terms)."""
        if (self.updates + 1) * self._trace.problem.initial_weights.size > _MAX_WEIGHT_COUNT:
            raise DataError("The weights of every step would exceed 4 GB. Use weights_at(steps).")
        return self.weights_at(np.arange(self.updates + 1))

    @property
    def errors(self) -> Int64Array:
        """The number of misclassified rows at each step."""
        return self._learning_curves[0]

    @property
    def energy(self) -> Int64Array:
        """E = Σ y·sign(w·x) at each step. A point on the decision boundary contributes 0."""
        return self._learning_curves[1]

    def predict(self, X: Any, keep: str = "last") -> Any:
        """Return the label of each point in `X`, using the "last", "pocket", "average" or "voted" weights.

        A score of 0 is positive, unless the run's `ties` is "negative".
        """
        check_choice_option("keep", keep, *_KEEP_OPTIONS)
        points, is_single_point = as_points(X, self.names)
        class_indices = self._predict_class_indices(expand_polynomial_features(points, self.degree), keep)
        return self.classes[class_indices[0]] if is_single_point else np.array(self.classes)[class_indices]

    def test(self, X: Any, y: ArrayLike) -> dict[str, float]:
        """Return the error rate on `X` and `y` for each of the four `keep` options of `predict`.

        >>> from rosenblatt import pla
        >>> pla([[2], [-1]], ["yes", "no"]).test([[3], [-0.2]], ["yes", "no"])
        {'last': 0.5, 'pocket': 0.5, 'average': 0.5, 'voted': 0.5}
        """
        points, class_indices = self._encode_test_set(X, y)
        return {
            keep: float((self._predict_class_indices(points, keep) != class_indices).mean()) for keep in _KEEP_OPTIONS
        }

    def errors_by_pass(self, X: Any = None, y: ArrayLike | None = None) -> TraceTable:
        """Return the error rate of `predict` after each pass, on the training rows and on any `X` and `y`.

        A run without full passes has a line for each update. A cycle is listed as in `table`.
        """
        trace = self.tabulated_run._trace
        steps = trace.get_pass_end_steps()
        columns: dict[str, Any] = {"pass": range(len(steps))} if self.pick in FULL_PASS_STRATEGIES else {}
        columns["updates"] = steps.tolist()
        if self.rule == "delta":
            columns["squared error"] = list(map(Fraction, self.squared_errors_at(steps)))
        datasets = {"training error": (expand_polynomial_features(self.X_exact, self.degree), self.class_indices)}
        if X is not None or y is not None:
            datasets["test error"] = self._encode_test_set(X, y)
        for column_name, (features, class_indices) in datasets.items():
            problem = trace.problem.make_prediction_problem(features)
            weight_blocks = trace.iter_weight_blocks_for_steps(steps)
            error_counts = scores.count_prediction_errors(problem, class_indices, weight_blocks)
            columns[column_name] = [Fraction(error_count, len(class_indices)) for error_count in error_counts]
        return TraceTable(tuple(columns), lambda: zip(*columns.values(), strict=True), len(steps), DISPLAY_DIGIT_COUNT)

    def table(self, weights_before: bool = False) -> TraceTable:
        """Return a table with a line for every visit. Without an explicit limit, a cycle is listed once."""
        builder = VisitTableBuilder(
            trace=self.tabulated_run._trace,
            X=self.X_exact,
            class_indices=self.class_indices,
            feature_names=self.names,
            classes=self.classes,
            rate=to_fraction(self.rate),
            degree=self.degree,
            includes_previous_weights=weights_before,
        )
        return builder.build()

    def get_kept_units(self, keep: str) -> list[Unit]:
        """Return the "last", "pocket" or "average" weights, in the form of `units`."""
        check_choice_option("keep", keep, "last", "pocket", "average")
        if keep != "average":
            return self.units_at(self.pocket_step if keep == "pocket" else -1)
        mean_weights = scores.average_weights(self._trace.iter_voted_weight_blocks(), is_exact=self.exact)
        return self._create_units(mean_weights, is_rounded=True)

    def sample_steps(self, count: int) -> Int64Array:
        """Return at most `count` steps: all of them, or the first quarter and an evenly spaced remainder."""
        if self.updates < count:
            return np.arange(self.updates + 1)
        prefix_length = count // 4
        spaced_steps = np.linspace(self.updates, prefix_length, count - prefix_length).astype(np.int64)
        return np.concatenate([np.arange(prefix_length), spaced_steps[::-1]])

    def weights_at(self, steps: ArrayLike) -> Floats:
        """Return `weights[steps]` without computing the other steps."""
        weights: Floats = self._trace.get_weights(steps).astype(float, copy=False)
        scale = self._trace.problem.weight_scale
        if len(self.classes) == 2:
            weights = weights[:, 0]
        if max(scale.numerator, scale.denominator) >= EXACT_INTEGER_LIMIT:
            return weights * float(scale)
        # A single division of integers is correctly rounded, so the result prints as the exact decimal.
        weights *= scale.numerator
        weights /= scale.denominator
        return weights

    def unit_at(self, step: int) -> Unit:
        """Return the unit of a binary run after `step` updates."""
        self._require_binary("units_at")
        return self.units_at(step)[0]

    def units_at(self, step: int) -> list[Unit]:
        """Return `units` after `step` updates."""
        return self.get_units_for_steps([step])[0]

    def get_units_for_steps(self, steps: ArrayLike) -> list[list[Unit]]:
        """Return `units_at` for each of `steps`, in one replay."""
        return [
            self._create_units(weights, is_rounded=self.rule == "delta") for weights in self._trace.get_weights(steps)
        ]

    def errors_at(self, steps: ArrayLike) -> Int64Array:
        """Return `errors[steps]` without computing the other steps."""
        return self.compute_errors_and_energy(steps)[0]

    def compute_errors_and_energy(self, steps: ArrayLike) -> tuple[Int64Array, Int64Array]:
        """Return `errors[steps]` and `energy[steps]`."""
        return scores.compute_learning_curves(self._trace.problem, self._trace.iter_weight_blocks_for_steps(steps))

    def squared_errors_at(self, steps: ArrayLike) -> Floats:
        """Return the delta rule's loss, Σ (y − score)² over all rows with y = ±1, at each of `steps`."""
        features = as_floats(expand_polynomial_features(self.X, self.degree))
        residuals = (self.signs - weights[0] - features @ weights[1:] for weights in self.weights_at(steps))
        return np.array([residual @ residual for residual in residuals])

    def wrong_rows(self, step: int) -> Int64Array:
        """Return the indices of the misclassified rows after `step` updates."""
        return np.flatnonzero(scores.mask_misclassified(self._trace.problem, self._trace.get_weights(step)))

    def find_competing_class(self, step: int) -> int:
        """Return the index of the class from whose weights update `step` subtracted its row."""
        if self.pick == "all" or not 1 <= step <= self.updates:
            raise IndexError(f"Step {step} is not an update on one row.")
        row_index = int(self.rows[step - 1])
        if len(self.classes) == 2:
            return 1 - int(self.class_indices[row_index])
        problem = self._trace.problem
        weights = self._trace.get_weights(step - 1)[0]
        with np.errstate(over="ignore"):
            norm = compute_l1_norm(weights, problem.margin_config)
            return find_top_class(
                problem.Z, row_index, weights, problem.margin_config, norm, self.class_indices[row_index]
            )

    @cached_property
    def _learning_curves(self) -> tuple[Int64Array, Int64Array]:
        return scores.compute_learning_curves(self._trace.problem, self._trace.iter_weight_blocks())

    def _create_units(self, scaled_weights: NDArray[Any], *, is_rounded: bool) -> list[Unit]:
        """Convert one step's weights to units. With `is_rounded`, they print in rounded form."""
        unit_class = RoundedUnit if is_rounded else Unit
        return [
            unit_class(list(map(self._unscale_weight, weights)), self._unscale_weight(bias), self.terms)
            for bias, *weights in scaled_weights.tolist()
        ]

    def _unscale_weight(self, scaled_weight: RealNumber) -> RealNumber:
        """Return the weight in the caller's units: a Fraction if it is an integer or a float would round it."""
        weight = Fraction(scaled_weight) * self._trace.problem.weight_scale
        is_too_long = self.rule == "delta" and weight.denominator >= EXACT_INTEGER_LIMIT
        if not self.exact or is_too_long:
            return float(weight)
        return weight if weight.denominator == 1 or not is_exact_as_float(weight) else float(weight)

    def _encode_test_set(self, X: Any, y: ArrayLike | None) -> tuple[NDArray[Any], Int32Array]:
        """Return the expanded features of `X` and the class indices of `y`."""
        if X is None or y is None or not len(points := as_points(X, self.names)[0]):
            raise DataError("Give at least one test row as X, and their labels as y.")
        _, class_indices = encode_ordered_labels(y, len(points), classes=self.classes)
        return expand_polynomial_features(points, self.degree), class_indices

    def _predict_class_indices(self, features: NDArray[Any], keep: str) -> Int64Array:
        problem = self._trace.problem
        if keep == "voted":
            voted_blocks = self._trace.iter_voted_weight_blocks()
            return scores.predict_by_vote(problem.make_prediction_problem(features), voted_blocks)
        return scores.predict_from_units(self.get_kept_units(keep), features, problem.margin_config.tie_sign)

    def _unwrap_if_binary(self, units: list[Unit]) -> Unit | list[Unit]:
        return units[0] if len(self.classes) == 2 else units

    def _require_binary(self, alternative_name: str) -> None:
        if len(self.classes) > 2:
            raise DataError(f"This run has {len(self.classes):,} classes. Use {alternative_name}.")

    def __repr__(self) -> str:
        return f"<Run: {self.stop_description}>"


__test__ = {"Run": Run}  # doctest skips a class whose `__module__` is another module.
