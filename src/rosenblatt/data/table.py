"""The types that all readers share: read options, an open table, and its chunks of rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rosenblatt.core.diagnostics import Diagnostic
from rosenblatt.errors import DataError
from rosenblatt.utils.text import quote_value
from rosenblatt.utils.validation import check_choice_option, check_integer_option

MAX_COLUMN_COUNT = 100_000
CELLS_PER_CHUNK = 2**21
MAX_BLANK_LINE_COUNT = 6  # the number of blank lines that a chunk records for a diagnostic


@dataclass(frozen=True)
class ReadOptions:
    """Options for reading a file. An option that is None is inferred from the file."""

    sheet: str | None = None
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    header: bool | None = None
    skip: int | None = None
    day_first: bool | None = None
    names: str | Sequence[str] | None = None  # for a file with no header
    exact: str | Sequence[str | int] | None = None  # the columns to read without normalization
    lenient: bool | None = None  # whether an unparsed number or date is missing

    def __post_init__(self) -> None:
        if self.decimal is not None:
            check_choice_option("decimal", self.decimal, ".", ",")
        if self.skip is not None:
            check_integer_option("skip", self.skip, 0)

    @property
    def explicit_names(self) -> list[str]:
        names = self.names.split(",") if isinstance(self.names, str) else self.names
        return [] if names is None else [str(name).strip() for name in names]


@dataclass(frozen=True)
class TableLayout:
    """A table's column names, whether it has a header, and its delimiter. A model stores it."""

    column_names: tuple[str, ...] = ()
    has_header: bool = True
    delimiter: str | None = None


@dataclass(frozen=True)
class ExpectedLayout(TableLayout):
    """Prior knowledge of a table: the label's name in training, and the model's layout at inference."""

    # The training classes and categories, in lower case. In a file of one or two rows, only these distinguish
    # a data row from a title, a header or a total.
    known_values: frozenset[str] = frozenset()
    is_single_text_column: bool = False  # whether the only column other than the label is free text
    is_prediction: bool = False  # whether each row gets an output, so that skipped blank lines are reported


class RawRow(NamedTuple):
    line_number: int
    cells: list[str]


@dataclass(frozen=True)
class TableChunk:
    """A batch of a table's rows, with the source location of each row."""

    cells: pl.DataFrame
    line_numbers: NDArray[np.int64]
    source: str
    location_unit: str = "line"  # the unit of `line_numbers`: "line", "row" or "record"
    fraction_read: float = 1.0  # of the whole table, up to the end of this chunk
    read_options: ReadOptions = field(default_factory=ReadOptions)
    blank_line_numbers: tuple[int, ...] = ()  # the first blank lines within this chunk
    # Each row's 0-based index in the table. Empty until `sample_chunks` sets it.
    row_indices: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))

    def __len__(self) -> int:
        return len(self.line_numbers)

    def format_location(self, row_index: int, column: str) -> str:
        return f"{self.source}, {self.location_unit} {self.line_numbers[row_index]}, column {quote_value(column)}"

    def select_rows(self, mask: NDArray[np.bool_]) -> Self:
        return self if mask.all() else self.take_rows(np.flatnonzero(mask))

    def take_rows(self, indices: NDArray[np.intp]) -> Self:
        row_indices = self.row_indices[indices] if len(self.row_indices) else self.row_indices
        return replace(
            self, cells=self.cells[indices], line_numbers=self.line_numbers[indices], row_indices=row_indices
        )


@dataclass
class SourceTable:
    """An open table. Its chunks can be read once, and reading them may add to its diagnostics."""

    source: str
    layout: TableLayout
    chunks: Iterator[TableChunk]
    diagnostics: list[Diagnostic] = field(default_factory=list)
    is_typed: bool = False  # whether the source distinguishes the string "1" from the number 1
    categorical_columns: frozenset[str] = frozenset()  # the columns that the source declares categorical
    duration_columns: frozenset[str] = frozenset()  # the declared durations, in seconds
    index_columns: frozenset[str] = frozenset()  # the declared row names
    exact_columns: frozenset[str] = frozenset()  # the columns whose declared values are not normalized

    @property
    def is_workbook(self) -> bool:
        return self.layout.delimiter is None and not self.is_typed


def check_column_count(column_count: int, source: str) -> None:
    if column_count > MAX_COLUMN_COUNT:
        raise DataError(
            f"{source} has {column_count:,} columns, and the limit is {MAX_COLUMN_COUNT:,}. "
            "Save wide data in the LIBSVM format."
        )


def check_column_names(names: Iterable[str], source: str) -> None:
    """Raise DataError for a name between ^ and $, which Polars would interpret as a regular expression."""
    for name in names:
        if name.startswith("^") and name.endswith("$"):
            raise DataError(f"{source}: a column cannot be named {quote_value(name)}. Rename it.")
