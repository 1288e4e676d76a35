"""The time of one fit, and of the `train` command, beside default LightGBM's."""

import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import measure_call
from processes import ROSENBLATT_COMMAND, measure_process
from table_datasets import find_local_paths, load_dataset, make_folds
from table_learners import compute_geometric_mean

import rosenblatt as rb

COMMAND_DATASETS = ("bank", "employee", "taiwan-credit")
_REPEAT_COUNT = 3


def compare_fit_times(names):
    """Print the CPU time of one fit on one thread, on the one-hot matrix of each table's first fold."""
    from lightgbm import LGBMClassifier

    print(f"{'One fit, in ms':16}{'rows':>8}{'columns':>8}{'ours':>9}{'LightGBM':>9}{'speedup':>9}")
    speedups = {}
    for name in names:
        X, y = load_dataset(name)
        train_indices = make_folds(y)[0][0]
        matrix = pd.get_dummies(X.iloc[train_indices]).astype(float).fillna(0).to_numpy()
        estimators = rb.GatePerceptron(), LGBMClassifier(n_jobs=1, verbose=-1)
        seconds, peer_seconds = measure_alternately(
            [partial(measure_fit_seconds, estimator, matrix, y[train_indices]) for estimator in estimators]
        )
        speedups[name] = peer_seconds / seconds
        shape_text = "{:8}{:8}".format(*matrix.shape)
        print(f"{name:16}{shape_text}{1e3 * seconds:9.1f}{1e3 * peer_seconds:9.1f}{speedups[name]:9.2f}", flush=True)
    worst_name = min(speedups, key=speedups.get)
    mean_speedup = compute_geometric_mean(list(speedups.values()))
    print(f"Speedup: geometric mean {mean_speedup:.2f}, worst {speedups[worst_name]:.2f} on {worst_name}")


def compare_command_times(names):
    """Print the wall time of `train` and of lightgbm_train.py. `names` are CSV files with a header."""
    print(f"{'Process, in s':16}{'train':>9}{'LightGBM':>9}{'speedup':>9}{'first over later':>18}")
    for name in names:
        path = find_local_paths()[name]
        with tempfile.TemporaryDirectory() as directory:
            # The first run finds Numba's cache empty. Bytecode is compiled, as in an installed package.
            environment = os.environ | {"NUMBA_CACHE_DIR": str(Path(directory, "numba"))}
            commands = (
                [*ROSENBLATT_COMMAND, "train", path, "-o", Path(directory, "model")],
                [sys.executable, Path(__file__).with_name("lightgbm_train.py"), path, Path(directory, "model.txt")],
            )
            timers = [partial(measure_process_seconds, command, environment) for command in commands]
            first_seconds = timers[0]()
            seconds, peer_seconds = measure_alternately(timers)
        print(
            f"{name:16}{seconds:9.2f}{peer_seconds:9.2f}{peer_seconds / seconds:9.2f}{first_seconds / seconds:18.2f}",
            flush=True,
        )


def measure_alternately(timers):
    """Return the minimum of each timer's seconds. They alternate, so that a change in load affects all of them."""
    return np.min([[timer() for timer in timers] for _ in range(_REPEAT_COUNT)], axis=0)


def measure_fit_seconds(estimator, X, y):
    return measure_call(partial(estimator.fit, X, y), repeat_count=1, clock=time.process_time)[1]


def measure_process_seconds(command, environment):
    return measure_process(*command, env=environment).seconds
