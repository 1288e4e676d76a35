"""Escaping of text for terminals and spreadsheets, and formatting of values in messages."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal

# A terminal interprets control characters as commands, and bidirectional marks reorder the displayed text.
_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_ACCOUNTING_NEGATIVE = re.compile(r"^\((.+)\)$|^(.+)-$")  # (1) or 1- for -1

NUMBER_PATTERN = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
NON_FORMULA_PATTERN = rf"{NUMBER_PATTERN}|[-+]"  # A lone sign is a common label.
FORMULA_START_PATTERN = r"\s*[=+\-@]|[\t\r]"


def escape_control_characters(text: object) -> str:
    r"""Return `text` with each control character replaced by its escape sequence.

    >>> print(escape_control_characters("\x1b[31mred"))
    \x1b[31mred
    """
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], str(text))


def quote_value(text: object, max_length: int = 60) -> str:
    """Return `text` for a message: escaped, truncated to `max_length` characters, and in double quotes."""
    return f'"{truncate_text(escape_control_characters(text), max_length)}"'


def escape_spreadsheet_formula(cell: str) -> str:
    """Return `cell`, prefixed with an apostrophe if a spreadsheet would evaluate it as a formula.

    >>> escape_spreadsheet_formula("=1+1"), escape_spreadsheet_formula("-1.5")
    ("'=1+1", '-1.5')
    """
    is_formula = re.match(FORMULA_START_PATTERN, cell) and not re.fullmatch(NON_FORMULA_PATTERN, cell)
    return f"'{cell}" if is_formula else cell


def pluralize(count: int, noun: str, plural: str | None = None) -> str:
    """Return `count` and `noun`, in the plural unless `count` is 1.

    >>> pluralize(1, "row"), pluralize(2000, "pass", "passes")
    ('1 row', '2,000 passes')
    """
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def format_list(names: Sequence[object], max_item_count: int = 8) -> str:
    """Return `names` quoted and joined by commas and "and".

    Only the first `max_item_count` names are listed. The remaining names are replaced by "N more".

    >>> print(format_list(["a", "b", "c"], max_item_count=2))
    "a", "b" and 1 more
    """
    formatted_names = [quote_value(name) for name in names[:max_item_count]]
    if len(names) > max_item_count:
        formatted_names.append(f"{len(names) - max_item_count:,} more")
    if len(formatted_names) < 2:
        return "".join(formatted_names)
    return f"{', '.join(formatted_names[:-1])} and {formatted_names[-1]}"


def format_percent(fraction: float | None) -> str:
    """Return `fraction` as a percentage, with enough decimals that only 0 and 1 round to 0% and 100%.

    >>> format_percent(0.25), format_percent(0.9997), format_percent(1)
    ('25.0%', '99.97%', '100.0%')
    """
    if fraction is None:
        return "-"
    decimal_count = 1
    while 0 < fraction < 1 and round(100 * fraction, decimal_count) in (0, 100):
        decimal_count += 1
    return f"{fraction:.{decimal_count}%}"


def truncate_text(text: object, max_length: int = 40) -> str:
    """Return `text`, truncated with an ellipsis to at most `max_length` characters."""
    full_text = str(text)
    return full_text if len(full_text) <= max_length else f"{full_text[: max_length - 1]}…"


def sort_class_labels[Item](labels: Iterable[Item]) -> list[Item]:
    """Return `labels` in numeric order if all are numbers or signs, and otherwise in alphabetical order.

    Of two classes, the last is the positive one.

    >>> sort_class_labels(["+", "-"]), sort_class_labels(["+1", "−1"]), sort_class_labels(["Yes", "no"])
    (['-', '+'], ['−1', '+1'], ['no', 'Yes'])
    >>> sort_class_labels(["1", "1-"])
    ['1-', '1']
    """
    text_label_pairs = [(str(label).strip().replace("−", "-").replace("–", "-"), label) for label in labels]
    number_text_by_label = {text: _ACCOUNTING_NEGATIVE.sub(r"-\1\2", text) for text, _ in text_label_pairs} | {
        "+": "1",
        "-": "-1",
    }
    text_label_pairs.sort(key=lambda pair: (pair[0].lower(), pair[0]))
    if all(re.fullmatch(NUMBER_PATTERN, number_text) for number_text in number_text_by_label.values()):
        text_label_pairs.sort(key=lambda pair: Decimal(number_text_by_label[pair[0]]))
    return [label for _, label in text_label_pairs]
