"""Loading of a table model or a tagger, importing only the modules that it needs."""

from typing import Any

from rosenblatt.core.archive import ModelDocument, read_archive
from rosenblatt.utils.files import StrPath


def load(path: StrPath) -> Any:
    """Load a saved `Model` or `Tagger`. The file contains no code, so an untrusted file is safe to load.

    >>> from tempfile import TemporaryDirectory
    >>> from rosenblatt import train
    >>> with TemporaryDirectory() as directory:
    ...     train("wine").save(f"{directory}/wine.model")
    ...     load(f"{directory}/wine.model").classes
    ('class_0', 'class_1', 'class_2')
    """
    return read_archive(path, _read_document)


def _read_document(document: ModelDocument) -> Any:
    if document["kind"] == "tagger":
        from rosenblatt.tagging.tagger import read_tagger

        return read_tagger(document)
    from rosenblatt.model.model import read_model

    return read_model(document)
