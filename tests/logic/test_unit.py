import pickle
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rosenblatt import DataError, Unit

ADMISSION_UNIT = Unit([2, 1], bias=-18, names=["Test", "Grade"])

NUMBERS = st.one_of(
    st.integers(-30, 30).map(lambda tenths: tenths / 10),
    st.floats(allow_nan=False, allow_infinity=False),
    st.integers(-(2**70), 2**70),
    st.fractions(-3, 3, max_denominator=9),
)


def test_unit_computes_score_label_and_separator():
    assert ADMISSION_UNIT.score([7, 6]) == 2
    assert ADMISSION_UNIT([[7, 6], [6, 6], [6, 5.9]]).tolist() == [1, 1, 0]
    assert ADMISSION_UNIT.separator([0, 9]).tolist() == [18, 0]


@pytest.mark.parametrize(
    ("unit", "text"),
    [
        (ADMISSION_UNIT, "2·Test + Grade − 18 ≥ 0"),
        (Unit([0, -1], 0.5), "−x2 + 0.5 ≥ 0"),
        (Unit([11, -0.0]), "11·x1 ≥ 0"),
        (Unit([0, 0]), "0 ≥ 0"),
        (Unit([Fraction(1, 3)], 2**60 + 1), "1/3·x1 + 1152921504606846977 ≥ 0"),
        (Unit([1], names=["\x1b[2J"]), r"\x1b[2J ≥ 0"),
    ],
)
def test_str_formats_unit_as_equation(unit, text):
    assert str(unit) == text


@pytest.mark.parametrize("number_type", [np.float64, np.float32, Decimal])
def test_unit_fires_on_exact_decimal_tie(number_type):
    unit = Unit(np.array([number_type("0.1"), number_type("0.7")]), number_type("-0.8"))
    assert unit([1, 1]) == 1
    assert unit.score([1, 1]) == 0
    assert Unit([1, 1], -0.8)(np.array([number_type("0.1"), number_type("0.7")])) == 1


@given(st.lists(st.tuples(NUMBERS, NUMBERS), min_size=1, max_size=4), NUMBERS)
def test_label_matches_rational_arithmetic(pairs, bias):
    weights, x = zip(*pairs, strict=True)
    dot_product = sum(Fraction(str(weight)) * Fraction(str(input_value)) for weight, input_value in pairs)
    assert Unit(weights, bias)(x) == (dot_product + Fraction(str(bias)) >= 0)
    assert Unit(weights, -dot_product).score(x) == 0
    assert Unit(weights, -dot_product - Fraction(1, 10**700))(x) == 0


def test_large_integers_are_not_rounded():
    unit = Unit([2**60, -(2**60) - 1, 0.5])
    assert unit.weights.tolist() == [2**60, -(2**60) - 1, 0.5]
    assert unit([1, 1, 0]) == 0
    assert Unit([1, -1])(np.array([2**60, 2**60 + 1])) == 0


def test_underflowing_score_keeps_its_sign():
    assert Unit([Fraction(1, 10**400)])([[-1], [1]]).tolist() == [0, 1]


def test_nudge_reaches_zero_score_after_ten_updates():
    units = [Unit([3, 4], -10)]
    while not units[-1]([1, 1]):
        units.append(units[-1].nudge([1, 1], 1, rate=0.1))
    assert len(units) == 11
    assert units[-1] == Unit([4, 5], -9)
    assert units[0] == Unit([3, 4], -10)


@pytest.mark.parametrize("label", [0, -1, False])
def test_nudge_updates_only_on_misclassified_point(label):
    assert ADMISSION_UNIT.nudge([1, 1], label) is ADMISSION_UNIT
    assert str(ADMISSION_UNIT.nudge([7, 6], label)) == "1.3·Test + 0.4·Grade − 18.1 ≥ 0"


def test_nudge_preserves_fractions():
    assert Unit([Fraction(1, 3)], -1).nudge(1, 1).weights[0] == Fraction(13, 30)


@pytest.mark.parametrize("container_type", [dict, pd.DataFrame, pl.DataFrame])
def test_named_values_are_matched_by_name(container_type):
    assert ADMISSION_UNIT(container_type({"Grade": [1, 9], "Test": [9, 1], "Name": ["a", "b"]})).tolist() == [1, 0]
    with pytest.raises(DataError, match='"Test"'):
        ADMISSION_UNIT(container_type({"Grade": [1], "Tset": [9]}))


def test_series_is_accepted_as_named_point_or_as_values():
    assert ADMISSION_UNIT(pd.Series({"Grade": 1, "Test": 9})) == 1
    assert ADMISSION_UNIT.separator(pd.Series([0, 9], index=[5, 5])).tolist() == [18, 0]


def test_unit_is_immutable_and_copies_its_weights():
    weights = np.array([1.0, 2.0])
    unit = pickle.loads(pickle.dumps(Unit(weights, 3)))
    weights[0] = 9
    assert unit == Unit([1, 2], 3)
    with pytest.raises(ValueError, match="read-only"):
        unit.weights[0] = 5
    with pytest.raises(AttributeError):
        unit.bias = 0


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda: Unit([1, np.nan]), "position 1"),
        (lambda: Unit([1], "2"), "bias"),
        (lambda: Unit([[1, 2]]), "flat list"),
        (lambda: Unit([1, 2], names=["a"]), "2 weights but 1 name"),
        (lambda: Unit([1, 2], names=["a", "a"]), 'named "a"'),
        (lambda: ADMISSION_UNIT([1, 2, 3]), "needs 2 values"),
        (lambda: ADMISSION_UNIT([[1, 2], [3]]), "every row"),
        (lambda: ADMISSION_UNIT([[1, 2], [3, np.inf]]), "row 1, column 1"),
        (lambda: ADMISSION_UNIT.nudge([1, 2], 2), "label"),
        (lambda: ADMISSION_UNIT.nudge([1, 2], 1, rate=0), "rate"),
        (lambda: Unit([2, 0], -1).separator(0), "vertical, at x1 = 0.5"),
        (lambda: Unit([1, 1, 1]).separator(0), "two inputs"),
    ],
)
def test_invalid_input_raises_data_error(invalid_call, message):
    with pytest.raises(DataError, match=message):
        invalid_call()


def test_equation_parenthesizes_names_with_operators():
    unit = Unit([2, -1, 3], 1, names=["sex = female", "high - low", "x-ray"])
    assert str(unit) == "2·(sex = female) − (high - low) + 3·x-ray + 1 ≥ 0"
