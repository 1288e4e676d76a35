"""Conditions built from bins, and their text."""

import numpy as np
import pytest

from rosenblatt.core.conditions import Condition
from rosenblatt.data.features.inputs import CalendarFeature, CategoricalFeature, IndicatorFeature, NumericFeature
from rosenblatt.gam.bins import FeatureBins
from rosenblatt.model.scoring.conditions import build_bin_condition
from rosenblatt.reporting.messages.conditions import format_condition

# Bins 0 to 2 are intervals, 3 is the special value, and 4 is missing.
AGE = NumericFeature("age"), FeatureBins(edges=np.array([18.0, 65.0]), special_values=np.array([99.0]))
PAYMENT = CategoricalFeature("payment", levels=("", "cash or card", "{0}")), FeatureBins(level_count=3)
MONTH = CalendarFeature("sold", "month"), FeatureBins(level_count=12)
TAGS = IndicatorFeature("tags", "red"), FeatureBins(level_count=2)


@pytest.mark.parametrize(
    ("feature_and_bins", "bin_indices", "domain", "expected"),
    [
        (AGE, [0, 4], [], "age < 18 or age is missing"),
        (AGE, [1, 2], [], "age ≥ 18, other than 99"),
        (AGE, [1, 3], [], "18 ≤ age < 65 or age = 99"),
        (AGE, [0, 1, 2, 3], [], "age is known"),
        (PAYMENT, [0, 2], [], "payment is missing or payment = {0}"),
        (PAYMENT, [1, 2], [0, 1, 2], "payment is known"),
        (PAYMENT, [0, 1, 3], [0, 1, 2, 3], "payment ≠ {0}"),
        (MONTH, [12], [], "the month of sold is missing"),
        (MONTH, range(2, 12), range(12), "sold is not in Jan and sold is not in Feb"),
        (TAGS, [0], [0, 1], 'tags lacks "red"'),
    ],
)
def test_condition_text_describes_selected_bins(feature_and_bins, bin_indices, domain, expected):
    assert format_condition(build_bin_condition(*feature_and_bins, bin_indices, domain)) == expected


def test_conjunction_parenthesizes_only_ambiguous_clauses():
    clauses = build_bin_condition(*AGE, [2]), build_bin_condition(*PAYMENT, [1]), build_bin_condition(*TAGS, [1])
    expected = '(age ≥ 65, other than 99) and (payment = cash or card) and tags has "red"'
    assert format_condition(Condition.from_conjunction(*clauses)) == expected


def test_conjunction_is_empty_if_any_clause_has_no_bins():
    is_minor = build_bin_condition(*AGE, [0])
    assert not is_minor.is_empty
    assert Condition.from_conjunction(is_minor, build_bin_condition(*PAYMENT, [])).is_empty
