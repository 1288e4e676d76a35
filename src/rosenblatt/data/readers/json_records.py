"""Reading JSON: a record on each line, or a list of records, perhaps inside an object."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import cast

from rosenblatt.core.diagnostics import Diagnostic, DiagnosticCode, DiagnosticValues
from rosenblatt.data.name_lookup import NameResolver
from rosenblatt.data.readers.decompression import DecompressedStream
from rosenblatt.data.readers.frames import iter_row_chunks
from rosenblatt.data.readers.text import TextBlock, enumerate_nonblank_lines
from rosenblatt.data.table import ExpectedLayout, SourceTable, TableLayout, check_column_count
from rosenblatt.errors import DataError

MAX_JSON_LIST_LENGTH = 2**28
_SCHEMA_RECORD_COUNT = 100_000  # The keys of this many leading records define the columns.
_NumberedRecord = tuple[int, dict[str, object]]  # the line or record number, and the record


def is_json(prefix: str) -> bool:
    """Return whether `prefix` starts a JSON document. Leading comments are skipped, so that the parser reports them."""
    return re.match(r'(?:\s++|(?://|#).*+)*+(\[\s*)?\{\s*["}]', prefix) is not None


def read_json(
    blocks: Iterator[TextBlock], stream: DecompressedStream, sheet: str | None, expected_layout: ExpectedLayout
) -> SourceTable:
    """Read JSON Lines or a JSON list of records. An absent key is a missing value."""
    source = stream.source
    first_block = next(blocks)
    diagnostics: list[Diagnostic] = []
    first_line, _, remaining_text = first_block.text.strip().partition("\n")
    if remaining_text and re.fullmatch(r"\{.*\}\s*|[/#].*", first_line):
        location_unit = "line"
        records = _iter_line_records(chain([first_block], blocks), source)
    else:
        items = _select_records(
            _read_document(chain([first_block], blocks), source), source, sheet, expected_layout, diagnostics
        )
        location_unit = "record"
        records = (
            _validate_record(position, item, f"{source}, record {position}") for position, item in enumerate(items, 1)
        )
    leading_records = list(islice(records, _SCHEMA_RECORD_COUNT))
    if not (nonempty_records := [values for _, values in leading_records if values]):
        raise _create_no_records_error(source)
    # The first record's last key stays last, since the last column is the default label.
    last_key = list(nonempty_records[0])[-1]
    keys = dict.fromkeys(chain.from_iterable(nonempty_records))
    names = [key for key in keys if key != last_key] + [last_key]
    check_column_count(len(names), source)

    def iter_rows() -> Iterator[tuple[int, list[object]]]:
        for record_number, values in chain(leading_records, records):
            if not values.keys() <= keys.keys():
                new_keys = [key for key in values if key not in keys]
                keys.update(dict.fromkeys(new_keys))
                location: DiagnosticValues = {
                    "source": source,
                    "unit": location_unit,
                    "line": record_number,
                    "record_count": _SCHEMA_RECORD_COUNT,
                }
                diagnostics.append(
                    Diagnostic(DiagnosticCode.LATE_KEYS_SKIPPED, values=location, row_values={"keys": new_keys})
                )
            yield record_number, list(map(values.get, names))

    chunks = iter_row_chunks(iter_rows(), names, source, location_unit, stream.get_fraction_read)
    return SourceTable(source, TableLayout(tuple(names)), chunks, diagnostics, is_typed=True)


def _iter_line_records(blocks: Iterable[TextBlock], source: str) -> Iterator[_NumberedRecord]:
    for line_number, line in enumerate_nonblank_lines(blocks):
        yield _validate_record(line_number, _decode_json(line, line_number, source), f"{source}, line {line_number}")


def _read_document(blocks: Iterable[TextBlock], source: str) -> object:
    texts = []
    character_count = 0
    for block in blocks:
        texts.append(block.text)
        character_count += len(block.text)
        if character_count > MAX_JSON_LIST_LENGTH:
            raise DataError(
                f"{source} is a JSON list of over {MAX_JSON_LIST_LENGTH:,} characters, the limit. "
                "Save it as JSON Lines."
            )
    return _decode_json("".join(texts), 1, source)


def _select_records(
    document: object, source: str, sheet: str | None, expected_layout: ExpectedLayout, diagnostics: list[Diagnostic]
) -> list[object]:
    """Return `document` if it is a list, else its longest list of records, or else `document` as a single record."""
    if not isinstance(document, dict):
        return cast(list[object], document)
    record_lists = dict(_iter_record_lists(document, ""))
    is_record = any(not isinstance(document.get(name, []), list | dict) for name in expected_layout.column_names)
    if is_record or not record_lists:
        if all(isinstance(value, list | dict) for value in document.values()):
            raise _create_no_records_error(source)
        return [document]
    if sheet is not None:
        return record_lists[NameResolver(list(record_lists), source, "list").find(sheet)]
    longest_key = max(record_lists, key=lambda key: len(record_lists[key]))
    if len(record_lists) > 1:
        values: DiagnosticValues = {"source": source, "key": longest_key, "keys": list(record_lists)}
        diagnostics.append(Diagnostic(DiagnosticCode.RECORD_LIST_SELECTED, values=values))
    return record_lists[longest_key]


def _iter_record_lists(value: object, path: str) -> Iterator[tuple[str, list[object]]]:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        yield path.removeprefix("."), value
    elif isinstance(value, dict) and path.count(".") < 10:
        for key, child in value.items():
            yield from _iter_record_lists(child, f"{path}.{key}")


def _decode_json(text: str, line_number: int, source: str) -> object:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        location = f"{source}, line {line_number + error.lineno - 1}, character {error.colno}"
        raise DataError(f"{location}: this is not valid JSON ({error.msg}). Correct it.") from None
    except RecursionError, ValueError:
        raise DataError(f"{source}, line {line_number}: a value is nested too deeply or is too long.") from None


def _validate_record(record_number: int, values: object, location: str) -> _NumberedRecord:
    if not isinstance(values, dict):
        raise DataError(f"{location}: expected a JSON object. Correct or remove it.")
    return record_number, values


def _create_no_records_error(source: str) -> DataError:
    return DataError(
        f"{source} is JSON, but has neither a list of records nor a record on each line. "
        'Save it as one of those, as pandas does with orient="records".'
    )
