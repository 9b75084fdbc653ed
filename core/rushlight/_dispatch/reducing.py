"""Reduces any set of dimensions with a kernel that reduces one."""

from __future__ import annotations

import math
import operator

from rushlight._base import layout
from rushlight._base.dtypes import DType, compute_dtype
from rushlight._base.layout import Shape
from rushlight._base.memo import memoize
from rushlight._dispatch.array import Array, ArrayT, allocate, wrap
from rushlight._dispatch.planning import new_plan, plan, planner
from rushlight._dispatch.replay import Plan
from rushlight._dispatch.running import write
from rushlight.plugin._call import Spec, contiguous_spec, intern_spec

_Walk = list[tuple[int, int]]
"""The size and stride of each dimension."""

_size, _stride = operator.itemgetter(0), operator.itemgetter(1)


def reduced_shape(shape: Shape, dims: Shape | None, keepdim: bool) -> Shape:
    """The shape of a reduction's result."""
    if keepdim:
        return tuple([1 if dims is None or dim in dims else size for dim, size in enumerate(shape)])
    return () if dims is None else tuple([size for dim, size in enumerate(shape) if dim not in dims])


def reduce(cls: type[ArrayT], kernel: str, input: Array, dims: Shape | None, keepdim: bool, dtype: DType) -> ArrayT:
    """A contiguous `sum`, `prod`, `max` or `min` over distinct dimensions counted from the front; None is all."""
    result = input
    for stage in _stages(kernel, input._spec, dims, keepdim, dtype):
        result = stage.run(cls, result)
    return result  # type: ignore[return-value]


def as_rows(input: Array, dims: Shape | None) -> Array:
    """The kept dimensions, and then the others as one, in any order; for a kernel that cannot work in stages.

    It is a copy only if they do not form one run of memory.
    """
    rows, gathered = _rows(input._spec, dims)
    if gathered is None:
        return wrap(Array, input._storage, rows, input._offset)
    copy = allocate(Array, contiguous_spec(rows.device, rows.dtype, gathered.shape))
    write("copy", copy, wrap(Array, input._storage, gathered, input._offset))
    return wrap(Array, copy._storage, rows)


@memoize
def _rows(spec: Spec, dims: Shape | None) -> tuple[Spec, Spec | None]:
    kept, runs = _partition(spec, dims)
    if len(runs) == 1:
        return _walking(spec, kept + runs), None
    shape = (*(size for size, _ in kept), math.prod(size for size, _ in runs))
    return contiguous_spec(spec.device, spec.dtype, shape), _walking(spec, kept + runs)


def _partition(spec: Spec, dims: Shape | None) -> tuple[_Walk, _Walk]:
    """The kept dimensions, and the others merged into as few runs as they can be, but at least one."""
    kept: _Walk = []
    reduced: _Walk = []
    for dim, size in enumerate(spec.shape):
        (reduced if dims is None or dim in dims else kept).append((size, spec.strides[dim]))
    if not spec.numel:
        return kept, [(math.prod(size for size, _ in reduced), 1)]
    reduced.sort(key=_stride, reverse=True)
    return kept, layout.coalesce(*zip(*reduced, strict=True)) or [(1, 1)] if reduced else [(1, 1)]


def _walking(spec: Spec, walk: _Walk) -> Spec:
    return intern_spec(spec.device, spec.dtype, tuple(map(_size, walk)), tuple(map(_stride, walk)))


@memoize
def _stages(kernel: str, spec: Spec, dims: Shape | None, keepdim: bool, dtype: DType) -> tuple[Plan, ...]:
    """The longest run of memory goes first, and whatever else is to go is then contiguous. Nothing is copied."""
    device = spec.device
    if dims is None and not keepdim and spec.numel and layout.is_contiguous(spec.shape, spec.strides):
        return (planner(kernel, dtype, device).of_vector(spec.dtype, spec.numel),)
    result = contiguous_spec(device, dtype, reduced_shape(spec.shape, dims, keepdim))
    kept, runs = _partition(spec, dims)
    longest = runs.pop(max(range(len(runs)), key=lambda at: (runs[at][0], at)) if len(runs) > 1 else 0)
    source = _walking(spec, [*kept, *runs, longest])
    if not runs:
        found = new_plan(kernel, dtype, (source,), (), device)
        return (found if found.results[0] is result else found.viewed(result),)

    wide = compute_dtype(dtype)  # half types are rounded once, at the end
    partial = contiguous_spec(device, wide, (result.numel, math.prod(size for size, _ in runs)))
    stages = [plan(kernel, wide, (source,)), plan(kernel, wide, (partial,))]
    if wide is not dtype:
        stages.append(plan("copy", dtype, stages[-1].results))
    return (*stages[:-1], stages[-1].viewed(result))
