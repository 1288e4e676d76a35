"""Reading Weka's ARFF format, with the nominal values and date patterns that a file declares."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any

from rosenblatt.data.parsers.categories import compute_category_key
from rosenblatt.data.readers.decompression import DecompressedStream
from rosenblatt.data.readers.frames import iter_row_chunks
from rosenblatt.data.readers.text import TextBlock, enumerate_nonblank_lines
from rosenblatt.data.table import SourceTable, TableLayout, check_column_count
from rosenblatt.errors import DataError
from rosenblatt.utils.text import escape_control_characters, quote_value, truncate_text

_QUOTED_PATTERN = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_ATTRIBUTE_PATTERN = re.compile(rf"(?i)\s*@attribute\s+({_QUOTED_PATTERN}|[^\s{{]+)\s*(\w*)\s*(.*)")
# The strptime code for each field of Java's SimpleDateFormat.
_STRPTIME_CODES = {"yy": "%y", "y+": "%Y", "MMMM+": "%B", "MMM": "%b", "MM?": "%m", "dd?": "%d"}
_STRPTIME_CODES |= {"HH?": "%H", "hh?": "%I", "mm?": "%M", "ss?": "%S", "S+": "%f", "a": "%p"}
_STRPTIME_CODES |= {"EEEE+": "%A", "E+": "%a", "D+": "%j", "Z+|X+": "%z", "z+": "%Z"}


def is_arff(text: str) -> bool:
    return re.match(r"(?i)(?:\s++|%.*+)*+@relation\s", text) is not None


def read_arff(blocks: Iterable[TextBlock], stream: DecompressedStream) -> SourceTable:
    import arff

    source = stream.source
    line_number = 0
    date_patterns: list[str] = []  # one for each attribute; "" if it is not a date

    def iter_normalized_lines() -> Iterator[str]:
        nonlocal line_number
        for line_number, raw_line in enumerate_nonblank_lines(blocks):
            line = _replace_outside_quotes("%.*", "", raw_line) if "%" in raw_line else raw_line
            if match := _ATTRIBUTE_PATTERN.match(line):
                name = match[1]
                attribute_type = match[2].lower()
                type_arguments = match[3].strip()
                date_patterns.append(type_arguments.strip("'\"") if attribute_type == "date" else "")
                # liac-arff truncates integer attributes, and supports neither dates nor ranges.
                supported_type = {"integer": "numeric", "real": "numeric", "date": "string"}.get(
                    attribute_type, attribute_type
                )
                yield f"@attribute {name} {supported_type or type_arguments}"
            elif line.lstrip().startswith("@"):
                yield " ".join(line.split())
            else:
                yield _normalize_delimiters(line.strip(), f"{source}, line {line_number}")

    @contextmanager
    def translate_errors() -> Iterator[None]:
        try:
            yield
        except DataError:
            raise
        except (arff.ArffException, ValueError) as error:
            vars(error)["line"] = line_number  # The library counts only the lines that it was given.
            detail = "It does not match the attributes."
            with suppress(TypeError, ValueError):  # A % in the line breaks the library's message.
                detail = truncate_text(escape_control_characters(error), 200)
            raise DataError(f"{source}, line {line_number} is not valid ARFF: {detail}") from error

    def iter_rows() -> Iterator[tuple[int, list[Any]]]:
        date_attributes = [
            (attribute_index, pattern) for attribute_index, pattern in enumerate(date_patterns) if "y" in pattern
        ]
        with translate_errors():
            for values in dataset["data"]:
                for attribute_index, pattern in date_attributes:
                    values[attribute_index] = values[attribute_index] and _to_iso_timestamp(
                        values[attribute_index], pattern
                    )
                yield line_number, values

    with translate_errors():
        dataset = arff.load(iter_normalized_lines(), return_type=arff.DENSE_GEN)
    names = [name for name, _ in dataset["attributes"]]
    check_column_count(len(names), source)
    nominal_attributes = {
        name: attribute_type for name, attribute_type in dataset["attributes"] if isinstance(attribute_type, list)
    }
    exact_names = (name for name, declared_values in nominal_attributes.items() if _has_colliding_keys(declared_values))
    chunks = iter_row_chunks(iter_rows(), names, source, "line", stream.get_fraction_read)
    return SourceTable(
        source,
        TableLayout((*names,)),
        chunks,
        categorical_columns=frozenset(nominal_attributes),
        exact_columns=frozenset(exact_names),
    )


def _has_colliding_keys(declared_values: list[str | None]) -> bool:
    """Return whether normalization would merge two `declared_values`, or treat one as missing."""
    keys = {compute_category_key(value or "") for value in declared_values} - {None}
    return len(keys) < len(declared_values)


def _replace_outside_quotes(pattern: str, replacement: str, line: str) -> str:
    return re.sub(f"({_QUOTED_PATTERN})|{pattern}", lambda match: match[1] or replacement, line)


def _normalize_delimiters(row: str, location: str) -> str:
    """Return `row` with commas as delimiters. Weka also accepts tabs and spaces, but liac-arff does not."""
    if row.endswith("}") and re.search(r"\S\s*,?\s*\{\s*[0-9.]+\s*\}$", row):
        raise DataError(
            f"{location} ends in a weight in braces, which is not supported. Give the weights an attribute "
            "of their own, and name it as the weight in training."
        )
    if row.startswith("{") or ("\t" not in row and ("," in row or " " not in row)):
        return row
    return _replace_outside_quotes(r"\s*[,\t]\s*" if "," in row else r"\s+", ",", row)


def _to_iso_timestamp(cell: str, pattern: str) -> str:
    """Convert `cell`, which has the Java date format `pattern`, to ISO 8601."""

    def translate_field(field_match: re.Match[str]) -> str:
        matching_codes = (
            code for java_field, code in _STRPTIME_CODES.items() if re.fullmatch(java_field, field_match[0])
        )
        return next(matching_codes, field_match[0].strip("'\\"))

    try:
        strptime_format = re.sub(r"\\?'[^']*'|([a-zA-Z])\1*", translate_field, pattern)
        return datetime.strptime(cell, strptime_format).isoformat()
    except ValueError:
        raise ValueError(f"{quote_value(cell)} is not a date such as {quote_value(pattern)}.") from None
