"""Construction of a query as a chain of common table expressions (CTEs), each selecting from the previous one."""

from collections.abc import Iterable, Sequence
from itertools import batched, chain, count

from rosenblatt.errors import DataError
from rosenblatt.message_templates import OptionReference
from rosenblatt.model.export.dialects import MAX_IDENTIFIER_BYTES, SqlDialect, quote_identifier
from rosenblatt.utils.text import escape_control_characters

type SqlLines = list[str]

# SQLite limits the depth of an expression to 1,000, and the arguments of a function to 127.
_MAX_GROUP_SIZE = 100
_MAX_UNGROUPED_TERM_COUNT = 400


class CteBuilder:
    """Accumulates the CTEs of a query. `table_path` has the components of the source table's qualified name."""

    def __init__(self, dialect: SqlDialect, table_path: list[str]) -> None:
        self.dialect = dialect
        self._table_name = table_path[-1]
        self._lines: SqlLines = []
        self._source = ".".join(map(quote_identifier, table_path)) + " AS t"
        self._reserved_aliases = {"score"}

    def add_cte(self, name: str, comment: str, select_items: list[SqlLines]) -> None:
        if len(select_items) > self.dialect.max_column_count:
            raise DataError(
                t"The query needs {len(select_items):,} columns for its {name}, and {self.dialect.display_name} "
                t"allows {self.dialect.max_column_count:,}. Use {OptionReference('dialect', 'duckdb')} or ONNX."
            )
        if name == self._table_name.lower():  # It would shadow the source table.
            name += "_"
        body = [f"-- {comment}", *self._build_select(select_items or [["1"]])]
        if self.dialect.optimization_fence:
            body.append(self.dialect.optimization_fence)
        prefix = ")," if self._lines else "WITH"
        self._lines += [f"{prefix} {name} AS (", *_indent_lines(body)]
        self._source = name

    def build_query(self, outputs: list[SqlLines]) -> SqlLines:
        return [*self._lines, ")", *self._build_select(outputs)]

    def make_alias(self, preferred_name: str) -> str:
        """Return a quoted identifier based on `preferred_name` that is unique and short enough in every dialect."""
        encoded_name = escape_control_characters(preferred_name).encode()
        for suffix in chain([""], (f" ({number})" for number in count(2))):
            alias = _truncate_middle(encoded_name, MAX_IDENTIFIER_BYTES - len(suffix)) + suffix
            if alias.lower() not in self._reserved_aliases:
                break
        self._reserved_aliases.add(alias.lower())
        return quote_identifier(alias)

    def build_max_expression(self, values: Sequence[str]) -> str:
        while len(values) > 1:
            values = [
                f"{self.dialect.max_function}({', '.join(group)})" if len(group) > 1 else group[0]
                for group in batched(values, _MAX_GROUP_SIZE, strict=False)
            ]
        return values[0]

    def _build_select(self, items: Sequence[SqlLines]) -> SqlLines:
        items_with_commas = ([*item[:-1], f"{item[-1]},"] for item in items[:-1])
        return ["SELECT", *_indent_lines(chain(*items_with_commas, items[-1])), f"FROM {self._source}"]


def build_sum_expression(first_line: str, terms: list[SqlLines]) -> SqlLines:
    """Return `first_line` plus each of `terms`. A long sum is parenthesized in groups, to limit its depth."""
    if len(terms) > _MAX_UNGROUPED_TERM_COUNT:
        groups = batched(terms, _MAX_GROUP_SIZE, strict=False)
        terms = [[*build_sum_expression("(0", list(group)), ")"] for group in groups]
    return [first_line, *_indent_lines(chain.from_iterable(map(format_addend, terms)))]


def build_case_expression(operand: SqlLines, keys: Iterable[object], results: Sequence[str]) -> SqlLines:
    """Return a CASE that maps each of `keys` to the result at its index, and any other `operand` to the last result."""
    default = results[-1]
    branches = [f"  WHEN {key} THEN {result}" for key, result in zip(keys, results, strict=False) if result != default]
    if not branches:
        return [default]
    return [f"CASE {operand[0]}", *operand[1:], *branches, f"  ELSE {default} END"]


def format_addend(term: SqlLines) -> SqlLines:
    return [f"+ {term[0]}", *term[1:]]


def add_alias(expression: SqlLines, alias: str) -> SqlLines:
    return expression if expression == [alias] else [*expression[:-1], f"{expression[-1]} AS {alias}"]


def _truncate_middle(encoded_name: bytes, max_byte_count: int) -> str:
    if len(encoded_name) > max_byte_count:
        half_length = (max_byte_count - 2) // 2
        encoded_name = encoded_name[:half_length] + b".." + encoded_name[-half_length:]
    return encoded_name.decode(errors="ignore")


def _indent_lines(lines: Iterable[str]) -> SqlLines:
    return [f"  {line}" for line in lines]
