"""Left-to-right Graphviz diagrams of units and networks."""

import os
import re
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from rosenblatt.errors import DataError, import_extra
from rosenblatt.logic.decimals import format_number
from rosenblatt.logic.gates import GATES_BY_NAME
from rosenblatt.logic.inputs import as_points
from rosenblatt.logic.network import Network, as_network
from rosenblatt.logic.unit import Unit
from rosenblatt.plotting.formats import DIAGRAM_FORMATS, get_file_format
from rosenblatt.utils.files import StrPath, write_atomically
from rosenblatt.utils.output_kinds import OutputKind
from rosenblatt.utils.text import escape_control_characters
from rosenblatt.utils.validation import check_choice_option

STYLES = ("inside", "input", "split", "both")

_MAX_EDGE_COUNT = 1000  # With more edges, Graphviz can take minutes, and the result is unreadable.
_SIGNIFICANT_DIGITS = 7
_STDERR_DESCRIPTOR = 2
_STDERR_REDIRECT_LOCK = threading.Lock()  # Concurrent redirects could each restore the other's temporary file.
_POSITIVE_COLOUR = "#0072B2"
_NEGATIVE_COLOUR = "#B84A00"
_ZERO_COLOUR = "#6b6b6b"
_UNIT_FILL = "#DCEBF5"
_FIRING_FILL = "#FFE08A"
_INPUT_FILL = "#F2F2F2"
_DOT_HEADER = """digraph {
  graph [rankdir=LR, nodesep=0.4, ranksep=0.8, pad=0.2];
  node [fontname="Helvetica", fontsize=16, style=filled, penwidth=1.5, margin=0.06];
  edge [fontname="Helvetica", fontsize=15, penwidth=1.6];
"""


@dataclass(frozen=True, repr=False)
class Diagram:
    """A diagram as Graphviz DOT source. A notebook displays it as SVG.

    >>> from rosenblatt import gates
    >>> diagram(gates.AND).dot.startswith("digraph")
    True
    """

    dot: str
    edge_count: int

    def save(self, path: StrPath) -> None:
        """Write SVG, PNG, PDF or DOT, by the extension of `path`. All but DOT need the "diagrams" extra.

        >>> from rosenblatt import gates
        >>> diagram(gates.XOR).save(getfixture("tmp_path") / "xor.svg")
        """
        file_format = get_file_format(path, DIAGRAM_FORMATS)
        content = self.dot.encode() if file_format in ("dot", "gv") else self._render(file_format)
        with write_atomically(path, OutputKind.DIAGRAM) as file:
            file.write(content)

    def _render(self, file_format: str) -> bytes:
        if self.edge_count > _MAX_EDGE_COUNT:
            raise DataError(
                f"This diagram has {self.edge_count:,} weights, and at most {_MAX_EDGE_COUNT:,} can be "
                "drawn. Save it as .dot instead."
            )
        graph = import_extra("pygraphviz", "diagrams").AGraph(string=self.dot)
        if file_format == "png":
            graph.graph_attr.update(dpi=160, size="25,25")
        with filter_fontconfig_warnings():
            return bytes(graph.draw(format=file_format, prog="dot"))

    def _repr_svg_(self) -> str:
        return self._render("svg").decode()

    def __str__(self) -> str:
        return self.dot

    def __repr__(self) -> str:
        return "<Diagram>"


def diagram(thing: Unit | Network, x: Any = None, style: str = "inside", *, output: str | None = None) -> Diagram:
    """Draw a Unit or a Network with its weights on the edges, and the activations for one input point `x`.

    `style` is "inside" (the bias inside the node), "input" (the bias as the weight of a constant input
    of 1), "split" (the sum and the step function as separate nodes) or "both" ("input" and "split").
    `output` is the label of the output, if there is only one.

    >>> admit = Unit([2, 1], bias=-18, names=["Test", "Grade"])
    >>> "Test = 7" in diagram(admit, [7, 6], style="split").dot
    True
    """
    if not isinstance(thing, Unit | Network):
        raise TypeError(f"diagram expects a Unit or a Network, got {type(thing).__name__}.")
    check_choice_option("style", style, *STYLES)
    network = as_network(thing)
    if output is not None and len(network.output_names) > 1:
        raise DataError("This network has several outputs, each named after its unit. Omit output.")
    activations = {}
    if x is not None:
        points, _ = as_points(x, network.inputs)
        if len(points) != 1:
            raise DataError(f"x must be one point, got {len(points):,}.")
        activations = network.values(points[0])
    statements = _DotGenerator(network, activations, style, output).generate_statements()
    body = "".join(f"  {statement};\n" for statement in statements)
    edge_count = sum(len(sources) for _, sources in network.units.values())
    return Diagram(f"{_DOT_HEADER}{body}}}\n", edge_count)


class _DotGenerator:
    """Generates the DOT statements of a network. `activations` is empty if no input point is shown."""

    def __init__(self, network: Network, activations: dict[str, Any], style: str, output_label: str | None) -> None:
        self._network = network
        self._activations = activations
        self._output_label = output_label
        self._has_bias_input = style in ("input", "both")
        self._has_sum_node = style in ("split", "both")
        # User-supplied names appear only in quoted labels, so none can be parsed as DOT.
        self._node_ids = {name: f"n{index}" for index, name in enumerate([*network.inputs, *network.units])}

    def generate_statements(self) -> Iterator[str]:
        input_attributes = 'shape=box, style="filled,rounded", margin=0.12'
        for name in self._network.inputs:
            yield _format_node(self._node_ids[name], [self._format_activation(name)], _INPUT_FILL, input_attributes)
        if self._network.inputs:
            # Invisible edges keep the inputs in one column, in order.
            input_chain = " -> ".join(self._node_ids[name] for name in self._network.inputs)
            yield f"{{rank=same; edge [style=invis]; {input_chain}}}"
        for name in self._network.units:
            yield from self._generate_unit_statements(name)

    def _generate_unit_statements(self, name: str) -> Iterator[str]:
        unit, sources = self._network.units[name]
        is_output = name in self._network.output_names
        heading_lines = _format_output_heading(name, unit) if is_output else [self._format_activation(name)]
        bias_lines = [] if self._has_bias_input else [f"bias {format_number(unit.bias, _SIGNIFICANT_DIGITS)}"]
        score_lines = []
        if self._activations:
            score = unit.score([self._activations[source] for source in sources])
            score_lines = [f"score {format_number(score, _SIGNIFICANT_DIGITS)}"]
        fill_colour = _FIRING_FILL if self._activations.get(name) else _UNIT_FILL

        node_id = self._node_ids[name]
        sum_node_id = f"{node_id}_sum" if self._has_sum_node else node_id
        if self._has_sum_node:
            yield _format_node(sum_node_id, ["Σ", *bias_lines], _UNIT_FILL, "shape=circle")
            yield _format_node(node_id, [*heading_lines, "step", "≥ 0"], fill_colour, "shape=box, margin=0.12")
            yield f"{sum_node_id} -> {node_id} [label={_quote_label(score_lines)}]"
        else:
            label_lines = [*heading_lines, *(bias_lines or ["Σ ≥ 0"]), *score_lines]
            yield _format_node(node_id, label_lines, fill_colour, "shape=circle")
        for weight, source in zip(unit.weights, sources, strict=True):
            yield _format_edge(self._node_ids[source], sum_node_id, weight)
        if self._has_bias_input:
            yield _format_node(f"{node_id}_one", ["1"], "white", "shape=circle, width=0.4")
            yield _format_edge(f"{node_id}_one", sum_node_id, unit.bias)
        if is_output:
            output_text = self._format_activation(name, self._output_label)
            yield _format_node(f"{node_id}_out", [output_text], "none", "shape=plaintext, width=0")
            yield f"{node_id} -> {node_id}_out"

    def _format_activation(self, name: str, label: str | None = None) -> str:
        label = name if label is None else label
        if not self._activations:
            return label
        return f"{label} = {format_number(self._activations[name], _SIGNIFICANT_DIGITS)}"


def _format_output_heading(name: str, unit: Unit) -> list[str]:
    """Return the heading lines of an output unit: its `name`, and the name of the logic gate that `unit` equals.

    The default name "output" is omitted, and so is a gate name that `name` already contains.
    """
    gate_name = next((gate_name for gate_name, gate in GATES_BY_NAME.items() if unit == gate), "")
    if name.isupper():
        gate_name = gate_name.upper()
    if name.rstrip("_") == "output":
        return [gate_name] if gate_name else []
    if not gate_name or gate_name.lower() in re.findall("[a-z]+", name.lower()):
        return [name]
    return [name, f"({gate_name})"]


def _format_node(node_id: str, label_lines: list[str], fill_colour: str, attributes: str) -> str:
    return f'{node_id} [label={_quote_label(label_lines)}, fillcolor="{fill_colour}", {attributes}]'


def _format_edge(tail_id: str, head_id: str, weight: Any) -> str:
    colour = _ZERO_COLOUR
    if weight > 0:
        colour = _POSITIVE_COLOUR
    elif weight < 0:
        colour = _NEGATIVE_COLOUR
    label = _quote_label([f" {format_number(weight, _SIGNIFICANT_DIGITS)} "])
    return f'{tail_id} -> {head_id} [label={label}, color="{colour}", fontcolor="{colour}"]'


def _quote_label(lines: list[str]) -> str:
    escape_table = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    escaped_label = "\\n".join(escape_control_characters(line).translate(escape_table) for line in lines)
    return f'"{escaped_label}"'


@contextmanager
def filter_fontconfig_warnings() -> Iterator[None]:
    """Capture standard error during the block, then forward all of it except Fontconfig's warnings.

    The Linux wheel of pygraphviz bundles an old Fontconfig, which warns about each newer element in the
    system's configuration. It writes directly to file descriptor 2, and has no option to disable that.
    """
    if sys.platform != "linux" or sys.__stderr__ is None:
        yield
        return
    with (
        _STDERR_REDIRECT_LOCK,
        tempfile.TemporaryFile() as capture_file,
        os.fdopen(os.dup(_STDERR_DESCRIPTOR), "wb") as original_stderr,
    ):
        os.dup2(capture_file.fileno(), _STDERR_DESCRIPTOR)
        try:
            yield
        finally:
            os.dup2(original_stderr.fileno(), _STDERR_DESCRIPTOR)
            capture_file.seek(0)
            original_stderr.writelines(line for line in capture_file if not line.startswith(b"Fontconfig warning"))
