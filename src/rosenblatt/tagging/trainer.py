"""A tagger's training state: it assigns IDs to tags and features, and allocates their weights."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from rosenblatt.core.arrays import Integers, Reals
from rosenblatt.errors import DataError
from rosenblatt.perceptron.jit.compiler import compile_without_refcounts
from rosenblatt.tagging.decoder import ViterbiDecoder, pad_matrix
from rosenblatt.tagging.feature_extraction import TokenFeatureExtractor
from rosenblatt.tagging.sentences import MAX_TAGS, EncodedSentences, Tag
from rosenblatt.tagging.spans import is_span_scheme
from rosenblatt.tagging.structured_perceptron import BLOCK_COUNTER, LANE_COUNT, STEP_COUNTER, train_sentences
from rosenblatt.tagging.tagger_model import TaggerModel
from rosenblatt.tagging.templates import find_word_template_index

# Most tokens are tagged "O", so equal margins would give a low span recall.
_OUTSIDE_MARGIN_FACTOR = 3
_SENTENCES_PER_PROGRESS_UPDATE = 1000

# The columns of `TaggerTrainer.key_statistics`.
_FEATURE_ID = 0  # 0 until the key becomes a feature.
_SENTENCE_COUNT = 1  # The number of distinct sentences that contain the key.
_LAST_SENTENCE_ID = 2  # The most recent of those sentences.
_STATISTIC_COUNT = 3


class TaggerTrainer(ViterbiDecoder):
    """Continues training from `model`. A key becomes a feature once it occurs in `min_rows` distinct sentences."""

    def __init__(self, model: TaggerModel, seed: int | None) -> None:
        super().__init__(model)
        self.rng = np.random.default_rng(seed)
        self.feature_keys = model.feature_keys
        self.feature_templates = model.feature_templates
        self.feature_names = model.feature_names
        self.key_statistics = np.zeros((self.feature_table.key_count, _STATISTIC_COUNT), np.int32)
        self.key_statistics[:, _FEATURE_ID] = np.arange(self.feature_table.key_count)
        self.sentence_hashes: set[int] = set()
        self.sentence_count = 0  # Distinct sentences only.
        self.rare_word_fraction = 0.0  # The fraction of the last batch's tokens whose word is not a feature.

    def train(
        self,
        sentences: EncodedSentences,
        tags: list[Tag],
        *,
        min_rows: int,
        epoch_count: int,
        margin: float,
        dropout: float,
        progress: Callable[[int, int], None] | None,
    ) -> None:
        """Train for `epoch_count` shuffled epochs on non-empty `sentences`. `tags` has one item per token."""
        sentence_offsets = sentences.sentence_offsets
        sentence_count = len(sentence_offsets) - 1
        gold_tags = self._register_tags(tags, sentence_offsets)
        feature_ids = self._register_features(sentences, min_rows)
        margins = self._build_margins(margin)
        lattice = self._allocate_lattice(sentence_offsets)
        dropout_seed = int(self.rng.integers(2**31))
        for epoch_index in range(epoch_count):
            pending_indices = self.rng.permutation(sentence_count)
            while len(pending_indices):
                self._reserve_capacity(new_block_count=2 * lattice.feature_ids.size)
                processed_count = train_sentences(
                    self.weights,
                    feature_ids,
                    sentence_offsets,
                    gold_tags,
                    pending_indices[:_SENTENCES_PER_PROGRESS_UPDATE],
                    margins,
                    float(dropout),
                    dropout_seed,
                    lattice,
                )
                pending_indices = pending_indices[processed_count:]
                if progress:
                    progress((epoch_index + 1) * sentence_count - len(pending_indices), epoch_count * sentence_count)

    def build_averaged_model(self) -> TaggerModel:
        """Return a model with the nonzero averaged weights. `TaggerWeights` gives the formula."""
        weights = self.weights
        block_count = weights.counters[BLOCK_COUNTER]
        total_step_weight = np.float32(weights.counters[STEP_COUNTER]) ** 3
        averaged_weights = weights.step_weighted_sums[:block_count].ravel() / -total_step_weight
        averaged_weights += weights.values[:block_count].ravel()
        transitions = weights.transitions - weights.step_weighted_transition_sums / total_step_weight

        # Invert `block_indices`, to recover each block's feature and tag group.
        allocated_indices = np.flatnonzero(weights.block_indices)
        flat_index_by_block = np.zeros(block_count, np.int64)
        flat_index_by_block[weights.block_indices.ravel()[allocated_indices]] = allocated_indices
        nonzero_indices = np.flatnonzero(averaged_weights != 0)
        flat_indices = flat_index_by_block[nonzero_indices // LANE_COUNT]
        feature_ids, tag_group_indices = np.divmod(flat_indices, weights.block_indices.shape[1])
        return TaggerModel(
            templates=self.templates,
            tags=tuple(self.tags),
            transitions=np.nan_to_num(transitions[:, : len(self.tags) + 1], neginf=0),
            observed_transitions=self.observed_transitions,
            feature_keys=self.feature_keys,
            feature_templates=self.feature_templates,
            feature_names=self.feature_names,
            weight_feature_ids=feature_ids.astype(np.int32),
            weight_tag_ids=(tag_group_indices * LANE_COUNT + nonzero_indices % LANE_COUNT).astype(np.int32),
            weights=averaged_weights[nonzero_indices],
        )

    def _register_tags(self, tags: list[Tag], sentence_offsets: Integers) -> Integers:
        """Record new tags and transitions, and return the ID of each of `tags`.

        New tags get IDs by descending frequency, so that the frequent tags share a block.
        """
        batch_tags = [str(tag) if isinstance(tag, str) else int(tag) for tag, _ in Counter(tags).most_common()]
        all_tags = list(dict.fromkeys(self.tags + batch_tags))
        if len(set(map(type, all_tags))) > 1:
            raise DataError("Tags must be all strings or all integers, of the same type as in earlier training.")
        if len(all_tags) > MAX_TAGS:
            raise DataError(
                f"There are {len(all_tags):,} distinct tags, and the limit is {MAX_TAGS:,}. Check "
                "that they are tags, and not words."
            )
        ids_by_tag = {tag: tag_id for tag_id, tag in enumerate(all_tags, 1)}
        tag_ids = np.fromiter(map(ids_by_tag.__getitem__, tags), np.int32, len(tags))

        ids_with_boundaries = np.insert(tag_ids, sentence_offsets, 0)
        is_observed = np.zeros((len(all_tags) + 1, len(all_tags) + 1), bool)
        is_observed[ids_with_boundaries[:-1], ids_with_boundaries[1:]] = True
        is_observed[self.observed_transitions[:, 0], self.observed_transitions[:, 1]] = True
        self.tags = all_tags
        self.observed_transitions = np.argwhere(is_observed).astype(np.int32)
        self.weights = self.weights._replace(transitions=self._constrain_transitions(self.weights.transitions))
        return tag_ids

    def _register_features(self, sentences: EncodedSentences, min_rows: int) -> Integers:
        """Record new features, and return the feature IDs of `sentences`, of shape (n_tokens, n_templates).

        The ID is 0 for a key that has occurred in fewer than `min_rows` distinct sentences.
        """
        extractor = TokenFeatureExtractor(sentences, self.templates)
        key_ids = extractor.encode(self.feature_table.insert).to_token_matrix()
        self.key_statistics = pad_matrix(self.key_statistics, len(self.feature_table.keys), _STATISTIC_COUNT)
        sentence_ids = self._assign_sentence_ids(extractor.hash_sentences())

        promoted_indices = np.empty(min(key_ids.size, self.feature_table.key_count), np.int64)
        promoted_count = _select_frequent_keys(
            key_ids,
            sentences.sentence_offsets,
            sentence_ids,
            self.key_statistics,
            int(min_rows),
            len(self.feature_keys),
            promoted_indices,
        )
        token_indices, template_indices = np.divmod(promoted_indices[:promoted_count], key_ids.shape[1])
        new_keys = self.feature_table.keys[key_ids[token_indices, template_indices]]
        self.feature_keys = np.append(self.feature_keys, new_keys)
        self.feature_templates = np.append(self.feature_templates, template_indices.astype(np.int32))
        self.feature_names += extractor.format_feature_names(token_indices, template_indices)

        feature_ids = key_ids  # Converted in place, as this is the largest array in training.
        _convert_to_feature_ids(feature_ids.ravel(), self.key_statistics)
        self.rare_word_fraction = np.mean(feature_ids[:, find_word_template_index(self.templates)] == 0)
        return feature_ids

    def _assign_sentence_ids(self, sentence_hashes: list[int]) -> Integers:
        """Return consecutive IDs for new sentences, and 0 for duplicates of a sentence in this or an earlier batch."""
        sentence_ids = np.zeros(len(sentence_hashes), np.int64)
        for sentence_index, sentence_hash in enumerate(sentence_hashes):
            if sentence_hash not in self.sentence_hashes:
                self.sentence_hashes.add(sentence_hash)
                self.sentence_count += 1
                sentence_ids[sentence_index] = self.sentence_count
        return sentence_ids

    def _reserve_capacity(self, new_block_count: int) -> None:
        """Grow the weight arrays to fit every tag and feature, and `new_block_count` more blocks."""
        weights = self.weights
        state_count, padded_state_count = weights.transitions.shape
        block_capacity = _grow_capacity(len(weights.values), weights.counters[BLOCK_COUNTER] + new_block_count)
        feature_capacity = _grow_capacity(len(weights.block_indices), len(self.feature_keys) + 1)
        transition_sums = pad_matrix(weights.step_weighted_transition_sums, state_count, padded_state_count)
        self.weights = weights._replace(
            block_indices=pad_matrix(weights.block_indices, feature_capacity, padded_state_count // LANE_COUNT),
            values=pad_matrix(weights.values, block_capacity, LANE_COUNT),
            step_weighted_sums=pad_matrix(weights.step_weighted_sums, block_capacity, LANE_COUNT),
            step_weighted_transition_sums=transition_sums,
        )

    def _build_margins(self, margin: float) -> Reals:
        """Return the cost that training adds to each score, indexed by [gold tag, candidate tag]."""
        margins = np.full(self.weights.transitions.shape, margin, np.float32)
        if "O" in self.tags and is_span_scheme(self.tags):
            margins[:, self.tags.index("O") + 1] *= _OUTSIDE_MARGIN_FACTOR
        np.fill_diagonal(margins, 0)
        return margins


def _grow_capacity(capacity: int, required_capacity: int) -> int:
    return capacity if capacity >= required_capacity else max(required_capacity, 2 * capacity)


@compile_without_refcounts
def _select_frequent_keys(
    key_ids: Integers,
    sentence_offsets: Integers,
    sentence_ids: Integers,
    key_statistics: Integers,
    min_rows: int,
    feature_count: int,
    promoted_indices: Integers,
) -> int:
    """Update `key_statistics`, and assign a feature ID after `feature_count` to each key that reaches `min_rows`.

    Write the flat index in `key_ids` of each such key to `promoted_indices`, and return their number.
    """
    promoted_count = 0
    for sentence_index, sentence_id in enumerate(sentence_ids):
        for token_index in range(sentence_offsets[sentence_index], sentence_offsets[sentence_index + 1]):
            for template_index in range(key_ids.shape[1]):
                key_id = key_ids[token_index, template_index]
                if key_statistics[key_id, _FEATURE_ID]:
                    continue
                if sentence_id and key_statistics[key_id, _LAST_SENTENCE_ID] != sentence_id:
                    key_statistics[key_id, _SENTENCE_COUNT] += 1
                    key_statistics[key_id, _LAST_SENTENCE_ID] = sentence_id
                if max(key_statistics[key_id, _SENTENCE_COUNT], 1) >= min_rows:
                    promoted_indices[promoted_count] = token_index * key_ids.shape[1] + template_index
                    promoted_count += 1
                    key_statistics[key_id, _FEATURE_ID] = feature_count + promoted_count
    return promoted_count


@compile_without_refcounts
def _convert_to_feature_ids(key_ids: Integers, key_statistics: Integers) -> None:
    for i, key_id in enumerate(key_ids):
        key_ids[i] = key_statistics[key_id, _FEATURE_ID]
