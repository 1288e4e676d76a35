"""The perceptron learning algorithm (PLA). In its simplest form:

>>> def fit_naive(X, y):                             # y is ±1, and each x begins with a 1
...     w = np.zeros(X.shape[1])
...     while any(y * (X @ w) <= 0):
...         for x, label in zip(X, y):
...             if label * (x @ w) <= 0:             # the row is misclassified,
...                 w = w + label * x                # so update the weights
...     return w

`pla` gives the same weights, in exact arithmetic, with configurable conventions and a trace of every step.
The loop is in `loops.py`, and `driver.py` runs it.

>>> X, y = np.array([[1, 3, 3], [1, 4, 3], [1, 1, 1]]), np.array([1, 1, -1])
>>> fit_naive(X, y), pla(X[:, 1:], y).weights[-1]
(array([-3.,  1.,  1.]), array([-3.,  1.,  1.]))
"""

import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rosenblatt.core.arrays import Floats
from rosenblatt.errors import DataError, DataWarning
from rosenblatt.logic.decimals import RealNumber, as_finite_number, as_floats
from rosenblatt.logic.inputs import as_numeric_array, as_points, get_column_names, make_default_names, validate_names
from rosenblatt.logic.labels import encode_labels_with_implied_class
from rosenblatt.logic.unit import Unit
from rosenblatt.message_templates import Message, OptionReference
from rosenblatt.textbook import polynomial
from rosenblatt.textbook.delta import run_delta_rule
from rosenblatt.textbook.driver import run_pla
from rosenblatt.textbook.history import FULL_PASS_STRATEGIES, PlaTrace
from rosenblatt.textbook.loops import SELECTION_STRATEGIES
from rosenblatt.textbook.problem import build_problem
from rosenblatt.textbook.run import Run
from rosenblatt.textbook.ties import TIE_SIGNS
from rosenblatt.utils.text import pluralize, quote_value
from rosenblatt.utils.validation import check_choice_option, check_integer_option, check_option, is_finite_number

InitialWeights = Unit | Sequence[Unit] | ArrayLike | Literal["random"] | None

DEFAULT_MAX_UPDATES = 100_000
MAX_CLASS_COUNT = 2_000
MAX_DEGREE = 10


def pla(
    X: Any,
    y: ArrayLike,
    start: InitialWeights = None,
    rate: RealNumber = 1,
    pick: str = "cycle",
    ties: str = "mistake",
    max_updates: int | None = None,
    seed: int = 0,
    *,
    rule: str = "perceptron",
    degree: int | None = None,
    learn_bias: bool = True,
    theta: RealNumber = 0,
    max_passes: int | None = None,
    positive: object = None,
    classes: Iterable[object] | None = None,
    names: Iterable[str] | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Run:
    """Run the perceptron learning algorithm: while a row is misclassified, w ← w + rate·y·x.

    Arithmetic on short decimals is exact. With three or more classes, each class has a unit. A misclassified row is
    added to the unit of its true class, and subtracted from that of the first highest-scoring other class.

    Args:
        X: The rows, of shape (n_rows, n_features).
        y: The labels. Of two, the positive one is the higher sign or number, or the string that sorts last.
        start: The initial weights: a Unit, or a list of the bias and the weights; for three or more classes, a list
            of those. "random" samples them, and None means zero.
        rate: The learning rate.
        pick: The selection strategy for misclassified rows: "cycle" (in row order), "shuffle" (in a new order on each
            pass), "first", "random", "worst" (the minimum y·score), or "all" (their sum, as a batch update).
        ties: Whether a score of 0 is a "mistake" for either class, positive ("step"), or "negative".
        max_updates, max_passes: The stopping limits. With neither, the run stops after 100,000 updates.
        seed: The seed of the random initial weights and row order.
        rule: With "delta", every row adds rate·(y − score)·x, and pick="all" sums those over a pass.
        degree: Use the kernel (1 + x·x′) to this power, with zero initial weights and no separate bias.
        learn_bias: If False, the bias keeps its initial value: zero, or a fixed threshold.
        theta: The required margin (dead zone): a row is misclassified until y·score exceeds it.
        positive: The positive label.
        classes: All the labels in order, including any that are absent from `y`.
        names: The feature names.
        progress: Called periodically with the update count and its limit.

    >>> run = pla([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1])
    >>> run.converged, run.updates
    (True, 18)
    >>> print(run.unit)
    3·x1 + 2·x2 − 4 ≥ 0
    """
    check_choice_option("pick", pick, *SELECTION_STRATEGIES)
    check_choice_option("rule", rule, "perceptron", "delta")
    check_choice_option("ties", ties, *TIE_SIGNS)
    check_option("learn_bias", learn_bias, learn_bias in (True, False), "True or False")
    check_integer_option("seed", seed, 0)
    rate = as_finite_number(rate, "The rate")
    theta = as_finite_number(theta, "theta")
    check_option("rate", rate, 1e-30 <= rate <= 1e30, "from 1e-30 to 1e30")
    check_option("theta", theta, theta >= 0, "0 or more")
    max_updates = _validate_limit("max_updates", max_updates, minimum=0)
    max_passes = _validate_limit("max_passes", max_passes, minimum=1)
    if max_passes and pick not in FULL_PASS_STRATEGIES:
        raise DataError(
            t"{OptionReference('pick', pick)} makes no passes to limit. Use {OptionReference('max_updates')} instead."
        )
    points, feature_names = _validate_points(X, names, start)
    class_labels, class_indices = encode_labels_with_implied_class(y, len(points), positive, classes)
    if len(class_labels) > MAX_CLASS_COUNT:
        raise DataError(f"y has {len(class_labels):,} classes, and the limit is {MAX_CLASS_COUNT:,}.")
    float_points = as_floats(points).copy()
    if rule == "delta":
        _check_delta_rule_options(len(class_labels), pick, theta, degree)
    if degree is not None:
        _check_kernel_options(degree, start, learn_bias=learn_bias)

    features = polynomial.expand_polynomial_features(points, degree)
    if degree:
        rate_factors = polynomial.compute_multinomial_coefficients(len(feature_names), degree)
    else:
        rate_factors = [1] * len(feature_names)
    rng = np.random.default_rng(seed)
    problem = build_problem(
        features,
        class_indices,
        _create_initial_weights(start, len(class_labels), len(rate_factors), learn_bias=learn_bias, rng=rng),
        rate=rate,
        rate_factors=[int(learn_bias), *rate_factors],
        theta=theta,
        ties=ties,
        rows_per_update=len(points) if pick == "all" else 1,
    )
    if learn_bias and not degree:
        _warn_of_constant_feature(float_points, feature_names)

    update_limits = [] if max_updates is None else [max_updates]
    if max_passes:
        update_limits.append(max_passes if pick == "all" else max_passes * len(points))
    update_limit = min(update_limits, default=DEFAULT_MAX_UPDATES)
    trace: PlaTrace
    if rule == "delta":
        trace = run_delta_rule(
            problem,
            pick,
            rate=rate,
            max_updates=update_limit,
            max_passes=max_passes,
            seed=seed,
            stop_on_convergence=not update_limits,
        )
    else:
        trace = run_pla(
            problem, pick, max_updates=update_limit, max_passes=max_passes, seed=seed, rng=rng, progress=progress
        )
    return Run(
        X=float_points,
        X_exact=float_points if points.dtype.kind == "f" else points.copy(),
        class_indices=class_indices,
        classes=class_labels,
        names=feature_names,
        rule=rule,
        rate=rate,
        pick=pick,
        ties=ties,
        theta=theta,
        learn_bias=bool(learn_bias),
        max_updates=max_updates,
        max_passes=max_passes,
        seed=int(seed),
        degree=degree,
        has_random_start=isinstance(start, str),
        _trace=trace,
    )


def _check_delta_rule_options(class_count: int, pick: str, theta: RealNumber, degree: int | None) -> None:
    if class_count > 2:
        raise DataError(f"The delta rule takes two classes, got {class_count:,}. Select two.")
    check_option("pick", pick, pick in FULL_PASS_STRATEGIES, "cycle, shuffle or all under the delta rule")
    check_option("theta", theta, not theta, "0 under the delta rule")
    check_option("degree", degree, degree is None, "omitted under the delta rule")


def _check_kernel_options(degree: int, start: InitialWeights, *, learn_bias: bool) -> None:
    check_integer_option("degree", degree, 1)
    check_option("degree", degree, degree <= MAX_DEGREE, f"at most {MAX_DEGREE}")
    if start is not None or not learn_bias:
        option = OptionReference("start") if learn_bias else OptionReference("learn_bias", False)
        raise DataError(
            t"A kernel run starts from counts of 0, and the 1 in its kernel is its only bias. Omit {option}."
        )


def _validate_limit(option_name: str, limit: Any, *, minimum: int) -> int | None:
    if limit is None:
        return None
    if is_finite_number(limit) and limit % 1 == 0:  # Accept a float such as 1e6.
        limit = int(limit)
    check_integer_option(option_name, limit, minimum)
    return int(limit)


def _warn_of_constant_feature(X: Floats, feature_names: Sequence[str]) -> None:
    """Warn about the first feature that is 1 in every row, or −1 in every row, and so duplicates the bias."""
    if len(X) == 1:
        return
    is_candidate = (abs(X[0]) == 1) & (X[0] == X[:64]).all(axis=0)
    for column_index in np.flatnonzero(is_candidate).tolist():
        if (X[:, column_index] == X[0, column_index]).all():
            warnings.warn(
                DataWarning(
                    t"The input {quote_value(feature_names[column_index])} is {X[0, column_index]:g} in every row, "
                    t"so its weight is a second bias. To make it the only one, use "
                    t"{OptionReference('learn_bias', False)}."
                ),
                stacklevel=3,
            )
            return


def _validate_points(
    X: Any, names: Iterable[str] | None, start: InitialWeights
) -> tuple[NDArray[Any], tuple[str, ...]]:
    """Return `X` as an array, and its feature names. Named columns are matched by name to the inputs of `start`."""
    start_names = next((unit.names for unit in _get_start_units(start)), ())
    column_names = [name for name in get_column_names(X) if isinstance(name, str)]
    if set(start_names) & set(column_names):
        points, _ = as_points(X, start_names)
        column_names = list(start_names)
    else:
        points = as_numeric_array(X, "X")
    if points.ndim != 2 or not points.size:
        raise DataError(f"X has shape {points.shape}. Give a row for each point and a column for each input.")
    feature_count = points.shape[1]
    if names is None:
        default_names = start_names if len(start_names) == feature_count else make_default_names(feature_count)
        names = column_names or default_names
    feature_names = validate_names(names, "columns")
    if len(feature_names) != feature_count:
        raise DataError(f"X has {pluralize(feature_count, 'column')}. Give one name for each.")
    return points, feature_names


def _create_initial_weights(
    start: InitialWeights, class_count: int, feature_count: int, *, learn_bias: bool, rng: np.random.Generator
) -> list[list[RealNumber]]:
    """Return [bias, *weights] for each unit."""
    unit_count = 1 if class_count == 2 else class_count
    if start is None:
        return [[0] * (feature_count + 1)] * unit_count
    if isinstance(start, str):
        check_option("start", start, start == "random", '"random", a Unit, or a bias and weights')
        # Two decimal places keep the run exact, and easy to check by hand.
        random_rows = rng.uniform(-1, 1, (unit_count, feature_count + 1)).round(2).tolist()
        return [[bias if learn_bias else 0, *weights] for bias, *weights in random_rows]
    if units := _get_start_units(start):
        weight_rows = [[unit.bias, *_reorder_weights(unit, units[0].names)] for unit in units]
    else:
        start_array = np.atleast_2d(as_numeric_array(start, "The start"))
        check_option("start", start, start_array.ndim == 2, "a bias and weights, or a list of those")
        weight_rows = start_array.tolist()
        if not learn_bias:
            weight_rows = [
                [0, *weight_row] if len(weight_row) == feature_count else weight_row for weight_row in weight_rows
            ]
    if len(weight_rows) != unit_count:
        remedy: Message = "Give one, which both share." if unit_count == 1 else "Give one for each, in order."
        if len(weight_rows) > class_count:
            remedy = t"{remedy} Name any class that no row has in {OptionReference('classes')}."
        raise DataError(
            t"The start has {pluralize(len(weight_rows), 'unit')} and there are {class_count:,} classes. {remedy}"
        )
    for weight_row in weight_rows:
        if len(weight_row) != feature_count + 1:
            raise DataError(
                f"The start has a bias and {pluralize(max(len(weight_row) - 1, 0), 'weight')} but the data "
                f"has {pluralize(feature_count, 'column')}. Give a bias and one weight for each column."
            )
    return weight_rows


def _get_start_units(start: InitialWeights) -> list[Unit]:
    """Return `start` as a list of Units, or an empty list if it has another form."""
    start_entries = start if isinstance(start, list | tuple) else [start]
    units = [start_entry for start_entry in start_entries if isinstance(start_entry, Unit)]
    return units if len(units) == len(start_entries) else []


def _reorder_weights(unit: Unit, names: Sequence[str]) -> list[RealNumber]:
    """Return the weights of `unit`, in the order of `names` if it has exactly those inputs."""
    weights_by_name = dict(zip(unit.names, unit.weights.tolist(), strict=True))
    ordered_names = names if set(names) == set(weights_by_name) else unit.names
    return [weights_by_name[name] for name in ordered_names]
