"""The LIBSVM format: a label, and then `index:value` for each feature that is not zero.

scikit-learn's reader names no line in its errors and guesses whether indices start at 0 or 1.
Here an index is only the feature's name.
"""

import re
from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rosenblatt.core.diagnostics import Diagnostic
from rosenblatt.data.readers.cleanup import report_blank_lines
from rosenblatt.data.readers.text import TextBlock
from rosenblatt.data.table import MAX_BLANK_LINE_COUNT, ExpectedLayout, SourceTable, TableChunk, TableLayout
from rosenblatt.errors import DataError
from rosenblatt.utils.text import NUMBER_PATTERN, quote_value

MAX_INDEX = 1_000_000_000
LIBSVM_LAYOUT = TableLayout(("features", "label"), has_header=True, delimiter=None)

_ROW_PATTERN = re.compile(rf"\s*(?:[^\s:;]+\s+)?(?:qid:\S+\s+)?[0-9]+:{NUMBER_PATTERN}(?:\s+[0-9]+:\S*)*\s*")


def is_libsvm(text: str, expected_layout: ExpectedLayout) -> bool:
    """Return whether most of the first 50 lines of `text` are LIBSVM rows."""
    lines = [line.partition("#")[0] for line in text.split("\n")[:50]]
    rows = [line for line in lines if len(line.split()) > 1]
    match_count = sum(_ROW_PATTERN.fullmatch(line.rstrip("0123456789 ") + "0") is not None for line in rows)
    is_expected = (expected_layout.column_names, expected_layout.delimiter) == (LIBSVM_LAYOUT.column_names, None)
    if is_expected and all(map(_ROW_PATTERN.fullmatch, rows)):
        return any(re.fullmatch(rf"\s*{NUMBER_PATTERN}\s*|[^,;]*:.*", line) for line in lines)
    # If the first line is a header, cells such as 10:30 are times.
    return 2 * match_count > len(rows) and ":" in rows[0]


def read_libsvm(blocks: Iterable[TextBlock], source: str, expected_layout: ExpectedLayout) -> SourceTable:
    """Read a table with a column of (index, value) lists and a column of labels."""
    diagnostics: list[Diagnostic] = []
    chunks = report_blank_lines((_parse_block(block, source) for block in blocks), expected_layout, diagnostics)
    return SourceTable(source, LIBSVM_LAYOUT, filter(len, chunks), diagnostics)


def _parse_block(block: TextBlock, source: str) -> TableChunk:
    text, first_line_number, fraction_read = block
    uncommented_text = pl.col("text").str.replace(r"#.*", "").str.replace(r"qid:\S*", "")
    first_token = pl.col("words").list.first()
    has_label = ~first_token.str.contains(":", literal=True)
    rows = (
        pl.DataFrame({"text": text.split("\n")})
        .with_row_index("line", first_line_number)
        .select("line", words=uncommented_text.str.replace_all(r"\s{2,}|\t", " ").str.strip_chars())
        .filter(pl.col("words") != "")
        .with_columns(pl.col("words").str.split(" "))
        .select(
            "line",
            label=pl.when(has_label).then(first_token),
            words=pl.col("words").list.slice(has_label.cast(pl.Int64)),
        )
    )
    entry_fields = pl.element().str.splitn(":", 2).struct
    entry = pl.struct(
        index=entry_fields[0].cast(pl.Int64, strict=False), value=entry_fields[1].cast(pl.Float64, strict=False)
    )
    features = rows["words"].list.eval(entry)
    _validate_rows(rows, features, source)
    cells = pl.DataFrame({"features": features, "label": rows["label"]})
    line_numbers = rows["line"].to_numpy().astype(np.int64)
    blank_line_numbers = np.setdiff1d(
        np.arange(first_line_number, first_line_number + text.count("\n")), line_numbers, assume_unique=True
    )
    reported_blank_lines = tuple(blank_line_numbers[:MAX_BLANK_LINE_COUNT].tolist())
    return TableChunk(cells, line_numbers, source, fraction_read=fraction_read, blank_line_numbers=reported_blank_lines)


def extract_sparse_entries(features: pl.Series) -> tuple[NDArray[np.int64], pl.Series, pl.Series]:
    """Return the row index, feature index and value of every entry."""
    entry_counts = features.list.len().to_numpy()
    entries = features.filter(entry_counts > 0).explode().struct
    return np.repeat(np.arange(len(entry_counts)), entry_counts), entries["index"], entries["value"]


def _validate_rows(rows: pl.DataFrame, features: pl.Series, source: str) -> None:
    if (is_multilabel := rows["label"].str.contains(",", literal=True)).any():
        row_index = is_multilabel.arg_true()[0]
        raise DataError(
            f"{source}, line {rows['line'][row_index]}: {quote_value(rows['label'][row_index])} is several labels. "
            "Give each row one class."
        )
    row_indices, feature_indices, values = extract_sparse_entries(features)
    is_valid = (feature_indices.is_between(0, MAX_INDEX) & values.is_finite()).fill_null(False)
    if not is_valid.all():
        entry_index = (~is_valid).arg_true()[0]
        row_index = int(row_indices[entry_index])
        token = rows["words"][row_index][entry_index - int(np.searchsorted(row_indices, row_index))]
        raise DataError(
            f"{source}, line {rows['line'][row_index]}: {quote_value(token)} is not index:value with a finite "
            f"value and an index from 0 to {MAX_INDEX:,}, the limit. Correct it."
        )
    entry_keys = row_indices * (MAX_INDEX + 1) + feature_indices.to_numpy()
    entry_keys.sort(kind="stable")
    if len(duplicate_keys := entry_keys[1:][entry_keys[1:] == entry_keys[:-1]]):
        row_index, duplicate_index = divmod(int(duplicate_keys[0]), MAX_INDEX + 1)
        raise DataError(f"{source}, line {rows['line'][row_index]}: index {duplicate_index} occurs twice. Keep one.")
