"""The learners that the table benchmarks compare, their metrics, and a cache of the peers' predictions.

As a script, it caches the predictions of the importable `rosenblatt` as the peer "before", on the named tables.
"""

import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.metrics import log_loss, roc_auc_score
from table_datasets import list_categorical_columns, load_dataset, make_folds

import rosenblatt as rb

PREVIOUS_RELEASE_PATH = os.environ.get("ROSENBLATT_BEFORE")
CACHE_DIRECTORY = Path(os.environ.get("ROSENBLATT_CACHE") or Path(tempfile.gettempdir(), "rosenblatt-benchmarks"))

# EBM takes too long on larger tables.
EBM_DATASETS = (
    *("australian", "blood", "heart", "saheart", "bands", "breast", "bupa", "german"),
    *("ionosphere", "mammographic", "pima", "haberman", "tae", "SwissLabor", "frogs"),
)


class FoldPrediction(NamedTuple):
    probabilities: np.ndarray
    line_count: float = np.nan  # The nonzero terms of a card. Other peers have no card.


class Metrics(NamedTuple):
    auc: float  # The one-vs-rest macro average.
    log_loss: float
    line_count: float


def predict_with_model(model, X_test):
    class_order = np.argsort(model.classes)
    return FoldPrediction(model.probabilities(X_test)[:, class_order], sum(map(len, model.terms().values())))


def run_rosenblatt(X, y, X_test, seed=0):
    return predict_with_model(rb.train(X.assign(y=y), "y", seed=seed, n_jobs=1), X_test)


def run_lightgbm(X, y, X_test):
    from lightgbm import LGBMClassifier

    dtypes = {column: X[column].astype("category").dtype for column in list_categorical_columns(X)}
    model = LGBMClassifier(n_jobs=1, verbose=-1).fit(X.astype(dtypes), y)
    return FoldPrediction(model.predict_proba(X_test.astype(dtypes)))


def run_catboost(X, y, X_test):
    from catboost import CatBoostClassifier

    model = CatBoostClassifier(thread_count=1, verbose=0, allow_writing_files=False)
    return FoldPrediction(model.fit(X, y, cat_features=list_categorical_columns(X)).predict_proba(X_test))


def run_ebm(X, y, X_test):
    from interpret.glassbox import ExplainableBoostingClassifier

    return FoldPrediction(ExplainableBoostingClassifier(n_jobs=1).fit(X, y).predict_proba(X_test))


PEERS = {"before": run_rosenblatt, "lightgbm": run_lightgbm, "catboost": run_catboost, "ebm": run_ebm}
DEFAULT_PEERS = [peer for peer in PEERS if peer != "before" or PREVIOUS_RELEASE_PATH]


def make_previous_release_environment():
    if not PREVIOUS_RELEASE_PATH:
        sys.exit("Set ROSENBLATT_BEFORE to the src directory of an earlier release.")
    return os.environ | {"PYTHONPATH": PREVIOUS_RELEASE_PATH}


def predict_folds(run_learner, X, y):
    """Return a `FoldPrediction` for each fold of `make_folds`."""
    return [
        run_learner(X.iloc[train_indices], y[train_indices], X.iloc[test_indices])
        for train_indices, test_indices in make_folds(y)
    ]


def compute_metrics(predictions, y):
    """Return the mean `Metrics` of `predictions`, which has an entry for each fold of `make_folds`."""
    fold_metrics = []
    for (probabilities, line_count), (_, test_indices) in zip(predictions, make_folds(y), strict=True):
        is_class = y[test_indices, None] == np.arange(probabilities.shape[1])
        is_present = is_class.any(axis=0)
        auc = roc_auc_score(is_class[:, is_present], probabilities[:, is_present])
        fold_metrics.append([auc, log_loss(is_class, probabilities), line_count])
    return Metrics(*np.mean(fold_metrics, axis=0))


def compute_geometric_mean(ratios):
    return np.exp(np.mean(np.log(ratios)))


def select_peers(peers, name):
    """Return those of `peers` that run on the table `name`."""
    return [peer for peer in peers if peer != "ebm" or name in EBM_DATASETS]


def load_peer_predictions(peer, name):
    """Return the `FoldPrediction`s of `peer` on the table `name`, computing them unless they are cached."""
    _, y = load_dataset(name)
    paths = [_get_cache_paths(peer, name, fold_index) for fold_index in range(len(make_folds(y)))]
    if not all(probability_path.exists() for probability_path, _ in paths):
        if peer == "before":
            subprocess.run([sys.executable, __file__, name], env=make_previous_release_environment(), check=True)
        else:
            _write_predictions(peer, name)
    return [
        FoldPrediction(np.load(probability_path), float(np.load(line_path)) if peer == "before" else np.nan)
        for probability_path, line_path in paths
    ]


def fill_cache(names, peers):
    for name in names:
        for peer in select_peers(peers, name):
            load_peer_predictions(peer, name)
        print(name, flush=True)


def _get_cache_paths(peer, name, fold_index):
    """Return the paths of a fold's probabilities and of its line count."""
    stem = f"{peer}-{name}-{fold_index}"
    return CACHE_DIRECTORY / f"{stem}.npy", CACHE_DIRECTORY / f"{stem}-lines.npy"


def _write_predictions(peer, name):
    CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    for fold_index, prediction in enumerate(predict_folds(PEERS[peer], *load_dataset(name))):
        probability_path, line_path = _get_cache_paths(peer, name, fold_index)
        if peer == "before":
            np.save(line_path, prediction.line_count)
        np.save(probability_path, prediction.probabilities)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for table_name in sys.argv[1:]:
        _write_predictions("before", table_name)
