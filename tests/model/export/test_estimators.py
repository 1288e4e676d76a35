"""The ONNX exports of the estimators, run in onnxruntime."""

import sys

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

import rosenblatt as rb

X = np.random.default_rng(0).integers(0, 10, (600, 3)) / 10
CLASS_INDICES = ((X[:, 0] > 0.45) ^ (X[:, 1] > 0.25)) + (X[:, 2] > 0.65).astype(int)


def assert_onnx_matches(onnx_engine, estimator, X_test):
    outputs = onnx_engine.run(estimator, {"X": X_test})
    scores = estimator.decision_function(X_test)
    assert outputs["prediction"].tolist() == estimator.predict(X_test).tolist()
    assert outputs["score"] == pytest.approx(scores.reshape(len(X_test), -1).max(axis=1), abs=1e-9)
    if not hasattr(estimator, "predict_proba"):
        assert list(outputs) == ["prediction", "score"]
        return
    probabilities = estimator.predict_proba(X_test)
    expected_probabilities = probabilities[:, 1] if len(estimator.classes_) == 2 else probabilities.max(axis=1)
    assert outputs["probability"] == pytest.approx(expected_probabilities, abs=1e-9)


@pytest.mark.parametrize(
    "labels",
    [
        CLASS_INDICES,
        CLASS_INDICES > 0,
        CLASS_INDICES * 1.0,
        np.array(["a", "é", "c"])[CLASS_INDICES],
        (CLASS_INDICES % 2).astype(str).astype(object),
    ],
    ids=["integer", "Boolean", "float", "text", "object"],
)
@pytest.mark.parametrize("options", [{}, {"multiclass": "ovr"}, {"margin": 0.1}], ids=str)
def test_perceptron_export_matches_estimator(onnx_engine, labels, options):
    assert_onnx_matches(onnx_engine, rb.Perceptron(**options).fit(X, labels), np.vstack([X, 1e5 * X[:50] - 4e4]))


def test_partial_fit_with_one_class_exports(onnx_engine):
    assert_onnx_matches(onnx_engine, rb.Perceptron().partial_fit(X, ["a"] * len(X)), np.vstack([X, -X]))


@pytest.mark.parametrize("labels", [CLASS_INDICES, CLASS_INDICES % 2], ids=["three", "two"])
def test_gate_perceptron_export_matches_on_bin_edges(onnx_engine, labels):
    estimator = rb.GatePerceptron().fit(X, labels)
    assert estimator.gates_
    grid = np.random.default_rng(1).integers(0, 20, (1000, 3)) / 20
    assert_onnx_matches(onnx_engine, estimator, np.vstack([grid, np.nextafter(grid, -1)]))


def test_kernel_perceptron_export_raises(tmp_path):
    with pytest.raises(rb.DataError, match=r"the poly kernel.*GatePerceptron"):
        rb.KernelPerceptron(kernel="poly").fit(X[:20], CLASS_INDICES[:20]).to_onnx(tmp_path / "m.onnx")


def test_unfitted_estimator_export_raises(tmp_path):
    with pytest.raises(NotFittedError):
        rb.Perceptron().to_onnx(tmp_path / "m.onnx")


def test_missing_onnx_extra_is_reported(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"\.\[onnx\]"):
        rb.Perceptron().fit(X, CLASS_INDICES).to_onnx(tmp_path / "m.onnx")
