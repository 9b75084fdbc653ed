"""Writes a graph as a ModelProto, without the values that its outputs do not need."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from rushlight._base.extras import extra
from rushlight.onnx._graph import Node, Value, element_type
from rushlight.onnx._sizes import Size
from rushlight.onnx._translating import Translation
from rushlight.onnx.errors import OnnxExporterError

if TYPE_CHECKING:
    from onnx import ModelProto

Declaration = tuple[str, Mapping[int, str]]
"""The name of an input or an output, and those of its dynamic axes."""

_LARGEST_INLINE = 1024
"""How many elements a constant may have to be part of the outline, where shape inference can read it."""


def printed(
    translation: Translation, inputs: Sequence[Declaration], outputs: Sequence[Declaration]
) -> tuple[ModelProto, dict[str, NDArray[Any]], list[str]]:
    """A checked outline, in which the weights and large constants are inputs; their arrays; and the weights' names."""
    onnx, graph = extra("onnx", "onnx"), translation.graph
    names = {value: name for value, (name, _) in zip(translation.inputs, inputs, strict=True)}
    results, nodes = [], _needed(graph.nodes, translation.outputs)
    for value, (name, _) in zip(translation.outputs, outputs, strict=True):
        if value in names or value.node is None:
            nodes.append(Node("Identity", (value,), {}, [value := Value(graph, value.dtype, value.shape)]))
        names[value] = name
        results.append(value)
    used = dict.fromkeys(each for node in nodes for each in (*node.inputs, *node.outputs) if each)
    _name_the_rest(list(used), names)

    sizes: dict[Size, str] = {}

    def declared(value: Value, axes: Mapping[int, str]) -> Any:
        shape = [
            size if isinstance(size, int) else axes.get(axis) or sizes.get(size) or f"{names[value]}_dim{axis}"
            for axis, size in enumerate(value.shape)
        ]
        for size, name in zip(value.shape, shape, strict=True):
            sizes.setdefault(size, str(name))
        return onnx.helper.make_tensor_value_info(names[value], element_type(value.dtype), shape)

    stored = {each: each.array for each in used if each.array is not None}
    large = {each: array for each, array in stored.items() if each.name or array.size > _LARGEST_INLINE}
    body = onnx.helper.make_graph(
        [_node(each, names) for each in nodes],
        "main_graph",
        [declared(value, axes) for value, (_, axes) in zip(translation.inputs, inputs, strict=True)]
        + [declared(each, {}) for each in large],
        [declared(value, axes) for value, (_, axes) in zip(results, outputs, strict=True)],
        [onnx.numpy_helper.from_array(array, names[each]) for each, array in stored.items() if each not in large],
    )
    opsets = [onnx.helper.make_opsetid("", graph.opset)]
    model = onnx.helper.make_model_gen_version(body, opset_imports=opsets, producer_name="rushlight")
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise OnnxExporterError(f"cannot export to ONNX in opset {graph.opset}: {error}") from error
    return model, {names[each]: array for each, array in large.items()}, [names[each] for each in large if each.name]


def _needed(nodes: Sequence[Node], outputs: Sequence[Value]) -> list[Node]:
    live: set[Value | None] = set(outputs)
    kept = []
    for node in reversed(nodes):
        if not live.isdisjoint(node.outputs):
            live.update(node.inputs)
            kept.append(node)
    return kept[::-1]


def _name_the_rest(values: Sequence[Value], names: dict[Value, str]) -> None:
    taken, numbers = set(names.values()), itertools.count()
    for value in sorted(values, key=lambda each: each.name is None):
        if value not in names:
            name, stem = value.name, value.name or (value.node.operator.lower() if value.node else "constant")
            while name is None or name in taken:
                name = f"{stem}_{next(numbers)}"
            names[value] = name
            taken.add(name)


def _node(node: Node, names: Mapping[Value, str]) -> Any:
    inputs, outputs = ([names[each] if each else "" for each in side] for side in (node.inputs, node.outputs))
    return extra("onnx", "onnx").helper.make_node(
        node.operator, inputs, outputs, f"node_{outputs[0]}", **node.attributes
    )
