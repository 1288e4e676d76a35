"""Conversion between a table model and the document in its file. docs/model-file.md describes the format."""

from rosenblatt.core.archive import VERSION, ModelDocument
from rosenblatt.core.structs import StoredStruct
from rosenblatt.model.scoring.pipeline import ModelConfig
from rosenblatt.model.serialization.migration import migrate_document
from rosenblatt.model.serialization.pipeline import deserialize_pipeline, serialize_pipeline
from rosenblatt.model.serialization.summary import StoredHistory, StoredModelConfig, StoredSummary
from rosenblatt.model.trained_model import TrainedModel


class StoredTraining(StoredStruct, frozen=True, kw_only=True):
    """These keys share the top level of the document with those of the pipeline."""

    importance: dict[str, float]
    history: StoredHistory
    summary: StoredSummary
    recipe: StoredModelConfig | None  # None for a score-only model.
    threshold: float | None


def serialize_model(model: TrainedModel) -> ModelDocument:
    """Return the document of `model`, in the current format version."""
    training = StoredTraining(
        importance=model.column_importances,
        history=StoredHistory.from_history(model.history),
        summary=StoredSummary.from_summary(model.summary),
        recipe=None if model.is_score_only else StoredModelConfig.from_config(model.config),
        threshold=model.threshold,
    )
    header = {"version": VERSION, "kind": "kernel" if model.predictor.kernel else "terms"}
    return header | serialize_pipeline(model.predictor) | training.to_document()


def deserialize_model(document: ModelDocument) -> TrainedModel:
    """Return the model in a `document` of any format version. Types are validated, and shapes are not."""
    document = migrate_document(document)
    training = StoredTraining.from_document(document)
    return TrainedModel(
        predictor=deserialize_pipeline(document),
        column_importances=training.importance,
        history=training.history.to_history(),
        summary=training.summary.to_summary(),
        config=ModelConfig() if training.recipe is None else training.recipe.to_config(),
        threshold=training.threshold,
        is_score_only=training.recipe is None,
    )
