"""Label counts and a uniform random sample of a table's rows, in bounded memory (bottom-k reservoir sampling)."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rosenblatt.data.parsers.categories import (
    MISSING_TOKENS,
    compute_category_key,
    compute_category_keys,
    count_raw_values,
    normalize_raw_value,
)
from rosenblatt.data.parsers.numbers import cast_numeric_columns
from rosenblatt.data.schema.column_options import get_exact_columns
from rosenblatt.data.table import SourceTable, TableChunk
from rosenblatt.errors import DataError
from rosenblatt.message_templates import OptionReference
from rosenblatt.utils.text import quote_value

MAX_SAMPLE_ROW_COUNT = 100_000
MAX_SAMPLE_CELL_COUNT = 2_000_000
_MAX_RAW_LABEL_COUNT = 100_000


@dataclass(frozen=True)
class RowSample:
    """A random sample of labelled rows. Addition returns the sample of the union of both sets of rows."""

    target: str
    label_counts: pl.DataFrame  # each raw label (`spelling`) and its `count`
    cells: pl.DataFrame  # in file order
    sampling_keys: NDArray[np.float64]  # one random key for each row; the rows with the lowest keys are kept
    row_count: int
    missing_label_counts: Counter[str]  # the unlabelled rows, by missing-value token

    @property
    def is_complete(self) -> bool:
        return self.cells.height == self.row_count

    @property
    def has_implicit_class(self) -> bool:
        """Whether the label has one value and is otherwise missing, like a checkbox."""
        return bool(self.missing_label_counts) and compute_category_keys(self.label_counts["spelling"]).n_unique() == 1

    def finalize(self) -> RowSample:
        """Return the final sample, in which unlabelled rows are either the implicit class or removed."""
        if self.has_implicit_class:
            return replace(self, row_count=self.row_count + self.missing_label_counts.total())
        labels = compute_category_keys(self.cells[self.target], normalize_raw_value).fill_null("")
        keep_mask = ~labels.is_in(list(self.missing_label_counts)).to_numpy()
        if keep_mask.all():
            return self
        return replace(self, cells=self.cells.filter(keep_mask), sampling_keys=self.sampling_keys[keep_mask])

    def __add__(self, other: RowSample) -> RowSample:
        label_counts = pl.concat([self.label_counts, other.label_counts], how="vertical_relaxed")
        label_counts = label_counts.group_by("spelling").agg(pl.sum("count"))
        if label_counts.height > _MAX_RAW_LABEL_COUNT:
            raise DataError(
                t"The label {quote_value(self.target)} has over {_MAX_RAW_LABEL_COUNT:,} values, so it looks "
                t"continuous, or like an identifier. Choose a column of classes with "
                t"{OptionReference('target')}."
            )
        sampling_keys = np.concatenate([self.sampling_keys, other.sampling_keys])
        keep_mask = _mask_lowest_keys(sampling_keys, self.cells.width)
        frames_and_masks = zip((self.cells, other.cells), np.split(keep_mask, [len(self.sampling_keys)]), strict=True)
        cells = pl.concat([frame.filter(mask) for frame, mask in frames_and_masks], how="vertical_relaxed")
        row_count = self.row_count + other.row_count
        missing_label_counts = self.missing_label_counts + other.missing_label_counts
        return RowSample(
            self.target,
            label_counts,
            _copy_string_buffers(cells),
            sampling_keys[keep_mask],
            row_count,
            missing_label_counts,
        )


def sample_chunks(
    table: SourceTable, target: str, verbatim_columns: Collection[str], seed: int = 0
) -> Iterator[tuple[TableChunk, RowSample]]:
    """Yield each chunk's labelled rows and their sample. Numeric strings outside `verbatim_columns` are cast.

    Unlabelled rows are kept until a second class is seen, since they may be the implicit class.
    """
    rng = np.random.default_rng(seed)
    seen_classes: set[str] = set()
    row_count = 0
    for source_chunk in table.chunks:
        indexed_chunk = replace(source_chunk, row_indices=row_count + np.arange(len(source_chunk)))
        row_count += len(indexed_chunk)
        exact_columns = get_exact_columns(indexed_chunk.read_options, table)
        compute_key = partial(compute_category_key, missing_tokens=("",) if target in exact_columns else MISSING_TOKENS)
        label_keys = compute_category_keys(indexed_chunk.cells[target], compute_key)
        is_labelled = label_keys.is_not_null().to_numpy()
        seen_classes.update(label_keys.drop_nulls().unique().head(2) if len(seen_classes) < 2 else ())
        missing_label_counts = count_raw_values(indexed_chunk.cells[target].filter(~is_labelled))
        label_counts = indexed_chunk.cells[target].filter(is_labelled).alias("spelling").value_counts()
        label_counts = label_counts.with_columns(pl.col("count").cast(pl.Int64))
        chunk = indexed_chunk if len(seen_classes) < 2 else indexed_chunk.select_rows(is_labelled)
        cells = cast_numeric_columns(
            chunk.cells, {target, *verbatim_columns, *exact_columns}, chunk.read_options.decimal
        )
        sampling_keys = rng.random(len(chunk))
        is_sampled = _mask_lowest_keys(sampling_keys, cells.width)
        labelled_count = int(is_labelled.sum())
        sample = RowSample(
            target,
            label_counts,
            cells.filter(is_sampled),
            sampling_keys[is_sampled],
            labelled_count,
            missing_label_counts,
        )
        yield replace(chunk, cells=cells), sample


def merge_samples(table: SourceTable, samples: Iterable[RowSample]) -> RowSample:
    remaining_samples = iter(samples)
    first_sample = next(remaining_samples, None)
    if first_sample is None:
        raise DataError(f"{table.source} has no rows.")
    return sum(remaining_samples, first_sample).finalize()


def _mask_lowest_keys(sampling_keys: NDArray[np.float64], column_count: int) -> NDArray[np.bool_]:
    sample_size = max(1000, min(MAX_SAMPLE_ROW_COUNT, MAX_SAMPLE_CELL_COUNT // column_count))
    return sampling_keys < (
        np.partition(sampling_keys, sample_size)[sample_size] if len(sampling_keys) > sample_size else np.inf
    )


def _copy_string_buffers(frame: pl.DataFrame) -> pl.DataFrame:
    """Return a copy of `frame` that holds no reference to the string buffers of the chunks it was sampled from."""
    frame = frame.rechunk()
    string_columns = frame.select(pl.col(pl.String))
    return frame.with_columns(pl.read_ipc(string_columns.write_ipc(None).getvalue())) if string_columns.width else frame
