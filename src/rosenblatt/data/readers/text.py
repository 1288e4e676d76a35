"""Decoding of a text file into blocks of complete lines."""

import io
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rosenblatt.core.diagnostics import Diagnostic
from rosenblatt.core.encoding_detection import check_encoding, detect_encoding
from rosenblatt.data.readers.decompression import DecompressedStream
from rosenblatt.errors import DataError
from rosenblatt.message_templates import OptionReference
from rosenblatt.utils.text import quote_value

BLOCK_LENGTH = 2**23
MAX_LINE_LENGTH = 2**26
SNIFF_LENGTH = 2**14  # the number of leading characters from which a file's format is detected
_MAX_QUOTED_LINE_COUNT = 10_000  # A quote that is still open after this many lines is a literal character.


class TextBlock(NamedTuple):
    text: str
    first_line_number: int = 1
    fraction_read: float = 1.0

    def skip_to_line(self, line_number: int) -> TextBlock:
        skipped_count = line_number - self.first_line_number
        if skipped_count <= 0:
            return self
        segments = self.text.split("\n", skipped_count)
        remaining_text = segments[-1] if len(segments) > skipped_count else ""
        return self._replace(text=remaining_text, first_line_number=line_number)


def detect_stream_encoding(stream: DecompressedStream) -> tuple[str, list[Diagnostic]]:
    """Return the file's encoding, and a diagnostic unless it is UTF-8."""
    sample = stream.read_prefix(4 * BLOCK_LENGTH)
    encoding = detect_encoding(sample)
    return encoding, check_encoding(sample, encoding, stream.source, has_option=True)


def read_text_blocks(stream: DecompressedStream, encoding: str) -> Iterator[TextBlock]:
    """Yield the decoded blocks of `stream`, except those that contain only whitespace."""
    try:
        file = io.TextIOWrapper(stream.reader, encoding)
    except LookupError:
        raise DataError(f"There is no encoding {quote_value(encoding)}.") from None
    line_number = 1
    try:
        with stream.translate_errors():
            while text := _read_block_text(file, stream.source, line_number):
                block = TextBlock(_strip_markers(text), line_number, stream.get_fraction_read())
                if not block.text.isspace():
                    yield block
                line_number += text.count("\n")
    except UnicodeError as error:
        raise DataError(
            t"{stream.source} is not a table of text in {encoding}. If it is binary data, save it "
            t"as CSV or Parquet. If it is text, name its encoding with {OptionReference('encoding')}."
        ) from error
    finally:
        if not file.closed:
            file.detach()  # The caller owns the underlying file.


def enumerate_nonblank_lines(blocks: Iterable[TextBlock]) -> Iterator[tuple[int, str]]:
    """Yield the line number and text of each nonblank line."""
    for block in blocks:
        for line_number, line in enumerate(block.text.split("\n"), block.first_line_number):
            if line and not line.isspace():
                yield line_number, line


def find_line_end(text: str, start: int) -> int:
    end = text.find("\n", start)
    return len(text) if end < 0 else end


def _read_block_text(file: io.TextIOWrapper, source: str, line_number: int) -> str:
    text = file.read(BLOCK_LENGTH) + file.readline(MAX_LINE_LENGTH)
    if len(text) >= MAX_LINE_LENGTH:
        raise DataError(f"{source} has a line of over {MAX_LINE_LENGTH:,} characters, the limit.")
    # A quoted cell can hold line breaks, and a block must not end inside one.
    if '"' in text and text.count('"') % 2:
        quote_line_number = line_number + text.count("\n", 0, text.rfind('"'))
        text += _read_to_closing_quote(file, f"{source}, line {quote_line_number}")
    return text


def _read_to_closing_quote(file: io.TextIOWrapper, location: str) -> str:
    lines: list[str] = []
    character_count = 0
    while len(lines) < _MAX_QUOTED_LINE_COUNT and (line := file.readline(MAX_LINE_LENGTH)):
        lines.append(line)
        character_count += len(line)
        if character_count >= MAX_LINE_LENGTH:
            raise DataError(
                f"{location}: a quote opens and does not close within {MAX_LINE_LENGTH:,} characters, the "
                "limit. Close it, or remove it."
            )
        if line.count('"') % 2:
            break
    return "".join(lines)


def _strip_markers(text: str) -> str:
    """Return `text` without a byte order mark, an end-of-file character or Markdown code fences."""
    is_last_block = len(text) < BLOCK_LENGTH
    text = text.removeprefix("\ufeff").removesuffix("\x1a")
    if is_last_block and text.startswith("```"):
        text = re.sub(r"(?m)^```\w*$", "", text)
    if is_last_block and text.endswith("\n\n"):
        text = text.rstrip("\n") + "\n"
    return text
