"""The model file format: a zip archive of one JSON document and raw arrays."""

import io
import json
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np

from rosenblatt.errors import DataError
from rosenblatt.utils.files import StrPath, write_atomically
from rosenblatt.utils.output_kinds import OutputKind

FORMAT = "rosenblatt model"
VERSION = 4

type ModelDocument = dict[str, Any]

_DOCUMENT_NAME = "model.json"
_ALLOWED_DTYPES = {name: name for name in ("<f8", "<f4", "<i8", "<i4", "<u8", "<u4")}


def write_archive(path: StrPath, document: ModelDocument, deserialize: Callable[[ModelDocument], object]) -> None:
    """Write `document` to `path` atomically, after checking that `deserialize` can read it back."""
    array_buffers: list[bytes] = []

    def encode_value(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            return {"csr": [value.data, value.indices, value.indptr], "shape": value.shape}
        dtype = value.dtype.newbyteorder("<")
        array_buffers.append(value.astype(dtype, copy=False).tobytes())
        return {"array": f"{len(array_buffers)}.bin", "type": dtype.str, "shape": value.shape}

    buffer = io.BytesIO()
    try:
        versioned_document = {"format": FORMAT, "version": VERSION} | document
        document_json = json.dumps(versioned_document, default=encode_value, allow_nan=False)
        with zipfile.ZipFile(buffer, "w") as archive:
            # A ZipInfo has a fixed date, so saving a model is reproducible.
            archive.writestr(zipfile.ZipInfo(_DOCUMENT_NAME), document_json)
            for member_number, array_bytes in enumerate(array_buffers, 1):
                archive.writestr(zipfile.ZipInfo(f"{member_number}.bin"), array_bytes)
        deserialize(_read_document(buffer, path))
    except ValueError as error:
        raise DataError(
            f"{path} was not written, as the model could not be read back ({error}). Check the "
            "training data for very large numbers."
        ) from error
    output_kind = OutputKind.TAGGER if document["kind"] == "tagger" else OutputKind.MODEL
    with write_atomically(path, output_kind) as file:
        file.write(buffer.getbuffer())


def read_archive[Result](path: StrPath, deserialize: Callable[[ModelDocument], Result]) -> Result:
    """Return `deserialize` applied to the document at `path`. Raise DataError if the file is corrupt."""
    with Path(path).open("rb") as file:
        if _DOCUMENT_NAME.encode() not in file.read(64):
            raise _make_format_error(path)
        try:
            return deserialize(_read_document(file, path))
        except DataError:
            raise
        except Exception as error:  # zipfile, json and NumPy each raise several types for invalid bytes.
            raise DataError(f"{path} is a model file that is damaged or cut short. Copy or train it again.") from error


def _read_document(file: IO[bytes], path: StrPath) -> ModelDocument:
    file_size = file.seek(0, io.SEEK_END)
    with zipfile.ZipFile(file) as archive:
        # No member is compressed or read twice, so memory use is bounded by the file size.
        members = {member.filename: member for member in archive.infolist()}
        if sum(member.file_size for member in members.values()) > file_size:
            raise ValueError("the members are larger than the file")
        document_json = archive.read(members.pop(_DOCUMENT_NAME))
        header = json.loads(document_json)
        if header.get("format") != FORMAT:
            raise _make_format_error(path)
        if header["version"] > VERSION:
            raise DataError(
                f"{path} has format version {header['version']}, and this rosenblatt reads up to "
                f"{VERSION}. Upgrade rosenblatt to open it."
            )

        def decode_entry(entry: ModelDocument) -> Any:
            if entry.keys() == {"array", "type", "shape"}:
                array_bytes = archive.read(members.pop(entry["array"]))
                array = np.frombuffer(array_bytes, _ALLOWED_DTYPES[entry["type"]]).reshape(entry["shape"])
                if not np.isfinite(array).all():
                    raise ValueError("a number is not finite")
                return array
            if entry.keys() == {"csr", "shape"}:
                from scipy.sparse import csr_array

                matrix = csr_array(tuple(entry["csr"]), shape=tuple(entry["shape"]), copy=True)
                matrix.check_format(full_check=True)
                return matrix
            return entry

        document: ModelDocument = json.loads(document_json, object_hook=decode_entry)
        return document


def _make_format_error(path: StrPath) -> DataError:
    return DataError(f"{path} is not a rosenblatt model. Make one with train -o FILE.")
