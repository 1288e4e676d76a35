"""Detect and tokenize raw text with one sentence per line."""

import re
import warnings
from collections.abc import Callable, Sequence
from itertools import chain, compress, groupby

from rosenblatt.errors import DataError, DataWarning
from rosenblatt.tagging.corpus import NON_TOKEN_PREFIXES, DecodedText, is_conllu_row
from rosenblatt.tagging.sentences import MAX_SENTENCE_LENGTH, Tag

_DETECTION_LINE_COUNT = 1000
_PUNCTUATION = ".,;:!?…()[]{}\"'“”‘’„«»¿¡。，、！？؟،।"
_CLITIC_PATTERNS = (  # If several patterns match, the last takes precedence.
    re.compile(r"(?P<clitic>\w+['’])(\w.*)"),  # l' eau
    re.compile(r"(.+)(?P<clitic>['’]\w+)"),  # Ann 's
    re.compile(r"(.+)(?P<clitic>\w['’]\w)"),  # do n't
)

type VocabularyLookup = Callable[[list[str]], list[bool]]


def is_raw_text(text: DecodedText, tags: Sequence[Tag]) -> bool:
    """Return whether most multi-field lines of `text` are sentences: they have no tab, and end in none of `tags`."""
    tag_fields = {"_", *(str(tag) for tag in tags if any(map(str.isalnum, str(tag))))}
    lines = [line.strip() for line in text.lines[:_DETECTION_LINE_COUNT] if len(line.split()) > 1]
    lines = [line for line in lines if not line.startswith(NON_TOKEN_PREFIXES)] or lines
    conll_line_count = sum(
        "\t" in line or line.split()[-1] in tag_fields or is_conllu_row(line.split()) for line in lines
    )
    if conll_line_count >= len(lines) / 2:
        return False
    field_counts = {len(line.split()) for line in lines}
    if len(lines) > 2 and len(field_counts) == 1:
        message = f"{text.source} was read as plain text. If it has columns, give --format conll."
        warnings.warn(message, DataWarning, stacklevel=2)
    return True


def tokenize_lines(text: DecodedText, mask_known_words: VocabularyLookup | None) -> list[list[str]]:
    """Return the tokens of each non-empty line. If `mask_known_words` is None, split at whitespace only."""
    sentences = [line.split() for line in text.lines]
    if mask_known_words:
        for split_words in (_split_punctuation, _split_clitics):
            tokens_by_word = split_words(set(chain(*sentences)), mask_known_words)
            sentences = [
                [token for word in words for token in tokens_by_word.get(word, (word,))] for words in sentences
            ]
    for line_number, words in enumerate(sentences, 1):
        if len(words) > MAX_SENTENCE_LENGTH:
            raise DataError(
                f"{text.source}, line {line_number:,} has over {MAX_SENTENCE_LENGTH:,} words, the limit for a "
                "sentence. Put each sentence on a separate line."
            )
    return [words for words in sentences if words]


def _split_punctuation(words: set[str], mask_known_words: VocabularyLookup) -> dict[str, list[str]]:
    """Split leading and trailing punctuation from out-of-vocabulary `words`. A known word such as "Mr." is kept."""
    punctuated_words = [word for word in words if word.strip(_PUNCTUATION) not in ("", word)]
    tokens_by_word = {}
    for word in _select_unknown_words(punctuated_words, mask_known_words):
        prefix, stem, suffix = word.partition(word.strip(_PUNCTUATION))
        tokens_by_word[word] = [*_group_repeated_characters(prefix), stem, *_group_repeated_characters(suffix)]
    return tokens_by_word


def _group_repeated_characters(text: str) -> list[str]:
    """Split `text` into runs of one character, so that "..." is one token."""
    return ["".join(characters) for _, characters in groupby(text)]


def _split_clitics(words: set[str], mask_known_words: VocabularyLookup) -> dict[str, list[str]]:
    """Split an in-vocabulary clitic from each out-of-vocabulary word that has one."""
    tokens_by_word = {}
    for pattern in _CLITIC_PATTERNS:
        matches = list(filter(None, map(pattern.fullmatch, words)))
        for match in compress(matches, mask_known_words([match["clitic"] for match in matches])):
            tokens_by_word[match[0]] = list(match.groups())
    return {word: tokens_by_word[word] for word in _select_unknown_words(list(tokens_by_word), mask_known_words)}


def _select_unknown_words(words: list[str], mask_known_words: VocabularyLookup) -> list[str]:
    return [word for word, is_known in zip(words, mask_known_words(words), strict=True) if not is_known]
