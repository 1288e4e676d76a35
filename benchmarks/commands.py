"""Time the commands in subprocesses: start-up, small tables compared with pandas, and increasing row counts."""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from common import get_data_directory
from processes import ROSENBLATT_COMMAND, make_numeric_table, measure_process

PANDAS_SCRIPT = """
import pickle, sys
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Perceptron
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

X = pd.read_csv(sys.argv[1])
y = X.pop(sys.argv[2])
numeric_pipeline = make_pipeline(SimpleImputer(), StandardScaler())
encoder = make_column_transformer(
    (numeric_pipeline, make_column_selector(dtype_include="number")),
    remainder=OneHotEncoder(handle_unknown="ignore"),
)
model = make_pipeline(encoder, Perceptron())
print(confusion_matrix(y, cross_val_predict(model, X, y)))
with open(sys.argv[3], "wb") as file:
    pickle.dump(model.fit(X, y), file)
"""


def measure_min_seconds(*command, repeat_count=5):
    return min(measure_process(*command, poll_interval=0.005).seconds for _ in range(repeat_count))


def make_mixed_table(row_count):
    """Return 20 numeric columns, one with missing values, and categorical columns of 10 and 100,000 levels."""
    rng = np.random.default_rng(1)
    return make_numeric_table(row_count, seed=1).with_columns(
        pl.when(pl.col("x1") > -50).then("x0"),
        region=pl.lit("r") + pl.Series(rng.integers(10, size=row_count)).cast(str),
        shop=pl.lit("s") + pl.Series(rng.integers(100_000, size=row_count)).cast(str),
    )


def measure_startup():
    for arguments in (["--help"], ["gate", "xor"]):
        print(f"{' '.join(arguments):<28}{measure_min_seconds(*ROSENBLATT_COMMAND, *arguments):7.2f} s")


def compare_small_tables(directory):
    for name, target in (("penguins.csv", "species"), ("titanic.csv", "Survived")):
        table_path = get_data_directory() / name
        command = [*ROSENBLATT_COMMAND, "train", table_path, "--target", target, "-o", directory / "model"]
        seconds = measure_min_seconds(*command)
        baseline_seconds = measure_min_seconds(
            sys.executable, "-c", PANDAS_SCRIPT, table_path, target, directory / "baseline"
        )
        cold_cache_seconds = measure_process(
            *command, env=os.environ | {"NUMBA_CACHE_DIR": str(directory / name)}
        ).seconds
        print(
            f"train {name:<22}{seconds:7.2f} s; pandas with scikit-learn {baseline_seconds:.2f} s, "
            f"{baseline_seconds / seconds:.2f}× as long; "
            f"compiling adds {cold_cache_seconds - seconds:.1f} s to a first run"
        )


def measure_wide_table(directory):
    table_path = directory / "wide.csv"
    pl.DataFrame(np.random.default_rng(0).choice(list("abcd"), (60, 1001))).write_csv(table_path)
    print(f"{'train, 60 × 1,000 categories':<28}{measure_min_seconds(*ROSENBLATT_COMMAND, 'train', table_path):7.2f} s")


def compare_core_counts(directory):
    make_numeric_table(50_000, seed=1, column_count=200).write_csv(directory / "numbers.csv")
    for table_path in get_data_directory() / "adult-train.csv", directory / "numbers.csv":
        serial_seconds, parallel_seconds = (
            measure_min_seconds("taskset", "-c", cores, *ROSENBLATT_COMMAND, "train", table_path, repeat_count=2)
            for cores in ("0", "0,1")
        )
        speedup = serial_seconds / parallel_seconds
        print(f"train {table_path.name:<22}{parallel_seconds:7.2f} s on two cores, {speedup:.2f}× as fast as on one")


def measure_row_scaling(directory):
    table_path = directory / "mixed.csv"
    model_path = directory / "model"
    for row_count in (100_000, 1_000_000):
        make_mixed_table(row_count).write_csv(table_path)
        train_usage = measure_process(*ROSENBLATT_COMMAND, "train", table_path, "--target", "y", "-o", model_path)
        predict_usage = measure_process(*ROSENBLATT_COMMAND, "predict", model_path, table_path)
        print(f"{row_count:>9,} mixed rows: train {train_usage}, predict {predict_usage}")


if __name__ == "__main__":
    measure_startup()
    with tempfile.TemporaryDirectory() as temporary_directory:
        for run_benchmark in compare_small_tables, measure_wide_table, compare_core_counts, measure_row_scaling:
            run_benchmark(Path(temporary_directory))
