"""Time `predict` and `partial_fit` against scikit-learn's, and two threads against one."""

import copy
import warnings
from functools import partial

import numpy as np
from common import DATASET_LOADERS, measure_seconds
from sklearn import linear_model
from threadpoolctl import threadpool_limits

from rosenblatt import Perceptron


def print_comparison(name, seconds, baseline_seconds):
    print(f"  {name:<44}{1e3 * seconds:10.3f} ms{1e3 * baseline_seconds:10.3f} ms{baseline_seconds / seconds:7.1f}×")


def compare_latencies(X, y):
    model = Perceptron(max_iter=1).fit(X, y)
    baseline = linear_model.Perceptron(max_iter=1, tol=None).fit(X, y)
    parallel_model = copy.deepcopy(model).set_params(n_jobs=2)
    assert np.array_equal(model.decision_function(X), parallel_model.decision_function(X))
    seconds, baseline_seconds, parallel_seconds = (
        measure_seconds(partial(estimator.predict, X), repeat_count=9)
        for estimator in (model, baseline, parallel_model)
    )
    print_comparison("predict", seconds, baseline_seconds)
    print_comparison("predict, two threads against one", parallel_seconds, seconds)

    def measure_single_row_predict(estimator):
        return measure_seconds(partial(estimator.predict, X[:1]), repeat_count=5, call_count=200)

    print_comparison("predict, one row", measure_single_row_predict(model), measure_single_row_predict(baseline))

    examples = [(X[i : i + 1], y[i : i + 1]) for i in range(200)]
    classic_model = Perceptron.classic(max_iter=1).fit(X, y)

    def measure_partial_fit(estimator):
        return measure_seconds(lambda: [estimator.partial_fit(*example) for example in examples]) / len(examples)

    print_comparison("partial_fit, one row, defaults", measure_partial_fit(model), measure_partial_fit(baseline))
    print_comparison("partial_fit, one row, classic", measure_partial_fit(classic_model), measure_partial_fit(baseline))


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Training was stopped")
    print("rosenblatt, scikit-learn, speedup")
    with threadpool_limits(1):
        for name, load_dataset in list(DATASET_LOADERS.items())[:4]:
            print(name, flush=True)
            compare_latencies(*load_dataset())
