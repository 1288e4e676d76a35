"""Convert a tagger's model to the memory layout of the compiled kernels, and decode sentences with it."""

from typing import Any

import numpy as np

from rosenblatt.core.arrays import Integers, Reals
from rosenblatt.perceptron.jit.weights import allocate_aligned_zeros
from rosenblatt.tagging.feature_extraction import TokenFeatureExtractor
from rosenblatt.tagging.feature_table import FeatureHashTable
from rosenblatt.tagging.sentences import EncodedSentences
from rosenblatt.tagging.spans import mask_forbidden_transitions
from rosenblatt.tagging.structured_perceptron import (
    BEAM_WIDTH,
    LANE_COUNT,
    TaggerWeights,
    ViterbiLattice,
    decode_sentences,
)
from rosenblatt.tagging.tagger_model import TaggerModel


class ViterbiDecoder:
    """Predicts tag IDs from a model's weights, which it stores in block-sparse form."""

    def __init__(self, model: TaggerModel) -> None:
        self.templates = model.templates
        self.tags = list(model.tags)
        self.observed_transitions = model.observed_transitions
        self.column_count = model.column_count
        self.feature_table = FeatureHashTable(model.feature_keys)
        self.weights = self._pack_weights(model)

    def decode(self, sentences: EncodedSentences) -> Integers:
        """Return the predicted tag IDs, of shape (n_tokens,)."""
        token_count = len(sentences.token_ids)
        if not token_count:
            return np.zeros(0, np.int32)
        features = TokenFeatureExtractor(sentences, self.templates).encode(self.feature_table.lookup)
        lattice = self._allocate_lattice(features.sentence_offsets)
        cache_row_count = len(features.word_feature_ids) * len(features.template_ranges)
        word_scores = _allocate_matrix(cache_row_count, lattice.scores.shape[1])
        predicted_tags = np.empty(token_count, np.int32)
        decode_sentences(self.weights, features, len(self.tags) + 1, word_scores, lattice, predicted_tags)
        return predicted_tags

    def mask_known_words(self, words: EncodedSentences) -> list[bool]:
        """Return, for each of `words`, whether the model has a feature for its lowercase form."""
        word_keys = TokenFeatureExtractor(words, self.templates).compute_word_keys()
        return list(map(bool, self.feature_table.lookup(word_keys).tolist()))

    def _pack_weights(self, model: TaggerModel) -> TaggerWeights:
        """Convert the coordinate-format weights of `model` to blocks of `LANE_COUNT` tags."""
        tag_group_count = len(self.tags) // LANE_COUNT + 1
        flat_indices = model.weight_feature_ids.astype(np.int64) * tag_group_count + model.weight_tag_ids // LANE_COUNT
        block_indices = np.zeros(self.feature_table.key_count * tag_group_count, np.int32)
        block_indices[flat_indices] = 1
        allocated_indices = np.flatnonzero(block_indices)
        block_indices[allocated_indices] = np.arange(1, len(allocated_indices) + 1)
        weight_blocks = _allocate_matrix(len(allocated_indices) + 1, LANE_COUNT)
        weight_blocks[block_indices[flat_indices], model.weight_tag_ids % LANE_COUNT] = model.weights
        transitions = self._constrain_transitions(model.transitions)
        return TaggerWeights(
            block_indices=block_indices.reshape(-1, tag_group_count),
            values=weight_blocks,
            transitions=transitions,
            step_weighted_sums=np.zeros(weight_blocks.shape, np.float32),
            step_weighted_transition_sums=np.zeros_like(transitions),
            counters=np.array([len(weight_blocks), 0]),
        )

    def _constrain_transitions(self, transitions: Reals) -> Reals:
        """Return `transitions` padded to cover all tags, with -inf where the span scheme forbids a transition."""
        state_count = len(self.tags) + 1
        padded_state_count = state_count + -state_count % LANE_COUNT
        constrained_transitions: Reals = pad_matrix(
            np.nan_to_num(transitions, neginf=0), state_count, padded_state_count
        )
        constrained_transitions[:, :state_count][
            mask_forbidden_transitions(self.tags, self.observed_transitions)
        ] = -np.inf
        return constrained_transitions

    def _allocate_lattice(self, sentence_offsets: Integers) -> ViterbiLattice:
        max_length = int(np.diff(sentence_offsets).max())
        beams = np.tile(np.arange(BEAM_WIDTH + 1, dtype=np.int32), (max_length, 1))
        beams[:, 0] = min(len(self.tags), BEAM_WIDTH)
        return ViterbiLattice(
            scores=_allocate_matrix(max_length, self.weights.transitions.shape[1]),
            beams=beams,
            feature_ids=np.empty((max_length, len(self.templates)), np.int32),
            path=np.empty(max_length, np.int32),
        )


def pad_matrix(matrix: Any, row_count: int, column_count: int) -> Any:
    """Return `matrix` zero-padded to shape (row_count, column_count), or `matrix` itself if it has that shape."""
    if matrix.shape == (row_count, column_count):
        return matrix
    padded_matrix = _allocate_matrix(row_count, column_count, matrix.dtype)
    padded_matrix[: len(matrix), : matrix.shape[1]] = matrix
    return padded_matrix


def _allocate_matrix(row_count: int, column_count: int, dtype: Any = np.float32) -> Any:
    return allocate_aligned_zeros((row_count, column_count), dtype, fortran=False)
