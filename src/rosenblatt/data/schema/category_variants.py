"""Detection of columns in which variants of a value are distinct, such as Aa and aa, or NA for Namibia.

Each function takes `counts`, the number of cells with each raw value.
"""

import re
from collections import Counter, defaultdict
from math import sqrt

from rosenblatt.data.parsers.categories import (
    BOOLEAN_TOKEN_PAIRS,
    BOOLEANS_BY_TOKEN,
    MISSING_TOKENS,
    canonicalize_value,
    compute_category_key,
)

_MAX_TYPO_RATE = 0.1  # the largest expected fraction of misspelled cells
# Programs differ in how they format a number's sign, and in whether 1 is 1.0. Neither is significant.
_NUMBER_STYLE_PATTERN = re.compile(r"^['+−–-]+|(?:[.,]0*)?'?$")


def find_distinct_variants(counts: Counter[str]) -> list[str]:
    """Return the variants of one key that appear to be distinct values, such as Aa and aa, or an empty list."""
    groups: dict[str, Counter[str]] = defaultdict(Counter)
    for raw_value, count in counts.items():
        if (key := compute_category_key(raw_value)) is not None:
            is_numeric = key[-1].isdigit() or key == "-"
            groups[key][_NUMBER_STYLE_PATTERN.sub("", raw_value).replace(",", ".") if is_numeric else raw_value] += (
                count
            )
    variant_groups = {key: group for key, group in groups.items() if len(group) > 1}
    if not variant_groups or groups.keys() == {"m", "f"} or set(map(BOOLEANS_BY_TOKEN.get, groups)) == {False, True}:
        return []
    # If many words have two variants, the table was concatenated from sources with different conventions.
    if sum(len(key) > 2 and key[0].isalpha() for key in variant_groups) >= max(2, len(groups) / 2):
        return []
    minority_count = sum(group.total() - max(group.values()) for group in variant_groups.values())
    # Case matters in short codes if nothing else varies, or if a third of the cells differ by it.
    is_case_sensitive = len(groups) == 1 or 3 * minority_count >= sum(map(Counter.total, groups.values()))
    for key, group in sorted(variant_groups.items()):
        second_largest_count = sorted(group.values())[-2]
        row_count = group.total()
        max_typo_count = _MAX_TYPO_RATE * row_count + 3 * sqrt(_MAX_TYPO_RATE * (1 - _MAX_TYPO_RATE) * row_count)
        is_code = len(key) <= 3 or key[-1].isdigit()
        if second_largest_count > max(2, max_typo_count) or (is_case_sensitive and is_code):
            return sorted(group)
    return []


def find_na_category(counts: Counter[str]) -> str | None:
    """Return the raw value of NA if it has the shape of the other values, as Namibia does among US and DE."""
    na_variants = [variant for variant in ("NA", "Na", "na") if variant in counts]
    nonmissing_values = [cell for cell in counts if compute_category_key(cell) is not None] if na_variants else []
    if any(len(cell) > 5 for cell in nonmissing_values):
        return None
    shapes = {_get_case_pattern(cell) for cell in nonmissing_values if cell.lower() not in BOOLEANS_BY_TOKEN}
    return next((variant for variant in na_variants if _get_case_pattern(variant) in shapes), None)


def infer_missing_tokens(counts: Counter[str]) -> tuple[str, ...]:
    """Return the tokens that denote a missing value in a categorical column."""
    token_counts: Counter[str] = Counter()
    for raw_value, count in counts.items():
        if len(raw_value) <= 6 and compute_category_key(raw_value) is None:
            token_counts[canonicalize_value(raw_value)] += count
    valid_tokens = {"na"} if find_na_category(counts) else set()
    if len(token_counts) == 2 and token_counts[""] >= 3:
        valid_tokens |= token_counts.keys() - {""}  # If missing cells are empty, NA is a valid value.
    return tuple(token for token in MISSING_TOKENS if token not in valid_tokens or token_counts[token] < 3)


def is_boolean_column(counts: Counter[str]) -> bool:
    """Return whether all values are Boolean tokens, and nearly all belong to one false and true pair."""
    key_counts: Counter[str] = Counter()
    for raw_value, count in counts.items():
        if (key := compute_category_key(raw_value)) is not None:
            if key not in BOOLEANS_BY_TOKEN:
                return False
            key_counts[key] += count
    min_pair_count = (1 - _MAX_TYPO_RATE) * key_counts.total()
    return any(
        key_counts[false_token]
        and key_counts[true_token]
        and key_counts[false_token] + key_counts[true_token] >= min_pair_count
        for false_token, true_token in BOOLEAN_TOKEN_PAIRS
    )


def _get_case_pattern(raw_value: str) -> str:
    return re.sub("[a-z]", "a", re.sub("[A-Z]", "A", raw_value))
