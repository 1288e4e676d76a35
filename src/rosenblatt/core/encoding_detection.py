"""Detection of a text file's character encoding."""

import re

from rosenblatt.core.diagnostics import Diagnostic, DiagnosticCode, DiagnosticValues

# Other single-byte code pages are omitted. A Western table has few accents, and with Cyrillic or Thai as candidates
# the detector misreads "café" or "£5" as one of those.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"),
    *("gb18030", "big5", "cp932", "euc-jp", "cp949"),
)


def detect_encoding(data: bytes) -> str:
    """Return the encoding of `data`, defaulting to UTF-8."""
    import chardet

    encoding = chardet.detect(data, max_bytes=len(data) or 1, include_encodings=_ENCODINGS)["encoding"]
    return encoding if encoding and encoding != "ascii" else "utf-8"


def check_encoding(data: bytes, encoding: str, source: str, *, has_option: bool) -> list[Diagnostic]:
    """Return a diagnostic unless `encoding` is UTF-8. `has_option` says whether the user can override it."""
    if encoding.lower().startswith("utf-8"):
        return []
    example_word = _find_non_ascii_word(data, encoding)
    diagnostic_values: DiagnosticValues = {"source": source, "encoding": encoding, "remedy_is_option": has_option}
    return [
        Diagnostic(DiagnosticCode.ENCODING_DETECTED, values=diagnostic_values, row_values={"example": example_word})
    ]


def _find_non_ascii_word(data: bytes, encoding: str) -> str | None:
    """Return the first non-ASCII word of `data`, decoded with `encoding`, or None if all words are ASCII.

    >>> _find_non_ascii_word("1,Łódź".encode("cp1250"), "Windows-1252")
    '£ódŸ'
    """
    decoded_text = data.decode(encoding, "replace").lstrip("\ufeff")
    if (non_ascii_match := re.search(r"[^\0-\x7f]", decoded_text)) is None:
        return None
    surrounding_text = decoded_text[max(non_ascii_match.start() - 20, 0) : non_ascii_match.end() + 20]
    return next(word for word in re.split(r'[\t\n\r ,;|"]', surrounding_text) if not word.isascii())
