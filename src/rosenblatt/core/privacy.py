"""Minimum-support suppression and rounding, which keep rare values out of a model.

A value's support is the number of independent rows that have it. Equal rows are either copies of one
row or a coincidence, so they count only as far as chance explains them:

    support of n equal rows = max(1, ceil(n * p))

p is the probability that a row with their rarest value also has their other values, if columns are
independent. Frequencies are taken over distinct rows, so that copies cannot inflate them. p is near 0
if a row has a measurement, a sentence or many categories, and large in a small contingency table.
A repeat of the rarest value in another column is no further coincidence: rows with no record have a
special value such as -9 in every column.
"""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rosenblatt.core.arrays import Floats
from rosenblatt.utils.validation import SMALL_TABLE_ROW_COUNT

type Hashes = NDArray[np.uint64]

SPLITMIX_INCREMENT = 0x9E3779B97F4A7C15

_SKETCH_BITS = 64
_TOLERANCE = 1e-6  # for sums of fractional supports


class SparseTokens(NamedTuple):
    """For each entry of a sparse matrix, a hash of its column and value, and its row index."""

    hashes: Hashes
    row_indices: NDArray[np.intp]

    @classmethod
    def from_matrix(cls, matrix: Any, column_hashes: Hashes | None = None) -> Self:
        """Hash a CSR matrix. `column_hashes` identify its columns if their indices differ between blocks."""
        column_keys = matrix.indices if column_hashes is None else column_hashes[matrix.indices]
        hashes = mix_bits(hash_numbers(matrix.data) + column_keys.astype(np.uint64))
        return cls(hashes, np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr)))


class RowSupport(NamedTuple):
    """Each row's hash and support. Equal rows divide their combined support evenly."""

    hashes: Hashes
    supports: Floats

    def sum_supports(self, value_indices: Any, value_count: int, row_indices: Any = slice(None)) -> Floats:
        """Return each value's support, where row `row_indices[i]` has the value `value_indices[i]`."""
        return sum_supports(value_indices, self.supports[row_indices], value_count)

    def sketch_rows(self, value_indices: Any, value_count: int, row_indices: Any = slice(None)) -> Hashes:
        """Return a linear counting bitmap per value. Each row with that value sets the bit selected by its hash.

        The set bits in the union of several blocks' bitmaps are a lower bound on the value's distinct rows.
        """
        bits = np.zeros((value_count, _SKETCH_BITS), bool)
        bits[value_indices, (self.hashes % _SKETCH_BITS).astype(np.uint8)[row_indices]] = True
        return np.packbits(bits.ravel()).view(np.uint64)


def sum_supports(value_indices: Any, row_supports: Floats, value_count: int) -> Floats:
    """Return the support of each of `value_count` values, as an integer."""
    return np.ceil(np.bincount(value_indices, row_supports, value_count) - _TOLERANCE)


def measure_row_support(
    row_count: int,
    columns: Sequence[NDArray[Any]],
    sparse_columns: Sequence[SparseTokens] = (),
    multiplicities: Floats | None = None,
    *,
    class_indices: NDArray[Any] | None = None,
    leave_one_out: bool = False,
) -> RowSupport:
    """Return each row's hash and support, comparing rows by `columns` (numbers or hashes) and `sparse_columns`.

    `multiplicities` is the number of rows that each row stands for, if its weight is a count.
    If most rows repeat with several `class_indices`, equal rows are treated as independent.
    With `leave_one_out`, a row does not count toward the frequency of its values. That is stricter, for
    an update, whose few distinct rows do not show how much each column varies.
    """
    row_hashes = np.zeros(row_count, np.uint64)
    for column in columns:
        row_hashes = mix_bits(row_hashes + hash_numbers(column))
    for tokens in sparse_columns:
        np.add.at(row_hashes, tokens.row_indices, tokens.hashes)
        row_hashes = mix_bits(row_hashes)
    multiplicities = np.ones(row_count) if multiplicities is None else multiplicities
    sorted_hashes = np.sort(row_hashes)
    if (sorted_hashes[1:] != sorted_hashes[:-1]).all() and (multiplicities <= 1).all():
        return RowSupport(row_hashes, multiplicities)
    _, first_row_indices, group_indices = np.unique(row_hashes, return_index=True, return_inverse=True)
    group_sizes = np.bincount(group_indices, multiplicities)
    if (group_sizes <= 1).all():
        return RowSupport(row_hashes, multiplicities)

    group_count = len(first_row_indices)
    is_first = np.zeros(row_count, bool)
    is_first[first_row_indices] = True
    excluded_count = int(leave_one_out or group_count == 1)
    token_hashes = [np.empty(0, np.uint64)]
    token_groups = [np.empty(0, np.intp)]
    token_log_frequencies = [np.empty(0)]

    def add_tokens(all_values: NDArray[Any], values: NDArray[Any], groups: NDArray[np.intp]) -> None:
        """Add a token for each of `values`, with its frequency among `all_values`."""
        sorted_values = np.sort(all_values)
        token_counts = sorted_values.searchsorted(values, "right") - sorted_values.searchsorted(values)
        frequencies = (token_counts - excluded_count) / max(1, group_count - excluded_count)
        token_hashes.append(hash_numbers(values))
        token_groups.append(groups)
        token_log_frequencies.append(np.log(np.maximum(frequencies, sys.float_info.min)))

    repeated_groups = np.flatnonzero(group_sizes > 1)  # Any other group has a support of 1.
    repeated_row_indices = first_row_indices[repeated_groups]
    for column in columns:
        add_tokens(column[first_row_indices], column[repeated_row_indices], repeated_groups)
    for tokens in sparse_columns:
        is_kept = is_first[tokens.row_indices]
        hashes = tokens.hashes[is_kept]
        groups = group_indices[tokens.row_indices[is_kept]]
        is_repeated = group_sizes[groups] > 1
        add_tokens(hashes, hashes[is_repeated], groups[is_repeated])
    match_probabilities = _compute_match_probabilities(
        np.concatenate(token_hashes), np.concatenate(token_groups), np.concatenate(token_log_frequencies), group_count
    )
    group_supports = np.ceil(group_sizes * match_probabilities - _TOLERANCE).clip(1)
    supports = multiplicities * (group_supports / group_sizes.clip(1))[group_indices]
    if class_indices is not None:
        differs_from_first = class_indices != class_indices[first_row_indices][group_indices]
        has_several_labels = (np.bincount(group_indices, differs_from_first) > 0)[group_indices]
        looks_copied = (group_supports == 1)[group_indices]
        # Copies share their label, so these rows are observations of entities, such as a product with its price.
        if (has_several_labels & looks_copied).mean() > 0.5:
            is_independent = has_several_labels | (multiplicities == 1).all()  # Counted rows may be copies.
            supports = np.where(is_independent, multiplicities, supports)
            return RowSupport(np.arange(row_count, dtype=np.uint64), supports)
    return RowSupport(row_hashes, supports)


def _compute_match_probabilities(
    hashes: Hashes, groups: NDArray[np.intp], log_frequencies: Floats, group_count: int
) -> Floats:
    """Return, for each group, the product of the frequencies of its tokens that differ from its rarest one.

    The three arrays have an entry for each token.
    """
    min_log_frequencies = np.zeros(group_count)
    np.minimum.at(min_log_frequencies, groups, log_frequencies)
    is_rarest = log_frequencies == min_log_frequencies[groups]
    rarest_hashes = np.zeros(group_count, np.uint64)
    np.maximum.at(rarest_hashes, groups[is_rarest], hashes[is_rarest])
    is_other = hashes != rarest_hashes[groups]
    return np.exp(np.bincount(groups[is_other], log_frequencies[is_other], group_count))


def is_short_table(row_supports: Floats) -> bool:
    """Return whether `row_supports` sum to less than `SMALL_TABLE_ROW_COUNT`, too few rows to apply `min_rows`."""
    return bool(row_supports.sum() < SMALL_TABLE_ROW_COUNT - _TOLERANCE)


def round_to_range(values: Floats, low: float, high: float) -> Floats:
    """Round `values` to the power of ten that divides the range from `low` to `high` into 10 to 100 steps.

    >>> round_to_range(np.array([73519.0, 412.0]), 0, 80_000)
    array([74000.,     0.])
    """
    if not low < high:
        return round_significant(values)
    return round_to_exponent(values, compute_range_exponents(np.array(low), np.array(high)))


def compute_range_exponents(lows: Floats, highs: Floats) -> Floats:
    """Return the exponent of the power of ten that divides each range into 10 to 100 steps."""
    return np.asarray(np.floor(np.log10(np.maximum(highs / 10 - lows / 10, sys.float_info.min))))


def round_significant(values: Floats, digit_count: int = 2) -> Floats:
    """Round `values` to `digit_count` significant digits.

    >>> round_significant(np.array([73519.0, 0.0, -0.0126]))
    array([ 7.4e+04,  0.0e+00, -1.3e-02])
    """
    magnitudes = np.log10(np.abs(values), where=values != 0, out=np.zeros(np.shape(values)))
    return round_to_exponent(values, np.floor(magnitudes) - (digit_count - 1))


def round_to_exponent(values: Floats, exponents: Floats) -> Floats:
    """Round `values` to multiples of 10 ** `exponents`."""
    with np.errstate(all="ignore"):
        # Positive powers of ten are exact, so dividing by one gives the nearest double to the decimal.
        scale = 10.0 ** np.abs(exponents)
        rounded_values = np.where(exponents < 0, np.rint(values * scale) / scale, np.rint(values / scale) * scale)
    return np.where(np.isfinite(rounded_values), rounded_values, values)


def hash_numbers(values: NDArray[Any]) -> Hashes:
    """Hash `values`, treating all NaNs as equal and -0.0 as 0.0. A uint64 array is returned unchanged."""
    if values.dtype == np.uint64:
        return values
    normalized_numbers = np.add(values, 0.0, dtype=np.float64)
    normalized_numbers[np.isnan(normalized_numbers)] = np.nan
    return mix_bits(normalized_numbers.view(np.uint64))


def mix_bits(bits: Hashes) -> Hashes:
    """Apply SplitMix64, which gives the same hashes in every process and release."""
    bits = bits + np.uint64(SPLITMIX_INCREMENT)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    bits ^= bits >> np.uint64(31)
    return bits
