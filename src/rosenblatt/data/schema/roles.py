"""Inference of each column's role from a sample of its cells.

A role that the user specifies or the file declares takes precedence. Otherwise each `ColumnType` tries to detect its
format in a string column, and a column that none detects is an identifier or a category. An integer column may also
be a row counter, an identifier or a group code.
"""

import re
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rosenblatt.core.diagnostics import Diagnostic, DiagnosticCode, DiagnosticValues
from rosenblatt.data.name_lookup import normalize_name
from rosenblatt.data.parsers import numbers
from rosenblatt.data.parsers.categories import MISSING_TOKENS, compute_category_keys, count_raw_values
from rosenblatt.data.parsers.durations import is_possible_ratio_column
from rosenblatt.data.schema.category_variants import find_distinct_variants, infer_missing_tokens, is_boolean_column
from rosenblatt.data.schema.columns import COLUMN_TYPES, ColumnRole, ColumnSpec, ExclusionReason, detect_column_format
from rosenblatt.data.schema.format_detection import CellSample, compute_match_fraction
from rosenblatt.data.schema.sample import RowSample
from rosenblatt.data.table import SourceTable
from rosenblatt.errors import DataError
from rosenblatt.message_templates import OptionReference, join_messages
from rosenblatt.utils.text import quote_value
from rosenblatt.utils.validation import SMALL_TABLE_ROW_COUNT

_EMAIL_PATTERN = re.compile(r"\S+@\S+\.\w+$")
_ENTITY_NOUNS = (
    "row|record|serial|s[lr]?|case|sample|subject|customer|cust|client|user|member|person|patient"
    "|student|employee|emp|passenger|account|order|invoice|ticket|transaction|session|loan|item"
    "|product|store|shop|device"
)
# Many measurement names end in "id", so that suffix counts only as a separate word or after an entity noun.
_ID_AFFIX_PATTERN = re.compile(r"(?i:^id[\W_]|[\W_]id$)|[a-z]I[dD]$")
_IDENTIFIER_NAME_PATTERN = re.compile(  # matches normalized names
    rf"id(?:code|no|num|number)?|[up]id|.*(?:uuid|guid|identifier)|idx|#|unnamed:?\d+|row"
    rf"|(?:{_ENTITY_NOUNS})(?:code)?(?:id|no|nr|num|number|names?)"
)
# These also name measurements, so the values must be strictly monotonic too.
_POSSIBLE_IDENTIFIER_PATTERN = re.compile(r"(?i)index|key|(?:.*[\W_])?(?:no|nr)\.?|.*(?:num|number|code)")
_POSTCODE_NAME_PATTERN = re.compile(r".*(?:zip|postal|post|pin)code|zip|plz")
_MEASUREMENT_NAME_PATTERN = re.compile(
    r"age|years?|.*(?:year|month|week|day|hour|minute|second|time|temp|dose|score|size).*|x\d*|t"
)
# Only this type gets the row counter and identifier checks. Its subclasses keep the spec that they detect.
_NUMBER_TYPE = COLUMN_TYPES["number"]
# The role that an excluded column gets if `keep_all` is set, or if no other column remains.
_FALLBACK_ROLES: dict[str, ColumnRole] = {
    ExclusionReason.ROW_COUNTER: "number",
    ExclusionReason.EMAIL_ADDRESSES: "text",
}


def infer_column_roles(
    table: SourceTable,
    sample: RowSample,
    explicit_roles: Mapping[str, ColumnRole],
    exact_columns: Container[str],
    *,
    keep_all: bool,
) -> list[ColumnSpec]:
    """Return the spec of every column except the label.

    `exact_columns` are read verbatim. With `keep_all`, a row counter is used as a number.
    """

    def infer_spec(cells: pl.Series) -> ColumnSpec:
        name = cells.name
        role = explicit_roles.get(name)
        if name in exact_columns and (role is None or COLUMN_TYPES[role].is_categorical):
            return ColumnSpec(name, "category", is_exact=True, missing_tokens=("",))
        if name in table.index_columns and role is None and not keep_all:
            return _exclude_column(name, ExclusionReason.ROW_NAMES)
        if name in table.duration_columns and (role is None or COLUMN_TYPES[role].is_number):
            return ColumnSpec(name, "number", time_unit="seconds")
        column = infer_column_spec(cells, role, sample)
        if name in table.categorical_columns and role is None and column.type.is_numeric:
            return _infer_category_spec(name, count_raw_values(cells))
        return column

    columns = [infer_spec(cells) for cells in sample.cells if cells.name != sample.target]
    if keep_all or all(column.type.is_excluded for column in columns):
        # A counter that is the only column is a measurement, such as hours of study from 1 to 10.
        columns = [_apply_fallback_role(column) for column in columns]
    if all(column.type.is_excluded for column in columns):
        reasons = "".join(f"{quote_value(column.name)} is {column.exclusion_reason}. " for column in columns[:5])
        role_options = join_messages(", ", map(OptionReference, ("number", "category", "text")))
        raise DataError(
            t"{table.source} has no feature column other than the label. {reasons}"
            t"Check the delimiter, or in train give a column a role: {role_options}."
        )
    return columns


def _exclude_column(name: str, reason: ExclusionReason) -> ColumnSpec:
    return ColumnSpec(name, "left out", reason.value)


def _apply_fallback_role(column: ColumnSpec) -> ColumnSpec:
    role = _FALLBACK_ROLES.get(column.exclusion_reason)
    return column if role is None else ColumnSpec(column.name, role)


def diagnose_roles(
    table: SourceTable,
    sample: RowSample,
    columns: Sequence[ColumnSpec],
    explicit_columns: Container[str],
    min_rows: int,
) -> list[Diagnostic]:
    """Return a diagnostic for each inference that the user should check, except for the roles of `explicit_columns`."""
    diagnostics = []
    for column_index, column in enumerate(columns):
        name = column.name
        cells = sample.cells[name]
        if column.type.is_categorical and column.is_exact and column.missing_tokens != ("",):
            variants = find_distinct_variants(count_raw_values(cells))
            diagnostics.append(
                Diagnostic(DiagnosticCode.CASE_SENSITIVE_VALUES, name, row_values={"variants": variants})
            )
        if column.type.is_categorical and column.missing_tokens not in (MISSING_TOKENS, ("",)):
            valid_tokens = set(MISSING_TOKENS) - set(column.missing_tokens)
            markers = sorted(raw_value for raw_value in count_raw_values(cells) if raw_value.lower() in valid_tokens)
            diagnostics.append(
                Diagnostic(DiagnosticCode.MISSING_MARKER_IS_VALUE, name, row_values={"markers": markers})
            )
        if name in explicit_columns:
            continue
        if column.type.is_excluded:
            values: DiagnosticValues = {
                "reason": column.exclusion_reason,
                "may_be_text": column.exclusion_reason == ExclusionReason.UNIQUE_VALUES,
            }
            diagnostics.append(Diagnostic(DiagnosticCode.COLUMN_EXCLUDED, name, values))
        if column.type.is_categorical and (rare_fraction := _compute_rare_fraction(cells, sample, min_rows)) > 0.5:
            values = {"rare_fraction": rare_fraction, "min_rows": min_rows}
            diagnostics.append(Diagnostic(DiagnosticCode.MOSTLY_RARE_VALUES, name, values))
        is_string = cells.dtype == pl.String
        if column.time_unit and is_string and is_possible_ratio_column(CellSample(cells).nonmissing_cells):
            diagnostics.append(Diagnostic(DiagnosticCode.DURATIONS_ASSUMED, name, {"time_unit": column.time_unit}))
        is_first_unnamed = column_index == 0 and not table.layout.has_header
        if column.type.is_number and sample.row_count >= 20 and _is_possible_identifier(cells, is_first_unnamed):
            values = {"position": table.layout.column_names.index(name) + 1}
            diagnostics.append(Diagnostic(DiagnosticCode.POSSIBLE_IDENTIFIER, name, values))
    return diagnostics


def _compute_rare_fraction(cells: pl.Series, sample: RowSample, min_rows: int) -> float:
    """Return the fraction of `cells` whose category has under `min_rows` rows, extrapolated to the full table."""
    if sample.row_count < SMALL_TABLE_ROW_COUNT or cells.n_unique() * min_rows < cells.count() / 2:
        return 0.0
    counts = compute_category_keys(cells).drop_nulls().unique_counts().to_numpy()
    return float(counts[counts * sample.row_count / len(cells) < min_rows].sum() / max(counts.sum(), 1))


def infer_column_spec(cells: pl.Series, explicit_role: ColumnRole | None, sample: RowSample) -> ColumnSpec:
    """Return the spec of a column with `explicit_role`, or with the role inferred from `cells` if that is None."""
    name = cells.name
    explicit_type = None if explicit_role is None else COLUMN_TYPES[explicit_role]
    if explicit_type and explicit_type.is_excluded:
        return _exclude_column(name, ExclusionReason.REQUESTED)
    if cells.dtype == pl.List:
        return ColumnSpec(name, "sparse")
    if cells.dtype == pl.Null:
        return _exclude_column(name, ExclusionReason.UNSUPPORTED_DTYPE)
    is_categorical = explicit_type.is_categorical if explicit_type else cells.dtype == pl.Boolean
    if is_categorical:
        return _infer_category_spec(name, count_raw_values(cells))
    cell_sample = CellSample(cells)
    if explicit_type and explicit_type is not _NUMBER_TYPE:
        return explicit_type.create_spec(cell_sample)

    if cells.dtype != pl.String:
        if cells.cast(pl.Float64).is_not_nan().any():
            return _infer_number_spec(cells, "", sample, explicit_role)
    elif cell_sample.nonmissing_cells:
        return _create_number_spec(cell_sample) if explicit_type else _infer_string_spec(cell_sample, sample)
    if explicit_role is None and sample.is_complete:
        return _exclude_column(name, ExclusionReason.EMPTY)
    return ColumnSpec(name, explicit_role or "category")


def _is_unscaled_number(column: ColumnSpec) -> bool:
    return column.type is _NUMBER_TYPE and not column.time_unit and not column.has_magnitude_suffixes


def _create_number_spec(cell_sample: CellSample) -> ColumnSpec:
    """Return the spec of a string column that the user declared numeric."""
    column = detect_column_format(cell_sample)
    is_unscaled = column is not None and _is_unscaled_number(column)
    if column is not None and column.type.is_numeric and not is_unscaled:
        return column
    cells = cell_sample.nonmissing_cells
    is_scaled = not is_unscaled and any(map(numbers.MAGNITUDE_SUFFIX_PATTERN.search, cells))
    is_boolean = is_boolean_column(Counter(cells))
    return ColumnSpec(cell_sample.name, "number", has_magnitude_suffixes=is_scaled, is_boolean=is_boolean)


def _infer_string_spec(cell_sample: CellSample, sample: RowSample) -> ColumnSpec:
    name = cell_sample.name
    if column := detect_column_format(cell_sample):
        if _is_unscaled_number(column):
            return _infer_number_spec(cell_sample.cells, column.unit, sample, explicit_role=None)
        return column

    has_identifier_name = is_identifier_name(name)
    min_distinct_fraction = 0.5 if has_identifier_name else 0.98
    distinct_count = len(cell_sample.nonmissing_counts)
    if distinct_count < 10 or distinct_count <= min_distinct_fraction * sum(cell_sample.nonmissing_counts):
        return _infer_category_spec(name, cell_sample.raw_value_counts)
    if compute_match_fraction(cell_sample.nonmissing_cells, _EMAIL_PATTERN.match) > 0.8:
        return _exclude_column(name, ExclusionReason.EMAIL_ADDRESSES)
    return _exclude_column(name, ExclusionReason.IDENTIFIER if has_identifier_name else ExclusionReason.UNIQUE_VALUES)


def _infer_category_spec(name: str, counts: Counter[str]) -> ColumnSpec:
    column = ColumnSpec(name, "category", missing_tokens=infer_missing_tokens(counts))
    if is_boolean_column(counts):
        return replace(column, is_boolean=True)
    return replace(column, is_exact=bool(find_distinct_variants(counts)))


def _infer_number_spec(cells: pl.Series, unit: str, sample: RowSample, explicit_role: ColumnRole | None) -> ColumnSpec:
    """Return the spec of a numeric column, which may turn out to be a row counter, an identifier or a group code."""
    name = cells.name
    floats = (
        cells.cast(pl.Float64) if numbers.can_cast_to_float(cells) else numbers.parse_numbers_leniently(cells, unit)
    )
    values = floats.drop_nulls().drop_nans().to_numpy()
    if explicit_role is None and not (values != np.round(values)).any():
        if reason := _find_integer_exclusion_reason(name, values, sample.row_count):
            return _exclude_column(name, reason)
        if _is_group_code(name, values):
            return _infer_category_spec(name, count_raw_values(cells))
    return ColumnSpec(name, "number", is_boolean=bool(np.isin(values, (0, 1)).all()))


def _find_integer_exclusion_reason(name: str, values: NDArray[np.float64], row_count: int) -> ExclusionReason | None:
    """Return the reason to exclude an integer column that is a row counter or an identifier, else None."""
    normalized_name = normalize_name(name)
    has_identifier_name = is_identifier_name(name)
    has_ambiguous_name = _POSSIBLE_IDENTIFIER_PATTERN.fullmatch(name) is not None
    min_value_count = 3 if has_identifier_name or has_ambiguous_name else 10
    is_measurement = _MEASUREMENT_NAME_PATTERN.fullmatch(normalized_name)
    if not is_measurement and len(values) >= min_value_count and _is_row_counter(values, row_count):
        return ExclusionReason.ROW_COUNTER
    if _POSTCODE_NAME_PATTERN.fullmatch(normalized_name):
        return None
    if has_identifier_name:
        is_identifier = len(np.unique(values)) > max(2, len(values) / 2)
    else:
        is_identifier = has_ambiguous_name and len(values) >= 10 and _is_strictly_monotonic(values)
    return ExclusionReason.IDENTIFIER if is_identifier else None


def _is_group_code(name: str, values: NDArray[np.float64]) -> bool:
    """Return whether integers are nominal: postcodes, or an ID that many rows share, such as a shop's."""
    normalized_name = normalize_name(name)
    if _POSTCODE_NAME_PATTERN.fullmatch(normalized_name):
        return True
    return is_identifier_name(name) and normalized_name.endswith("id") and len(np.unique(values)) > 2


def _is_row_counter(values: NDArray[np.float64], row_count: int) -> bool:
    """Return whether the integers in `values` enumerate the rows, allowing for deleted or shuffled rows."""
    span = float(values.max()) - float(values.min()) + 1
    if span > (3 if row_count >= 50 else 1.25) * row_count or span < 0.9 * row_count:
        return False
    if _is_strictly_monotonic(values):
        return True
    return row_count >= 20 and bool(values.max() <= row_count) and len(np.unique(values)) == len(values)


def _is_strictly_monotonic(values: NDArray[np.float64]) -> bool:
    steps = np.diff(values.astype(np.float64))
    return bool((steps > 0).all() or (steps < 0).all())


def is_identifier_name(name: str) -> bool:
    return bool(_ID_AFFIX_PATTERN.search(name) or _IDENTIFIER_NAME_PATTERN.fullmatch(normalize_name(name)))


def _is_possible_identifier(cells: pl.Series, is_first_unnamed: bool) -> bool:
    """Return whether numbers could be identifiers. `is_first_unnamed` marks column 1 of a headerless table."""
    values = cells.cast(pl.Float64, strict=False).to_numpy()
    if (values != np.round(values)).any() or _MEASUREMENT_NAME_PATTERN.fullmatch(normalize_name(cells.name)):
        return False
    return (is_first_unnamed and len(np.unique(values)) > 0.9 * len(values)) or _is_strictly_monotonic(values)
