"""Decoding of a truth table file, and detection of its format: a grid, an Espresso file, or a string of bits."""

import re
from pathlib import Path

from rosenblatt.core.encoding_detection import check_encoding, detect_encoding
from rosenblatt.errors import DataError
from rosenblatt.logic.espresso import parse_espresso
from rosenblatt.logic.parsed_truth_table import ParsedTruthTable
from rosenblatt.logic.truth_table_grid import parse_grid
from rosenblatt.reporting.messages import warn_diagnostics
from rosenblatt.utils.files import StrPath

MAX_FILE_BYTES = 2**28


def read_truth_table(path: StrPath) -> ParsedTruthTable | str:
    """Return the table in `path`, or its string of bits. The content determines the format, not the extension."""
    with Path(path).open("rb") as file:
        file_bytes = file.read(MAX_FILE_BYTES + 1)
    if len(file_bytes) > MAX_FILE_BYTES:
        raise DataError(f"{path} is over {MAX_FILE_BYTES >> 20} MB, the limit for a truth table.")
    encoding = detect_encoding(file_bytes)
    decoding_error = DataError(f"{path} is not text in a known encoding. Save it as CSV in UTF-8.")
    try:
        decoded_text = file_bytes.decode(encoding).strip("\ufeff\x1a")
    except UnicodeError:
        raise decoding_error from None
    if "\0" in decoded_text:
        raise decoding_error
    warn_diagnostics(check_encoding(file_bytes, encoding, str(path), has_option=False))
    decoded_text = decoded_text.replace("\r\n", "\n").replace("\r", "\n")
    lines = decoded_text.split("\n")
    if re.search(r"(?i)\n[ \t]*\.(?:i|o|mv)\s", "\n" + decoded_text):
        return parse_espresso(lines, str(path))
    if re.fullmatch(r"[01-]+", decoded_text.strip()):
        return decoded_text
    return parse_grid(lines, str(path))
