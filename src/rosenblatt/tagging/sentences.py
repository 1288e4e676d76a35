"""Validate the caller's sentences and tags, and encode tokens as vocabulary indices."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sized
from itertools import chain, count, pairwise
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from rosenblatt.core.arrays import Integers
from rosenblatt.errors import DataError
from rosenblatt.utils.text import pluralize, truncate_text

MAX_TAGS = 2_000
MAX_SENTENCE_LENGTH = 10_000
MAX_TOKEN_COLUMNS = 20

type InputToken = str | tuple[str, ...]
type Tag = str | int


class EncodedSentences(NamedTuple):
    vocabulary: list[str]  # The distinct strings of all columns. Index 0 is the empty string.
    token_ids: Integers  # (n_tokens, n_columns): indices into `vocabulary`
    sentence_offsets: Integers  # (n_sentences + 1,): each sentence's first token index, then n_tokens


def validate_sequences(argument: Any, argument_name: str) -> list[Any]:
    """Return `argument` as a list with one sequence per sentence. `argument_name` is "sentences" or "tags"."""
    example = "[['Dogs', 'bark'], ['Hello']]" if argument_name == "sentences" else "[['N', 'V'], ['X']]"
    hint = f"Pass one list per sentence, as in {example}."
    is_iterator = isinstance(argument, Iterable) and not isinstance(argument, Sized)
    if not (_is_sequence_type(type(argument)) or is_iterator):
        raise DataError(f"{argument_name} is {_format_value(argument)}, not a list. {hint}")
    sequences = list(argument)
    if not all(map(_is_sequence_type, set(map(type, sequences)))):
        index = next(index for index, sequence in enumerate(sequences) if not _is_sequence_type(type(sequence)))
        raise DataError(f"{argument_name}[{index}] is {_format_value(sequences[index])}, not a list. {hint}")
    if max(map(len, sequences), default=0) > MAX_SENTENCE_LENGTH:
        index = next(index for index, sequence in enumerate(sequences) if len(sequence) > MAX_SENTENCE_LENGTH)
        raise DataError(
            f"{argument_name}[{index}] has {len(sequences[index]):,} items, "
            f"and the limit for a sentence is {MAX_SENTENCE_LENGTH:,}. Split it."
        )
    return sequences


def validate_tags(tags: Any, sentences: list[Any]) -> list[Any]:
    """Return `tags` as a list of sequences, after checking for one tag per token and a single tag type."""
    tag_sequences = validate_sequences(tags, "tags")
    if len(tag_sequences) != len(sentences):
        raise DataError(
            f"There are tags for {pluralize(len(tag_sequences), 'sentence')}, and words for "
            f"{len(sentences):,}. Pass one list of tags per sentence."
        )
    for sentence_index, (tokens, sentence_tags) in enumerate(zip(sentences, tag_sequences, strict=True)):
        if len(tokens) != len(sentence_tags):
            raise DataError(
                f"sentences[{sentence_index}] has {pluralize(len(tokens), 'word')}, and tags[{sentence_index}] has "
                f"{pluralize(len(sentence_tags), 'tag')}. Pass one tag per word."
            )
    tag_types = set(map(type, chain.from_iterable(tag_sequences)))
    if not tag_types:
        raise DataError("There are no words. Pass at least one non-empty sentence with its tags.")
    expected_type = str if any(issubclass(tag_type, str) for tag_type in tag_types) else Integral
    if not all(issubclass(tag_type, expected_type) for tag_type in tag_types):
        description = _describe_first_invalid_item(tag_sequences, lambda tag: isinstance(tag, expected_type))
        raise DataError(f"tags{description}. Tags must be all strings or all integers.")
    return tag_sequences


def encode_sentences(sentences: list[Any], column_count: int | None, start_index: int = 0) -> EncodedSentences:
    """Encode `sentences` as vocabulary indices. If `column_count` is None, it is inferred from the first token.

    `start_index` is the index of `sentences[0]` in the caller's argument, for error messages.
    """
    sentence_offsets = np.cumsum([0, *map(len, sentences)])
    tokens = list(chain.from_iterable(sentences))
    column_count = column_count or _count_token_columns(tokens[0])
    ids_by_string: dict[str, int] = defaultdict(count(1).__next__, {"": 0})
    try:
        token_strings = _flatten_tokens(tokens, column_count)
        token_ids = np.fromiter(map(ids_by_string.__getitem__, token_strings), np.int32, len(token_strings))
        "".join(ids_by_string)  # The fastest check that every key is a string.
    except TypeError:
        raise _make_invalid_token_error(sentences, column_count, start_index) from None
    if column_count > MAX_TOKEN_COLUMNS:
        raise DataError(f"A token has {column_count:,} columns, and the limit is {MAX_TOKEN_COLUMNS}.")
    return EncodedSentences(list(ids_by_string), token_ids.reshape(-1, column_count), sentence_offsets)


def split_by_sentence[Item](items: list[Item], sentence_offsets: Integers) -> list[list[Item]]:
    """Split `items`, which has one item per token, into one list per sentence."""
    return [items[start:end] for start, end in pairwise(sentence_offsets.tolist())]


def get_word(token: InputToken) -> str:
    return token if isinstance(token, str) else token[0]


def _flatten_tokens(tokens: list[Any], column_count: int) -> list[Any]:
    """Return the values of `tokens` in row-major order. Raise `TypeError` unless they have `column_count` columns."""
    if not tokens or (isinstance(tokens[0], str) and column_count == 1):
        return tokens
    if set(map(len, tokens)) != {column_count} or not all(map(_is_sequence_type, set(map(type, tokens)))):
        raise TypeError
    return list(chain.from_iterable(tokens))


def _make_invalid_token_error(sentences: list[Any], column_count: int, start_index: int) -> DataError:
    expects_strings = column_count == 1 and isinstance(next(chain.from_iterable(sentences)), str)

    def is_valid_token(token: Any) -> bool:
        if expects_strings:
            return isinstance(token, str)
        has_expected_width = _is_sequence_type(type(token)) and len(token) == column_count
        return has_expected_width and all(isinstance(value, str) for value in token)

    description = _describe_first_invalid_item(sentences, is_valid_token, start_index)
    expected_description = "a string" if column_count == 1 else f"a tuple of {column_count} strings, the word first"
    return DataError(f"sentences{description}. Each token must be {expected_description}.")


def _describe_first_invalid_item(sequences: list[Any], is_valid: Callable[[Any], bool], start_index: int = 0) -> str:
    return next(
        f"[{sentence_index}][{token_index}] is {_format_value(item)}"
        for sentence_index, sequence in enumerate(sequences, start_index)
        for token_index, item in enumerate(sequence)
        if not is_valid(item)
    )


def _count_token_columns(token: Any) -> int:
    return max(len(token), 1) if _is_sequence_type(type(token)) else 1


def _is_sequence_type(value_type: type) -> bool:
    is_indexable = hasattr(value_type, "__getitem__") and issubclass(value_type, Sized)
    return is_indexable and not issubclass(value_type, str | bytes | Mapping)


def _format_value(value: object) -> str:
    return truncate_text(repr(value))
