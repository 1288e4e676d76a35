"""Parsed columns as NumPy arrays, category indices and term counts, which are fast to slice by row."""

import sys
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rosenblatt.core.arrays import Floats
from rosenblatt.core.privacy import Hashes, RowSupport, SparseTokens, hash_numbers, measure_row_support, mix_bits
from rosenblatt.data.parsers.categories import MISSING_TOKENS, normalize_cells
from rosenblatt.data.readers import libsvm
from rosenblatt.data.schema.columns import ColumnSpec, ColumnStorage, get_secondary_column_name

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Scripts without spaces between words. The two marks lengthen or repeat a Japanese syllable.
_UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}ー々\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"


@dataclass(frozen=True)
class Tokenizer:
    """Splits text into words, currency symbols, emoji, "!" and "?", and single characters of unspaced scripts.

    With `ngrams`, token bigrams are terms too, and so are character trigrams in such scripts.

    >>> Tokenizer().tokenize(pl.Series(["Win £5", "ラーメン"]))[2].to_list()
    ['5', 'win', '£', 'メ', 'ラ', 'ン', 'ー', 'win £', '£ 5',
     'メン', 'ラー', 'ーメ', 'ラーメ', 'ーメン']
    """

    pattern: str = rf"[{_UNSPACED_SCRIPTS}]|[\w--[{_UNSPACED_SCRIPTS}]]+|[\p{{Sc}}\p{{Extended_Pictographic}}!?]"
    ngrams: bool = True

    def tokenize(self, cells: pl.Series) -> tuple[NDArray[Any], NDArray[Any], pl.Series]:
        """Return the row index and the term index of each term occurrence, and the vocabulary."""
        text = normalize_cells(cells).str.to_lowercase().replace(MISSING_TOKENS, "").fill_null("")
        token_lists = text.str.extract_all(self.pattern)
        row_indices = np.repeat(np.arange(len(cells), dtype=np.int32), token_lists.list.len().to_numpy())
        token_stream = token_lists.explode().drop_nulls()
        tokens = token_stream.unique().sort()
        token_indices = token_stream.cast(pl.Enum(tokens)).to_physical().to_numpy().astype(np.int64)
        if not self.ngrams or not len(tokens):
            return row_indices, token_indices, tokens

        is_unspaced = tokens.str.contains(f"^[{_UNSPACED_SCRIPTS}]").to_numpy()
        bigram_starts = np.flatnonzero(row_indices[1:] == row_indices[:-1])
        first_tokens, second_tokens, bigram_indices = _factorize_pairs(
            token_indices[bigram_starts], token_indices[bigram_starts + 1], len(tokens)
        )
        is_character_bigram = is_unspaced[first_tokens] & is_unspaced[second_tokens]
        bigrams = (
            tokens[first_tokens] + pl.Series([" ", ""])[is_character_bigram.astype(np.intp)] + tokens[second_tokens]
        )

        # Two overlapping character bigrams form a trigram.
        is_character_occurrence = is_character_bigram[bigram_indices]
        trigram_starts = np.flatnonzero(
            is_character_occurrence[:-1] & is_character_occurrence[1:] & (np.diff(bigram_starts) == 1)
        )
        leading_bigrams, last_tokens, trigram_indices = _factorize_pairs(
            bigram_indices[trigram_starts], token_indices[bigram_starts[trigram_starts] + 2], len(tokens)
        )
        return (
            np.concatenate([row_indices, row_indices[bigram_starts], row_indices[bigram_starts[trigram_starts]]]),
            np.concatenate([token_indices, len(tokens) + bigram_indices, len(tokens) + len(bigrams) + trigram_indices]),
            pl.concat([tokens, bigrams, bigrams[leading_bigrams] + tokens[last_tokens]]),
        )


def _factorize_pairs(
    first: NDArray[Any], second: NDArray[Any], radix: int
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Return both members of each distinct pair, and each pair's index among them. `radix` must exceed `second`."""
    distinct_keys, pair_indices = np.unique(first * radix + second, return_inverse=True)
    return distinct_keys // radix, distinct_keys % radix, pair_indices


LIST_TOKENIZER = Tokenizer(r"[^;\s](?:[^;]*[^;\s])?", ngrams=False)  # matches the output of `parse_lists`
type RowSelection = NDArray[np.bool_] | NDArray[np.intp] | slice


@dataclass(frozen=True)
class CategoricalColumn:
    """A dictionary-encoded column. Row i has the raw value and the key at index `value_indices[i]`."""

    value_indices: NDArray[np.int32]
    raw_values: Sequence[str]
    keys: Sequence[str]  # "" for a missing value

    def __getitem__(self, selection: RowSelection) -> CategoricalColumn:
        return CategoricalColumn(self.value_indices[selection], self.raw_values, self.keys)

    def hash_keys(self) -> Hashes:
        """Return a hash of each row's key that ignores letter case, and is the same in every block."""
        key_checksums = np.array([zlib.crc32(key.lower().encode()) for key in self.keys], np.uint64)
        return mix_bits(key_checksums)[self.value_indices]


@dataclass(frozen=True)
class SparseColumn:
    """A column of texts, lists or LIBSVM rows. `counts[i, j]` is the count of `vocabulary[j]` in row i."""

    counts: csr_array
    vocabulary: pl.Series
    texts: pl.Series | None = None

    def __getitem__(self, selection: RowSelection) -> SparseColumn:
        row_indices = np.arange(self.counts.shape[0])[selection]
        return SparseColumn(
            self.counts[row_indices], self.vocabulary, None if self.texts is None else self.texts[row_indices]
        )

    @cached_property
    def _column_major_counts(self) -> tuple[dict[Any, int], Any]:
        return {term: term_index for term_index, term in enumerate(self.vocabulary)}, self.counts.tocsc()

    def get_term_values(self, term: Any) -> Floats:
        """Return the count of `term` in each row."""
        term_indices, counts = self._column_major_counts
        term_values = np.zeros(self.counts.shape[0])
        if term in term_indices:
            entry_slice = slice(*counts.indptr[term_indices[term] : term_indices[term] + 2])
            term_values[counts.indices[entry_slice]] = counts.data[entry_slice]
        return term_values


@dataclass(frozen=True)
class ColumnBatch:
    """A batch of rows, stored by column. Numbers and dates are floats, with NaN for a missing value."""

    row_count: int
    columns: Mapping[str, Any]  # Floats, CategoricalColumn or SparseColumn

    def __len__(self) -> int:
        return self.row_count

    def select_rows(self, selection: RowSelection) -> ColumnBatch:
        row_count = len(np.empty(self.row_count, bool)[selection])
        return ColumnBatch(row_count, _LazyRowSelection(self.columns, selection))

    def measure_support(
        self,
        names: Sequence[str],
        multiplicities: Floats | None = None,
        *,
        class_indices: NDArray[Any] | None = None,
        leave_one_out: bool = False,
    ) -> RowSupport:
        """Return the support of the rows, compared in the columns `names`. See `measure_row_support`."""
        columns = []
        sparse_columns = []
        for name in names:
            column = self.columns[name]
            if isinstance(column, SparseColumn):
                sparse_columns.append(SparseTokens.from_matrix(column.counts, column.vocabulary.hash().to_numpy()))
            else:
                columns.append(column.hash_keys() if isinstance(column, CategoricalColumn) else column)
        return measure_row_support(
            self.row_count,
            columns,
            sparse_columns,
            multiplicities,
            class_indices=class_indices,
            leave_one_out=leave_one_out,
        )

    def compute_checksum(self, names: Sequence[str], class_indices: NDArray[Any]) -> int:
        """Return a checksum of the rows' class indices and first columns, which does not depend on row order.

        A cell contributes only two bits, so a quarter of all guesses at it match and none is confirmed.
        """
        row_hashes = hash_numbers(class_indices)
        for name in names[:8]:
            column = self.columns[name]
            if isinstance(column, CategoricalColumn):
                column = column.hash_keys()
            elif isinstance(column, SparseColumn):
                column = column.counts.sum(axis=1)
            row_hashes = mix_bits(row_hashes + hash_numbers(column) % 4)
        return int((row_hashes % 2**32).sum())

    def subsample_rows(self, max_row_count: int) -> ColumnBatch:
        """Return a uniform sample of at most `max_row_count` rows."""
        return (
            self
            if self.row_count <= max_row_count
            else self.select_rows(sample_row_indices(self.row_count, max_row_count))
        )


class _LazyRowSelection(dict[str, Any]):
    """A mapping that applies `selection` to each column on first access."""

    def __init__(self, columns: Mapping[str, Any], selection: RowSelection) -> None:
        self.columns = columns
        self.selection = selection

    def __missing__(self, name: str) -> Any:
        return self.setdefault(name, self.columns[name][self.selection])


def sample_row_indices(row_count: int, max_row_count: int) -> NDArray[np.intp]:
    """Return the sorted indices of a deterministic uniform sample of at most `max_row_count` rows."""
    return np.sort(np.random.default_rng(0).permutation(row_count)[:max_row_count])


def build_column_batch(
    parsed: pl.DataFrame, columns: Sequence[ColumnSpec], tokenizers: Mapping[str, Tokenizer] = {}
) -> ColumnBatch:
    """Convert `parsed` to a batch. A text or list column that is not in `tokenizers` gets the default tokenizer."""
    parsed_columns = parsed.to_dict()
    batch_columns: dict[str, Any] = {}
    for column in columns:
        cells = parsed_columns[column.name]
        batch_columns[column.name] = _convert_column(cells, column, tokenizers.get(column.name))
        if column.type.has_secondary_column:
            secondary_name = get_secondary_column_name(column.name)
            batch_columns[secondary_name] = parsed_columns.get(secondary_name, cells).to_numpy()
    return ColumnBatch(parsed.height, batch_columns)


def _convert_column(
    cells: pl.Series, column: ColumnSpec, tokenizer: Tokenizer | None
) -> Floats | CategoricalColumn | SparseColumn:
    match column.type.storage:
        case ColumnStorage.FLOATS:
            return cells.to_numpy()
        case ColumnStorage.CATEGORIES:
            return build_categorical_column(cells.fill_null("").to_list(), column)
        case ColumnStorage.TEXT_TERMS:
            return _count_terms(cells, tokenizer or Tokenizer())
        case ColumnStorage.LIST_ITEMS:
            return _count_terms(cells, tokenizer or LIST_TOKENIZER)
        case ColumnStorage.SPARSE_ENTRIES:
            row_indices, feature_indices, values = libsvm.extract_sparse_entries(cells)
            vocabulary, term_indices = np.unique(feature_indices.to_numpy(), return_inverse=True)
            sparse_column = _build_sparse_column(
                values.to_numpy(), row_indices, term_indices, pl.Series(vocabulary), cells
            )
            return replace(sparse_column, texts=None)


def _count_terms(cells: pl.Series, tokenizer: Tokenizer) -> SparseColumn:
    row_indices, term_indices, vocabulary = tokenizer.tokenize(cells)
    return _build_sparse_column(np.ones(len(row_indices)), row_indices, term_indices, vocabulary, cells)


def _build_sparse_column(
    counts: Floats, row_indices: NDArray[Any], term_indices: NDArray[Any], vocabulary: pl.Series, cells: pl.Series
) -> SparseColumn:
    from scipy.sparse import csr_array

    # Model vocabularies are sorted too, so a row's entries need sorting only here.
    order = vocabulary.arg_sort().to_numpy()
    vocabulary = vocabulary[order]
    coordinates = (row_indices.astype(np.int32), order.argsort().astype(np.int32)[term_indices])
    return SparseColumn(csr_array((counts, coordinates), shape=(len(cells), len(vocabulary))), vocabulary, cells)


def build_categorical_column(cells: Sequence[str], column: ColumnSpec) -> CategoricalColumn:
    """Dictionary-encode `cells`. This avoids Polars, whose per-call overhead dominates on a wide table."""
    indices_by_value = {cell: index for index, cell in enumerate(dict.fromkeys(cells))}
    value_indices = np.fromiter(map(indices_by_value.__getitem__, cells), np.int32, len(cells))
    raw_values = list(map(sys.intern, indices_by_value))  # interned, so that blocks share the strings
    return CategoricalColumn(
        value_indices, raw_values, [sys.intern(column.compute_key(raw_value) or "") for raw_value in raw_values]
    )
