"""The aliases of each category level that an export matches.

Databases and ONNX runtimes differ in Unicode normalization. An export therefore applies only ASCII
case folding and trimming, which they all implement equally, and looks the result up in a list of aliases.
"""

from string import ascii_lowercase, ascii_uppercase

from rosenblatt.data.features.inputs import CategoricalFeature
from rosenblatt.data.schema.columns import ColumnSpec

TRUE_TOKENS = ("true", "t", "yes", "y", "1")
FALSE_TOKENS = ("false", "f", "no", "n", "0")

_ASCII_TO_LOWERCASE = str.maketrans(ascii_uppercase, ascii_lowercase)


def fold_category_value(cell: str, column: ColumnSpec) -> str:
    """Trim the spaces of `cell`, and lowercase A to Z unless `column` is case-sensitive."""
    return (cell if column.is_exact else cell.translate(_ASCII_TO_LOWERCASE)).strip(" ")


def list_category_aliases(feature: CategoricalFeature, column: ColumnSpec) -> list[list[str]]:
    """Return the folded aliases of each level, the most frequent in training first. A missing value is ""."""
    candidates = [*feature.levels, *feature.keys, *feature.variants, *column.missing_tokens, "NaN", "NaT"]
    if column.is_boolean:
        candidates += [*TRUE_TOKENS, *FALSE_TOKENS]
    candidates += [f"{text}.0" for text in candidates if text.removeprefix("-").isdecimal()]
    candidates += [change_case(text) for change_case in (str.upper, str.title, str.capitalize) for text in candidates]
    aliases_by_level: list[list[str]] = [[] for _ in feature.levels]
    for alias in dict.fromkeys(fold_category_value(text, column) for text in candidates if "\0" not in text):
        level_index = feature.indices_by_key.get(column.compute_key(alias) or "")
        if level_index is not None:
            aliases_by_level[level_index].append(alias)
    return aliases_by_level
