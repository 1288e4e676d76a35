"""The kernel perceptron as a scikit-learn estimator."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rosenblatt.core.classifiers import KernelModel
from rosenblatt.core.pickling import State
from rosenblatt.estimators.base import BasePerceptron
from rosenblatt.estimators.validation import EstimatorInput
from rosenblatt.model.serialization.terms import StoredKernel
from rosenblatt.perceptron.kernel import fit_kernel
from rosenblatt.perceptron.settings import ClassWeight, KernelConfig, PerceptronConfig


@dataclass(kw_only=True, repr=False, eq=False)
class KernelPerceptron(BasePerceptron):
    """A perceptron with a nonlinear decision boundary. Rows that cause an update are stored as support vectors.

    Parameters
    ----------
    kernel : "rbf", "poly" or "linear"
        exp(-gamma |x - z|²), (gamma x·z + coef0) ** degree, or x·z.
    degree, gamma, coef0
        As in scikit-learn's `SVC`. `gamma` is a number, "scale" or "auto".
    max_stored : int or None
        The maximum number of support vectors. Beyond it, an update is projected onto the nearest one.
    keep, margin, scale, multiclass, max_iter, shuffle, class_weight, n_jobs, random_state, verbose
        As in `Perceptron`.

    Attributes
    ----------
    support_ : the row indices of the support vectors in the training X.
    dual_coef_, intercept_ : the weights, of shape (n_outputs, n_support_vectors), and the biases.
    classes_, n_iter_, updates_, mistakes_, stop_reason_, converged_ : as in `Perceptron`.

    Examples
    --------
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> KernelPerceptron().fit(X, [0, 1, 1, 0]).predict(X)
    array([0, 1, 1, 0])
    """

    __module__ = "rosenblatt"  # Pickles refer to the class by its public module.
    _public_class_name = "KernelPerceptron"
    _converted_attributes = ("_kernel_model",)

    kernel: str = KernelConfig.name
    degree: int = KernelConfig.degree
    gamma: float | str = KernelConfig.gamma
    coef0: float = KernelConfig.coef0
    max_stored: int | None = KernelConfig.max_stored
    keep: str = PerceptronConfig.keep
    margin: float | None = PerceptronConfig.margin
    scale: bool = PerceptronConfig.scale
    multiclass: str = PerceptronConfig.multiclass
    max_iter: int | None = PerceptronConfig.max_iter
    shuffle: bool = PerceptronConfig.shuffle
    class_weight: ClassWeight = None
    n_jobs: int | None = PerceptronConfig.n_jobs
    random_state: int | np.random.RandomState | None = PerceptronConfig.seed
    verbose: int = PerceptronConfig.verbose

    def fit(self, X: EstimatorInput, y: EstimatorInput, sample_weight: EstimatorInput = None) -> Self:
        """Fit the model to the rows `X` and labels `y`.

        >>> KernelPerceptron().fit([[1], [2], [3]], ["out", "in", "out"]).converged_
        True
        """
        config = self._build_config()
        kernel = KernelConfig(self.kernel, self.degree, self.gamma, self.coef0, self.max_stored)
        self._clear_attributes("classes_")
        X, class_indices, classes, sample_weights, class_weights = self._validate_fit_arguments(X, y, sample_weight)
        blocks = [(X, class_indices, sample_weights)]
        fit = fit_kernel(blocks, len(classes), config, kernel, class_weights=class_weights, calibrate=True)
        model = fit.model
        history = fit.history
        self._kernel_model = model
        self.classes_ = classes
        self.support_ = model.sources
        self.dual_coef_ = model.weights
        self.intercept_ = model.bias
        self._store_history(history)
        self._warn_if_not_converged(config)
        return self

    def _get_model(self) -> KernelModel:
        return self._kernel_model

    def _serialize_fit(self) -> State:
        if not hasattr(self, "_kernel_model"):
            return {}
        return {"kernel": StoredKernel.from_kernel(self._kernel_model).to_document()}

    def _restore_fit(self, fit_state: State) -> None:
        if "kernel" in fit_state:
            self._kernel_model = StoredKernel.from_document(fit_state["kernel"]).to_kernel()


__test__ = {"KernelPerceptron": KernelPerceptron}  # See perceptron.py.
