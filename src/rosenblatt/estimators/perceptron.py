"""The linear perceptron as a scikit-learn estimator."""

from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from rosenblatt.core.arrays import Floats
from rosenblatt.core.classifiers import LinearModel, TrainingHistory
from rosenblatt.core.input_checks import check_finite
from rosenblatt.core.pickling import State
from rosenblatt.errors import DataError, import_extra
from rosenblatt.estimators import validation
from rosenblatt.estimators.base import BasePerceptron
from rosenblatt.estimators.validation import EstimatorInput, is_dask_collection
from rosenblatt.perceptron.linear import fit_linear
from rosenblatt.perceptron.online import OnlineLearner
from rosenblatt.perceptron.settings import ClassWeight, PerceptronConfig, count_outputs
from rosenblatt.perceptron.stream_state import (
    create_checkpoint,
    deserialize_stream,
    restore_from_checkpoint,
    serialize_stream,
)

_CLASSIC_PARAMETERS = {"keep": "last", "margin": 0, "scale": False, "multiclass": "ovr", "max_iter": 1000}
_MAX_PICKLED_STREAM_WEIGHT_COUNT = 2**14
_get_parameter_values = attrgetter("random_state", *vars(PerceptronConfig()).keys() - {"seed"})


@dataclass(kw_only=True, repr=False, eq=False)
class Perceptron(BasePerceptron):
    """A linear classifier trained by the perceptron rule, which needs no feature scaling.
    The update rule is in `perceptron/jit/update.py`.

    Parameters
    ----------
    keep : "average", "last" or "best"
        The weights to return: their mean over all steps, the final ones, or those with the lowest training error at
        the end of an epoch (the pocket algorithm).
    margin : float or None
        None scales each update by the probability of the wrong class, which minimizes log loss and makes scores log
        odds. With a number, a row causes a full update unless its class leads by more than `margin` times the rows'
        mean squared norm. 0 is the textbook rule.
    scale : bool
        Whether to standardize the features during training. `coef_` always applies to unscaled features.
    multiclass : "joint" or "ovr"
        Train all classes jointly, or one-vs-rest.
    max_iter : int or None
        The maximum number of epochs. None chooses it from the row count: 10 for 1,000 rows, more for fewer, and down
        to 2 for large datasets. With `tol` or `early_stopping` it is 1,000.
    tol : float or None
        Stop when the loss has not decreased by `tol` for `n_iter_no_change` epochs.
    early_stopping : bool
        Whether to hold out `validation_fraction` of the rows, and monitor their accuracy instead of the loss.
    n_jobs : int or None
        The thread count for prediction, and for "ovr" training on dense rows. It never changes the result.
    penalty, alpha, l1_ratio, fit_intercept, shuffle, verbose, eta0, random_state,
    validation_fraction, n_iter_no_change, class_weight, warm_start
        As in scikit-learn's `Perceptron`.

    Attributes
    ----------
    classes_ : the sorted class labels.
    coef_, intercept_ : the weights, of shape (n_outputs, n_features), and biases. Two classes have one output.
    n_iter_, updates_, mistakes_ : the epoch count, and the update and mistake counts of each epoch.
    stop_reason_ : why training stopped.
    converged_ : true only if every training row is classified correctly.

    Examples
    --------
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> nand = Perceptron().fit(X, [1, 1, 1, 0])
    >>> nand.predict(X), nand.converged_
    (array([1, 1, 1, 0]), True)
    """

    __module__ = "rosenblatt"  # Pickles refer to the class by its public module.
    _public_class_name = "Perceptron"
    _converted_attributes = ("_stream", "_checkpoint", "_applied_parameters")

    # scikit-learn reads the parameters from the signature. PerceptronConfig owns their defaults and validation.
    keep: str = PerceptronConfig.keep
    margin: float | None = PerceptronConfig.margin
    scale: bool = PerceptronConfig.scale
    multiclass: str = PerceptronConfig.multiclass
    penalty: str | None = PerceptronConfig.penalty
    alpha: float = PerceptronConfig.alpha
    l1_ratio: float = PerceptronConfig.l1_ratio
    fit_intercept: bool = PerceptronConfig.fit_intercept
    max_iter: int | None = PerceptronConfig.max_iter
    tol: float | None = PerceptronConfig.tol
    shuffle: bool = PerceptronConfig.shuffle
    verbose: int = PerceptronConfig.verbose
    eta0: float = PerceptronConfig.eta0
    n_jobs: int | None = PerceptronConfig.n_jobs
    random_state: int | np.random.RandomState | None = PerceptronConfig.seed
    early_stopping: bool = PerceptronConfig.early_stopping
    validation_fraction: float = PerceptronConfig.validation_fraction
    n_iter_no_change: int = PerceptronConfig.n_iter_no_change
    class_weight: ClassWeight = None
    warm_start: bool = False

    @classmethod
    def classic(cls, **params: Any) -> Self:
        """Return the textbook perceptron, which trains until an epoch has no update, or warns after 1,000 epochs.

        >>> model = Perceptron.classic(shuffle=False).fit([[1], [3]], [0, 1])
        >>> model.coef_, model.intercept_, model.stop_reason_
        (array([[2.]]), array([-4.]), 'a pass needed no update')
        """
        return cls(**{**_CLASSIC_PARAMETERS, **params})

    def fit(
        self,
        X: EstimatorInput,
        y: EstimatorInput,
        coef_init: ArrayLike | None = None,
        intercept_init: ArrayLike | None = None,
        sample_weight: EstimatorInput = None,
    ) -> Self:
        """Fit the model to `X` and `y`, which may be arrays, sparse matrices, data frames or Dask collections.

        >>> Perceptron().fit([[1], [2], [3]], [0, 0, 1], sample_weight=[1, 1, 2]).converged_
        True
        """
        config = self._build_config()
        previous_classes = self.classes_ if self.warm_start and self.__sklearn_is_fitted__() else None
        if previous_classes is not None:
            coef_init = self.coef_ if coef_init is None else coef_init
            intercept_init = self.intercept_ if intercept_init is None else intercept_init
        self._clear_attributes("classes_", "coef_", "intercept_", "_stream", "_checkpoint")
        if is_dask_collection(X):
            import_extra("distributed", "dask")
            from rosenblatt.estimators.dask_input import read_partitions
            from rosenblatt.perceptron.dask import fit_partitions as fit_blocks

            blocks, classes, class_weights = read_partitions(self, X, y, sample_weight)
        else:
            X, class_indices, classes, sample_weights, class_weights = self._validate_fit_arguments(X, y, sample_weight)
            blocks = [(X, class_indices, sample_weights)]
            fit_blocks = fit_linear
        if previous_classes is not None and not np.array_equal(previous_classes, classes):
            raise DataError("warm_start needs the same classes as the last fit. Use partial_fit to add one.")
        initial_model = validation.validate_initial_weights(
            coef_init, intercept_init, count_outputs(len(classes)), self.n_features_in_
        )
        fit = fit_blocks(blocks, len(classes), config, class_weights=class_weights, initial_model=initial_model)
        self.classes_ = classes
        self.coef_ = fit.model.weights
        self.intercept_ = fit.model.bias
        if fit.is_float32:  # This lets float32 rows be scored without conversion.
            self.coef_ = cast(Floats, self.coef_.astype(np.float32))
        self._store_history(fit.history)
        self._checkpoint = create_checkpoint(fit.scaler, step_count=fit.scaler.row_count * self.n_iter_)
        self._warn_if_not_converged(config)
        return self

    def partial_fit(
        self, X: EstimatorInput, y: EstimatorInput, classes: EstimatorInput = None, sample_weight: EstimatorInput = None
    ) -> Self:
        """Train one epoch on `X` and `y`. New classes may appear in any call, so `classes` is optional.

        >>> model = Perceptron().partial_fit([[0], [1]], ["a", "b"])
        >>> model.partial_fit([[2]], ["c"]).classes_
        array(['a', 'b', 'c'], dtype='<U1')
        """
        if is_dask_collection(X):
            raise DataError("partial_fit requires X in memory, got a Dask collection. Use fit instead.")
        # Validate everything first, since an error during training would corrupt the learned state.
        attributes = vars(self)
        is_first_call = "classes_" not in attributes or not ("_stream" in attributes or "_checkpoint" in attributes)
        if is_first_call:
            self._clear_attributes("classes_", "_stream", "_checkpoint")
        X = validation.validate_features(self, X, reset=is_first_call)
        check_finite(X)
        sample_weights = validation.validate_sample_weight(sample_weight, X.shape[0])
        known_classes = previous_classes = np.empty(0) if is_first_call else self.classes_
        if classes is not None:
            known_classes, _ = validation.encode_target_incrementally(classes, len(classes), known_classes)
        known_classes, class_indices = validation.encode_target_incrementally(y, X.shape[0], known_classes)
        are_classes_declared = classes is not None
        class_weights = validation.compute_online_class_weights(
            self.class_weight, known_classes, are_classes_declared=are_classes_declared
        )

        stream = self._open_stream(len(known_classes))
        if 0 < len(previous_classes) < len(known_classes):
            stream.expand_classes(np.searchsorted(known_classes, previous_classes), len(known_classes))
        self.classes_ = known_classes
        [[updates, mistakes, _]] = stream.train((X, class_indices, sample_weights), class_weights).tolist()
        # Earlier batches are not stored, so convergence is unknown.
        self._store_history(TrainingHistory([int(updates)], [int(mistakes)], "the batch was done", converged=False))
        return self

    def _open_stream(self, class_count: int) -> OnlineLearner:
        """Return the online learner, updated with the current parameters and any manually assigned weights."""
        attributes = vars(self)
        if "_stream" not in attributes:
            if "_checkpoint" in attributes:
                output_count = count_outputs(len(self.classes_))
                stream = restore_from_checkpoint(self._checkpoint, self._get_model(), output_count, self.n_features_in_)
            else:
                stream = OnlineLearner(self.n_features_in_, class_count, self._build_config())
            self._stream = stream
            self._applied_parameters: object = None  # The parameters at the last call.
        if "classes_" in attributes and ("coef_" in attributes or "intercept_" in attributes):
            self._stream.set_model(self._get_model())
        if self._applied_parameters != (parameters := _get_parameter_values(self)):
            self._stream.set_config(self._build_config())
            self._applied_parameters = parameters
        self._clear_attributes("coef_", "intercept_", "_checkpoint")
        return self._stream

    # Computing the average costs more than training on a row, so `partial_fit` defers it until first access.
    @cached_property
    def coef_(self) -> Floats:
        """The weights for unscaled features, of shape (n_outputs, n_features)."""
        return self._cache_stream_model().weights

    @cached_property
    def intercept_(self) -> Floats:
        """The biases, of shape (n_outputs,)."""
        return self._cache_stream_model().bias

    def _cache_stream_model(self) -> LinearModel:
        check_is_fitted(self)
        model = self._stream.get_model()
        self.__dict__.setdefault("coef_", model.weights)
        self.__dict__.setdefault("intercept_", model.bias)
        return model

    def _get_model(self) -> LinearModel:
        return LinearModel(self.coef_, self.intercept_)

    def _serialize_fit(self) -> State:
        if not hasattr(self, "_stream"):
            return {"checkpoint": self._checkpoint} if hasattr(self, "_checkpoint") else {}
        learner = self._stream.learner
        if learner.state.weights.size > _MAX_PICKLED_STREAM_WEIGHT_COUNT:
            # A stream is several times the size of its coefficients, so a large one is stored like a fit.
            self._cache_stream_model()  # Sets `coef_` and `intercept_`.
            return {"checkpoint": create_checkpoint(learner.scaler, step_count=learner.step_count)}
        return {
            "stream": serialize_stream(self._stream),
            "are_parameters_applied": self._applied_parameters == _get_parameter_values(self),
        }

    def _restore_fit(self, fit_state: State) -> None:
        if "checkpoint" in fit_state:
            self._checkpoint = fit_state["checkpoint"]
        if "stream" in fit_state:
            self._stream = deserialize_stream(fit_state["stream"])
            self._applied_parameters = _get_parameter_values(self) if fit_state["are_parameters_applied"] else None


__test__ = {"Perceptron": Perceptron}  # doctest skips a class whose __module__ is another module.
