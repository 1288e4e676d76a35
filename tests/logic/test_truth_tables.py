import csv
from itertools import product

import pytest

from rosenblatt import DataError, TruthTable, Unit, gates, truth_table


@pytest.mark.parametrize(
    ("text", "reference_function"),
    [
        ("a & ~b | c", lambda a, b, c: (a and not b) or c),
        ("c and not b or a", lambda a, b, c: (c and not b) or a),
        ("a ^ b ^ c", lambda a, b, c: (a + b + c) % 2),
        ("a AND b XOR NOT c", lambda a, b, c: (a and b) != (not c)),
        ("!a && (b || !c)", lambda a, b, c: not a and (b or not c)),
        ("¬a ∧ b ∨ c", lambda a, b, c: (not a and b) or c),
        ("(a == b) != c", lambda a, b, c: (a == b) != c),
        (" a & 1 | b & false\n| ~~c", lambda a, b, c: a or c),
    ],
)
def test_expression_table_matches_python_function(text, reference_function):
    rows = list(product([0, 1], repeat=3))
    table = truth_table(text)
    assert table.inputs.tolist() == [list(row) for row in rows]
    assert table.outputs.ravel().tolist() == [bool(reference_function(*row)) for row in rows]


def test_expression_inputs_use_natural_sort_order():
    assert truth_table("x10 | x2 | output").input_names == ("output", "x2", "x10")


@pytest.mark.parametrize(
    "text",
    ["", "a &", "a + b", "a & 2", "a.b", "a < b", "a == b == c", "(" * 999, "~" * 99999 + "a"],
)
def test_invalid_expression_raises_data_error(text):
    with pytest.raises(DataError):
        truth_table(text)


def test_expression_is_never_executed(tmp_path):
    with pytest.raises(DataError, match="not a Boolean"):
        truth_table(f"open({str(tmp_path / 'made')!r}, 'w')")
    assert not list(tmp_path.iterdir())


def test_truth_table_accepts_at_most_twenty_inputs():
    assert truth_table(gates.at_least(19, 20)).outputs.sum() == 21
    for oversized_function in (Unit([1] * 21), Unit([1] * 999), "|".join(f"x{i}" for i in range(80))):
        with pytest.raises(DataError, match="at most 20"):
            truth_table(oversized_function)


def test_from_bits_parses_dont_cares():
    table = TruthTable.from_bits("01-1")
    assert table.care.ravel().tolist() == [True, True, False, True]
    assert table.to_csv().splitlines()[3] == "1,0,-"


@pytest.mark.parametrize("bits", ["", "1", "011", "01x1"])
def test_from_bits_rejects_invalid_length_or_character(bits):
    with pytest.raises(DataError):
        TruthTable.from_bits(bits)


def test_names_are_escaped_in_every_format():
    table = truth_table(Unit([1, 1, 1], names=["a|b", "<i>$x$", '=1,"?']))
    assert table.to_markdown().startswith(r"| a\|b | \<i\>\$x\$ |")
    assert "<i>" not in table._repr_html_()
    rows = list(csv.reader(table.to_csv().splitlines()))
    assert rows[:2] == [["a|b", "<i>$x$", "'=1,\"?", "output"], ["0", "0", "0", "1"]]


def test_repr_truncates_long_table():
    table = truth_table(gates.at_least(1, 10))
    assert table._repr_html_().count("<tr>") == 65
    assert repr(table).endswith("960 more rows")
    assert len(str(table).splitlines()) == 1025


def test_from_bits_rejects_list_and_wrong_name_count():
    with pytest.raises(TypeError, match='such as "0110"'):
        TruthTable.from_bits([0, 1, 1, 0])
    with pytest.raises(DataError, match="Give one name for each"):
        TruthTable.from_bits("0110", ["a"])
