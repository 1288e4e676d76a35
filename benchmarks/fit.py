"""Time `fit` against scikit-learn's, and one training pass against one read of the data.

Usage: python benchmarks/fit.py [shuffled] [costs] [defaults] [pass] [peers] [threads]
"""

import sys
import tracemalloc
import warnings
from functools import partial

import numpy as np
from common import DATASET_LOADERS, load_mnist, make_dense_dataset, make_sparse_dataset, measure_seconds
from sklearn import linear_model
from threadpoolctl import threadpool_limits

from rosenblatt import Perceptron


def print_comparison(name, seconds, baseline_seconds, note=""):
    speedup = baseline_seconds / seconds
    print(f"{name:<46}{seconds:9.4f} s{baseline_seconds:9.4f} s{speedup:7.1f}×  {note}", flush=True)


def measure_fit(model, X, y, repeat_count):
    return measure_seconds(lambda: model.fit(X, y), repeat_count)


def compare_shuffled_fits():
    print("Five shuffled passes of the classic rule: rosenblatt, scikit-learn, speedup")
    for name, load_dataset in DATASET_LOADERS.items():
        X, y = load_dataset()
        model = Perceptron.classic(max_iter=5)
        seconds = measure_fit(model, X, y, repeat_count=6)
        baseline_seconds = measure_fit(linear_model.Perceptron(max_iter=5, tol=None), X, y, repeat_count=2)
        tracemalloc.start()
        model.fit(X, y)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print_comparison(name, seconds, baseline_seconds, f"{peak_bytes / 1e6:.0f} MB in addition to X")


def measure_option_costs():
    print("Five passes: classic unshuffled, shuffled, and the defaults, then each one's ratio to the previous")
    for name, load_dataset in DATASET_LOADERS.items():
        X, y = load_dataset()
        unshuffled_seconds, shuffled_seconds, default_seconds = (
            measure_fit(model.set_params(max_iter=5), X, y, repeat_count=5)
            for model in (Perceptron.classic(shuffle=False), Perceptron.classic(), Perceptron())
        )
        print(f"{name:<36}{unshuffled_seconds:7.3f} s{shuffled_seconds:7.3f} s{default_seconds:7.3f} s", end="")
        print(f"{shuffled_seconds / unshuffled_seconds:7.2f}×{default_seconds / shuffled_seconds:7.2f}×", flush=True)


def make_train_test_sets(make_dataset, train_row_count, *dataset_arguments):
    X, y = make_dataset(train_row_count + 40_000, *dataset_arguments)
    return (X[:train_row_count], y[:train_row_count]), (X[train_row_count:], y[train_row_count:])


def compare_default_fits():
    print("Default parameters: rosenblatt, scikit-learn, speedup")
    shapes = (100, 4), (1000, 20), (10_000, 50), (1_000_000, 20)
    split_loaders = {
        "{:,} × {}".format(*shape): partial(make_train_test_sets, make_dense_dataset, *shape, np.float64)
        for shape in shapes
    }
    split_loaders["sparse 300,000 × 2^18"] = partial(make_train_test_sets, make_sparse_dataset, 300_000, 2**18, 75)
    split_loaders["MNIST"] = lambda: (load_mnist(), load_mnist("t10k"))
    for name, load_splits in split_loaders.items():
        (X, y), test_set = load_splits()
        model = Perceptron()
        baseline = linear_model.Perceptron()
        is_small = len(y) <= 10_000
        seconds = measure_fit(model, X, y, repeat_count=200 if is_small else 5)
        baseline_seconds = measure_fit(baseline, X, y, repeat_count=200 if is_small else 1)
        note = f"accuracy {model.score(*test_set):.2%} against {baseline.score(*test_set):.2%}"
        print_comparison(name, seconds, baseline_seconds, note)


def compare_pass_with_matrix_product():
    print("An unshuffled two-class pass: rosenblatt, X @ w, ratio")
    for row_count, feature_count in (1_000_000, 20), (500_000, 100):
        for dtype in np.float64, np.float32:
            X, noisy_labels = make_dense_dataset(row_count, feature_count, dtype)
            weights = np.ones(feature_count, dtype)
            for label_kind, y in ("noisy", noisy_labels), ("separable", X @ weights > 0):
                # The difference between two fits excludes input validation, which runs once.
                short_fit_model, long_fit_model = (
                    Perceptron.classic(max_iter=pass_count, shuffle=False) for pass_count in (1, 11)
                )
                long_seconds = measure_fit(long_fit_model, X, y, repeat_count=5)
                short_seconds = measure_fit(short_fit_model, X, y, repeat_count=5)
                pass_seconds = (long_seconds - short_seconds) / (long_fit_model.n_iter_ - 1)
                product_seconds = measure_seconds(partial(np.matmul, X, weights), repeat_count=20)
                name = f"{row_count:,} × {feature_count}, {dtype.__name__}, {label_kind}"
                update_rate = long_fit_model.updates_[-1] / row_count
                print(f"{name:<46}{1e3 * pass_seconds:8.1f} ms{1e3 * product_seconds:8.1f} ms", end="")
                print(f"{pass_seconds / product_seconds:7.2f}×  {update_rate:.1%} of the rows updated", flush=True)


def compare_mlpack_and_river():
    import mlpack
    from river import linear_model as river

    print("Five unshuffled passes of the classic rule: rosenblatt, mlpack, speedup")
    for name in list(DATASET_LOADERS)[:3]:
        X, y = DATASET_LOADERS[name]()
        model = Perceptron.classic(max_iter=5, shuffle=False, multiclass="joint")
        X_float64 = X.astype(np.float64)  # mlpack does not accept float32.
        fit_mlpack = partial(mlpack.perceptron, training=X_float64, labels=y, max_iterations=5)
        baseline_seconds = measure_seconds(fit_mlpack, repeat_count=2)
        print_comparison(f"mlpack: {name}", measure_fit(model, X, y, repeat_count=3), baseline_seconds)

    print("20,000 rows of 20 columns, one row per call: rosenblatt, river, speedup")
    X, y = make_dense_dataset(20_000, 20, np.float64)
    model = Perceptron.classic()
    baseline = river.Perceptron()
    array_examples = [(X[i : i + 1], y[i : i + 1]) for i in range(len(y))]
    dict_examples = [(dict(enumerate(row)), bool(label)) for row, label in zip(X.tolist(), y, strict=True)]
    print_comparison(
        "river",
        measure_seconds(lambda: [model.partial_fit(*example) for example in array_examples]),
        measure_seconds(lambda: [baseline.learn_one(*example) for example in dict_examples]),
    )


def compare_thread_counts():
    print("One-vs-rest: two threads, one thread, speedup")
    datasets = {
        "MNIST, float32, 10 classes": load_mnist(),
        "100,000 × 200, float32, 50 classes": make_dense_dataset(100_000, 200, np.float32, class_count=50),
    }
    for name, (X, y) in datasets.items():
        parallel_model = Perceptron.classic(max_iter=5, n_jobs=2)
        serial_model = Perceptron.classic(max_iter=5, n_jobs=1)
        parallel_seconds = measure_fit(parallel_model, X, y, repeat_count=5)
        serial_seconds = measure_fit(serial_model, X, y, repeat_count=5)
        note = f"identical weights: {np.array_equal(serial_model.coef_, parallel_model.coef_)}"
        print_comparison(name, parallel_seconds, serial_seconds, note)


BENCHMARKS = {
    "shuffled": compare_shuffled_fits,
    "costs": measure_option_costs,
    "defaults": compare_default_fits,
    "pass": compare_pass_with_matrix_product,
    "peers": compare_mlpack_and_river,
    "threads": compare_thread_counts,
}

if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Training was stopped|Maximum number")
    with threadpool_limits(1):
        for benchmark_name in sys.argv[1:] or BENCHMARKS:
            BENCHMARKS[benchmark_name]()
