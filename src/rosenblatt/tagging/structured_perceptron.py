"""The averaged structured perceptron (Collins, 2002), with Viterbi decoding. For each sentence:

    predicted tags = the highest-scoring tag sequence
    for each token whose predicted tag differs from its gold tag:
        weights[the token's features, gold tag] += 1
        weights[the token's features, predicted tag] -= 1

Transition weights are updated in the same way. In training, decoding is cost-augmented (a margin is
added to the score of each incorrect tag), and dropout removes a random fraction of the features.

Tag IDs start at 1, and tag 0 is the sentence boundary. Feature ID 0 means that the feature is absent.
"""

from typing import Any, NamedTuple

import numpy as np

from rosenblatt.core.arrays import Integers, Reals
from rosenblatt.perceptron.jit import simd
from rosenblatt.perceptron.jit.compiler import compile_inline, compile_without_refcounts
from rosenblatt.perceptron.jit.simd import Pointer
from rosenblatt.tagging.feature_extraction import EncodedFeatures

LANE_COUNT = simd.VECTOR_BYTES // 4  # A block is one SIMD vector: a feature's weights for this many tags.
BEAM_WIDTH = 64  # The maximum number of tags expanded per token. Decoding is exact up to this many tags.
TRANSITION_STEP = 2  # Larger than 1, because one transition weight competes with dozens of feature weights.

# Indices into `TaggerWeights.counters`.
BLOCK_COUNTER = 0
STEP_COUNTER = 1


class TaggerWeights(NamedTuple):
    """Block-sparse weights. A block is allocated on its first update. Until then its index is 0, a block of zeros.

    In the average, the weights of step t count in proportion to t², which discounts the inaccurate early steps.
    The average is values - step_weighted_sums / n_steps³, where an update at step t adds t³ * update to the sums.
    """

    block_indices: Integers  # Indexed by [feature ID, tag // LANE_COUNT].
    values: Reals  # Indexed by [block index, tag % LANE_COUNT].
    transitions: Reals  # Indexed by [tag, next tag]. A forbidden transition is -inf.
    step_weighted_sums: Reals
    step_weighted_transition_sums: Reals
    counters: Integers  # The number of allocated blocks, and of training steps.


class ViterbiLattice(NamedTuple):
    """Work buffers, sized for the longest sentence."""

    scores: Reals  # (max_length, padded tag count)
    beams: Integers  # (max_length, BEAM_WIDTH + 1): the beam's size, then its tags
    feature_ids: Integers  # (max_length, n_templates), after dropout
    path: Integers  # (max_length,): the decoded tags


@compile_without_refcounts
def train_sentences(
    weights: TaggerWeights,
    feature_ids: Integers,
    sentence_offsets: Integers,
    gold_tags: Integers,
    sentence_order: Integers,
    margins: Reals,
    dropout: float,
    seed: int,
    lattice: ViterbiLattice,
) -> int:
    """Train on the sentences of `sentence_order` until block capacity runs out, and return how many were processed.

    `feature_ids` has shape (n_tokens, n_templates). `margins` is indexed by [gold tag, candidate tag].
    """
    counters = weights.counters
    active_features = lattice.feature_ids
    template_count = active_features.shape[1]
    for processed_count, sentence_index in enumerate(sentence_order):
        sentence_start = sentence_offsets[sentence_index]
        sentence_length = sentence_offsets[sentence_index + 1] - sentence_start
        if counters[BLOCK_COUNTER] + 2 * sentence_length * template_count > len(weights.values):
            return processed_count
        _apply_dropout(
            feature_ids, sentence_start, sentence_length, dropout, seed + counters[STEP_COUNTER], active_features
        )
        _prefetch_weights(weights, _get_row_pointer(active_features, 0), sentence_length * template_count)
        for position in range(sentence_length):
            scores = _get_row_pointer(lattice.scores, position)
            token_features = _get_row_pointer(active_features, position)
            _compute_emission_scores(weights, token_features, template_count, 1 / (1 - dropout), scores)
            _add_to_scores(_get_row_pointer(margins, gold_tags[sentence_start + position]), margins.shape[1], scores)
        _run_viterbi(weights.transitions, len(margins), sentence_length, lattice)

        step_weight = np.float32(counters[STEP_COUNTER]) ** 3
        previous_gold_tag = previous_predicted_tag = 0
        for position in range(sentence_length + 1):
            gold_tag = gold_tags[sentence_start + position] if position < sentence_length else 0
            predicted_tag = lattice.path[position] if position < sentence_length else 0
            if predicted_tag != gold_tag:
                _update_emissions(weights, active_features, position, gold_tag, +1, step_weight)
                _update_emissions(weights, active_features, position, predicted_tag, -1, step_weight)
            if predicted_tag != gold_tag or previous_predicted_tag != previous_gold_tag:
                _update_transition(weights, previous_gold_tag, gold_tag, +TRANSITION_STEP, step_weight)
                _update_transition(weights, previous_predicted_tag, predicted_tag, -TRANSITION_STEP, step_weight)
            previous_gold_tag, previous_predicted_tag = gold_tag, predicted_tag
        counters[STEP_COUNTER] += 1
    return len(sentence_order)


@compile_without_refcounts
def decode_sentences(
    weights: TaggerWeights,
    features: EncodedFeatures,
    state_count: int,
    word_scores: Reals,
    lattice: ViterbiLattice,
    predicted_tags: Integers,
) -> None:
    """Write each sentence's highest-scoring tags to `predicted_tags`. `state_count` is the tag count plus 1.

    `word_scores` is a buffer that caches the unigram scores of each (distinct word, window position).
    """
    padded_state_count = lattice.scores.shape[1]
    window_size = len(features.template_ranges)
    unigram_count = features.word_feature_ids.shape[1]
    pair_count = features.pair_feature_ids.shape[1]
    for word_id in range(len(features.word_feature_ids)):
        for window_index in range(window_size):
            template_start = features.template_ranges[window_index, 0]
            template_end = features.template_ranges[window_index, 1]
            word_features = simd.get_pointer(features.word_feature_ids, word_id * unigram_count + template_start)
            cached_scores = _get_row_pointer(word_scores, word_id * window_size + window_index)
            _compute_emission_scores(weights, word_features, template_end - template_start, 1.0, cached_scores)

    for sentence_index in range(len(features.sentence_offsets) - 1):
        start, end = features.sentence_offsets[sentence_index], features.sentence_offsets[sentence_index + 1]
        _prefetch_weights(weights, _get_row_pointer(features.pair_feature_ids, start), (end - start) * pair_count)
        for token_index in range(start, end):
            scores = _get_row_pointer(lattice.scores, token_index - start)
            pair_features = _get_row_pointer(features.pair_feature_ids, token_index)
            _compute_emission_scores(weights, pair_features, pair_count, 1.0, scores)
            for window_index in range(window_size):
                cache_row_index = features.window_word_ids[window_index, token_index] * window_size + window_index
                _add_to_scores(_get_row_pointer(word_scores, cache_row_index), padded_state_count, scores)
        _run_viterbi(weights.transitions, state_count, end - start, lattice)
        for token_index in range(start, end):
            predicted_tags[token_index] = lattice.path[token_index - start]


@compile_inline
def _update_emissions(
    weights: TaggerWeights, feature_ids: Integers, position: int, tag: int, delta: int, step_weight: Any
) -> None:
    """Add `delta` to the weight for `tag` of each feature in `feature_ids[position]`, allocating blocks as needed."""
    tag_group_index, lane_index = tag // LANE_COUNT, tag % LANE_COUNT
    for template_index in range(feature_ids.shape[1]):
        feature_id = feature_ids[position, template_index]
        if feature_id:
            if not weights.block_indices[feature_id, tag_group_index]:
                weights.block_indices[feature_id, tag_group_index] = weights.counters[BLOCK_COUNTER]
                weights.counters[BLOCK_COUNTER] += 1
            block_index = weights.block_indices[feature_id, tag_group_index]
            weights.values[block_index, lane_index] += delta
            weights.step_weighted_sums[block_index, lane_index] += delta * step_weight


@compile_inline
def _update_transition(weights: TaggerWeights, tag: int, next_tag: int, delta: int, step_weight: Any) -> None:
    weights.transitions[tag, next_tag] += delta
    weights.step_weighted_transition_sums[tag, next_tag] += delta * step_weight


@compile_inline
def _apply_dropout(
    feature_ids: Integers, start: int, length: int, dropout: float, seed: int, active_features: Integers
) -> None:
    """Copy `length` rows of `feature_ids` from `start` to `active_features`, zeroing IDs with probability `dropout`."""
    source_ids = _get_row_pointer(feature_ids, start)
    destination_ids = _get_row_pointer(active_features, 0)
    threshold = np.uint32(dropout * 2**32)
    seed_offset = np.uint32(seed * 0x2545F491)
    for i in range(length * active_features.shape[1]):
        # A hash of the index vectorizes, unlike a sequential random number generator.
        hash_bits = np.uint32(np.uint32(seed_offset + i) * np.uint32(0x9E3779B1))
        hash_bits = np.uint32(np.uint32(hash_bits ^ (hash_bits >> np.uint32(15))) * np.uint32(0x85EBCA6B))
        destination_ids[i] = source_ids[i] * (hash_bits >= threshold)


@compile_inline
def _prefetch_weights(weights: TaggerWeights, feature_ids: Pointer, feature_count: int) -> None:
    """Prefetch the first block of each of `feature_ids`, since memory latency dominates the running time."""
    weight_blocks = _get_row_pointer(weights.values, 0)
    block_indices = _get_row_pointer(weights.block_indices, 0)
    tag_group_count = weights.block_indices.shape[1]
    for i in range(feature_count):
        simd.prefetch_address(weight_blocks, block_indices[feature_ids[i] * tag_group_count] * LANE_COUNT)


@compile_inline
def _compute_emission_scores(
    weights: TaggerWeights, feature_ids: Pointer, feature_count: int, scale: float, scores: Pointer
) -> None:
    """Set `scores[tag]` to `scale` times the sum of the weights of `feature_ids` for that tag."""
    weight_blocks = _get_row_pointer(weights.values, 0)
    block_indices = _get_row_pointer(weights.block_indices, 0)
    tag_group_count = weights.block_indices.shape[1]
    for tag_group in range(tag_group_count):
        weight_sums = simd.broadcast_scalar(0, weight_blocks)
        for i in range(feature_count):
            block_index = block_indices[feature_ids[i] * tag_group_count + tag_group]
            weight_sums = simd.add_vectors(weight_sums, simd.load_vector(weight_blocks, block_index * LANE_COUNT))
        scaled_sums = simd.multiply_vectors(weight_sums, simd.broadcast_scalar(scale, weight_blocks))
        simd.store_vector(scores, tag_group * LANE_COUNT, scaled_sums)


@compile_inline
def _run_viterbi(transitions: Reals, state_count: int, length: int, lattice: ViterbiLattice) -> None:
    """Decode the emission scores in `lattice.scores` into `lattice.path`."""
    _compute_path_scores(transitions, state_count, length, lattice)
    _backtrack_path(transitions, length, lattice)


@compile_inline
def _compute_path_scores(transitions: Reals, state_count: int, length: int, lattice: ViterbiLattice) -> None:
    """Replace each emission score in `lattice.scores` with the score of the best path that ends in that tag."""
    flat_transitions = _get_row_pointer(transitions, 0)
    row_stride = transitions.shape[1]
    for position in range(length):
        scores = _get_row_pointer(lattice.scores, position)
        if position == 0:
            _add_to_scores(flat_transitions, row_stride, scores)
        else:
            previous_scores = _get_row_pointer(lattice.scores, position - 1)
            beam = _get_row_pointer(lattice.beams, position - 1)
            for offset in range(0, row_stride, LANE_COUNT):
                max_scores = simd.broadcast_scalar(-np.inf, flat_transitions)
                for beam_index in range(1, beam[0] + 1):
                    previous_tag = beam[beam_index]
                    transition_scores = simd.load_vector(flat_transitions, previous_tag * row_stride + offset)
                    previous_score = simd.broadcast_scalar(previous_scores[previous_tag], flat_transitions)
                    max_scores = simd.select_maximum(max_scores, simd.add_vectors(transition_scores, previous_score))
                simd.store_vector(scores, offset, simd.add_vectors(max_scores, simd.load_vector(scores, offset)))
        if position == length - 1:
            for tag in range(1, state_count):
                scores[tag] += flat_transitions[tag * row_stride]
        if state_count - 1 > BEAM_WIDTH:
            _prune_beam(scores, state_count, _get_row_pointer(lattice.beams, position))


@compile_inline
def _backtrack_path(transitions: Reals, length: int, lattice: ViterbiLattice) -> None:
    """Write the best path to `lattice.path`, recomputing each backpointer from the path scores."""
    flat_transitions = _get_row_pointer(transitions, 0)
    row_stride = transitions.shape[1]
    next_tag = 0
    for position in range(length - 1, -1, -1):
        scores = _get_row_pointer(lattice.scores, position)
        beam = _get_row_pointer(lattice.beams, position)
        best_tag = 1
        best_score = np.float32(-np.inf)
        for beam_index in range(1, beam[0] + 1):
            tag = beam[beam_index]
            score = scores[tag] + flat_transitions[tag * row_stride + next_tag] if next_tag else scores[tag]
            best_tag = tag if score > best_score else best_tag
            best_score = max(best_score, score)
        lattice.path[position] = best_tag
        next_tag = best_tag


@compile_inline
def _prune_beam(scores: Pointer, state_count: int, beam: Pointer) -> None:
    """Fill `beam` with at most `BEAM_WIDTH` tags whose `scores` are within a threshold of the best score.

    The threshold is reduced until at most `BEAM_WIDTH` tags qualify, or until it is <= 1.
    """
    best_score = scores[1]
    for tag in range(2, state_count):
        best_score = max(best_score, scores[tag])
    threshold = np.float32(256)
    while threshold > 1:
        candidate_count = 0
        for tag in range(1, state_count):
            candidate_count += scores[tag] >= best_score - threshold
        if candidate_count <= BEAM_WIDTH:
            break
        threshold *= np.float32(0.7)
    beam_size = 0
    for tag in range(1, state_count):
        if scores[tag] >= best_score - threshold and beam_size < BEAM_WIDTH:
            beam_size += 1
            beam[beam_size] = tag
    beam[0] = beam_size


@compile_inline
def _get_row_pointer(array: Any, row_index: int) -> Pointer:
    return simd.get_pointer(array, row_index * array.shape[1])


@compile_inline
def _add_to_scores(addends: Pointer, length: int, scores: Pointer) -> None:
    for offset in range(0, length, LANE_COUNT):
        updated_scores = simd.add_vectors(simd.load_vector(addends, offset), simd.load_vector(scores, offset))
        simd.store_vector(scores, offset, updated_scores)
