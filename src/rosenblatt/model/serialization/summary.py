"""The stored form of what is known from a model's training: its options, history and metrics."""

from typing import Any, Literal, Self

import msgspec
import numpy as np

from rosenblatt.core.classifiers import TrainingHistory
from rosenblatt.core.diagnostics import Diagnostic, DiagnosticCode
from rosenblatt.core.structs import StoredStruct
from rosenblatt.model.metrics import Evaluation
from rosenblatt.model.scoring.pipeline import ModelConfig
from rosenblatt.model.serialization.schema import StoredClass
from rosenblatt.model.trained_model import AuxiliaryMetrics, Misclassification, TrainingBatch, TrainingSummary


class StoredModelConfig(StoredStruct, frozen=True, kw_only=True):
    min_rows: int = 3
    class_weights: tuple[float, ...] | None = None
    weight: str | None = None
    mean_weight: float = 1.0
    counted: bool = False
    points: int | None = None
    scorecard: tuple[float, float, float] | None = None
    monotone: dict[str, int] = msgspec.field(default_factory=dict)

    @classmethod
    def from_config(cls, config: ModelConfig) -> Self:
        return cls(
            min_rows=config.min_rows,
            class_weights=config.class_weights,
            weight=config.weight_column,
            mean_weight=config.mean_weight,
            counted=config.has_frequency_weights,
            points=config.points,
            scorecard=config.scorecard,
            monotone=config.monotone,
        )

    def to_config(self) -> ModelConfig:
        return ModelConfig(
            min_rows=self.min_rows,
            class_weights=self.class_weights,
            weight_column=self.weight,
            mean_weight=self.mean_weight,
            has_frequency_weights=self.counted,
            points=self.points,
            scorecard=self.scorecard,
            monotone=self.monotone,
        )


class StoredHistory(StoredStruct, frozen=True, kw_only=True):
    updates: list[int]
    mistakes: list[int]
    stop_reason: str
    converged: bool

    @classmethod
    def from_history(cls, history: TrainingHistory) -> Self:
        return cls(
            updates=history.updates,
            mistakes=history.mistakes,
            stop_reason=history.stop_reason,
            converged=history.converged,
        )

    def to_history(self) -> TrainingHistory:
        return TrainingHistory(
            updates=self.updates,
            mistakes=self.mistakes,
            stop_reason=self.stop_reason,
            converged=self.converged,
        )


class StoredEvaluation(StoredStruct, frozen=True, kw_only=True):
    classes: tuple[StoredClass, ...]
    confusion: np.ndarray
    unseen: dict[str, int] = msgspec.field(default_factory=dict)
    auc: float | None = None
    average_precisions: tuple[float | None, ...] = ()
    log_loss: float | None = None
    histogram: tuple[tuple[float, float, float], ...] = ()
    ks: float | None = None
    tenths: tuple[float, ...] = ()

    @classmethod
    def from_evaluation(cls, evaluation: Evaluation) -> Self:
        return cls(
            classes=evaluation.classes,
            confusion=evaluation.confusion,
            unseen=evaluation.unseen,
            auc=evaluation.auc,
            average_precisions=evaluation.average_precisions,
            log_loss=evaluation.log_loss,
            histogram=evaluation.histogram,
            ks=evaluation.ks,
            tenths=evaluation.decile_event_rates,
        )

    def to_evaluation(self) -> Evaluation:
        return Evaluation(
            classes=self.classes,
            confusion=self.confusion,
            unseen=self.unseen,
            auc=self.auc,
            average_precisions=self.average_precisions,
            log_loss=self.log_loss,
            histogram=self.histogram,
            ks=self.ks,
            decile_event_rates=self.tenths,
        )


class StoredMistake(StoredStruct, frozen=True, kw_only=True):
    place: str
    label: StoredClass
    prediction: StoredClass
    shortfall: float
    reasons: tuple[tuple[str, float], ...] = ()

    @classmethod
    def from_mistake(cls, mistake: Misclassification) -> Self:
        return cls(
            place=mistake.place,
            label=mistake.label,
            prediction=mistake.prediction,
            shortfall=mistake.shortfall,
            reasons=mistake.reasons,
        )

    def to_mistake(self) -> Misclassification:
        return Misclassification(
            place=self.place,
            label=self.label,
            prediction=self.prediction,
            shortfall=self.shortfall,
            reasons=self.reasons,
        )


class StoredAuxiliaryMetrics(StoredStruct, frozen=True, kw_only=True):
    kind: Literal["groups", "latest", "without"]
    columns: tuple[str, ...]
    accuracy: float
    auc: float | None
    baseline: float

    @classmethod
    def from_metrics(cls, metrics: AuxiliaryMetrics) -> Self:
        return cls(
            kind=metrics.kind,
            columns=metrics.columns,
            accuracy=metrics.accuracy,
            auc=metrics.auc,
            baseline=metrics.baseline,
        )

    def to_metrics(self) -> AuxiliaryMetrics:
        return AuxiliaryMetrics(
            kind=self.kind,
            columns=self.columns,
            accuracy=self.accuracy,
            auc=self.auc,
            baseline=self.baseline,
        )


class StoredBatch(StoredStruct, frozen=True, kw_only=True):
    source: str
    rows: int
    checksum: int | None = None
    accuracy: float | None = None

    @classmethod
    def from_batch(cls, batch: TrainingBatch) -> Self:
        return cls(source=batch.source, rows=batch.row_count, checksum=batch.checksum, accuracy=batch.accuracy)

    def to_batch(self) -> TrainingBatch:
        return TrainingBatch(source=self.source, row_count=self.rows, checksum=self.checksum, accuracy=self.accuracy)


class StoredDiagnostic(StoredStruct, frozen=True, kw_only=True):
    """A diagnostic without its `row_values`."""

    code: str
    column: str | None
    values: dict[str, Any]

    @classmethod
    def from_diagnostic(cls, diagnostic: Diagnostic) -> Self:
        return cls(code=diagnostic.code.value, column=diagnostic.column, values=dict(diagnostic.values))

    def to_diagnostic(self) -> Diagnostic:
        return Diagnostic(code=DiagnosticCode(self.code), column=self.column, values=self.values)


class StoredSummary(StoredStruct, frozen=True, kw_only=True):
    source: str
    counts: tuple[int, ...]
    evaluation: StoredEvaluation
    judged_by: str
    spread: float
    mistakes: tuple[StoredMistake, ...]
    separable: bool | None
    separability: str
    diagnostics: tuple[StoredDiagnostic, ...]
    command: str
    version: str
    line_accuracy: float | None = None
    line_auc: float | None = None
    line_log_loss: float | None = None
    full_auc: float | None = None
    other_figures: tuple[StoredAuxiliaryMetrics, ...] = ()
    batches: tuple[StoredBatch, ...]

    @classmethod
    def from_summary(cls, summary: TrainingSummary) -> Self:
        return cls(
            source=summary.source,
            counts=summary.counts,
            evaluation=StoredEvaluation.from_evaluation(summary.evaluation),
            judged_by=summary.judged_by,
            spread=summary.spread,
            mistakes=tuple(map(StoredMistake.from_mistake, summary.mistakes)),
            separable=summary.separable,
            separability=summary.separability,
            diagnostics=tuple(map(StoredDiagnostic.from_diagnostic, summary.diagnostics)),
            command=summary.command,
            version=summary.version,
            line_accuracy=summary.line_accuracy,
            line_auc=summary.line_auc,
            line_log_loss=summary.line_log_loss,
            full_auc=summary.full_auc,
            other_figures=tuple(map(StoredAuxiliaryMetrics.from_metrics, summary.other_figures)),
            batches=tuple(map(StoredBatch.from_batch, summary.batches)),
        )

    def to_summary(self) -> TrainingSummary:
        return TrainingSummary(
            source=self.source,
            counts=self.counts,
            evaluation=self.evaluation.to_evaluation(),
            judged_by=self.judged_by,
            spread=self.spread,
            mistakes=tuple(mistake.to_mistake() for mistake in self.mistakes),
            separable=self.separable,
            separability=self.separability,
            diagnostics=tuple(diagnostic.to_diagnostic() for diagnostic in self.diagnostics),
            command=self.command,
            version=self.version,
            line_accuracy=self.line_accuracy,
            line_auc=self.line_auc,
            line_log_loss=self.line_log_loss,
            full_auc=self.full_auc,
            other_figures=tuple(metrics.to_metrics() for metrics in self.other_figures),
            batches=tuple(batch.to_batch() for batch in self.batches),
        )
