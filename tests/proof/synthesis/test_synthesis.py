from itertools import count, product
from types import SimpleNamespace

import numpy as np
import pytest
from highspy import Highs
from hypothesis import given, settings
from hypothesis import strategies as st

from rosenblatt import DataError, TruthTable, synthesize
from rosenblatt.proof import deadline
from rosenblatt.proof import synthesis as synthesis_module
from rosenblatt.proof.synthesis import single_unit, synthesis
from rosenblatt.proof.synthesis.circuit import BooleanFunction, Circuit
from rosenblatt.proof.synthesis.single_unit import ThresholdGateSolver, find_binate_conflict


def enumerate_inputs(input_count):
    return np.array(list(product([0, 1], repeat=input_count)))


def make_truth_table(outputs, specified_mask=None):
    outputs = np.reshape(outputs, (len(outputs), -1))
    input_names = [f"x{index}" for index in range(len(outputs).bit_length() - 1)]
    output_names = [f"y{index}" for index in range(outputs.shape[1])]
    return TruthTable(input_names, output_names, outputs, specified_mask)


def synthesize_and_verify(table, **options):
    """Return the synthesis of `table`, after checking its outputs, integer weights and proofs."""
    synthesis_report = synthesis(table, **options)
    actual_outputs = synthesis_report.network(table.inputs).reshape(table.outputs.shape)
    assert (actual_outputs == table.outputs)[table.care].all()
    for unit, _ in synthesis_report.network.units.values():
        assert all(weight == int(weight) for weight in (unit.bias, *unit.weights))
    for output_index, verdict in enumerate(synthesis_report.verdicts.values()):
        if verdict.separable is False:
            assert verdict.verify(table.inputs, table.outputs[:, output_index])
            assert table.care[list(verdict.rows), output_index].all()
    return synthesis_report


def compute_l1_norm(weights):
    return sum(map(abs, weights))


def find_minimal_norms(input_count):
    """Map each threshold function to the minimal L1 norm of its weights, by exhaustive search."""
    minimal_norms = {}
    for weights in sorted(product(range(-3, 4), repeat=input_count), key=compute_l1_norm):
        sums = enumerate_inputs(input_count) @ weights
        for threshold in range(sums.min(), sums.max() + 2):
            minimal_norms.setdefault(tuple(sums >= threshold), compute_l1_norm(weights))
    return minimal_norms


def enumerate_monotone_functions(input_count):
    functions = enumerate_inputs(2**input_count).astype(bool)
    inputs = enumerate_inputs(input_count)
    lower_row_indices, upper_row_indices = np.nonzero((inputs[:, None] <= inputs).all(axis=2))
    return functions[(functions[:, lower_row_indices] <= functions[:, upper_row_indices]).all(axis=1)]


def test_binate_conflict_is_found_for_all_but_the_unate_functions():
    functions = (BooleanFunction(bits, ~bits) for bits in enumerate_inputs(8).astype(bool))
    assert sum(find_binate_conflict(function) is None for function in functions) == 104


@pytest.mark.parametrize(("input_count", "expected_count"), [(1, 3), (2, 6), (3, 20), (4, 150)])
def test_solver_finds_minimal_weights_for_the_known_number_of_threshold_functions(input_count, expected_count):
    # Every unate function is a monotone function with some inputs negated, which the XOR does here.
    row_count = 2**input_count
    output_columns = [
        bits[np.arange(row_count) ^ (index % row_count)]
        for index, bits in enumerate(enumerate_monotone_functions(input_count))
    ]
    functions = [BooleanFunction(bits, ~bits) for bits in output_columns]
    assert all(find_binate_conflict(function) is None for function in functions)
    norms = {}
    for function in functions:
        solver = ThresholdGateSolver(Circuit(input_count), list(range(input_count)), function, deadline.Deadline(None))
        if solver.verdict:
            gate, is_minimal = solver.find_gate(minimize_weights=True)
            assert is_minimal
            scores = enumerate_inputs(input_count) @ list(gate.weights.values()) + gate.bias
            assert (scores >= 0).tolist() == list(function.on_set)
            norms[tuple(function.on_set)] = compute_l1_norm(gate.weights.values())
    assert len(norms) == expected_count
    assert norms.items() <= find_minimal_norms(input_count).items()


def test_solver_time_limit_does_not_count_earlier_solves_twice(monkeypatch):
    linear_time_limits, integer_time_limits = [], []

    class RecordingHighs(Highs):
        """Records the time limit of each solve, and reports that each linear solve took 7 seconds."""

        def getRunTime(self):
            return 7.0 * len(linear_time_limits)

        def run(self):
            time_limits = integer_time_limits if self.getLp().integrality_ else linear_time_limits
            time_limits.append(self.getOptions().time_limit)
            return super().run()

    monkeypatch.setattr(single_unit, "Highs", RecordingHighs)
    # The linear relaxation of this function has a fractional solution, so the integer program runs too.
    outputs = enumerate_inputs(12) @ [6, 17, 25, 33, 33, 35, 51, 52, 53, 61, 76, 84] >= 157
    frozen_deadline = SimpleNamespace(remaining_seconds=1000)
    solver = ThresholdGateSolver(Circuit(12), list(range(12)), BooleanFunction(outputs, ~outputs), frozen_deadline)
    solver.find_gate(minimize_weights=True)
    assert linear_time_limits[:3] == [1000, 1007, 1014]
    assert set(integer_time_limits) == {1000}


def test_synthesis_uses_dont_cares_to_reduce_weights():
    rng = np.random.default_rng(0)
    minimal_norms = find_minimal_norms(4)
    functions = np.array(list(minimal_norms))
    norms = np.array(list(minimal_norms.values()))
    for bits in rng.permutation(functions)[:60]:
        specified_mask = rng.random(16) < 0.6
        ((unit, _),) = synthesize_and_verify(make_truth_table(bits, specified_mask)).network.units.values()
        assert abs(unit.weights).sum() == norms[(functions == bits)[:, specified_mask].all(axis=1)].min()


def test_twelve_input_threshold_function_needs_one_unit():
    weights = [1, -1, 2, 3, -5, 8, 13, -21, 34, 55, 89, -144]
    synthesis_report = synthesize_and_verify(make_truth_table(enumerate_inputs(12) @ weights >= 17))
    ((unit, _),) = synthesis_report.network.units.values()
    assert abs(unit.weights).sum() <= compute_l1_norm(weights)
    assert synthesis_report.least_weights == ("y0",)


@pytest.mark.parametrize(
    ("name", "separable_outputs", "max_unit_count"),
    [
        ("majority", [0], 1),
        ("newtag", [0], 1),
        ("rd53", [0], 3),
        ("5xp1", [8, 9], 75 + 10),
        ("dekoder", [2, 4, 5], 16 + 7),
        ("xor5", [], 3),
        ("9sym", [], 2),
        ("con1", [], 9 + 2),
        ("misex1", [], 32 + 7),
    ],
)
def test_espresso_example_has_known_separable_outputs_and_unit_count(
    data_directory, name, separable_outputs, max_unit_count
):
    synthesis_report = synthesize_and_verify(TruthTable.read(data_directory / "pla" / f"{name}.pla"))
    assert [index for index, verdict in enumerate(synthesis_report.verdicts.values()) if verdict] == separable_outputs
    assert len(synthesis_report.network.units) <= max_unit_count


def test_majority_example_has_known_weights(data_directory):
    unit, _ = synthesize(TruthTable.read(data_directory / "pla" / "majority.pla")).units["f0"]
    assert (unit.weights.tolist(), unit.bias) == ([1, 1, 1, 3, 1], -3)


@pytest.mark.parametrize("input_count", [2, 3, 5, 8, 13])
def test_parity_unit_count_is_logarithmic_in_input_count(input_count):
    synthesis_report = synthesize_and_verify(make_truth_table((enumerate_inputs(input_count).sum(axis=1) + 1) % 2))
    assert len(synthesis_report.network.units) <= input_count.bit_length()
    assert synthesis_report.smallest == (len(synthesis_report.network.units) == 2)


def test_symmetric_function_with_negated_and_unused_inputs_needs_two_units():
    true_literal_counts = enumerate_inputs(10) @ [1, -1, 0, 1, 1, -1, 0, 1, -1, 1] + 3
    assert (
        len(
            synthesize_and_verify(
                make_truth_table((true_literal_counts >= 2) & (true_literal_counts <= 5))
            ).network.units
        )
        == 2
    )


def test_adder_needs_one_unit_per_output_bit():
    sums = enumerate_inputs(6) @ [4, 2, 1, 4, 2, 1]
    synthesis_report = synthesize_and_verify(make_truth_table(sums[:, None] >> np.arange(4) & 1))
    assert (len(synthesis_report.network.units), synthesis_report.smallest) == (4, True)


def test_equality_comparator_needs_two_units():
    is_equal = enumerate_inputs(6) @ [4, 2, 1, -4, -2, -1] == 0
    assert len(synthesize_and_verify(make_truth_table(is_equal)).network.units) == 2


def test_unate_non_threshold_function_is_proven_non_separable():
    synthesis_report = synthesize_and_verify(TruthTable.from_bits("0001000100011111"))
    assert synthesis_report.verdicts["output"].separable is False
    assert (len(synthesis_report.network.units), synthesis_report.smallest) == (2, True)


def test_constant_duplicate_and_unconstrained_outputs_each_get_a_unit():
    xor = [0, 1, 1, 0]
    outputs = np.transpose([[0] * 4, [1] * 4, xor, xor, xor])
    synthesis_report = synthesize_and_verify(make_truth_table(outputs, specified_mask=[[1, 1, 1, 1, 0]] * 4))
    assert len(synthesis_report.network.units) == 6


def test_hidden_unit_names_do_not_collide_with_column_names():
    assert list(synthesize("h1 ^ h2").units) == ["h1_", "output"]


@settings(max_examples=20)
@given(st.integers(1, 5), st.integers(1, 3), st.integers(0, 2**32), st.sampled_from([0.5, 1]))
def test_synthesis_matches_random_truth_table(input_count, output_count, seed, specified_fraction):
    rng = np.random.default_rng(seed)
    shape = (2**input_count, output_count)
    synthesis_report = synthesize_and_verify(
        make_truth_table(rng.random(shape) < 0.5, rng.random(shape) < specified_fraction)
    )
    assert not synthesis_report.smallest or len(synthesis_report.network.units) <= output_count + 1


@pytest.mark.parametrize("espresso_type", ["f", "r"])
def test_network_is_no_larger_than_espresso_cover_with_zero_time_limit(espresso_type, write_file):
    rng = np.random.default_rng(0)
    for _ in range(15):
        terms = ["".join([*rng.choice(list("01--"), 8), *rng.choice(list("01"), 5)]) for _ in range(7)]
        path = write_file("\n".join([".i 8", ".o 5", f".type {espresso_type}", *terms]))
        synthesis_report = synthesize_and_verify(TruthTable.read(path), time_limit=0)
        assert len(synthesis_report.network.units) <= 7 + 5


def test_timeout_at_any_stage_returns_correct_network(monkeypatch):
    monkeypatch.setattr(deadline, "monotonic", count().__next__)
    threshold_output = enumerate_inputs(6) @ [1, 2, 3, 5, 7, 8] > 12
    random_output = np.random.default_rng(0).random(64) < 0.5
    table = make_truth_table(np.column_stack([threshold_output, random_output]))
    for tick_count in [*range(0, 120, 6), 150, 300, 600, 1200, 2400]:
        synthesis_report = synthesize_and_verify(table, time_limit=tick_count)
        assert not synthesis_report.smallest
    assert synthesis_report.timed_out


def test_synthesis_rejects_function_above_verification_limit(monkeypatch):
    monkeypatch.setattr(synthesis_module, "MAX_UNIT_ROWS", 4 * 2**8)
    with pytest.raises(DataError, match="up to 4 units"):
        synthesize(make_truth_table(np.random.default_rng(0).random(256) < 0.5))


def test_synthesis_rejects_list_and_names_accepted_types():
    with pytest.raises(TypeError, match='bits such as "0110", got list'):
        synthesis([0, 1, 1, 0])
