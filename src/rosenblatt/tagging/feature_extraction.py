"""Extract feature IDs from sentences, computing the properties of each distinct word once.

A feature's key is a 64-bit hash of its template index and property values. Model files store the
keys, so neither the hash functions nor the definition of a property may change.
"""

import unicodedata
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rosenblatt.core.arrays import Integers
from rosenblatt.perceptron.jit.compiler import compile_cached, compile_inline
from rosenblatt.tagging.sentences import EncodedSentences
from rosenblatt.tagging.templates import WINDOW_RADIUS, WORD_PROPERTIES, find_word_template_index

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # Odd, so multiplication modulo 2**64 is a bijection.
_QUOTE_TRANSLATION = str.maketrans("‘’“”", "''\"\"")
_SPACE = ord(" ")
_HYPHEN = ord("-")
_UNDERSCORE = ord("_")

_SURFACE_FORM = WORD_PROPERTIES.index("spelling")
_LOWERCASE_WORD = WORD_PROPERTIES.index("word")
_SHORT_SHAPE = WORD_PROPERTIES.index("shape")
_FULL_SHAPE = WORD_PROPERTIES.index("full shape")
_FIRST_SEGMENT = WORD_PROPERTIES.index("first part")
_LAST_SEGMENT = WORD_PROPERTIES.index("last part")
_FIRST_PREFIX = WORD_PROPERTIES.index("prefix 1")
_FIRST_SUFFIX = WORD_PROPERTIES.index("suffix 1")
_MAX_AFFIX_LENGTH = 5


class EncodedFeatures(NamedTuple):
    """The feature IDs of a batch. Unigram features are stored once per distinct word.

    A window position is an (offset, column) pair that a unigram template reads.
    """

    word_feature_ids: Integers  # (n_distinct_words, n_unigram_templates)
    template_ranges: Integers  # (n_window_positions, 2): the start and end of each position's templates
    window_word_ids: Integers  # (n_window_positions, n_tokens)
    pair_feature_ids: Integers  # (n_tokens, n_pair_templates)
    sentence_offsets: Integers  # (n_sentences + 1,)

    def to_token_matrix(self) -> Integers:
        """Return every token's feature IDs, of shape (n_tokens, n_templates)."""
        unigram_blocks = [
            self.word_feature_ids[:, start:end].take(word_ids, axis=0)
            for word_ids, (start, end) in zip(self.window_word_ids, self.template_ranges, strict=True)
        ]
        return np.hstack([*unigram_blocks, self.pair_feature_ids])


class TokenFeatureExtractor:
    """Applies `templates` to a batch of sentences. Unigram templates must precede pair templates."""

    def __init__(self, sentences: EncodedSentences, templates: Integers) -> None:
        self._templates = templates
        self._sentence_offsets = sentences.sentence_offsets

        words = sentences.vocabulary
        if not unicodedata.is_normalized("NFC", "".join(words)):
            words = [unicodedata.normalize("NFC", word) for word in words]
        code_points = np.frombuffer("".join(words).encode("utf-32-le", "surrogatepass"), np.uint32)
        word_lengths = np.fromiter(map(len, words), np.int64, len(words))
        self._property_buffer, self._property_spans = _compute_properties(
            code_points, word_lengths, _build_character_table(code_points), len(WORD_PROPERTIES)
        )
        self._property_hashes = _hash_spans(self._property_buffer, self._property_spans, int(word_lengths.max()))

        # Each sentence is padded on both sides with word 0, the empty string.
        sentence_lengths = np.diff(sentences.sentence_offsets)
        token_count, column_count = sentences.token_ids.shape
        padding_before = WINDOW_RADIUS * np.arange(1, len(sentence_lengths) + 1).repeat(sentence_lengths)
        padded_length = token_count + WINDOW_RADIUS * (len(sentence_lengths) + 1)
        self._token_positions = np.arange(token_count) + padding_before
        self._padded_word_ids = np.zeros((column_count, padded_length), np.int32)
        self._padded_word_ids[:, self._token_positions] = sentences.token_ids.T

    def encode(self, map_keys_to_ids: Callable[[Integers], Integers]) -> EncodedFeatures:
        """Return the batch's features, with the IDs that `map_keys_to_ids` assigns to their keys."""
        unigram_templates = self._templates[self._templates[:, 1, 0] == 0, 0]
        is_new_position = (unigram_templates[1:, 1:] != unigram_templates[:-1, 1:]).any(axis=1)
        range_starts = np.flatnonzero(np.append(True, is_new_position))
        range_ends = [*range_starts[1:], len(unigram_templates)]
        window_word_ids = [
            self._padded_word_ids[column].take(self._token_positions + offset)
            for _, offset, column in unigram_templates[range_starts]
        ]
        pair_keys = _compute_pair_keys(
            self._property_hashes, self._templates, len(unigram_templates), self._padded_word_ids, self._token_positions
        )
        return EncodedFeatures(
            word_feature_ids=map_keys_to_ids(_compute_unigram_keys(self._property_hashes, unigram_templates)),
            template_ranges=np.column_stack([range_starts, range_ends]),
            window_word_ids=np.array(window_word_ids),
            pair_feature_ids=map_keys_to_ids(pair_keys),
            sentence_offsets=self._sentence_offsets,
        )

    def compute_word_keys(self) -> Integers:
        """Return the key of each token's lowercase-word feature, of shape (n_tokens,)."""
        template_index = find_word_template_index(self._templates)
        unigram_keys = _compute_unigram_keys(self._property_hashes, self._templates[: template_index + 1, 0].copy())
        return np.asarray(unigram_keys[self._padded_word_ids[0, self._token_positions], template_index])

    def format_feature_names(self, token_indices: Integers, template_indices: Integers) -> str:
        """Return one line per (token, template) pair, with the template's two property values separated by a tab."""
        property_indices, offsets, columns = self._templates.take(template_indices, axis=0).transpose(2, 0, 1)
        word_ids = self._padded_word_ids[columns, self._token_positions[token_indices, None] + offsets]
        span_indices = (word_ids * len(WORD_PROPERTIES) + property_indices).ravel()
        spans = self._property_spans.reshape(-1, 2).take(span_indices, axis=0)
        return _join_spans(self._property_buffer, spans).tobytes().decode("utf-32-le", "surrogatepass")

    def hash_sentences(self) -> list[int]:
        """Return a case-insensitive hash of each sentence: the sum of its word-bigram hashes."""
        word_hashes = self._property_hashes[self._padded_word_ids[0], _LOWERCASE_WORD]
        bigram_hashes = word_hashes[self._token_positions] * (word_hashes[self._token_positions + 1] | np.uint64(1))
        return list(np.add.reduceat(bigram_hashes, self._sentence_offsets[:-1]).tolist())


def _build_character_table(code_points: Integers) -> Integers:
    """Return the lowercase and shape code points of each of `code_points`, of shape (max code point + 1, 2)."""
    character_table = np.zeros((code_points.max(initial=0) + 1, 2), np.uint32)
    for code_point in np.flatnonzero(np.bincount(code_points)).tolist():
        character = chr(code_point).translate(_QUOTE_TRANSLATION)
        character_table[code_point] = ord(character.lower()[0]), ord(_get_character_shape(character))
    return character_table


def _get_character_shape(character: str) -> str:
    category = unicodedata.category(character)
    if category[0] in "LM":
        return "X" if category in ("Lu", "Lt") else "x"
    return "9" if category[0] == "N" else character


@compile_cached
def _compute_properties(
    code_points: Integers, word_lengths: Integers, character_table: Integers, property_count: int
) -> tuple[Integers, Integers]:
    """Return a buffer of code points, and each property's span in it, of shape (n_words, property_count, 2).

    The buffer has four forms of each word: its surface form ("Re-do"), lowercase form ("re-do"), full
    shape ("Xx-xx"), and short shape, which collapses repeated characters ("Xx-x").
    """
    buffer = np.zeros(4 * len(code_points), np.uint32)
    spans = np.zeros((len(word_lengths), property_count, 2), np.int64)
    input_offset = 0
    surface_start = 0
    for word_id, word_length in enumerate(word_lengths):
        lowercase_start = surface_start + word_length
        lowercase_end = full_shape_start = surface_start + 2 * word_length
        short_shape_start = short_shape_end = surface_start + 3 * word_length
        first_segment_end = lowercase_end
        last_segment_start = lowercase_start
        for i in range(word_length):
            code_point = code_points[input_offset + i]
            shape = character_table[code_point, 1]
            buffer[surface_start + i] = code_point
            buffer[lowercase_start + i] = character_table[code_point, 0]
            buffer[full_shape_start + i] = shape
            buffer[short_shape_end] = shape
            short_shape_end += i == 0 or shape != buffer[short_shape_end - 1]
            is_separator = code_point in (_SPACE, _HYPHEN, _UNDERSCORE)
            if is_separator and 0 < i < word_length - 1:
                first_segment_end = min(first_segment_end, lowercase_start + i)
                last_segment_start = lowercase_start + i + 1

        _set_span(spans, word_id, _SURFACE_FORM, surface_start, lowercase_start)
        _set_span(spans, word_id, _LOWERCASE_WORD, lowercase_start, lowercase_end)
        _set_span(spans, word_id, _SHORT_SHAPE, short_shape_start, short_shape_end)
        _set_span(spans, word_id, _FULL_SHAPE, full_shape_start, short_shape_start)
        _set_span(spans, word_id, _FIRST_SEGMENT, lowercase_start, first_segment_end)
        _set_span(spans, word_id, _LAST_SEGMENT, last_segment_start, lowercase_end)
        for i in range(_MAX_AFFIX_LENGTH):
            affix_length = min(i + 1, word_length)
            _set_span(spans, word_id, _FIRST_PREFIX + i, lowercase_start, lowercase_start + affix_length)
            _set_span(spans, word_id, _FIRST_SUFFIX + i, lowercase_end - affix_length, lowercase_end)
        input_offset += word_length
        surface_start = short_shape_end
    return buffer[:surface_start], spans


@compile_inline
def _set_span(spans: Integers, word_id: int, property_index: int, start: int, end: int) -> None:
    spans[word_id, property_index, 0] = start
    spans[word_id, property_index, 1] = end


@compile_cached
def _hash_spans(buffer: Integers, spans: Integers, max_span_length: int) -> Integers:
    """Return the polynomial hash of each span of `buffer`, of shape (n_words, n_properties), from prefix hashes."""
    prefix_hashes = np.zeros(len(buffer) + 1, np.uint64)
    for i, code_point in enumerate(buffer):
        prefix_hashes[i + 1] = prefix_hashes[i] * _HASH_MULTIPLIER + np.uint64(code_point + 1)
    powers = np.ones(max_span_length + 1, np.uint64)
    for length in range(max_span_length):
        powers[length + 1] = powers[length] * _HASH_MULTIPLIER
    hashes = np.zeros(spans.shape[:2], np.uint64)
    for word_id in range(len(spans)):
        for property_index in range(spans.shape[1]):
            start, end = spans[word_id, property_index, 0], spans[word_id, property_index, 1]
            hashes[word_id, property_index] = _finalize_hash(
                prefix_hashes[end] - prefix_hashes[start] * powers[end - start]
            )
    return hashes


@compile_inline
def _finalize_hash(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(32))) * _HASH_MULTIPLIER
    return bits ^ (bits >> np.uint64(29))


@compile_inline
def _compute_key(template_index: int, first_hash: np.uint64, second_hash: np.uint64) -> np.uint64:
    return _finalize_hash(_finalize_hash(first_hash + np.uint64(template_index + 1)) + second_hash)


@compile_cached
def _compute_unigram_keys(property_hashes: Integers, unigram_templates: Integers) -> Integers:
    """Return feature keys of shape (n_distinct_words, n_unigram_templates)."""
    keys = np.empty((len(property_hashes), len(unigram_templates)), np.uint64)
    for word_id in range(len(property_hashes)):
        for template_index in range(len(unigram_templates)):
            property_hash = property_hashes[word_id, unigram_templates[template_index, 0]]
            keys[word_id, template_index] = _compute_key(template_index, property_hash, np.uint64(0))
    return keys


@compile_cached
def _compute_pair_keys(
    property_hashes: Integers,
    templates: Integers,
    unigram_count: int,
    padded_word_ids: Integers,
    token_positions: Integers,
) -> Integers:
    """Return feature keys of shape (n_tokens, n_pair_templates), for the templates after the first `unigram_count`."""
    keys = np.empty((len(token_positions), len(templates) - unigram_count), np.uint64)
    for template_index in range(unigram_count, len(templates)):
        first_property, first_offset, first_column = templates[template_index, 0]
        second_property, second_offset, second_column = templates[template_index, 1]
        for token_index, position in enumerate(token_positions):
            first_hash = property_hashes[padded_word_ids[first_column, position + first_offset], first_property]
            second_hash = property_hashes[padded_word_ids[second_column, position + second_offset], second_property]
            keys[token_index, template_index - unigram_count] = _compute_key(template_index, first_hash, second_hash)
    return keys


@compile_cached
def _join_spans(buffer: Integers, spans: Integers) -> Integers:
    """Concatenate `spans` of `buffer`, with a tab after each even-indexed span and a newline after each odd one."""
    total_length = 0
    for span_index in range(len(spans)):
        total_length += spans[span_index, 1] - spans[span_index, 0] + 1
    joined_code_points = np.empty(total_length, np.uint32)
    output_offset = 0
    for span_index in range(len(spans)):
        for i in range(spans[span_index, 0], spans[span_index, 1]):
            joined_code_points[output_offset] = max(buffer[i], _SPACE)  # A control character becomes a space.
            output_offset += 1
        joined_code_points[output_offset] = ord("\n") if span_index % 2 else ord("\t")
        output_offset += 1
    return joined_code_points
