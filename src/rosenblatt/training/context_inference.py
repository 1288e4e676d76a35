"""Inference of the training context from a sample: schema, series, duplicates and rare classes."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from rosenblatt.core.arrays import Floats, Integers, sum_by_index
from rosenblatt.core.diagnostics import Diagnostic, DiagnosticCode
from rosenblatt.data.features.values import ColumnBatch, Tokenizer, build_column_batch
from rosenblatt.data.name_lookup import NameResolver
from rosenblatt.data.schema.columns import ColumnRole, ExclusionReason
from rosenblatt.data.schema.sample import RowSample
from rosenblatt.data.schema.schema import TableSchema, infer_auxiliary_column, infer_schema
from rosenblatt.data.table import SourceTable, TableChunk
from rosenblatt.errors import DataError
from rosenblatt.gam.duplicates import find_duplicates, has_frequency_weights
from rosenblatt.message_templates import OptionName, OptionReference
from rosenblatt.model.scoring.pipeline import ModelConfig
from rosenblatt.training.classes import check_weight_count, find_rare_classes
from rosenblatt.training.context import TrainingContext
from rosenblatt.training.duplicates import RowHasher
from rosenblatt.training.examples import find_time_cutoff
from rosenblatt.training.groups import find_candidate_group_column
from rosenblatt.training.options import TrainOptions
from rosenblatt.training.series import find_series
from rosenblatt.utils.text import quote_value


def build_training_context(
    sample: RowSample, table: SourceTable, options: TrainOptions, explicit_roles: Mapping[str, ColumnRole]
) -> TrainingContext:
    """Infer the context from a `sample` of `table`. `explicit_roles` override the inferred column roles."""
    context = _resolve_columns(sample, table, options, explicit_roles)
    schema = context.schema
    labels = schema.label.encode(sample.cells[schema.label.name])
    context = _add_auxiliary_columns(context, sample, table, labels)
    try:
        cells = context.parse_chunk(TableChunk(sample.cells, np.arange(sample.cells.height), table.source)).cells
    except DataError:  # The sample has no line numbers. Parsing the table raises the error again, with its line.
        return context
    if context.time_column is not None:
        time_cutoff = find_time_cutoff(cells[context.time_column].to_numpy())
        if time_cutoff is None:
            raise DataError(f"{quote_value(context.time_column)} has only one value, so no rows are later than others.")
        context = replace(context, time_cutoff=time_cutoff)

    tokenizers = {column.name: Tokenizer(ngrams=False) for column in schema.used_columns if column.type.is_text}
    values = build_column_batch(cells, context.parsed_columns, tokenizers)
    unlabeled_row_count = 0 if sample.has_implicit_class else sample.missing_label_counts.total()
    row_count = sample.row_count + unlabeled_row_count
    context = _detect_series(context, values, labels, row_count)
    context = _detect_repeated_rows(context, values, labels, row_count)
    context = _exclude_rare_classes(context, values, labels)
    if not options.use_perceptron:
        min_sample_count = options.min_support * len(values) / sample.row_count
        check_weight_count(schema.used_columns, values, min_sample_count, len(context.class_counts))
    return context


def _resolve_columns(
    sample: RowSample, table: SourceTable, options: TrainOptions, explicit_roles: Mapping[str, ColumnRole]
) -> TrainingContext:
    """Return a context with the inferred schema, and with the column references of `options` resolved to names."""
    schema, class_counts, diagnostics = infer_schema(
        table, sample, options.read_options, options.column_selection, explicit_roles, min_rows=options.min_support
    )
    find_column = NameResolver(table.layout.column_names, table.source).find
    weight_column, group_column, time_column = (
        None if reference is None else find_column(reference)
        for reference in (options.weight, options.group, options.time)
    )
    if weight_column is not None and weight_column == group_column:
        raise DataError(f"{quote_value(weight_column)} cannot be both the weight and the group. Choose one.")
    exclusion_reasons = {weight_column: ExclusionReason.WEIGHT.value, group_column: ExclusionReason.GROUP.value}
    columns = tuple(
        replace(column, exclusion_reason=exclusion_reasons.get(column.name, column.exclusion_reason))
        for column in schema.columns
    )
    special_values = {find_column(reference): values for reference, values in options.special_values.items()}
    directions = {find_column(reference): direction for reference, direction in options.monotone_directions.items()}
    _check_numeric_columns(schema, special_values, option="codes")
    _check_numeric_columns(schema, directions, option="monotone")
    config = ModelConfig(
        min_rows=options.min_support,
        weight_column=weight_column,
        points=options.points,
        scorecard=options.scorecard_scaling,
        monotone=directions,
    )
    return TrainingContext(
        source=table.source,
        options=options,
        schema=replace(schema, columns=columns),
        class_counts=class_counts,
        diagnostics=diagnostics,
        config=config,
        special_values=special_values,
        group_column=group_column,
        time_column=time_column,
    )


def _check_numeric_columns(schema: TableSchema, names: Iterable[str], option: str) -> None:
    numeric_names = {column.name for column in schema.used_columns if column.type.is_number}
    if invalid_names := set(names) - numeric_names:
        raise DataError(
            t"{OptionName(option)} is for numbers, and {quote_value(min(invalid_names))} is not a numeric feature."
        )


def _add_auxiliary_columns(
    context: TrainingContext, sample: RowSample, table: SourceTable, labels: Integers
) -> TrainingContext:
    """Return `context` with its candidate group column, and the columns to parse that are not features."""
    schema = context.schema
    weight_column = context.config.weight_column
    time_column = context.time_column
    candidate_group_column = None
    if context.group_column is None:
        candidates = [column for column in schema.columns if column.name not in (weight_column, time_column)]
        candidate_group_column = find_candidate_group_column(sample.cells, candidates, labels)

    roles: dict[str | None, ColumnRole] = {
        candidate_group_column: "category",
        context.group_column: "category",
        weight_column: "number",
    }
    if time_column is not None:
        times = sample.cells[time_column]
        number_count = times.cast(pl.Float64, strict=False).count()
        roles[time_column] = "number" if number_count > times.count() / 2 else "date"
    roles |= {column.name: column.role for column in schema.used_columns}
    if time_column is not None and (time_column == schema.label.name or roles[time_column] not in ("date", "number")):
        raise DataError(
            t"{OptionReference('time', time_column)} needs a column of dates or numbers, other than the label. "
            t"Give it that role with {OptionReference('date')} or {OptionReference('number')}."
        )
    auxiliary_columns = tuple(
        infer_auxiliary_column(column.name, roles[column.name], table, sample, context.options.read_options, schema)
        for column in schema.columns
        if column.type.is_excluded and column.name in roles
    )
    return replace(context, auxiliary_columns=auxiliary_columns, candidate_group_column=candidate_group_column)


def _detect_series(context: TrainingContext, sample: ColumnBatch, labels: Integers, row_count: int) -> TrainingContext:
    """Return `context` with the blocks of a time series, unless it has an explicit group column."""
    if context.group_column:
        return context
    series = find_series(context.schema.used_columns, sample, labels, context.order_column, row_count)
    if series is None:
        return context
    return replace(context, series=series).add_diagnostic(Diagnostic(DiagnosticCode.SERIES_DETECTED))


def _detect_repeated_rows(
    context: TrainingContext, sample: ColumnBatch, labels: Integers, row_count: int
) -> TrainingContext:
    """Return `context` with its weights marked as frequency weights, or else with any duplicate rows."""
    hasher = RowHasher.from_sample(context.schema.used_columns, sample)
    match_columns = hasher.describe_columns(sample)
    weight_column = context.config.weight_column
    if weight_column is not None:
        weights = sample.columns[weight_column]
        if not weights.any():
            raise DataError(f"Every row has the weight 0 in {quote_value(weight_column)}.")
        if has_frequency_weights(match_columns, labels, weights):
            context = replace(context, config=replace(context.config, has_frequency_weights=True))
            return context.add_diagnostic(Diagnostic(DiagnosticCode.WEIGHTS_ARE_COUNTS, weight_column))
        mean_weight = float(weights[weights > 0].mean())
        context = replace(context, config=replace(context.config, mean_weight=mean_weight))
    row_indices = np.arange(len(sample)) * row_count // len(sample)  # approximate, as the sample is uniform
    block_indices = context.series.assign_blocks(sample, row_indices) if context.series else None
    duplicates = find_duplicates(match_columns, labels, block_indices)
    return replace(context, duplicates=(hasher, duplicates)) if duplicates else context


def _count_class_rows(context: TrainingContext, sample: ColumnBatch, labels: Integers) -> tuple[Floats, Floats]:
    """Return the row count of each class, and the same with the duplicates in `sample` counted once."""
    class_count = len(context.class_counts)
    counts = np.array(context.class_counts, float)
    if context.config.has_frequency_weights and context.config.weight_column:
        counts += sum_by_index(labels, sample.columns[context.config.weight_column] - 1, class_count)
    duplicate_ids = context.assign_duplicate_ids(sample, np.arange(len(sample)))
    if duplicate_ids is None:
        return counts, counts
    is_repeat = ~pl.DataFrame({"id": duplicate_ids, "label": labels}).to_struct().is_first_distinct().to_numpy()
    return counts, counts - sum_by_index(labels[is_repeat], size=class_count)


def _exclude_rare_classes(context: TrainingContext, sample: ColumnBatch, labels: Integers) -> TrainingContext:
    """Return `context` without the classes of too few rows, since a stored label would identify those rows."""
    label = context.schema.label
    counts, distinct_counts = _count_class_rows(context, sample, labels)
    rare_classes, min_count = find_rare_classes(label, distinct_counts, context.options.min_support, context.source)
    if not rare_classes:
        return context
    kept_counts = {
        name: count for name, count in zip(label.classes, context.class_counts, strict=True) if name not in rare_classes
    }
    excluded_row_count = round(counts[[name not in kept_counts for name in label.classes]].sum())
    values = {"row_count": excluded_row_count, "min_rows": min_count}
    diagnostics = [diagnostic for diagnostic in context.diagnostics if diagnostic.code != DiagnosticCode.RARE_CLASSES]
    diagnostics.append(
        Diagnostic(DiagnosticCode.RARE_CLASSES_EXCLUDED, values=values, row_values={"labels": rare_classes})
    )
    return replace(
        context,
        schema=replace(context.schema, label=replace(label, classes=tuple(kept_counts))),
        class_counts=tuple(kept_counts.values()),
        diagnostics=tuple(diagnostics),
        excluded_row_count=excluded_row_count,
    )
