"""Reading a table as points for `pla` and `separable`, without imputation or rounding."""

from dataclasses import dataclass, replace
from decimal import Decimal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rosenblatt.core.diagnostics import Diagnostic, DiagnosticCode
from rosenblatt.data.features.encoding import build_exact_matrix
from rosenblatt.data.name_lookup import NameResolver
from rosenblatt.data.parsers import numbers
from rosenblatt.data.readers.source import open_table
from rosenblatt.data.schema.column_options import ColumnReferences, ColumnSelection, get_exact_columns
from rosenblatt.data.schema.columns import ColumnSpec
from rosenblatt.data.schema.labels import ClassLabel, LabelSpec
from rosenblatt.data.schema.parsing import parse_chunk
from rosenblatt.data.schema.sample import merge_samples, sample_chunks
from rosenblatt.data.schema.schema import infer_schema
from rosenblatt.data.table import ReadOptions, TableChunk
from rosenblatt.errors import DataError
from rosenblatt.message_templates import Interface, OptionReference
from rosenblatt.reporting.messages import format_diagnostics

MAX_CELL_COUNT = 200_000_000

type ExactMatrix = NDArray[np.float64 | np.object_]  # floats, with a Decimal where a float would be inexact


@dataclass(frozen=True)
class PointTable:
    X: NDArray[np.float64]
    y: NDArray[np.generic]
    feature_names: list[str]
    line_numbers: NDArray[np.int64]
    target: str
    source: str
    notes: tuple[str, ...]
    classes: tuple[ClassLabel, ...]  # the classes in `y`; with two, the last is the positive class
    X_exact: ExactMatrix


def read_points(
    data: object,
    read_options: ReadOptions,
    target: str | None = None,
    columns: str | None = None,
    classes: str | None = None,
    ignore: ColumnReferences = (),
    positive: ClassLabel | None = None,
) -> PointTable:
    """Read the numeric and categorical columns of `data`. Rows with a missing number are excluded."""
    selection = ColumnSelection(target, columns, {"left out": ignore})
    with open_table(data, read_options, selection.expected_layout) as table:
        target, explicit_roles = selection.resolve(table)
        sampled_chunks = list(sample_chunks(table, target, verbatim_columns=table.layout.column_names))
    sample = merge_samples(table, (sample for _, sample in sampled_chunks))
    requested_names = [] if columns is None else NameResolver(table.layout.column_names, table.source).find_all(columns)
    # A requested column is a coordinate, even with a name such as id or zip.
    exact_columns = get_exact_columns(read_options, table)
    for name in set(requested_names) - {target, *explicit_roles, *exact_columns}:
        if _is_numeric_column(sample.cells[name]):
            explicit_roles[name] = "number"
    schema, _, schema_diagnostics = infer_schema(
        table, sample, read_options, selection, explicit_roles, is_training=False, min_rows=None
    )
    label = schema.label
    diagnostics = list(schema_diagnostics)
    used_columns = [column for column in schema.columns if column.type.is_coordinate]
    if unused_names := [
        column.name for column in schema.columns if column not in used_columns and not column.exclusion_reason
    ]:
        diagnostics.append(Diagnostic(DiagnosticCode.NON_NUMERIC_COLUMNS_EXCLUDED, values={"columns": unused_names}))
    if not used_columns:
        raise DataError(f"{table.source} has no column of numbers or categories other than the label.")
    if requested_names:
        used_columns.sort(key=lambda column: requested_names.index(column.name))

    chunks = [_select_class_rows(chunk, label, classes) for chunk, _ in sampled_chunks]
    parsed = pl.concat(parse_chunk(chunk, used_columns, "points") for chunk in chunks)
    numeric_columns = [column for column in used_columns if column.type.is_number]
    is_complete = np.ones(parsed.height, dtype=bool)
    for column in numeric_columns:
        is_complete &= parsed[column.name].is_not_null().to_numpy()
    if not is_complete.any():
        raise DataError(
            t"{table.source}: every row has a missing number. Choose columns with {OptionReference('columns')}."
        )
    if not is_complete.all():
        diagnostics.append(
            Diagnostic(DiagnosticCode.INCOMPLETE_ROWS_EXCLUDED, values={"row_count": int((~is_complete).sum())})
        )
    parsed = parsed.filter(is_complete)
    X, feature_names = build_exact_matrix(parsed, used_columns, MAX_CELL_COUNT)
    if X is None:
        raise DataError(
            t"{table.source} has {parsed.height:,} rows of {len(feature_names):,} features, and the "
            t"limit here is {MAX_CELL_COUNT:,} numbers. Choose fewer with {OptionReference('columns')} or "
            t"{OptionReference('classes')}."
        )
    cells = pl.concat((chunk.cells for chunk in chunks), how="vertical_relaxed").filter(is_complete)
    y = np.array(label.classes)[label.encode(cells[target])]
    line_numbers = np.concatenate([chunk.line_numbers for chunk in chunks])[is_complete]
    X_exact = _restore_exact_decimals(X, cells, numeric_columns)
    present_classes = set(y.tolist())
    label = replace(label, classes=tuple(name for name in label.classes if name in present_classes))
    ordered_classes = label.with_positive_class(positive).classes
    return PointTable(
        X,
        y,
        feature_names,
        line_numbers,
        target,
        table.source,
        format_diagnostics(diagnostics, Interface.COMMAND_LINE),
        ordered_classes,
        X_exact,
    )


def _is_numeric_column(cells: pl.Series) -> bool:
    if cells.dtype == pl.List:
        return False
    return 0 < numbers.parse_numbers_leniently(cells).count() == numbers.normalize_number_text(cells).count()


def _select_class_rows(chunk: TableChunk, label: LabelSpec, classes: str | None) -> TableChunk:
    if classes is None:
        return chunk.select_rows(label.encode(chunk.cells[label.name]) >= 0)
    class_indices = list({label.find_class_index(name) for name in classes.split(",")})
    if len(class_indices) < 2:
        raise DataError(t"{OptionReference('classes')} takes two or more classes, with commas between them.")
    return chunk.select_rows(np.isin(label.encode(chunk.cells[label.name]), class_indices))


def _restore_exact_decimals(
    X: NDArray[np.float64], cells: pl.DataFrame, numeric_columns: list[ColumnSpec]
) -> ExactMatrix:
    """Return `X`, with a Decimal for each cell whose digits its float does not preserve."""
    exact_values: dict[tuple[int, int], Decimal] = {}
    for column_index, column in enumerate(numeric_columns):
        text = cells[column.name].cast(pl.String)
        # A float represents 15 significant digits exactly, and also its own shortest representation.
        may_be_inexact = (text.str.len_bytes() > 15) & (text != pl.Series(X[:, column_index]).cast(pl.String))
        row_indices = may_be_inexact.arg_true()
        if row_indices.is_empty() or column.time_unit:
            continue
        normalized_text = numbers.normalize_number_text(
            column.normalize_notation(text.gather(row_indices)), column.unit
        )
        for row_index, cell in zip(
            row_indices, numbers.to_float_literals(normalized_text, column.decimal), strict=True
        ):
            if cell is not None and Decimal(cell) != Decimal(str(X[row_index, column_index])):
                exact_values[row_index, column_index] = Decimal(cell)
    if not exact_values:
        return X
    X_exact = X.astype(object)
    for position, number in exact_values.items():
        X_exact[position] = number
    return X_exact
