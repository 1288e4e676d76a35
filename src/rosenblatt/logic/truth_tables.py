"""Truth tables: construction, comparison and rendering."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rosenblatt.errors import DataError
from rosenblatt.logic import table_rendering
from rosenblatt.logic.expression import BooleanExpression
from rosenblatt.logic.inputs import check_input_count, make_default_names, make_unique_name, validate_names
from rosenblatt.logic.network import Network, as_network
from rosenblatt.logic.truth_table_files import read_truth_table
from rosenblatt.logic.unit import Unit
from rosenblatt.utils.files import StrPath
from rosenblatt.utils.output_kinds import OutputKind
from rosenblatt.utils.text import escape_control_characters, pluralize, quote_value

_PREVIEW_ROW_COUNT = 64


@dataclass(frozen=True, init=False, repr=False, eq=False)
class TruthTable:
    """The outputs for every input combination. Rows are in binary order, with the first input most significant.

    `inputs`, `outputs` and `care` are read-only arrays with a row for each row of the table.
    `care` is False at a don't-care, where the output is stored as 0 and printed as "-".

    >>> print(TruthTable(["a", "b"], ["y"], [0, 1, 1, 0], care=[1, 1, 1, 0]))
    a  b  y
    0  0  0
    0  1  1
    1  0  1
    1  1  -
    """

    input_names: tuple[str, ...]
    output_names: tuple[str, ...]
    outputs: NDArray[np.int8]
    care: NDArray[np.bool_]
    product_terms: tuple[str, ...] = ()  # From an Espresso file. They bound the size of a synthesized network.

    def __init__(
        self,
        input_names: Iterable[str],
        output_names: Iterable[str],
        outputs: Any,
        care: Any = None,
    ) -> None:
        input_names = validate_names(input_names, "inputs")
        output_names = validate_names(output_names, "outputs")
        validate_names(input_names + output_names, "columns")
        check_input_count(len(input_names))
        shape = (2 ** len(input_names), len(output_names))
        care_mask = np.ones(shape, dtype=bool) if care is None else _as_bits(care, shape, "care")
        bits = (_as_bits(outputs, shape, "outputs") & care_mask).view(np.int8)
        bits.flags.writeable = care_mask.flags.writeable = False
        self.__dict__.update(input_names=input_names, output_names=output_names, outputs=bits, care=care_mask)

    @cached_property
    def inputs(self) -> NDArray[np.int8]:
        return _enumerate_input_rows(len(self.input_names))

    @classmethod
    def from_bits(cls, bits: str, names: Iterable[str] | None = None) -> TruthTable:
        """Return the single-output table whose output column is `bits`. "-" is a don't-care.

        >>> TruthTable.from_bits("0110") == truth_table("x1 ^ x2")
        True
        """
        if not isinstance(bits, str):
            raise TypeError(f'Give the bits as text such as "0110", not {type(bits).__name__}.')
        bits = "".join(bits.split())
        if invalid_match := re.search("[^01-]", bits):
            raise DataError(f'{quote_value(invalid_match[0])} is not a bit. Use 0, 1, or "-" for don\'t-care.')
        input_count = len(bits).bit_length() - 1
        if input_count < 1 or len(bits) != 2**input_count:
            raise DataError(f"A truth table has 2, 4, 8, 16, … rows, not {len(bits):,}. Give one bit a row.")
        inputs = make_default_names(input_count) if names is None else validate_names(names, "inputs")
        if len(inputs) != input_count:
            raise DataError(
                f"{len(bits):,} rows make a table of {pluralize(input_count, 'input')}. Give one name for each."
            )
        characters = np.frombuffer(bits.encode(), dtype="S1")
        return cls(inputs, make_unique_name("output", inputs), characters == b"1", characters != b"-")

    @classmethod
    def read(cls, path: StrPath) -> TruthTable:
        """Read a table from a CSV or Espresso file.

        >>> path = getfixture("tmp_path") / "and.csv"
        >>> truth_table("a & b").save(path)
        >>> TruthTable.read(path).outputs.ravel().tolist()
        [0, 0, 0, 1]
        """
        parsed = read_truth_table(path)
        if isinstance(parsed, str):
            return cls.from_bits(parsed)
        table = cls(parsed.input_names, parsed.output_names, parsed.outputs, parsed.care)
        table.__dict__.update(product_terms=parsed.product_terms)
        return table

    def to_markdown(self) -> str:
        """Return the table as Markdown.

        >>> print(truth_table("~a").to_markdown())
        | a | output |
        |--:|-------:|
        | 0 |      1 |
        | 1 |      0 |
        """
        header = table_rendering.to_markdown([self._column_names])
        cells = ("?".rjust(len(separator) - 2) for separator in header.splitlines()[1].strip("|").split("|"))
        return header + self._render_rows(f"| {' | '.join(cells)} |")

    def to_csv(self) -> str:
        """Return the table as CSV.

        >>> print(truth_table("~a").to_csv())
        a,output
        0,1
        1,0
        """
        return table_rendering.to_csv([self._column_names]) + self._render_rows(",".join("?" * len(self._column_names)))

    def save(self, path: StrPath) -> None:
        """Write the table as CSV (.csv) or as Markdown (.md).

        >>> truth_table("a | b").save(getfixture("tmp_path") / "or.md")
        """
        table_rendering.save_table(path, OutputKind.TRUTH_TABLE, {"csv": self.to_csv, "md": self.to_markdown})

    @property
    def _column_names(self) -> tuple[str, ...]:
        return self.input_names + self.output_names

    def _encode_cells(self, max_row_count: int | None) -> NDArray[np.int8]:
        """Return the ASCII code of each cell: 0, 1, or - for a don't-care."""
        cells = np.hstack([self.inputs[:max_row_count], self.outputs[:max_row_count]]) + ord("0")
        cells[:, len(self.input_names) :][~self.care[:max_row_count]] = ord("-")
        return cells

    def _render_rows(self, template: str, max_row_count: int | None = None) -> str:
        """Return a line per row, with its cells substituted for the question marks in `template`."""
        # A table has up to 2²⁰ rows, and this is about 50 times faster than passing them to `table_rendering`.
        cells = self._encode_cells(max_row_count)
        template_bytes = np.frombuffer(f"{template}\n".encode(), dtype=np.int8)
        line_bytes = np.tile(template_bytes, (len(cells), 1))
        line_bytes[:, template_bytes == ord("?")] = cells
        return line_bytes.tobytes().decode()

    def _render_text(self, max_row_count: int | None = None) -> str:
        header = table_rendering.to_text([self._column_names])
        template = "  ".join("?".rjust(len(escape_control_characters(name))) for name in self._column_names)
        return f"{header}\n{self._render_rows(template, max_row_count)}".rstrip()

    def _format_preview_footer(self) -> str:
        return table_rendering.format_truncation_footer(len(self) - _PREVIEW_ROW_COUNT, "rows")

    def __len__(self) -> int:
        return len(self.outputs)

    def __eq__(self, other: object) -> bool:
        """Compare the outputs and don't-cares, ignoring the names."""
        return (
            isinstance(other, TruthTable)
            and np.array_equal(self.outputs, other.outputs)
            and np.array_equal(self.care, other.care)
        )

    def __str__(self) -> str:
        return self._render_text()

    def __repr__(self) -> str:
        return f"{self._render_text(_PREVIEW_ROW_COUNT)}\n{self._format_preview_footer()}".rstrip()

    def _repr_html_(self) -> str:
        rows = [list(map(chr, row)) for row in self._encode_cells(_PREVIEW_ROW_COUNT).tolist()]
        footer = self._format_preview_footer()
        return table_rendering.to_html([self._column_names, *rows], footer, bold_column_count=len(self.output_names))


def truth_table(thing: Unit | Network | str, hidden: bool = False) -> TruthTable:
    """Return the truth table of a unit, a network or a Boolean expression.

    With `hidden`, a network's hidden units get columns too, before its outputs.

    >>> truth_table("a and not b").outputs.ravel().tolist()
    [0, 0, 1, 0]
    >>> from rosenblatt.logic.gates import XOR
    >>> truth_table(XOR, hidden=True)
    x1  x2  nand  or  xor
     0   0     1   0    0
     0   1     1   1    1
     1   0     1   1    1
     1   1     0   1    0
    """
    if isinstance(thing, str):
        expression = BooleanExpression(thing)
        check_input_count(len(expression.variable_names))
        output_name = make_unique_name("output", expression.variable_names)
        return TruthTable(expression.variable_names, output_name, expression.evaluate())
    if not isinstance(thing, Unit | Network):
        raise TypeError(f"truth_table takes a Unit, a Network or an expression, not {type(thing).__name__}.")
    network = as_network(thing)
    check_input_count(len(network.inputs))
    values_by_name = network.values(_enumerate_input_rows(len(network.inputs)))
    hidden_names = [name for name in network.units if name not in network.output_names] if hidden else []
    output_names = [*hidden_names, *network.output_names]
    return TruthTable(network.inputs, output_names, np.column_stack([values_by_name[name] for name in output_names]))


def _enumerate_input_rows(input_count: int) -> NDArray[np.int8]:
    rows = np.indices((2,) * input_count, dtype=np.int8).reshape(input_count, 2**input_count).T
    rows.flags.writeable = False
    return rows


def _as_bits(values: Any, shape: tuple[int, int], argument_name: str) -> NDArray[np.bool_]:
    array = np.asarray(values)
    array = array[:, None] if array.ndim == 1 else array
    if array.shape != shape or not shape[1]:
        raise DataError(
            f"Give {argument_name} as {pluralize(shape[0], 'row')} with a column for each output name, "
            f"not with shape {array.shape}."
        )
    is_one: NDArray[np.bool_] = array == 1
    if not (is_one | (array == 0)).all():
        raise DataError(f"Give {argument_name} as 0 and 1 only.")
    return is_one
