"""Streaming decompression of a compressed file or a zip archive, with a limit on the decompressed size."""

import io
import re
import zipfile
from collections.abc import Callable, Iterator
from compression import bz2, gzip, lzma, zlib, zstd
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import BinaryIO, cast

from rosenblatt.errors import DataError
from rosenblatt.utils.text import format_list

MAX_DECOMPRESSED_SIZE = 2**30
MAX_COMPRESSION_RATIO = 200
_UNCHECKED_SIZE = 2**25  # Below this many bytes, buffering distorts the ratio, and the size is harmless.
_CODECS_BY_SIGNATURE: dict[bytes, tuple[str, Callable[[BinaryIO], object]]] = {
    rb"\x1f\x8b": ("gzip", gzip.open),
    rb"BZh[1-9]1AY&SY": ("bzip2", bz2.open),
    rb"\xfd7zXZ\0": ("xz", lzma.open),
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": ("Zstandard", zstd.open),  # A data frame or a skippable frame.
}
_NON_DATA_FILE_PATTERN = re.compile(r"(?i)[._].*|(?:readme|licen[cs]e|index)(?:\.txt|\.md)?|.*\.(?:names|pdf)")


class DecompressedStream:
    """The bytes of a file, decompressed if it is compressed or is a zip archive of one table."""

    def __init__(self, file: BinaryIO, source: str) -> None:
        self.source = source
        self._file = file
        self._size = file.seek(0, io.SEEK_END)
        self.reader = file
        self.compression = ""
        prefix = self.read_prefix(10)
        for pattern, (codec_name, open_codec) in _CODECS_BY_SIGNATURE.items():
            if re.match(pattern, prefix):
                self.reader = cast(BinaryIO, open_codec(file))
                self.compression = codec_name
        if prefix.startswith(b"PK\x03\x04"):
            self._open_zip()

    def read_prefix(self, byte_count: int) -> bytes:
        """Return the first `byte_count` bytes, and rewind the stream."""
        with self.translate_errors():
            self.reader.seek(0)
            data = self.reader.read(byte_count)
            self.reader.seek(0)
        return data

    def get_fraction_read(self) -> float:
        """Return the fraction of the file that has been read. Raise DataError if it exceeds the decompression limit."""
        fraction_read = min(1, self._file.tell() / max(self._size, 1))
        if self.compression and self.reader.tell() > _UNCHECKED_SIZE:
            self._check_size(self.reader.tell() / fraction_read)
        return fraction_read

    def read_all(self) -> bytes:
        blocks = []
        with self.translate_errors():
            while block := self.reader.read(_UNCHECKED_SIZE):
                blocks.append(block)
                self.get_fraction_read()
        return b"".join(blocks)

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Convert a decompression error within the context to a DataError."""
        try:
            yield
        except (EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile) as error:
            if not self.compression:
                raise
            raise DataError(f"{self.source} is a {self.compression} file that is damaged or truncated.") from error

    def _open_zip(self) -> None:
        try:
            archive = zipfile.ZipFile(self._file)
            self._check_size(sum(member.file_size for member in archive.infolist()))
            if {"[Content_Types].xml", "mimetype"}.intersection(archive.namelist()):
                return  # A workbook is a zip too.
            tables = [
                member.filename
                for member in archive.infolist()
                if member.file_size and not _NON_DATA_FILE_PATTERN.fullmatch(PurePosixPath(member.filename).name)
            ]
            if len(tables) != 1:
                contents = f"{format_list(tables)}. Unzip it, and give one" if tables else "no table"
                raise DataError(f"{self.source} is a zip file that contains {contents}.")
            self.reader = cast(BinaryIO, archive.open(tables[0]))
            self.compression = "zip"
        except (zipfile.BadZipFile, RuntimeError, NotImplementedError, UnicodeError) as error:
            raise DataError(
                f"{self.source} is not a workbook or a zip file that can be read: it is damaged, truncated or locked."
            ) from error

    def _check_size(self, decompressed_size: float) -> None:
        ratio = decompressed_size / self._size
        # No real table compresses by a factor of 2,000, so that ratio is rejected at any size.
        if ratio > MAX_COMPRESSION_RATIO and (
            decompressed_size > MAX_DECOMPRESSED_SIZE or ratio > 10 * MAX_COMPRESSION_RATIO
        ):
            raise DataError(
                f"{self.source} decompresses to over {MAX_COMPRESSION_RATIO} times its size, the limit for a large "
                "file. If it is a real table, decompress it first."
            )
