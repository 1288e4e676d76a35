"""Encoding texts (TF-IDF), lists and LIBSVM rows as sparse matrices."""

import math
import zlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from rosenblatt.core.arrays import Floats
from rosenblatt.core.privacy import RowSupport
from rosenblatt.data.features.base import ColumnFeature
from rosenblatt.data.features.values import ColumnBatch, SparseColumn, Tokenizer

MAX_TERM_COUNT = 2**20


@dataclass(frozen=True)
class DocumentFrequencies:
    """The number of rows that contain each term. Addition merges the counts of two sets of rows."""

    row_count: int
    empty_row_count: int
    frequencies: pl.DataFrame  # columns: `term`, `rows` (document frequency), `support`, `sketch`

    @classmethod
    def from_column(cls, column: SparseColumn, row_support: RowSupport) -> Self:
        term_indices = column.counts.indices
        term_count = len(column.vocabulary)
        row_lengths = np.diff(column.counts.indptr)
        row_indices = np.repeat(np.arange(len(row_lengths)), row_lengths)
        term_row_counts = np.bincount(term_indices, minlength=term_count)
        supports = row_support.sum_supports(term_indices, term_count, row_indices)
        sketches = row_support.sketch_rows(term_indices, term_count, row_indices)
        terms = pl.DataFrame(
            {"term": column.vocabulary, "rows": term_row_counts, "support": supports, "sketch": sketches}
        )
        return cls(len(row_lengths), int((row_lengths == 0).sum()), terms.filter(term_row_counts > 0))

    @classmethod
    def from_vocabulary(cls, text: TextFeature, term_row_counts: Floats, row_count: int) -> Self:
        """Return the counts behind a fitted `text`, whose terms are all known to have enough support."""
        terms = pl.DataFrame(
            [text.vocabulary, term_row_counts.round()], {"term": pl.String, "rows": pl.Int64}, orient="col"
        )
        terms = terms.with_columns(support=math.inf, sketch=pl.lit(0, pl.UInt64))
        return cls(row_count, round(row_count * text.empty_fraction), terms)

    def __add__(self, other: DocumentFrequencies) -> DocumentFrequencies:
        # Supports are not additive, since one block may duplicate another's rows.
        term_groups = pl.concat([self.frequencies, other.frequencies]).group_by("term")
        terms = term_groups.agg(pl.sum("rows"), pl.max("support"), pl.col("sketch").bitwise_or())
        terms = terms.with_columns(support=pl.max_horizontal("support", pl.col("sketch").bitwise_count_ones()))
        merged_counts = DocumentFrequencies(
            self.row_count + other.row_count, self.empty_row_count + other.empty_row_count, terms
        )
        if terms["term"].dtype == pl.String and terms.height > 4 * MAX_TERM_COUNT:
            return replace(
                merged_counts, frequencies=merged_counts.select_top_terms(2 * MAX_TERM_COUNT)
            )  # bounds memory
        return merged_counts

    def select_top_terms(self, max_term_count: int) -> pl.DataFrame:
        return (
            self.frequencies.top_k(max_term_count, by=["rows", "term"])
            if self.frequencies.height > max_term_count
            else self.frequencies
        )


@dataclass(frozen=True)
class TextFeature(ColumnFeature):
    """Sublinear TF-IDF with L2-normalized rows: (1 + log tf) * (1 + log((1 + n) / (1 + df)))."""

    column: str
    vocabulary: tuple[str, ...] = ()
    idf: tuple[float, ...] | None = ()  # if None, the features are binary
    empty_fraction: float = 0.0  # the fraction of training rows without any term
    tokenizer: Tokenizer = field(default_factory=Tokenizer)
    hash_bucket_count: int | None = None  # if set, a term's key is its CRC-32 modulo this

    role = "text"

    @property
    def source_columns(self) -> tuple[str, ...]:
        return (self.column,)

    @cached_property
    def feature_names(self) -> list[str]:
        return [f'{self.column} has "{term}"' for term in self.vocabulary]

    @cached_property
    def _vocabulary_keys(self) -> pl.Series:
        return self._compute_term_keys(pl.Series(self.vocabulary, dtype=pl.String))

    @cached_property
    def _idf_array(self) -> Floats:
        return np.array(self.idf)

    def count_values(self, batch: ColumnBatch, row_support: RowSupport) -> DocumentFrequencies:
        return DocumentFrequencies.from_column(batch.columns[self.column], row_support)

    def fit(self, counts: DocumentFrequencies, min_rows: int) -> Self:
        retained_terms = counts.select_top_terms(MAX_TERM_COUNT).filter(pl.col("support") >= min_rows).sort("term")
        idf_values = (
            1 + math.log((1 + counts.row_count) / (1 + document_frequency))
            for document_frequency in retained_terms["rows"]
        )
        empty_fraction = counts.empty_row_count / counts.row_count
        return replace(
            self, vocabulary=tuple(retained_terms["term"]), idf=tuple(idf_values), empty_fraction=empty_fraction
        )

    def transform(self, batch: ColumnBatch) -> Any:
        column: SparseColumn = batch.columns[self.column]
        X = _align_to_vocabulary(column, self._compute_term_keys(column.vocabulary), self._vocabulary_keys)
        if self.idf is None:
            X.data[:] = 1
            return X
        X.data = (1 + np.log(X.data)) * self._idf_array[X.indices]
        row_indices = np.repeat(np.arange(len(batch)), np.diff(X.indptr))
        X.data /= np.sqrt(np.bincount(row_indices, X.data**2, len(batch)))[row_indices]
        return X

    def _compute_term_keys(self, terms: pl.Series) -> pl.Series:
        if self.hash_bucket_count is None:
            return terms
        return pl.Series([zlib.crc32(term.encode()) % self.hash_bucket_count for term in terms], dtype=pl.Int64)


@dataclass(frozen=True)
class SparseFeature(ColumnFeature):
    """The unscaled values of a LIBSVM file. The vocabulary holds their feature indices."""

    column: str
    vocabulary: tuple[Any, ...] = ()

    role = "sparse"

    @property
    def source_columns(self) -> tuple[str, ...]:
        return (self.column,)

    @cached_property
    def feature_names(self) -> list[str]:
        return [f"feature {index}" for index in self.vocabulary]

    def count_values(self, batch: ColumnBatch, row_support: RowSupport) -> DocumentFrequencies:
        return DocumentFrequencies.from_column(batch.columns[self.column], row_support)

    def fit(self, counts: DocumentFrequencies, min_rows: int) -> Self:
        return replace(self, vocabulary=tuple(counts.frequencies["term"].sort()))

    def transform(self, batch: ColumnBatch) -> Any:
        column: SparseColumn = batch.columns[self.column]
        return _align_to_vocabulary(column, column.vocabulary, pl.Series(self.vocabulary, dtype=pl.Int64))


@dataclass(frozen=True)
class ListFeature(SparseFeature):
    """A binary indicator for each value of a list column."""

    role = "list"

    @cached_property
    def feature_names(self) -> list[str]:
        return [f'{self.column} has "{value}"' for value in self.vocabulary]

    def fit(self, counts: DocumentFrequencies, min_rows: int) -> Self:
        retained_terms = counts.select_top_terms(MAX_TERM_COUNT).filter(pl.col("support") >= min_rows)
        return replace(self, vocabulary=tuple(retained_terms["term"].sort()))

    def transform(self, batch: ColumnBatch) -> Any:
        column: SparseColumn = batch.columns[self.column]
        X = _align_to_vocabulary(column, column.vocabulary, pl.Series(self.vocabulary, dtype=pl.String))
        X.data[:] = 1
        return X


def _align_to_vocabulary(column: SparseColumn, term_keys: pl.Series, vocabulary_keys: pl.Series) -> Any:
    """Return the counts of `column` with one matrix column for each of `vocabulary_keys`. Other terms are dropped."""
    vocabulary_indices = np.arange(len(vocabulary_keys), dtype=np.int32)
    term_positions = term_keys.replace_strict(vocabulary_keys, vocabulary_indices, default=-1, return_dtype=pl.Int32)
    counts = column.counts
    column_indices = term_positions.to_numpy()[counts.indices]
    is_in_vocabulary = column_indices >= 0
    row_offsets = np.append(0, is_in_vocabulary.cumsum())[counts.indptr].astype(counts.indptr.dtype)
    return type(counts)(
        (counts.data[is_in_vocabulary], column_indices[is_in_vocabulary], row_offsets),
        (counts.shape[0], len(vocabulary_keys)),
    )
