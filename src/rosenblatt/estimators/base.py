"""The base class of the classifiers: input validation, prediction and training history."""

import math
import warnings
from collections.abc import Callable
from dataclasses import fields
from functools import update_wrapper
from numbers import Integral
from types import MethodType
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, check_random_state

from rosenblatt.core.arrays import Floats, Integers, Labels, Matrix
from rosenblatt.core.classifiers import (
    STOP_REASON_MAX_ITER,
    DecisionModel,
    TrainingHistory,
    compute_log_probabilities,
    predict_class_indices,
)
from rosenblatt.core.input_checks import check_finite, make_overflow_error
from rosenblatt.core.pickling import EstimatorPickleMixin
from rosenblatt.errors import DataError
from rosenblatt.estimators import validation
from rosenblatt.estimators.validation import EstimatorInput, is_dask_collection
from rosenblatt.perceptron.settings import PerceptronConfig, compute_class_weights, count_threads
from rosenblatt.utils.files import StrPath
from rosenblatt.utils.text import pluralize

_CONFIG_FIELD_NAMES = {field.name for field in fields(PerceptronConfig)}


class FitArguments(NamedTuple):
    """The validated arguments of `fit`."""

    X: Matrix
    class_indices: Integers
    classes: Labels
    sample_weights: Floats | None
    class_weights: Floats


class _ProbabilityMethod:
    """A method descriptor that is available only if scores are log odds. Unlike `available_if`, its error says why."""

    def __init__(self, method: Callable[[Any, EstimatorInput], Floats]) -> None:
        self.method = method
        update_wrapper(self, method)  # type: ignore[arg-type]

    def __get__(self, estimator: object, owner: type | None = None) -> Callable[..., Floats]:
        if (margin := getattr(estimator, "margin", None)) is not None:
            raise AttributeError(
                f"{self.method.__name__} needs scores that are log odds, and with margin={margin} "
                "they are not. Fit with margin=None, or wrap the estimator in scikit-learn's "
                "CalibratedClassifierCV."
            )
        return self.method if estimator is None else MethodType(self.method, estimator)


class BasePerceptron(EstimatorPickleMixin, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The base class of the classifiers. See each subclass for examples."""

    classes_: Labels

    def _get_model(self) -> DecisionModel:
        raise NotImplementedError

    def _build_config(self) -> PerceptronConfig:
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        parameters = {name: value for name, value in vars(self).items() if name in _CONFIG_FIELD_NAMES}
        return PerceptronConfig(**parameters, seed=seed)

    def _validate_fit_arguments(
        self, X: EstimatorInput, y: EstimatorInput, sample_weight: EstimatorInput
    ) -> FitArguments:
        X = validation.validate_features(self, X, reset=True)
        classes, class_indices = validation.encode_target(y, X.shape[0])
        validation.check_class_count(classes)
        sample_weights = validation.validate_sample_weight(sample_weight, X.shape[0])
        if sample_weights is not None and not sample_weights.any():
            raise DataError("Every sample_weight is zero. Give some rows a weight above zero.")
        class_counts = () if self.class_weight is None else np.bincount(class_indices)
        class_weights = compute_class_weights(self.class_weight, classes, class_counts)
        return FitArguments(X, class_indices, classes, sample_weights, class_weights)

    def _clear_attributes(self, *names: str) -> None:
        """Delete the attributes `names` that are set, so that a failed fit leaves no stale result."""
        for name in names:
            self.__dict__.pop(name, None)

    def _store_history(self, history: TrainingHistory) -> None:
        self.updates_ = history.updates
        self.mistakes_ = history.mistakes
        self.stop_reason_ = history.stop_reason
        self.converged_ = history.converged
        self.n_iter_ = len(history.updates)

    def _warn_if_not_converged(self, config: PerceptronConfig) -> None:
        """Warn if `max_iter` ended a fit that has another stopping criterion."""
        is_textbook_rule = config.keep == "last" and config.margin == 0
        if self.stop_reason_ != STOP_REASON_MAX_ITER or self.converged_:
            return
        if is_textbook_rule or config.has_stopping_criterion:
            warnings.warn(
                f"Training was stopped after {pluralize(self.n_iter_, 'pass', 'passes')} with rows "
                "still misclassified. Increase max_iter or, as the classes may overlap, use the default "
                "settings, which do not need to converge.",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _compute_scores(self, X: EstimatorInput) -> Floats:
        if "classes_" not in vars(self):
            check_is_fitted(self)
        X = validation.validate_features(self, X, reset=False)
        with np.errstate(all="ignore"):
            scores = self._get_model().compute_scores(X, count_threads(self.n_jobs))
            # NaN or infinity in a row propagates to its scores, which saves a pass over X.
            is_finite = math.isfinite(np.vdot(scores, scores)) or np.isfinite(scores).all()
        if not is_finite:
            check_finite(X)
            raise make_overflow_error()
        return scores

    def decision_function(self, X: EstimatorInput) -> Floats:
        """Return scores of shape (n_samples, n_classes), or (n_samples,) for two classes, positive for the second.

        >>> from rosenblatt import Perceptron
        >>> Perceptron.classic().fit([[-1], [1]], ["no", "yes"]).decision_function([[3]])
        array([6.])
        """
        if is_dask_collection(X):
            return self._apply_lazily("decision_function", X)  # type: ignore[no-any-return]
        scores = self._compute_scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: EstimatorInput) -> Labels:
        """Return the predicted class of each row of `X`.

        >>> from rosenblatt import Perceptron
        >>> Perceptron().fit([[-1], [1]], ["no", "yes"]).predict([[3]])
        array(['yes'], dtype='<U3')
        """
        if is_dask_collection(X):
            return self._apply_lazily("predict", X)  # type: ignore[no-any-return]
        class_indices = predict_class_indices(self._compute_scores(X))
        # Clipping handles a `partial_fit` stream that has seen only one class.
        return self.classes_.take(class_indices, mode="clip")

    @_ProbabilityMethod
    def predict_log_proba(self, X: EstimatorInput) -> Floats:
        """Return the logarithm of `predict_proba(X)`."""
        if is_dask_collection(X):
            return self._apply_lazily("predict_log_proba", X)  # type: ignore[no-any-return]
        scores = self._compute_scores(X)
        if len(self.classes_) == 1:
            return np.zeros_like(scores)
        if scores.shape[1] > 1 and getattr(self, "multiclass", None) == "ovr":
            scores = -np.logaddexp(0, -scores)  # Each output is an independent binary classifier.
        return compute_log_probabilities(scores)

    @_ProbabilityMethod
    def predict_proba(self, X: EstimatorInput) -> Floats:
        """Return class probabilities of shape (n_samples, n_classes), in the order of `classes_`.

        >>> from rosenblatt import Perceptron
        >>> X, y = [[0]] * 400 + [[1]] * 400, [0, 0, 0, 0, 1] * 80 + [0, 1] * 200
        >>> Perceptron().fit(X, y).predict_proba([[0], [1]]).round(1)
        array([[0.8, 0.2],
               [0.5, 0.5]])
        """
        probabilities: Floats = np.exp(self.predict_log_proba(X))
        return probabilities

    def score(self, X: EstimatorInput, y: EstimatorInput, sample_weight: EstimatorInput = None) -> float:
        """Return the accuracy of the predictions for `X` against the labels `y`.

        >>> from rosenblatt import Perceptron
        >>> Perceptron().fit([[-1], [1]], ["no", "yes"]).score([[3], [4]], ["yes", "no"])
        0.5
        """
        if is_dask_collection(X):
            from rosenblatt.estimators.dask_input import predict_with_aligned_columns

            predicted, y, sample_weight = predict_with_aligned_columns(self, X, y, sample_weight)
        else:
            predicted = self.predict(X)
            y, sample_weight = (
                column.compute() if is_dask_collection(column) else column for column in (y, sample_weight)
            )
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

    def to_onnx(self, path: StrPath) -> None:
        """Write an ONNX model to `path`. It outputs a prediction, scores and probabilities for each row of X."""
        from rosenblatt.estimators.onnx_export import export_estimator

        export_estimator(self, path)

    def _apply_lazily(self, method_name: str, X: EstimatorInput) -> EstimatorInput:
        from rosenblatt.estimators.dask_input import apply_lazily

        check_is_fitted(self)
        return apply_lazily(self, method_name, X)

    def __sklearn_is_fitted__(self) -> bool:
        return "classes_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
