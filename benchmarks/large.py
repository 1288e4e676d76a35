"""Compare out-of-core training from a file with Vowpal Wabbit, and with scikit-learn on pandas chunks.

Each learner is scored on 200,000 test rows. The baselines make 10 passes, and Vowpal Wabbit reads
its text format, converted beforehand. The time of rosenblatt includes a second fit, for validation.
Usage: large.py [ROWS]. 30,000,000 rows are 5 GB; --alone skips the baselines and Dask.
"""

import pickle
import sys
import tempfile
from pathlib import Path

import polars as pl
from processes import ROSENBLATT_COMMAND, make_numeric_table, measure_process

import rosenblatt as rb

PASS_COUNT = 10
CHUNK_ROW_COUNT = 100_000
VW_COMMAND = [sys.executable, "-m", "vowpalwabbit", "--quiet"]
PANDAS_SCRIPT = f"""
import pickle, sys
import pandas as pd
from sklearn.linear_model import Perceptron
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

scaler, model = StandardScaler(), Perceptron()
for chunk in pd.read_csv(sys.argv[1], chunksize={CHUNK_ROW_COUNT}):
    scaler.partial_fit(chunk.drop(columns="y").to_numpy())
for _ in range({PASS_COUNT}):
    for chunk in pd.read_csv(sys.argv[1], chunksize={CHUNK_ROW_COUNT}):
        X = scaler.transform(chunk.drop(columns="y").to_numpy())
        model.partial_fit(X, chunk["y"], classes=[-1, 1])
with open(sys.argv[2], "wb") as file:
    pickle.dump(make_pipeline(scaler, model), file)
"""


def write_dataset(path, row_count, write_chunk):
    with path.open("wb") as file:
        for chunk_index in range(row_count // CHUNK_ROW_COUNT):
            write_chunk(
                make_numeric_table(CHUNK_ROW_COUNT, seed=chunk_index + 2), file, is_first_chunk=chunk_index == 0
            )
    return path


def write_csv_chunk(frame, file, is_first_chunk):
    frame.write_csv(file, include_header=is_first_chunk)


def write_vw_chunk(frame, file, is_first_chunk=True):
    features = [pl.format(f"{index}:{{}}", name) for index, name in enumerate(frame.columns[:-1])]
    lines = frame.select(pl.concat_str("y", pl.lit("|"), *features, separator=" "))
    lines.write_csv(file, include_header=False)


def main(row_count, skip_baselines, directory):
    test_frame = make_numeric_table(200_000, seed=1)
    model_path = directory / "large.model"

    def measure_train(name, data_path, *options):
        usage = measure_process(*ROSENBLATT_COMMAND, "train", data_path, "-o", model_path, *options)
        print(f"{name:<38}{usage}  accuracy {rb.load(model_path).evaluate(test_frame).accuracy:.2%}")
        return usage

    def print_baseline(name, usage, predictions):
        print(
            f"{name:<38}{usage}  accuracy {(predictions == test_frame['y'].to_numpy()).mean():.2%}  "
            f"{usage.seconds / stream_usage.seconds:.1f}× the time and "
            f"{usage.megabytes / stream_usage.megabytes:.2f}× the memory of --stream"
        )

    small_table_path = write_dataset(directory / "small.csv", row_count // 10, write_csv_chunk)
    table_path = write_dataset(directory / "table.csv", row_count, write_csv_chunk)
    print(f"{row_count:,} rows of 20 numbers, {table_path.stat().st_size / 1e9:.2f} GB of CSV")
    measure_train("in memory, 10% of the rows", small_table_path)
    small_usage = measure_train("--stream, 10% of the rows", small_table_path, "--stream")
    stream_usage = measure_train("--stream", table_path, "--stream")
    print(f"Ten times the rows take {stream_usage.megabytes / small_usage.megabytes:.2f}× the memory.")
    print(f"{'predict':<38}{measure_process(*ROSENBLATT_COMMAND, 'predict', model_path, table_path)}")
    if skip_baselines:
        return

    # A separate path, since `train` refuses to overwrite a file that is not a rosenblatt model.
    baseline_path = directory / "baseline.model"
    usage = measure_process(sys.executable, "-c", PANDAS_SCRIPT, table_path, baseline_path)
    pipeline = pickle.loads(baseline_path.read_bytes())
    print_baseline("pandas chunks with partial_fit", usage, pipeline.predict(test_frame.drop("y").to_numpy()))

    vw_train_path = write_dataset(directory / "table.vw", row_count, write_vw_chunk)
    vw_options = ["--loss_function", "hinge", "-c", "--passes", PASS_COUNT, "--holdout_off"]
    usage = measure_process(*VW_COMMAND, "-d", vw_train_path, *vw_options, "-f", baseline_path)
    write_vw_chunk(test_frame, directory / "test.vw")
    predictions_path = directory / "predictions"
    measure_process(
        *VW_COMMAND, "-d", directory / "test.vw", "-t", "-i", baseline_path, "--binary", "-p", predictions_path
    )
    print_baseline("Vowpal Wabbit", usage, pl.read_csv(predictions_path, has_header=False).to_numpy().ravel())

    shard_directory = directory / "shards"
    shard_directory.mkdir()
    for shard_index, shard in enumerate(pl.read_csv(table_path).iter_slices(row_count // 8)):
        shard.write_csv(shard_directory / f"{shard_index}.csv")
    serial_usage, parallel_usage = (
        measure_train(f"--cluster local --n-jobs {n_jobs}", shard_directory, "--cluster=local", f"--n-jobs={n_jobs}")
        for n_jobs in (1, 2)
    )
    print(f"Two workers are {serial_usage.seconds / parallel_usage.seconds:.2f}× as fast as one.")


if __name__ == "__main__":
    row_counts = [int(argument) for argument in sys.argv[1:] if argument.isdigit()]
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(
            row_count=row_counts[0] if row_counts else 5_000_000,
            skip_baselines="--alone" in sys.argv,
            directory=Path(temporary_directory),
        )
