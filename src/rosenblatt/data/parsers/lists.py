"""Splitting a cell that holds several values, such as Java;Rust, ["a", "b"] or H2SO4."""

import re
from collections import Counter

import polars as pl

from rosenblatt.data.parsers.categories import MISSING_TOKENS, normalize_cells

CHEMICAL_FORMULA_SEPARATOR = "formula"  # a sentinel value of `list_separator`
_BRACKETED_LIST_PATTERN = r"^[\[{].*[\]}]$"  # as Python, JSON and PostgreSQL write a list
_BRACKETED_ITEM_PATTERN = r""""[^"]*"|'[^']*'|[^\s,\[\]{}][^,\[\]{}]*"""
_ELEMENT_PATTERN = "[A-Z][a-z]|[BCFHIKNOPSUVWY]"
_AMOUNT_PATTERN = r"[0-9]{0,3}(?:\.[0-9]+)?"
_FORMULA_PATTERN = re.compile(rf"(?:(?:{_ELEMENT_PATTERN}|[()\[\]]){_AMOUNT_PATTERN} ?){{1,40}}+")


def split_list_cells(cells: pl.Series, separator: str) -> pl.Series:
    """Return each cell's values as a list. A chemical formula yields each element, with and without its amount.

    >>> split_list_cells(pl.Series(["a; b", "['c', 'd']"]), ";").to_list()
    [['a', 'b'], ['c', 'd']]
    """
    text = pl.col("text")
    if separator == CHEMICAL_FORMULA_SEPARATOR:
        amounts = text.str.extract_all(r"[A-Z][a-z]?[0-9.]+")
        values = text.str.extract_all("[A-Z][a-z]?").list.concat(amounts)
    else:
        bracketed_items = text.str.extract_all(_BRACKETED_ITEM_PATTERN)
        values = pl.when(text.str.contains(_BRACKETED_LIST_PATTERN)).then(bracketed_items)
        values = values.otherwise(text.str.split(separator))
    stripped_items = values.list.eval(pl.element().str.strip_chars(" '\"").filter(pl.element() != ""))
    is_present = ~text.str.to_lowercase().is_in(MISSING_TOKENS)
    return normalize_cells(cells).to_frame("text").select(pl.when(is_present).then(stripped_items)).to_series()


def infer_list_separator(cells: list[str]) -> str:
    """Return the separator that occurs in the most cells, or the formula sentinel if the cells are formulas."""
    counts = {separator: sum(separator in cell for cell in cells) for separator in ";|,"}
    if not any(counts.values()) and _is_formula_column(cells):
        return CHEMICAL_FORMULA_SEPARATOR
    return max(counts, key=counts.__getitem__)


def _is_formula_column(cells: list[str]) -> bool:
    """Return whether `cells` are chemical formulas. Serial numbers, such as PO123, have too few distinct elements."""
    formulas = [cell for cell in cells if _FORMULA_PATTERN.fullmatch(cell)]
    if len(formulas) <= 0.9 * len(cells) or not any(map(str.isdigit, "".join(formulas))):
        return False
    elements = [tuple(re.findall(_ELEMENT_PATTERN, cell)) for cell in formulas]
    return len(set(elements)) >= 5 and sum(map(len, elements)) >= 2 * len(formulas)


def is_list_column(cells: list[str], separator: str) -> bool:
    """Return whether values recur across cells and are not tied to one position, as they are in "Portland, Oregon"."""
    lists = [items for items in split_list_cells(pl.Series(cells), separator).to_list() if items]
    trailing_items = [value for items in lists for value in items[1:]]
    counts = Counter(value for items in lists for value in items)
    leading_items = {items[0] for items in lists}
    repeated_item_count = sum(count for count in counts.values() if count > 1)
    if len(trailing_items) < 0.1 * len(lists) or repeated_item_count <= counts.total() / 2:
        return False
    # If commas are part of the values, splitting does not reduce the number of distinct values.
    if separator == "," and not re.match(_BRACKETED_LIST_PATTERN, cells[0]) and len(counts) >= len(set(cells)):
        return False
    modal_length_count = max(Counter(map(len, lists)).values())
    return modal_length_count < 0.9 * len(lists) or 2 * sum(item in leading_items for item in trailing_items) > len(
        trailing_items
    )
