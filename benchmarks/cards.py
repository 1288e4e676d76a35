"""Compare points cards with FasterRisk, and measure the AUC cost of cards and constraints on raw tables.

Usage: python benchmarks/cards.py [PYTHON]

PYTHON is an interpreter that has fasterrisk, which requires an older NumPy than rosenblatt. Without it, only
the raw tables are run.
"""

import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

ITEM_COUNTS = 3, 5, 10
LATE_PAYMENT_CONSTRAINTS = {f"PAY_{month}": "up" for month in range(1, 7)}
TRAIN_OPTIONS_BY_TABLE = {
    "mixed/heloc.csv.gz": {"target": 1},
    "mixed/bank.csv.gz": {},
    "telco.csv": {},
    "mixed/taiwan-credit.csv.gz": {},
}


def run_fasterrisk_worker(fold_path, item_count):
    """Fit the fold at `fold_path`, and overwrite it with the test scores and fit time. Runs under PYTHON."""
    from fasterrisk.fasterrisk import RiskScoreOptimizer

    fold = np.load(fold_path)
    start_time = time.perf_counter()
    optimizer = RiskScoreOptimizer(X=fold["X"], y=2.0 * fold["y"] - 1, k=int(item_count))
    optimizer.optimize()
    points = optimizer.get_models()[2][0]
    np.savez(fold_path, seconds=time.perf_counter() - start_time, scores=fold["test"] @ points)


def run_fasterrisk(interpreter, X, y, X_test, item_count):
    with tempfile.TemporaryDirectory() as directory:
        fold_path = Path(directory, "fold.npz")
        np.savez(fold_path, X=X, y=y, test=X_test)
        subprocess.run([interpreter, __file__, "--peer", fold_path, str(item_count)], check=True)
        with np.load(fold_path) as worker_output:
            return worker_output["scores"], float(worker_output["seconds"])


def run_rosenblatt(X, y, X_test, item_count):
    from common import measure_seconds

    from rosenblatt import PointsPerceptron

    card = PointsPerceptron(item_count)
    seconds = measure_seconds(lambda: card.fit(X, y))
    return card.decision_function(X_test), seconds


def compare_with_fasterrisk(interpreter):
    from common import get_data_directory
    from sklearn.metrics import roc_auc_score
    from sklearn.model_selection import StratifiedKFold

    print(f"{'table':<13} items {'AUC':>11} {'peer':>7} {'seconds':>15} {'peer':>8} {'speedup':>15}")
    mean_metrics = []
    for name in "adult", "mammo", "breastcancer":
        table = np.loadtxt(get_data_directory() / "risk" / f"{name}.csv.gz", delimiter=",", skiprows=1)
        X, y = table[:, 1:], table[:, 0]
        for item_count in ITEM_COUNTS:
            fold_metrics = []
            for train_indices, test_indices in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
                fold_arguments = X[train_indices], y[train_indices], X[test_indices], item_count
                scores, seconds = run_rosenblatt(*fold_arguments)
                baseline_scores, baseline_seconds = run_fasterrisk(interpreter, *fold_arguments)
                auc = roc_auc_score(y[test_indices], scores)
                baseline_auc = roc_auc_score(y[test_indices], baseline_scores)
                fold_metrics.append([auc, baseline_auc, seconds, baseline_seconds])
            mean_metrics.append(np.mean(fold_metrics, axis=0))
            print_comparison(name, item_count, *mean_metrics[-1])
    print_comparison("mean", "", *np.mean(mean_metrics, axis=0))


def print_comparison(name, item_count, auc, baseline_auc, seconds, baseline_seconds):
    timings = f"{seconds:15.4f} {baseline_seconds:8.2f} {baseline_seconds / seconds:15.0f}"
    print(f"{name:<13} {item_count:>5} {auc:11.4f} {baseline_auc:7.4f} {timings}", flush=True)


def compare_model_variants():
    from common import get_data_directory

    import rosenblatt as rb

    warnings.simplefilter("ignore", rb.DataWarning)
    for name, table_options in TRAIN_OPTIONS_BY_TABLE.items():
        variants = {f"{item_count} items": {"points": item_count} for item_count in ITEM_COUNTS}
        variants |= {"scorecard": {"scorecard": (600, 50, 20)}, "no pairs": {"interactions": 0}, "default": {}}
        if "taiwan" in name:
            variants["monotone"] = {"monotone": LATE_PAYMENT_CONSTRAINTS}
        auc_descriptions = []
        for variant_name, variant_options in variants.items():
            model = rb.train(get_data_directory() / name, **table_options, **variant_options)
            auc_descriptions.append(f"{variant_name} {model.summary.evaluation.auc:.4f}")
        print(f"{name}, held-out AUC: {', '.join(auc_descriptions)}", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--peer"]:
        run_fasterrisk_worker(*sys.argv[2:])
    else:
        for interpreter in sys.argv[1:]:
            compare_with_fasterrisk(interpreter)
        compare_model_variants()
