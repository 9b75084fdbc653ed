"""Which axes of the inputs are dynamic, from either way to say so."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rushlight._base import trees
from rushlight._tensor import Tensor
from rushlight.export.dynamic_shapes import Dim

Marks = dict[int, Any]
"""What the user has said of some axes of one tensor."""


class Axis(NamedTuple):
    """An axis of an input, whose size is `factor * symbol + shift`."""

    input: int
    dim: int
    name: str
    factor: int = 1
    shift: int = 0


@dataclass(eq=False)
class Symbol:
    """A size that may change, and where it stands."""

    name: str
    example: int
    least: int = 0
    most: int = sys.maxsize
    must_vary: bool = True
    axes: list[Axis] = field(default_factory=list)


def marks_of(given: Any, rank: int, name: str, *, lists_axes: bool = False) -> Marks:
    """From a mapping, or from a sequence that has an entry for each axis or else `lists_axes`."""
    if not isinstance(given, Mapping | list | tuple | None):
        raise TypeError(f"the dynamic axes of {name!r} must be a dict or a list, but got {given!r}")
    if not isinstance(given, Mapping):
        given = dict.fromkeys(given or (), Dim.DYNAMIC) if lists_axes else dict(enumerate(given or ()))
    for dim in given:
        if not isinstance(dim, int) or not -rank <= dim < rank:
            raise ValueError(f"{name!r} has {rank} dimensions, so {dim!r} cannot be a dynamic axis of it")
    return {dim % rank: mark for dim, mark in given.items()}


def per_tensor(shapes: Any, value: Any) -> Iterator[Any]:
    """The part of `dynamic_shapes` for each tensor in a value that has the same structure."""
    if isinstance(value, Tensor):
        yield shapes
    elif shapes is None:
        yield from (None for each in trees.leaves(value) if isinstance(each, Tensor))
    elif isinstance(value, Mapping) and isinstance(shapes, Mapping):
        if unknown := [each for each in shapes if each not in value]:
            raise ValueError(f"dynamic_shapes names {unknown}, but the inputs there are {list(value)}")
        for key, each in value.items():
            yield from per_tensor(shapes.get(key), each)
    elif isinstance(value, Mapping | list | tuple):
        members = list(value.values() if isinstance(value, Mapping) else value)
        if not isinstance(shapes, list | tuple) or len(shapes) != len(members):
            raise ValueError(f"dynamic_shapes must have an entry for each of {len(members)} inputs, but got {shapes!r}")
        for part, each in zip(shapes, members, strict=True):
            yield from per_tensor(part, each)


def symbols_of(marks: Sequence[Marks], tensors: Sequence[Tensor], names: Sequence[str]) -> list[Symbol]:
    """Axes that have one name and one size share a symbol."""
    symbols: dict[tuple[str, int], Symbol] = {}
    for input, (marked, tensor) in enumerate(zip(marks, tensors, strict=True)):
        for dim, mark in marked.items():
            size = tensor.shape[dim]
            if mark is None or isinstance(mark, int) or getattr(mark, "type", None) == "STATIC":
                continue
            symbol, axis = _read(mark, Axis(input, dim, f"{names[input]}_dim{dim}"), size)
            if not symbol.least <= symbol.example <= symbol.most or symbol.example * axis.factor + axis.shift != size:
                raise ValueError(f"axis {dim} of {names[input]!r} has the size {size}, which {mark!r} does not allow")
            key = symbol.name, symbol.example
            if any(name == symbol.name and example != symbol.example for name, example in symbols):
                if isinstance(mark, Dim):
                    raise ValueError(f"{mark!r} stands for axes of different sizes, one of which is {size}")
                # A runtime would take the same name for the same size.
                axis = axis._replace(name=f"{axis.name}_{names[input]}_dim{dim}")
            symbols.setdefault(key, symbol).axes.append(axis)
    return list(symbols.values())


def _read(mark: Any, axis: Axis, size: int) -> tuple[Symbol, Axis]:
    if isinstance(mark, str):
        return Symbol(mark, size), axis._replace(name=mark)
    if isinstance(mark, Dim):
        symbol = Symbol(mark.root.__name__, (size - mark.shift) // mark.factor, mark.root.min, mark.root.max)
        return symbol, axis._replace(name=mark.__name__, factor=mark.factor, shift=mark.shift)
    if isinstance(mark, type(Dim.AUTO)):
        return Symbol(axis.name, size, mark.min or 0, mark.max or sys.maxsize, mark.type == "DYNAMIC"), axis
    raise TypeError(f"a dynamic axis is given by a name or a Dim, but got {mark!r}")
