"""The pickled state of the additive model that `GatePerceptron` and `PointsPerceptron` fit."""

from rosenblatt.core.pickling import State
from rosenblatt.gam.matrix_model import ArrayAdditiveModel
from rosenblatt.model.serialization.terms import StoredTerms


def serialize_matrix_model(model: ArrayAdditiveModel) -> State:
    return {
        "terms": StoredTerms.from_terms(model.additive_model).to_document(),
        "binned_columns": model.binned_columns,
        "linear_columns": model.linear_columns,
    }


def deserialize_matrix_model(state: State) -> ArrayAdditiveModel:
    return ArrayAdditiveModel(
        additive_model=StoredTerms.from_document(state["terms"]).to_terms(),
        binned_columns=state["binned_columns"],
        linear_columns=state["linear_columns"],
    )
