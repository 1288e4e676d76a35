"""The stored form of a scoring pipeline: its schema, inputs, terms and kernel."""

from typing import Any

from rosenblatt.core.archive import ModelDocument
from rosenblatt.core.structs import StoredStruct
from rosenblatt.data.features.encoding import FeatureEncoder
from rosenblatt.model.scoring.pipeline import Predictor
from rosenblatt.model.serialization.inputs import StoredInput, serialize_input
from rosenblatt.model.serialization.schema import StoredSchema
from rosenblatt.model.serialization.terms import StoredKernel, StoredTerms


class StoredPipeline(StoredStruct, frozen=True, kw_only=True):
    """These keys share one level of the document with those of `StoredTerms`."""

    schema: StoredSchema
    inputs: tuple[StoredInput, ...]  # First one for each entry of `bins`, and then one for each of `words`.
    kernel: StoredKernel | None
    estimated: bool


def serialize_pipeline(predictor: Predictor) -> ModelDocument:
    stored = StoredPipeline(
        schema=StoredSchema.from_schema(predictor.schema),
        inputs=tuple(map(serialize_input, predictor.encoder.all_features)),
        kernel=None if predictor.kernel is None else StoredKernel.from_kernel(predictor.kernel),
        estimated=predictor.has_estimated_counts,
    )
    return stored.to_document() | StoredTerms.from_terms(predictor.additive_model).to_document()


def deserialize_pipeline(document: ModelDocument) -> Predictor:
    stored = StoredPipeline.from_document(document)
    terms = StoredTerms.from_document(document).to_terms()
    features: tuple[Any, ...] = tuple(feature.to_input() for feature in stored.inputs)
    binned_count = len(terms.bins)
    return Predictor(
        schema=stored.schema.to_schema(),
        encoder=FeatureEncoder(features=features[:binned_count], sparse_features=features[binned_count:]),
        additive_model=terms,
        kernel=None if stored.kernel is None else stored.kernel.to_kernel(),
        has_estimated_counts=stored.estimated,
    )
