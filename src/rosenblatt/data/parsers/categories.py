"""Normalization of category and label values. All variants of one value have the same key."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from unicodedata import normalize

import polars as pl

from rosenblatt.utils.text import NUMBER_PATTERN

# "None" and "-" are often valid categories, so they denote a missing value only in a numeric column.
MISSING_TOKENS = ("", "?", "na", "n/a", "nan", "null", "#n/a", "<na>", "nat", "\\n")
# Spreadsheets write TRUE and FALSE in the user's language.
BOOLEAN_TOKEN_PAIRS = (
    ("false", "true"),
    ("no", "yes"),
    ("f", "t"),
    ("n", "y"),
    ("0", "1"),
    ("off", "on"),
    ("falsch", "wahr"),
    ("nein", "ja"),
    ("faux", "vrai"),
    ("non", "oui"),
    ("falso", "verdadero"),
    ("falso", "verdadeiro"),
    ("falso", "vero"),
    ("onwaar", "waar"),
)
BOOLEANS_BY_TOKEN = {token: bool(index) for pair in BOOLEAN_TOKEN_PAIRS for index, token in enumerate(pair)}

_NUMBER_KEY_PATTERN = re.compile(rf"{NUMBER_PATTERN}|[-+]?[0-9]+,[0-9]{{1,2}}")


def normalize_cells(cells: pl.Series) -> pl.Series:
    """Return `cells` as NFKC-normalized strings, with whitespace collapsed and stripped."""
    text = cells.cast(pl.String).str.normalize("NFKC")
    return text.str.replace_all(r"[\s\x00]{2,}|[^\S ]|\x00", " ").str.strip_chars()


def normalize_raw_value(cell: str) -> str:
    """Return `cell` NFC-normalized, with whitespace collapsed and stripped."""
    return " ".join(normalize("NFC", cell).replace("\0", " ").split())


def canonicalize_value(cell: str) -> str:
    """Return `cell` in lower case, without enclosing single quotes, and with a number in its shortest form."""
    if cell.isascii() and cell.isalnum() and cell[0].isalpha():  # fast path for the common case
        return cell.lower()
    text = normalize_raw_value(normalize("NFKC", cell)).lower()
    if len(text) > 1 and text[0] == text[-1] == "'":
        text = text[1:-1].strip()
    if text[:1] in ("−", "–") and (len(text) == 1 or text[1].isdigit()):
        text = f"-{text[1:]}"
    if _NUMBER_KEY_PATTERN.fullmatch(text) and abs(number := float(text.replace(",", "."))) < 2**53:
        return str(int(number) if number.is_integer() else number)
    return text


def compute_category_key(
    cell: str, is_exact: bool = False, missing_tokens: Collection[str] = MISSING_TOKENS
) -> str | None:
    """Return the key that all variants of the value in `cell` share, or None for a missing value."""
    key = canonicalize_value(cell)
    if key in missing_tokens:
        return None
    return normalize_raw_value(cell) if is_exact else key


def compute_category_keys(
    cells: pl.Series, compute_key: Callable[[str], str | None] = compute_category_key
) -> pl.Series:
    """Return each cell's key. `compute_key` is called once for each distinct value."""
    text = cells.cast(pl.String)
    if len(text) <= 500:  # Polars' per-call overhead would dominate on a wide table.
        cell_values = text.to_list()
        keys_by_value = {cell: compute_key(cell) for cell in set(cell_values) - {None}}
        return pl.Series(cells.name, list(map(keys_by_value.get, cell_values)), pl.String)
    raw_values = text.unique().drop_nulls()
    keys = pl.Series(list(map(compute_key, raw_values.to_list())), dtype=pl.String)
    return text.replace_strict(raw_values, keys, default=None, return_dtype=pl.String)


def count_raw_values(cells: pl.Series) -> Counter[str]:
    """Return the number of cells with each normalized raw value. A null counts as an empty string."""
    counts: Counter[str] = Counter()
    for cell, count in cells.cast(pl.String).alias("cell").value_counts().iter_rows():
        counts[normalize_raw_value(cell or "")] += count
    return counts
