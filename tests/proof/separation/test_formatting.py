from fractions import Fraction

from rosenblatt import Verdict, separability
from rosenblatt.proof.separation import formatting


def test_explain_conflict_lists_interior_row_first():
    y = ["a", "b", "a"]
    explanation = formatting.explain_conflict(separability([[1], [2], [3]], y), y, line_numbers=[5, 6, 9])
    assert explanation.startswith('Line 6 ("b") lies between lines 5 and 9 ("a")')


def test_explain_conflict_lists_duplicate_rows_in_order():
    explanation = formatting.explain_conflict(
        Verdict(False, ("a", "b"), rows=(0, 2)), ["b", "b", "a"], line_numbers=[2, 3, 4]
    )
    assert explanation.startswith('Line 2 ("b") and line 4 ("a") have the same inputs')


def test_explain_conflict_truncates_long_row_list():
    explanation = formatting.explain_conflict(Verdict(False, (0, 1), rows=tuple(range(60))), [0, 1] * 30)
    assert 'rows 0, 2, 4, 6, 8, 10, 12, 14, 16, 18 and 20 more ("0")' in explanation


def test_fractions_above_python_digit_limit_are_serialized():
    multiplier = Fraction(10**5000, 3 * 10**5000 + 1)
    verdict = Verdict(False, (0, 1), rows=(0,), multipliers=(multiplier,))
    assert formatting.serialize_verdict(verdict)["multipliers"] == [f"1{'0' * 5000}/3{'0' * 4999}1"]
    assert formatting.format_multiplier(multiplier) == "≈ 0.3333"
    assert "separable=False" in repr(verdict)


def test_format_exact_decimal_keeps_every_digit():
    assert formatting.format_exact_decimal(Fraction(10**40 + 1, 10**40)) == f"1.{'0' * 39}1"
    assert formatting.format_exact_decimal(Fraction(0)) == "0"
    assert formatting.format_exact_decimal(Fraction(-1, 10**9)) == "−1e−9"
