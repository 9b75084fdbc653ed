"""A kernel of the catalogue as several launches, over dimensions that go by their names in its signature."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rushlight.plugin import Call, DType, Launch, Scalar, compute_dtype
from rushlight_cuda._geometry import Shape, row_major
from rushlight_cuda._gpu import Gpu
from rushlight_cuda._packing import Row


class _Operand(NamedTuple):
    position: int
    """Among a launch's arguments, after which come the temporaries."""
    stored: DType
    role: DType
    strides: dict[str, int]
    """By dimension. It is the same along any other."""
    scalar: bool = False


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
        self._temporaries: list[tuple[DType, int]] = []
        self._launches: list[tuple[Launch, list[int]]] = []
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
        for dtype, count in self._temporaries:
            given += self.gpu.memory.allocate(dtype, count), 0
        for launch, positions in self._launches:
            launch(*[given[at] for at in positions])

    def add(self, launch: Launch, operands: Sequence[str]) -> None:
        """Follow the launches so far with one that takes these operands."""
        self._launches.append((launch, [self._operands[name].position + at for name in operands for at in (0, 1)]))

    def temporary(self, name: str, dims: str, dtype: DType | None = None) -> None:
        """Add a contiguous operand, by default of the dtype that the call computes in."""
        shape, dtype = self.shape(dims), dtype or self.wide
        strides = dict(zip(self._names(dims), row_major(shape), strict=True))
        self._operands[name] = _Operand(self._free_position(), dtype, dtype, strides)
        self._temporaries.append((dtype, math.prod(shape)))

    def alias(self, name: str, original: str, **strides: int) -> None:
        """Add an operand that is another, but for some strides."""
        operand = self._operands[original]
        self._operands[name] = operand._replace(strides=operand.strides | strides)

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

    def rows(self, steps: Mapping[str, str | int], dims: str) -> list[Row]:
        """Some operands on a walk. The row of each lies along a dimension, or has a step of so many elements."""
        rows = []
        for name, along in steps.items():
            _, stored, role, _, scalar = self._operands[name]
            strides = tuple(self.stride(name, dim) for dim in self._names(dims))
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

    def _free_position(self) -> int:
        return 2 + max(operand.position for operand in self._operands.values())
