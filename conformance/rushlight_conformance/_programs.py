"""Writes random programs of views, in-place writes and transfers, in the public API.

A program is a list of statements. It is written while it runs on the reference, which knows each
tensor's shape and refuses what is not allowed. Its values are small whole numbers, which every dtype
holds and every order of work gets exactly right.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from random import Random
from typing import Any, TypeVar

import rushlight as torch
from rushlight._base import layout
from rushlight._base.layout import Shape
from rushlight.plugin import bool_
from rushlight_conformance._sketch import Target

_Option = TypeVar("_Option")

REFERENCE = "numpy"

_STATEMENTS = 30
_MOST_ELEMENTS = 600
_LARGEST_FIRST_VALUE = 6
_LARGEST_VALUE = 127  # that of int8


def scope(device: str, peer: str) -> dict[str, Any]:
    """The names that a program starts with. `peer` is another device of the backend, if it has one."""
    return {"torch": torch, "device": device, "peer": peer, "host": REFERENCE}


def opening(dtype: str, target: Target) -> list[str]:
    """A fixed program, which takes each way into and out of the device's memory at an offset."""
    statements = [
        f"a = (torch.arange(12, device=host) % 5).to(device, torch.{dtype})",
        "b = a[3:].to(peer, copy=True)",
        "c = b[1:].to(device, copy=True)",
        "d = c[2:].to(host, copy=True)",
        "a[7:].copy_(d[1:])",
        "a[:4].copy_(b[5:])",
        "e = torch.tensor(a[8].item(), dtype=a.dtype, device=host)",
        "f = a[2:].clone()",
        "a.mul_(c[3])",
        "g = a[2:].clone()",
        "h = torch.cat([a[:0], a[5:5].to(host).to(device), c])",
    ]
    return statements + ["a[1:].view(torch.uint8)[:9].zero_()"] * target.reinterprets


def write_program(seed: str, dtype: str, target: Target) -> list[str]:
    """A program whose tensors are mostly of one dtype."""
    author = _Author(Random(seed), dtype, target)
    with warnings.catch_warnings(action="ignore"):
        while len(author.statements) < _STATEMENTS:
            author.step()
    return author.statements


class _Author:
    """A program so far, and the state that it leaves on the reference."""

    def __init__(self, random: Random, dtype: str, target: Target) -> None:
        self.statements: list[str] = []
        self._random, self._dtype, self._target = random, dtype, target
        self._scope = scope(REFERENCE, REFERENCE)
        self._places: dict[str, str] = {}
        self._ceiling = _LARGEST_FIRST_VALUE  # of every value, even once shrinking has left statements out

    def step(self) -> None:
        """Try to add a statement."""
        if not self._places or self._random.random() < 0.05:
            shape = self._pick([self._shape(rank) for rank in (0, 1, 1, 2, 2, 2, 3, 3, 4)])
            self._define(self._new(shape, self._dtype, "device"), "device")
            return
        steps = [self._view, self._write, self._lookup, self._transfer, self._free]
        name = self._pick(list(self._places)[-self._pick([1, 3, _STATEMENTS]) :])
        self._random.choices(steps, [6, 7, 2, 3, 1])[0](name, self._scope[name])

    def _view(self, name: str, tensor: Any) -> None:
        shape, dims = tuple(tensor.shape), range(tensor.ndim)
        views = [f"[{self._subscript(shape)}]"] * 4
        views += [".reshape(-1)", f".expand({(2, *shape)})", f".unsqueeze({self._random.randint(0, len(shape))})"]
        if shape:
            dim, order = self._pick(dims), tuple(self._random.sample(dims, len(dims)))
            window = self._random.randint(min(1, shape[dim]), shape[dim])
            views += [f".permute({order})"] * 2 + [f".unfold({dim}, {window}, {self._pick([1, 2, window or 1])})"]
        if len(shape) > 1:
            views += [f".diagonal({self._pick([-1, 0, 1])})", ".mT"]
        if self._target.reinterprets:
            views.append(f".view(torch.uint8).view(torch.{tensor.dtype.name})")
        self._define(name + self._pick(views), self._places[name])

    def _write(self, name: str, tensor: Any) -> None:
        shape, place, number = tuple(tensor.shape), self._places[name], self._number(tensor)
        other, mask = self._operand(name, shape), self._mask(shape, place)
        sources = [each for each in self._places if each != name and self._scope[each].shape == shape]
        # Each statement comes with the factor by which it may raise the largest value.
        writes = [
            (f"{name}.fill_({number})", 1),
            (f"{name}[{self._subscript(shape)}] = {number}", 1),
            (f"{name}.copy_({self._pick([other, *sources])})", 1),
            (f"{name}.copy_({self._new(shape, self._dtype, 'host')})", 1),
            (f"{name}[{mask}] = {number}", 1),
            (f"{name}.mul_({mask})", 1),
            (f"{name}.add_({other})", 2),
            (f"torch.add({other}, {self._pick([name, number])}, out={name})", 2),
        ]
        if shape and shape[0]:
            distinct, repeated = self._indices(shape[0], place), self._indices(shape[0], place, repeats=True)
            rows = self._operand(name, (min(2, shape[0]), *shape[1:]))
            writes += [(f"{name}[{distinct}] = {rows}", 1), (f"{name}.index_put_(({repeated},), {rows}, True)", 3)]
        statement, growth = self._pick([each for each in writes if self._ceiling * each[1] <= _LARGEST_VALUE])
        # Where an element is in a view twice, the last write wins, and any may be the last.
        if layout.is_disjoint(shape, tensor.stride()) and self._run(statement):
            self._ceiling *= growth

    def _lookup(self, name: str, tensor: Any) -> None:
        shape, place = tuple(tensor.shape), self._places[name]
        copies = [".clone()", ".contiguous()", f"[{self._mask(shape, place)}]", f".to(torch.{self._other_dtype()})"]
        if shape and shape[-1]:
            copies += [f"[..., {self._indices(shape[-1], place, repeats=True)}]", ".flip(-1)"]
        self._define(name + self._pick(copies), place)

    def _transfer(self, name: str, tensor: Any) -> None:
        place = self._pick(["host", "host", "peer"]) if self._places[name] == "device" else "device"
        # Without `copy`, the result would be the tensor itself on the reference, where all places are one.
        moves = [f"{name}.to({place}, copy=True)"] * 2 + [f"{name}.to({place}, torch.{self._dtype}, copy=True)"]
        if tensor.numel():
            element = f"{name}[{tuple(map(self._random.randrange, tensor.shape))}].item()"
            moves.append(f"torch.tensor({element}, dtype=torch.{tensor.dtype.name}, device={place})")
        self._define(self._pick(moves), place)

    def _free(self, name: str, tensor: Any) -> None:
        self._run(f"del {name}")
        del self._places[name]

    def _define(self, expression: str, place: str) -> None:
        name = f"t{len(self.statements)}"
        if self._run(f"{name} = {expression}"):
            if self._scope[name].numel() <= _MOST_ELEMENTS and self._scope[name].ndim <= 5:
                self._places[name] = place
            else:
                self.statements.pop()

    def _run(self, statement: str) -> bool:
        """Add a statement, unless it is refused, as one is whose operands overlap in part."""
        try:
            exec(statement, self._scope)
        except RuntimeError:
            return False
        self.statements.append(statement)
        return True

    def _pick(self, options: Sequence[_Option]) -> _Option:
        return self._random.choice(options)

    def _shape(self, rank: int) -> Shape:
        return tuple(self._pick([1, 2, 3, 4, 5, 5, 9, 19] if rank < 3 else [1, 2, 3, 4]) for _ in range(rank))

    def _number(self, tensor: Any) -> int:
        return self._pick([False, True] if tensor.dtype is bool_ else range(_LARGEST_FIRST_VALUE + 1))

    def _other_dtype(self) -> str:
        return self._pick([self._dtype, "float32", "int32", "bool"])

    def _pattern(self, shape: Shape, period: int) -> str:
        start = self._random.randrange(period)
        return f"(torch.arange({start}, {start + math.prod(shape)}, device=host) % {period}).reshape({shape})"

    def _new(self, shape: Shape, dtype: str, place: str) -> str:
        return f"{self._pattern(shape, _LARGEST_FIRST_VALUE + 1)}.to({place}, torch.{dtype})"

    def _mask(self, shape: Shape, place: str) -> str:
        return f"{self._pattern(shape, 3)}.to({place}, torch.bool)"

    def _operand(self, name: str, shape: Shape) -> str:
        """A tensor that broadcasts to a shape, with the dtype and the place of another. It may share its storage."""
        tensor, place = self._scope[name], self._places[name]
        tail = shape[self._pick([0, 0, 1]) :]
        known = [each for each, at in self._places.items() if at == place and self._scope[each].dtype is tensor.dtype]
        fitting = [each for each in known if self._scope[each].shape in (shape, tail)]
        return self._pick([*fitting, self._new(tail, tensor.dtype.name, place)])

    def _indices(self, size: int, place: str, *, repeats: bool = False) -> str:
        """Two indices, or one if that is all that there are."""
        first, *others = self._random.sample(range(size), min(2, size))
        indices = [first - self._pick([0, size]), *(self._pick([first, each]) if repeats else each for each in others)]
        return f"torch.tensor({indices}, device={place})"

    def _subscript(self, shape: Shape) -> str:
        def part(size: int) -> str:
            start, stop = self._random.randint(0, size // 2), self._random.randint(size // 2, size)
            parts = [":", f"{start}:", f"{start}::2", f"{start}:{stop}", f"{start}:{size}:3"]
            return self._pick([*parts, str(self._random.randrange(-size, size))] if size else parts)

        return ", ".join(map(part, shape)) or "..."
