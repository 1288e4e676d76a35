"""Lookup of a column, sheet or class by a user-supplied name."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from rosenblatt.errors import DataError, suggest_name
from rosenblatt.utils.text import format_list, quote_value


def normalize_name(name: str) -> str:
    """Return `name` case-folded, without word separators, parentheses or enclosing quotes."""
    return re.sub(r"[\s_.()]|\b-\b|^'|'$", "", unicodedata.normalize("NFKC", name).casefold())


class NameResolver:
    """Resolves a reference to one of `names`, by exact match and then by normalized name."""

    def __init__(self, names: Sequence[str], source: str, noun: str = "column") -> None:
        self._names = names
        self._source = source
        self._noun = noun
        self._exact_names = set(names)
        self._names_by_normalized: dict[str, list[str]] = {}
        for name in names:
            self._names_by_normalized.setdefault(normalize_name(name), []).append(name)

    def match(self, reference: str) -> str | None:
        if reference in self._exact_names:
            return reference
        candidates = self._names_by_normalized.get(normalize_name(reference), [])
        return candidates[0] if len(candidates) == 1 else None

    def find(self, reference: str | int) -> str:
        """Return the name that matches `reference`, or else the name at that 1-based position."""
        if (name := self.match(str(reference))) is not None:
            return name
        if re.fullmatch("[0-9]{1,9}", str(reference)) and 1 <= int(reference) <= len(self._names):
            return self._names[int(reference) - 1]
        hint = suggest_name(str(reference), self._names) or f" It has {format_list(self._names)}."
        raise DataError(f"{self._source} has no {self._noun} {quote_value(reference)}.{hint}")

    def find_all(self, references: str | Iterable[str | int]) -> list[str]:
        """Return the distinct names for `references`. A string may hold several comma-separated references."""
        names: list[str] = []
        for entry in [references] if isinstance(references, str) else references:
            if isinstance(entry, str) and self.match(entry) is None:
                names += map(self.find, entry.split(","))
            else:
                names.append(self.find(entry))
        return list(dict.fromkeys(names))
