"""Makes a graph of a trace, step by step."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rushlight._base.dtypes import DType, compute_dtype, float16, int64
from rushlight.onnx._graph import Graph, Value
from rushlight.onnx._layouts import Layout, row_major
from rushlight.onnx._memory import Contents, Memory
from rushlight.onnx._rules import RULES
from rushlight.onnx._rules.registry import Port, Rule
from rushlight.onnx._sizes import Size, Varying, across
from rushlight.onnx._traces import Access, Source, Step, Trace
from rushlight.onnx._views import concatenate, full, positions, reshape
from rushlight.onnx._weights import Weights
from rushlight.onnx.errors import OnnxExporterError, SymbolicValueError, UnsupportedOperatorError
from rushlight.plugin._catalogue import KERNELS

_MOST_SOLVED = 64
"""How many elements a constant may have, if each is to have a formula of its own."""


class Translation:
    """The graph, with its inputs and outputs."""

    def __init__(self, trace: Trace, dtypes: Sequence[DType], weights: Weights, opset: int) -> None:
        self.graph, self._trace, self._weights = Graph(opset), trace, weights
        self.inputs = [Value(self.graph, dtype, shape) for dtype, shape in zip(dtypes, trace.shapes, strict=True)]
        self._memories = [
            Memory(self.graph, each.dtype, each.length, partial(self._initial, number, each))
            for number, each in enumerate(trace.buffers)
        ]
        for step in trace.steps:
            with _blaming(step.origin):
                self._translate(step)
        with _blaming("a result"):
            self.outputs = [self._memories[each.buffer].read(each.layout) for each in trace.results]

    def _initial(self, number: int, source: Source) -> Contents:
        if source.is_changed:
            name = source.weight or "a tensor"
            raise UnsupportedOperatorError(f"it needs {name}, which each call changes, and a graph keeps no state")
        if source.weight:
            tensor, array = self._weights.tensors[source.weight], self._weights.array(source.weight)
            value = Value(self.graph, source.dtype, array.shape)
            value.name, value.array = source.weight, array
            strides = (*[2 * each for each in tensor.stride()], 1) if tensor.dtype.is_complex else tensor.stride()
            return value, Layout(array.shape, strides)
        if source.input is not None:
            value = self.inputs[source.input]
        elif source.is_constant:
            value = _constant(self.graph, self._trace.constants[number], source.dtype)
        else:
            value = full(self.graph, (source.length,), 0, source.dtype)
        return value, row_major(value.shape)

    def _translate(self, step: Step) -> None:
        rule, kernel = RULES.get(step.name), KERNELS.get(step.name)
        if all(0 in each.layout.shape for each in step.outputs):
            return
        if kernel and any(isinstance(each, Access) and 0 in each.layout.shape for each in step.inputs):
            for each in step.outputs if not kernel.updates else ():
                self._memories[each.buffer].write(each.layout, self.graph.constant(kernel.identity, step.dtype))
            return
        if rule is None:
            raise UnsupportedOperatorError(f"ONNX has no operator for its kernel '{step.name}'")
        dtype = _working_dtype(rule, step)
        outputs = [Port(self._memories[each.buffer], each.layout, (dtype,)) for each in step.outputs]
        if kernel:  # which converts each input to the dtype of its role first
            routes = [(each.dtype(step.dtype, int64), each.dtype(dtype, int64)) for each in kernel.inputs]
        else:
            routes = [(dtype, dtype)] * len(step.inputs)
        rule.translate(*outputs, *map(self._port, step.inputs, routes), **dict(step.attributes))

    def _port(self, operand: Any, dtypes: tuple[DType, DType]) -> Port | None:
        if isinstance(operand, Access):
            return Port(self._memories[operand.buffer], operand.layout, dtypes)
        if operand is None:
            return None
        dtype, layout = dtypes[-1], row_major(())
        return Port(Memory(self.graph, dtype, 1, lambda: (self.graph.number(operand, dtype), layout)), layout, ())


@contextmanager
def _blaming(origin: str) -> Iterator[None]:
    try:
        yield
    except OnnxExporterError as error:
        error.args = (f"cannot export {origin} to ONNX: {error}",)
        raise


def _working_dtype(rule: Rule, step: Step) -> DType:
    """T, or the wider dtype that gives the same result."""
    if step.dtype is float16 and step.name != "copy":
        numbers = [each for each in step.inputs if isinstance(each, float | Varying)]
        with np.errstate(over="ignore"):
            if not all(isinstance(each, float) and float(np.float16(each)) == each for each in numbers):
                return compute_dtype(float16)
    return rule.working_dtype(step.dtype)


def _constant(graph: Graph, trials: list[NDArray[Any]], dtype: DType) -> Value:
    """A vector from the host, which may depend on the dynamic axes."""
    first, length = trials[0], across([len(each) for each in trials])
    if all(each is first or each.tobytes() == first.tobytes() for each in trials[1:]):
        return graph.constant(first, dtype)
    if all(each.size and (each == each[0]).all() for each in trials):
        return full(graph, (length,), across([each[0].item() for each in trials]), dtype)
    if isinstance(length, int) and length <= _MOST_SOLVED:
        numbers = [across(each) for each in zip(*[each.tolist() for each in trials], strict=True)]
        return concatenate([reshape(graph.number(each, dtype), (1,)) for each in numbers], 0)
    if all(each.size > 1 and (each % 1 == 0).all() and not np.diff(each.astype(np.int64), 2).any() for each in trials):
        start: Size = across([int(each[0]) for each in trials])
        step: Size = across([int(each[1]) - int(each[0]) for each in trials])
        return (positions(graph, length) * step + start).to(dtype)
    raise SymbolicValueError("it needs a table that the host works out from a dynamic axis")
