"""A threshold circuit under construction, with the value of every gate on every truth table row.

A signal is an integer that identifies an input or a gate. Inputs are numbered from 0, and gates follow.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rosenblatt.logic.inputs import make_unique_name
from rosenblatt.logic.network import Network
from rosenblatt.logic.truth_tables import TruthTable
from rosenblatt.logic.unit import Unit

type BitVector = NDArray[np.bool_]


class BooleanFunction(NamedTuple):
    """Masks of the rows where an output must be 1 and where it must be 0. Other rows are don't-cares."""

    on_set: BitVector
    off_set: BitVector

    def negate(self) -> BooleanFunction:
        return BooleanFunction(on_set=self.off_set, off_set=self.on_set)


class CircuitGate(NamedTuple):
    """A threshold unit with integer weights, keyed by signal."""

    weights: Mapping[int, int]
    bias: int

    @property
    def max_absolute_score(self) -> int:
        """An upper bound on the absolute score of any row."""
        return sum(map(abs, self.weights.values())) + abs(self.bias)

    def negate(self) -> CircuitGate:
        return CircuitGate({signal: -weight for signal, weight in self.weights.items()}, -self.bias - 1)


class Circuit:
    """Gates in topological order: each reads inputs and earlier gates."""

    def __init__(self, input_count: int) -> None:
        self.input_count = input_count
        self.gates: dict[int, CircuitGate] = {}
        self._packed_values: dict[int, NDArray[np.uint8]] = {}

    def copy(self) -> Circuit:
        """Return a copy to which gates can be added without changing this circuit."""
        circuit = copy(self)
        circuit.gates = dict(self.gates)
        circuit._packed_values = dict(self._packed_values)
        return circuit

    def add_gate(self, gate: CircuitGate) -> int:
        """Append `gate` without its zero weights, and return its signal."""
        signal = self.input_count + len(self.gates)
        weights = {source: int(weight) for source, weight in gate.weights.items() if weight}
        self.gates[signal] = CircuitGate(weights, int(gate.bias))
        self._packed_values[signal] = np.packbits(self.evaluate_gate(self.gates[signal]))
        return signal

    @property
    def last_signal(self) -> int:
        return self.input_count + len(self.gates) - 1

    def evaluate_gate(self, gate: CircuitGate) -> BitVector:
        return self.compute_scores(gate) >= 0

    def compute_scores(self, gate: CircuitGate) -> NDArray[np.signedinteger]:
        """Return the score of `gate` on each row, of shape (2**input_count,), in the smallest dtype that fits."""
        scores = np.array([gate.bias], np.min_scalar_type(-gate.max_absolute_score - 1))
        for signal in reversed(range(self.input_count)):
            scores = np.concatenate([scores, scores + gate.weights.get(signal, 0)])
        for signal, weight in gate.weights.items():
            if signal >= self.input_count:
                scores += self.get_signal_values(signal) * scores.dtype.type(weight)
        return scores

    def get_signal_values(self, signal: int) -> BitVector:
        if signal < self.input_count:
            return self.evaluate_gate(CircuitGate({signal: 1}, bias=-1))
        return np.unpackbits(self._packed_values[signal], count=2**self.input_count).view(bool)

    def get_candidate_signals(self, max_gate_count: int = 40) -> list[int]:
        """Return the signals that a new gate may read: the inputs and the last `max_gate_count` gates."""
        return [*range(self.input_count), *list(self.gates)[-max_gate_count:]]

    def find_transitive_fanin(self, output_signals: Sequence[int]) -> list[int]:
        """Return the gates that `output_signals` depend on, themselves included, in topological order."""
        required_signals = set(output_signals)
        for signal in reversed(self.gates):
            if signal in required_signals:
                required_signals.update(self.gates[signal].weights)
        return [signal for signal in self.gates if signal in required_signals]

    def to_network(self, table: TruthTable, output_signals: Sequence[int]) -> Network:
        """Return the fan-in of `output_signals` as a Network, with the column names of `table`."""
        names_by_signal = dict(enumerate(table.input_names))
        names_by_signal.update(zip(output_signals, table.output_names, strict=True))
        column_names = list(names_by_signal.values())
        fanin_signals = self.find_transitive_fanin(output_signals)
        hidden_signals = [signal for signal in fanin_signals if signal not in names_by_signal]
        for hidden_unit_number, signal in enumerate(hidden_signals, start=1):
            names_by_signal[signal] = make_unique_name(f"h{hidden_unit_number}", column_names)

        units = {}
        for signal in fanin_signals:
            weights, bias = self.gates[signal]
            # An output that reads only inputs keeps its zero weights, so that it is usable as a standalone Unit.
            is_standalone = signal in output_signals and all(source < self.input_count for source in weights)
            sources = range(self.input_count) if is_standalone else sorted(weights)
            source_names = [names_by_signal[source] for source in sources]
            unit = Unit([weights.get(source, 0) for source in sources], bias, source_names)
            units[names_by_signal[signal]] = unit, source_names
        output_names = table.output_names
        return Network(table.input_names, units, output_names if len(output_names) > 1 else output_names[0])


def matches_truth_table(network: Network, table: TruthTable) -> bool:
    """Return whether `network`, which has integer weights, matches `table` on every row but the don't-cares."""
    circuit = Circuit(len(network.inputs))
    signals_by_name = {name: signal for signal, name in enumerate(network.inputs)}
    for name, (unit, sources) in network.units.items():
        weights = {signals_by_name[source]: weight for source, weight in zip(sources, unit.weights, strict=True)}
        signals_by_name[name] = circuit.add_gate(CircuitGate(weights, int(unit.bias)))
    return all(
        (circuit.get_signal_values(signals_by_name[name]) == column)[specified_mask].all()
        for name, column, specified_mask in zip(network.output_names, table.outputs.T, table.care.T, strict=True)
    )


def split_cofactors(column: NDArray[Any], input_index: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return aligned views of a truth table `column` where input `input_index` is 0 and where it is 1."""
    blocks = column.reshape(2**input_index, 2, -1)
    return blocks[:, 0], blocks[:, 1]
