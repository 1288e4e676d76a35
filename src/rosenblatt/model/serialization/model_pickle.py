"""The pickled state of a table model: its file's document, and the row-level data that a file omits."""

from dataclasses import replace

from rosenblatt.core.pickling import State, create_state, upgrade_state
from rosenblatt.core.structs import to_builtins
from rosenblatt.model.metrics import LabeledScores
from rosenblatt.model.serialization.model_file import deserialize_model, serialize_model
from rosenblatt.model.trained_model import TrainedModel


def serialize_model_state(model: TrainedModel) -> State:
    summary = model.summary
    return create_state(
        {
            "document": serialize_model(model),
            "mistake_cells": [mistake.cells for mistake in summary.mistakes],
            "held_out": None if summary.held_out is None else _serialize_labeled_scores(summary.held_out),
            "diagnostic_row_values": [to_builtins(dict(diagnostic.row_values)) for diagnostic in summary.diagnostics],
        }
    )


def deserialize_model_state(state: State) -> TrainedModel:
    state = upgrade_state(state, "Model")
    model = deserialize_model(state["document"])
    mistakes_and_cells = zip(model.summary.mistakes, state["mistake_cells"], strict=True)
    diagnostics_and_values = zip(model.summary.diagnostics, state["diagnostic_row_values"], strict=True)
    summary = replace(
        model.summary,
        mistakes=tuple(replace(mistake, cells=cells) for mistake, cells in mistakes_and_cells),
        held_out=None if state["held_out"] is None else _deserialize_labeled_scores(state["held_out"]),
        diagnostics=tuple(replace(diagnostic, row_values=values) for diagnostic, values in diagnostics_and_values),
    )
    return replace(model, summary=summary)


def _serialize_labeled_scores(labeled_scores: LabeledScores) -> State:
    return {
        "scores": labeled_scores.scores,
        "class_indices": labeled_scores.codes,
        "weights": labeled_scores.weights,
        "sampling_keys": labeled_scores.sampling_keys,
        "row_indices": labeled_scores.row_indices,
    }


def _deserialize_labeled_scores(state: State) -> LabeledScores:
    return LabeledScores(
        scores=state["scores"],
        codes=state["class_indices"],
        weights=state["weights"],
        sampling_keys=state["sampling_keys"],
        row_indices=state["row_indices"],
    )
