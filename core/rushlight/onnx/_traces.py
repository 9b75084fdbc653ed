"""What a model did at some sizes, as plain data; and several of those as one, whose numbers vary."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from numpy.typing import NDArray

from rushlight._base.dtypes import DType
from rushlight.onnx._layouts import Layout
from rushlight.onnx._sizes import Size, across


class Access(NamedTuple):
    """A window on the buffer that has a number."""

    buffer: int
    layout: Layout


class Step(NamedTuple):
    """A launch of a kernel, or a call of a composite."""

    name: str
    dtype: DType
    outputs: tuple[Access, ...]
    inputs: tuple[Any, ...]
    """Each an `Access`, a number, or None if it is left out."""
    attributes: tuple[tuple[str, Any], ...]
    origin: str
    """The public op and the user's line."""


class Source(NamedTuple):
    """A buffer, and what it holds at first: an input, a weight, a constant, or nothing."""

    dtype: DType
    length: Size
    input: int | None = None
    weight: str | None = None
    is_constant: bool = False
    is_changed: bool = False
    """Whether it outlives the call, and the call gives it other values."""


@dataclass
class Trace:
    """The steps that the results depend on."""

    steps: tuple[Step, ...]
    buffers: tuple[Source, ...]
    results: tuple[Access, ...]
    shapes: tuple[tuple[Size, ...], ...]
    """Those of the inputs."""
    constants: dict[int, list[NDArray[Any]]] = field(default_factory=dict)
    """The elements of each constant buffer, in each trial."""

    @cached_property
    def degeneracy(self) -> int:
        """How many axes of its operands have a size of 0 or 1, which hides how they lie."""
        operands = [each for step in self.steps for each in step.outputs + step.inputs if isinstance(each, Access)]
        return sum(size in (0, 1) for each in (*operands, *self.results) for size in each.layout.shape)

    @cached_property
    def outline(self) -> Hashable:
        """What is equal in traces that can be merged."""
        buffers = tuple(each._replace(length=0, is_changed=False) for each in self.buffers)
        return tuple(map(_outline, self.steps)), buffers, _outline(self.results)

    def first_difference(self, other: Trace) -> str:
        """Where two traces part ways."""
        for ours, theirs in zip(self.steps, other.steps, strict=False):
            if (ours.name, ours.origin) != (theirs.name, theirs.origin):
                return ours.origin
        for ours, theirs in zip(self.steps, other.steps, strict=False):
            if _outline(ours) != _outline(theirs):
                return ours.origin
        rest = self.steps[len(other.steps) :] + other.steps[len(self.steps) :]
        return rest[0].origin if rest else "its results"


def _outline(part: Any) -> object:
    if isinstance(part, Step):
        return _outline(part[:-1])
    if isinstance(part, Access):  # the stride of an axis of size 1 means nothing, and so follows no formula
        return part.buffer, len(part.layout.shape), tuple(part.layout.memory_order), 0 in part.layout.shape
    if isinstance(part, tuple):
        return tuple(map(_outline, part))
    return type(part) if type(part) in (int, float) else part


def merged(traces: Sequence[Trace]) -> Trace:
    """One trace for several that have the same outline."""
    parts = _merged([(each.steps, each.buffers, each.results, each.shapes) for each in traces])
    constants = {number: [each.constants[number][0] for each in traces] for number in traces[0].constants}
    return Trace(*parts, constants=constants)  # type: ignore[misc]


def _merged(parts: Sequence[Any]) -> Any:
    first = parts[0]
    if isinstance(first, tuple):
        members = [_merged(each) for each in zip(*parts, strict=True)]
        return getattr(first, "_make", tuple)(members)
    if isinstance(first, bool):
        return any(parts)
    return across(parts) if isinstance(first, int | float) else first
