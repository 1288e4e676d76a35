"""`train`: read a table, cross-validate the pipeline, and fit it to all rows."""

import os
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from inspect import Signature, signature
from typing import Any

import numpy as np

from rosenblatt.core.arrays import Integers
from rosenblatt.core.diagnostics import Diagnostic, DiagnosticCode
from rosenblatt.core.privacy import round_significant
from rosenblatt.data.schema.schema import TableSchema
from rosenblatt.errors import DataError
from rosenblatt.gam.fitting import limit_blas_threads
from rosenblatt.model.model import Model, check_threshold
from rosenblatt.model.scoring.batch import StageProgressCallback
from rosenblatt.model.trained_model import TrainingBatch, TrainingSummary
from rosenblatt.perceptron.settings import compute_class_weights, count_threads
from rosenblatt.reporting.messages import warn_diagnostics
from rosenblatt.training import post_fit_checks
from rosenblatt.training.context import TrainingContext
from rosenblatt.training.cross_validation import (
    FitExecutor,
    cross_validate,
    describe_validation,
    evaluate_scores,
    select_splits,
)
from rosenblatt.training.examples import ALL_ROWS_SPLIT, ExampleBlock
from rosenblatt.training.fit import fit_predictor, precompute_shared_bins
from rosenblatt.training.learners import create_learner
from rosenblatt.training.options import TrainOptions
from rosenblatt.training.stores import BlockStore, open_local_store
from rosenblatt.utils.text import pluralize
from rosenblatt.version import __version__

# With fewer rows, contention between the threads outweighs their gain.
_MIN_THREADED_ROW_COUNT = 4000
_MIN_THREADED_TEXT_ROW_COUNT = 1000


def train(
    data: Any, target: str | int | None = None, *, progress: StageProgressCallback | None = None, **options: Any
) -> Model:
    """Fit a model to a table, and validate it on held-out rows.

    `data` is a path, the name of a sample data set, or a pandas or Polars frame. `target` is the
    label column's name or position from 1, by default the last column. The other keywords are the
    options of `rosenblatt train`, such as `ignore=["Name"]`, `sheet="2024"` or `max_iter=20`.
    `stream=None` streams from disk only if the table would not fit in memory.
    `progress(stage, done, total)` is called periodically. Diagnostics are issued as warnings, and
    stored in `summary.notes`.

    >>> model = train("iris")
    >>> model.classes, model.summary.accuracy > 0.9
    (('setosa', 'versicolor', 'virginica'), True)
    """
    if not isinstance(target, str | int | None) and hasattr(target, "__len__"):
        raise DataError(
            "train takes one table, and the name of its label column. For a frame X and labels y, "
            'write rb.train(X.assign(label=y), "label"). For arrays, write '
            "rb.GatePerceptron().fit(X, y)."
        )
    keywords = {"target": target, **options}
    train_options = TrainOptions.from_keywords(keywords)
    if train_options.has_perceptron_options and train_options.requests_interactions:
        warn_diagnostics([Diagnostic(DiagnosticCode.LINEAR_LEARNER_SELECTED)])
    progress = progress or (lambda stage, done, total: None)
    with _open_store(data, train_options, progress) as (context, store), limit_blas_threads():
        check_threshold(train_options.threshold, context.schema.label)
        context.config.check_class_count(context.schema.label)
        model = _fit_and_validate(store, context, _format_call(data, keywords), progress)
    warn_diagnostics(model.summary.diagnostics)
    return model


def _build_train_signature() -> Signature:
    """Return the signature of `train` with the keywords of `TrainOptions`, for `help` and completion."""
    data, target, progress, remaining_options = signature(train).parameters.values()
    parameters = signature(TrainOptions).parameters
    keywords = [parameters[name] for name in TrainOptions.list_keywords() if name != target.name]
    return Signature([data, target, *keywords, progress, remaining_options], return_annotation=Model)


train.__signature__ = _build_train_signature()  # type: ignore[attr-defined]


def _open_store(
    data: Any, options: TrainOptions, progress: StageProgressCallback
) -> AbstractContextManager[tuple[TrainingContext, BlockStore]]:
    if options.cluster is None:
        return open_local_store(data, options, progress)
    from rosenblatt.training.cluster import open_cluster_store

    return open_cluster_store(data, options, options.cluster, progress)


def _fit_and_validate(
    store: BlockStore, context: TrainingContext, command: str, progress: StageProgressCallback
) -> Model:
    """Return the model fitted to all rows, with a summary of its validation."""
    is_single_block = store.remaining_blocks is None
    splits = store.apply_to_sample(partial(select_splits, context, is_complete=store.is_local and is_single_block))
    class_counts, checksum = store.sum(partial(_summarize_block, context, context.schema))
    config = replace(context.config, class_weights=_resolve_class_weights(context, class_counts))
    context = replace(context, class_counts=tuple(class_counts.tolist()), config=config)
    context = store.apply_to_sample(partial(precompute_shared_bins, context))
    report_progress = partial(progress, f"Training on {pluralize(context.row_count, 'row')}")

    with FitExecutor(_count_fit_threads(store, context), report_progress) as executor:
        final_fit_future = executor.submit(partial(fit_predictor, store, create_learner(context), ALL_ROWS_SPLIT))
        predictions, evaluation, accuracy_spread = cross_validate(store, context, splits or [ALL_ROWS_SPLIT], executor)
        final_fit = executor.wait_for_result(final_fit_future)
        predictor = final_fit.predictor
        full_model_auc = None
        if config.is_card:
            predictor = predictor.drop_unused_features()
            _, checksum = store.sum(partial(_summarize_block, context, predictor.schema))
        if config.is_card and splits:
            full_model_context = replace(context, config=replace(config, points=None, scorecard=None))
            full_model_auc = cross_validate(store, full_model_context, splits, executor).evaluation.auc
        importances = store.apply_to_sample(lambda sample: predictor.compute_importances(sample.values))
        local_executor = executor if store.is_local else None
        auxiliary_metrics = store.apply_to_sample(
            partial(post_fit_checks.compute_auxiliary_metrics, context, evaluation, list(importances), local_executor)
        )

    main_effects_evaluation = None
    if splits and predictor.additive_model.interactions:
        main_effects_evaluation = evaluate_scores(predictions.main_effects_scores, context)
    separability = post_fit_checks.SeparabilityCheck()
    if is_single_block and not config.is_card:
        separability = store.apply_to_sample(
            partial(post_fit_checks.check_separability, predictor, has_converged=final_fit.history.converged)
        )
    validation_scores = predictions.labeled_scores
    summary = TrainingSummary(
        source=context.source,
        counts=context.class_counts,
        evaluation=evaluation,
        judged_by=describe_validation(context, len(splits), evaluation.rows),
        spread=accuracy_spread if splits else 0.0,
        mistakes=predictions.worst_mistakes,
        separable=separability.is_separable,
        separability=separability.message,
        diagnostics=(
            *context.diagnostics,
            *post_fit_checks.diagnose_unscored_rows(context, len(splits), validation_scores),
            *store.apply_to_sample(partial(post_fit_checks.diagnose_numeric_features, context, predictor)),
            *post_fit_checks.diagnose_constraints(context, importances),
            *post_fit_checks.diagnose_metrics(auxiliary_metrics, evaluation),
        ),
        command=command,
        version=__version__,
        line_accuracy=main_effects_evaluation.accuracy if main_effects_evaluation else None,
        line_auc=main_effects_evaluation.auc if main_effects_evaluation else None,
        line_log_loss=main_effects_evaluation.log_loss if main_effects_evaluation else None,
        full_auc=full_model_auc,
        other_figures=auxiliary_metrics,
        batches=(TrainingBatch.from_checksum(context.source, context.row_count, checksum, evaluation.accuracy),),
        held_out=validation_scores.select_rows(np.argsort(validation_scores.row_indices, kind="stable")),
    )
    # The exact mean weight times the row count could reveal one row's weight.
    saved_config = replace(config, mean_weight=float(round_significant(np.array(config.mean_weight))))
    return Model(predictor, importances, final_fit.history, summary, saved_config, context.options.threshold)


def _count_fit_threads(store: BlockStore, context: TrainingContext) -> int:
    has_text = any(column.type.is_text for column in context.schema.used_columns)
    min_row_count = _MIN_THREADED_TEXT_ROW_COUNT if has_text else _MIN_THREADED_ROW_COUNT
    if store.supports_parallel_fits and (context.options.use_perceptron or context.row_count >= min_row_count):
        return count_threads(context.options.perceptron_config.n_jobs)
    return 1


def _summarize_block(context: TrainingContext, schema: TableSchema, examples: ExampleBlock) -> list[Any]:
    """Return the row count of each class, and the checksum of the columns that `schema` uses."""
    frequencies = context.get_frequency_weights(examples)
    class_counts = np.bincount(examples.class_indices, frequencies, len(context.class_counts)).astype(np.int64)
    column_names = [column.name for column in schema.used_columns]
    return [class_counts, examples.values.compute_checksum(column_names, examples.class_indices)]


def _resolve_class_weights(context: TrainingContext, class_counts: Integers) -> tuple[float, ...] | None:
    """Return each class's weight. A key of `class_weight` may be any alias of a class label."""
    class_weight = context.options.class_weight
    if class_weight is None:
        return None
    label = context.schema.label
    if isinstance(class_weight, Mapping):
        class_weight = {label.classes[label.find_class_index(alias)]: weight for alias, weight in class_weight.items()}
    return tuple(compute_class_weights(class_weight, label.classes, class_counts).tolist())


def _format_call(data: Any, keywords: Mapping[str, Any]) -> str:
    """Return the source of the call to `train`, with the keywords in the order of its signature."""
    source = repr(str(data)) if isinstance(data, str | os.PathLike) else "table"
    ordered_keywords = {**dict.fromkeys(TrainOptions.list_keywords()), **keywords}
    arguments = [f"{name}={value!r}" for name, value in ordered_keywords.items() if value is not None]
    return f"rb.train({', '.join([source, *arguments])})"
