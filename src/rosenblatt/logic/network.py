"""Feed-forward networks of threshold units."""

import heapq
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rosenblatt.errors import DataError, suggest_name
from rosenblatt.logic.inputs import as_points, make_unique_name, validate_names
from rosenblatt.logic.unit import Unit
from rosenblatt.utils.text import escape_control_characters, pluralize, quote_value


class Wired(NamedTuple):
    """A unit and the names of its sources. Pickles of release 0.3 refer to this class by name."""

    unit: Unit
    sources: tuple[str, ...]


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Network:
    """An immutable acyclic graph of named units, whose sources are inputs or other units.

    `units` maps a name to a component and the names of its sources, in any order. A component is a Unit or a Network.
    A Network is flattened: its unit "inner" becomes "name.inner", and its output, if it has only one, takes the
    component's name. `outputs` is one name, for one value per point, or a list, for one column per name. It defaults
    to the last component.

    >>> from rosenblatt.logic.gates import AND, NAND, OR
    >>> xor = Network(
    ...     inputs=["a", "b"],
    ...     units={"nand": (NAND, ["a", "b"]), "or": (OR, ["a", "b"]), "y": (AND, ["nand", "or"])},
    ...     outputs="y",
    ... )
    >>> xor([[0, 0], [0, 1], [1, 0], [1, 1]])
    array([0, 1, 1, 0])
    >>> print(xor)
    nand: −a − b + 1.5 ≥ 0
    or: a + b − 0.5 ≥ 0
    y: nand + or − 1.5 ≥ 0
    """

    inputs: tuple[str, ...]
    units: Mapping[str, Wired]  # In topological order.
    outputs: str | tuple[str, ...]

    def __init__(
        self,
        inputs: Iterable[str],
        units: Mapping[str, tuple[Unit | Network, Sequence[str]]],
        outputs: str | Iterable[str] | None = None,
    ) -> None:
        inputs = validate_names(inputs, "inputs")
        if not isinstance(units, Mapping):
            raise TypeError('Give the units by name, as in {"both": (AND, ["a", "b"])}.')
        flattened_units = [
            named_node for name, component in units.items() for named_node in _flatten_component(str(name), component)
        ]
        validate_names([*inputs, *(name for name, _ in flattened_units)], "inputs or units")
        nodes = dict(flattened_units)
        known_names = {*inputs, *nodes}
        for name, (_, sources) in flattened_units:
            if unknown_sources := [source for source in sources if source not in known_names]:
                raise DataError(
                    f"Unit {quote_value(name)} reads {quote_value(unknown_sources[0])}, which is neither an input "
                    f"nor a unit.{suggest_name(unknown_sources[0], known_names)}"
                )
        if outputs is None:
            outputs = str(list(units)[-1]) if units else ()
        self.__dict__.update(
            inputs=inputs,
            units=MappingProxyType({name: nodes[name] for name in _sort_topologically(nodes)}),
            outputs=outputs if isinstance(outputs, str) else validate_names(outputs, "outputs"),
        )
        if not self.output_names:
            raise DataError("A network needs at least one unit as its output.")
        for name in self.output_names:
            if name not in nodes:
                raise DataError(f"The output {quote_value(name)} is not a unit.{suggest_name(name, nodes)}")

    @property
    def output_names(self) -> tuple[str, ...]:
        """The output names as a tuple, even if there is only one."""
        return (self.outputs,) if isinstance(self.outputs, str) else self.outputs

    def __call__(self, x: Any) -> Any:
        """Return the outputs for one point or for an array of points."""
        values_by_name = self.values(x)
        if not isinstance(self.outputs, str):
            return np.stack([values_by_name[name] for name in self.outputs], axis=-1, dtype=int)
        output_value = values_by_name[self.outputs]
        return output_value if isinstance(output_value, int) else output_value.astype(int)

    def values(self, x: Any) -> dict[str, Any]:
        """Return the value of every input and unit, for one point or for an array of points.

        >>> from rosenblatt.logic.gates import XOR
        >>> XOR.values([1, 1])
        {'x1': 1, 'x2': 1, 'nand': 0, 'or': 1, 'xor': 0}
        """
        points, is_single_point = as_points(x, self.inputs)
        values_by_name: dict[str, NDArray[Any]] = dict(zip(self.inputs, points.T, strict=True))
        for name, (unit, sources) in self.units.items():
            source_values = np.array([values_by_name[source] for source in sources]).T if sources else points[:, :0]
            values_by_name[name] = unit(source_values).astype(np.int8)
        return (
            {name: column.tolist()[0] for name, column in values_by_name.items()} if is_single_point else values_by_name
        )

    def __reduce__(self) -> tuple[Any, ...]:
        units = {name: tuple(node) for name, node in self.units.items()}
        return Network, (self.inputs, units, self.outputs)

    def __str__(self) -> str:
        return "\n".join(
            f"{escape_control_characters(name)}: {unit.equation(sources)}"
            for name, (unit, sources) in self.units.items()
        )

    def __repr__(self) -> str:
        unit_count_text = pluralize(len(self.units), "unit")
        return f"<Network of {unit_count_text}: {list(self.inputs)} → {list(self.output_names)}>"


def as_network(model: Unit | Network, name: str = "output") -> Network:
    """Return `model` if it is a Network, otherwise a Network with `model` as its only unit, named `name`."""
    if isinstance(model, Network):
        return model
    return Network(model.names, {make_unique_name(name, model.names): (model, model.names)})


def _flatten_component(name: str, entry: Any) -> list[tuple[str, Wired]]:
    """Return the units of one component, under their names in the enclosing network."""
    match entry:
        case (Unit() | Network() as component, Iterable() as source_names):
            sources = (source_names,) if isinstance(source_names, str) else tuple(map(str, source_names))
        case _:
            raise DataError(
                f'Give {quote_value(name)} as a Unit or Network and the names that it reads, such as (AND, ["a", "b"]).'
            )
    input_count = len(component.names if isinstance(component, Unit) else component.inputs)
    if len(sources) != input_count:
        raise DataError(
            f"{quote_value(name)} takes {pluralize(input_count, 'input')} but is wired to {len(sources)}. "
            "Give it one name for each input."
        )
    if isinstance(component, Unit):
        return [(name, Wired(component, sources))]
    qualified_names = {unit_name: f"{name}.{unit_name}" for unit_name in component.units}
    qualified_names.update(zip(component.inputs, sources, strict=True))
    if len(component.output_names) == 1:
        qualified_names[component.output_names[0]] = name
    return [
        (qualified_names[unit_name], Wired(node.unit, tuple(qualified_names[source] for source in node.sources)))
        for unit_name, node in component.units.items()
    ]


def _sort_topologically(units: dict[str, Wired]) -> list[str]:
    """Return the unit names in topological order, breaking ties by definition order."""
    definition_indices = {name: index for index, name in enumerate(units)}
    sorter = TopologicalSorter({name: [source for source in units[name].sources if source in units] for name in units})
    try:
        sorter.prepare()
    except CycleError as error:
        cycle_text = " → ".join(map(quote_value, error.args[1]))
        raise DataError(f"The wiring has a cycle: {cycle_text}. Remove one of these links.") from None
    sorted_names: list[str] = []
    ready_heap: list[tuple[int, str]] = []
    while sorter.is_active():
        for name in sorter.get_ready():
            heapq.heappush(ready_heap, (definition_indices[name], name))
        sorted_names.append(heapq.heappop(ready_heap)[1])
        sorter.done(sorted_names[-1])
    return sorted_names
