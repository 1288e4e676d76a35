"""Two-level synthesis: an OR of ANDs, which is seldom the smallest circuit but needs no search.

The product terms come from the Minato-Morreale algorithm for an irredundant sum of products (ISOP).
A term has one character for each input, as in "1-0": 1 for true, 0 for false and - for either.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from rosenblatt.proof.synthesis.circuit import BitVector, BooleanFunction, Circuit, CircuitGate


class _TooManyTermsError(Exception):
    pass


def find_irredundant_cover(function: BooleanFunction, max_term_count: int) -> list[str] | None:
    """Return product terms that cover the on-set of `function`, or its off-set if that needs no more terms.

    Return None if both covers have more than `max_term_count` terms.
    """
    input_count = len(function.on_set).bit_length() - 1
    best_terms = None
    for required_mask, forbidden_mask in (function, function.negate()):
        terms: list[str] = []
        try:
            _append_cover(
                _to_bitset(required_mask), _to_bitset(~forbidden_mask), "", input_count, terms, max_term_count
            )
        except _TooManyTermsError:
            continue
        best_terms = terms
        max_term_count = len(terms)
    return best_terms


def build_two_level_circuit(
    circuit: Circuit, terms: Iterable[str], functions: Sequence[BooleanFunction]
) -> tuple[Circuit, list[int]] | None:
    """Return a copy of `circuit` with an AND for each term and an OR or NOR for each function, and the output signals.

    Return None if `terms` cannot express one of `functions`.
    """
    circuit = circuit.copy()
    product_signals = [circuit.add_gate(_make_and_gate(term)) for term in dict.fromkeys(terms)]
    output_signals = []
    for function in functions:
        gate = _find_or_gate(circuit, product_signals, function)
        if gate is None:
            complement_gate = _find_or_gate(circuit, product_signals, function.negate())
            if complement_gate is None:
                return None
            gate = complement_gate.negate()
        output_signals.append(circuit.add_gate(gate))
    return circuit, output_signals


def _make_and_gate(term: str) -> CircuitGate:
    weights = {signal: 1 if literal == "1" else -1 for signal, literal in enumerate(term) if literal != "-"}
    return CircuitGate(weights, bias=-term.count("1"))


def _find_or_gate(circuit: Circuit, product_signals: list[int], function: BooleanFunction) -> CircuitGate | None:
    weights = {}
    uncovered_mask = function.on_set
    for signal in product_signals:
        term_values = circuit.get_signal_values(signal)
        if (term_values & uncovered_mask).any() and not (term_values & function.off_set).any():
            weights[signal] = 1
            uncovered_mask = uncovered_mask & ~term_values
    return None if uncovered_mask.any() else CircuitGate(weights, bias=-1)


def _to_bitset(mask: BitVector) -> int:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


def _append_cover(
    required_bitset: int, allowed_bitset: int, prefix: str, input_count: int, terms: list[str], max_term_count: int
) -> int:
    """Append to `terms` a cover of `required_bitset` within `allowed_bitset`, and return the covered rows' bitset.

    Each bitset has one bit per row over the last `input_count` inputs. `prefix` holds the earlier inputs' literals.
    """
    all_rows_bitset = (1 << (1 << input_count)) - 1
    if not required_bitset:
        return 0
    if allowed_bitset == all_rows_bitset:
        terms.append(prefix + "-" * input_count)
        if len(terms) > max_term_count:
            raise _TooManyTermsError
        return all_rows_bitset
    input_count -= 1
    half_row_count = 1 << input_count
    lower_half_bitset = all_rows_bitset >> half_row_count
    required_0, required_1 = required_bitset & lower_half_bitset, required_bitset >> half_row_count
    allowed_0, allowed_1 = allowed_bitset & lower_half_bitset, allowed_bitset >> half_row_count
    covered_0 = _append_cover(required_0 & ~allowed_1, allowed_0, prefix + "0", input_count, terms, max_term_count)
    covered_1 = _append_cover(required_1 & ~allowed_0, allowed_1, prefix + "1", input_count, terms, max_term_count)
    uncovered_bitset = (required_0 & ~covered_0) | (required_1 & ~covered_1)
    covered_both = _append_cover(
        uncovered_bitset, allowed_0 & allowed_1, prefix + "-", input_count, terms, max_term_count
    )
    return covered_0 | covered_both | ((covered_1 | covered_both) << half_row_count)
