"""The result type, size limits and default names that the truth table parsers share."""

from collections.abc import Sequence
from typing import NamedTuple

from rosenblatt.core.arrays import Mask
from rosenblatt.errors import DataError
from rosenblatt.logic.inputs import check_input_count, make_unique_name
from rosenblatt.utils.text import pluralize

MAX_CELL_COUNT = 2**26  # Rows times outputs.
MAX_OUTPUT_COUNT = 1024


class ParsedTruthTable(NamedTuple):
    """The names and values of a truth table. `outputs` and `care` have shape (2 ** n_inputs, n_outputs)."""

    input_names: Sequence[str]
    output_names: Sequence[str]
    outputs: Mask
    care: Mask
    product_terms: tuple[str, ...] = ()  # The distinct product terms of an Espresso file.


def make_output_names(output_count: int, input_names: Sequence[str]) -> list[str]:
    """Return default output names that differ from `input_names`."""
    names = [f"y{index + 1}" for index in range(output_count)] if output_count > 1 else ["output"]
    return [make_unique_name(name, input_names) for name in names]


def check_table_size(input_count: int, output_count: int, source: str) -> None:
    """Raise DataError if the table is too large. Call it before allocating the table."""
    check_input_count(input_count)
    max_output_count = min(MAX_CELL_COUNT >> input_count, MAX_OUTPUT_COUNT)
    if output_count > max_output_count:
        raise DataError(
            f"{source} has {output_count:,} outputs; with {pluralize(input_count, 'input')} the limit is "
            f"{max_output_count:,}. Split it into several files."
        )
