"""What a rule is, and the operands that it gets."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple, TypeVar

from rushlight._base.dtypes import DType, float32, int32
from rushlight.onnx._graph import Graph, Value
from rushlight.onnx._layouts import Layout
from rushlight.onnx._memory import Memory
from rushlight.onnx._sizes import Sizes
from rushlight.onnx._views import reshape
from rushlight.plugin._call import Call

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Port(NamedTuple):
    """An operand of a step. It can be rearranged before it is read or written, which takes no nodes."""

    memory: Memory
    layout: Layout
    dtypes: tuple[DType, ...]
    """Those that its elements are converted to, in turn."""

    @property
    def graph(self) -> Graph:
        """That of the translation."""
        return self.memory.graph

    @property
    def shape(self) -> Sizes:
        """With the batch, except for a number."""
        return self.layout.shape

    def chosen(self, axes: Iterable[int]) -> Port:
        """Some of the axes, in a new order."""
        return self._replace(layout=self.layout.chosen(axes))

    def transposed(self) -> Port:
        """With the last two axes swapped."""
        rank = len(self.shape)
        return self.chosen([*range(rank - 2), rank - 1, rank - 2])

    def read(self) -> Value:
        """The elements, in the operand's shape."""
        value = self.memory.read(self.layout)
        for dtype in self.dtypes:
            value = value.to(dtype)
        return value

    def compact(self, core: int = 0) -> Value:
        """The smallest value that broadcasts to the operand, with all of the last `core` axes."""
        layout, rank = self.layout.compact(core), len(self.shape)
        first = min([*layout.moving, rank - core])
        value = self._replace(layout=layout.chosen(range(first, rank))).read()
        if not core and value.shape and (source := value.source("Expand")) and source.filling is not None:
            return reshape(source, ())
        return value

    def write(self, value: Value) -> None:
        """Store a value that broadcasts to the operand."""
        self.memory.write(self.layout, value)


class Rule(NamedTuple):
    """`translate` takes the ports of the outputs, those of the inputs, and the attributes."""

    translate: Callable[..., None]
    accepts: Callable[[Call], bool]
    narrow: Collection[DType]

    def working_dtype(self, dtype: DType) -> DType:
        """Runtimes have few operators for the narrow dtypes, so all that the rule does not name are widened."""
        if dtype.itemsize >= 4 or dtype in self.narrow:
            return dtype
        return float32 if dtype.is_floating_point else int32


RULES: dict[str, Rule] = {}


def rule(
    name: str, *, when: Callable[[Call], bool] = lambda call: True, narrow: Collection[DType] = ()
) -> Callable[[_Function], _Function]:
    """Register the rule of a composite, or of the calls of a kernel for which `when` holds."""

    def register(translate: _Function) -> _Function:
        RULES[name] = Rule(translate, when, narrow)
        return translate

    return register


def is_floating(call: Call) -> bool:
    """Whether its T is."""
    return call.dtype.is_floating_point
