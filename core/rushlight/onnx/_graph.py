"""An ONNX graph under construction, whose values know their dtypes and shapes. Equal nodes are made once."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rushlight._base.dtypes import DType, bool_, float64, int64
from rushlight._base.extras import extra
from rushlight.onnx._formulas import Formula, Term, solve, solve_real
from rushlight.onnx._sizes import Size, Sizes, Varying
from rushlight.onnx.errors import UnsupportedOperatorError

Operand: TypeAlias = "Value | Varying | float"


def element_type(dtype: DType) -> int:
    """ONNX's number for a dtype."""
    return int(extra("onnx", "onnx").helper.np_dtype_to_tensor_dtype(dtype.numpy))


@functools.cache
def _schema(operator: str, opset: int) -> Any:
    defs = extra("onnx", "onnx").defs
    return defs.get_schema(operator, opset) if defs.has(operator, opset) else None


class Node(NamedTuple):
    """One use of an operator. An optional input that is left out is None."""

    operator: str
    inputs: tuple[Value | None, ...]
    attributes: dict[str, Any]
    outputs: list[Value]


def _operator(name: str, *, swapped: bool = False) -> Callable[[Value, Operand], Value]:
    return lambda a, b: a.graph.map(name, b, a) if swapped else a.graph.map(name, a, b)


class Value:
    """A tensor of the graph: an input, an array, or an output of a node. Its operators broadcast, and never promote."""

    def __init__(self, graph: Graph, dtype: DType, shape: Sequence[Size], node: Node | None = None) -> None:
        self.graph, self.dtype, self.shape, self.node = graph, dtype, tuple(shape), node
        self.array: NDArray[Any] | None = None
        self.name: str | None = None
        """That of an input or a weight."""
        for axis, size in enumerate(shape):
            if isinstance(size, Varying):
                graph.carriers.setdefault(size, (self, axis))

    __add__ = __radd__ = _operator("Add")
    __mul__ = __rmul__ = _operator("Mul")
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", swapped=True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", swapped=True)
    __lt__, __gt__ = _operator("Less"), _operator("Greater")
    __and__, __or__ = _operator("And"), _operator("Or")

    def __invert__(self) -> Value:
        return self.map("Not")

    def map(self, operator: str, *others: Operand, **attributes: Any) -> Value:
        """The result of an elementwise operator."""
        return self.graph.map(operator, self, *others, **attributes)

    def apply(
        self, operator: str, *others: Value | None, shape: Sequence[Size] | None = None, **attributes: Any
    ) -> Value:
        """The result of an operator that keeps the dtype, and by default the shape."""
        result = self.dtype, self.shape if shape is None else shape
        return self.graph.node(operator, [self, *others], [result], **attributes)[0]

    def to(self, dtype: DType) -> Value:
        """The same numbers in another dtype."""
        if dtype is self.dtype:
            return self
        return self.graph.node("Cast", [self], [(dtype, self.shape)], to=element_type(dtype))[0]

    def source(self, *operators: str) -> Value | None:
        """The first input of its node, if that is one of these operators."""
        return self.node.inputs[0] if self.node and self.node.operator in operators else None

    @property
    def filling(self) -> Any:
        """The number that all of its elements are, if that is plain to see; otherwise None."""
        if source := self.source("Expand", "Reshape", "Unsqueeze", "Squeeze", "Transpose", "Slice"):
            return source.filling
        return self.array.item() if self.array is not None and self.array.size == 1 and not self.name else None


class Graph:
    """Nodes in the order in which they were made, which is one that they can run in."""

    def __init__(self, opset: int) -> None:
        self.opset = opset
        self.nodes: list[Node] = []
        self.carriers: dict[Varying, tuple[Value, int]] = {}
        """For each varying size, the first value that has it, and the axis."""
        self._made: dict[Hashable, list[Value]] = {}

    def has(self, operator: str, attribute: str | None = None) -> bool:
        """Whether the opset has an operator, or an attribute of one."""
        schema = _schema(operator, self.opset)
        return schema is not None and (attribute is None or attribute in schema.attributes)

    def node(
        self,
        operator: str,
        inputs: Sequence[Value | None],
        results: Sequence[tuple[DType, Sequence[Size]]],
        **given: Any,
    ) -> list[Value]:
        """The outputs of an operator. `axes` become an attribute or the last input, as the opset has them."""
        if not self.has(operator):
            raise UnsupportedOperatorError(f"it needs {operator}, and so an opset_version above {self.opset}")
        if "axes" in given and not self.has(operator, "axes"):
            inputs = [*inputs, self.vector(given.pop("axes"))]
        for name in given:
            if not self.has(operator, name):
                raise UnsupportedOperatorError(f"it needs {operator} with {name}, which opset {self.opset} lacks")
        key = operator, tuple(inputs), repr(given), len(self.nodes) if operator.startswith("Random") else None
        if key not in self._made:
            self.nodes.append(node := Node(operator, tuple(inputs), given, []))
            node.outputs.extend(Value(self, dtype, shape, node) for dtype, shape in results)
            self._made[key] = node.outputs
        return self._made[key]

    def map(self, operator: str, *operands: Operand, **attributes: Any) -> Value:
        """The result of an elementwise operator. Numbers take the dtype of the last value."""
        dtype = [each.dtype for each in operands if isinstance(each, Value)][-1]
        values = [each if isinstance(each, Value) else self.number(each, dtype) for each in operands]
        result = bool_ if operator in ("Less", "LessOrEqual", "Greater", "Equal", "IsNaN") else dtype
        return self.node(operator, values, [(result, broadcast(*[each.shape for each in values]))], **attributes)[0]

    def constant(self, values: Any, dtype: DType) -> Value:
        """An array that is part of the graph."""
        with np.errstate(over="ignore"):
            array = np.asarray(values).astype(dtype.numpy)
        key = dtype, array.shape, array.tobytes()
        if key not in self._made:
            self._made[key] = [Value(self, dtype, array.shape)]
            self._made[key][0].array = array
        return self._made[key][0]

    def number(self, number: Varying | float, dtype: DType) -> Value:
        """A scalar, which is worked out from the dynamic axes if it varies."""
        if not isinstance(number, Varying):
            return self.constant(number, dtype)
        term, power, factor, shift = solve_real(number, self.carriers)
        result = self._evaluated(term).apply("Squeeze", shape=(), axes=[0])
        if (power, factor, shift) != (1, 1, 0):
            result = result.to(float64).map("Pow", power) * factor + shift
        return result.to(dtype)

    def vector(self, sizes: Sequence[Size]) -> Value:
        """Sizes, as the operators take them."""
        parts = []
        for varies, group in itertools.groupby(sizes, lambda size: isinstance(size, Varying)):
            run = list(group)
            parts += [self._size(each) for each in run] if varies else [self.constant(run, int64)]
        first, *others = parts or [self.constant([], int64)]
        return first.apply("Concat", *others, shape=(len(sizes),), axis=0) if others else first

    def _size(self, size: Any) -> Value:
        return self._evaluated(size if size in self.carriers else solve(size, self.carriers))

    def _evaluated(self, term: Term) -> Value:
        """An integer as a vector of one element."""
        if isinstance(term, Formula):
            return self.map(term.operator, self._evaluated(term.left), self._evaluated(term.right))
        if isinstance(term, int):
            return self.constant([term], int64)
        carrier, axis = self.carriers[term]
        [shape] = self.node("Shape", [carrier], [(int64, (len(carrier.shape),))])
        return shape.apply("Gather", self.constant([axis], int64), shape=(1,))


def broadcast(*shapes: Sizes) -> Sizes:
    """The shape that others broadcast to."""
    columns = itertools.zip_longest(*map(reversed, shapes), fillvalue=1)
    return tuple(next((size for size in column if size != 1), 1) for column in columns)[::-1]
