"""Time reading a table, inferring its schema and parsing it, against pandas.read_csv."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from common import measure_seconds

from rosenblatt.data.readers.source import open_table
from rosenblatt.data.schema.column_options import ColumnSelection, get_verbatim_columns
from rosenblatt.data.schema.sample import merge_samples, sample_chunks
from rosenblatt.data.schema.schema import infer_schema
from rosenblatt.data.table import ReadOptions

rng = np.random.default_rng(0)


def make_categorical_column(level_count, row_count):
    levels = np.array([f"level{index}" for index in range(level_count)])
    return levels[rng.integers(level_count, size=row_count)]


def make_mixed_columns(row_count):
    columns = {f"x{j}": rng.normal(size=row_count).round(4) for j in range(4)}
    columns |= {f"n{j}": rng.integers(5000, size=row_count) for j in range(2)}
    columns |= {f"c{level_count}": make_categorical_column(level_count, row_count) for level_count in (5, 30, 2000)}
    dates = np.datetime64("2020-01-01") + rng.integers(1000, size=row_count)
    return columns | {"day": dates, "y": make_categorical_column(2, row_count)}


def read_and_parse_table(path):
    read_options = ReadOptions()
    selection = ColumnSelection()
    with open_table(path, read_options, selection.expected_layout) as table:
        target, explicit_roles = selection.resolve(table)
        sampled_chunks = list(sample_chunks(table, target, get_verbatim_columns(explicit_roles)))
    merged_sample = merge_samples(table, (sample for _, sample in sampled_chunks))
    schema = infer_schema(table, merged_sample, read_options, selection, explicit_roles).schema
    for chunk, _ in sampled_chunks:
        schema.parse(chunk)
        schema.encode_labels(chunk)


tables = {
    "1,000,000 mixed rows": make_mixed_columns(1_000_000),
    "60 rows of 1,000 categories": {f"c{j}": make_categorical_column(level_count=3, row_count=60) for j in range(1001)},
}
with tempfile.TemporaryDirectory() as directory:
    table_path = Path(directory, "table.csv")
    for name, columns in tables.items():
        pl.DataFrame(columns).write_csv(table_path)
        seconds = measure_seconds(partial(read_and_parse_table, table_path))
        baseline_seconds = measure_seconds(partial(pd.read_csv, table_path))
        print(f"{name}: {seconds:.2f} s, {seconds / baseline_seconds:.1f} times pandas.read_csv")
