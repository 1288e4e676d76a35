"""The pickled state of a tagger's trainer, from which `partial_fit` resumes exactly."""

import copy

from rosenblatt.core.pickling import State
from rosenblatt.tagging.feature_table import FeatureHashTable
from rosenblatt.tagging.structured_perceptron import TaggerWeights
from rosenblatt.tagging.tagger_model import TaggerModel
from rosenblatt.tagging.trainer import TaggerTrainer


def serialize_trainer(trainer: TaggerTrainer) -> State:
    feature_table = trainer.feature_table
    weights = trainer.weights
    return {
        "templates": trainer.templates,
        "tags": trainer.tags,
        "observed_transitions": trainer.observed_transitions,
        "feature_keys": trainer.feature_keys,
        "feature_templates": trainer.feature_templates,
        "feature_names": trainer.feature_names,
        # A candidate is a key that has occurred, whether or not it has become a feature. Index 0 is reserved.
        "candidate_keys": feature_table.keys[1 : feature_table.key_count],
        "candidate_counts": trainer.key_statistics[: feature_table.key_count],
        "sentence_fingerprints": trainer.sentence_hashes,
        "sentence_count": trainer.sentence_count,
        "random_state": trainer.rng.bit_generator.state,
        "weights": {
            "block_indices": weights.block_indices,
            "emissions": weights.values,
            "transitions": weights.transitions,
            "emission_sums": weights.step_weighted_sums,
            "transition_sums": weights.step_weighted_transition_sums,
            "counters": weights.counters,
        },
    }


def deserialize_trainer(state: State) -> TaggerTrainer:
    state = copy.deepcopy(state)  # joblib may supply read-only memory maps, and compiled code writes to the arrays.
    weights = state["weights"]
    trainer = TaggerTrainer(TaggerModel(templates=state["templates"]), seed=0)
    trainer.tags = state["tags"]
    trainer.observed_transitions = state["observed_transitions"]
    trainer.feature_keys = state["feature_keys"]
    trainer.feature_templates = state["feature_templates"]
    trainer.feature_names = state["feature_names"]
    trainer.feature_table = FeatureHashTable(state["candidate_keys"])
    trainer.key_statistics = state["candidate_counts"]
    trainer.sentence_hashes = state["sentence_fingerprints"]
    trainer.sentence_count = state["sentence_count"]
    trainer.rng.bit_generator.state = state["random_state"]
    trainer.weights = TaggerWeights(
        block_indices=weights["block_indices"],
        values=weights["emissions"],
        transitions=weights["transitions"],
        step_weighted_sums=weights["emission_sums"],
        step_weighted_transition_sums=weights["transition_sums"],
        counters=weights["counters"],
    )
    return trainer
