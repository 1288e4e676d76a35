"""Saving, loading, migration and validation of model files."""

import json
import pickle
import zipfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import rosenblatt as rb

SAVED_DIRECTORY = Path(__file__).parents[1] / "saved"
TABLE = {
    "price": ["1,5", "2,5", "?", "8,5", "9,5", "7,5"] * 2,
    "shop": ["a", "b", "a", None, "b", "c"] * 2,
    "sold": ["13/01/2024", "02/03/2024", None, "05/06/2024", "07/08/2024", "09/10/2024"] * 2,
    "remark": [f"it was {word} that day" for word in ("bad", "poor", "good", "fine")] * 3,
    "private": ["secret-cell"] * 12,
    "y": ["no", "no", "maybe", "yes", "yes", "yes", "yes", "no", "no", "no", "maybe", "yes"],
}


@pytest.fixture(scope="module", params=[None, "rbf"])
def model(request):
    return rb.train(TABLE, text="remark", ignore="private", kernel=request.param)


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "saved.model")
    return tmp_path / "saved.model"


def update_document(path, mutate):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(members["model.json"])
    mutate(document)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"model.json": json.dumps(document)}).items():
            archive.writestr(name, content)
    return path


def test_round_trip_preserves_scores_and_file_bytes(model, path, tmp_path):
    loaded = rb.load(path)
    assert np.array_equal(loaded.scores(TABLE), model.scores(TABLE))
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == path.read_bytes()


def test_file_omits_cells_of_misclassified_rows(model, path):
    assert model.summary.mistakes
    assert b"secret-cell" not in path.read_bytes()
    assert b"was bad that day" not in path.read_bytes()


@pytest.mark.parametrize("kind", ["linear", "kernel"])
def test_format_1_file_loads_with_recorded_scores_and_schema(kind):
    model = rb.load(SAVED_DIRECTORY / f"1-{kind}.model")
    recorded = json.loads((SAVED_DIRECTORY / "1-scores.json").read_text())[kind]
    np.testing.assert_allclose(model.scores(TABLE), recorded, rtol=1e-9, atol=1e-9)
    assert list(model.roles.values()) == ["number", "category", "date", "text", "left out"]
    assert (model.classes, model.summary.counts) == (("maybe", "no", "yes"), (2, 5, 5))


@pytest.mark.parametrize("kind", ["gates", "classes", "kernel", "updated", "sparse"])
def test_format_2_file_loads_with_recorded_scores_and_explanations(kind, tmp_path):
    test_path = SAVED_DIRECTORY / ("2-later.svm" if kind == "sparse" else "2-later.csv")
    recorded = json.loads((SAVED_DIRECTORY / "2-scores.json").read_text())[kind]
    rb.load(SAVED_DIRECTORY / f"2-{kind}.model").save(tmp_path / "again")
    for model in rb.load(SAVED_DIRECTORY / f"2-{kind}.model"), rb.load(tmp_path / "again"):
        np.testing.assert_allclose(model.scores(test_path), recorded["scores"], atol=1e-9)
        reasons = model.explain(test_path).to_numpy()[:14]
        # A kernel's reasons are computed along a permutation of the features, whose order has changed.
        np.testing.assert_allclose(reasons, recorded["reasons"], atol=0.2 if kind == "kernel" else 1e-9)
        assert model.importance == recorded["importance"]
        assert model.summary.accuracy == recorded["accuracy"]
        assert len(model.gates) == len(recorded["gates"])


@pytest.mark.parametrize("kind", ["gates", "classes", "updated"])
def test_format_2_model_supports_update_show_and_report(kind, run_cli, tmp_path):
    original_model = rb.load(SAVED_DIRECTORY / f"2-{kind}.model")
    test_path = SAVED_DIRECTORY / "2-later.csv"
    original_model.update(test_path).save(tmp_path / "new")
    updated_model = rb.load(tmp_path / "new")
    assert updated_model.summary.rows == original_model.summary.rows + 40
    assert updated_model.evaluate(test_path).log_loss < original_model.evaluate(test_path).log_loss
    assert np.abs(updated_model.probabilities(test_path) - original_model.probabilities(test_path)).mean() < 0.05
    assert "age ≥ 40 and plan = Basic" in run_cli("show", tmp_path / "new").out
    assert "age ≥ 40 and plan = Basic" in rb.report(original_model).html


def test_save_of_non_finite_model_leaves_existing_file_unchanged(model, path):
    original_bytes = path.read_bytes()
    additive_model = replace(
        model.predictor.additive_model, intercept=model.predictor.additive_model.intercept * np.inf
    )
    with pytest.raises(rb.DataError, match="was not written"):
        replace(model, predictor=replace(model.predictor, additive_model=additive_model)).save(path)
    assert path.read_bytes() == original_bytes


def test_load_of_newer_format_suggests_upgrade(path):
    with pytest.raises(rb.DataError, match=r"format version 5.*Upgrade"):
        rb.load(update_document(path, lambda document: document.update(version=5, tables="unknown")))


@pytest.mark.parametrize("content", [b"", b"x,y\n1,2\n", pickle.dumps({"weights": [1]})])
def test_load_rejects_file_that_is_not_a_model(write_file, content):
    with pytest.raises(rb.DataError, match="not a rosenblatt model"):
        rb.load(write_file(content))


@pytest.mark.parametrize(
    "mutate",
    [
        lambda document: document["summary"]["evaluation"]["confusion"].update(shape=[10**12]),
        lambda document: document["summary"]["evaluation"]["confusion"].update(type="O"),
        lambda document: document["bins"][0]["cuts"].append(1e9),
        lambda document: document["slopes"].append({"input": 99, "points": [0, 0, 0]}),
        lambda document: document["base"].__setitem__(0, float("nan")),
        lambda document: document["schema"]["label"]["classes"].pop(),
        lambda document: document["inputs"].pop(0),
        lambda document: document["schema"]["columns"][0].update(role="spell"),
        lambda document: document.pop("history"),
    ],
)
def test_load_rejects_inconsistent_document(path, mutate):
    with pytest.raises(rb.DataError, match="damaged"):
        rb.load(update_document(path, mutate))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40)
@given(st.floats(0.01, 0.999), st.integers(1, 255))
def test_corrupted_file_is_rejected_or_scores_identically(model, path, write_file, fraction, bit_mask):
    content = bytearray(path.read_bytes())
    offset = int(fraction * len(content))
    with pytest.raises(rb.DataError, match=r"cut short|truncated"):
        rb.load(write_file(bytes(content[:offset])))
    content[offset] ^= bit_mask
    with suppress(rb.DataError):
        assert np.array_equal(rb.load(write_file(bytes(content))).scores(TABLE), model.scores(TABLE))
