from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import nnls
from sklearn.svm import SVC

from rosenblatt import DataError, Unit, datasets, max_margin, separability


def test_ntu_dataset_matches_known_margin_radius_and_bound(data_directory):
    table = np.loadtxt(data_directory / "ntu" / "hw1_15_train.dat")
    margin_solution = max_margin(table[:, :-1], table[:, -1])
    assert (margin_solution.margin, margin_solution.radius) == pytest.approx((0.066458, 2.05053), rel=1e-5)
    assert int(margin_solution.bound) == 952


def test_sonar_matches_known_margin_radius_and_bound(data_directory):
    table = np.loadtxt(data_directory / "sonar.csv", delimiter=",", dtype=str)
    margin_solution = max_margin(table[:, :-1].astype(float), table[:, -1])
    assert (margin_solution.margin, margin_solution.radius) == pytest.approx((0.00107931, 4.05347), rel=1e-5)
    assert margin_solution.bound == pytest.approx(1.41e7, rel=1e-3)


@pytest.mark.parametrize("matrix_type", [np.asarray, sparse.csr_array])
def test_margin_matches_nnls_and_is_attained_by_unit(matrix_type):
    X = np.random.default_rng(0).normal(size=(2000, 6))
    signs = np.sign(X @ np.arange(6) + 1)
    signed_rows = np.column_stack([np.ones(2000), X]) * signs[:, None]
    multipliers, _ = nnls(np.vstack([signed_rows.T, np.ones(2000)]), np.eye(8)[-1])
    margin_solution = max_margin(matrix_type(X), signs)
    assert margin_solution.margin == pytest.approx(np.linalg.norm(multipliers @ signed_rows / multipliers.sum()))
    assert (margin_solution.unit.score(X) * signs).min() == pytest.approx(margin_solution.margin)
    assert np.hypot.reduce([margin_solution.unit.bias, *margin_solution.unit.weights]) == pytest.approx(1)


def test_timestamp_margin_is_resolved_below_float_precision():
    X = [[1_700_000_000 + second] for second in range(4)]
    margin_solution = max_margin(X, [0, 0, 1, 1])
    assert margin_solution.margin == pytest.approx(0.5 / 1_700_000_001.5, rel=1e-9, abs=0)
    assert margin_solution.unit(X).tolist() == [0, 0, 1, 1]


def test_single_row_margin_equals_its_norm():
    margin_solution = max_margin([[2, 2]], [1])
    assert (margin_solution.margin, margin_solution.radius, margin_solution.bound) == pytest.approx((3, 3, 1))


def test_non_separable_classes_raise_data_error():
    with pytest.raises(DataError, match="not linearly separable"):
        max_margin([[0], [1], [2]], [0, 1, 0])


def test_zero_time_limit_raises_timeout_error():
    with pytest.raises(TimeoutError):
        max_margin([[0], [1]], [0, 1], time_limit=0)


def test_margin_unit_matches_data_frame_columns_by_name():
    table = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]})
    unit = max_margin(table, [0, 0, 1, 0]).unit
    assert unit(table[["b", "a"]]).tolist() == [0, 0, 1, 0]


def test_svm_plane_matches_hand_computed_example():
    margin_solution = max_margin([[1, 2], [2, 3], [3, 3], [2, 1], [3, 2]], list("+++--"))
    assert (margin_solution.widest, margin_solution.support) == (Unit([-1, 2], -2), (0, 2, 4))
    assert margin_solution.distance == pytest.approx(0.4472, abs=5e-5)


@pytest.mark.parametrize("offset", [10, 10**9, 10**30])
def test_svm_plane_is_translation_invariant(offset):
    margin_solution = max_margin([[offset, offset], [offset + 2, offset]], [0, 1])
    assert (margin_solution.widest, margin_solution.distance, margin_solution.support) == (
        Unit([1, 0], -offset - 1),
        1,
        (0, 1),
    )


def test_novikoff_margin_depends_on_origin():
    assert max_margin([[10, 10], [12, 10]], [0, 1]).margin == pytest.approx(0.67, abs=0.01)


@pytest.mark.parametrize(("row_count", "feature_count"), [(30, 1), (40, 2), (900, 5), (60, 12), (1500, 30)])
@pytest.mark.parametrize("offset", [0, 1000])
def test_svm_plane_matches_sklearn_svc(row_count, feature_count, offset):
    X, y = datasets.make_separable(row_count, feature_count, margin=0.05, seed=row_count)
    margin_solution = max_margin(X + offset, y)
    svm = SVC(kernel="linear", C=1e9, tol=1e-7).fit(X, y)
    assert margin_solution.distance == pytest.approx(1 / np.linalg.norm(svm.coef_), rel=1e-4)
    assert margin_solution.support == tuple(sorted(svm.support_))
    assert (margin_solution.widest.score(X + offset) * y).min() == pytest.approx(1, abs=1e-6)


def test_svm_plane_ignores_later_changes_to_input():
    X = np.array([[0.0], [3.0]])
    margin_solution = max_margin(X, ["a", "b"], positive="a")
    X[:] = 7
    assert margin_solution.widest == Unit([Fraction(-2, 3)], 1)


@pytest.mark.parametrize(("labels", "positive"), [(["-", "+"], None), (["b", "a"], "a")])
def test_verdict_uses_same_positive_class_as_margin(labels, positive):
    verdict = separability([[0], [1]], labels, positive=positive)
    assert (verdict.classes, verdict.weights[0] > 0) == (tuple(labels), True)
    assert verdict.verify([[0], [1]], labels)
