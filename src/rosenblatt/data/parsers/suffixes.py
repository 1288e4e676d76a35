"""Magnitude suffixes, as in 1.5M, whose letters are also units: kelvin, metres, bytes, grams and tonnes.

`has_multiplier_suffixes` decides once for a column. A cell whose magnitude that decision leaves open is an
error, which `find_ambiguous_cell` describes.
"""

import math
import re

import numpy as np
import polars as pl

from rosenblatt.core.arrays import Floats
from rosenblatt.data.parsers import numbers

# The unit of a scaled column in which training did not show B to mean billions.
BYTE_UNIT = "b"

_EXPONENTS = {
    **dict.fromkeys(("k", "thousand", "thousands"), 3),
    **dict.fromkeys(("m", "mn", "mil", "mln", "mio", "million", "millions"), 6),
    **dict.fromkeys(("b", "bn", "bln", "billion", "billions", "g"), 9),
    **dict.fromkeys(("t", "tn", "trillion"), 12),
}
_MULTIPLIER_WORDS = frozenset(("thousand", "mio", "million", "bn", "billion", "trillion"))
_MULTIPLIER_LETTER_PATTERN = re.compile(r"[0-9] ?[kKMT]\b")
# Byte counts, and metres beside kilometres, are integers.
_FRACTIONAL_MULTIPLIER_PATTERN = re.compile(r"[.,][0-9]{1,2} ?(?i:[mb]|[mt]n)\b")
_TRAILING_SUFFIX_PATTERN = rf"(?i)([0-9]) ?(?:{'|'.join(_EXPONENTS)}|[kmgt]i?b)\)?\s*$"


def strip_suffixes(cells: pl.Series) -> pl.Series:
    """Return `cells` without a final magnitude suffix or byte unit, such as K, G or MB."""
    return cells.str.replace(_TRAILING_SUFFIX_PATTERN, "$1")


def has_multiplier_suffixes(cells: pl.Series) -> bool:
    """Return whether the suffixes in a text column are powers of ten, as opposed to units.

    >>> has_multiplier_suffixes(pl.Series(["1.2K", "3M"]))
    True
    >>> has_multiplier_suffixes(pl.Series(["512B", "2.9K"]))
    False
    """
    cells_by_suffix = _group_by_suffix(cells)
    if not cells_by_suffix:
        return False
    unit = numbers.infer_unit(numbers.expand_magnitude_suffixes(cells))
    if numbers.is_currency(unit) or cells_by_suffix.keys() & _MULTIPLIER_WORDS:
        return True
    if len(cells_by_suffix) > 1:
        return all(any(map(_has_unambiguous_multiplier, group)) for group in cells_by_suffix.values())
    [(suffix, group)] = cells_by_suffix.items()
    if not any(map(_MULTIPLIER_LETTER_PATTERN.search, group)):
        return False
    mantissas = _parse_magnitudes(
        pl.Series([numbers.MAGNITUDE_SUFFIX_PATTERN.sub(r"\1", cell) for cell in group]), unit
    )
    bare_values = _parse_magnitudes(cells, unit)
    if not len(mantissas) or not len(bare_values):
        return False
    # On a log scale, is the median cell nearer to the largest bare number with the factor or without it?
    return bool(np.median(mantissas) * math.sqrt(10 ** _EXPONENTS[suffix]) < bare_values.max())


def is_possible_byte_column(cells: pl.Series) -> bool:
    """Return whether a later B could mean bytes, given the training `cells` of a scaled column."""
    return not _group_by_suffix(cells).keys() & {"b", *_MULTIPLIER_WORDS}


def get_bare_limit(unit: str) -> float | None:
    """Return the magnitude from which a number needs its `unit`, or None if that is no magnitude suffix.

    The limit is the factor of the next smaller suffix. From there on, a bare number could be an
    amount in full: 32000 for 32k, or 500000 for 0.5m.
    """
    suffix = unit[0] if unit.isalpha() and numbers.is_currency(unit[1:]) else unit  # as in kEUR
    return 10.0 ** (_EXPONENTS[suffix] - 3) if suffix in _EXPONENTS else None


def find_ambiguous_cell(cells: pl.Series, values: Floats, unit: str, is_scaled: bool) -> tuple[int, str, str] | None:
    """Return the row index, error and remedy for the first cell that has a value at two magnitudes.

    `values` are the parsed `cells`, with NaN where a cell was not parsed.
    """
    bare_limit = get_bare_limit(unit)
    if bare_limit is None:
        return None
    text = cells.cast(pl.String).fill_null("").str.to_lowercase()
    has_unit = text.str.contains(unit, literal=True).to_numpy()
    if is_scaled:
        is_ambiguous = text.str.contains(r"^[-+\s]*[0-9,]+ ?b\s*$").to_numpy()
        error = "could be bytes or billions"
        remedy = "write the number in full"
    else:
        is_ambiguous = ~has_unit & np.isfinite(values) & (np.abs(values) >= bare_limit)
        error = f'could be in full or in "{unit}", the suffix of the training cells'
        remedy = f'write it with "{unit}", or train on numbers without a suffix'
    return (int(is_ambiguous.argmax()), error, remedy) if is_ambiguous.any() else None


def has_suffix(cells: pl.Series, unit: str) -> pl.Series:
    """Mask the cells that are a number, with `unit` or without, and a magnitude suffix or byte unit."""
    is_number = numbers.parse_numbers_leniently(strip_suffixes(cells), unit).is_not_null()
    return is_number & cells.str.contains(_TRAILING_SUFFIX_PATTERN)


def _group_by_suffix(cells: pl.Series) -> dict[str, list[str]]:
    """Return the cells that have each suffix, by the suffix in lower case."""
    groups: dict[str, list[str]] = {}
    for cell in cells.filter(cells.str.contains(numbers.MAGNITUDE_SUFFIX_PATTERN.pattern)):
        if match := numbers.MAGNITUDE_SUFFIX_PATTERN.search(cell):
            groups.setdefault(match[2].lower(), []).append(cell)
    return groups


def _has_unambiguous_multiplier(cell: str) -> bool:
    return bool(_MULTIPLIER_LETTER_PATTERN.search(cell) or _FRACTIONAL_MULTIPLIER_PATTERN.search(cell))


def _parse_magnitudes(cells: pl.Series, unit: str) -> Floats:
    """Return the absolute values of the cells that are finite numbers."""
    values = numbers.parse_numbers_leniently(cells, unit)
    return values.filter(values.is_finite()).abs().to_numpy()
