"""Reduces any set of dimensions with a kernel that reduces one."""

from __future__ import annotations

import math

from rushlight import _layout
from rushlight._dispatch.array import Array, ArrayT
from rushlight._dispatch.planning import plan
from rushlight._dispatch.replay import Plan
from rushlight._dtypes import DType, compute_dtype
from rushlight._layout import Shape
from rushlight._memo import memoize
from rushlight.plugin._call import Spec, contiguous_spec, intern_spec


def reduce(cls: type[ArrayT], kernel: str, input: Array, dims: Shape | None, keepdim: bool, dtype: DType) -> ArrayT:
    """A contiguous `sum`, `prod`, `max` or `min` over distinct dimensions counted from the front; None is all."""
    result = input
    for stage in _stages(kernel, input._spec, dims, keepdim, dtype):
        result = stage.run(cls, result._storage.handle, result._offset)
    return result  # type: ignore[return-value]


@memoize
def _stages(kernel: str, spec: Spec, dims: Shape | None, keepdim: bool, dtype: DType) -> tuple[Plan, ...]:
    """The longest run of memory goes first, and whatever else is to go is then contiguous. Nothing is copied."""
    device, shape, strides = spec.device, spec.shape, spec.strides
    reduced = [dim for dim in range(len(shape)) if dims is None or dim in dims]
    kept = [dim for dim in range(len(shape)) if dim not in reduced]
    sizes = (1 if dim in reduced else shape[dim] for dim in range(len(shape)) if keepdim or dim in kept)
    result = contiguous_spec(device, dtype, tuple(sizes))

    reduced.sort(key=lambda dim: -strides[dim])
    runs = _layout.coalesce(tuple(shape[dim] for dim in reduced), tuple(strides[dim] for dim in reduced))
    if not runs or not spec.numel:
        runs = [(math.prod(shape[dim] for dim in reduced), 1)]
    longest = runs.pop(max(range(len(runs)), key=lambda at: (runs[at][0], at)))
    walk = [*((shape[dim], strides[dim]) for dim in kept), *runs, longest]
    source = intern_spec(device, spec.dtype, tuple(size for size, _ in walk), tuple(stride for _, stride in walk))
    if not runs:
        return (plan(kernel, dtype, (source,)).viewed(result),)

    wide = compute_dtype(dtype)  # half types are rounded once, at the end
    partial = contiguous_spec(device, wide, (result.numel, math.prod(size for size, _ in runs)))
    stages = [plan(kernel, wide, (source,)), plan(kernel, wide, (partial,))]
    if wide is not dtype:
        stages.append(plan("copy", dtype, stages[-1].results))
    return (*stages[:-1], stages[-1].viewed(result))
