"""Cross-validation: selecting the splits, and scoring each validation set with a predictor fitted without it."""

import operator
import statistics
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple, Self

import numpy as np

from rosenblatt.core.arrays import Floats
from rosenblatt.core.classifiers import expand_binary_scores
from rosenblatt.data.features.inputs import NumericFeature, format_float
from rosenblatt.data.features.values import CategoricalColumn, ColumnBatch, SparseColumn
from rosenblatt.data.schema.columns import TOKEN_SENTINEL, ColumnSpec, get_secondary_column_name
from rosenblatt.errors import DataError
from rosenblatt.gam.additive_model import FeatureBatch
from rosenblatt.message_templates import OptionReference
from rosenblatt.model.metrics import RARE_CLASSES, Evaluation, LabeledScores, add_ranking_metrics, classify_scores
from rosenblatt.model.scoring.pipeline import Predictor
from rosenblatt.model.trained_model import Misclassification
from rosenblatt.training.context import TrainingContext
from rosenblatt.training.examples import FOLD_COUNT, ExampleBlock, ValidationSplit
from rosenblatt.training.fit import PredictorFit, StepCallback, fit_predictor
from rosenblatt.training.learners import create_learner
from rosenblatt.training.stores import BlockStore
from rosenblatt.utils.text import pluralize, quote_value

_MIN_VALIDATED_ROW_COUNT = 10
# With more rows, one validation fold is precise enough, at a fifth of the cost.
_MAX_CROSS_VALIDATED_ROW_COUNT = 50_000
_MAX_CROSS_VALIDATED_KERNEL_ROW_COUNT = 5_000
_MAX_MISTAKE_COUNT = 10
_MAX_REASON_COUNT = 3
# A fit does not know its step count in advance, so progress is estimated from this one.
_TYPICAL_STEP_COUNT = 20
_PROGRESS_UNITS_PER_FIT = 1000
_PROGRESS_INTERVAL_SECONDS = 0.1


@dataclass
class _FitProgress:
    step_count: int = 0


class FitExecutor:
    """A thread pool for fits, which reports their combined progress. An exception or Ctrl-C cancels them all."""

    def __init__(self, thread_count: int = 1, progress: Callable[[int, int], None] = lambda *_: None) -> None:
        self._pool = ThreadPoolExecutor(thread_count)
        self._report_progress = progress
        self._fits: dict[Future[Any], _FitProgress] = {}
        self._is_cancelled = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_cancelled = True
        self._pool.shutdown(cancel_futures=True)

    def submit[Result](self, job: Callable[[StepCallback], Result]) -> Future[Result]:
        fit_progress = _FitProgress()

        def on_step() -> None:
            if self._is_cancelled:
                raise CancelledError
            fit_progress.step_count += 1

        future = self._pool.submit(job, on_step)
        self._fits[future] = fit_progress
        return future

    def wait_for_result[Result](self, future: Future[Result]) -> Result:
        while True:
            completed_fit_count = sum(
                1 if fit_future.done() else fit.step_count / (fit.step_count + _TYPICAL_STEP_COUNT)
                for fit_future, fit in self._fits.items()
            )
            self._report_progress(
                round(_PROGRESS_UNITS_PER_FIT * completed_fit_count), _PROGRESS_UNITS_PER_FIT * len(self._fits)
            )
            if wait([future], timeout=_PROGRESS_INTERVAL_SECONDS).done:
                return future.result()


@dataclass(frozen=True)
class ValidationPredictions:
    """The scores of a set of validation rows. Addition concatenates two sets."""

    labeled_scores: LabeledScores
    main_effects_scores: LabeledScores  # without interactions and rules
    worst_mistakes: tuple[Misclassification, ...]

    def __add__(self, other: ValidationPredictions) -> ValidationPredictions:
        mistakes = sorted(self.worst_mistakes + other.worst_mistakes, key=lambda mistake: -mistake.shortfall)
        return ValidationPredictions(
            self.labeled_scores + other.labeled_scores,
            self.main_effects_scores + other.main_effects_scores,
            tuple(mistakes[:_MAX_MISTAKE_COUNT]),
        )


class ValidationResult(NamedTuple):
    predictions: ValidationPredictions
    evaluation: Evaluation
    accuracy_spread: float  # the standard deviation over folds, or the standard error of a single split


def select_splits(context: TrainingContext, sample: ExampleBlock, *, is_complete: bool) -> list[ValidationSplit]:
    """Return the validation splits, or none if there are too few rows. `is_complete` means `sample` has all rows."""
    if len(sample) + context.excluded_row_count < _MIN_VALIDATED_ROW_COUNT:
        return []
    is_split_by_time_only = context.time_column is not None and context.group_column is None
    fold_indices = [None] if is_split_by_time_only else range(FOLD_COUNT)
    splits = [ValidationSplit(fold_index, context.time_column, context.time_cutoff) for fold_index in fold_indices]
    splits = [split for split in splits if split.can_split(sample)]
    if context.group_column is not None:  # Accuracy varies more between groups than rows, so all folds are needed.
        if not splits:
            raise DataError(
                t"{quote_value(context.group_column)} has too few groups to hold any out. "
                t"Choose another column for {OptionReference('group')}."
            )
        return splits
    max_row_count = _MAX_CROSS_VALIDATED_KERNEL_ROW_COUNT if context.options.kernel else _MAX_CROSS_VALIDATED_ROW_COUNT
    return splits if is_complete and context.row_count <= max_row_count else splits[:1]


def describe_validation(context: TrainingContext, split_count: int, scored_row_count: int) -> str:
    """Return the summary's `judged_by`, such as "5-fold cross-validation"."""
    if not split_count:
        return "the training rows, as they are too few to hold any out"
    if context.time_column is not None:
        description = f"the latest {pluralize(scored_row_count, 'row')} by {quote_value(context.time_column)}"
    else:
        description = (
            f"{split_count}-fold cross-validation" if split_count > 1 else f"{scored_row_count:,} held-out rows"
        )
        if context.series:
            description += ", in runs of neighbouring rows"
    if context.group_column is not None:
        description += f", on new values of {quote_value(context.group_column)}"
    if context.config.weight_column:
        description += f", weighted by {quote_value(context.config.weight_column)}"
    return description


def cross_validate(
    store: BlockStore, context: TrainingContext, splits: Sequence[ValidationSplit], executor: FitExecutor
) -> ValidationResult:
    """Refit the entire pipeline for each of `splits`, and evaluate the pooled validation scores."""
    learner = create_learner(context)

    def validate_split(split: ValidationSplit, on_step: StepCallback) -> ValidationPredictions:
        fit = fit_predictor(store, learner, split, on_step)
        return store.sum(partial(_score_validation_rows, context, fit, split, include_cells=store.is_local))

    futures = [executor.submit(partial(validate_split, split)) for split in splits]
    folds = [executor.wait_for_result(future) for future in futures]
    predictions = reduce(operator.add, folds)
    evaluation = evaluate_scores(predictions.labeled_scores, context)
    if len(folds) == 1:
        weights = predictions.labeled_scores.weights
        # Unequal weights reduce the effective sample size (Kish's design effect).
        design_effect = 1 if context.config.has_frequency_weights else float(weights @ weights / weights.sum())
        return ValidationResult(predictions, evaluation, evaluation.standard_error * design_effect**0.5)
    confusion_matrices = [fold.labeled_scores.compute_confusion_matrix(context.options.threshold) for fold in folds]
    accuracies = [float(matrix.trace() / matrix.sum()) for matrix in confusion_matrices]
    return ValidationResult(predictions, evaluation, statistics.stdev(accuracies))


def evaluate_scores(labeled_scores: LabeledScores, context: TrainingContext) -> Evaluation:
    """Return the metrics. The rows of excluded classes count as errors, in proportion to the rows scored."""
    confusion = labeled_scores.compute_confusion_matrix(context.options.threshold)
    scored_row_count = labeled_scores.weights.sum() if context.config.has_frequency_weights else len(labeled_scores)
    error_count = round(context.excluded_row_count * scored_row_count / context.row_count)
    unseen_counts = {RARE_CLASSES: error_count} if error_count else {}
    return add_ranking_metrics(Evaluation(context.schema.label.classes, confusion, unseen_counts), labeled_scores)


def _score_validation_rows(
    context: TrainingContext, fit: PredictorFit, split: ValidationSplit, block: ExampleBlock, *, include_cells: bool
) -> ValidationPredictions:
    examples = split.select_validation_rows(block)
    batch = fit.predictor.encode(examples.values)
    labeled_scores = LabeledScores.from_arrays(
        fit.predictor.compute_scores(batch),
        examples.class_indices,
        examples.sample_weights,
        int(examples.line_numbers.sum()),
        examples.row_indices,
    )
    main_effects_scores = labeled_scores
    if fit.main_effects_model is not None:
        main_effects_scores = replace(labeled_scores, scores=fit.main_effects_model.compute_scores(batch))
    mistakes = _find_worst_mistakes(
        context, fit.predictor, examples, batch, labeled_scores.scores, include_cells=include_cells
    )
    return ValidationPredictions(labeled_scores, main_effects_scores, mistakes)


def _find_worst_mistakes(
    context: TrainingContext,
    predictor: Predictor,
    examples: ExampleBlock,
    batch: FeatureBatch,
    scores: Floats,
    *,
    include_cells: bool,
) -> tuple[Misclassification, ...]:
    """Return the misclassified rows with the largest score margins. `scores` has shape (n_rows, n_outputs)."""
    classes = context.schema.label.classes
    true_indices = examples.class_indices
    predicted_indices = classify_scores(scores, context.options.threshold)
    class_scores = expand_binary_scores(scores)
    error_rows = np.flatnonzero(predicted_indices != true_indices)
    margins = (
        class_scores[error_rows, predicted_indices[error_rows]] - class_scores[error_rows, true_indices[error_rows]]
    )
    order = np.argsort(-margins, kind="stable")[:_MAX_MISTAKE_COUNT]
    worst_rows = error_rows[order]

    one_hot = np.eye(len(classes))
    output_count = scores.shape[1]
    directions = (one_hot[predicted_indices[worst_rows]] - one_hot[true_indices[worst_rows]])[:, -output_count:]
    contributors = predictor.find_top_contributors(batch.select_rows(worst_rows), directions, _MAX_REASON_COUNT)
    return tuple(
        Misclassification(
            examples.format_location(row_index),
            classes[true_indices[row_index]],
            classes[predicted_indices[row_index]],
            float(margin),
            _format_cells(examples.values, row_index, context.schema.used_columns) if include_cells else {},
            reasons,
        )
        for row_index, margin, reasons in zip(worst_rows.tolist(), margins[order], contributors, strict=True)
    )


def _format_cells(batch: ColumnBatch, row_index: int, columns: Sequence[ColumnSpec]) -> dict[str, str]:
    """Return the text of each cell of one row, by column name."""
    cells = {}
    for column in columns:
        values = batch.columns[column.name]
        if isinstance(values, CategoricalColumn):
            cells[column.name] = values.raw_values[values.value_indices[row_index]].strip()
        elif isinstance(values, SparseColumn):
            if values.texts is not None:
                cells[column.name] = values.texts[row_index] or ""
        elif np.isnan(values[row_index]):
            cells[column.name] = ""
        else:
            feature = NumericFeature(column.name, "trend" if column.type.is_date else "", "", column.special_tokens)
            cells[column.name] = feature.format_value(values[row_index])
        if column.type.is_number_pair and values[row_index] > TOKEN_SENTINEL:
            second_number = batch.columns[get_secondary_column_name(column.name)][row_index]
            cells[column.name] += f"/{format_float(second_number)}"
    return cells
