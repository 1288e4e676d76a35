"""An integer risk score (points card), as a scikit-learn estimator on a numeric matrix."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
from sklearn.utils import Tags

from rosenblatt.core.arrays import Integers
from rosenblatt.core.input_checks import check_finite, translate_memory_error
from rosenblatt.core.pickling import State
from rosenblatt.errors import DataError
from rosenblatt.estimators.conditions import BaseAdditiveClassifier, NamedThresholdCondition
from rosenblatt.estimators.matrix_model_state import deserialize_matrix_model, serialize_matrix_model
from rosenblatt.estimators.validation import EstimatorInput, is_dask_collection
from rosenblatt.gam.additive_model import PointsScale
from rosenblatt.gam.card_items import extract_card_items
from rosenblatt.gam.matrix_model import ArrayAdditiveModel, fit_array_points_card
from rosenblatt.gam.points_card import check_item_count
from rosenblatt.logic.unit import Unit
from rosenblatt.perceptron.settings import ClassWeight


@dataclass(repr=False, eq=False)
class PointsPerceptron(BaseAdditiveClassifier):
    """A binary classifier on a few threshold conditions, each with an integer weight from −5 to 5.

    Parameters
    ----------
    items : int
        The maximum number of conditions, from 1 to 15. A condition with too little gain is omitted.
    monotone, class_weight
        As in `GatePerceptron`.

    Attributes
    ----------
    items_ : the conditions, each with a `feature`, a `threshold` and `above`. Their repr is readable.
    points_ : each item's integer weight.
    unit_ : a `Unit` on the items, which outputs 1 where the second class is predicted.
    offset_, factor_ : the log odds of the second class are `offset_ + factor_ * total`.

    Examples
    --------
    >>> X = [[age, smokes] for age in range(20, 80) for smokes in (0, 1)]
    >>> card = PointsPerceptron(items=2).fit(X, [age >= 50 and smokes for age, smokes in X])
    >>> card.items_, card.points_
    ([x1 ≥ 50, x2 ≥ 1], array([1, 1]))
    >>> print(card.unit_)
    (x1 ≥ 50) + (x2 ≥ 1) − 2 ≥ 0
    """

    __module__ = "rosenblatt"  # Pickles refer to the class by its public module.
    _public_class_name = "PointsPerceptron"
    _converted_attributes = ("_array_model", "items_", "unit_")

    items: int = 5
    _: KW_ONLY
    monotone: Mapping[str | int, str] | None = None
    class_weight: ClassWeight = None
    n_jobs = None

    def fit(self, X: EstimatorInput, y: EstimatorInput, sample_weight: EstimatorInput = None) -> Self:
        """Select the items and their points, and fit the mapping from total points to log odds."""
        check_item_count("items", self.items)
        if is_dask_collection(X):
            raise DataError("PointsPerceptron requires X in memory. For Dask, use rosenblatt.train.")
        self._clear_attributes("classes_")
        X, class_indices, classes, sample_weights, class_weights = self._validate_fit_arguments(X, y, sample_weight)
        if len(classes) > 2:
            raise DataError(
                "Only binary classification is supported. A points card is for two classes, and y "
                f"has {len(classes):,}. Merge classes, or use GatePerceptron."
            )
        check_finite(X)
        with translate_memory_error():
            self._array_model = fit_array_points_card(
                X, class_indices, class_weights, sample_weights, self.items, self._parse_monotone_constraints(2)
            )
        additive_model = self._array_model.additive_model
        names = self._get_feature_names()
        self.items_ = []
        items = extract_card_items(additive_model)
        for feature_index, bin_mask, _ in items:
            threshold = float(additive_model.bins[feature_index].edges[np.argmax(bin_mask != bin_mask[0]) - 1])
            column_index = int(self._array_model.binned_columns[feature_index])
            self.items_.append(NamedThresholdCondition(column_index, threshold, above=not bin_mask[0], names=names))
        assert additive_model.scale is not None
        self.offset_ = additive_model.scale.offset
        self.factor_ = additive_model.scale.factor
        self.points_ = np.array([item.points for item in items], int)
        self.unit_ = Unit(self.points_, -additive_model.find_points_cutoff(), map(repr, self.items_))
        self.classes_ = classes
        return self

    def points(self, X: EstimatorInput) -> Integers:
        """Return the total points of each row of `X`."""
        scores = self.decision_function(X)
        return PointsScale(self.offset_, self.factor_).to_points(scores)

    def _get_model(self) -> ArrayAdditiveModel:
        return self._array_model

    def _serialize_fit(self) -> State:
        if not hasattr(self, "unit_"):
            return {}
        return {
            "matrix_model": serialize_matrix_model(self._array_model),
            "items": [
                {"feature": item.feature, "threshold": item.threshold, "above": item.above, "names": item.names}
                for item in self.items_
            ],
            "unit": {"weights": self.unit_.weights, "bias": self.unit_.bias, "names": self.unit_.names},
        }

    def _restore_fit(self, fit_state: State) -> None:
        if "unit" not in fit_state:
            return
        self._array_model = deserialize_matrix_model(fit_state["matrix_model"])
        self.items_ = [
            NamedThresholdCondition(
                feature=item["feature"], threshold=item["threshold"], above=item["above"], names=item["names"]
            )
            for item in fit_state["items"]
        ]
        unit = fit_state["unit"]
        self.unit_ = Unit(weights=unit["weights"], bias=unit["bias"], names=unit["names"])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


__test__ = {"PointsPerceptron": PointsPerceptron}  # See perceptron.py.
