"""Evenly spaced values."""

from __future__ import annotations

import math
from typing import Unpack

from rushlight import _layout
from rushlight._arguments import as_scalar
from rushlight._define import function, method
from rushlight._dispatch.running import run
from rushlight._dtypes import Number, bool_
from rushlight._ops.allocation import Options, index_dtype, placement, widest_float
from rushlight._tensor import Tensor
from rushlight.plugin._device import Device


def iota(count: int, device: Device) -> Tensor:
    """The indices 0 to count - 1."""
    return run(Tensor, "iota", dtype=index_dtype(device), device=device, n=count)


@method(name="_positions")
def positions(input: Tensor, dim: int) -> Tensor:
    """The indices along a dimension of a tensor, shaped to broadcast against it."""
    shape = input._spec.shape[dim:]
    return iota(shape[0], input._spec.device).view(shape[0], *[1] * (len(shape) - 1))


@function(out=True)
def arange(
    start: Number | Tensor = 0,
    end: Number | Tensor | None = None,
    step: Number | Tensor = 1,
    **options: Unpack[Options],
) -> Tensor:
    """start, start + step, ... up to but not including `end`. A single argument is the end."""
    bounds = [as_scalar(each) for each in ((0, start, step) if end is None else (start, end, step))]
    if any(isinstance(each, complex) for each in bounds):
        raise RuntimeError(f"arange takes real numbers, but got {bounds}")
    integers = not any(isinstance(each, float) for each in bounds)
    where = placement(options, int if integers else float)
    if where.dtype is bool_ or where.dtype.is_complex:
        raise NotImplementedError(f'"arange" not implemented for {where.dtype}')
    first, stop, stride = (each.real for each in bounds)
    count = _count(first, stop, stride)
    values = iota(count, where.device)
    if not where.dtype.is_floating_point:
        first, stride = int(first), int(stride)
    elif not integers:
        values = values.to(widest_float(where.device))
    return where.finish(values if (first, stride) == (0, 1) else values * stride + first)


def _count(start: float, end: float, step: float) -> int:
    if not step or math.isnan(step):
        raise RuntimeError("step must be nonzero")
    if not (math.isfinite(start) and math.isfinite(end)):
        raise RuntimeError(f"unsupported range: {start} -> {end}")
    if end != start and (end > start) != (step > 0):
        raise RuntimeError(f"upper bound and lower bound inconsistent with step sign: {start}, {end} and {step}")
    steps = -((start - end) // step) if isinstance(end - start + step, int) else (end - start) / step
    if steps > _layout.MAX_SIZE:
        raise RuntimeError(f"invalid size, possible overflow? The range from {start} to {end} has {steps} steps")
    return math.ceil(steps)
