"""The operators that only rearrange elements. One that would undo or repeat its predecessor is merged with it."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight._base.dtypes import DType, bfloat16, bool_, float32, int64
from rushlight.onnx._graph import Graph, Operand, Value
from rushlight.onnx._layouts import Cut, Layout
from rushlight.onnx._sizes import Size, Sizes, Varying
from rushlight.onnx.errors import SymbolicValueError

_END = 2**63 - 1


def reshape(value: Value, shape: Sequence[Size]) -> Value:
    """The same elements in row-major order."""
    shape, graph = tuple(shape), value.graph
    while value.shape != shape and (source := value.source("Reshape", "Unsqueeze", "Squeeze")):
        value = source
    if value.shape == shape:
        return value
    varying = [axis for axis, size in enumerate(shape) if isinstance(size, Varying)]
    if varying and (axes := _inserted(value.shape, shape)):
        return value.apply("Unsqueeze", shape=shape, axes=axes)
    if varying and (axes := _inserted(shape, value.shape)):
        return value.apply("Squeeze", shape=shape, axes=axes)
    # The runtime can infer one size, but not beside another that turns out to be 0.
    inferred = varying if len(varying) == 1 else [axis for axis in varying if not _is_solved(graph, shape[axis])][:1]
    sizes = graph.vector([-1 if axis in inferred else size for axis, size in enumerate(shape)])
    literal = (
        {"allowzero": 1} if (0 in shape or (varying and not inferred)) and graph.has("Reshape", "allowzero") else {}
    )
    return value.apply("Reshape", sizes, shape=shape, **literal)


def _inserted(short: Sizes, long: Sizes) -> list[int]:
    """The axes of size 1 that make one shape of another, if nothing else differs."""
    rest, axes = list(short), []
    for axis, size in enumerate(long):
        if rest[:1] == [size]:
            del rest[0]
        else:
            axes.append(axis)
    return [] if rest or any(long[axis] != 1 for axis in axes) else axes


def _is_solved(graph: Graph, size: Size) -> bool:
    try:
        graph.vector([size])
    except SymbolicValueError:
        return False
    return True


def transpose(value: Value, order: Sequence[int]) -> Value:
    """With axis `order[i]` as axis i."""
    shape = [value.shape[axis] for axis in order]
    if (node := value.node) and (source := value.source("Transpose")):
        value, order = source, [node.attributes["perm"][axis] for axis in order]
    moving = [axis for axis in order if value.shape[axis] != 1]
    return (
        reshape(value, shape) if moving == sorted(moving) else value.apply("Transpose", shape=shape, perm=list(order))
    )


def reordered(value: Value, axes: Sequence[int]) -> Value:
    """With some axes in this order among themselves. The others stay where they are."""
    supply = iter(axes)
    return transpose(value, [next(supply) if axis in axes else axis for axis in range(len(value.shape))])


def inverse(order: Sequence[int]) -> list[int]:
    """The positions of distinct numbers, from that of the least on: for a permutation, the one that undoes it."""
    return sorted(range(len(order)), key=order.__getitem__)


def expand(value: Value, shape: Sequence[Size]) -> Value:
    """Broadcast to a shape."""
    padded = (1,) * (len(shape) - len(value.shape)) + value.shape
    if padded == tuple(shape):
        return reshape(value, shape)
    sizes = value.graph.vector([1 if old == new else new for old, new in zip(padded, shape, strict=True)])
    carrier = value.to(float32) if value.dtype is bfloat16 else value  # which runtimes do not expand
    return carrier.apply("Expand", sizes, shape=shape).to(value.dtype)


def full(graph: Graph, shape: Sequence[Size], number: Varying | float, dtype: DType) -> Value:
    """One number in a shape."""
    return expand(graph.number(number, dtype), shape)


def sliced(value: Value, cuts: dict[int, Cut]) -> Value:
    """A cut of each of some axes. Bounds count from the end where that makes them constant."""
    cuts = {axis: cut for axis, cut in cuts.items() if cut.length != value.shape[axis]}
    starts, stops = [], []
    for axis, (start, length, step) in cuts.items():
        size, stop = value.shape[axis], start + (length - 1) * step + 1
        starts.append(_from_either_end(start, size))
        stops.append(_END if stop + step > size else _from_either_end(stop, size))
    if not cuts:
        return value
    shape = [cuts[axis].length if axis in cuts else size for axis, size in enumerate(value.shape)]
    operands: list[Sequence[Size]] = [starts, stops, list(cuts), [cut.step for cut in cuts.values()]]
    return value.apply("Slice", *map(value.graph.vector, operands), shape=shape)


def _from_either_end(bound: Size, size: Size) -> Size:
    return bound - size if isinstance(bound, Varying) and isinstance(bound - size, int) and bound < size else bound


def flip(value: Value, axis: int) -> Value:
    """With an axis reversed."""
    return value.apply("Slice", *[value.graph.vector([each]) for each in (-1, -_END, axis, -1)])


def concatenate(values: Sequence[Value], axis: int) -> Value:
    """Values of one rank and dtype, end to end."""
    first, *others = [each for each in values if each.shape[axis] != 0] or values[:1]
    shape = list(first.shape)
    for each in others:
        shape[axis] += each.shape[axis]
    return first.apply("Concat", *others, shape=shape, axis=axis) if others else first


def positions(graph: Graph, count: Size) -> Value:
    """0 to `count` - 1."""
    return graph.node("Range", [graph.number(each, int64) for each in (0, count, 1)], [(int64, (count,))])[0]


def addresses(graph: Graph, layout: Layout) -> Value:
    """Where each element of a window lies in its buffer, in a shape that broadcasts to the window's."""
    total = graph.number(layout.offset, int64)
    for axis in layout.moving:
        steps = positions(graph, layout.shape[axis]) * layout.strides[axis]
        total = total + reshape(steps, (layout.shape[axis], *[1] * (len(layout.shape) - axis - 1)))
    return total


def where(condition: Value, a: Operand, b: Operand) -> Value:
    """`a` where the condition holds, otherwise `b`. At least one of those is a value."""
    if isinstance(a, Value) and isinstance(b, Value) and a.dtype is bool_:  # which runtimes do not select among
        return (condition & a) | (~condition & b)
    return condition.map("Where", a, b)
