"""`FeatureEncoder`: a model's list of features, which is derived from a table's columns and applied to batches."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rosenblatt.core.arrays import Floats
from rosenblatt.data.features.inputs import (
    CalendarFeature,
    CategoricalFeature,
    DenseFeature,
    IndicatorFeature,
    NumericFeature,
)
from rosenblatt.data.features.sparse_features import DocumentFrequencies, ListFeature, SparseFeature, TextFeature
from rosenblatt.data.features.values import ColumnBatch, build_column_batch
from rosenblatt.data.schema.columns import CalendarComponent, ColumnSpec, NumericComponent, get_secondary_column_name

_MAX_INTERVAL_DATE_COUNT = 4  # The interval between each pair of the first date columns is a feature.


@dataclass
class _FeatureCollector:
    """The `FeatureBuilder` to which each column type adds its features."""

    sample: ColumnBatch
    is_linear: bool
    features: list[DenseFeature] = field(default_factory=list)
    sparse_features: list[TextFeature | SparseFeature] = field(default_factory=list)

    def has_time_of_day(self, column: ColumnSpec) -> bool:
        local_days = self.sample.columns[get_secondary_column_name(column.name)]
        return bool((local_days % 1 > 0).any())

    def add_numeric(self, name: str, component: NumericComponent, special_tokens: tuple[str, ...] = ()) -> None:
        self.features.append(NumericFeature(name, component, special_tokens=special_tokens))

    def add_calendar(self, name: str, component: CalendarComponent) -> None:
        self.features.append(CalendarFeature(name, component))

    def add_categorical(self, name: str) -> None:
        self.features.append(CategoricalFeature(name))

    def add_text(self, name: str) -> None:
        self.sparse_features.append(TextFeature(name))

    def add_list(self, name: str) -> None:
        self.sparse_features.append(ListFeature(name))

    def add_sparse(self, name: str) -> None:
        self.sparse_features.append(SparseFeature(name))


@dataclass(frozen=True)
class FeatureEncoder:
    features: tuple[DenseFeature, ...]
    sparse_features: tuple[TextFeature | SparseFeature, ...] = ()

    @classmethod
    def from_columns(
        cls, columns: Sequence[ColumnSpec], sample: ColumnBatch, is_linear: bool = False
    ) -> FeatureEncoder:
        """Return an unfitted encoder with every feature of `columns`. It has no levels or vocabulary yet.

        With `is_linear`, numeric columns come first, and a timestamp also gets a categorical hour feature.
        """
        collector = _FeatureCollector(sample, is_linear)
        ordered_columns = sorted(columns, key=lambda column: not column.type.is_number) if is_linear else columns
        for column in ordered_columns:
            column.type.add_features(column, collector)
        date_names = [column.name for column in columns if column.type.is_date][:_MAX_INTERVAL_DATE_COUNT]
        intervals = [NumericFeature(start, "interval", end) for start, end in combinations(date_names, 2)]
        return cls((*collector.features, *intervals), tuple(collector.sparse_features))

    @property
    def all_features(self) -> tuple[DenseFeature | TextFeature | SparseFeature, ...]:
        """The dense features followed by the sparse features, in the order in which a model's terms index them."""
        return (*self.features, *self.sparse_features)

    def count_values(
        self, batch: ColumnBatch, multiplicities: Floats | None = None, class_indices: NDArray[Any] | None = None
    ) -> list[Any]:
        """Return the level counts or document frequencies of each categorical or sparse feature.

        The lists of two blocks can be added elementwise. `multiplicities` holds each row's frequency weight.
        """
        features = [
            feature
            for feature in self.all_features
            if isinstance(feature, CategoricalFeature | TextFeature | SparseFeature)
        ]
        if not features:
            return []
        names = list(dict.fromkeys(name for feature in self.all_features for name in feature.source_columns))
        row_support = batch.measure_support(names, multiplicities, class_indices=class_indices)
        return [feature.count_values(batch, row_support) for feature in features]

    def fit(self, counts: list[Any], min_rows: int, max_dense_term_count: int = 0) -> FeatureEncoder:
        """Return the encoder with the levels and terms whose support reaches `min_rows`.

        The `max_dense_term_count` most frequent terms of each list or LIBSVM column become dense features.
        """
        remaining_counts = iter(counts)
        features = [
            feature.add_levels(next(remaining_counts), min_rows, is_update=False)
            if isinstance(feature, CategoricalFeature)
            else feature
            for feature in self.features
        ]
        sparse_features = []
        for sparse_feature, term_counts in zip(self.sparse_features, remaining_counts, strict=True):
            if isinstance(sparse_feature, SparseFeature) and max_dense_term_count:
                dense_features, term_counts = _extract_dense_features(
                    sparse_feature, term_counts, min_rows, max_dense_term_count
                )
                features += dense_features
            sparse_features.append(sparse_feature.fit(term_counts, min_rows))
        return FeatureEncoder(
            tuple(features), tuple(sparse_feature for sparse_feature in sparse_features if sparse_feature.vocabulary)
        )

    def prepare_batch(self, parsed: pl.DataFrame, columns: Sequence[ColumnSpec]) -> ColumnBatch:
        """Convert `parsed` inference rows to a batch, with the tokenizers from training."""
        tokenizers = {
            sparse_feature.column: sparse_feature.tokenizer
            for sparse_feature in self.sparse_features
            if isinstance(sparse_feature, TextFeature)
        }
        return build_column_batch(parsed, columns, tokenizers)

    def encode(self, batch: ColumnBatch) -> tuple[int, list[Any], list[Any]]:
        """Return the row count, each dense feature's values, and each sparse feature's matrix."""
        columns = [feature.transform(batch) for feature in self.features]
        return len(batch), columns, [sparse_feature.transform(batch) for sparse_feature in self.sparse_features]


def _extract_dense_features(
    feature: SparseFeature, counts: DocumentFrequencies, min_rows: int, max_term_count: int
) -> tuple[list[DenseFeature], DocumentFrequencies]:
    """Return a dense feature for each of the most frequent terms, and the counts of the remaining terms."""
    top_counts = replace(counts, frequencies=counts.select_top_terms(max_term_count))
    top_terms = feature.fit(top_counts, min_rows).vocabulary
    dense_features: list[DenseFeature]
    if isinstance(feature, ListFeature):
        dense_features = [IndicatorFeature(feature.column, term) for term in top_terms]
    else:
        dense_features = [NumericFeature(feature.column, "entry", term) for term in top_terms]
    return dense_features, replace(counts, frequencies=counts.frequencies.filter(~pl.col("term").is_in(top_terms)))


def build_exact_matrix(
    parsed: pl.DataFrame, columns: Sequence[ColumnSpec], max_cell_count: int
) -> tuple[Floats | None, list[str]]:
    """Return a matrix of unscaled numbers and one-hot levels, and its column names.

    The matrix is None if it would have more than `max_cell_count` cells.
    """
    batch = build_column_batch(parsed, columns)
    unfitted_encoder = FeatureEncoder.from_columns(columns, batch, is_linear=True)
    encoder = unfitted_encoder.fit(unfitted_encoder.count_values(batch), min_rows=1)
    _, dense_values, sparse_matrices = encoder.encode(batch)
    names = []
    sources: list[tuple[NDArray[Any], int | None]] = []  # each matrix column's feature values and level index
    for feature, feature_values in zip(encoder.features, dense_values, strict=True):
        if not isinstance(feature, CategoricalFeature):
            names.append(feature.name)
            sources.append((feature_values, None))
            continue
        for level in np.unique(feature_values).tolist():
            names.append(f"{feature.name} = {feature.levels[level]}" if level else f"{feature.name} is missing")
            sources.append((feature_values, level))
    names += [name for feature in encoder.sparse_features for name in feature.feature_names]
    if len(batch) * len(names) > max_cell_count:
        return None, names
    blocks = [feature_values if level is None else feature_values == level for feature_values, level in sources]
    blocks += [matrix.toarray() for matrix in sparse_matrices]
    return np.column_stack([np.empty((len(batch), 0)), *blocks]), names
