from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from itertools import count, product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import linprog
from sklearn import datasets

from rosenblatt import DataError, Verdict, separability
from rosenblatt.proof import deadline
from rosenblatt.proof.separation.separability import decide_separability_per_class

SQUARE = [[0, 0], [0, 1], [1, 0], [1, 1]]
NON_SEPARABLE_CASES = {
    "decimal_midpoint",
    "touch",
    "touch_decimal",
    "thin_triangle",
    "overlap_1e-9",
    "mixed_nonsep",
    "offset_1e9_nonsep",
}


def verify_separability(X, y):
    verdict = separability(X, y)
    assert verdict.verify(X, y)
    if not verdict:
        assert len(verdict.rows) <= np.shape(X)[1] + 2
        assert sum(verdict.multipliers) == 2
    return verdict.separable


def is_separable_by_linprog(X, y):
    """Decide separability with SciPy. This is reliable only on small integers."""
    signed_rows = np.column_stack([np.ones(len(X)), X]) * np.where(y, 1, -1)[:, None]
    return linprog(np.zeros(signed_rows.shape[1]), -signed_rows, -np.ones(len(X)), bounds=(None, None)).success


def test_ill_conditioned_cases_match_known_verdicts(cases_directory):
    case_paths = sorted((cases_directory / "separability").glob("*.csv"))
    assert len(case_paths) == 19
    for case_path in case_paths:
        table = np.loadtxt(case_path, delimiter=",", skiprows=1)
        assert verify_separability(table[:, :-1], table[:, -1]) == (case_path.stem not in NON_SEPARABLE_CASES), (
            case_path.stem
        )


def test_and_is_separable_with_negative_bias():
    verdict = separability(SQUARE, [0, 0, 0, 1])
    assert verdict
    assert verdict.bias < 0
    assert {type(number) for number in (verdict.bias, *verdict.weights)} == {Fraction}


def test_xor_certificate_has_equal_multipliers():
    verdict = separability(SQUARE, ["no", "yes", "yes", "no"])
    assert not verdict
    assert verdict.rows == (0, 1, 2, 3)
    assert verdict.multipliers == (Fraction(1, 2),) * 4


def test_sklearn_datasets_match_known_verdicts():
    assert verify_separability(*datasets.load_breast_cancer(return_X_y=True))
    X, y = datasets.load_iris(return_X_y=True)
    assert [verify_separability(X[y != excluded_class], y[y != excluded_class]) for excluded_class in range(3)] == [
        False,
        True,
        True,
    ]
    X, y = datasets.load_wine(return_X_y=True)
    assert all(verify_separability(X, y == label) for label in range(3))
    X, y = datasets.load_digits(return_X_y=True)
    verdicts = decide_separability_per_class(X, y)
    assert [verdict.separable for verdict in verdicts.values()] == [True] * 8 + [False] * 2
    assert all(verdicts[label].verify(X, y == label) for label in (3, 8, 9))


@pytest.mark.parametrize(("name", "first_row"), [("heart_scale", 0), ("a9a", 0), ("a9a", 5000)])
def test_sparse_public_datasets_are_not_separable(data_directory, name, first_row):
    X, y = datasets.load_svmlight_file(data_directory / name)
    assert verify_separability(X[first_row:], y[first_row:]) is False


@settings(max_examples=40)
@given(st.data(), st.integers(1, 4), st.integers(2, 12))
def test_verdict_matches_linprog_on_degenerate_grids(data, feature_count, row_count):
    matrix_strategy = st.lists(
        st.lists(st.integers(-2, 2), min_size=feature_count, max_size=feature_count),
        min_size=row_count,
        max_size=row_count,
    )
    X = np.array(data.draw(matrix_strategy))
    y = np.array(data.draw(st.lists(st.booleans(), min_size=row_count, max_size=row_count)))
    expected_separable = is_separable_by_linprog(X, y)
    assert verify_separability(X, y) == expected_separable
    assert verify_separability(X / 10, y) == expected_separable
    assert verify_separability(sparse.csr_array(X), y) == expected_separable


COORDINATE_TRANSFORMS = {
    "offset": lambda X, rng: X + 10**15,
    "large integers": lambda X, rng: X.astype(object) + 10**40,
    "nanoseconds": lambda X, rng: X + 1_700_000_000_000_000_000,
    "thirds": lambda X, rng: X.astype(object) * Fraction(1, 3),
    "mixed scales": lambda X, rng: np.char.add(
        X.astype(str), [f"e{power}" for power in rng.integers(-300, 300, X.shape[1])]
    ).astype(float),
    "dependent and constant columns": lambda X, rng: np.column_stack(
        [X, X.sum(axis=1), X[:, 0], np.full(len(X), 7), np.zeros(len(X))]
    ),
    "shear": lambda X, rng: X + 10**17 * X[:, [0]],
    "float32": lambda X, rng: (X / 10 + 3).astype(np.float32),
}


@pytest.mark.parametrize("transform_name", COORDINATE_TRANSFORMS)
def test_verdict_is_invariant_to_coordinate_transform(transform_name):
    rng = np.random.default_rng(0)
    expected_verdicts = set()
    for _ in range(40):
        feature_count = rng.integers(1, 7)
        X = rng.integers(-3, 4, (2 * feature_count + 2, feature_count))
        y = rng.random(len(X)) < 0.5
        expected_verdicts.add(expected_separable := is_separable_by_linprog(X, y))
        assert verify_separability(COORDINATE_TRANSFORMS[transform_name](X, rng), y) == expected_separable
    assert expected_verdicts == {True, False}


@pytest.mark.parametrize("gap", [10**9, 10**17, 10**40, 10**150], ids=lambda gap: f"{gap:.0e}")
@pytest.mark.parametrize("feature_count", [2, 6, 25])
def test_point_near_hull_face_is_classified_exactly(feature_count, gap):
    rng = np.random.default_rng(feature_count)
    normal = np.append(rng.integers(-9, 10, feature_count - 1), 1)
    face_points = rng.integers(-99, 100, (3 * feature_count, feature_count))
    face_points[:, -1] -= face_points @ normal
    off_face_points = rng.integers(-99, 100, (8 * feature_count, feature_count))
    off_face_points = off_face_points[off_face_points @ normal != 0]
    y = np.concatenate([np.ones(len(face_points)), off_face_points @ normal > 0, [0]])
    for side in (-1, 0, 1):
        point = face_points.sum(axis=0).astype(object) * Fraction(1, len(face_points))
        point[-1] += Fraction(side, gap)
        assert verify_separability(np.vstack([face_points, off_face_points, point]), y) == (side < 0)


def test_nearly_collinear_columns_are_decided():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(400, 50))
    X[:, 0] = X[:, 1] + X[:, 2]
    assert verify_separability(X, rng.random(400) < 0.5) is False
    assert verify_separability(X, X[:, 3] > X[:, 0])


def test_binary_comparator_with_90_bits_is_separable():
    bit_count = 90
    labelled_rows = [([0] * 2 * bit_count, 0)]
    for bit_index in range(bit_count):
        leading_bit = np.eye(bit_count, dtype=int)[bit_index]
        lower_bits = (np.arange(bit_count) < bit_index).astype(int)
        labelled_rows += [
            ([*leading_bit, *lower_bits], 1),
            ([*lower_bits, *leading_bit], 0),
            ([*leading_bit, *leading_bit], 0),
        ]
    assert verify_separability(*map(np.array, zip(*labelled_rows, strict=True)))


@pytest.mark.parametrize("feature_count", [1, 2, 3])
def test_cover_theorem_holds_exactly_in_low_dimensions(feature_count):
    X = np.random.default_rng(feature_count).normal(size=(2 * (feature_count + 1), feature_count))
    verdicts = [verify_separability(X, y) for y in product([-1, 1], repeat=len(X))]
    assert 2 * sum(verdicts) == len(verdicts)


def test_cover_theorem_holds_statistically_in_twenty_dimensions():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(42, 20))
    separable_count = sum(bool(separability(X, rng.random(42) < 0.5)) for _ in range(64))
    assert abs(separable_count - 32) < 3 * 64**0.5 / 2


@pytest.mark.parametrize(
    ("X", "expected"),
    [
        ([[0.1, 0.2], [0.2, 0.3], [0.3, 0.4]], False),
        (np.array([[0.1, 0.2], [0.2, 0.3], [0.3, 0.4]], np.float32), False),
        (np.array([[0.1, 0.2], [0.2, 0.3], [0.3, 0.4]], np.float32).astype(float), True),
        ([[Decimal("0.1"), 1], [Decimal("0.2000000000000000000001"), 2], [0.3, 3]], True),
        ([[Fraction(1, 3), 1], [Fraction(2, 3), 2], [1, 3]], False),
        ([[2**60, 0.5], [2**60 + 2, 0.5], [2**60 + 1, 0.5]], True),
        (np.array([[2**64 - 3], [2**64 - 1], [2**64 - 2]], np.uint64), True),
        (pd.DataFrame({"a": np.float32([0.1, 0.2, 0.3]), "b": [1.0, 2.0, 3.0]}), False),
        (pl.DataFrame({"a": [2**60, 2**60 + 2, 2**60 + 1], "b": [0.5] * 3}), True),
        ([[5e-324], [1.5e-323], [1e-323]], True),
        ([[-1.7e308], [1.7e308], [1.6e308]], True),
        (np.array([[False], [True], [False]]), True),
    ],
)
def test_numbers_are_interpreted_as_printed_decimals(X, expected):
    assert verify_separability(X, [1, 0, 1]) == expected


def test_duplicate_rows_with_opposite_labels_form_certificate():
    X = np.random.default_rng(0).normal(size=(500, 5))
    X[400] = X[3]
    y = X[:, 0] > 0
    y[400] = not y[3]
    assert separability(X, y).rows == (3, 400)


def test_more_columns_than_rows_are_separable():
    rng = np.random.default_rng(0)
    assert verify_separability(rng.normal(size=(12, 900)), np.arange(12) % 2)
    assert verify_separability(sparse.random_array((40, 10**5), density=2e-4, rng=rng), np.arange(40) % 2)


@pytest.mark.parametrize(("label", "bias"), [(1, 1), ("a", 1), (0, -1), (-1, -1)])
def test_single_class_is_separable(label, bias):
    verdict = separability(SQUARE, [label] * 4)
    assert verdict.verify(SQUARE, [label] * 4)
    assert verdict.bias == bias


def test_zero_rows_with_opposite_labels_are_not_separable():
    assert verify_separability(np.zeros((3, 2)), [0, 1, 0]) is False
    assert verify_separability(np.zeros((2, 0)), [0, 1]) is False


def test_input_arrays_are_not_modified():
    X = np.random.default_rng(0).normal(size=(30, 3))
    y = X[:, 0] > 0
    X.flags.writeable = y.flags.writeable = False
    assert verify_separability(X, y)
    duplicate_entry_matrix = sparse.csr_array(([1.0, 2.0, 5.0], [0, 0, 0], [0, 2, 3]), shape=(2, 1))
    assert verify_separability(duplicate_entry_matrix, [0, 1])
    assert duplicate_entry_matrix.data.tolist() == [1, 2, 5]


def test_undecided_verdict_raises_on_bool():
    verdict = separability(SQUARE, [0, 1, 1, 0], time_limit=0)
    assert verdict.separable is None
    assert not verdict.verify(SQUARE, [0, 1, 1, 0])
    with pytest.raises(ValueError, match="undecided"):
        bool(verdict)


def test_timeout_at_any_step_never_gives_wrong_verdict(monkeypatch, cases_directory):
    table = np.loadtxt(cases_directory / "separability" / "adjacent_floats.csv", delimiter=",", skiprows=1)
    monkeypatch.setattr(deadline, "monotonic", count().__next__)
    verdicts = [separability(table[:, :1], table[:, 1], tick_count) for tick_count in range(200)]
    assert {verdict.separable for verdict in verdicts} == {None, True}


def test_verify_rejects_invalid_certificate():
    separable_verdict = separability(SQUARE, [0, 0, 0, 1])
    non_separable_verdict = separability(SQUARE, [0, 1, 1, 0])
    assert not separable_verdict.verify(SQUARE, [0, 1, 1, 1])
    assert not separable_verdict.verify([[*row, 0] for row in SQUARE], [0, 0, 0, 1])
    assert not Verdict(True, (0, 1), (1, 1), -2).verify(SQUARE, [0, 0, 0, 1])
    assert not non_separable_verdict.verify(SQUARE, [0, 0, 1, 1])
    assert not non_separable_verdict.verify(SQUARE[:3], [0, 1, 1])
    assert not replace(non_separable_verdict, multipliers=(0, 0, 0, 0)).verify(SQUARE, [0, 1, 1, 0])
    assert not replace(non_separable_verdict, multipliers=(1, -1, 1, -1)).verify(SQUARE, [0, 0, 1, 1])


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (np.array([[0, 1], [2, np.nan]]), [0, 1], "row 1, column 1"),
        (sparse.csr_array([[0, 1], [np.inf, 0]]), [0, 1], "row 1, column 0"),
        ([[1], ["a"]], [0, 1], "number"),
        ([[1], [10**400]], [0, 1], "1e308"),
        ([[1, 2], [3]], [0, 1], "same number"),
        ([1, 2], [0, 1], "shape"),
        (np.zeros((0, 2)), [], "shape"),
        (SQUARE, [0, 1], "4 rows"),
        (SQUARE, [0, 1, 2, 0], "more than two"),
        (SQUARE, [0, 1, np.nan, 0], "row 2"),
        (SQUARE, ["a", None, "a", "b"], "row 1"),
        (SQUARE, ["a", 1, "a", 1], "all text or all numbers"),
        (np.broadcast_to(1.0, (8000, 8000)), np.arange(8000) % 2, "too many"),
        (sparse.eye_array(8000), np.arange(8000) % 2, "too many"),
    ],
)
def test_invalid_input_raises_data_error(X, y, message):
    with pytest.raises(DataError, match=message):
        separability(X, y)


@pytest.mark.parametrize("index", [9, -1])
@pytest.mark.parametrize("sparse_format", ["csr", "csc", "bsr", "coo"])
def test_corrupt_sparse_matrix_raises_data_error(index, sparse_format):
    X = sparse.csr_array(SQUARE).asformat(sparse_format)
    (X.col if sparse_format == "coo" else X.indices)[0] = index
    with pytest.raises(DataError, match="sparse"):
        separability(X, [0, 0, 0, 1])


@pytest.mark.parametrize("time_limit", [-1, float("nan"), "soon"])
def test_invalid_time_limit_raises_data_error(time_limit):
    with pytest.raises(DataError, match="time limit"):
        separability(SQUARE, [0, 0, 0, 1], time_limit)
