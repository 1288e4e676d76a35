"""Parsing of formatted numbers, with thousands separators, units, parentheses or a decimal comma."""

import re
from collections import Counter
from collections.abc import Container
from typing import Literal
from unicodedata import category

import numpy as np
import polars as pl

from rosenblatt.data.parsers.categories import MISSING_TOKENS, normalize_cells
from rosenblatt.data.parsers.disambiguation import MIN_DECISIVE_VOTE_COUNT, choose_notation
from rosenblatt.utils.text import NUMBER_PATTERN

type DecimalMark = Literal[".", ","]

_SPREADSHEET_ERROR_TOKENS = ("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#na")
NUMERIC_MISSING_TOKENS = frozenset(
    (*MISSING_TOKENS, *_SPREADSHEET_ERROR_TOKENS, "none", "nil", "missing", "unknown", "n.a.", "-nan", "??")
) | {"-", "--", "–", "—", ".", ".."}
# The value of 1,234 or 1.234 depends on the locale.
AMBIGUOUS_NUMBER_PATTERN = r"^\s*[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}\s*$"
# A typo drops or adds a digit, so it seldom turns an ambiguous number into one such as 1,250,000.
_MULTIPLE_SEPARATORS_PATTERN = r"^\s*[-+]?[0-9]+[.,][0-9]{3}[.,][0-9]+\s*$"
MAX_NUMERIC_CATEGORY_COUNT = 30  # A column with more distinct numbers is a measurement.

_INTEGER_PATTERN_TEMPLATE = r"[1-9][0-9]{{0,2}}(?:[{0}][0-9]{{2,3}})*[{0}][0-9]{{3}}|[0-9]+"
_NUMBER_PATTERNS_BY_MARK = {
    mark: rf"^[-+]?(?:(?:{_INTEGER_PATTERN_TEMPLATE.format(separators)})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)"
    r"(?:e[-+]?[0-9]+)?$|^[-+]?inf$"
    for mark, separators in ((".", ", '’"), (",", ". '’"))
}
_CURRENCY_CODES = r"usd|eur|gbp|chf|inr|jpy|cny|aud|cad|brl|rs\.?|kr\.?"
_NUMBER_WITH_UNIT_PATTERN = (
    rf"^([a-z]{{0,2}}\p{{Sc}}|{_CURRENCY_CODES}|) ?"
    r"[-+(]*[0-9.,][0-9.,' ]*?(?:e[-+]?[0-9]+)?\)? ?([\p{L}\p{Sc}%°][^0-9\s]*[0-9]?)?$"
)
# A fast prefilter that matches every number, with its sign and currency, and few words.
NUMBER_PREFIX_PATTERN = re.compile(rf"(?i)\W*(?:[a-z]{{1,2}}[^\w\s-]|{_CURRENCY_CODES})?\W*\d")
_EXPONENTS_BY_SUFFIX = {"k|thousand": 3, "m|mn|mio|million": 6, "b|bn|billion": 9, "t|tn|trillion": 12}
MAGNITUDE_SUFFIX_PATTERN = re.compile(r"(?i)([0-9]) ?([kmbt]|[mbt]n|mio|thousand|[mb]illion|trillion)\b")
# Such a cell is certainly an amount, so it is never treated as missing.
ABBREVIATED_AMOUNT_PATTERN = r"^[-+]?(?:\p{Sc} ?[0-9.,]+ ?[kmb]|[0-9.,]+ ?k)$"
_FLOAT_LITERAL_REGEX = re.compile(NUMBER_PATTERN)
_AMBIGUOUS_NUMBER_REGEX = re.compile(AMBIGUOUS_NUMBER_PATTERN)


def cast_numeric_columns(
    frame: pl.DataFrame, excluded_names: Container[str] = (), explicit_mark: str | None = None
) -> pl.DataFrame:
    """Cast each string column that is unambiguously numeric to integers or floats, to save memory.

    The columns in `excluded_names` remain strings. `explicit_mark` is the user's `decimal` option.
    """
    return pl.DataFrame(
        [cells if cells.name in excluded_names else _cast_if_unambiguous(cells, explicit_mark) for cells in frame]
    )


def _cast_if_unambiguous(cells: pl.Series, explicit_mark: str | None) -> pl.Series:
    if cells.dtype != pl.String:
        return cells
    leading_cells = [cell.strip() for cell in cells.head(100).to_list() if cell]
    if not all(
        _FLOAT_LITERAL_REGEX.fullmatch(cell) or cell.lower() in NUMERIC_MISSING_TOKENS for cell in leading_cells[:5]
    ):
        return cells
    cells_with_point = [cell for cell in leading_cells if "." in cell[:-1]]
    numbers = None if cells_with_point else _try_cast(cells, pl.Int64())
    if numbers is None and explicit_mark != "," and _has_decimal_point(cells, cells_with_point):
        numbers = _try_cast(cells, pl.Float64())
    if numbers is None or not numbers.count():
        return cells
    if numbers.head(1000).n_unique() < cells.head(1000).n_unique() <= MAX_NUMERIC_CATEGORY_COUNT:
        return cells  # The values may be categories, such as 345.1 and 345.10.
    if numbers.dtype == pl.Int64:
        return numbers
    values = numbers.to_numpy()
    if (np.abs(values) >= 2**53).any() and cells.str.contains(r"[0-9]{16}\s*$").any():
        return cells  # Distinct long codes would round to the same float.
    return numbers.fill_nan(None) if np.isnan(values).sum() > numbers.null_count() else numbers


def _try_cast(cells: pl.Series, dtype: pl.DataType) -> pl.Series | None:
    """Return `cells` as `dtype`, or None if any cell is neither a number nor a missing-value token."""
    numbers = cells.cast(dtype, strict=False)
    if numbers.null_count() == cells.null_count():
        return numbers
    text = cells.str.strip_chars()
    numbers = text.cast(dtype, strict=False)
    unparsed_cells = text.filter(numbers.is_null()).str.to_lowercase()
    return numbers if unparsed_cells.is_in(NUMERIC_MISSING_TOKENS).all() else None


def _has_decimal_point(cells: pl.Series, cells_with_point: list[str]) -> bool:
    """Return whether the decimal mark of `cells` is a point, regardless of the other columns' votes."""
    votes = Counter(None if _AMBIGUOUS_NUMBER_REGEX.match(cell) else "." for cell in cells_with_point)
    if votes["."] >= 10 and choose_notation(votes, ",") == ".":
        return True
    return not cells.str.contains(AMBIGUOUS_NUMBER_PATTERN).any()


def can_cast_to_float(cells: pl.Series) -> bool:
    """Return whether every non-null cell is a float literal."""
    return cells.cast(pl.Float64, strict=False).null_count() == cells.null_count()


def normalize_number_text(cells: pl.Series, unit: str = "") -> pl.Series:
    """Return `cells` as lowercase strings with a leading ASCII sign and without `unit`, and null if missing."""
    text = normalize_cells(cells).str.to_lowercase().str.replace_all("−", "-", literal=True)
    text = pl.select(pl.when(~text.is_in(NUMERIC_MISSING_TOKENS)).then(text)).to_series()
    text = text.str.replace("∞|infinity|1\\.#inf", "inf")
    if unit:
        singular = unit.removesuffix("s")  # "years" matches "year", but "ms" does not match "m".
        unit_pattern = f"{pl.escape_regex(singular)}s?" if len(singular) > 1 else pl.escape_regex(unit)
        text = text.str.replace(rf"^{unit_pattern} ?-$", "0")  # zero in accounting format
        text = text.str.replace(rf"^([-+(]?){unit_pattern} ?| ?{unit_pattern}(\)?)$", "$1$2")
    return text.str.replace(r"^\((.+)\)$|^([0-9.,' ]+)-$", "-$1$2")


def infer_unit(cells: pl.Series) -> str:
    """Return the unit, such as $ or kg, that most of the numbers in `cells` have, or ""."""
    if can_cast_to_float(cells):
        return ""
    text = normalize_number_text(cells.head(10_000)).drop_nulls().str.strip_prefix("-")
    # A bare zero is the same in any unit.
    numeric_cells = text.filter(text.str.contains(_NUMBER_WITH_UNIT_PATTERN) & ~text.str.contains("^[0.,]+$"))
    units = numeric_cells.str.replace(_NUMBER_WITH_UNIT_PATTERN, "$1$2")
    explicit_units = units.filter(units != "")
    modal_unit = str(explicit_units.mode().min()) if len(explicit_units) else ""
    # A currency symbol is often omitted, without implying another unit.
    if is_currency(modal_unit) and explicit_units.n_unique() == 1:
        return modal_unit
    return modal_unit if (units == modal_unit).sum() > 0.8 * len(numeric_cells) else ""


def is_currency(unit: str) -> bool:
    return any(category(character) == "Sc" for character in unit) or bool(re.fullmatch(_CURRENCY_CODES, unit))


def expand_magnitude_suffixes(cells: pl.Series) -> pl.Series:
    """Return `cells` with each suffix, such as K, M or B, replaced by its decimal exponent.

    >>> expand_magnitude_suffixes(pl.Series(["$43.2M", "2 bn"])).to_list()
    ['$43.2e6', '2e9']
    """
    for suffixes, exponent in _EXPONENTS_BY_SUFFIX.items():
        cells = cells.str.replace(rf"(?i)([0-9])\s?(?:{suffixes})\b", f"${{1}}e{exponent}")
    return cells


def split_number_pairs(cells: pl.Series) -> list[pl.Series]:
    """Return two series: the text before each cell's first slash, and the text after it."""
    return cells.cast(pl.String).str.splitn("/", 2).struct.unnest().get_columns()


def to_float_literals(text: pl.Series, decimal_mark: DecimalMark | None) -> pl.Series:
    """Convert the output of `normalize_number_text` to float literals, with null for a cell that is not a number.

    If `decimal_mark` is None, each cell is parsed with a point if possible, and else with a comma.
    """
    if decimal_mark is None:
        return to_float_literals(text, ".").fill_null(to_float_literals(text, ","))
    literals = text.str.replace_all(f"[^-+0-9einf{decimal_mark}]", "").str.replace(",", ".", literal=True)
    return pl.select(pl.when(text.str.contains(_NUMBER_PATTERNS_BY_MARK[decimal_mark])).then(literals)).to_series()


def parse_numbers_leniently(cells: pl.Series, unit: str = "") -> pl.Series:
    """Return `cells` as floats, parsed with either decimal mark, and null for a cell that is not a number."""
    return to_float_literals(normalize_number_text(cells, unit), None).cast(pl.Float64, strict=False)


def count_decimal_mark_votes(cells: pl.Series, unit: str = "") -> Counter[DecimalMark | None]:
    """Count the cells that are valid with only one decimal mark, and under None the ambiguous cells."""
    if cells.dtype != pl.String:
        values = cells.cast(pl.Float64).to_numpy()
        return Counter({".": int(np.count_nonzero(values > np.floor(values)))})
    are_literals = can_cast_to_float(cells)
    text = cells if are_literals else normalize_number_text(cells, unit)
    ambiguous_count = int(text.str.contains(AMBIGUOUS_NUMBER_PATTERN).sum())
    if are_literals:
        point_votes = int(text.str.contains(".", literal=True).sum()) - ambiguous_count
        comma_votes = 0
    else:
        is_valid_with_point = text.str.contains(_NUMBER_PATTERNS_BY_MARK["."])
        is_valid_with_comma = text.str.contains(_NUMBER_PATTERNS_BY_MARK[","])
        point_votes = int((is_valid_with_point & ~is_valid_with_comma).sum())
        comma_votes = int((is_valid_with_comma & ~is_valid_with_point).sum())
    # If the votes are few and unanimous, a cell that cannot be a typo counts as several votes.
    if bool(point_votes) != bool(comma_votes) and ambiguous_count > point_votes + comma_votes:
        decisive_votes = MIN_DECISIVE_VOTE_COUNT * int(text.str.contains(_MULTIPLE_SEPARATORS_PATTERN).sum())
        if point_votes:
            point_votes = max(point_votes, decisive_votes)
        else:
            comma_votes = max(comma_votes, decisive_votes)
    return Counter({".": point_votes, ",": comma_votes, None: ambiguous_count})
