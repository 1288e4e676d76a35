"""Heuristics that recognize the format of a string column from a sample of its cells."""

import re
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

import polars as pl

from rosenblatt.data.parsers import categories, dates, lists, numbers, suffixes
from rosenblatt.data.parsers.durations import is_duration_column
from rosenblatt.data.schema.category_variants import find_distinct_variants

_BOUND_PATTERN = re.compile(r"[<>≤≥]=? ?[-+]?[\d.,]+|[\d.,]+\+")
_NUMBER_PAIR_PATTERN = re.compile(r"[-+]?[\d.,]+ ?/ ?[-+]?[\d.,]+(?: ?[^\W\d]+)?")
# Thai, Lao, Myanmar, Khmer, kana and Han have no spaces between words.
_UNSPACED_SCRIPTS = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uff66-\uff9f"
_PHRASE_PATTERN = re.compile(rf"[^\W\d_]\S* \S|[{_UNSPACED_SCRIPTS}]{{4}}")
_WORD_PATTERN = re.compile(rf"[{_UNSPACED_SCRIPTS}]{{1,2}}|\w+")
_URL_OR_PATH_PATTERN = re.compile(r"(?i)[a-z]+://|www\.|[\w.-]+\.[a-z]{2,}/|/[\w.-]+/|[a-z]:\\")
# Up to this many distinct unparsed cells are considered special tokens, as opposed to categories.
_MAX_DISTINCT_TOKEN_COUNT = 5


class CellSample:
    """A column's cells, with the subsamples and counts that format detection needs. Each is computed on first use."""

    def __init__(self, cells: pl.Series) -> None:
        self.cells = cells
        self.name = cells.name

    @cached_property
    def nonmissing_cells(self) -> list[str]:
        """About 500 normalized cells that are not missing, evenly spaced through the column."""
        cells = self.cells.cast(pl.String).drop_nulls().to_list()
        subsample = _drop_missing_cells(cells[:: 1 + len(cells) // 500])
        if len(subsample) < min(20, len(cells)):  # The column is mostly missing.
            subsample = _drop_missing_cells(cells)
        return subsample[:: 1 + len(subsample) // 1000]

    @cached_property
    def values(self) -> list[str]:
        """`nonmissing_cells` without the tokens that are missing only in a numeric column, such as "-"."""
        return [cell for cell in self.nonmissing_cells if cell.lower() not in numbers.NUMERIC_MISSING_TOKENS]

    @cached_property
    def raw_value_counts(self) -> Counter[str]:
        return categories.count_raw_values(self.cells)

    @cached_property
    def nonmissing_counts(self) -> list[int]:
        """The row count of each distinct raw value that is not missing."""
        counts = self.raw_value_counts
        return [count for raw_value, count in counts.items() if raw_value.lower() not in categories.MISSING_TOKENS]

    @cached_property
    def has_year_months(self) -> bool:
        return compute_match_fraction(self.values, dates.YEAR_MONTH_PATTERN.fullmatch) > 0.05


class NumberFormat(NamedTuple):
    unit: str
    is_scaled: bool = False  # whether magnitude suffixes are multipliers


def compute_match_fraction(cells: list[str], predicate: Callable[[str], object]) -> float:
    """Return the fraction of `cells` for which `predicate` is true."""
    match_count = sum(count for cell, count in Counter(cells).items() if predicate(cell))
    return match_count / max(len(cells), 1)


def is_date_column(sample: CellSample) -> bool:
    if compute_match_fraction(sample.values, dates.DATE_CANDIDATE_PATTERN.search) <= 0.5:
        return False
    if is_duration_column(sample.values):  # A workbook formats durations as dates in 1899 and 1900.
        return False
    text = pl.Series(sample.values)
    fields = dates.extract_date_fields(dates.expand_year_months(text) if sample.has_year_months else text)
    is_date = dates.mask_valid_dates(fields)
    unmatched_cells = text.filter(fields["filled"] & ~is_date).to_list()
    return _is_dominant_format(int(is_date.sum()), unmatched_cells)


def detect_number_format(sample: CellSample) -> NumberFormat | None:
    """Return the format of a numeric column, or None. `infer_notation` makes the final decision on suffixes."""
    cells = sample.cells
    if compute_match_fraction(sample.values, numbers.NUMBER_PREFIX_PATTERN.match) <= 0.3:
        return None
    if suffixes.has_multiplier_suffixes(cells):
        scaled_format = _detect_unscaled_format(numbers.expand_magnitude_suffixes(cells))
        if scaled_format is not None:
            return scaled_format._replace(is_scaled=True)
    number_format = _detect_unscaled_format(cells)
    if number_format is not None or cells.n_unique() <= numbers.MAX_NUMERIC_CATEGORY_COUNT:
        return number_format
    # Measurements such as 512B and 2.9K count as numbers, so that parsing reports their ambiguous suffixes.
    stripped_cells = suffixes.strip_suffixes(cells)
    return None if stripped_cells.equals(cells) else _detect_unscaled_format(stripped_cells)


def is_number_pair_column(sample: CellSample) -> bool:
    """Return whether the cells are pairs such as 120/80. A few repeated pairs, such as 1/2 and 3/4, are categories."""
    pairs = [cell for cell in sample.values if "/" in cell and _NUMBER_PAIR_PATTERN.fullmatch(cell)]
    distinct_pairs = set(pairs)
    if len(distinct_pairs) <= min(10, len(sample.values) / 2):
        return False
    unmatched_cells = [cell for cell in sample.values if cell not in distinct_pairs]
    return _is_dominant_format(len(pairs), unmatched_cells)


def detect_list_separator(sample: CellSample) -> str | None:
    """Return the separator if the cells are lists, else None."""
    joined_values = "".join(sample.values)
    if not re.search("[;|,0-9]", joined_values):
        return None
    separator = lists.infer_list_separator(sample.values)
    if separator == lists.CHEMICAL_FORMULA_SEPARATOR:  # A few repeated formulas are categories.
        is_list = 2 * len(set(sample.values)) > len(sample.values)
    else:
        is_list = separator in joined_values and lists.is_list_column(sample.values, separator)
    return separator if is_list else None


def is_text_column(sample: CellSample) -> bool:
    """Return whether the column has many distinct values that are phrases, URLs or paths."""
    cells = sample.nonmissing_cells
    distinct_count = len(sample.nonmissing_counts)
    is_mostly_distinct = distinct_count > sum(sample.nonmissing_counts) / 2
    if not is_mostly_distinct and distinct_count <= 100:
        return False
    if compute_match_fraction(cells, _URL_OR_PATH_PATTERN.match) > 0.5:
        return True
    mean_word_count = fmean(len(_WORD_PATTERN.findall(cell)) for cell in cells)
    min_word_count = 2.5 if is_mostly_distinct else 5
    return compute_match_fraction(cells, _PHRASE_PATTERN.search) > 0.5 and mean_word_count >= min_word_count


def _drop_missing_cells(cells: list[str]) -> list[str]:
    raw_values = {cell: categories.normalize_raw_value(cell[:300]) for cell in set(cells)}
    return [value for value in map(raw_values.__getitem__, cells) if value.lower() not in categories.MISSING_TOKENS]


def _detect_unscaled_format(cells: pl.Series) -> NumberFormat | None:
    """Return the format of `cells` if those that do not parse are more likely anomalies than categories."""
    if cells.n_unique() <= numbers.MAX_NUMERIC_CATEGORY_COUNT and _is_numeric_category(cells):
        return None
    if numbers.can_cast_to_float(cells):
        return NumberFormat(unit="")
    unit = numbers.infer_unit(cells)
    text = numbers.normalize_number_text(cells, unit).drop_nulls()
    values = numbers.to_float_literals(text, None).cast(pl.Float64, strict=False)
    parsed = values.drop_nulls()
    unparsed = text.filter(values.is_null())
    is_unparsed_rare = len(unparsed) <= 0.05 * len(text)
    # An ordinal scale such as 0, 1, 2, 3+ repeats its one unparsed value. Measurements have many distinct values.
    if parsed.n_unique() <= 10 and (parsed == parsed.round()).all():
        are_anomalies = len(unparsed) <= 2 or (is_unparsed_rare and 2 * unparsed.n_unique() > len(unparsed))
    else:
        are_anomalies = (
            is_unparsed_rare
            or unparsed.n_unique() <= _MAX_DISTINCT_TOKEN_COUNT
            or (parsed != parsed.round()).sum() > len(unparsed)
        )
    return NumberFormat(unit) if are_anomalies and len(parsed) > len(unparsed) else None


def _is_dominant_format(match_count: int, unmatched_cells: list[str]) -> bool:
    """Return whether `unmatched_cells` are under a fifth of all cells, or are a minority of a few repeated tokens."""
    has_digits = re.search(r"\d", "".join(unmatched_cells))
    are_tokens = len(set(unmatched_cells)) <= _MAX_DISTINCT_TOKEN_COUNT and not has_digits
    min_ratio = 1 if are_tokens else 4
    return match_count > min_ratio * len(unmatched_cells)


def _is_numeric_category(cells: pl.Series) -> bool:
    """Return whether the numbers are categories, as shown by a bound such as >20, or by both 345.10 and 345.1."""
    counts = categories.count_raw_values(cells)
    if any(map(_BOUND_PATTERN.fullmatch, counts)):
        return True
    variants = find_distinct_variants(counts) if counts.total() >= 20 else []
    # Variants in consecutive runs come from two concatenated files.
    variant_sequence = [cell for cell in cells.to_list() if cell in variants]
    return sum(previous != current for previous, current in pairwise(variant_sequence)) > 2
