"""Read CoNLL-U and CoNLL files, and write them back with predicted tags."""

import io
import os
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from rosenblatt.data.readers.decompression import DecompressedStream
from rosenblatt.data.readers.text import detect_stream_encoding
from rosenblatt.errors import DataError, DataWarning
from rosenblatt.message_templates import OptionReference
from rosenblatt.reporting.messages import warn_diagnostics
from rosenblatt.tagging.sentences import MAX_SENTENCE_LENGTH, InputToken, Tag
from rosenblatt.tagging.spans import SPAN_TAG_PATTERN, is_span_scheme
from rosenblatt.utils.files import StrPath
from rosenblatt.utils.text import pluralize, quote_value

NON_TOKEN_PREFIXES = ("#", "-DOCSTART-")
_SAMPLE_CORPUS_NAME = "english"
_CONLLU_FIELDS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_FORM_COLUMN = _CONLLU_FIELDS.index("form")
_UPOS_COLUMN = _CONLLU_FIELDS.index("upos")
_NON_WORD_ID_PATTERN = re.compile(r"[0-9]+[-.][0-9]+")  # The ID of a multiword token, or of an empty node.

type ColumnSelector = str | int


class DecodedText(NamedTuple):
    source: str
    encoding: str
    lines: list[str]  # Each includes its line terminator.


def read_corpus(
    path: StrPath,
    tag: ColumnSelector | None = None,
    columns: Sequence[ColumnSelector] | str | None = None,
    encoding: str | None = None,
) -> tuple[list[list[InputToken]], list[list[str]]]:
    """Return the sentences and tags of a CoNLL-U or CoNLL file, or of the sample "english".

    `tag` selects the tag column, and `columns` the input columns, the word first. A selector is a
    1-based position or a CoNLL-U field name. The defaults are "upos" and "form" in CoNLL-U, and
    otherwise the last column and the columns before the tag.

    >>> sentences, tags = read_corpus("english")
    >>> sentences[0], tags[0]
    (['The', 'dog', 'barks', '.'], ['DET', 'NOUN', 'VERB', 'PUNCT'])
    """
    corpus = ConllCorpus(read_decoded_text(path, encoding))
    corpus.select_columns(tag, columns)
    return corpus.read_tokens(), corpus.read_tags()


def read_decoded_text(path: StrPath, encoding: str | None) -> DecodedText:
    """Decompress and decode a file, standard input if `path` is "-", or the sample corpus.

    The encoding is detected if `encoding` is None.
    """
    if path == _SAMPLE_CORPUS_NAME and not Path(path).is_file():
        return _read_sample_corpus()
    source = "standard input" if path == "-" else os.fspath(path)
    file_bytes = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    stream = DecompressedStream(io.BytesIO(file_bytes), source)
    encoding, diagnostics = (encoding, []) if encoding else detect_stream_encoding(stream)
    try:
        decoded_content = stream.read_all().decode(encoding)
    except (LookupError, UnicodeError) as error:
        raise DataError(
            t"{source} cannot be decoded as {quote_value(encoding)}. If it is text, specify its "
            t"encoding with {OptionReference('encoding')}."
        ) from error
    warn_diagnostics(diagnostics)
    lines = io.StringIO(decoded_content.removeprefix("\ufeff"), newline="").readlines()
    return DecodedText(source, encoding, lines)


def _read_sample_corpus() -> DecodedText:
    """Convert english.txt, which has a sentence of word/TAG pairs on each line, to CoNLL lines."""
    tagged_text = Path(__file__).with_name("english.txt").read_text("utf-8")
    conll_text = tagged_text.replace("\n", "\n\n").replace(" ", "\n").replace("/", "\t")
    return DecodedText(_SAMPLE_CORPUS_NAME, "utf-8", conll_text.splitlines(keepends=True))


class ConllCorpus:
    """A parsed file with one token per line, and a blank line after each sentence."""

    def __init__(self, text: DecodedText) -> None:
        self.source = text.source
        self.lines = text.lines
        self.first_token_line_index = self._find_first_token_line()
        self.is_tab_separated = "\t" in self.lines[self.first_token_line_index].strip()
        first_fields = self._split_line(self.first_token_line_index)
        self.column_count = len(first_fields)
        self.is_conllu = is_conllu_row(first_fields)
        self.format_name = "CoNLL-U" if self.is_conllu else "CoNLL"
        self.sentence_line_indices = list(self._iter_sentence_line_indices())
        if not self.sentence_line_indices:
            raise DataError(f"{self.source} has only multiword tokens or empty nodes, and no words.")

    def select_columns(
        self,
        tag: ColumnSelector | None,
        columns: Sequence[ColumnSelector] | str | None,
        input_count: int | None = None,
    ) -> None:
        """Set `input_columns` and `tag_column`. `input_count` is the number of inputs that a fitted tagger requires."""
        tag_column: int | None
        if tag is not None:
            tag_column = self._resolve_column(tag, option_name="tag")
        else:
            tag_column = _UPOS_COLUMN if self.is_conllu else None

        if columns is None:
            self.input_columns = self._infer_input_columns(tag_column, input_count)
        else:
            selectors = columns.split(",") if isinstance(columns, str) else columns
            self.input_columns = [self._resolve_column(selector, option_name="columns") for selector in selectors]

        if not self.input_columns or tag_column in self.input_columns:
            raise DataError(
                t"The words and the tags must be in different columns. "
                t"Select them with {OptionReference('columns')} and {OptionReference('tag')}."
            )
        if input_count is not None and input_count != len(self.input_columns):
            raise DataError(
                t"The tagger expects {pluralize(input_count, 'input column')}, got {len(self.input_columns)}. "
                t"Select them with {OptionReference('columns')}, the word first."
            )
        if tag_column is None:
            # A file that ends with its input columns is untagged, and its tag column will be appended.
            tag_column = max(self.column_count - 1, max(self.input_columns) + 1)
        self.tag_column = tag_column

    def get_column_name(self, column: int) -> str:
        if self.is_conllu and column < len(_CONLLU_FIELDS):
            return _CONLLU_FIELDS[column].upper()
        return f"column {column + 1}"

    def read_tokens(self) -> list[list[InputToken]]:
        """Return each sentence's tokens: strings for one input column, and tuples for several."""
        column_values = [self._read_column(column_index, role="input") for column_index in self.input_columns]
        if len(column_values) == 1:
            return [list(words) for words in column_values[0]]
        return [list(zip(*sentence_columns, strict=True)) for sentence_columns in zip(*column_values, strict=True)]

    def read_tags(self) -> list[list[str]]:
        """Return each sentence's tags. Warn if most of the distinct tags are BIO tags, but not all."""
        tags = self._read_column(self.tag_column, role="tag")
        tag_set = set(chain.from_iterable(tags))
        if tag_set == {"_"}:
            raise DataError(
                t'{self.source} has no tags: {self.get_column_name(self.tag_column)} is "_" on every line. If they '
                t"are in another column, select it with {OptionReference('tag')}."
            )
        if "_" in tag_set and self.is_conllu and self.tag_column == _UPOS_COLUMN:
            raise DataError(f'{self._locate_first_value(tags, {"_"})}: UPOS is "_". Add the missing tag.')

        non_span_tags = {tag for tag in tag_set if not SPAN_TAG_PATTERN.fullmatch(tag)}
        is_minority = 0 < len(non_span_tags) < len(tag_set) / 2
        if is_minority and "O" in tag_set and is_span_scheme(list(tag_set - non_span_tags)):
            invalid_tag = next(tag for tag in chain(*tags) if tag in non_span_tags)
            location = self._locate_first_value(tags, non_span_tags)
            message = f"{location}: {quote_value(invalid_tag)} is not a BIO tag, so spans are not evaluated."
            warnings.warn(message, DataWarning, stacklevel=3)
        return tags

    def format_tagged_lines(self, tags: Sequence[Sequence[Tag]]) -> list[str]:
        """Return the file's lines with `tags` in the tag column, and all other text unchanged."""
        if self.tag_column > self.column_count:
            raise self._make_missing_column_error(self.tag_column, role="tag")
        separator = "\t" if self.is_tab_separated or self.column_count == 1 else " "
        tag_field_pattern = self._compile_tag_field_pattern()
        tagged_lines = list(self.lines)
        for line_index, tag in zip(chain(*self.sentence_line_indices), chain(*tags), strict=True):
            line = tagged_lines[line_index]
            if self.tag_column < self.column_count and (match := tag_field_pattern.match(line)):
                tagged_lines[line_index] = f"{match[1]}{tag}{line[match.end() :]}"
            else:
                stripped_line = line.rstrip(" \t\r\n")
                terminator = line[len(line.rstrip("\r\n")) :]
                tagged_lines[line_index] = f"{stripped_line}{separator}{tag}{terminator}"
        return tagged_lines

    def _compile_tag_field_pattern(self) -> re.Pattern[str]:
        """Return a pattern that matches a line up to the end of its tag. Group 1 is the text before the tag."""
        if self.is_tab_separated:
            preceding_field = r"[^\t]*\t *"
            tag_field = r"[^\t\r\n]*?(?= *(?:[\t\r\n]|$))"
        else:
            preceding_field = r"[^ \t]+[ \t]+"
            tag_field = r"[^ \t\r\n]+"
        return re.compile(rf"( *(?:{preceding_field}){{{self.tag_column}}}){tag_field}")

    def _find_first_token_line(self) -> int:
        for line_index, line in enumerate(self.lines):
            if line.strip() and not line.startswith(NON_TOKEN_PREFIXES):
                return line_index
        raise DataError(f"{self.source} has no words.")

    def _split_line(self, line_index: int) -> list[str]:
        line = self.lines[line_index].rstrip(" \t\r\n")
        return line.split("\t") if self.is_tab_separated else re.split("[ \t]+", line.lstrip(" "))

    def _iter_sentence_line_indices(self) -> Iterator[list[int]]:
        """Yield, for each sentence, the line indices of its tokens."""
        line_indices: list[int] = []
        for line_index, line in enumerate([*self.lines, "\n"]):
            if line.isspace() or line.startswith("-DOCSTART-"):
                if line_indices:
                    yield line_indices
                line_indices = []
            elif self._is_token_line(line_index, len(line_indices)):
                line_indices.append(line_index)

    def _is_token_line(self, line_index: int, token_index: int) -> bool:
        """Return whether a line is token `token_index` of its sentence. Raise `DataError` if it is malformed."""
        line = self.lines[line_index]
        if line[0] == "#" and self.is_conllu:
            return False
        fields = self._split_line(line_index)
        has_expected_width = len(fields) == self.column_count
        # Outside CoNLL-U a word may start with #. A line is therefore a comment only if it precedes the first
        # token of its sentence and cannot be parsed as a token.
        if line.startswith("# ") and token_index == 0 and (self.is_tab_separated or not has_expected_width):
            return False
        if not has_expected_width:
            separator_name = "tabs" if self.is_tab_separated else "spaces"
            raise DataError(
                f"{self._format_location(line_index)}: {quote_value(line.strip().expandtabs(1))} has "
                f"{pluralize(len(fields), 'column')}, and line {self.first_token_line_index + 1:,} has "
                f"{self.column_count}. Give every line the same columns, separated by {separator_name}."
            )
        if self.is_conllu and fields[0].strip() != str(token_index + 1):
            if _NON_WORD_ID_PATTERN.fullmatch(fields[0].strip()):
                return False
            raise DataError(
                f"{self._format_location(line_index)}: expected the ID {token_index + 1}, got "
                f"{quote_value(fields[0])}. Number each sentence's words from 1, and end it with a blank line."
            )
        if token_index == MAX_SENTENCE_LENGTH:
            raise DataError(
                f"{self._format_location(line_index)}: a sentence exceeds the limit of {MAX_SENTENCE_LENGTH:,} "
                "words. End each sentence with a blank line."
            )
        return True

    def _infer_input_columns(self, tag_column: int | None, input_count: int | None) -> list[int]:
        if self.is_conllu:
            return [_FORM_COLUMN]
        word_column_index = 1 if self._has_id_column() else 0
        if input_count:
            end_column_index = word_column_index + input_count
        else:
            end_column_index = self.column_count - 1 if tag_column is None else tag_column
        return list(range(word_column_index, max(end_column_index, word_column_index + 1)))

    def _has_id_column(self) -> bool:
        """Return whether the first column contains token IDs that count from 1 in each sentence."""
        return self.column_count > 1 and all(
            self._split_line(line_index)[0] == str(token_id)
            for line_indices in self.sentence_line_indices
            for token_id, line_index in enumerate(line_indices, 1)
        )

    def _read_column(self, column: int, role: str) -> list[list[str]]:
        """Return the values of `column` by sentence. `role` is "input" or "tag", for error messages."""
        if column >= self.column_count:
            raise self._make_missing_column_error(column, role)
        column_values = [
            [sys.intern(self._split_line(line_index)[column].strip(" ")) for line_index in line_indices]
            for line_indices in self.sentence_line_indices
        ]
        if not all(map(all, column_values)):
            location = self._locate_first_value(column_values, {""})
            raise DataError(f"{location}: {self.get_column_name(column)} is empty. Add the missing value.")
        return column_values

    def _resolve_column(self, selector: ColumnSelector, option_name: str) -> int:
        """Return the 0-based index for a 1-based position or a CoNLL-U field name."""
        selector_text = str(selector).strip().lower()
        if self.is_conllu and selector_text in _CONLLU_FIELDS:
            return _CONLLU_FIELDS.index(selector_text)
        if re.fullmatch("[1-9][0-9]{0,3}", selector_text):
            return int(selector_text) - 1
        hint = f"or one of {', '.join(_CONLLU_FIELDS[1:])}" if self.is_conllu else "as it is not CoNLL-U"
        raise DataError(
            t"{self.source} has no column {quote_value(selector)}. "
            t"Give {OptionReference(option_name)} a position from 1, {hint}."
        )

    def _make_missing_column_error(self, column: int, role: str) -> DataError:
        return DataError(
            f"{self._format_location(self.first_token_line_index)} has {pluralize(self.column_count, 'column')}, "
            f"so no {role}s in column {column + 1}. Put one word on each line, with tabs or spaces between columns."
        )

    def _locate_first_value(self, column_values: list[list[str]], search_values: set[str]) -> str:
        """Return the source and line of the first of `column_values` that is in `search_values`."""
        indexed_values = zip(chain(*self.sentence_line_indices), chain(*column_values), strict=True)
        return next(self._format_location(line_index) for line_index, value in indexed_values if value in search_values)

    def _format_location(self, line_index: int) -> str:
        return f"{self.source}, line {line_index + 1:,}"


def is_conllu_row(fields: list[str]) -> bool:
    """Return whether `fields` can be the first token line of a CoNLL-U sentence."""
    token_id = fields[0].strip()
    return len(fields) == len(_CONLLU_FIELDS) and (token_id == "1" or bool(_NON_WORD_ID_PATTERN.fullmatch(token_id)))
