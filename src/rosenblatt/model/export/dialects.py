"""The SQL that differs between databases: literals, identifiers, and conversions of typed columns.

To add a database, subclass `SqlDialect` and list it in `DIALECTS`.
"""

import math
import re
from collections.abc import Sequence
from fractions import Fraction
from string import ascii_lowercase, ascii_uppercase

from rosenblatt.data.parsers.numbers import NUMERIC_MISSING_TOKENS
from rosenblatt.data.schema.labels import ClassLabel
from rosenblatt.errors import DataError
from rosenblatt.utils.text import quote_value

MAX_IDENTIFIER_BYTES = 63  # PostgreSQL truncates a longer identifier.

_CONTROL_CHARACTER_PATTERN = re.compile("([\x00-\x1f\x7f-\x9f])")
_DECIMAL_NUMBER_PATTERN = r"^[-+]?[0-9]{1,20}([.][0-9]{0,20})?$"
_FINITE_NUMBER_PATTERN = r"^[-+]?([0-9]{1,99}([.][0-9]*)?|[.][0-9]+)([eE][-+]?[0-9]{1,2})?$"


def quote_identifier(name: str) -> str:
    if not name or "\0" in name:
        raise DataError(f"SQL cannot hold the name {quote_value(name)}. Rename it.")
    return '"' + name.replace('"', '""') + '"'


class SqlDialect:
    """PostgreSQL's syntax, which the other dialects override where they differ.

    The parameters `cell`, `text` and `seconds` are SQL expressions, except in `quote_string`.
    """

    display_name = "PostgreSQL"
    max_column_count: float = 1664
    optimization_fence = "OFFSET 0"  # prevents a CTE from being inlined
    type_function = "pg_typeof"
    min_function = "least"
    max_function = "greatest"
    character_function = "chr"
    position_function = "strpos"
    binary_collation = 'COLLATE "C"'  # The collation of a column or database may be case-insensitive.
    header_comment = "First run SET jit = off; as compiling a long query can take minutes and gigabytes."

    def normalize_identifier(self, name: str) -> bytes:
        """Return a key that is equal for two names that the database cannot distinguish."""
        return name.encode()[:MAX_IDENTIFIER_BYTES]

    def format_float_literal(self, value: float) -> str:
        """Return a literal for `value`, for use in an expression whose other operand is a double."""
        return repr(float(value))

    def format_double_literal(self, value: float) -> str:
        """Return a literal for `value` that has the type double in any context."""
        return f"{self.format_float_literal(value)}::float8"

    def quote_string(self, text: str) -> str:
        """Return a single-line expression for the string `text`, which may contain control characters."""
        segments = filter(None, _CONTROL_CHARACTER_PATTERN.split(text))
        return " || ".join(map(self._quote_segment, segments)) or "''"

    def _quote_segment(self, segment: str) -> str:
        if _CONTROL_CHARACTER_PATTERN.match(segment):
            return f"{self.character_function}({ord(segment)})"
        return self._add_quotes(segment.replace("'", "''"))

    def _add_quotes(self, segment: str) -> str:
        # In an ordinary literal, the meaning of a backslash depends on standard_conforming_strings.
        return "E'" + segment.replace("\\", "\\\\") + "'" if "\\" in segment else f"'{segment}'"

    def format_class_literal(self, label: ClassLabel) -> str:
        if isinstance(label, bool | int):
            return str(label).upper()
        return self.quote_string(label) if isinstance(label, str) else self.format_double_literal(label)

    def build_membership_test(self, text: str, values: Sequence[str]) -> str:
        literals = ", ".join(map(self.quote_string, values))
        return f"{text} IN ({literals})" if len(values) > 1 else f"{text} = {literals}"

    def build_no_digit_test(self, text: str) -> str:
        return f"{text} ~ '^[^0-9]*$'"

    def cast_to_text(self, cell: str) -> str:
        return f"trim(CAST({cell} AS text) {self.binary_collation}, ' ')"

    def fold_case(self, text: str, *, ascii_only: bool) -> str:
        """Lowercase A to Z. Other letters may change only if `ascii_only`: the result is compared with ASCII."""
        return f"lower({text})"

    def cast_to_double(self, cell: str) -> str:
        """Convert `cell` to a double or NULL. The cast through text keeps the decimal value of a REAL or DECIMAL."""
        return f"nullif(nullif(trim({cell}::text), '')::float8, 'NaN')"

    def try_cast_to_double(self, text: str) -> str:
        """Return an expression for the decimal number in `text`, which is NULL for any other text."""
        return f"CASE WHEN {text} ~ '{_DECIMAL_NUMBER_PATTERN}' THEN {text}::float8 END"

    def parse_finite_number(self, text: str) -> str:
        """Return an expression for the finite number in `text`, which is NULL for any other text."""
        return f"CASE WHEN {text} ~ '{_FINITE_NUMBER_PATTERN}' THEN {text}::float8 END"

    def raise_error(self, message: str, text: str) -> str:
        """Return an expression of type double that fails with `message` and `text`, unless `text` is NULL."""
        return f"({self.quote_string(f'{message}: ')} || {text})::float8"

    def extract_epoch_seconds(self, cell: str) -> str:
        """Convert the date or timestamp in `cell` to Unix time, in seconds."""
        return f"extract(epoch FROM {cell})::float8"

    def extract_utc_and_local_seconds(self, cell: str, *, has_utc_offsets: bool) -> tuple[str, str]:
        """Convert `cell` to epoch seconds in UTC and in local time. Only a text column retains each UTC offset."""
        if not has_utc_offsets:
            return self.extract_epoch_seconds(cell), self.extract_epoch_seconds(cell)
        offset_pattern = self.quote_string("(:[0-9.]+) ?(Z|UTC|[-+][0-9:]+)$")
        replacement = self.quote_string(r"\1")
        local_text = f"nullif(regexp_replace(trim({cell}), {offset_pattern}, {replacement}), '')"
        local_seconds = self.extract_epoch_seconds(f"{local_text}::timestamp")
        utc_seconds = self.extract_epoch_seconds(f"{cell}::timestamptz")
        return f"CASE WHEN {local_text} <> trim({cell}) THEN {utc_seconds} ELSE {local_seconds} END", local_seconds

    def extract_calendar_field(self, component: str, seconds: str) -> str:
        """Extract the `component` "weekday" (Sunday is 0), "month" (January is 1) or "hour"."""
        field = "dow" if component == "weekday" else component
        return f"extract({field} FROM {self._convert_to_timestamp(seconds)})"

    def _convert_to_timestamp(self, seconds: str) -> str:
        return f"to_timestamp({seconds}) AT TIME ZONE 'UTC'"


class _EmbeddedDialect(SqlDialect):
    """The syntax that DuckDB and SQLite share."""

    type_function = "typeof"

    def normalize_identifier(self, name: str) -> bytes:
        return name.encode().lower()

    def format_double_literal(self, value: float) -> str:
        return self.format_float_literal(value)

    def _add_quotes(self, segment: str) -> str:
        return f"'{segment}'"


class DuckDBDialect(_EmbeddedDialect):
    display_name = "DuckDB"
    max_column_count = math.inf
    optimization_fence = ""
    header_comment = ""

    def format_float_literal(self, value: float) -> str:
        """Add an exponent, without which the literal is a DECIMAL that may not convert to the nearest double."""
        literal = repr(float(value))
        return literal if "e" in literal else f"{literal}e0"

    def fold_case(self, text: str, *, ascii_only: bool) -> str:
        if ascii_only:
            return f"lower({text})"
        return f"translate({text}, '{ascii_uppercase}', '{ascii_lowercase}')"

    def _convert_to_timestamp(self, seconds: str) -> str:
        return f"make_timestamp({seconds}::bigint * 1000000)"


class SQLiteDialect(_EmbeddedDialect):
    display_name = "SQLite"
    max_column_count = 2000
    optimization_fence = "LIMIT -1 OFFSET 0"
    min_function = "min"
    max_function = "max"
    character_function = "char"
    position_function = "instr"
    binary_collation = "COLLATE BINARY"
    header_comment = "json_extract raises an error for a cell such as $12, which would otherwise be read as missing."

    def format_float_literal(self, value: float) -> str:
        """Use 18 digits for a decimal near the midpoint of two doubles, such as 2.295987, which SQLite may misround."""
        literal = repr(float(value))
        is_unambiguous = abs(Fraction(literal) - Fraction(value)) < Fraction(math.ulp(value)) * 99 / 200
        return literal if is_unambiguous else f"{value:.17e}"

    def build_no_digit_test(self, text: str) -> str:
        return f"{text} NOT GLOB '*[0-9]*'"

    def cast_to_double(self, cell: str) -> str:
        lowercase_text = f"lower(trim({cell}))"
        is_positive_infinity = self.build_membership_test(lowercase_text, ["inf", "infinity", "+inf", "+infinity"])
        is_negative_infinity = self.build_membership_test(lowercase_text, ["-inf", "-infinity"])
        return (
            f"CASE {self._build_number_branch(cell)} WHEN {is_positive_infinity} THEN 9e999 "
            f"WHEN {is_negative_infinity} THEN -9e999 {self._build_error_branch(cell, 'number')} END"
        )

    def try_cast_to_double(self, text: str) -> str:
        return f"CASE {self._build_number_branch(text)} END"

    def parse_finite_number(self, text: str) -> str:
        return f"nullif(nullif({self.try_cast_to_double(text)}, 9e999), -9e999)"

    def raise_error(self, message: str, text: str) -> str:
        """Use an invalid JSON path, whose error quotes it, as a query cannot raise an error directly."""
        return f"json_extract('0', {self.quote_string(f'{message}: ')} || {text})"

    def extract_epoch_seconds(self, cell: str, *, is_local: bool = False) -> str:
        """Parse `cell` strictly. SQLite accepts 45080, now and 31 February as dates, but not +00 or +0530 as zones."""
        select_text = f"SELECT trim(replace(upper({cell}), 'UTC', '')) AS text"
        select_zone = f"SELECT text, ltrim(substr(text, 12), '0123456789:. ') AS zone FROM ({select_text})"
        select_local = f"SELECT substr(text, 1, length(text) - length(zone)) AS local, zone FROM ({select_zone})"
        is_valid = "time(local) IS NOT NULL AND date(substr(local, 1, 10), '+0 days') = substr(local, 1, 10)"
        utc_offset = (
            "CASE length(zone) WHEN 3 THEN zone || ':00' "
            "WHEN 5 THEN substr(zone, 1, 3) || ':' || substr(zone, 4) ELSE zone END"
        )
        timestamp = "substr(local, 1, 19)" if is_local else f"substr(local, 1, 19) || {utc_offset}"
        # strftime rounds to the millisecond, so the fraction of a second is added separately.
        seconds = f"strftime('%s', {timestamp}) + CAST('0' || substr(local, 20) AS REAL)"
        select_seconds = f"SELECT {seconds} FROM ({select_local}) WHERE {is_valid}"
        return f"coalesce(({select_seconds}), CASE {self._build_error_branch(cell, 'date')} END)"

    def extract_utc_and_local_seconds(self, cell: str, *, has_utc_offsets: bool) -> tuple[str, str]:
        return self.extract_epoch_seconds(cell), self.extract_epoch_seconds(cell, is_local=True)

    def extract_calendar_field(self, component: str, seconds: str) -> str:
        directive = {"weekday": "w", "month": "m", "hour": "H"}[component]
        return f"CAST(strftime('%{directive}', {seconds}, 'unixepoch') AS INTEGER)"

    def _build_number_branch(self, text: str) -> str:
        return f"WHEN CAST({text} AS NUMERIC) = {text} THEN CAST({text} AS REAL)"

    def _build_error_branch(self, cell: str, expected_type: str) -> str:
        is_missing = self.build_membership_test(f"lower(trim({cell}))", sorted(NUMERIC_MISSING_TOKENS))
        return f"WHEN NOT {is_missing} THEN {self.raise_error(f'not a {expected_type}', cell)}"


DIALECTS = {"postgresql": SqlDialect(), "duckdb": DuckDBDialect(), "sqlite": SQLiteDialect()}
