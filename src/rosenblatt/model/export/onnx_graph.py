"""Construction of a double-precision ONNX graph, shared by the exports of models and estimators."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from rosenblatt.errors import import_extra
from rosenblatt.gam.additive_model import AdditiveModel
from rosenblatt.gam.bins import FeatureBins
from rosenblatt.utils.files import StrPath, write_atomically
from rosenblatt.utils.output_kinds import OutputKind
from rosenblatt.version import __version__

OUTPUT_NAMES = ("prediction", "score", "probability", "points")
_OPSET_VERSIONS = {"": 20, "ai.onnx.ml": 2}
_IR_VERSION = 9

type Operand = OnnxTensor | ArrayLike


def _make_binary_operator(op_type: str) -> Callable[[OnnxTensor, Operand], OnnxTensor]:
    return lambda left, right: left.apply_operator(op_type, right)


@dataclass(frozen=True)
class OnnxTensor:
    """A symbolic tensor in a graph. As in ONNX, `/` on integers truncates."""

    graph: OnnxGraphBuilder
    name: str

    def apply_operator(self, op_type: str, *operands: Operand, **attributes: Any) -> OnnxTensor:
        """Add a node whose first input is this tensor, and return its first output."""
        return self.graph.add_node(op_type, self, *operands, **attributes)

    def cast(self, dtype: DTypeLike) -> OnnxTensor:
        return self.apply_operator("Cast", to=self.graph.get_tensor_type(dtype))

    __add__ = _make_binary_operator("Add")
    __sub__ = _make_binary_operator("Sub")
    __mul__ = _make_binary_operator("Mul")
    __truediv__ = _make_binary_operator("Div")
    __mod__ = _make_binary_operator("Mod")
    __matmul__ = _make_binary_operator("MatMul")


class OnnxGraphBuilder:
    """Builds a graph whose intermediate tensors have none of the `reserved` names."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._onnx = import_extra("onnx", "onnx")
        self._helper = self._onnx.helper
        self._used_names = set(reserved)
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []
        self._outputs: dict[str, Any] = {}

    def get_tensor_type(self, dtype: DTypeLike) -> int:
        return int(self._helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def add_input(self, name: str, dtype: DTypeLike, *dimensions: int, description: str = "") -> OnnxTensor:
        """Add an input of shape (n_rows, *dimensions)."""
        self._inputs.append(self._make_value_info(name, dtype, dimensions, description))
        return OnnxTensor(self, name)

    def add_output(self, name: str, value: OnnxTensor, dtype: DTypeLike) -> None:
        """Add an output of shape (n_rows,). `name` must be one of `OUTPUT_NAMES`."""
        self._nodes.append(self._helper.make_node("Identity", [value.name], [name]))
        self._outputs[name] = self._make_value_info(name, dtype, dimensions=(), description="")

    def add_node(self, op_type: str, *operands: Operand, output_count: int = 1, **attributes: Any) -> OnnxTensor:
        """Add a node, and return its first output. An operand that is not an `OnnxTensor` becomes a constant."""
        input_names = [
            operand.name if isinstance(operand, OnnxTensor) else self._add_constant(operand) for operand in operands
        ]
        output_names = [self._generate_name(op_type) for _ in range(output_count)]
        self._nodes.append(self._helper.make_node(op_type, input_names, output_names, **attributes))
        return OnnxTensor(self, output_names[0])

    def save(self, path: StrPath) -> None:
        outputs = [self._outputs[name] for name in OUTPUT_NAMES if name in self._outputs]
        graph = self._helper.make_graph(self._nodes, "perceptron", self._inputs, outputs, self._constants)
        model = self._helper.make_model(
            graph,
            opset_imports=[self._helper.make_opsetid(domain, version) for domain, version in _OPSET_VERSIONS.items()],
            ir_version=_IR_VERSION,
            producer_name="rosenblatt",
            producer_version=__version__,
        )
        with write_atomically(path, OutputKind.ONNX) as file:
            file.write(model.SerializeToString())

    def _make_value_info(self, name: str, dtype: DTypeLike, dimensions: Sequence[int], description: str) -> Any:
        shape = ["rows", *dimensions]
        return self._helper.make_tensor_value_info(name, self.get_tensor_type(dtype), shape, description)

    def _add_constant(self, value: ArrayLike) -> str:
        name = self._generate_name("constant")
        self._constants.append(self._onnx.numpy_helper.from_array(np.asarray(value), name))
        return name

    def _generate_name(self, prefix: str) -> str:
        name = f"{prefix}_{len(self._used_names)}"
        while name in self._used_names:
            name += "_"
        self._used_names.add(name)
        return name


def add_score_nodes(
    additive_model: AdditiveModel, feature_values: Mapping[int, OnnxTensor], row_count: OnnxTensor
) -> OnnxTensor:
    """Add the nodes of `AdditiveModel.compute_scores` without sparse terms, and return the scores.

    `feature_values` is keyed by feature index, and `row_count` has shape (1,). For a card, the
    total points are added as an output.
    """
    graph = row_count.graph
    scores = graph.add_node("Expand", additive_model.intercept, graph.add_node("Concat", row_count, [1], axis=0))
    bin_indices = {index: _assign_bins(additive_model.bins[index], values) for index, values in feature_values.items()}
    for feature_index, slope in additive_model.slopes.items():
        bins = additive_model.bins[feature_index]
        centered = feature_values[feature_index].apply_operator("Clip", bins.lower_bound, bins.upper_bound) - bins.mean
        is_in_interval = bin_indices[feature_index].apply_operator("Less", bins.interval_count)
        scores += is_in_interval.apply_operator("Where", centered, 0.0).apply_operator("Unsqueeze", [1]) * slope
    for term in additive_model.binned_terms:
        flat_indices, *remaining_axes = (
            graph.add_node("Gather", grid_indices.astype(np.int64), bin_indices[feature_index])
            for feature_index, grid_indices in zip(term.feature_indices, term.bin_to_grid, strict=True)
        )
        for axis_indices, axis_size in zip(remaining_axes, term.row_counts.shape[1:], strict=True):
            flat_indices = flat_indices * axis_size + axis_indices
        scores += graph.add_node("Gather", term.flat_coefficients, flat_indices)
    if additive_model.scale is None:
        return scores
    graph.add_output("points", scores.apply_operator("Squeeze", [1]).cast(np.int64), np.int64)
    return scores * additive_model.scale.factor + additive_model.scale.offset


def _assign_bins(bins: FeatureBins, values: OnnxTensor) -> OnnxTensor:
    """Return each row's bin index. The `values` of a categorical feature already are bin indices."""
    if bins.level_count:
        return values
    lower_edges = np.append(-np.inf, bins.edges)
    is_above_edge = values.apply_operator("Unsqueeze", [1]).apply_operator("GreaterOrEqual", lower_edges)
    bin_indices = is_above_edge.cast(np.int64).apply_operator("ReduceSum", [1], keepdims=0) - 1
    for bin_index, special_value in enumerate(bins.special_values.tolist(), start=bins.interval_count):
        bin_indices = values.apply_operator("Equal", special_value).apply_operator("Where", bin_index, bin_indices)
    return values.apply_operator("IsNaN").apply_operator("Where", bins.bin_count - 1, bin_indices)


def add_prediction_outputs(
    scores: OnnxTensor,
    classes: ArrayLike,
    threshold: float | None = None,
    *,
    has_log_odds: bool = True,
    one_vs_rest: bool = False,
) -> None:
    """Add the outputs "prediction", "score" and, if the scores are `has_log_odds`, "probability".

    The score and probability are those of the positive class, or with more than two classes of the predicted one.
    """
    graph = scores.graph
    labels = _convert_labels(classes)
    score = scores.apply_operator("ReduceMax", [1], keepdims=0)
    if len(labels) > 2:
        class_indices = scores.apply_operator("ArgMax", axis=1, keepdims=0)
        logits = _apply_log_sigmoid(scores) if one_vs_rest else scores
        probability = logits.apply_operator("Softmax", axis=1).apply_operator("ReduceMax", [1], keepdims=0)
    elif len(labels) == 2:
        probability = _apply_log_sigmoid(score).apply_operator("Exp")
        if threshold is None:
            class_indices = score.apply_operator("Greater", 0.0).cast(np.int64)
        else:
            class_indices = probability.apply_operator("GreaterOrEqual", float(threshold)).cast(np.int64)
    else:  # `partial_fit` may have seen only one class.
        class_indices = (score * 0.0).cast(np.int64)
        probability = score * 0.0 + 1.0
    graph.add_output("prediction", graph.add_node("Gather", labels, class_indices), labels.dtype)
    graph.add_output("score", score, np.float64)
    if has_log_odds:
        graph.add_output("probability", probability, np.float64)


def _apply_log_sigmoid(scores: OnnxTensor) -> OnnxTensor:
    """Return min(s, 0) − log(1 + exp(−|s|)), which cannot overflow."""
    negative_scores = scores.apply_operator("Min", 0.0)
    exponentials = scores.apply_operator("Abs").apply_operator("Neg").apply_operator("Exp")
    return negative_scores - (exponentials + 1.0).apply_operator("Log")


def _convert_labels(classes: ArrayLike) -> np.ndarray:
    """Return `classes` as a boolean or numeric array if possible, and otherwise as strings."""
    labels = np.asarray(classes)
    if labels.dtype == object:
        labels = np.array(labels.tolist())
    return labels if labels.dtype.kind in "biuf" else labels.astype(str).astype(object)
