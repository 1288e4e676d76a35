"""The percentage of flagged rows that change between subsamples, and between seeds, on tables of two classes."""

from itertools import permutations

import numpy as np
from sklearn.model_selection import train_test_split
from table_datasets import load_dataset
from table_learners import run_lightgbm, run_rosenblatt

DEFAULT_DATASETS = ("taiwan-credit", "heloc", "bank", "telco")


def compute_flip_percent(runs):
    """Return the percentage of rows flagged by one run but not by another, averaged over all pairs of `runs`.

    A run flags the 30% of rows with the highest probabilities.
    """
    flagged_sets = [
        set(np.argsort(-probabilities[:, 1], kind="stable")[: len(probabilities) * 3 // 10])
        for probabilities, _ in runs
    ]
    return 100 * np.mean(
        [len(first_set - second_set) / len(first_set) for first_set, second_set in permutations(flagged_sets, 2)]
    )


def compare_stability(names):
    print(f"{'Flips, in %':14}{'samples':>9}{'LightGBM':>9}{'ratio':>9}{'seeds':>9}")
    for name in names:
        X, y = load_dataset(name)
        X, X_test, y, _ = train_test_split(X, y, stratify=y, random_state=0)
        sample_masks = [np.random.default_rng(seed).random(len(y)) < 0.9 for seed in range(4)]
        sample_flip_percent, baseline_flip_percent = (
            compute_flip_percent([run_learner(X[mask], y[mask], X_test) for mask in sample_masks])
            for run_learner in (run_rosenblatt, run_lightgbm)
        )
        seed_flip_percent = compute_flip_percent([run_rosenblatt(X, y, X_test, seed) for seed in range(3)])
        flip_ratio = sample_flip_percent / baseline_flip_percent
        print(
            f"{name:14}{sample_flip_percent:9.1f}{baseline_flip_percent:9.1f}{flip_ratio:9.2f}{seed_flip_percent:9.1f}",
            flush=True,
        )
