import pickle
from itertools import product

import pytest

from rosenblatt import DataError, Network, Unit, gates, truth_table
from rosenblatt.logic.gates import AND, NOT, OR, XOR

BINARY_INPUTS = [[0, 0], [0, 1], [1, 0], [1, 1]]
HALF_ADDER = Network(["a", "b"], {"sum": (XOR, ["a", "b"]), "carry": (AND, ["a", "b"])}, ["sum", "carry"])


@pytest.mark.parametrize(
    ("gate", "outputs"),
    [
        (gates.AND, [0, 0, 0, 1]),
        (gates.OR, [0, 1, 1, 1]),
        (gates.NAND, [1, 1, 1, 0]),
        (gates.NOR, [1, 0, 0, 0]),
        (gates.XOR, [0, 1, 1, 0]),
        (gates.XNOR, [1, 0, 0, 1]),
        (Unit([2.5, 2], -1.5), [0, 1, 1, 1]),
        (Unit([0, -1], 0.5), [1, 0, 1, 0]),
    ],
)
def test_gate_outputs_match_truth_table(gate, outputs):
    assert gate(BINARY_INPUTS).tolist() == outputs
    assert [gate(pair) for pair in BINARY_INPUTS] == outputs


def test_not_gate_accepts_scalar_or_list():
    assert (NOT(0), NOT([1]), NOT([0, 1, 1]).tolist()) == (1, 0, [1, 0, 0])


@pytest.mark.parametrize("k", range(6))
def test_at_least_fires_when_k_inputs_are_one(k):
    rows = list(product([0, 1], repeat=5))
    assert gates.at_least(k, 5)(rows).tolist() == [sum(row) >= k for row in rows]


def test_truth_table_lists_hidden_units_in_definition_order():
    units = {
        "AND": (AND, ["a", "b"]),
        "NOT": (NOT, ["AND"]),
        "OR": (OR, ["a", "b"]),
        "out": (AND, ["NOT", "OR"]),
    }
    table = truth_table(Network(["a", "b"], units, "out"), hidden=True)
    assert table.output_names == ("AND", "NOT", "OR", "out")
    assert table.outputs.tolist() == [[0, 1, 0, 0], [0, 1, 1, 1], [0, 1, 1, 1], [1, 0, 1, 0]]
    reversed_network = Network(["a", "b"], dict(reversed(units.items())), "out")
    assert reversed_network(BINARY_INPUTS).tolist() == [0, 1, 1, 0]


def test_nested_networks_are_flattened_and_survive_pickling():
    units = {
        "first": (HALF_ADDER, ["x", "y"]),
        "second": (HALF_ADDER, ["first.sum", "z"]),
        "carry": (OR, ["first.carry", "second.carry"]),
    }
    adder = pickle.loads(pickle.dumps(Network(["x", "y", "z"], units, ["carry", "second.sum"])))
    assert len(adder.units) == 9
    for row in product([0, 1], repeat=3):
        assert tuple(adder(row)) == divmod(sum(row), 2)


def test_single_output_list_returns_one_column():
    assert Network(["a", "b"], {"y": (OR, ["a", "b"])}, ["y"])(BINARY_INPUTS).shape == (4, 1)


def test_deep_network_evaluates_without_recursion():
    units = {f"u{i}": (NOT, [f"u{i - 1}"]) for i in range(2001, 0, -1)}
    assert Network(["u0"], units, "u2001")(0) == 1


@pytest.mark.parametrize(
    ("units", "output", "message"),
    [
        ({"p": (NOT, ["q"]), "q": (NOT, ["p"])}, "p", 'cycle: "p" → "q" → "p"'),
        ({"p": (NOT, ["p"])}, "p", "cycle"),
        ({"p": (NOT, ["raim"])}, "p", 'reads "raim".*Did you mean "rain"'),
        ({"p": (AND, ["rain"])}, "p", "takes 2 inputs but is wired to 1"),
        ({"p": (XOR, ["rain"])}, "p", "takes 2 inputs but is wired to 1"),
        ({"p": (NOT, ["rain"])}, "q", '"q" is not a unit'),
        ({"rain": (NOT, ["rain"])}, "rain", 'named "rain"'),
        ({"p": NOT}, "p", "names that it reads"),
        ({}, [], "at least one"),
    ],
)
def test_invalid_wiring_raises_data_error(units, output, message):
    with pytest.raises(DataError, match=message):
        Network(["rain"], units, output)


def test_unit_list_raises_type_error():
    with pytest.raises(TypeError, match="by name"):
        Network(["a"], [(Unit([1]), ["a"])])
