"""Selection of a synthesis method for each output of a multi-output Boolean function."""

from math import inf

from rosenblatt.errors import DataError
from rosenblatt.proof.deadline import Deadline
from rosenblatt.proof.separation.verdict import Verdict
from rosenblatt.proof.synthesis.circuit import BooleanFunction, Circuit
from rosenblatt.proof.synthesis.covering import run_sequential_covering
from rosenblatt.proof.synthesis.single_unit import ThresholdGateSolver, find_binate_conflict
from rosenblatt.proof.synthesis.symmetric import synthesize_symmetric_function
from rosenblatt.proof.synthesis.two_level import build_two_level_circuit, find_irredundant_cover

_COVERING_RESTART_COUNT = 3
# Range folding is rarely beaten where it applies, and sequential covering is slow on many rows.
_MAX_INPUTS_TO_RETRY_SYMMETRIC = 12


class CircuitBuilder:
    """Adds the outputs to a circuit one at a time, so that each can read all earlier gates."""

    def __init__(
        self, input_count: int, functions: dict[str, BooleanFunction], deadline: Deadline, max_gate_count: int
    ) -> None:
        self.circuit = Circuit(input_count)
        self.output_signals: dict[str, int] = {}
        self.minimal_weight_outputs: list[str] = []
        self._functions = functions
        self._deadline = deadline
        self._max_gate_count = max_gate_count

    def add_separable_outputs(self) -> dict[str, Verdict]:
        """Add one gate for each linearly separable output, and return every output's verdict."""
        input_signals = list(range(self.circuit.input_count))
        verdicts = {}
        for name, function in self._functions.items():
            if (conflict := find_binate_conflict(function)) is not None:
                verdicts[name] = conflict
                continue
            solver = ThresholdGateSolver(self.circuit, input_signals, function, self._deadline)
            verdicts[name] = solver.verdict
            if solver.verdict.separable:
                gate, is_minimal = solver.find_gate(minimize_weights=True)
                self.output_signals[name] = self.circuit.add_gate(gate)
                if is_minimal:
                    self.minimal_weight_outputs.append(name)
        return verdicts

    def prove_hidden_unit_required(self, verdicts: dict[str, Verdict]) -> bool:
        """Add the outputs that one gate derives from other outputs, and return whether a hidden unit is required."""
        if all(verdict.separable is False for verdict in verdicts.values()):
            # The first unit reads only inputs, so it cannot be an output.
            return True
        is_blocked = self._add_derived_outputs()
        all_signals_tried = len(self.circuit.get_candidate_signals()) == self.circuit.last_signal + 1
        # An output is free on its don't-care rows, and other values there might derive another output.
        first_specified_mask, *specified_masks = (
            function.on_set | function.off_set for function in self._functions.values()
        )
        return (
            is_blocked and all_signals_tried and all((first_specified_mask == mask).all() for mask in specified_masks)
        )

    def add_remaining_outputs(self, source_terms: tuple[str, ...]) -> None:
        """Add all missing outputs, by search or from the source file's product terms, whichever needs fewer gates."""
        remaining_functions = {
            name: function for name, function in self._functions.items() if name not in self.output_signals
        }
        if not remaining_functions:
            return
        initial_circuit = self.circuit
        initial_signals = dict(self.output_signals)
        gate_count = inf
        if self._search_outputs(remaining_functions):
            gate_count = len(self.circuit.find_transitive_fanin([*self.output_signals.values()]))

        can_improve = 0 < len(source_terms) <= self._max_gate_count and gate_count > len(self._functions) + 1
        if can_improve and (
            two_level_solution := build_two_level_circuit(
                initial_circuit, source_terms, [*remaining_functions.values()]
            )
        ):
            circuit, signals = two_level_solution
            output_signals = initial_signals | dict(zip(remaining_functions, signals, strict=True))
            if len(circuit.find_transitive_fanin([*output_signals.values()])) < gate_count:
                self.circuit = circuit
                self.output_signals = output_signals
        if len(self.output_signals) < len(self._functions):
            raise DataError(
                f"No network of up to {self._max_gate_count:,} units, the maximum that can be verified on "
                f"{self.circuit.input_count} inputs, was found in time. Raise the time limit, or split "
                "the function into smaller ones."
            )

    def _search_outputs(self, functions: dict[str, BooleanFunction]) -> bool:
        """Add gates for all of `functions`, and return whether that succeeded."""
        covers = {name: find_irredundant_cover(function, self._max_gate_count) for name, function in functions.items()}
        term_counts = {name: len(terms) if terms else self._max_gate_count for name, terms in covers.items()}
        # Simple outputs go first, because the harder ones can often reuse their gates.
        for name in sorted(functions, key=term_counts.__getitem__):
            if name in self.output_signals:
                continue
            circuit = self._find_smallest_circuit(functions[name], covers[name])
            if circuit is None:
                return False
            self.circuit = circuit
            self.output_signals[name] = circuit.last_signal
            self._add_derived_outputs()
        return True

    def _find_smallest_circuit(self, function: BooleanFunction, terms: list[str] | None) -> Circuit | None:
        """Return the circuit that adds the fewest gates for `function`, by folding, covering or a sum of `terms`."""
        two_level_gate_count = self._max_gate_count - len(self.circuit.gates) if terms is None else len(terms) + 1
        best_circuit = synthesize_symmetric_function(self.circuit, function)
        if best_circuit is None or self.circuit.input_count <= _MAX_INPUTS_TO_RETRY_SYMMETRIC:
            for seed in range(_COVERING_RESTART_COUNT):
                gate_budget = int(min(two_level_gate_count, self._count_added_gates(best_circuit))) - 1
                if gate_budget < 2 or not self._deadline.remaining_seconds:
                    break
                circuit = run_sequential_covering(self.circuit, function, gate_budget, seed, self._deadline)
                best_circuit = circuit or best_circuit
        is_two_level_smaller = two_level_gate_count < self._count_added_gates(best_circuit)
        if (
            terms
            and is_two_level_smaller
            and (two_level_solution := build_two_level_circuit(self.circuit, terms, [function]))
        ):
            best_circuit, _ = two_level_solution
        return best_circuit

    def _count_added_gates(self, circuit: Circuit | None) -> float:
        """Return the number of new gates that the last gate of `circuit` needs, or infinity for None."""
        if circuit is None:
            return inf
        fanin_signals = circuit.find_transitive_fanin([circuit.last_signal])
        return sum(signal > self.circuit.last_signal for signal in fanin_signals)

    def _add_derived_outputs(self) -> bool:
        """Add each output that one gate can compute from the existing signals, until a fixed point.

        Return whether outputs remain and each of them is proven to need more than one gate.
        """
        while True:
            separability_outcomes = set()
            missing_names = [name for name in self._functions if name not in self.output_signals]
            for name in missing_names:
                if not self._deadline.remaining_seconds:
                    return False
                signals = self.circuit.get_candidate_signals()
                solver = ThresholdGateSolver(self.circuit, signals, self._functions[name], self._deadline)
                separability_outcomes.add(solver.verdict.separable)
                if solver.verdict.separable:
                    gate, _ = solver.find_gate(minimize_weights=False)
                    self.output_signals[name] = self.circuit.add_gate(gate)
            if True not in separability_outcomes:
                return separability_outcomes == {False}
