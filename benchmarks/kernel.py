"""Compare the kernel perceptron with scikit-learn's SVC on MNIST, on one thread. --alone skips SVC.

Usage: python benchmarks/kernel.py [--alone]
"""

import sys
import time

from common import load_mnist
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from rosenblatt import KernelPerceptron

POLYNOMIAL_KERNEL = {"kernel": "poly", "degree": 4, "gamma": 1, "coef0": 1}


def main():
    X, y = load_mnist()
    X_test, y_test = load_mnist("t10k")
    X, X_test = X / 255, X_test / 255
    models = {"rosenblatt, degree 4": KernelPerceptron(**POLYNOMIAL_KERNEL, scale=False, max_iter=2)}
    if "--alone" not in sys.argv:
        models |= {"SVC, degree 4": SVC(**POLYNOMIAL_KERNEL), "SVC, its default RBF": SVC()}
    for name, model in models.items():
        model.fit(X[:100], y[:100])  # Warm up, to exclude compilation.
        fit_start = time.perf_counter()
        model.fit(X, y)
        fit_end = time.perf_counter()
        error_rate = 1 - model.score(X_test, y_test)
        print(
            f"{name:<22} fit {fit_end - fit_start:6.1f} s, predict {time.perf_counter() - fit_end:6.1f} s"
            f", test error {error_rate:.2%}, {len(model.support_):,} rows stored",
            flush=True,
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
