"""Hashing of parsed columns for duplicate detection, after the normalization that the model applies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from rosenblatt.core.arrays import sum_by_index
from rosenblatt.core.privacy import Hashes
from rosenblatt.data.features.values import CategoricalColumn, ColumnBatch, SparseColumn
from rosenblatt.data.schema.columns import ColumnSpec, get_secondary_column_name, replace_sentinels_with_nan
from rosenblatt.gam.duplicates import MatchColumn
from rosenblatt.gam.hash_groups import hash_bits, hash_numbers


@dataclass(frozen=True, eq=False)
class RowHasher:
    """Hashes cells consistently across blocks, ignoring letter case, whitespace and token order."""

    columns: Sequence[ColumnSpec]
    # By text column, the tokens that several rows of the sample have. No other token can become a feature.
    vocabularies: Mapping[str, pl.Series]

    @classmethod
    def from_sample(cls, columns: Sequence[ColumnSpec], values: ColumnBatch) -> Self:
        texts = {column.name: values.columns[column.name] for column in columns if column.type.is_text}
        return cls(columns, {name: text.vocabulary.filter(_count_documents(text) > 1) for name, text in texts.items()})

    def hash_columns(self, values: ColumnBatch) -> list[Hashes]:
        return [self._hash_column(column, values, salt) for salt, column in enumerate(self.columns)]

    def describe_columns(self, values: ColumnBatch) -> list[MatchColumn]:
        match_columns = []
        for column, hashes in zip(self.columns, self.hash_columns(values), strict=True):
            cells = values.columns[column.name]
            if isinstance(cells, CategoricalColumn):
                match_columns.append(MatchColumn("category", hashes))
            elif isinstance(cells, SparseColumn):
                tokens = self._drop_rare_tokens(column, cells)
                log_frequencies = np.log(np.maximum(1, _count_documents(tokens)) / len(values))
                match_columns.append(MatchColumn("tokens", hashes, np.exp((tokens.counts != 0) @ log_frequencies)))
            elif column.type.is_number_pair:
                match_columns.append(MatchColumn("number", hashes))
            else:
                numbers = replace_sentinels_with_nan(cells)
                match_columns.append(MatchColumn("date" if column.type.is_date else "number", hashes, numbers))
        return match_columns

    def _hash_column(self, column: ColumnSpec, values: ColumnBatch, salt: int) -> Hashes:
        cells = values.columns[column.name]
        if isinstance(cells, CategoricalColumn):
            return hash_bits(pl.Series(cells.keys, dtype=pl.String).hash().to_numpy(), salt)[cells.value_indices]
        if isinstance(cells, SparseColumn):
            return hash_bits(_hash_token_counts(self._drop_rare_tokens(column, cells)), salt)
        hashes = hash_numbers(cells, salt)
        if column.type.is_number_pair:
            return hash_bits(hashes + hash_numbers(values.columns[get_secondary_column_name(column.name)], -1), salt)
        return hashes

    def _drop_rare_tokens(self, column: ColumnSpec, tokens: SparseColumn) -> SparseColumn:
        if column.name not in self.vocabularies:
            return tokens
        indices = tokens.vocabulary.is_in(self.vocabularies[column.name].implode()).arg_true().to_numpy()
        return replace(tokens, counts=tokens.counts[:, indices], vocabulary=tokens.vocabulary[indices])


def _count_documents(tokens: SparseColumn) -> np.ndarray:
    return sum_by_index(tokens.counts.indices, size=len(tokens.vocabulary))


def _hash_token_counts(tokens: SparseColumn) -> Hashes:
    """Return each row's sum of the hashes of its (token, count) entries."""
    entries = hash_bits(
        tokens.vocabulary.hash().to_numpy()[tokens.counts.indices] + hash_numbers(tokens.counts.data, 0), 0
    )
    running_sums = np.cumulative_sum(entries, include_initial=True)
    hashes: Hashes = np.diff(running_sums[tokens.counts.indptr])
    return hashes
