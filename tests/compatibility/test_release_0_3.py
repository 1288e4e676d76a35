"""Files and pickles written by release 0.3.0 load, and give the outputs that it recorded.

The files in `release_0_3` hold synthetic data, and are never regenerated.
"""

import json
import pickle
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import rosenblatt as rb

RELEASE_DIRECTORY = Path(__file__).parent / "release_0_3"
ROWS_PATH = RELEASE_DIRECTORY / "rows.csv"


def read_expected(name):
    return json.loads((RELEASE_DIRECTORY / f"{name}.json").read_text(encoding="utf-8"))


def load_pickle(name):
    return pickle.loads((RELEASE_DIRECTORY / f"{name}.pickle").read_bytes())


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-9)


MODELS = read_expected("models")
ESTIMATOR_DATA = read_expected("estimators")
ESTIMATORS = ESTIMATOR_DATA["estimators"]
ENCODER_DATA = read_expected("table_encoders")
TAGGER_DATA = read_expected("taggers")
OBJECT_DATA = read_expected("objects")


def get_estimator_input(estimator):
    X = np.array(ESTIMATOR_DATA["X"])
    has_names = hasattr(estimator, "feature_names_in_")
    return pd.DataFrame(X, columns=ESTIMATOR_DATA["columns"]) if has_names else X


@pytest.mark.parametrize("is_resaved", [False, True], ids=["original", "resaved"])
@pytest.mark.parametrize("name", MODELS)
def test_model_file_gives_recorded_outputs(name, is_resaved, tmp_path):
    model, expected = rb.load(RELEASE_DIRECTORY / f"{name}.model"), MODELS[name]
    if is_resaved:
        model.save(tmp_path / "resaved.model")
        model = rb.load(tmp_path / "resaved.model")

    assert_close(model.scores(ROWS_PATH), expected["scores"])
    assert_close(model.explain(ROWS_PATH).to_numpy()[:8], expected["contributions"])
    assert model.predict(ROWS_PATH).tolist() == expected["predictions"]
    if "points" in expected:
        assert model.points(ROWS_PATH).tolist() == expected["points"]

    assert list(model.classes) == expected["classes"]
    assert model.roles == expected["roles"]
    assert model.importance == expected["importance"]
    assert model.threshold == expected["threshold"]
    assert model.gates == expected["gates"]
    assert [list(pair) for pair in model.pairs] == expected["pairs"]
    assert model.summary.accuracy == expected["accuracy"]
    assert model.summary.rows == expected["rows"]
    assert model.summary.judged_by == expected["judged_by"]
    assert list(model.summary.notes) == expected["notes"]


@pytest.mark.parametrize("name", [name for name in MODELS if name != "kernel"])
def test_model_file_can_be_updated(name):
    model = rb.load(RELEASE_DIRECTORY / f"{name}.model")
    assert model.update(ROWS_PATH).summary.rows == MODELS[name]["rows"] + 40


@pytest.mark.parametrize("name", ESTIMATORS)
def test_estimator_pickle_keeps_class_and_parameters(name):
    estimator, expected = load_pickle(name), ESTIMATORS[name]
    assert type(estimator) is getattr(rb, expected["class"])
    assert estimator.get_params().items() >= expected["parameters"].items()


@pytest.mark.parametrize("name", [name for name in ESTIMATORS if "scores" in ESTIMATORS[name]])
def test_fitted_estimator_pickle_gives_recorded_outputs(name):
    estimator, expected = load_pickle(name), ESTIMATORS[name]
    X = get_estimator_input(estimator)
    assert_close(estimator.decision_function(X), expected["scores"])
    assert estimator.predict(X).tolist() == expected["predictions"]
    for attribute in expected.keys() & {"gates_", "items_", "unit_"}:
        assert str(getattr(estimator, attribute)) == expected[attribute]


@pytest.mark.parametrize("name", [name for name in ESTIMATORS if "scores_after_partial_fit" in ESTIMATORS[name]])
def test_perceptron_pickle_resumes_partial_fit(name):
    estimator = load_pickle(name)
    X = get_estimator_input(estimator)
    y = ESTIMATOR_DATA["binary_labels" if len(estimator.classes_) == 2 else "multiclass_labels"]
    estimator.partial_fit(X, y)
    assert_close(estimator.decision_function(X), ESTIMATORS[name]["scores_after_partial_fit"])


@pytest.mark.parametrize("name", ENCODER_DATA["encoders"])
def test_table_encoder_pickle_gives_recorded_matrix(name):
    encoder, expected = load_pickle(name), ENCODER_DATA["encoders"][name]
    matrix = encoder.transform(pl.read_csv(ROWS_PATH).select(ENCODER_DATA["columns"]))
    assert encoder.get_feature_names_out().tolist() == expected["feature_names"]
    assert_close(sparse.csr_array(matrix).toarray()[:5], expected["matrix"])


@pytest.mark.parametrize("file_name", TAGGER_DATA["taggers"])
def test_tagger_gives_recorded_tags_and_resumes_partial_fit(file_name):
    path, expected = RELEASE_DIRECTORY / file_name, TAGGER_DATA["taggers"][file_name]
    tagger = load_pickle(path.stem) if path.suffix == ".pickle" else rb.load(path)
    sentences, tags = TAGGER_DATA["sentences"], TAGGER_DATA["tags"]
    assert tagger.predict(sentences) == expected["predictions"]
    tagger.partial_fit(sentences[:6], tags[:6])
    assert tagger.predict(sentences) == expected["predictions_after_partial_fit"]


def test_model_pickle_keeps_scores_and_unsaved_data():
    model, expected = load_pickle("model"), OBJECT_DATA["model"]
    assert type(model) is rb.Model
    assert_close(model.scores(expected["table"]), expected["scores"])
    assert model.importance == expected["importance"]
    assert model.summary.held_out.scores.tolist() == expected["held_out_scores"]
    assert [mistake.cells for mistake in model.summary.mistakes] == expected["mistake_cells"]


def test_model_pickle_is_saved_without_the_cell_that_a_note_quoted(tmp_path):
    assert b'"secret"' in (RELEASE_DIRECTORY / "model.pickle").read_bytes()
    load_pickle("model").save(tmp_path / "saved.model")
    assert b"secret" not in (tmp_path / "saved.model").read_bytes()


def test_pipeline_pickle_gives_recorded_scores():
    frame = pl.DataFrame(OBJECT_DATA["model"]["table"]).drop("y")
    pipeline = load_pickle("pipeline")
    assert_close(pipeline.decision_function(frame), OBJECT_DATA["pipeline"]["scores"])
    assert isinstance(pipeline[0].transform(frame), pl.DataFrame)


@pytest.mark.parametrize("is_repickled", [False, True], ids=["original", "repickled"])
@pytest.mark.parametrize("name", OBJECT_DATA["runs"])
def test_run_pickle_replays_recorded_updates(name, is_repickled):
    run, expected = load_pickle("runs")[name], OBJECT_DATA["runs"][name]
    if is_repickled:
        run = pickle.loads(pickle.dumps(run))
    assert type(run) is rb.Run
    assert repr(run) == expected["repr"]
    assert run.weights.tolist() == expected["weights"]
    assert run.errors.tolist() == expected["errors"]
    assert run.rows.tolist() == expected["rows"]


def test_logic_and_proof_pickles_keep_their_values():
    objects, corners = load_pickle("logic"), [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert objects["unit"] == rb.Unit([1, Fraction(1, 3)], -1, ["a", "b"])
    assert objects["network"](corners).tolist() == [0, 1, 1, 0]
    assert str(objects["truth_table"]) == str(rb.truth_table("a & b"))
    assert objects["verdict"].verify(corners, [0, 0, 0, 1])
    assert objects["margin"].distance == pytest.approx(2)


def test_joblib_loads_a_stream_pickle():
    estimator = joblib.load(RELEASE_DIRECTORY / "stream.pickle")
    assert_close(estimator.decision_function(get_estimator_input(estimator)), ESTIMATORS["stream"]["scores"])


def test_pickle_loads_in_a_new_process_and_migration_is_imported_only_then():
    script = """if True:
        import pickle, sys
        import rosenblatt
        rosenblatt.Tagger
        assert "rosenblatt.core.legacy_pickles" not in sys.modules
        with open(sys.argv[1], "rb") as file:
            assert pickle.load(file).classes_
    """
    subprocess.run([sys.executable, "-c", script, RELEASE_DIRECTORY / "tagger.pickle"], check=True)
