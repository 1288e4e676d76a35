"""Checks after training: accuracy on unseen groups and the latest rows, label leakage, outliers, separability."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from rosenblatt.core.diagnostics import Diagnostic, DiagnosticCode, DiagnosticValues
from rosenblatt.data.features.inputs import NumericFeature
from rosenblatt.data.schema.columns import map_sentinels_to_tokens
from rosenblatt.gam.linear_features import build_design_matrix, initialize_additive_model, iter_feature_spans
from rosenblatt.model.metrics import Evaluation, LabeledScores
from rosenblatt.model.scoring.pipeline import Predictor
from rosenblatt.model.trained_model import AuxiliaryMetrics
from rosenblatt.training.context import TrainingContext
from rosenblatt.training.cross_validation import FitExecutor, cross_validate
from rosenblatt.training.examples import FOLD_COUNT, ExampleBlock, ValidationSplit, compute_group_ids, find_time_cutoff
from rosenblatt.training.stores import LocalStore
from rosenblatt.utils.validation import SMALL_TABLE_ROW_COUNT

_MAX_SAMPLE_ROW_COUNT = 20_000
_MAX_KERNEL_SAMPLE_ROW_COUNT = 2000
_MAX_CROSS_VALIDATED_ROW_COUNT = 2000  # A larger sample is validated on one fold.
_MAX_LEAKAGE_CANDIDATE_COUNT = 3
_MAX_OUTLIER_COUNT = 9  # More values are a tail of the distribution, which has its own bins.
_MAX_DIAGNOSTICS_PER_CODE = 3
# The problem size, not the timeout, decides whether separability is tested, so the result is independent of load.
_MAX_SEPARABILITY_COST = 5_000_000
_MAX_SEPARABILITY_FEATURE_COUNT = 50
_SEPARABILITY_TIMEOUT_SECONDS = 600
# With fewer distinct rows for each feature, almost any labelling is linearly separable.
_MIN_ROWS_PER_FEATURE = 4


class SeparabilityCheck(NamedTuple):
    is_separable: bool | None = None  # None if it was not decided
    message: str = ""  # empty unless the result is informative


def compute_auxiliary_metrics(
    context: TrainingContext,
    main_evaluation: Evaluation,
    ranked_columns: Sequence[str],
    executor: FitExecutor | None,
    sample: ExampleBlock,
) -> tuple[AuxiliaryMetrics, ...]:
    """Return the metrics on unseen groups, on the latest rows, and without the columns that leak the label.

    `ranked_columns` are the model's columns, in decreasing order of importance.
    """
    if len(sample) < SMALL_TABLE_ROW_COUNT:
        return ()
    sample = sample.subsample_rows(_MAX_KERNEL_SAMPLE_ROW_COUNT if context.options.kernel else _MAX_SAMPLE_ROW_COUNT)
    fold_count = 1 if len(sample) > _MAX_CROSS_VALIDATED_ROW_COUNT else FOLD_COUNT
    fold_splits = [ValidationSplit(fold_index) for fold_index in range(fold_count)]
    evaluate_splits = partial(_evaluate_splits, executor)
    metrics = []

    def add_metrics(
        kind: Literal["groups", "latest", "without"], columns: Sequence[str], evaluation: Evaluation | None
    ) -> None:
        if evaluation is not None:
            metrics.append(
                AuxiliaryMetrics(kind, tuple(columns), evaluation.accuracy, evaluation.auc, evaluation.baseline)
            )

    def evaluate_without(columns: Sequence[str]) -> Evaluation | None:
        time_split = ValidationSplit(time_column=context.time_column, time_cutoff=context.time_cutoff)
        splits = fold_splits if context.time_column is None else [time_split]
        return evaluate_splits(context.exclude_columns(columns), splits, sample)

    if (group_column := context.candidate_group_column) is not None:
        group_ids = compute_group_ids(sample.values.columns[group_column], sample.row_indices)
        grouped_sample = replace(sample, group_ids=group_ids).assign_folds(context.options.perceptron_config.seed)
        add_metrics("groups", [group_column], evaluate_splits(context, fold_splits, grouped_sample))
    date_column = context.date_column
    if date_column and context.time_column is None and (cutoff := find_time_cutoff(sample.values.columns[date_column])):
        latest_split = ValidationSplit(time_column=date_column, time_cutoff=cutoff)
        add_metrics("latest", [date_column], evaluate_splits(context, [latest_split], sample))
    if _is_near_perfect(main_evaluation):
        leaking_columns = _find_leaking_columns(ranked_columns, evaluate_without)
        if 0 < len(leaking_columns) < len(ranked_columns):
            add_metrics("without", leaking_columns, evaluate_without(leaking_columns))
    return tuple(metrics)


def _evaluate_splits(
    executor: FitExecutor | None, context: TrainingContext, splits: Sequence[ValidationSplit], examples: ExampleBlock
) -> Evaluation | None:
    """Cross-validate on `examples`, or return None if each of `splits` leaves one set empty."""
    splits = [split for split in splits if split.can_split(examples)]
    if not splits:
        return None
    with FitExecutor() as default_executor:
        return cross_validate(LocalStore([examples]), context, splits, executor or default_executor).evaluation


def _find_leaking_columns(
    ranked_columns: Sequence[str], evaluate_without: Callable[[Sequence[str]], Evaluation | None]
) -> list[str]:
    """Return those of the most important columns that predict the label almost perfectly on their own."""
    if len(ranked_columns) < 2:
        return []
    leaking_columns = []
    for candidate in ranked_columns[:_MAX_LEAKAGE_CANDIDATE_COUNT]:
        evaluation = evaluate_without([column for column in ranked_columns if column != candidate])
        if evaluation is not None and _is_near_perfect(evaluation):
            leaking_columns.append(candidate)
    return leaking_columns


def _is_near_perfect(evaluation: Evaluation) -> bool:
    """Return whether each class has at most a tenth of the one-vs-rest errors of a constant prediction."""
    confusion = evaluation.confusion
    class_counts = confusion.sum(axis=1)
    error_counts = class_counts + confusion.sum(axis=0) - 2 * confusion.diagonal()
    baseline_error_counts = np.minimum(class_counts, class_counts.sum() - class_counts)
    max_error_counts = np.maximum(2, baseline_error_counts / 10)
    return bool((error_counts <= max_error_counts).all() and np.count_nonzero(class_counts >= 10) > 1)


def diagnose_metrics(auxiliary_metrics: Sequence[AuxiliaryMetrics], main_evaluation: Evaluation) -> list[Diagnostic]:
    """Report label leakage, and an accuracy on unseen groups or the latest rows far below `main_evaluation`'s."""
    min_accuracy = main_evaluation.accuracy - max(0.05, 6 * main_evaluation.standard_error)
    diagnostics = []
    for metrics in auxiliary_metrics:
        if metrics.kind == "without":
            values: DiagnosticValues = {
                "columns": metrics.columns,
                "accuracy": main_evaluation.accuracy,
                "accuracy_without": metrics.accuracy,
            }
            diagnostics.append(Diagnostic(DiagnosticCode.LABEL_LEAKAGE, values=values))
        elif metrics.accuracy < min_accuracy:
            code = DiagnosticCode.LOWER_ACCURACY_ON_LATEST_ROWS
            if metrics.kind == "groups":
                code = DiagnosticCode.LOWER_ACCURACY_ON_NEW_GROUPS
            diagnostics.append(Diagnostic(code, metrics.columns[0], {"accuracy": metrics.accuracy}))
    return diagnostics


def diagnose_unscored_rows(
    context: TrainingContext, split_count: int, validation_scores: LabeledScores
) -> list[Diagnostic]:
    """Report the rows that no fold scored, because they have duplicates in other groups."""
    covers_all_rows = split_count == FOLD_COUNT and context.time_column is None
    has_unscored_rows = covers_all_rows and len(validation_scores) < context.row_count
    if not (context.group_column and context.duplicates and has_unscored_rows):
        return []
    values = {"scored_row_count": len(validation_scores), "row_count": context.row_count}
    return [Diagnostic(DiagnosticCode.DUPLICATES_ACROSS_GROUPS, context.group_column, values)]


def diagnose_constraints(context: TrainingContext, importances: Mapping[str, float]) -> list[Diagnostic]:
    """Report the columns that a card or a monotone constraint removed from the model."""
    config = context.config
    diagnostics = []
    text_columns = [column.name for column in context.schema.used_columns if column.type.is_text]
    if config.is_card and text_columns:
        diagnostics.append(Diagnostic(DiagnosticCode.TEXT_EXCLUDED_FROM_CARD, values={"columns": text_columns}))
    unused_columns = [name for name in config.monotone if not importances.get(name)]
    if unused_columns and not config.points:
        values: DiagnosticValues = {"columns": unused_columns, "positive_class": context.schema.label.classes[1]}
        diagnostics.append(Diagnostic(DiagnosticCode.MONOTONE_COLUMNS_UNUSED, values=values))
    return diagnostics


def diagnose_numeric_features(context: TrainingContext, predictor: Predictor, sample: ExampleBlock) -> list[Diagnostic]:
    """Report the inferred special values and the outliers of each numeric column."""
    special_value_diagnostics = {}
    outlier_diagnostics = {}
    for feature, bins in zip(predictor.encoder.features, predictor.additive_model.bins, strict=True):
        if not isinstance(feature, NumericFeature) or feature.component or not bins.standard_deviation:
            continue
        name = feature.name
        declared_values = [*context.special_values.get(name, ()), *map_sentinels_to_tokens(feature.special_tokens)]
        inferred_values = [feature.format_value(value) for value in bins.special_values if value not in declared_values]
        if inferred_values:
            special_value_diagnostics[name] = Diagnostic(
                DiagnosticCode.SPECIAL_VALUES, name, {"special_values": inferred_values}
            )
        numbers = feature.transform(sample.values)
        outlier_indices = np.flatnonzero(bins.mask_outliers(numbers) & ~np.isin(numbers, bins.special_values))
        if 0 < len(outlier_indices) <= _MAX_OUTLIER_COUNT:
            values: DiagnosticValues = {
                "location": sample.format_location(outlier_indices[0]),
                "row_count": len(outlier_indices),
                "low": feature.format_value(bins.lower_bound),
                "high": feature.format_value(bins.upper_bound),
            }
            outlier_diagnostics[name] = Diagnostic(DiagnosticCode.OUTLIERS, name, values)
    return [
        *_limit_diagnostics(special_value_diagnostics, DiagnosticCode.MORE_SPECIAL_VALUES),
        *_limit_diagnostics(outlier_diagnostics, DiagnosticCode.MORE_OUTLIERS),
    ]


def _limit_diagnostics(by_column: dict[str, Diagnostic], overflow_code: DiagnosticCode) -> list[Diagnostic]:
    """Keep the first diagnostics, and name the remaining columns in one with `overflow_code`."""
    diagnostics = list(by_column.values())[:_MAX_DIAGNOSTICS_PER_CODE]
    if remaining_columns := list(by_column)[_MAX_DIAGNOSTICS_PER_CODE:]:
        diagnostics.append(Diagnostic(overflow_code, values={"columns": remaining_columns}))
    return diagnostics


def check_separability(predictor: Predictor, examples: ExampleBlock, *, has_converged: bool) -> SeparabilityCheck:
    """Test whether each class is linearly separable from the rest.

    `has_converged` means that `predictor` classifies all training rows correctly.
    """
    batch = predictor.encode(examples.values)
    output_count = len(predictor.additive_model.intercept)
    linear_terms = initialize_additive_model(predictor.additive_model.bins, batch, output_count)
    feature_count = sum(len(span.coefficient_indices) for span in iter_feature_spans(linear_terms))
    cost = output_count * batch.row_count * feature_count**2
    if not 0 < feature_count <= _MAX_SEPARABILITY_FEATURE_COUNT or cost > _MAX_SEPARABILITY_COST:
        return SeparabilityCheck()
    from rosenblatt.proof.separation.separability import decide_separability_per_class, separability

    X = build_design_matrix(linear_terms, batch, is_sparse=False)
    y = examples.class_indices
    if output_count == 1:
        results = [separability(X, y, _SEPARABILITY_TIMEOUT_SECONDS)]
    else:
        results = list(decide_separability_per_class(X, y, _SEPARABILITY_TIMEOUT_SECONDS).values())
    if any(result.separable is None for result in results):
        return SeparabilityCheck()
    if not all(result.separable for result in results):
        if output_count == 1 and has_converged and predictor.additive_model.rules:
            return SeparabilityCheck(is_separable=False, message="No single line separates the classes; the gates do.")
        return SeparabilityCheck(is_separable=False)
    if len(np.unique(X, axis=0)) < _MIN_ROWS_PER_FEATURE * feature_count or not has_converged:
        return SeparabilityCheck(is_separable=True)
    message = "Linearly separable: a line or plane sets each class apart from the rest."
    return SeparabilityCheck(is_separable=True, message=message)
