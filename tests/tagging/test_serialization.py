import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rosenblatt as rb
from rosenblatt.core.archive import read_archive, write_archive

SAVED_DIRECTORY = Path(__file__).parent / "saved"


def test_format_3_tagger_reproduces_recorded_outputs():
    tagger = rb.load(SAVED_DIRECTORY / "3-tagger.model")
    recorded_outputs = json.loads((SAVED_DIRECTORY / "3-tagger.json").read_text("utf-8"))
    assert tagger.predict(recorded_outputs["sentences"]) == recorded_outputs["tags"]
    assert tagger.mask_known_words(recorded_outputs["words"]) == recorded_outputs["known"]
    assert {tag: features[0][1] for tag, features in tagger.strongest(1).items()} == recorded_outputs["strongest"]


def test_save_load_round_trip_preserves_predictions_and_bytes(english_corpus, tagger, tmp_path):
    tagger.save(tmp_path / "first")
    loaded_tagger = rb.load(tmp_path / "first")
    assert loaded_tagger.predict(english_corpus[0]) == tagger.predict(english_corpus[0])
    assert loaded_tagger.get_params() == tagger.get_params()
    loaded_tagger.save(tmp_path / "second")
    assert (tmp_path / "second").read_bytes() == (tmp_path / "first").read_bytes()


@pytest.mark.parametrize(("min_rows", "is_stored"), [(2, True), (3, False)])
def test_saved_file_omits_words_below_min_rows(english_corpus, tmp_path, min_rows, is_stored):
    sentences = [*english_corpus[0], ["Zqxv", "met", "Zqxv"], ["Ask", "zqxv"]]
    tags = [*english_corpus[1], ["PROPN", "VERB", "PROPN"], ["VERB", "PROPN"]]
    rb.Tagger(min_rows=min_rows).fit(sentences, tags).save(tmp_path / "model")
    assert (b"zqx" in (tmp_path / "model").read_bytes().lower()) == is_stored
    assert rb.load(tmp_path / "model").mask_known_words(["zqxv"]) == [is_stored]


def test_loading_tagger_imports_no_heavy_dependency():
    heavy_modules = "{'polars', 'sklearn', 'scipy', 'numba'}"
    script = f"import sys, rosenblatt as rb; rb.load(sys.argv[1]); print({heavy_modules} & set(sys.modules))"
    command = [sys.executable, "-c", script, SAVED_DIRECTORY / "3-tagger.model"]
    assert subprocess.run(command, capture_output=True, text=True).stdout.strip() == "set()"


@pytest.mark.parametrize(
    ("key_path", "corrupt"),
    [
        ("templates", lambda array: array + np.array([0, 1, 0])),
        ("templates", lambda array: array + np.array([17, 0, 0])),
        ("templates", lambda array: array - np.array([0, 0, 1])),
        ("templates", lambda array: array[::-1]),
        ("templates", lambda array: array[:0]),
        ("tags", lambda tags: tags[1:]),
        ("tags", lambda tags: [tags[1], *tags[1:]]),
        ("transitions", lambda array: array[:, 1:]),
        ("transitions", lambda array: array.astype(np.float64)),
        ("seen", lambda array: array + 1),
        ("features.keys", lambda array: array[1:]),
        ("features.names", lambda names: names + "\n"),
        ("features.templates", lambda array: array + 1),
        ("weights.features", lambda array: array + 2**20),
        ("weights.features", lambda array: -array),
        ("weights.tags", lambda array: array + 1),
        ("weights.tags", lambda array: array - 1),
        ("weights.values", lambda array: array[1:]),
        ("reading", lambda _: {"CoNLL": 1}),
    ],
)
def test_load_rejects_invalid_index_or_shape(key_path, corrupt, tmp_path):
    document = section = read_archive(SAVED_DIRECTORY / "3-tagger.model", dict)
    *parent_keys, key = key_path.split(".")
    for parent_key in parent_keys:
        section = section[parent_key]
    section[key] = corrupt(section[key])
    write_archive(tmp_path / "model", document, dict)
    with pytest.raises(rb.DataError, match="damaged"):
        rb.load(tmp_path / "model")
