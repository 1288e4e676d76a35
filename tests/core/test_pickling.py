"""A pickle names only public classes, built-in types and arrays, and restores an equivalent object."""

import copy
import io
import pickle

import joblib
import numpy as np
import pytest
from scipy import sparse

import rosenblatt as rb

X = np.random.default_rng(0).normal(size=(120, 4))
Y = (X[:, 0] * X[:, 1] > 0) + 1 * (X[:, 2] > 1)
TABLE = {
    "price": ["unique-cell", *map(str, X[1:, 0].round(2))],
    "shop": ["north", "south", "east"] * 40,
    "remark": [f"it was {word} that day" for word in ("bad", "poor", "good", "fine")] * 30,
    "label": (X[:, 0] + X[:, 3] > 0).tolist(),
}
SENTENCES = [["the", "dog", "barks"], ["a", "cat", "sleeps"], ["the", "cat", "barks"], ["dogs", "sleep"]]
TAGS = [["DET", "NOUN", "VERB"]] * 3 + [["NOUN", "VERB"]]

ESTIMATOR_CLASSES = [
    rb.Perceptron,
    rb.KernelPerceptron,
    rb.GatePerceptron,
    rb.PointsPerceptron,
    rb.TableEncoder,
    rb.Tagger,
]
FACTORIES = {
    "perceptron": lambda: rb.Perceptron().fit(X, Y),
    "stream": lambda: rb.Perceptron().partial_fit(X, Y),
    "pocket_stream": lambda: rb.Perceptron(keep="best").partial_fit(X, Y),
    "kernel": lambda: rb.KernelPerceptron().fit(X, Y),
    "sparse_kernel": lambda: rb.KernelPerceptron().fit(sparse.csr_array(X), Y),
    "gate": lambda: rb.GatePerceptron().fit(X, Y),
    "linear_gate": lambda: rb.GatePerceptron(gates=0).fit(X, Y),
    "points": lambda: rb.PointsPerceptron().fit(X, X[:, 0] > 0),
    "encoder": lambda: rb.TableEncoder(text="remark").fit(TABLE),
    "tagger": lambda: rb.Tagger(min_rows=1).fit(SENTENCES, TAGS),
    "tagger_stream": lambda: rb.Tagger().partial_fit(SENTENCES, TAGS),
    "model": lambda: rb.train(TABLE, text="remark"),
}


class PublicNameUnpickler(pickle.Unpickler):
    def find_class(self, module, name):
        is_public = module == "rosenblatt" and name in rb.__all__
        assert is_public or module.partition(".")[0] in ("builtins", "numpy", "scipy"), f"{module}.{name}"
        return super().find_class(module, name)


def round_trip(instance):
    return PublicNameUnpickler(io.BytesIO(pickle.dumps(instance))).load()


def compute_outputs(instance):
    if isinstance(instance, rb.Tagger):
        return instance.predict(SENTENCES), instance.strongest(None), instance.transitions()
    if isinstance(instance, rb.TableEncoder):
        return sparse.csr_array(instance.transform(TABLE)).toarray().tolist(), list(instance.get_feature_names_out())
    if isinstance(instance, rb.Model):
        return instance.scores(TABLE).tolist(), instance.summary.notes, rb.report(instance).html
    return instance.decision_function(X).tolist(), repr(getattr(instance, "items_", None))


@pytest.fixture(scope="module", params=FACTORIES)
def fitted_instance(request):
    return FACTORIES[request.param]()


@pytest.mark.parametrize("duplicate", [round_trip, copy.deepcopy, copy.copy])
def test_copy_of_fitted_object_gives_identical_outputs(fitted_instance, duplicate):
    expected_outputs = compute_outputs(fitted_instance)  # This also fills the cached properties.
    assert compute_outputs(duplicate(fitted_instance)) == expected_outputs


def test_state_contains_no_private_attribute_names(fitted_instance):
    compute_outputs(fitted_instance)
    state = fitted_instance.__getstate__()
    assert [name for name in (*state, *state.get("attributes", ())) if name.startswith("_")] == []


def test_newer_state_version_raises_upgrade_error(fitted_instance):
    state = fitted_instance.__getstate__()
    state["state_version"] += 1
    with pytest.raises(rb.DataError, match="Upgrade rosenblatt"):
        object.__new__(type(fitted_instance)).__setstate__(state)


@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
def test_unfitted_estimator_keeps_parameters_and_added_attributes(estimator_class):
    estimator = estimator_class()
    estimator._added_by_caller = 5
    restored_estimator = round_trip(estimator)
    assert restored_estimator.get_params() == estimator.get_params()
    assert restored_estimator._added_by_caller == 5
    assert not restored_estimator.__sklearn_is_fitted__()


@pytest.mark.parametrize("to_matrix", [np.asarray, np.float32, sparse.csr_array])
@pytest.mark.parametrize(
    "parameters",
    [{}, {"keep": "best"}, {"class_weight": {0: 3}}, {"margin": 0, "scale": False, "keep": "last"}],
    ids=["default", "pocket", "weighted", "textbook"],
)
def test_stream_resumes_exactly_after_each_round_trip(parameters, to_matrix):
    original_model = rb.Perceptron(**parameters)
    restored_model = rb.Perceptron(**parameters)
    for row_indices in np.split(np.arange(len(X)), [1, 3, 100, 101, 102]):
        original_model.partial_fit(to_matrix(X[row_indices]), Y[row_indices])
        restored_model = round_trip(restored_model.partial_fit(to_matrix(X[row_indices]), Y[row_indices]))
    np.testing.assert_array_equal(restored_model.coef_, original_model.coef_)
    np.testing.assert_array_equal(restored_model.intercept_, original_model.intercept_)


def test_tagger_stream_resumes_exactly_from_read_only_arrays(tmp_path):
    sentences, tags = rb.read_corpus("english")
    original_tagger = rb.Tagger().partial_fit(sentences[:40], tags[:40])
    joblib.dump(original_tagger, tmp_path / "tagger")
    restored_tagger = joblib.load(tmp_path / "tagger", mmap_mode="r")
    for tagger in (original_tagger, restored_tagger):
        tagger.partial_fit(sentences[20:80], tags[20:80])
    assert compute_outputs(restored_tagger) == compute_outputs(original_tagger)


def test_model_keeps_the_row_level_data_that_its_file_omits():
    original_model = FACTORIES["model"]()
    restored_model = round_trip(original_model)
    assert any("unique-cell" in note for note in restored_model.summary.notes)
    assert restored_model.summary.mistakes[0].cells
    assert restored_model.summary.mistakes == original_model.summary.mistakes
    np.testing.assert_array_equal(restored_model.summary.held_out.scores, original_model.summary.held_out.scores)
