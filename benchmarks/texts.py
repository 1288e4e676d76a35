"""Compare `train` on raw text with LinearSVC, on the same TF-IDF features and on all n-grams."""

import time
import warnings

import numpy as np
import polars as pl
from common import get_data_directory
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import rosenblatt as rb


def load_texts(name, label_column):
    frame = pl.read_csv(get_data_directory() / "text" / f"{name}.csv.gz")
    return frame.select(pl.exclude(label_column).alias("text"), label=label_column)


def iter_datasets():
    """Yield each data set's name and its (train, test) splits: three random 70/30 splits, or the official one."""
    frames = {name: load_texts(name, "label") for name in ("reviews", "waimai")}
    sms = pl.read_csv(get_data_directory() / "sms.tsv", separator="\t", quote_char=None, has_header=False)
    frames["sms"] = sms.select(text=pl.nth(1), label=pl.nth(0))
    for name, frame in frames.items():
        splits = [
            train_test_split(frame, test_size=0.3, random_state=seed, stratify=frame["label"]) for seed in range(3)
        ]
        yield name, splits
    yield "banking77", [(load_texts("banking77-train", "category"), load_texts("banking77-test", "category"))]


def evaluate_split(train_frame, test_frame):
    """Return the accuracy of `train` and of the two LinearSVC baselines, and the seconds that `train` took."""
    start_time = time.perf_counter()
    model = rb.train(train_frame)
    seconds = time.perf_counter() - start_time
    accuracies = [model.evaluate(test_frame).accuracy]
    for min_rows in 3, 1:
        baseline = make_pipeline(rb.TableEncoder(min_rows=min_rows), LinearSVC())
        baseline.fit(train_frame.select("text"), train_frame["label"])
        accuracies.append(baseline.score(test_frame.select("text"), test_frame["label"]))
    return *accuracies, seconds


def main():
    warnings.simplefilter("ignore", rb.DataWarning)
    print(f"{'':<12}{'train':>8}{'SVC, same':>10}{'all':>8}{'seconds':>9}")
    dataset_means = []
    for name, splits in iter_datasets():
        dataset_means.append(np.mean([evaluate_split(*split) for split in splits], axis=0))
        print("{:<12}{:8.2%}{:10.2%}{:8.2%}{:9.1f}".format(name, *dataset_means[-1]))
    print("{:<12}{:8.2%}{:10.2%}{:8.2%}".format("mean", *np.mean(dataset_means, axis=0)))


if __name__ == "__main__":
    main()
