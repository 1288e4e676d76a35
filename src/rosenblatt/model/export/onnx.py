"""Export of a model as an ONNX graph with one input for each column."""

import numpy as np

from rosenblatt.data.features.inputs import (
    CalendarFeature,
    CategoricalFeature,
    DenseFeature,
    NumericFeature,
    get_parsed_column_name,
)
from rosenblatt.data.schema.columns import ColumnSpec, get_secondary_column_name
from rosenblatt.model.export.category_variants import list_category_aliases
from rosenblatt.model.export.onnx_graph import (
    OUTPUT_NAMES,
    OnnxGraphBuilder,
    OnnxTensor,
    add_prediction_outputs,
    add_score_nodes,
)
from rosenblatt.model.export.support import check_exportable, describe_numeric_unit
from rosenblatt.model.trained_model import TrainedModel
from rosenblatt.utils.files import StrPath

_SECONDS_PER_HOUR = 3600.0
_SECONDS_PER_DAY = 86_400.0


def export_onnx(model: TrainedModel, path: StrPath) -> None:
    check_exportable(model, "ONNX", supports_tokens_in_numbers=False)
    predictor = model.predictor
    input_names = _assign_input_names(model)
    graph = OnnxGraphBuilder(reserved=input_names.values())
    columns = {column.name: column for column in input_names}
    inputs = {column.name: _add_column_input(graph, column, name) for column, name in input_names.items()}
    for column, name in input_names.items():
        secondary_input = _add_secondary_input(graph, column, name)
        inputs[get_secondary_column_name(column.name)] = secondary_input or inputs[column.name]
    feature_values = {}
    for feature_index in predictor.additive_model.used_feature_indices:
        feature = predictor.encoder.features[feature_index]
        feature_values[feature_index] = _translate_feature(feature, columns[feature.column], inputs)
    row_count = next(iter(inputs.values())).apply_operator("Shape")
    scores = add_score_nodes(predictor.additive_model, feature_values, row_count)
    add_prediction_outputs(scores, model.classes, model.threshold)
    graph.save(path)


def _assign_input_names(model: TrainedModel) -> dict[ColumnSpec, str]:
    """Return each column's input name, with a suffix if it would be empty or collide with an output."""
    columns = model.schema.used_columns
    reserved_names = {"", *OUTPUT_NAMES}
    if not model.predictor.additive_model.scale:
        reserved_names.remove("points")
    used_names = reserved_names | {column.name for column in columns}
    input_names = {}
    for column in columns:
        name = column.name
        if name in reserved_names:
            while name in used_names:
                name += " (column)"
        input_names[column] = name
    return input_names


def _add_column_input(graph: OnnxGraphBuilder, column: ColumnSpec, name: str) -> OnnxTensor:
    if column.type.is_categorical:
        description = 'A category, or "" if it is missing. onnxruntime before 1.18 misreads some.'
        return graph.add_input(name, object, description=description)
    quantity = "Seconds since 1970 in UTC" if column.type.is_date else f"A number {describe_numeric_unit(column)}"
    return graph.add_input(name, np.float64, description=f"{quantity.strip()}, or NaN if it is missing.")


def _add_secondary_input(graph: OnnxGraphBuilder, column: ColumnSpec, name: str) -> OnnxTensor | None:
    """Add the input for the local time or the second number of `column`, if it has one."""
    if column.has_utc_offsets:
        description = "Seconds since 1970 on the local clock, as if that were UTC."
        return graph.add_input(f"{name} (local)", np.float64, description=description)
    if column.type.is_number_pair:
        return graph.add_input(f"{name} (second number)", np.float64, description="The one after the slash.")
    return None


def _translate_feature(feature: DenseFeature, column: ColumnSpec, inputs: dict[str, OnnxTensor]) -> OnnxTensor:
    """Return the tensor of `feature`'s values: numbers, or level indices. `inputs` is keyed by column name."""
    values = inputs[get_parsed_column_name(feature)]
    if isinstance(feature, CategoricalFeature):
        return _encode_category(feature, column, values)
    if isinstance(feature, CalendarFeature):
        return _encode_calendar_field(feature, values)
    assert isinstance(feature, NumericFeature)
    if feature.component == "time of day":
        seconds = _truncate_to_seconds(values)
        midnight = (seconds / _SECONDS_PER_DAY).apply_operator("Floor") * _SECONDS_PER_DAY
        return (seconds - midnight) / _SECONDS_PER_HOUR
    if feature.component == "interval":
        return (_truncate_to_seconds(inputs[str(feature.operand)]) - _truncate_to_seconds(values)) / _SECONDS_PER_DAY
    return values / _SECONDS_PER_DAY if feature.component == "trend" else values


def _encode_category(feature: CategoricalFeature, column: ColumnSpec, raw_values: OnnxTensor) -> OnnxTensor:
    """Return each row's level index, after folding as in `fold_category_value`."""
    # The string operators need one non-blank element, so one is appended here and dropped at the end.
    text = raw_values.apply_operator("Concat", np.array(["x"], object), axis=0)
    text = text.apply_operator("StringSplit", maxsplit=0, output_count=2).apply_operator("Reshape", [-1])  # This trims.
    if not column.is_exact:
        text = text.apply_operator("StringNormalizer", case_change_action="LOWER", is_case_sensitive=1, locale="C")
    unseen_index = len(feature.levels)
    indices_by_alias = {
        alias: level_index
        for level_index, aliases in enumerate(list_category_aliases(feature, column))
        for alias in aliases
    }
    indices_by_alias.setdefault("", unseen_index)  # LabelEncoder needs at least one key.
    level_indices = text.apply_operator(
        "LabelEncoder",
        domain="ai.onnx.ml",
        default_int64=unseen_index,
        keys_strings=list(indices_by_alias),
        values_int64s=list(indices_by_alias.values()),
    )
    return level_indices.apply_operator("Slice", [0], [-1])


def _encode_calendar_field(feature: CalendarFeature, seconds: OnnxTensor) -> OnnxTensor:
    """Return each row's hour, weekday or month as a level index. A missing time has the index after the last."""
    is_missing = seconds.apply_operator("IsNaN")
    seconds = _truncate_to_seconds(is_missing.apply_operator("Where", 0.0, seconds))
    if feature.component == "hour":
        level_indices = (seconds / _SECONDS_PER_HOUR).apply_operator("Floor").cast(np.int64) % 24
    else:
        days = (seconds / _SECONDS_PER_DAY).apply_operator("Floor").cast(np.int64)
        # Day 0 was a Thursday, and weekday 0 is Monday.
        level_indices = (days + 3) % 7 if feature.component == "weekday" else _compute_month(days)
    return is_missing.apply_operator("Where", len(feature.levels), level_indices)


def _compute_month(days: OnnxTensor) -> OnnxTensor:
    """Return the month, from 0, of `days` since 1970, by Hinnant's `civil_from_days`.

    The calendar repeats in eras of 400 years. Years start in March, so that a leap day comes last.
    """
    day_of_era = (days + 719_468) % 146_097
    year_of_era = (day_of_era - day_of_era / 1460 + day_of_era / 36_524 - day_of_era / 146_096) / 365
    day_of_year = day_of_era - (year_of_era * 365 + year_of_era / 4 - year_of_era / 100)
    return ((day_of_year * 5 + 2) / 153 + 2) % 12


def _truncate_to_seconds(seconds: OnnxTensor) -> OnnxTensor:
    return (seconds + 0.001).apply_operator("Floor")  # as in data/features/inputs.py
