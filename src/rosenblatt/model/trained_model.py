"""The data of a trained model: its predictor, options and training summary."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from rosenblatt.core.classifiers import TrainingHistory
from rosenblatt.core.diagnostics import Diagnostic
from rosenblatt.data.schema.columns import ColumnSpec
from rosenblatt.data.schema.labels import ClassLabel, LabelSpec
from rosenblatt.data.schema.schema import TableSchema
from rosenblatt.errors import DataError
from rosenblatt.message_templates import OptionName, OptionReference
from rosenblatt.model.metrics import Evaluation, LabeledScores
from rosenblatt.model.scoring.pipeline import ModelConfig, Predictor
from rosenblatt.model.scoring.scorers import Scorer
from rosenblatt.reporting.messages import format_diagnostics
from rosenblatt.utils.validation import check_integer_option

_MIN_CHECKSUM_ROW_COUNT = 5  # The checksum of fewer rows could identify them.


@dataclass(frozen=True)
class TrainingBatch:
    """The rows of the initial training, or of one update."""

    source: str
    row_count: int
    checksum: int | None = None  # to detect a repeated batch
    accuracy: float | None = None  # on these rows, before they were fitted

    @classmethod
    def from_checksum(cls, source: str, row_count: int, checksum: int, accuracy: float) -> TrainingBatch:
        stored_checksum = checksum % 2**32 if row_count >= _MIN_CHECKSUM_ROW_COUNT else None
        return cls(source, row_count, stored_checksum, accuracy)


@dataclass(frozen=True)
class Misclassification:
    """A held-out row that was misclassified."""

    place: str  # such as "line 12"
    label: ClassLabel
    prediction: ClassLabel
    shortfall: float  # the predicted class's score minus the label's
    cells: dict[str, str] = field(default_factory=dict)  # never saved, because a model file contains no rows
    reasons: tuple[tuple[str, float], ...] = ()  # the columns that contribute most to `shortfall`


@dataclass(frozen=True)
class AuxiliaryMetrics:
    """Metrics on unseen groups, on the latest rows, or without the `columns` suspected of leakage."""

    kind: Literal["groups", "latest", "without"]
    columns: tuple[str, ...]
    accuracy: float
    auc: float | None
    baseline: float


@dataclass(frozen=True)
class TrainingSummary:
    source: str
    counts: tuple[int, ...]  # the training row count of each class
    evaluation: Evaluation
    judged_by: str  # the validation method, such as "5-fold cross-validation"
    spread: float  # the accuracy's standard deviation over folds, or its standard error on one split
    mistakes: tuple[Misclassification, ...]  # by descending `shortfall`
    separable: bool | None  # one-vs-rest for more than two classes; None if unknown
    separability: str  # `separable` as a sentence, or empty
    diagnostics: tuple[Diagnostic, ...]
    command: str
    version: str
    line_accuracy: float | None = None  # of the main effects only, if the model has interactions
    line_auc: float | None = None
    line_log_loss: float | None = None
    full_auc: float | None = None  # for a card: the unconstrained model's AUC on the same rows
    other_figures: tuple[AuxiliaryMetrics, ...] = ()
    batches: tuple[TrainingBatch, ...] = ()  # the initial training, and then each update
    held_out: LabeledScores | None = None  # the scores behind the evaluation; never saved

    @property
    def notes(self) -> tuple[str, ...]:
        """The text of each diagnostic."""
        return format_diagnostics(self.diagnostics)

    @property
    def rows(self) -> int:
        """The training row count, including updates."""
        return sum(self.counts)

    @property
    def updates(self) -> int:
        """The number of updates since the initial training."""
        return len(self.batches) - 1

    @property
    def accuracy(self) -> float:
        return self.evaluation.accuracy

    @property
    def majority_class_index(self) -> int:
        is_weighted = self.evaluation.confusion.dtype.kind == "f" and not self.updates
        return int(np.argmax(self.evaluation.confusion.sum(axis=1) if is_weighted else self.counts))

    @property
    def baseline(self) -> float:
        """The held-out accuracy of always predicting the majority class of training."""
        return float(self.evaluation.confusion[self.majority_class_index].sum() / self.evaluation.total_weight)


@dataclass(frozen=True, eq=False)
class TrainedModel:
    predictor: Predictor
    column_importances: dict[str, float]  # in descending order
    history: TrainingHistory
    summary: TrainingSummary
    config: ModelConfig
    threshold: float | None = None
    # If true, the scores are not log odds, no training statistics are known, and rare values may be stored.
    is_score_only: bool = False

    @property
    def schema(self) -> TableSchema:
        return self.predictor.schema

    @property
    def scorer(self) -> Scorer:
        return self.predictor.scorer

    @property
    def scored_classes(self) -> tuple[ClassLabel, ...]:
        """The class of each output: the last of two classes, or all of more."""
        return self.classes[-self.scorer.output_count :]

    @property
    def label(self) -> LabelSpec:
        return self.schema.label

    @property
    def classes(self) -> tuple[ClassLabel, ...]:
        return self.label.classes

    @property
    def roles(self) -> dict[str, str]:
        return {column.name: column.role for column in self.schema.columns}

    @property
    def weight_column_specs(self) -> list[ColumnSpec]:
        """The spec of the sample weight column, or an empty list if training had none."""
        if not self.config.weight_column:
            return []
        decimal_marks = [column.decimal for column in self.schema.used_columns if column.decimal]
        return [ColumnSpec(self.config.weight_column, "number", decimal=decimal_marks[0] if decimal_marks else ".")]

    def require_full_model(self, operation: str) -> None:
        """Raise `DataError` if the model is score-only. `operation` names what was requested."""
        if self.is_score_only:
            raise DataError(
                f"This model was saved in format 1, which does not hold what is needed for {operation}. Train it again."
            )

    def check_reason_options(self, explain: int, against: bool) -> None:
        """Validate the reason count `explain`, and `against`, which selects adverse-action reasons."""
        check_integer_option("explain", explain, 0)
        if against and not explain:
            raise DataError(t"{OptionName('against')} picks among reasons. Add {OptionReference('explain', 4)}.")
        if explain:
            self.require_full_model("reasons")
        if against and (len(self.classes) > 2 or not self.scorer.is_additive):
            raise DataError(t"{OptionName('against')} is for a model of two classes, with no kernel.")
