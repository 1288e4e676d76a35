"""Opening a file, a directory, standard input, a sample dataset or a data frame as a table."""

import io
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import BinaryIO, cast
from urllib.parse import unquote

import polars as pl

from rosenblatt.core.diagnostics import Diagnostic
from rosenblatt.data.name_lookup import NameResolver
from rosenblatt.data.readers import arff, databases, json_records, libsvm, text
from rosenblatt.data.readers.columnar import ARROW_SIGNATURE_PATTERN, read_columnar
from rosenblatt.data.readers.decompression import DecompressedStream
from rosenblatt.data.readers.delimited import read_delimited
from rosenblatt.data.readers.fork_check import check_not_forked
from rosenblatt.data.readers.frames import read_frame, read_sample_dataset
from rosenblatt.data.table import ExpectedLayout, ReadOptions, SourceTable, TableChunk, TableLayout, check_column_names
from rosenblatt.datasets import SAMPLE_NAMES
from rosenblatt.errors import DataError, suggest_name
from rosenblatt.message_templates import OptionReference

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_PARTITION_PATTERN = re.compile("([^=]+)=(.*)")  # a Hive partition directory: column=value
_NULL_PARTITION_VALUE = "__HIVE_DEFAULT_PARTITION__"
# The text formats among these would otherwise be misread as CSV.
_UNSUPPORTED_FORMAT_SIGNATURES = {
    "a Feather version 1": rb"FEA1",
    "a doubly compressed": rb"\x1f\x8b",
    "a fastText": rb"__label__\S+ ",
    "a JSON array": rb'\[\s*\[|\[ *[-0-9"][^][\n]*,[^][\n]*\]\r?\n',
    "a Matrix Market": rb"%%MatrixMarket",
    "an Orange": rb".*\n(?:.*\t)?(?:[cd]|continuous|discrete)\t.*\n(?:.*\t)?class[\t\r\n]",
    "a Vowpal Wabbit": rb"[-+]?[0-9][0-9.:, ]*(?: '?\w+)?(?: \|\w+ \S| ?\|\w* [^|\n]*\w:[-0-9.])",
    "an XML or HTML": rb"(?i)\s*(?:<\?xml |<!doctype html|<html\b|<table\b)",
}


@contextmanager
def open_table(data: object, read_options: ReadOptions, expected_layout: ExpectedLayout) -> Iterator[SourceTable]:
    """Open `data` as a table, whose chunks can be read until the context exits."""
    check_not_forked()
    with ExitStack() as stack:
        table = _open_source(data, read_options, expected_layout, stack)
        check_column_names(table.layout.column_names, table.source)
        names = read_options.explicit_names
        if names and list(table.layout.column_names[-len(names) :]) != names:
            raise DataError(
                t"{table.source} already has column names, and {OptionReference('names')} is for a table without them."
            )
        yield replace(table, chunks=(replace(chunk, read_options=read_options) for chunk in table.chunks))


def list_partition_files(directory: Path) -> list[Path]:
    """Return the files in `directory` and its partitions in natural order, except empty files, .* and _*."""
    part_paths = []
    visible_paths = (path for path in directory.iterdir() if not path.name.startswith((".", "_")))
    for path in sorted(visible_paths, key=_get_natural_sort_key):
        if path.is_dir() and not _PARTITION_PATTERN.fullmatch(path.name):
            raise _create_directory_error(f"{directory} is a directory that contains subdirectories")
        if path.is_dir():
            part_paths += list_partition_files(path)
        elif path.stat().st_size:
            part_paths.append(path)
    if not part_paths:
        raise _create_directory_error(f"{directory} is a directory that contains no files")
    return part_paths


def read_partition_chunks(
    part_path: Path, read_options: ReadOptions, layout: TableLayout, diagnostics: list[Diagnostic]
) -> Iterator[TableChunk]:
    """Yield the chunks of one file of a partitioned table, with its columns named and ordered as in `layout`."""
    expected_layout = layout if isinstance(layout, ExpectedLayout) else ExpectedLayout(**vars(layout))
    with open_table(part_path, read_options, expected_layout) as table:
        resolver = NameResolver(table.layout.column_names, table.source)
        partition_values = _parse_partition_values(part_path)
        stored_names = [name for name in layout.column_names if resolver.match(name) or name not in partition_values]
        if len(table.layout.column_names) != len(stored_names) or not all(map(resolver.match, stored_names)):
            raise _create_directory_error(f"{part_path} has other columns than the first file in its directory")
        for chunk in table.chunks:
            columns = {
                name: chunk.cells[resolver.find(name)]
                if resolver.match(name)
                else pl.repeat(partition_values[name], len(chunk), dtype=pl.String, eager=True)
                for name in layout.column_names
            }
            yield replace(chunk, cells=pl.DataFrame(columns))
        diagnostics += table.diagnostics


def _open_source(
    data: object, read_options: ReadOptions, expected_layout: ExpectedLayout, stack: ExitStack
) -> SourceTable:
    if not isinstance(data, str | os.PathLike):
        return read_frame(data)
    if data == "-":
        return _read_file(
            _copy_to_temporary_file(sys.stdin.buffer, stack), "standard input", read_options, expected_layout, stack
        )
    path = Path(data)
    if data in SAMPLE_NAMES and not path.is_file():
        return read_sample_dataset(str(data))
    if path.is_dir():
        return _read_directory(path, read_options, expected_layout, stack)
    try:
        file: BinaryIO = stack.enter_context(path.open("rb"))
    except FileNotFoundError:
        sibling_names = [sibling.name for sibling in path.parent.iterdir()] if path.parent.is_dir() else []
        hint = suggest_name(path.name, [*sibling_names, *SAMPLE_NAMES])
        raise DataError(f"There is no file {path}.{hint}") from None
    file = file if file.seekable() else _copy_to_temporary_file(file, stack)
    return _read_file(file, os.fspath(data), read_options, expected_layout, stack)


def _copy_to_temporary_file(pipe: BinaryIO, stack: ExitStack) -> BinaryIO:
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(pipe, copy)
    return cast(BinaryIO, copy)


def _read_file(
    file: BinaryIO, source: str, read_options: ReadOptions, expected_layout: ExpectedLayout, stack: ExitStack
) -> SourceTable:
    stream = DecompressedStream(file, source)
    prefix = stream.read_prefix(text.SNIFF_LENGTH)
    if prefix.startswith(_WORKBOOK_SIGNATURES):
        from rosenblatt.data.readers.workbook import read_workbook

        data = stream.read_all()
        if stream.compression and DecompressedStream(io.BytesIO(data), source).compression:
            raise DataError(f"{source} contains a zip file. Unzip it, and give the table inside.")
        return read_workbook(data, source, read_options, expected_layout)
    if prefix.startswith(b"PAR1\x15") or ARROW_SIGNATURE_PATTERN.match(prefix) or source.lower().endswith(".parquet"):
        file.seek(0)
        return read_columnar(stream.read_all() if stream.compression else file, source, prefix, stack)
    if prefix.startswith(databases.SQLITE_SIGNATURE):
        return databases.read_sqlite(_get_uncompressed_path(stream, stack), source, read_options.sheet, stack)
    if statistical_format := databases.detect_statistical_format(prefix):
        return databases.read_statistical_file(
            _get_uncompressed_path(stream, stack), source, statistical_format, read_options.encoding
        )
    for format_name, signature in _UNSUPPORTED_FORMAT_SIGNATURES.items():
        if read_options.delimiter is None and re.match(signature, prefix):
            raise DataError(f"{source} is {format_name} file, which is not supported. Save it as CSV or Parquet.")
    diagnostics: list[Diagnostic] = []
    encoding = read_options.encoding
    if not encoding:
        encoding, diagnostics = text.detect_stream_encoding(stream)
    table = _read_text(text.read_text_blocks(stream, encoding), stream, read_options, expected_layout)
    table.diagnostics[:0] = diagnostics
    return table


def _get_uncompressed_path(stream: DecompressedStream, stack: ExitStack) -> Path:
    """Return a path that a library can open: that of the file itself, or of a decompressed temporary copy."""
    if not stream.compression and Path(stream.source).is_file():
        return Path(stream.source)
    copy = Path(stack.enter_context(tempfile.TemporaryDirectory()), "table")
    copy.write_bytes(stream.read_all())
    return copy


def _read_text(
    blocks: Iterator[text.TextBlock],
    stream: DecompressedStream,
    read_options: ReadOptions,
    expected_layout: ExpectedLayout,
) -> SourceTable:
    first_block = next(blocks, text.TextBlock("")).skip_to_line(1 + (read_options.skip or 0))
    blocks = chain([first_block], blocks)
    prefix = first_block.text[: text.SNIFF_LENGTH]
    source = stream.source
    if read_options.delimiter is None:
        if arff.is_arff(first_block.text):
            return arff.read_arff(blocks, stream)
        if json_records.is_json(prefix):
            return json_records.read_json(blocks, stream, read_options.sheet, expected_layout)
        if libsvm.is_libsvm(prefix, expected_layout):
            return libsvm.read_libsvm(blocks, source, expected_layout)
    return read_delimited(blocks, source, read_options, expected_layout)


def _read_directory(
    directory: Path, read_options: ReadOptions, expected_layout: ExpectedLayout, stack: ExitStack
) -> SourceTable:
    part_paths = list_partition_files(directory)
    with open_table(part_paths[0], read_options, expected_layout) as first_table:
        stored_names = first_table.layout.column_names
    # The partition columns come first, so that the label is still the last.
    partition_names = [
        name for name in _parse_partition_values(part_paths[0].relative_to(directory)) if name not in stored_names
    ]
    layout = replace(first_table.layout, column_names=(*partition_names, *stored_names))
    diagnostics: list[Diagnostic] = []

    def iter_chunks() -> Generator[TableChunk]:
        part_layout = ExpectedLayout(**vars(layout), is_prediction=expected_layout.is_prediction)
        for part_index, part_path in enumerate(part_paths):
            for chunk in read_partition_chunks(part_path, read_options, part_layout, diagnostics):
                yield replace(chunk, fraction_read=(part_index + chunk.fraction_read) / len(part_paths))

    chunks = stack.enter_context(closing(iter_chunks()))
    return replace(first_table, source=os.fspath(directory), layout=layout, chunks=chunks, diagnostics=diagnostics)


def _parse_partition_values(part_path: Path) -> dict[str, str | None]:
    matches = filter(None, map(_PARTITION_PATTERN.fullmatch, part_path.parent.parts))
    return {unquote(match[1]): None if match[2] == _NULL_PARTITION_VALUE else unquote(match[2]) for match in matches}


def _get_natural_sort_key(path: Path) -> str:
    """Return the name with zero-padded numbers, so that Dask's part.10 sorts after part.9."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), path.name)


def _create_directory_error(problem: str) -> DataError:
    return DataError(f"{problem}. Give a file, or a directory that contains only the parts of one table.")
