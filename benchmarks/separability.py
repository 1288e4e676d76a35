"""Compare `separability`, including its certificate, with SciPy's linear program on all rows.

Each run uses a separate process, so that its peak memory, including the data, can be measured.
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np


def make_problem(row_count, feature_count, flip_fraction):
    """Return standard normal rows, labelled by a random hyperplane, with `flip_fraction` of the labels flipped."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((row_count, feature_count))
    return X, (X @ rng.standard_normal(feature_count) > 0.1) ^ (rng.random(row_count) < flip_fraction)


def load_rosenblatt_solver():
    from rosenblatt import separability

    return lambda X, y: separability(X, y).separable


def load_scipy_solver():
    from scipy.optimize import linprog

    def decide_separability(X, y):
        signed_rows = np.column_stack([np.ones(len(X)), X]) * np.where(y, -1, 1)[:, None]
        lp_solution = linprog(np.zeros(signed_rows.shape[1]), signed_rows, -np.ones(len(X)), bounds=(None, None))
        return {0: True, 2: False}.get(lp_solution.status)

    return decide_separability


SOLVER_LOADERS = {"rosenblatt": load_rosenblatt_solver, "scipy_linprog": load_scipy_solver}


def run_solver(load_solver, *problem_arguments):
    decide_separability = load_solver()
    X, y = make_problem(*problem_arguments)
    start_time = time.perf_counter()
    is_separable = decide_separability(X, y)
    seconds = time.perf_counter() - start_time
    peak_rss = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return is_separable, seconds, peak_rss / (2**20 if sys.platform == "darwin" else 2**10)


def measure_solver(solver_name, row_count, feature_count, flip_fraction):
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as executor:
        is_separable, seconds, megabytes = executor.submit(
            run_solver, SOLVER_LOADERS[solver_name], row_count, feature_count, flip_fraction
        ).result()
    name = f"{row_count:,} × {feature_count}, {flip_fraction:.0%} flipped"
    print(f"{name:27} {solver_name:14} {is_separable!s:6} {seconds:7.2f} s {megabytes:6,.0f} MB")
    return seconds, megabytes


def main():
    for flip_fraction in (0, 0.01):
        seconds, megabytes = measure_solver("rosenblatt", 200_000, 50, flip_fraction)
        baseline_seconds, baseline_megabytes = measure_solver("scipy_linprog", 200_000, 50, flip_fraction)
        speedup = baseline_seconds / seconds
        memory_ratio = megabytes / baseline_megabytes
        print(f"  {speedup:.0f}× faster, in {memory_ratio:.0%} of the memory")
    for flip_fraction in (0, 0.5):
        measure_solver("rosenblatt", 2_500, 784, flip_fraction)


if __name__ == "__main__":
    main()
