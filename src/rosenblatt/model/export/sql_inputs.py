"""Translation of a model's columns and features into SQL expressions.

A feature's value is NULL for a missing number, and for a category that is not one of its levels.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import batched

from rosenblatt.data.features.inputs import (
    CalendarFeature,
    CategoricalFeature,
    DenseFeature,
    NumericFeature,
    get_parsed_column_name,
)
from rosenblatt.data.parsers.numbers import NUMERIC_MISSING_TOKENS
from rosenblatt.data.schema.columns import ColumnSpec, get_secondary_column_name, map_sentinels_to_tokens
from rosenblatt.gam.bins import FeatureBins
from rosenblatt.model.export.category_variants import (
    FALSE_TOKENS,
    TRUE_TOKENS,
    fold_category_value,
    list_category_aliases,
)
from rosenblatt.model.export.dialects import SqlDialect
from rosenblatt.model.export.sql_builder import SqlLines, build_case_expression

type CaseBranch = tuple[str, str]  # a condition and its result

_MAX_LITERALS_PER_LINE = 5
_DECIMAL_PATTERN = re.compile(r"-?[0-9]{1,15}(\.[0-9]{1,15})?")
# The SQL value of each level of a calendar feature. In SQL, Sunday is 0 and January is 1.
_CALENDAR_FIELD_VALUES = {"weekday": [*range(1, 7), 0], "month": range(1, 13), "hour": range(24)}


@dataclass(frozen=True)
class SqlFeature:
    """A feature whose `expression` is selected under the alias `name`."""

    dialect: SqlDialect
    name: str
    bins: FeatureBins
    expression: SqlLines
    level_literals: Sequence[str] = ()

    def build_bin_lookup(self, results: Sequence[str]) -> SqlLines:
        """Return a CASE that selects from `results`, which has one expression for each bin."""
        bins = self.bins
        if bins.level_count:
            return build_case_expression([self.name], self.level_literals, results)
        format_float = self.dialect.format_float_literal
        branches = [f"  WHEN {self.name} IS NULL THEN {results[-1]}"]
        for special_value, result in zip(bins.special_values, results[bins.interval_count :], strict=False):
            branches.append(f"  WHEN {self.name} = {format_float(special_value)} THEN {result}")
        for edge, result, next_result in zip(bins.edges, results, results[1:], strict=False):
            if result != next_result:
                branches.append(f"  WHEN {self.name} < {format_float(edge)} THEN {result}")
        return ["CASE", *branches, f"  ELSE {results[bins.interval_count - 1]} END"]

    def build_linear_term(self, slope: float) -> SqlLines:
        """Return `slope` times the clipped, centered value. A missing or special value contributes 0."""
        dialect = self.dialect
        format_float = dialect.format_float_literal
        lower_bound = format_float(self.bins.lower_bound)
        upper_bound = format_float(self.bins.upper_bound)
        clipped = f"{dialect.min_function}({dialect.max_function}({self.name}, {lower_bound}), {upper_bound})"
        special_value_tests = (f"{self.name} = {format_float(value)}" for value in self.bins.special_values)
        is_excluded = " OR ".join([f"{self.name} IS NULL", *special_value_tests])
        return [
            f"CASE WHEN {is_excluded} THEN 0",
            f"  ELSE {format_float(slope)} * ({clipped} - ({format_float(self.bins.mean)})) END",
        ]


class SqlFeatureTranslator:
    """Translates columns and features. Translate all features first, as `translate_column` needs their aliases."""

    def __init__(self, dialect: SqlDialect, columns: Sequence[ColumnSpec], make_alias: Callable[[str], str]) -> None:
        self.columns = {column.name: column for column in columns}
        self._dialect = dialect
        self._make_alias = make_alias
        self._identifiers = {column.name: make_alias(column.name) for column in columns}  # by parsed column name
        for column in columns:
            if column.type.is_number_pair or column.is_local_time:
                suffix = "local" if column.is_local_time else "second"
                self._identifiers[get_secondary_column_name(column.name)] = make_alias(f"{column.name} ({suffix})")
        self._category_aliases: dict[str, list[str]] = {}  # by column name, the aliases of all its levels

    def translate_column(self, column: ColumnSpec, cell: str) -> dict[str, str]:
        """Return, by identifier, the expressions that parse `cell` into doubles, epoch seconds or folded text."""
        dialect = self._dialect
        aliases = self._category_aliases.get(column.name, [])
        text = dialect.cast_to_text(cell)
        lowercase_text = dialect.fold_case(text, ascii_only="".join([*aliases, *column.special_tokens]).isascii())
        if column.type.is_date:
            expressions = list(dialect.extract_utc_and_local_seconds(cell, has_utc_offsets=column.has_utc_offsets))
        elif column.type.is_categorical:
            folded_text = text if column.is_exact else lowercase_text
            expressions = [f"coalesce({self._restore_boolean_aliases(cell, aliases, folded_text)}, '')"]
        elif column.type.is_number_pair:
            expressions = self._parse_pair(column, text, lowercase_text)
        else:
            expressions = [self._parse_number(column, cell, lowercase_text)]
        identifiers = [self._identifiers[column.name]]
        if secondary_identifier := self._identifiers.get(get_secondary_column_name(column.name)):
            identifiers.append(secondary_identifier)
        return dict(zip(identifiers, expressions, strict=False))

    def _parse_number(self, column: ColumnSpec, cell: str, lowercase_text: str) -> str:
        dialect = self._dialect
        number = dialect.cast_to_double(cell)
        branches = self._build_token_branches(column, lowercase_text)
        if column.bare_limit:
            mantissa = f"trim(substr({lowercase_text}, 1, length({lowercase_text}) - {len(column.unit)}))"
            number_error = dialect.raise_error("not a number", lowercase_text)
            suffix_error = dialect.raise_error(f"expected the suffix {column.unit}, as in training", lowercase_text)
            has_suffix = f"{lowercase_text} LIKE '%_{column.unit}'"
            branches.append((has_suffix, f"coalesce({dialect.parse_finite_number(mantissa)}, {number_error})"))
            branches.append((f"abs({number}) >= {dialect.format_float_literal(column.bare_limit)}", suffix_error))
        return _format_case(branches, number)

    def _parse_pair(self, column: ColumnSpec, text: str, lowercase_text: str) -> list[str]:
        """Return an expression for each number. Both validate the cell, as the model may use only one."""
        dialect = self._dialect
        slash_position = f"{dialect.position_function}({text}, '/')"
        first_length = f"{dialect.max_function}({slash_position} - 1, 0)"
        first = self._parse_pair_element(column, f"trim(substr({text}, 1, {first_length}))")
        second = self._parse_pair_element(column, f"trim(substr({text}, {slash_position} + 1))")
        is_pair = f"{first} IS NOT NULL AND {second} IS NOT NULL"
        if column.bare_limit:
            is_pair += f" AND abs({second}) < {dialect.format_float_literal(column.bare_limit)}"
        is_missing = dialect.build_membership_test(lowercase_text, sorted(NUMERIC_MISSING_TOKENS))
        token_branches = [*self._build_token_branches(column, lowercase_text), (is_missing, "NULL")]
        error = dialect.raise_error("expected two numbers such as 120/80", text)
        return [
            _format_case([(is_pair, first), *token_branches], error),
            _format_case([(is_pair, second), *((condition, "NULL") for condition, _ in token_branches)], error),
        ]

    def _parse_pair_element(self, column: ColumnSpec, text: str) -> str:
        """Return an expression for one number of a pair, which is NULL if it may have a thousands separator."""
        if column.decimal == ".":
            return self._dialect.parse_finite_number(text)
        value = self._dialect.parse_finite_number(f"replace({text}, ',', '.')")
        patterns = ["%.%"] if column.decimal == "," else ["%.___", "%,___"]
        return _format_case([(f"{text} LIKE '{pattern}'", "NULL") for pattern in patterns], value)

    def _build_token_branches(self, column: ColumnSpec, lowercase_text: str) -> list[CaseBranch]:
        """Return a branch for each kind of non-numeric token that the numeric `column` accepts."""
        dialect = self._dialect
        branches = []
        if column.is_boolean:
            branches.append((dialect.build_membership_test(lowercase_text, TRUE_TOKENS), "1"))
            branches.append((dialect.build_membership_test(lowercase_text, FALSE_TOKENS), "0"))
        for sentinel, token in map_sentinels_to_tokens(column.special_tokens).items():
            is_token = dialect.build_membership_test(lowercase_text, [fold_category_value(token, column)])
            branches.append((is_token, dialect.format_float_literal(sentinel)))
        if column.has_unparsed_cells:  # A cell with a digit may be a number in another format, so it still fails.
            has_no_digit = dialect.build_no_digit_test(lowercase_text)
            branches.append((f"{has_no_digit} AND {lowercase_text} NOT LIKE '%inf%'", "NULL"))
        return branches

    def _restore_boolean_aliases(self, cell: str, aliases: list[str], folded_text: str) -> str:
        """Map a BOOLEAN `cell` back to training's tokens, as a database may import Yes and No as booleans."""
        aliases_by_lowercase = {alias.lower(): alias for alias in reversed(aliases)}
        branches = []
        for tokens in (TRUE_TOKENS, FALSE_TOKENS):
            sql_token = tokens[0]
            matches = [aliases_by_lowercase[token] for token in tokens if token in aliases_by_lowercase]
            if matches and sql_token not in aliases:
                branches.append(f"WHEN '{sql_token}' THEN {self._dialect.quote_string(matches[0])}")
        if not branches:
            return folded_text
        is_boolean = f"lower(CAST({self._dialect.type_function}({cell}) AS text)) = 'boolean'"
        boolean_text = f"CASE WHEN {is_boolean} THEN {folded_text} END"
        return f"CASE {boolean_text} {' '.join(branches)} ELSE {folded_text} END"

    def translate_feature(self, feature: DenseFeature, bins: FeatureBins) -> SqlFeature:
        if isinstance(feature, CategoricalFeature):
            return self._translate_category(feature, bins)
        identifier = self._identifiers.get(get_parsed_column_name(feature), self._identifiers[feature.column])
        seconds = _truncate_to_seconds(identifier)
        if isinstance(feature, CalendarFeature):
            levels = list(map(self._dialect.quote_string, feature.levels))
            field = self._dialect.extract_calendar_field(feature.component, seconds)
            expression = build_case_expression([field], _CALENDAR_FIELD_VALUES[feature.component], [*levels, "NULL"])
            return SqlFeature(self._dialect, self._make_alias(feature.name), bins, expression, levels)
        assert isinstance(feature, NumericFeature)
        if not feature.type.is_date:
            return SqlFeature(self._dialect, identifier, bins, [identifier])
        if feature.component == "interval":
            number = f"({_truncate_to_seconds(self._identifiers[str(feature.operand)])} - {seconds}) / 86400"
        elif feature.component == "time of day":
            number = f"({seconds} - 86400 * floor({seconds} / 86400)) / 3600"
        else:
            number = f"{identifier} / 86400"
        return SqlFeature(self._dialect, self._make_alias(feature.name), bins, [number])

    def _translate_category(self, feature: CategoricalFeature, bins: FeatureBins) -> SqlFeature:
        """Return a feature that maps each alias of a level to the level's first alias."""
        dialect = self._dialect
        identifier = self._identifiers[feature.column]
        column = self.columns[feature.column]
        level_literals = []
        single_aliases = []  # These levels map to themselves, so they share one branch.
        branches = []
        numeric_branches = []
        for key, aliases in zip(feature.keys, list_category_aliases(feature, column), strict=True):
            level_literal = dialect.quote_string(aliases[0])
            level_literals.append(level_literal)
            self._category_aliases.setdefault(column.name, []).extend(aliases)
            if not column.is_exact and _DECIMAL_PATTERN.fullmatch(key):
                # A database may format this number as 7, 7.0, 7.00 or 007, so it is compared by value.
                numeric_branches.append(f"    WHEN {dialect.format_float_literal(float(key))} THEN {level_literal}")
                aliases = [alias for alias in aliases if not _DECIMAL_PATTERN.fullmatch(alias)]
            elif len(aliases) == 1:
                single_aliases.append(aliases[0])
                continue
            if aliases:
                branches.append(f"  WHEN {dialect.build_membership_test(identifier, aliases)} THEN {level_literal}")
        if single_aliases:
            branches += self._build_identity_branch(identifier, single_aliases)
        if numeric_branches:
            number = dialect.try_cast_to_double(identifier)
            branches += [f"  WHEN {identifier} <> '' THEN CASE {number}", *numeric_branches, "  END"]
        expression = ["CASE", *branches, f"END {dialect.binary_collation}"]
        return SqlFeature(dialect, identifier, bins, expression, level_literals)

    def _build_identity_branch(self, identifier: str, values: list[str]) -> SqlLines:
        """Return a WHEN clause that yields `identifier` itself if it is one of `values`."""
        if len(values) <= _MAX_LITERALS_PER_LINE:
            return [f"  WHEN {self._dialect.build_membership_test(identifier, values)} THEN {identifier}"]
        literals = map(self._dialect.quote_string, values)
        lines = [f"    {', '.join(group)}," for group in batched(literals, _MAX_LITERALS_PER_LINE, strict=False)]
        return [f"  WHEN {identifier} IN (", *lines[:-1], lines[-1].removesuffix(","), f"  ) THEN {identifier}"]


def _format_case(branches: Sequence[CaseBranch], default: str) -> str:
    clauses = "".join(f"WHEN {condition} THEN {result} " for condition, result in branches)
    return f"CASE {clauses}ELSE {default} END" if branches else default


def _truncate_to_seconds(seconds: str) -> str:
    return f"floor({seconds} + 0.001)"  # as in data/features/inputs.py
