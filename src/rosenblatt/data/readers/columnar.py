"""Reading Parquet and Arrow files.

Polars panics on an interval column, and on a time zone such as +05:30, unless environment variables are set. They
would affect the caller's whole process, so a subprocess that runs this module converts such a file.
"""

import base64
import io
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, BinaryIO, cast

import numpy as np
import polars as pl

from rosenblatt.data.readers.frames import create_typed_table, is_serializable_list, normalize_dtype, normalize_frame
from rosenblatt.data.table import CELLS_PER_CHUNK, SourceTable, TableChunk
from rosenblatt.errors import DataError

ARROW_SIGNATURE_PATTERN = re.compile(rb"(?s)ARROW1\0|\xff{4}...\0")  # a file, or a stream
_UNNAMED_INDEX_PATTERN = re.compile(r"__index_level_\d+__|__null_dask_index__")
_OPT_IN_VARIABLES = {"POLARS_IGNORE_TIMEZONE_PARSE_ERROR": "1", "POLARS_IMPORT_INTERVAL_AS_STRUCT": "1"}
# A FlatBuffers string that is a UTC offset, other than the form +02:00, which Polars accepts.
_ARROW_OFFSET_PATTERN = re.compile(rb"[\x02-\x09]\0\0\0(?![-+]\d\d:00\0)(?:UTC|GMT)?[-+]\d{1,2}:?(?:\d\d)?\0")
# A Thrift SchemaElement: type FIXED_LEN_BYTE_ARRAY, length 12, repetition, name, converted type INTERVAL.
_PARQUET_INTERVAL_PATTERN = re.compile(rb"(?s)\x15\x0e\x15\x18\x15.\x18[^\0]{1,300}?\x25\x2a")


def read_columnar(file: BinaryIO | bytes, source: str, prefix: bytes, stack: ExitStack) -> SourceTable:
    """Read a Parquet or Arrow file. A named index is placed first, since the last column is the default label."""
    with _translate_polars_errors(source, prefix):
        pandas_metadata = _read_pandas_metadata(file, prefix)
        scan = _scan_or_convert_file(file, prefix, stack)
        dtypes = scan.collect_schema()
        row_count = scan.select(pl.len()).collect().item()
    visible_names = [name for name in dtypes if not _UNNAMED_INDEX_PATTERN.fullmatch(name)]
    index_names = [name for name in pandas_metadata.get("index_columns", ()) if name in visible_names]
    names = index_names + [name for name in visible_names if name not in index_names]
    unreadable_names = [name for name in names if _is_unreadable(dtypes[name])]
    chunk_row_count = CELLS_PER_CHUNK // max(len(names), 8)

    def iter_chunks() -> Iterator[TableChunk]:
        for offset in range(0, row_count, chunk_row_count):
            with _translate_polars_errors(source, prefix):
                cells = scan.drop(unreadable_names).slice(offset, chunk_row_count).collect()
            cells = cells.with_columns(pl.lit(None).alias(name) for name in unreadable_names)
            row_numbers = np.arange(cells.height) + offset + 1
            ordered_cells = pl.DataFrame([cells[name] for name in names])
            yield TableChunk(normalize_frame(ordered_cells), row_numbers, source, "row", row_numbers[-1] / row_count)

    table = create_typed_table(source, pl.Schema({name: dtypes[name] for name in names}), iter_chunks())
    pandas_columns = pandas_metadata.get("columns", ())
    categorical_names = {column["name"] for column in pandas_columns if column["pandas_type"] == "categorical"}
    return replace(
        table, index_columns=frozenset(index_names), categorical_columns=table.categorical_columns | categorical_names
    )


@contextmanager
def _translate_polars_errors(source: str, prefix: bytes) -> Iterator[None]:
    """Convert an error in reading a Parquet or Arrow file to a DataError."""
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError) as error:
        if "already validated: ParseError" in str(error):  # the panic on formatting a timestamp in such a zone
            raise DataError(f"{source} has a column with an unknown time zone. Convert it to UTC.") from error
        format_name = "an Arrow" if ARROW_SIGNATURE_PATTERN.match(prefix) else "a Parquet"
        raise DataError(f"{source} is {format_name} file that is damaged or truncated.") from error


def _is_unreadable(dtype: Any) -> bool:
    """Return whether Polars may fail to read a column of `dtype`. An interval is imported as a struct."""
    if dtype == pl.List:
        return _is_unreadable(dtype.inner)
    return bool(dtype == pl.Struct or getattr(dtype, "precision", 0) > 38)


def _read_pandas_metadata(file: BinaryIO | bytes, prefix: bytes) -> Any:
    if not ARROW_SIGNATURE_PATTERN.match(prefix):
        return json.loads(pl.read_parquet_metadata(_rewind_file(file)).get("pandas", "{}"))
    metadata_match = re.search(rb'\{"index_columns":[^\0]*\}(?=\0)', prefix)  # Polars does not expose it.
    return json.loads(metadata_match[0]) if metadata_match else {}


def _rewind_file(file: BinaryIO | bytes) -> BinaryIO | bytes:
    """Return `file` at offset 0. Polars reads from the descriptor's offset, and moves it."""
    if not isinstance(file, bytes):
        file.seek(0, os.SEEK_END)  # A seek within Python's buffer would not move the descriptor.
        file.seek(0)
    return file


def _scan_file(file: BinaryIO | bytes, prefix: bytes) -> pl.LazyFrame:
    file = _rewind_file(file)
    if not ARROW_SIGNATURE_PATTERN.match(prefix):
        return pl.scan_parquet(file)
    return pl.scan_ipc(file) if prefix.startswith(b"ARROW1") else pl.read_ipc_stream(file).lazy()


def _scan_or_convert_file(file: BinaryIO | bytes, prefix: bytes, stack: ExitStack) -> pl.LazyFrame:
    """Return a lazy frame of `file`, or of a converted temporary copy if Polars rejects its schema."""
    if not _has_opt_in_type(file, prefix):
        try:
            scan = _scan_file(file, prefix)
            scan.collect_schema()
            return scan
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            if not any(variable in str(error) for variable in _OPT_IN_VARIABLES):
                raise
    return pl.scan_ipc(_convert_in_subprocess(file, stack))


def _has_opt_in_type(file: BinaryIO | bytes, prefix: bytes) -> bool:
    """Return whether the schema's bytes show a type that needs `_OPT_IN_VARIABLES`.

    A wrong answer does not change the values. This only avoids the panic, which prints to standard error.
    """
    if ARROW_SIGNATURE_PATTERN.match(prefix):
        schema_start = 16 if prefix.startswith(b"ARROW1") else 8
        schema_length = int.from_bytes(prefix[schema_start - 4 : schema_start], "little")
        return bool(_ARROW_OFFSET_PATTERN.search(prefix, schema_start, schema_start + schema_length))
    arrow_schema = base64.b64decode(pl.read_parquet_metadata(_rewind_file(file)).get("ARROW:schema", ""))
    return bool(_ARROW_OFFSET_PATTERN.search(arrow_schema) or _PARQUET_INTERVAL_PATTERN.search(_read_footer(file)))


def _read_footer(file: BinaryIO | bytes) -> bytes:
    """Return the Thrift metadata of a Parquet file, which ends with the metadata's length and the signature."""
    stream = io.BytesIO(file) if isinstance(file, bytes) else file
    footer_end = stream.seek(-8, os.SEEK_END)
    footer_length = int.from_bytes(stream.read(4), "little")
    stream.seek(footer_end - footer_length)
    return stream.read(footer_length)


def _convert_in_subprocess(file: BinaryIO | bytes, stack: ExitStack) -> BinaryIO:
    """Return a temporary Arrow file with the contents of `file`, in types that Polars accepts."""
    converted_file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    process = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=file if isinstance(file, bytes) else None,
        stdin=None if isinstance(file, bytes) else file,
        stdout=converted_file,
        stderr=subprocess.PIPE,
        env=os.environ | _OPT_IN_VARIABLES | {"PYTHONPATH": os.pathsep.join(sys.path)},
        check=False,
    )
    if process.returncode:
        raise ValueError(process.stderr.decode(errors="replace"))
    converted_file.seek(0)
    return cast(BinaryIO, converted_file)


def _convert_standard_input() -> None:
    """Write the Parquet or Arrow file on standard input to standard output, without time zones or intervals."""
    file = sys.stdin.buffer if sys.stdin.seekable() else io.BytesIO(sys.stdin.buffer.read())
    file.seek(0)
    scan = _scan_file(file, prefix=file.read(8))
    dtypes = scan.collect_schema()
    columns = [_convert_column(pl.nth(index), dtype).alias(name) for index, (name, dtype) in enumerate(dtypes.items())]
    scan.select(columns).sink_ipc(sys.stdout.buffer, compression="lz4")


def _convert_column(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Return `column` with timestamps as strings, and as nulls if its type is excluded."""
    storage_dtype = dtype.ext_storage() if isinstance(dtype, pl.BaseExtension) else dtype
    if _is_unreadable(dtype):
        return pl.repeat(None, pl.len())
    if storage_dtype.is_nested() and not is_serializable_list(storage_dtype):
        return pl.repeat(None, pl.len(), dtype=pl.Binary)
    if storage_dtype == pl.Datetime:
        return column.map_batches(normalize_dtype, pl.String, is_elementwise=True)
    return column


if __name__ == "__main__":
    _convert_standard_input()
