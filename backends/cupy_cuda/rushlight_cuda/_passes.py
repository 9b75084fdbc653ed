"""A kernel of the catalogue as several launches, over dimensions that go by their names in its signature."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rushlight.plugin import Call, DType, Launch, Scalar, Spec, compute_dtype
from rushlight_cuda._geometry import Shape, row_major
from rushlight_cuda._gpu import Gpu
from rushlight_cuda._packing import Row


class _Operand(NamedTuple):
    position: int
    """Among the arguments of the call, after which come the temporaries."""
    stored: DType
    role: DType
    strides: dict[str, int]
    """By dimension. It is the same along any other."""
    scalar: bool = False
    shift: int = 0
    """From the argument's offset to where every dimension is at 0."""


class Passes:
    """Collects launches on a call's operands and on temporaries, and is then the launch of them all.

    Wherever it takes `dims`, those are names with spaces between them, which follow the call's batch dimensions.
    """

    def __init__(self, gpu: Gpu, call: Call) -> None:
        self.gpu, self.wide, kernel = gpu, compute_dtype(call.dtype), call.kernel
        batch = call.outputs[0].shape[: len(call.outputs[0].shape) - len(kernel.outputs[0].core)]
        self._batch = [f"batch{at}" for at in range(len(batch))]
        self.sizes: dict[str, int] = {}
        self._operands: dict[str, _Operand] = {}
        self._starts: dict[str, int] = {}
        self._temporaries: dict[tuple[str, DType], int] = {}
        self._launches: list[tuple[Launch, list[tuple[int, int]]]] = []
        self._device, self._arguments = call.outputs[0].device, 2 * len(call.outputs + call.inputs)
        roles = (*(spec.dtype for spec in call.outputs), *call.input_dtypes)
        for operand, given, role in zip(kernel.outputs + kernel.inputs, call.outputs + call.inputs, roles, strict=True):
            if isinstance(given, Scalar):
                self._operands[operand.name] = _Operand(2 * len(self._operands), role, role, {}, scalar=True)
                continue
            names = *self._batch, *operand.core
            self.sizes.update(zip(names, given.shape, strict=True))
            strides = {name: step for name, step in zip(names, given.strides, strict=True) if self.sizes[name] > 1}
            self._operands[operand.name] = _Operand(2 * len(self._operands), given.dtype, role, strides)

    def __call__(self, *given: Any) -> None:
        for (_, dtype), count in self._temporaries.items():
            given += self.gpu.memory.allocate(dtype, count), 0
        for launch, operands in self._launches:
            launch(*[each for at, shift in operands for each in (given[at], given[at + 1] + shift)])

    def add(self, launch: Launch, operands: Sequence[str]) -> None:
        """Follow the launches so far with one that takes these operands."""
        found = [self._operands[name] for name in operands]
        self._launches.append((launch, [(each.position, each.shift + self._start(each.strides)) for each in found]))

    def temporary(self, name: str, dims: str, dtype: DType | None = None) -> None:
        """Add a contiguous operand, by default in the dtype of the arithmetic. It replaces any other of that name."""
        shape, dtype = self.shape(dims), dtype or self.wide
        self._temporaries[name, dtype] = max(math.prod(shape), self._temporaries.get((name, dtype), 0))
        position = self._arguments + 2 * list(self._temporaries).index((name, dtype))
        strides = dict(zip(self._names(dims), row_major(shape), strict=True))
        self._operands[name] = _Operand(position, dtype, dtype, strides, shift=-self._start(strides))

    def alias(self, name: str, original: str, shift: int = 0, **strides: int) -> None:
        """Add an operand that starts so many elements after another, and is the same but for some strides."""
        operand = self._operands[original]
        strides = operand.strides | strides
        shift += operand.shift + self._start(operand.strides) - self._start(strides)
        self._operands[name] = operand._replace(strides=strides, shift=shift)

    def narrow(self, dim: str, start: int, size: int) -> None:
        """Let the passes that follow see only a part of a dimension."""
        self._starts[dim], self.sizes[dim] = start, size

    def split(self, dim: str, outer: str, inner: str, size: int) -> None:
        """Let a dimension also be walked as two, of which the inner has that size."""
        self.sizes |= {outer: self.sizes[dim] // size, inner: size}
        for operand in self._operands.values():
            stride = operand.strides.get(dim, 0)
            operand.strides.update({outer: stride * size, inner: stride})

    def shape(self, dims: str) -> Shape:
        """That of a walk."""
        return tuple(self.sizes[name] for name in self._names(dims))

    def stride(self, operand: str, dim: str) -> int:
        """That of an operand, which is 0 if it lacks the dimension."""
        return self._operands[operand].strides.get(dim, 0)

    def spec(self, operand: str, dims: str) -> Spec:
        """An operand on a walk, as a tensor."""
        strides = tuple(self.stride(operand, dim) for dim in self._names(dims))
        return Spec(self._device, self._operands[operand].stored, self.shape(dims), strides)

    def rows(self, steps: Mapping[str, str | int], dims: str) -> list[Row]:
        """Some operands on a walk. The row of each lies along a dimension, or has a step of so many elements."""
        rows = []
        for name, along in steps.items():
            _, stored, role, _, scalar, _ = self._operands[name]
            strides = self.spec(name, dims).strides
            rows.append(
                Row(name, stored, role, strides, self.stride(name, along) if isinstance(along, str) else along, scalar)
            )
        return rows

    def reach(self, operands: Sequence[str]) -> int:
        """How far a kernel can get in any of some operands, by their strides."""
        strides = (self._operands[name].strides for name in operands)
        return max(sum((self.sizes[dim] - 1) * stride for dim, stride in each.items()) for each in strides)

    def _names(self, dims: str) -> list[str]:
        return [*self._batch, *dims.split()]

    def _start(self, strides: Mapping[str, int]) -> int:
        return sum(start * strides.get(dim, 0) for dim, start in self._starts.items())
