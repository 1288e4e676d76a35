"""Data sets and timing helpers that the benchmarks share."""

import gzip
import os
import sys
import time
from pathlib import Path

import numpy as np
from scipy import sparse


def get_data_directory():
    """Return the directory of public data sets, or exit if ROSENBLATT_DATA is not set."""
    directory = os.environ.get("ROSENBLATT_DATA")
    if not directory:
        sys.exit("Set ROSENBLATT_DATA to the directory of public data sets.")
    return Path(directory)


def load_mnist(split="train"):
    """Return the images of `split`, "train" or "t10k", as float32 pixels from 0 to 255, and their labels."""

    def read_idx_file(name, header_size):
        compressed_bytes = (get_data_directory() / "mnist" / f"{split}-{name}-ubyte.gz").read_bytes()
        return np.frombuffer(gzip.decompress(compressed_bytes), np.uint8, offset=header_size)

    images = read_idx_file("images-idx3", header_size=16).reshape(-1, 784)
    return images.astype(np.float32), read_idx_file("labels-idx1", header_size=8).astype(int)


def make_labels(X, class_count, rng):
    """Return the labels of a random linear classifier on `X`, with 5% replaced by uniformly random labels."""
    y = (X @ rng.standard_normal((X.shape[1], class_count), X.dtype)).argmax(axis=1)
    return np.where(rng.random(len(y)) < 0.05, rng.integers(class_count, size=len(y)), y)


def make_dense_dataset(row_count, feature_count, dtype, class_count=2):
    """Return standard normal features and noisy linear labels."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((row_count, feature_count), dtype)
    return X, make_labels(X, class_count, rng)


def make_sparse_dataset(row_count, feature_count, tokens_per_row, class_count=2):
    """Return a CSR matrix of hashed, Zipf-distributed token counts, and noisy linear labels."""
    rng = np.random.default_rng(0)
    ranks = (feature_count ** rng.random(row_count * tokens_per_row, np.float32)).astype(np.int32) - 1
    feature_indices = rng.permutation(feature_count).astype(np.int32)[ranks]
    row_offsets = np.arange(row_count + 1, dtype=np.int32) * tokens_per_row
    X = sparse.csr_array((np.ones(len(feature_indices)), feature_indices, row_offsets), (row_count, feature_count))
    X.sum_duplicates()
    return X, make_labels(X, class_count, rng)


def measure_seconds(function, repeat_count=3, call_count=1):
    """Return the wall time per call of `function`: the minimum over `repeat_count` batches of `call_count` calls."""
    durations = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        for _ in range(call_count):
            function()
        durations.append((time.perf_counter() - start_time) / call_count)
    return min(durations)


def measure_call(function, repeat_count=3, clock=time.perf_counter):
    """Return the result of `function`, and its minimum duration in seconds on `clock` over `repeat_count` calls."""
    durations = []
    for _ in range(repeat_count):
        start_time = clock()
        return_value = function()
        durations.append(clock() - start_time)
    return return_value, min(durations)


DATASET_LOADERS = {
    "1,000,000 × 20, float64": lambda: make_dense_dataset(1_000_000, 20, np.float64),
    "500,000 × 100, float32": lambda: make_dense_dataset(500_000, 100, np.float32),
    "MNIST, float32, 10 classes": load_mnist,
    "sparse 500,000 × 2^18": lambda: make_sparse_dataset(500_000, 2**18, tokens_per_row=75),
    "sparse 100,000 × 2^17, 20 classes": lambda: make_sparse_dataset(
        100_000, 2**17, tokens_per_row=100, class_count=20
    ),
}
