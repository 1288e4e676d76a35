"""Boolean expressions, parsed with Python's grammar and never executed."""

import ast
import re
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rosenblatt.errors import DataError
from rosenblatt.utils.text import quote_value

_SYMBOL_REPLACEMENTS = {"&&": " and ", "||": " or ", "!": "~", "¬": "~", "∧": "&", "∨": "|", "⊕": "^"}
_KEYWORD_OPERATORS = {"and": "&", "or": "|", "not": "~", "xor": "^"}
_SYNTAX_HINT = "Use names, 0, 1, brackets, and the operators ~ & ^ | == != or not, and, xor, or."

_OPERATORS: dict[type[ast.AST], Any] = {
    ast.Not: np.logical_not,
    ast.Invert: np.logical_not,
    ast.And: np.logical_and,
    ast.BitAnd: np.logical_and,
    ast.Or: np.logical_or,
    ast.BitOr: np.logical_or,
    ast.BitXor: np.logical_xor,
    ast.NotEq: np.logical_xor,
    ast.Eq: np.equal,
}


class BooleanExpression:
    """A Boolean expression. Its `variable_names` are in alphabetical order, with x2 before x10."""

    def __init__(self, text: str) -> None:
        self._text = text
        try:
            root = ast.parse(_translate_to_python(text), mode="eval").body
        except SyntaxError, ValueError:
            raise DataError(f"{quote_value(text)} is not a Boolean expression. {_SYNTAX_HINT}") from None
        except RecursionError, MemoryError:
            raise DataError(f"{quote_value(text)} is nested too deeply. Use a truth table.") from None
        self._nodes = [node for node in ast.walk(root) if isinstance(node, ast.expr)]
        names = {node.id for node in self._nodes if isinstance(node, ast.Name)}
        self.variable_names = sorted(names, key=lambda name: (_pad_digits(name).casefold(), name))

    def evaluate(self) -> NDArray[np.bool_]:
        """Return the expression's value on each row of its truth table."""
        # With an axis for each input, a subexpression's size depends only on the inputs that it uses.
        shape = (2,) * len(self.variable_names)
        inputs_by_name = dict(zip(self.variable_names, np.indices(shape, dtype=np.int8, sparse=True), strict=True))
        values_by_node: dict[ast.expr, Any] = {}
        for node in reversed(self._nodes):
            match node:
                case ast.Name(name):
                    values_by_node[node] = inputs_by_name[name] == 1
                case ast.Constant(0 | 1 as constant):
                    values_by_node[node] = bool(constant)
                case ast.UnaryOp(operator, operand) if type(operator) in _OPERATORS:
                    values_by_node[node] = _OPERATORS[type(operator)](values_by_node.pop(operand))
                case ast.BoolOp(operator, operands):
                    values_by_node[node] = reduce(_OPERATORS[type(operator)], map(values_by_node.pop, operands))
                case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]) if (
                    type(operator) in _OPERATORS
                ):
                    values_by_node[node] = _OPERATORS[type(operator)](
                        values_by_node.pop(left), values_by_node.pop(right)
                    )
                case _:
                    segment = ast.get_source_segment(_translate_to_python(self._text), node)
                    raise DataError(f"{quote_value(segment)} is not a Boolean expression. {_SYNTAX_HINT}")
        return np.broadcast_to(values_by_node[self._nodes[0]], shape).ravel()


def _translate_to_python(text: str) -> str:
    # Python has no xor keyword. If `text` uses it, every keyword becomes a bitwise operator, so that
    # "a and b xor c" has the conventional precedence: not, and, xor, or.
    has_xor_keyword = re.search(r"\bxor\b", text, flags=re.IGNORECASE)

    def translate_token(match: re.Match[str]) -> str:
        token = match[0].lower()
        if token in ("true", "false"):
            return token.title()
        if token in _SYMBOL_REPLACEMENTS:
            return _SYMBOL_REPLACEMENTS[token]
        return _KEYWORD_OPERATORS[token] if has_xor_keyword else token

    pattern = r"&&|\|\||!(?!=)|[¬∧∨⊕]|\b(?:and|or|not|xor|true|false)\b"
    return " ".join(re.sub(pattern, translate_token, text, flags=re.IGNORECASE).split())


def _pad_digits(name: str) -> str:
    return re.sub(r"\d+", lambda digit_match: digit_match[0].zfill(12), name)
