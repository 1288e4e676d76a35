"""Validated perceptron hyperparameters. This module imports neither Numba nor scikit-learn."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rosenblatt.core.arrays import Floats, Labels
from rosenblatt.errors import DataError, suggest_name
from rosenblatt.message_templates import OptionName
from rosenblatt.utils import resources
from rosenblatt.utils.text import quote_value
from rosenblatt.utils.validation import check_choice_option, check_integer_option, check_option, is_finite_number

MIN_DEFAULT_EPOCHS = 10
_MAX_DEFAULT_EPOCHS = 1000
_MIN_STEP_COUNT = 10_000  # Row visits over all epochs.


@dataclass(frozen=True)
class PerceptronConfig:
    """The training hyperparameters. Their defaults and validation are defined only here.

    `Perceptron` documents each field. `seed` is its `random_state`.
    """

    keep: str = "average"
    margin: float | None = None
    scale: bool = True
    multiclass: str = "joint"
    max_iter: int | None = None
    seed: int = 0
    n_jobs: int | None = None
    penalty: str | None = None
    alpha: float = 0.0001
    l1_ratio: float = 0.15
    fit_intercept: bool = True
    shuffle: bool = True
    eta0: float = 1.0
    tol: float | None = None
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 5
    verbose: int = 0

    def __post_init__(self) -> None:
        check_choice_option("keep", self.keep, "average", "last", "best")
        check_choice_option("multiclass", self.multiclass, "joint", "ovr")
        check_choice_option("penalty", self.penalty, None, "l2", "l1", "elasticnet")
        for option_name in ("scale", "fit_intercept", "shuffle", "early_stopping"):
            option_value = getattr(self, option_name)
            check_option(option_name, option_value, isinstance(option_value, bool | np.bool_), "True or False")
        for option_name in ("margin", "tol"):
            if (option_value := getattr(self, option_name)) is not None:
                check_option(
                    option_name, option_value, is_finite_number(option_value) and option_value >= 0, "a number >= 0"
                )
        if self.max_iter is not None:
            check_integer_option("max_iter", self.max_iter, minimum=1)
        check_integer_option("seed", self.seed, minimum=0)
        check_integer_option("n_iter_no_change", self.n_iter_no_change, minimum=1)
        check_integer_option("verbose", self.verbose, minimum=0)
        _check_n_jobs(self.n_jobs)
        check_option("alpha", self.alpha, is_finite_number(self.alpha) and self.alpha >= 0, "a number >= 0")
        check_option("eta0", self.eta0, is_finite_number(self.eta0) and self.eta0 > 0, "a number > 0")
        l1_ratio = self.l1_ratio
        validation_fraction = self.validation_fraction
        check_option("l1_ratio", l1_ratio, is_finite_number(l1_ratio) and 0 <= l1_ratio <= 1, "a number from 0 to 1")
        is_valid_fraction = is_finite_number(validation_fraction) and 0 < validation_fraction < 1
        check_option("validation_fraction", validation_fraction, is_valid_fraction, "a number > 0 and < 1")

    @property
    def is_log_loss(self) -> bool:
        """Whether the graded rule is used, which minimizes log loss and makes scores log odds."""
        return self.margin is None

    @property
    def is_penalized(self) -> bool:
        return bool(self.penalty and self.alpha)

    @property
    def effective_l1_ratio(self) -> float:
        """The fraction of the penalty that is L1."""
        return {None: 0, "l2": 0, "l1": 1}.get(self.penalty, self.l1_ratio)

    @property
    def requires_moments(self) -> bool:
        """Whether column means and variances are needed. Only the unscaled textbook rule needs none."""
        return bool(self.scale or self.margin != 0)

    @property
    def has_stopping_criterion(self) -> bool:
        return bool(self.tol is not None or self.early_stopping)

    def get_joint_mode(self, output_count: int) -> bool | None:
        """Return the `joint` argument of `train_epochs`, which is None for a single output."""
        return None if output_count == 1 else self.multiclass == "joint"

    def get_max_epochs(self, row_count: int) -> int:
        """Return the epoch limit for `row_count` rows. `choose_epoch_count` may lower it."""
        if self.max_iter is not None:
            return int(self.max_iter)
        if self.has_stopping_criterion:
            return _MAX_DEFAULT_EPOCHS
        # A small dataset needs more epochs to reach enough updates.
        return min(_MAX_DEFAULT_EPOCHS, max(MIN_DEFAULT_EPOCHS, math.ceil(_MIN_STEP_COUNT / row_count)))


@dataclass(frozen=True)
class KernelConfig:
    """The kernel and the maximum number of support vectors. `KernelPerceptron` documents each field."""

    name: str = "rbf"
    degree: int = 3
    gamma: float | str = "scale"
    coef0: float = 1.0
    max_stored: int | None = None

    def __post_init__(self) -> None:
        check_choice_option("kernel", self.name, "rbf", "poly", "linear")
        check_integer_option("degree", self.degree, minimum=1)
        if isinstance(self.gamma, str):
            is_valid_gamma = self.gamma in ("scale", "auto")
        else:
            is_valid_gamma = is_finite_number(self.gamma) and self.gamma > 0
        check_option("gamma", self.gamma, is_valid_gamma, "'scale', 'auto' or a number > 0")
        check_option("coef0", self.coef0, is_finite_number(self.coef0), "a number")
        if self.max_stored is not None:
            check_integer_option("max_stored", self.max_stored, minimum=2)


def count_outputs(n_classes: int) -> int:
    """Return the number of model outputs: 1 for two classes, and otherwise `n_classes`."""
    return n_classes if n_classes > 2 else 1


def count_threads(n_jobs: int | None) -> int:
    """Return the thread count for `n_jobs`: None means 1, -1 means one per CPU, and -2 means one fewer."""
    _check_n_jobs(n_jobs)
    if n_jobs is None or n_jobs == 1:
        return 1
    return min(int(n_jobs), _count_cpus_cached()) if n_jobs > 0 else max(1, _count_cpus_cached() + 1 + int(n_jobs))


_count_cpus_cached = cache(resources.count_cpus)  # The query takes longer than predicting one row.


def _check_n_jobs(n_jobs: object) -> None:
    if n_jobs is not None:
        check_option("n_jobs", n_jobs, isinstance(n_jobs, Integral) and n_jobs != 0, "a nonzero integer")


type ClassWeight = Mapping[Any, float] | str | None


def compute_class_weights(
    class_weight: ClassWeight, classes: Sequence[object] | Labels, class_counts: ArrayLike
) -> Floats:
    """Return each class's weight, given None, "balanced" or a dict. `class_counts` has each class's row count.

    >>> compute_class_weights("balanced", ["a", "b"], [1, 4]), compute_class_weights({"b": 3}, ["a", "b"], [1, 4])
    (array([2.5  , 0.625]), array([1., 3.]))
    """
    if class_weight is None:
        return np.ones(len(classes))
    if not isinstance(class_weight, Mapping):
        is_balanced = isinstance(class_weight, str) and class_weight == "balanced"
        check_option("class_weight", class_weight, is_balanced, "'balanced', or a weight for each class")
        row_counts = np.asarray(class_counts, np.float64)
        mean_row_count = row_counts.sum() / max(1, int(np.count_nonzero(row_counts)))
        weights: Floats = np.divide(mean_row_count, row_counts, out=np.ones(len(row_counts)), where=row_counts > 0)
        return weights

    option_name = OptionName("class_weight")
    labels = classes.tolist() if isinstance(classes, np.ndarray) else list(classes)
    # A fold may lack a class, so an unknown key is an error only if some class has no weight.
    unweighted_labels = [label for label in labels if label not in class_weight]
    for label, weight in class_weight.items():
        if unweighted_labels and label not in labels:
            hint = suggest_name(str(label), map(str, unweighted_labels))
            raise DataError(
                t"{option_name} names {quote_value(label)}, which is not a class, and gives no weight to the "
                t"class {quote_value(unweighted_labels[0])}.{hint}"
            )
        if not (is_finite_number(weight) and weight >= 0):
            raise DataError(
                t"{option_name} is {weight} for {quote_value(label)}. A weight must be finite and not negative."
            )
    return np.array([class_weight.get(label, 1) for label in labels], np.float64)
