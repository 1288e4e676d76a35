import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_limits

import rosenblatt as rb
from rosenblatt import DataError, GatePerceptron, Perceptron
from rosenblatt.estimators.matrix_model_state import deserialize_matrix_model

XOR = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]


def make_binary_inputs(input_count):
    return np.array(list(product([0, 1], repeat=input_count)))


def make_churn_data(row_count=1500, seed=0):
    """Return customers who churn if age >= 40 and fee < 25, with 5% of the labels flipped."""
    rng = np.random.default_rng(seed)
    columns = rng.integers(18, 80, row_count), rng.integers(1, 12, row_count) * 5, rng.random(row_count)
    frame = pd.DataFrame(dict(zip(["age", "fee", "noise"], columns, strict=True)))
    return frame, ((frame.age >= 40) & (frame.fee < 25)) ^ (rng.random(row_count) < 0.05)


def make_rings(row_count=900, seed=0, shear=0):
    X = np.random.default_rng(seed).uniform(-1, 1, (row_count, 2))
    return X, np.digitize(np.hypot(X[:, 0] + shear * X[:, 1], X[:, 1]), [0.5, 0.9])


@parametrize_with_checks(
    [GatePerceptron()],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{storage}_data": "a repeated row is visited twice"
        for storage in ("dense", "sparse")
    },
)
def test_gate_perceptron_passes_scikit_learn_checks(estimator, check):
    check(estimator)


def test_xor_fit_has_one_gate_and_equivalent_network():
    model = GatePerceptron().fit(*XOR)
    assert str(model.gates_) == "[x1 ≥ 0.5 and x2 ≥ 0.5]"
    assert rb.truth_table(model.network_) == rb.truth_table(rb.gates.XOR)
    assert "gate 1" in rb.diagram(model.network_)._repr_svg_()
    assert rb.plot(model.network_) is not None


@pytest.mark.parametrize("input_count", [2, 3, 4, 5, 6])
def test_random_truth_tables_are_fitted_exactly(input_count):
    X = make_binary_inputs(input_count)
    rng = np.random.default_rng(input_count)
    for y in [X.sum(axis=1) % 2, *(rng.permutation(len(X)) % 2 for _ in range(6))]:
        model = GatePerceptron().fit(X, y)
        assert model.predict(X).tolist() == model.network_(X).tolist() == y.tolist()


def test_incomplete_multiclass_bipolar_truth_table_is_fitted_exactly():
    X = make_binary_inputs(3)[1:]
    y = np.array(["none", "one", "two"])[(X[:, 0] ^ X[:, 1]) + X[:, 2]]
    assert (GatePerceptron().fit(2 * X - 1, y).predict(2 * X - 1) == y).all()


def test_linearly_separable_truth_table_has_no_gates():
    X = make_binary_inputs(5)
    model = GatePerceptron().fit(X, y := X @ [1, 1, 1, 3, 1] >= 3)
    assert model.gates_ == []
    assert (model.predict(X) == y).all()


def test_generating_rule_is_recovered_with_feature_names():
    frame, y = make_churn_data()
    model = GatePerceptron().fit(frame, y)
    assert str(model.gates_[0]) == "age ≥ 40 and fee < 25"
    assert len(model.gates_) <= 4
    assert model.score(*make_churn_data(seed=1)) > 0.93


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_network_matches_predictions_on_threshold_values(dtype):
    X, y = make_rings(3000, shear=1.5)
    X = X.round(1).astype(dtype)
    model = GatePerceptron().fit(X, y == 1)
    X_test = make_rings(seed=1)[0].round(1).astype(dtype)
    array_model = deserialize_matrix_model(model.__getstate__()["fit"]["matrix_model"])
    assert array_model.additive_model.interactions
    assert (model.network_(X_test) == model.predict(X_test)).all()


def test_network_accepts_feature_named_like_a_unit():
    frame = pd.DataFrame(XOR[0], columns=["output", "gate 1"])
    assert GatePerceptron().fit(frame, XOR[1]).network_(frame).tolist() == XOR[1]


def test_multiclass_model_shares_gates_and_has_no_network():
    model = GatePerceptron().fit(*make_rings())
    X, y = make_rings(seed=1)
    assert model.score(X, y) > 0.88
    assert model.gate_coef_.shape == (3, len(model.gates_))
    assert model.predict_proba(X)[np.arange(len(y)), y].mean() > 0.75
    with pytest.raises(AttributeError, match="two classes"):
        _ = model.network_


def test_zero_gates_matches_linear_perceptron():
    X, y = make_rings()
    assert (GatePerceptron(0).fit(X, y).coef_ == Perceptron().fit(X, y).coef_).all()


@pytest.mark.parametrize("max_gate_count", [1, 5])
def test_gates_parameter_limits_gate_count(max_gate_count):
    X = np.random.default_rng(0).normal(size=(4000, 12))
    y = ((X[:, :6] > 0.5) & (X[:, 6:] > 0.5)).any(axis=1)
    assert 0 < len(GatePerceptron(max_gate_count).fit(X, y).gates_) <= max_gate_count


@pytest.mark.parametrize("gates", [-1, 2.5, "many"])
def test_invalid_gates_parameter_is_rejected(gates):
    with pytest.raises(DataError, match="gates must be an integer"):
        GatePerceptron(gates).fit(*XOR)


def test_model_is_independent_of_threads_storage_and_pickling():
    X, y = make_rings(row_count=3000)
    with threadpool_limits(1):
        model = GatePerceptron().fit(X, y)
    threaded_model = GatePerceptron(n_jobs=2).fit(X, y)
    assert (threaded_model.decision_function(X) == model.decision_function(X)).all()
    sparse_model = GatePerceptron().fit(sparse.csr_array(X), y)
    assert sparse_model.gates_ == model.gates_
    assert sparse_model.predict_proba(sparse.csr_array(X)) == pytest.approx(model.predict_proba(X))
    assert str(pickle.loads(pickle.dumps(model)).gates_) == str(model.gates_)


def test_zero_weight_rows_do_not_affect_gates():
    frame, y = make_churn_data()
    contaminated_data = pd.concat([frame, frame]), np.append(y, (frame.noise - 0.5).abs() < 0.2)
    model = GatePerceptron().fit(*contaminated_data, sample_weight=np.repeat([1, 0], len(y)))
    assert model.gates_ == GatePerceptron().fit(frame, y).gates_


def test_balanced_class_weight_increases_rare_class_recall():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (3000, 2))
    y = (np.abs(X).max(axis=1) < 0.3) & (rng.random(3000) < 0.25)
    assert GatePerceptron().fit(X, y).predict(X[y]).mean() < 0.3
    assert GatePerceptron(class_weight="balanced").fit(X, y).predict(X[y]).mean() > 0.9


@pytest.mark.parametrize(("scale", "shift"), [(1e-200, 0), (1e200, 0), (1, 1e9)])
def test_accuracy_is_invariant_to_feature_scale_and_offset(scale, shift):
    X, y = make_rings()
    X_test, y_test = make_rings(seed=1)
    model = GatePerceptron().fit(X * scale + shift, y)
    assert model.score(X_test * scale + shift, y_test) > 0.88


def test_coef_exists_only_for_linear_model():
    frame, y = make_churn_data()
    model = GatePerceptron(0).fit(frame, y)
    expected_scores = frame.to_numpy() @ model.coef_[0] + model.intercept_
    np.testing.assert_allclose(model.decision_function(frame), expected_scores, atol=1e-9)
    assert not hasattr(model.set_params(gates=None).fit(frame, y), "coef_")
    assert not hasattr(GatePerceptron(interactions=0).fit(frame, y), "coef_")


def test_scores_are_additive_without_interactions():
    X, y = make_rings()
    compute_scores = GatePerceptron(interactions=0).fit(X, y == 0).decision_function
    corner_scores = compute_scores([[0, 0], [0.9, 0.9], [0, 0.9], [0.9, 0]])
    assert corner_scores.argmax() == 0
    assert corner_scores[0] + corner_scores[1] == pytest.approx(corner_scores[2] + corner_scores[3])


def test_select_from_model_keeps_both_xor_features():
    X = np.random.default_rng(0).normal(size=(2000, 10))
    selector = SelectFromModel(GatePerceptron()).fit(X, (X[:, 2] > 0) ^ (X[:, 7] > 0))
    assert selector.get_support(indices=True).tolist() == [2, 7]
    assert selector.estimator_.feature_importances_[[2, 7]] == pytest.approx([0.5, 0.5], abs=0.05)


def test_select_from_model_keeps_features_with_only_nonlinear_effects():
    X = np.random.default_rng(0).normal(size=(2000, 10))
    y = ((X[:, 2] > 0) == (X[:, 7] > 0)) & (np.abs(X[:, 4]) < 1.2)
    selector = SelectFromModel(GatePerceptron()).fit(X, y)
    assert selector.get_support(indices=True).tolist() == [2, 4, 7]
    assert selector.estimator_.feature_importances_.sum() == pytest.approx(1)


def test_accuracy_matches_logistic_regression_on_highly_correlated_features():
    """Each class is a smooth waveform, sampled at 90 points."""
    rng = np.random.default_rng(0)
    y = np.arange(600) % 15
    sine_basis = np.sin(np.outer(np.arange(1, 9), np.linspace(0, 3, 90)))
    X = (rng.normal(size=(15, 8))[y] + 0.6 * rng.normal(size=(600, 8))) @ sine_basis
    logistic = make_pipeline(StandardScaler(), LogisticRegression()).fit(X[:300], y[:300])
    model = GatePerceptron().fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > logistic.score(X[300:], y[300:]) - 0.05
