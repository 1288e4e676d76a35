"""`rosenblatt gate`: print a Boolean function's truth table and threshold units."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from rosenblatt.cli.options import JsonOption, PlotOption, check_output_paths
from rosenblatt.errors import DataError, suggest_name
from rosenblatt.plotting.formats import DIAGRAM_FORMATS, PLOT_FORMATS, get_file_format
from rosenblatt.reporting.terminal import (
    print_json,
    print_line,
    print_table,
    print_warnings_as_notes,
    report_saved_files,
)
from rosenblatt.utils.output_kinds import OutputKind
from rosenblatt.utils.text import pluralize, quote_value

if TYPE_CHECKING:
    from rosenblatt.logic.network import Network
    from rosenblatt.logic.truth_tables import TruthTable
    from rosenblatt.logic.unit import Unit
    from rosenblatt.proof.synthesis import Synthesis

_MAX_PRINTED_ROWS = 64


def describe_gate(
    gate_spec: Annotated[
        str,
        typer.Argument(
            metavar="NAME|EXPRESSION|BITS|FILE",
            help="and, or, not, nand, nor, xor, xnor or 2-of-3; an expression such as 'a & ~b'; "
            "the output column, such as 0110; or a CSV or Espresso truth table.",
        ),
    ],
    diagram: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the network: SVG, PNG, PDF or DOT.")
    ] = None,
    style: Annotated[
        Literal["inside", "input", "split", "both"],
        typer.Option(help="Draw the bias inside the node or as an input, split sum from step, or both."),
    ] = "inside",
    output_name: Annotated[str | None, typer.Option(metavar="NAME", help="The output's label in the diagram.")] = None,
    input_text: Annotated[
        str | None,
        typer.Option("--input", metavar="1,0", help="Show each unit's output for this input."),
    ] = None,
    plot: PlotOption = None,
    table: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the truth table: .csv or .md.")] = None,
    hidden: Annotated[bool, typer.Option("--hidden", help="Add a table column for each hidden unit.")] = False,
    time_limit: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="Time limit of the search for a smaller network.")
    ] = 10,
    as_json: JsonOption = False,
) -> None:
    """Print a gate's truth table and weights, or synthesize a network for any truth table."""
    from rosenblatt.logic.network import as_network
    from rosenblatt.logic.truth_tables import truth_table

    outputs = [(diagram, OutputKind.DIAGRAM), (plot, OutputKind.PLOT), (table, OutputKind.TRUTH_TABLE)]
    check_output_paths(outputs, [gate_spec] if _is_file_path(gate_spec) else [])
    for path, formats in (diagram, DIAGRAM_FORMATS), (plot, PLOT_FORMATS), (table, ("csv", "md")):
        if path:
            get_file_format(path, formats)
    input_bits = None if input_text is None else _parse_input_bits(input_text)

    synthesis = None
    gate = _get_named_gate(gate_spec)
    if gate is None:
        synthesis = _synthesize_gate(gate_spec, time_limit)
        gate = synthesis.network
    network = as_network(gate, gate_spec.lower() if gate_spec.isalpha() else "output")
    gate_table = synthesis.table if synthesis and not hidden else truth_table(network, hidden)
    if input_bits is not None and len(input_bits) != len(network.inputs):
        raise typer.BadParameter(f"The gate has {pluralize(len(network.inputs), 'input')}.", param_hint="--input")

    if plot:
        from rosenblatt.plotting.plots.plot import save_plot

        save_plot(plot, gate)
    if diagram:
        from rosenblatt.plotting.diagram import diagram as draw_diagram

        draw_diagram(network, input_bits, style, output=output_name).save(diagram)
    if table:
        gate_table.save(table)
    report_saved_files(plot, diagram, table)

    activations = None if input_bits is None else network.values(input_bits)
    if as_json:
        print_json(_serialize_gate(network, gate_table, synthesis, activations))
    else:
        _print_gate(network, gate_table, synthesis, activations)


def _parse_input_bits(text: str) -> list[int]:
    if not re.fullmatch(r"[01]( *,? *[01])*", text):
        raise typer.BadParameter("Give a 0 or 1 for each input, as in 1,0.", param_hint="--input")
    return [int(bit) for bit in re.findall("[01]", text)]


def _is_file_path(gate_spec: str) -> bool:
    # Path.is_file would raise on an expression that exceeds the maximum file name length.
    return os.path.isfile(gate_spec) or bool(re.search(r"/|\.[A-Za-z]+$", gate_spec))  # noqa: PTH113


def _get_named_gate(gate_spec: str) -> Unit | Network | None:
    """Return the predefined gate that `gate_spec` names, or None if it is an expression, a bit string or a path."""
    from rosenblatt.logic import gates
    from rosenblatt.logic.inputs import check_input_count

    name = gate_spec.lower()
    if match := re.fullmatch(r"(?:at-least-)?([0-9]{1,9})-of-([0-9]{1,9})", name):
        threshold, input_count = map(int, match.groups())
        check_input_count(input_count)
        return gates.at_least(threshold, input_count)
    if name in gates.GATES_BY_NAME:
        return gates.GATES_BY_NAME[name]
    if gate_spec.isalpha() and len(gate_spec) > 1 and not _is_file_path(gate_spec):
        hint = suggest_name(gate_spec, gates.GATES_BY_NAME) or f" The gates are {', '.join(gates.GATES_BY_NAME)}."
        raise DataError(f"There is no gate or file {quote_value(gate_spec)}.{hint}")
    return None


def _synthesize_gate(gate_spec: str, time_limit: float) -> Synthesis:
    from rosenblatt.logic.truth_tables import TruthTable
    from rosenblatt.proof.synthesis import synthesis

    with print_warnings_as_notes():
        target_function = TruthTable.read(gate_spec) if _is_file_path(gate_spec) else gate_spec
    return synthesis(target_function, time_limit)


def _print_gate(
    network: Network, table: TruthTable, synthesis: Synthesis | None, activations: dict[str, Any] | None
) -> None:
    _print_truth_rows(table, range(min(len(table), _MAX_PRINTED_ROWS)), range(len(table.output_names)))
    if len(table) > _MAX_PRINTED_ROWS:
        print_line(f"  … and {len(table) - _MAX_PRINTED_ROWS:,} more rows. --table FILE saves them all.")
    if synthesis:
        _print_inseparability_proofs(synthesis)
    print_line()
    optimality = _describe_optimality(synthesis, len(network.units)) if synthesis else ""
    print_line(f"{pluralize(len(network.units), 'unit')}{optimality}. A unit gives 1 when:")
    equations = ([name, unit.equation(input_names)] for name, (unit, input_names) in network.units.items())
    print_table(equations, left_aligned_columns=(0, 1))
    if activations:
        print_line()
        print_line("Values: " + ", ".join(f"{name} = {value}" for name, value in activations.items()))


def _print_truth_rows(table: TruthTable, row_indices: Iterable[int], output_indices: Sequence[int]) -> None:
    """Print the selected rows and outputs of `table`, with "-" for a don't-care value."""
    rows: list[list[object]] = [[*table.input_names, "│", *(table.output_names[j] for j in output_indices)]]
    for i in row_indices:
        output_values = [table.outputs[i, j] if table.care[i, j] else "-" for j in output_indices]
        rows.append([*table.inputs[i], "│", *output_values])
    print_table(rows, left_aligned_columns=())


def _print_inseparability_proofs(synthesis: Synthesis) -> None:
    for output_index, (name, verdict) in enumerate(synthesis.verdicts.items()):
        if verdict.separable is None:
            print_line()
            print_line(f"Whether one unit can compute {quote_value(name)} is undecided: time ran out.")
        elif verdict.rows:
            print_line()
            print_line(f"One unit cannot compute {quote_value(name)}. Among these rows, an average of those")
            print_line("that give 1 is also an average of those that give 0, and cannot get both labels:")
            _print_truth_rows(synthesis.table, verdict.rows, [output_index])


def _describe_optimality(synthesis: Synthesis, unit_count: int) -> str:
    """Return the clause that follows the unit count, which states what `synthesis` proved minimal."""
    if len(synthesis.least_weights) == unit_count:
        return ", with the smallest integer weights"
    if synthesis.smallest and unit_count > 1:
        return ", the smallest number possible"
    if synthesis.timed_out:
        return ", the best found within the time limit"
    return "" if synthesis.smallest else ", the fewest found"


def _serialize_gate(
    network: Network, table: TruthTable, synthesis: Synthesis | None, activations: dict[str, Any] | None
) -> dict[str, Any]:
    import numpy as np

    document: dict[str, Any] = {
        "inputs": network.inputs,
        "outputs": network.output_names,
        "units": [
            {"name": name, "inputs": input_names, "weights": unit.weights.tolist(), "bias": unit.bias}
            for name, (unit, input_names) in network.units.items()
        ],
        "table": {
            name: np.where(is_specified, bits + ord("0"), ord("-")).astype(np.int8).tobytes().decode()
            for name, bits, is_specified in zip(table.output_names, table.outputs.T, table.care.T, strict=True)
        },
    }
    if synthesis:
        document["smallest"] = synthesis.smallest
        document["timed_out"] = synthesis.timed_out
        document["one_unit"] = {
            name: {
                "possible": verdict.separable,
                "smallest_weights": name in synthesis.least_weights,
                "rows": verdict.rows,
                "multipliers": None if verdict.multipliers is None else list(map(str, verdict.multipliers)),
            }
            for name, verdict in synthesis.verdicts.items()
        }
    if activations is not None:
        document["values"] = activations
    return document
