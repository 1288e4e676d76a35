"""Migration of model files of formats 1 to 3 to format 4, as they are loaded."""

import numpy as np
import polars as pl

from rosenblatt.core.archive import ModelDocument
from rosenblatt.gam.bins import UNBOUNDED
from rosenblatt.model.serialization.format_2 import migrate_format_2
from rosenblatt.model.serialization.schema import StoredColumn

_FORMAT_1_TOKEN_PATTERN = r"[\p{Han}\p{Hiragana}\p{Katakana}]|\w+|[\p{Sc}\p{Extended_Pictographic}!?]"


def migrate_document(document: ModelDocument) -> ModelDocument:
    """Return `document` in the layout of the current format. Its "version" key is unchanged."""
    version = document["version"]
    if version == 1:
        document = _migrate_format_1(document)
    if version <= 2:
        document = migrate_format_2(document)
    return _migrate_format_3(document) if version <= 3 else document


def _migrate_format_3(document: ModelDocument) -> ModelDocument:
    """Wrap each note, which format 3 stored as a sentence, in a diagnostic."""
    summary = document["summary"]
    diagnostics = [{"code": "stored_text", "column": None, "values": {"text": note}} for note in summary["notes"]]
    return document | {"summary": summary | {"diagnostics": diagnostics}}


def _migrate_format_1(document: ModelDocument) -> ModelDocument:
    """Return the equivalent document of format 2, with zeros for the statistics that format 1 lacks."""
    encoders = _build_format_2_encoders(document["encoding"]["coded"])
    encoder_offsets = np.zeros((len(encoders), len(document["rule"]["bias"])))
    feature_zeros = 0 * document["spreads"]
    return document | {
        "schema": {"layout": document["shape"], "columns": document["columns"], "label": document["label"]},
        "encoding": {"encoders": encoders},
        "gates": [],
        "shares": [],
        "if_unknown": encoder_offsets,
        "centres": encoder_offsets,
        "profile": {
            "means": feature_zeros,
            "deviations": document["spreads"],
            "rows": feature_zeros,
            "importance": {},
            "class_means": np.tile(feature_zeros, (len(document["label"]["classes"]), 1)),
        },
        "recipe": None,
        "threshold": None,
    }


def _build_format_2_encoders(entries: list[ModelDocument]) -> list[ModelDocument]:
    """Return encoders in the feature order of format 1: the values of numbers and dates, and then all others."""
    value_encoders = []
    other_encoders = []
    for entry in entries:
        column = StoredColumn.from_document(entry["column"]).to_column()
        common: ModelDocument = {"column": column.name, "missing": 1.0}
        if column.type.is_number or column.type.is_date:
            kind = "number" if column.type.is_number else "trend"
            value_encoders.append(common | {"kind": kind, "fill": entry["fill"], "low": -UNBOUNDED, "high": UNBOUNDED})
            if entry["has_gaps"]:
                other_encoders.append(common | {"kind": "missing"})
        if column.type.is_date:
            other_encoders.append(common | {"kind": "calendar", "part": "weekday", "periods": [*range(7)]})
            other_encoders.append(common | {"kind": "calendar", "part": "month", "periods": [*range(12)]})
        elif column.type.is_categorical:
            keys = column.compute_keys(pl.Series(entry["levels"], dtype=pl.String)).fill_null("").to_list()
            levels = {"levels": entry["levels"], "keys": keys, "variants": [], "pooled": False}
            other_encoders.append(common | {"kind": "category"} | levels)
        elif column.type.is_text:
            tokenizer = {"pattern": _FORMAT_1_TOKEN_PATTERN, "ngrams": False}
            vocabulary = {"terms": entry["levels"], "rarity": None, "slots": 2**20}
            other_encoders.append(common | {"kind": "text", "tokenizer": tokenizer} | vocabulary)
        elif column.type.is_sparse:
            other_encoders.append(common | {"kind": "sparse", "indices": entry["indices"]})
    return value_encoders + other_encoders
