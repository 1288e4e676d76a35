"""A parser for the PLA format of Berkeley's Espresso, which lists one product term per line."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rosenblatt.errors import DataError
from rosenblatt.logic.inputs import make_default_names
from rosenblatt.logic.parsed_truth_table import ParsedTruthTable, check_table_size, make_output_names
from rosenblatt.utils.text import pluralize, quote_value

# The sets that each `.type` lists: f is the on-set, r the off-set, and d the don't-care set.
_FILE_TYPES = ("f", "fd", "fr", "fdr", "r", "dr")
_SYMBOL_ALIASES = str.maketrans("234xX", "-~1--")
_AXIS_INDICES = {"0": 0, "1": 1, "-": slice(None)}
_SUPPORTED_KEYWORDS = (".i", ".o", ".p", ".ilb", ".ob", ".type")
# Minimizer hints and metadata, which do not change the function.
_IGNORED_KEYWORDS = {".phase", ".pair", ".model", ".name", ".version"}


class _ProductTerm(NamedTuple):
    location: str
    input_symbols: str
    output_symbols: str


@dataclass
class _EspressoFile:
    source: str
    directives: dict[str, tuple[str, list[str]]] = field(default_factory=dict)  # Keyword → (location, arguments).
    term_lines: list[tuple[str, str]] = field(default_factory=list)  # (location, symbols).
    has_end_marker: bool = False

    def get_count(self, keyword: str, plural_noun: str) -> int:
        if keyword not in self.directives:
            raise DataError(f'{self.source} does not count its {plural_noun}. Add a line "{keyword} N".')
        location, arguments = self.directives[keyword]
        if not re.fullmatch(r"0*[1-9][0-9]{0,8}", " ".join(arguments)):
            raise DataError(f"{location}: {keyword} needs the number of {plural_noun}, such as {keyword} 3.")
        return int(arguments[0].lstrip("0"))

    def get_names(self, keyword: str, default_names: list[str]) -> list[str]:
        location, names = self.directives.get(keyword, ("", default_names))
        if len(names) != len(default_names):
            raise DataError(
                f"{location}: {keyword} gives {pluralize(len(names), 'name')} for "
                f"{pluralize(len(default_names), 'column')}. Give one name for each."
            )
        return names

    def get_type(self) -> str:
        location, arguments = self.directives.get(".type", ("", ["fd"]))
        file_type = " ".join(arguments).lower()
        if file_type not in _FILE_TYPES:
            raise DataError(
                f"{location}: the type must be one of {', '.join(_FILE_TYPES)}, not {quote_value(file_type)}."
            )
        return file_type


def parse_espresso(lines: Iterable[str], source: str) -> ParsedTruthTable:
    """Parse the `lines` of an Espresso file. `source` names the file in error messages."""
    espresso_file = _parse_lines(lines, source)
    input_count = espresso_file.get_count(".i", "inputs")
    output_count = espresso_file.get_count(".o", "outputs")
    check_table_size(input_count, output_count, source)
    input_names = espresso_file.get_names(".ilb", list(make_default_names(input_count)))
    output_names = espresso_file.get_names(".ob", make_output_names(output_count, input_names))
    file_type = espresso_file.get_type()

    on_set, off_set, dont_care_set = np.zeros((3, output_count) + (2,) * input_count, bool)
    sets_by_symbol = {
        symbol: row_set
        for letter, symbol, row_set in (("f", "1", on_set), ("r", "0", off_set), ("d", "-", dont_care_set))
        if letter in file_type
    }
    terms = _assemble_terms(espresso_file, input_count, output_count)
    for term in terms:
        cube = tuple(_AXIS_INDICES[symbol] for symbol in term.input_symbols)
        for output_index, symbol in enumerate(term.output_symbols):
            if symbol not in sets_by_symbol:
                continue
            sets_by_symbol[symbol][output_index][cube] = True
            if "r" in file_type and (on_set[output_index][cube] & off_set[output_index][cube]).any():
                raise DataError(
                    f"{term.location}: an earlier line gives {quote_value(output_names[output_index])} the "
                    "opposite value on some of these inputs. Correct one of the two."
                )
    care_mask = ~dont_care_set
    if "f" in file_type and "r" in file_type:
        care_mask &= on_set | off_set
    outputs = on_set if "f" in file_type else ~off_set
    return ParsedTruthTable(
        input_names,
        output_names,
        outputs=outputs.reshape(output_count, -1).T,
        care=care_mask.reshape(output_count, -1).T,
        product_terms=tuple(dict.fromkeys(term.input_symbols for term in terms)),
    )


def _parse_lines(lines: Iterable[str], source: str) -> _EspressoFile:
    espresso_file = _EspressoFile(source)
    for line_number, line in enumerate(lines, start=1):
        location = f"{source}, line {line_number}"
        tokens = re.split(r"(?:^|(?<=[\s01~-]))#", line)[0].split()
        if not tokens or (keyword := tokens[0].lower()) in _IGNORED_KEYWORDS:
            continue
        if keyword in (".e", ".end"):
            espresso_file.has_end_marker = True
            break
        if keyword in _SUPPORTED_KEYWORDS:
            _, first_arguments = espresso_file.directives.setdefault(keyword, (location, tokens[1:]))
            if first_arguments != tokens[1:]:
                raise DataError(f"{location}: {keyword} was already given. Keep one of the two.")
        elif keyword.startswith("."):
            raise DataError(
                f"{location}: {quote_value(tokens[0])} is not supported. Only tables of 0 and 1 are read, "
                "with the keywords .i, .o, .ilb, .ob, .type, .p and .e."
            )
        else:
            espresso_file.term_lines.append((location, "".join(tokens).replace("|", "").translate(_SYMBOL_ALIASES)))
    return espresso_file


def _assemble_terms(espresso_file: _EspressoFile, input_count: int, output_count: int) -> list[_ProductTerm]:
    """Return the product terms of `espresso_file`. A term may span several lines."""
    terms = []
    pending_symbols = term_location = ""
    for location, symbols in espresso_file.term_lines:
        if not pending_symbols:
            term_location = location
        pending_symbols += symbols
        input_symbols = pending_symbols[:input_count]
        if invalid_match := re.search("[^01-]", input_symbols) or re.search("[^01~-]", pending_symbols):
            raise DataError(f"{location}: {quote_value(invalid_match[0])} is not valid here. Use 0, 1 or -.")
        if len(pending_symbols) > input_count + output_count:
            break
        if len(pending_symbols) == input_count + output_count:
            terms.append(_ProductTerm(term_location, input_symbols, pending_symbols[input_count:]))
            pending_symbols = ""
    if pending_symbols:
        raise DataError(
            f"{term_location}: a term needs {pluralize(input_count, 'input')} and {pluralize(output_count, 'output')}. "
            "Correct the line, or the counts after .i and .o."
        )
    # Unlisted rows are 0, so a truncated file would otherwise be read as a different function.
    location, arguments = espresso_file.directives.get(".p", ("", []))
    if not espresso_file.has_end_marker and arguments and arguments[0].lstrip("0") != str(len(terms)).lstrip("0"):
        raise DataError(
            f"{location}: .p declares {quote_value(arguments[0])} terms, but the file has {len(terms):,} "
            "and no .e line. Restore the missing lines, or correct the count."
        )
    return terms
