"""Threshold logic synthesis: a small network of integer-weight units for a truth table.

Each output is implemented by the first method that applies:

1. One unit with minimal weights, if the output is linearly separable (single_unit.py).
2. One unit that also reads earlier units.
3. Range folding, for symmetric functions such as parity (symmetric.py).
4. Sequential covering, for any function, or a sum of products if that is smaller (covering.py).
"""

import re
from dataclasses import dataclass

from rosenblatt.logic.network import Network
from rosenblatt.logic.truth_tables import TruthTable, truth_table
from rosenblatt.logic.unit import Unit
from rosenblatt.proof.deadline import Deadline
from rosenblatt.proof.separation.verdict import Verdict
from rosenblatt.proof.synthesis.builder import CircuitBuilder
from rosenblatt.proof.synthesis.circuit import BooleanFunction, matches_truth_table

MAX_UNIT_ROWS = 2**32
"""Upper bound on unit count times row count, because every unit is verified on every row."""

SynthesisSource = TruthTable | Unit | Network | str


@dataclass(frozen=True)
class Synthesis:
    """A network for a truth table, with the properties that were proven about it.

    Attributes:
        table: The truth table. The network matches it on every row that is not a don't-care.
        network: Units with integer weights. Each output is the unit of the same name.
        verdicts: By output name, whether one unit that reads only the inputs can compute the output.
            If `separable` is False, `rows` holds the zero-based indices of the rows that prove it.
        smallest: Whether it is proven that no network has fewer units.
        least_weights: The names of the single-unit outputs whose weights are proven minimal.
        timed_out: Whether the search reached the time limit.

    >>> synthesis("a & b").least_weights
    ('output',)
    """

    table: TruthTable
    network: Network
    verdicts: dict[str, Verdict]
    smallest: bool
    least_weights: tuple[str, ...]
    timed_out: bool


def synthesize(source: SynthesisSource, time_limit: float | None = 10) -> Network:
    """Return a network of integer-weight units for a truth table, an expression or a bit string.

    A linearly separable output gets one unit, with the minimal sum of absolute weights. After
    `time_limit` seconds, the smallest correct network so far is returned. See also `synthesis`.

    >>> print(synthesize("a & (b | c)"))
    output: 2·a + b + c − 3 ≥ 0
    >>> print(synthesize("0110"))
    h1: x1 + x2 − 2 ≥ 0
    output: x1 + x2 − 2·h1 − 1 ≥ 0
    """
    return synthesis(source, time_limit).network


def synthesis(source: SynthesisSource, time_limit: float | None = 10) -> Synthesis:
    """Return the network of `synthesize` together with its separability and minimality proofs.

    >>> xor = synthesis("a ^ b")
    >>> len(xor.network.units), xor.smallest, xor.verdicts["output"].rows
    (2, True, (0, 1, 2, 3))
    """
    deadline = Deadline(time_limit)
    table = _to_truth_table(source)
    functions = {
        name: BooleanFunction(on_set=column == 1, off_set=(column == 0) & specified_mask)
        for name, column, specified_mask in zip(table.output_names, table.outputs.T, table.care.T, strict=True)
    }
    input_count = len(table.input_names)
    builder = CircuitBuilder(input_count, functions, deadline, max_gate_count=MAX_UNIT_ROWS >> input_count)
    verdicts = builder.add_separable_outputs()
    needs_hidden_unit = builder.prove_hidden_unit_required(verdicts)
    min_unit_count = len(functions) + 1 if needs_hidden_unit else len(functions)
    builder.add_remaining_outputs(table.product_terms)
    timed_out = not deadline.remaining_seconds

    network = builder.circuit.to_network(table, [builder.output_signals[name] for name in functions])
    if not matches_truth_table(network, table):
        raise AssertionError("The synthesized network does not match its truth table.")
    return Synthesis(
        table,
        network,
        verdicts,
        smallest=len(network.units) == min_unit_count,
        least_weights=tuple(builder.minimal_weight_outputs),
        timed_out=timed_out,
    )


def _to_truth_table(source: SynthesisSource) -> TruthTable:
    if not isinstance(source, SynthesisSource):
        raise TypeError(
            'source must be a TruthTable, a Unit, a Network, an expression or bits such as "0110", '
            f"got {type(source).__name__}."
        )
    if isinstance(source, str) and re.fullmatch(r"[01-]{2,}", "".join(source.split())):
        return TruthTable.from_bits(source)
    return source if isinstance(source, TruthTable) else truth_table(source)
