"""The generalized additive model of `train`, as a scikit-learn estimator on a numeric matrix."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from itertools import product
from typing import Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from rosenblatt.core.arrays import Floats, Integers, Matrix
from rosenblatt.core.classifiers import LinearModel, TrainingHistory
from rosenblatt.core.input_checks import check_finite, translate_memory_error
from rosenblatt.core.pickling import State
from rosenblatt.errors import DataError
from rosenblatt.estimators.conditions import BaseAdditiveClassifier, ThresholdCondition
from rosenblatt.estimators.matrix_model_state import deserialize_matrix_model, serialize_matrix_model
from rosenblatt.estimators.validation import EstimatorInput, is_dask_collection
from rosenblatt.gam.additive_model import BinnedTerm, FeatureBatch, TrainingData
from rosenblatt.gam.fitting import resolve_max_interactions
from rosenblatt.gam.linear_features import to_linear_model
from rosenblatt.gam.matrix_model import ArrayAdditiveModel, fit_array_model
from rosenblatt.gam.shrinkage import (
    compute_base_scores,
    estimate_linear_shrinkage,
    should_shrink_linear_model,
    shrink_linear_model,
)
from rosenblatt.logic.inputs import make_unique_name
from rosenblatt.logic.network import Network
from rosenblatt.logic.unit import Unit
from rosenblatt.perceptron.settings import ClassWeight, PerceptronConfig
from rosenblatt.utils.text import escape_control_characters


class Conjunction(tuple[ThresholdCondition, ...]):
    """A conjunction of conditions, whose repr uses the feature names."""

    text: str

    def __repr__(self) -> str:
        return self.text


@dataclass(repr=False, eq=False)
class GatePerceptron(BaseAdditiveClassifier):
    """A perceptron on learned gates: the bins of each feature, and conjunctions of threshold conditions.
    The score is a sum of one shape function per feature, a few pairwise interaction terms, and gates.

    Parameters
    ----------
    gates : int or None
        The maximum number of pairwise terms and gates. None allows 256. 0 gives the linear model of `Perceptron`,
        calibrated by cross-validation if there are fewer than 50 rows per feature.
    interactions : int or None
        The same limit, except that 0 keeps each feature's shape function.
    monotone : dict or None
        For two classes, "up" or "down" by feature name or 0-based index: the probability of the second class is
        non-decreasing or non-increasing in that feature.
    class_weight, n_jobs, random_state
        As in `Perceptron`. Only the linear model uses random numbers or threads.

    Attributes
    ----------
    gates_ : the gates, strongest first. Each is a tuple of conditions with a readable repr.
    gate_coef_, intercept_ : the weights, of shape (n_outputs, n_gates), and the biases.
    coef_ : the weights, of shape (n_outputs, n_features). Set only if the model is linear.
    feature_importances_ : each feature's fraction of the total effect on the predicted probabilities.
    network_ : for two classes, a `Network` that outputs 1 where the second class is predicted.
    classes_, converged_ : as in `Perceptron`.

    Examples
    --------
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> xor = GatePerceptron().fit(X, [0, 1, 1, 0])
    >>> xor.gates_
    [x1 ≥ 0.5 and x2 ≥ 0.5]
    >>> xor.predict(X), xor.network_(X)
    (array([0, 1, 1, 0]), array([0, 1, 1, 0]))
    """

    __module__ = "rosenblatt"  # Pickles refer to the class by its public module.
    _public_class_name = "GatePerceptron"
    _converted_attributes = ("_array_model",)

    gates: int | None = None
    _: KW_ONLY
    interactions: int | None = None
    monotone: Mapping[str | int, str] | None = None
    class_weight: ClassWeight = None
    n_jobs: int | None = PerceptronConfig.n_jobs
    random_state: int | np.random.RandomState | None = PerceptronConfig.seed

    def fit(self, X: EstimatorInput, y: EstimatorInput, sample_weight: EstimatorInput = None) -> Self:
        """Fit each feature's shape function, then add pairwise terms and gates that fit the residuals."""
        config = self._build_config()
        max_interactions = resolve_max_interactions(self.gates, self.interactions)
        if is_dask_collection(X):
            raise DataError("GatePerceptron requires X in memory. For Dask, use rosenblatt.train.")
        self._clear_attributes("classes_", "coef_")
        X, class_indices, classes, sample_weights, class_weights = self._validate_fit_arguments(X, y, sample_weight)
        check_finite(X)
        directions = self._parse_monotone_constraints(len(classes))
        if directions and self.gates == 0:
            raise DataError("monotone requires binned features, which gates=0 disables. Use interactions=0 instead.")
        with translate_memory_error():
            if self.gates == 0:
                initial_model, history = _fit_linear_model(X, class_indices, sample_weights, class_weights, config)
                self._array_model = ArrayAdditiveModel.from_linear_model(initial_model, X)
            else:
                self._array_model, history = fit_array_model(
                    X, class_indices, class_weights, sample_weights, max_interactions, directions
                )
        additive_model = self._array_model.additive_model
        if not additive_model.binned_terms:
            self.coef_ = self._array_model.extract_linear_model().weights
        linear_model = to_linear_model(additive_model)
        self.intercept_ = linear_model.bias
        first_rule_column = linear_model.weights.shape[1] - len(additive_model.rules)
        self.gate_coef_ = linear_model.weights[:, first_rule_column:].copy()
        self.feature_importances_ = self._array_model.compute_importances(X)
        self.classes_ = classes
        self._store_history(history)
        return self

    @property
    def gates_(self) -> list[Conjunction]:
        check_is_fitted(self)
        names = self._get_feature_names()
        gates = []
        for rule_term in self._array_model.additive_model.rules:
            gate = Conjunction(self._get_rule_conditions(rule_term))
            gate.text = escape_control_characters(" and ".join(condition.format(names) for condition in gate))
            gates.append(gate)
        return gates

    @property
    def network_(self) -> Network:
        check_is_fitted(self)
        names = self._get_feature_names()
        if len(self.classes_) > 2:
            raise AttributeError(
                f"network_ is for two classes, and this model has {len(self.classes_)}. Read its gates_ and gate_coef_."
            )
        linear_model = self._array_model.extract_linear_model()
        conjunction_weights: dict[tuple[ThresholdCondition, ...], float] = {(): linear_model.bias[0]}
        for term in self._array_model.additive_model.binned_terms:
            for conditions, weight in self._expand_term(term):
                conjunction_weights[conditions] = conjunction_weights.get(conditions, 0) + weight
        return _build_network(names, linear_model.weights[0], conjunction_weights)

    def _get_model(self) -> ArrayAdditiveModel | LinearModel:
        return LinearModel(self.coef_, self.intercept_) if hasattr(self, "coef_") else self._array_model

    def _serialize_fit(self) -> State:
        return {"matrix_model": serialize_matrix_model(self._array_model)} if hasattr(self, "_array_model") else {}

    def _restore_fit(self, fit_state: State) -> None:
        if "matrix_model" in fit_state:
            self._array_model = deserialize_matrix_model(fit_state["matrix_model"])

    def _find_axis_thresholds(self, feature_index: int, bin_to_grid: Integers) -> list[tuple[ThresholdCondition, int]]:
        """Return the thresholds at which `bin_to_grid` changes, each with the grid index that starts there."""
        edges = self._array_model.additive_model.bins[feature_index].edges
        column_index = int(self._array_model.binned_columns[feature_index])
        edge_indices = np.flatnonzero(np.diff(bin_to_grid[: len(edges) + 1])).tolist()
        return [
            (ThresholdCondition(column_index, float(edges[index]), True), int(bin_to_grid[index + 1]))
            for index in edge_indices
        ]

    def _get_rule_conditions(self, rule_term: BinnedTerm) -> list[ThresholdCondition]:
        conditions = []
        for feature_index, bin_to_grid in zip(rule_term.feature_indices, rule_term.bin_to_grid, strict=True):
            condition, grid_index = self._find_axis_thresholds(feature_index, bin_to_grid)[0]
            conditions.append(ThresholdCondition(condition.feature, condition.threshold, above=grid_index == 1))
        return conditions

    def _expand_term(self, term: BinnedTerm) -> list[tuple[tuple[ThresholdCondition, ...], float]]:
        """Return `term` as (conjunction, weight) pairs. A grid's weights are its differences along every axis."""
        if term.is_rule:
            conditions = self._get_rule_conditions(term)
            conjunction_weights, condition_weights, constants = term.extract_rule_coefficients()
            single_conditions = [
                ((condition,), weight) for condition, weight in zip(conditions, condition_weights[:, 0], strict=True)
            ]
            return [(tuple(conditions), conjunction_weights[0]), *single_conditions, ((), constants[0])]
        axis_conditions = []
        differences = term.coefficients[..., 0]
        for axis, (feature_index, bin_to_grid) in enumerate(zip(term.feature_indices, term.bin_to_grid, strict=True)):
            thresholds = self._find_axis_thresholds(feature_index, bin_to_grid)
            axis_conditions.append([(), *((condition,) for condition, _ in thresholds)])
            grid_indices = [bin_to_grid[0], *(grid_index for _, grid_index in thresholds)]
            differences = np.diff(differences.take(grid_indices, axis), axis=axis, prepend=0)
        conjunctions = (sum(combination, ()) for combination in product(*axis_conditions))
        return list(zip(conjunctions, differences.ravel(), strict=True))


def _fit_linear_model(
    X: Matrix, class_indices: Integers, sample_weights: Floats | None, class_weights: Floats, config: PerceptronConfig
) -> tuple[LinearModel, TrainingHistory]:
    """Fit the linear model of `Perceptron`, and shrink it toward the base rate if there are few rows per feature."""
    from rosenblatt.perceptron.linear import fit_linear

    fit_blocks = partial(fit_linear, n_classes=len(class_weights), config=config)
    fit = fit_blocks([(X, class_indices, sample_weights)], class_weights=class_weights)
    is_dense = isinstance(X, np.ndarray)
    features = FeatureBatch(len(class_indices), list(X.T)) if is_dense else FeatureBatch(len(class_indices), [], [X])
    data = TrainingData(
        features,
        class_indices,
        len(class_weights),
        class_weights[class_indices] * (1 if sample_weights is None else sample_weights),
    )
    if not should_shrink_linear_model(fit.model, data):
        return fit.model, fit.history

    def build_matrix(subset: FeatureBatch) -> Matrix:
        return np.column_stack(subset.columns) if is_dense else subset.sparse_matrices[0]

    factor = estimate_linear_shrinkage(
        fit.model, data.select_rows(data.effective_weights > 0), fit_blocks, build_matrix
    )
    return shrink_linear_model(fit.model, compute_base_scores(data), factor), fit.history


def _build_network(
    names: Sequence[str], linear_weights: Floats, conjunction_weights: dict[tuple[ThresholdCondition, ...], float]
) -> Network:
    """Return a network with a unit per threshold, a unit per conjunction, and an output unit."""
    units: dict[str, tuple[Unit, list[str]]] = {}
    output_weights = dict(zip(names, linear_weights.tolist(), strict=True))
    bias = conjunction_weights.pop(())

    def add_threshold_unit(condition: ThresholdCondition) -> str:
        description = ThresholdCondition(condition.feature, condition.threshold, above=True).format(names)
        name = make_unique_name(description, names)
        units[name] = Unit([1], bias=-condition.threshold), [names[condition.feature]]
        return name

    gate_count = 0
    for conditions, weight in conjunction_weights.items():
        if abs(weight) < 1e-12:
            continue
        signs = [1 if condition.above else -1 for condition in conditions]
        input_names = [add_threshold_unit(condition) for condition in conditions]
        if len(conditions) == 1:
            [name] = input_names
            output_weights[name] = output_weights.get(name, 0) + weight * signs[0]
            if not conditions[0].above:
                bias += weight
        else:
            gate_count += 1
            name = make_unique_name(f"gate {gate_count}", names)
            units[name] = Unit(signs, bias=0.5 - signs.count(1)), input_names
            output_weights[name] = weight
    # A unit outputs 1 at a score of exactly 0, where the estimator predicts the first class.
    output_unit = Unit(list(output_weights.values()), bias or -1e-300)
    units[make_unique_name("output", names)] = output_unit, list(output_weights)
    return Network(names, units)


__test__ = {"GatePerceptron": GatePerceptron}  # See perceptron.py.
