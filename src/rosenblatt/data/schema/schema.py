"""The table schema, which training infers from a sample and a model stores and applies to new tables."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rosenblatt.core.diagnostics import Diagnostic, DiagnosticCode
from rosenblatt.core.privacy import measure_row_support
from rosenblatt.data.parsers.categories import compute_category_keys
from rosenblatt.data.parsers.numbers import cast_numeric_columns
from rosenblatt.data.schema.column_options import ColumnSelection, get_exact_columns, get_verbatim_columns
from rosenblatt.data.schema.columns import ColumnRole, ColumnSpec
from rosenblatt.data.schema.labels import LabelSpec, infer_label_spec
from rosenblatt.data.schema.notation import infer_notation
from rosenblatt.data.schema.parsing import CellAnomalies, detect_special_tokens, parse_chunk
from rosenblatt.data.schema.roles import diagnose_roles, infer_column_roles, infer_column_spec
from rosenblatt.data.schema.sample import RowSample
from rosenblatt.data.table import ReadOptions, SourceTable, TableChunk, TableLayout
from rosenblatt.errors import DataError
from rosenblatt.message_templates import OptionName
from rosenblatt.utils.text import quote_value


@dataclass(frozen=True)
class TableSchema:
    layout: TableLayout
    columns: tuple[ColumnSpec, ...]  # all columns except the label
    label: LabelSpec

    @property
    def used_columns(self) -> list[ColumnSpec]:
        return [column for column in self.columns if not column.type.is_excluded]

    def exclude_columns(self, names: Container[str], reason: str = "") -> TableSchema:
        columns = (
            replace(column, role="left out", exclusion_reason=reason) if column.name in names else column
            for column in self.columns
        )
        return replace(self, columns=tuple(columns))

    def parse(self, chunk: TableChunk, anomalies: CellAnomalies | None = None) -> pl.DataFrame:
        """Return the used columns of a training `chunk`, parsed."""
        return parse_chunk(chunk, self.columns, anomalies=anomalies)

    def encode_labels(self, chunk: TableChunk) -> NDArray[np.int32]:
        return self.label.encode(chunk.cells[self.label.name])


class InferredSchema(NamedTuple):
    schema: TableSchema
    class_counts: tuple[int, ...]  # the row count of each class
    diagnostics: tuple[Diagnostic, ...]


def infer_schema(
    table: SourceTable,
    sample: RowSample,
    read_options: ReadOptions,
    selection: ColumnSelection,
    explicit_roles: Mapping[str, ColumnRole],
    *,
    is_training: bool = True,
    min_rows: int | None = 3,
) -> InferredSchema:
    """Infer the label's classes and each column's role and notation from `sample`.

    With `is_training=False`, as for a proof, a class may be rare or be the only one. A token in a numeric column
    gets its own bin if its support reaches `min_rows`, and never if `min_rows` is None.
    """
    exact_columns = get_exact_columns(read_options, table)
    label, class_counts, diagnostics = infer_label_spec(table, sample, sample.target in exact_columns)
    if len(class_counts) == 1 and is_training:
        raise DataError(
            t"{table.source}, column {quote_value(label.name)}: every row has the label "
            t"{quote_value(label.classes[0])}, and training needs two classes. "
            t"Check {OptionName('target')}."
        )
    cells = cast_numeric_columns(
        sample.cells, {sample.target, *get_verbatim_columns(explicit_roles), *exact_columns}, read_options.decimal
    )
    sample = replace(sample, cells=cells)
    columns = infer_column_roles(table, sample, explicit_roles, exact_columns, keep_all=selection.columns is not None)
    columns = infer_notation(columns, cells, table, read_options)
    diagnostics += diagnose_roles(table, sample, columns, {*explicit_roles, *exact_columns}, min_rows or 1)
    if min_rows and read_options.lenient is not False:
        get_row_supports = cache(partial(_measure_row_supports, cells, columns))
        columns = [detect_special_tokens(column, cells[column.name], min_rows, get_row_supports) for column in columns]
        diagnostics += [
            Diagnostic(DiagnosticCode.WORDS_AMONG_NUMBERS, column.name, {"words": column.special_tokens})
            for column in columns
            if column.special_tokens
        ]
    rare_classes = [name for name in label.classes if class_counts[name] < 5]
    if rare_classes and sample.row_count >= 20 and is_training:
        diagnostics.append(
            Diagnostic(DiagnosticCode.RARE_CLASSES, values={"min_row_count": 5}, row_values={"labels": rare_classes})
        )
    label = label.with_positive_class(selection.positive)
    schema = TableSchema(table.layout, tuple(columns), label)
    return InferredSchema(
        schema, tuple(class_counts[name] for name in label.classes), (*table.diagnostics, *diagnostics)
    )


def _measure_row_supports(cells: pl.DataFrame, columns: Sequence[ColumnSpec]) -> NDArray[np.float64]:
    """Return the support of unparsed rows, compared by the keys of their cells in the used `columns`."""
    used_cells = (cells[column.name] for column in columns if not column.type.is_excluded)
    hashes = [
        (compute_category_keys(column) if column.dtype == pl.String else column).hash().to_numpy()
        for column in used_cells
    ]
    return measure_row_support(cells.height, hashes).supports


def infer_auxiliary_column(
    name: str, role: ColumnRole, table: SourceTable, sample: RowSample, read_options: ReadOptions, schema: TableSchema
) -> ColumnSpec:
    """Return the spec with which to parse a column that is not a feature, such as sample weights, in `role`."""
    column = infer_column_spec(sample.cells[name], role, sample)
    # The table's numeric columns also vote on the decimal mark.
    numeric_columns = [other for other in schema.columns if other.type.is_number]
    return infer_notation([column, *numeric_columns], sample.cells, table, read_options)[0]
