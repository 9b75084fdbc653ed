"""Reductions over consecutive runs of unequal length."""

from __future__ import annotations

import math

from rushlight._base.dtypes import Number, int32, int64
from rushlight._define import function, named
from rushlight._define.arguments import as_dim, as_scalar
from rushlight._dispatch.transfer import require_all
from rushlight._ops.creation.allocation import widest_float
from rushlight._ops.creation.ranges import iota
from rushlight._ops.elementwise.comparison import choose
from rushlight._ops.ordering.searching import searchsorted
from rushlight._ops.shapes.joining import cat
from rushlight._tensor import Tensor

# For each reduction, how `scatter_reduce` combines two values, and what it starts from.
_REDUCTIONS = {
    "sum": ("sum", 0),
    "mean": ("sum", 0),
    "prod": ("prod", 1),
    "max": ("amax", -math.inf),
    "min": ("amin", math.inf),
}


def _bounds(data: Tensor, axis: int, lengths: Tensor | None, offsets: Tensor | None) -> Tensor:
    """Where each segment starts, and the last one ends."""
    if (given := lengths if offsets is None else offsets) is None:
        raise RuntimeError("segment_reduce(): Either lengths or offsets must be defined.")
    shape, size = given._spec.shape, data._spec.shape[axis]
    if given._spec.dtype not in (int32, int64):
        raise NotImplementedError(f"segment_reduce(): lengths and offsets must be integers, not {given._spec.dtype}")
    if len(shape) != axis + 1 or shape[:-1] != data._spec.shape[:axis]:
        raise RuntimeError(
            f"segment_reduce(): Expected axis {axis} to be the last dimension of lengths or offsets, and the others to "
            f"be those of data, but the shapes are {list(shape)} and {list(data._spec.shape)}"
        )
    bounds = cat([given.new_zeros(*shape[:-1], 1), given], -1).cumsum(-1) if offsets is None else offsets
    if not bounds._spec.shape[-1]:
        raise RuntimeError("segment_reduce(): there must be at least one offset")
    require_all((bounds >= 0) & (bounds <= size), f"segment_reduce(): a segment is outside of the {size} elements")
    require_all(bounds.diff() >= 0, "segment_reduce(): a segment has a negative length")
    return bounds


@function
def segment_reduce(
    data: Tensor,
    reduce: str,
    *,
    lengths: Tensor | None = None,
    indices: Tensor | None = None,
    offsets: Tensor | None = None,
    axis: int = 0,
    unsafe: bool = False,
    initial: Number | None = None,
) -> Tensor:
    """The sum, mean, prod, max or min of each run along `axis`, from `initial`. `unsafe` lets `lengths` fall short."""
    spec = data._spec
    if reduce not in _REDUCTIONS:
        raise RuntimeError(f"reduce argument must be one of {', '.join(_REDUCTIONS)}, but got {reduce}")
    if indices is not None:
        raise RuntimeError("segment_reduce(): indices based reduction is not supported; pass lengths or offsets")
    if not (spec.dtype.is_floating_point and spec.shape):
        raise NotImplementedError(f'"segment_reduce" not implemented for {spec.dtype} of shape {list(spec.shape)}')
    axis = as_dim(axis, len(spec.shape))
    bounds = _bounds(data, axis, lengths, offsets)
    if offsets is None and not unsafe:
        size = spec.shape[axis]
        require_all(
            bounds[..., -1] == size, f"segment_reduce(): Expected all rows of lengths along axis to sum to {size}"
        )

    # Elements before the first segment, and after the last, go to two spare ones.
    count, leading, trailing = bounds._spec.shape[-1] - 1, spec.shape[: axis + 1], spec.shape[axis + 1 :]
    owners = searchsorted(bounds, iota(leading[-1], spec.device).expand(leading), right=True)
    spread = (..., *[None] * len(trailing))
    combine, identity = _REDUCTIONS[reduce]
    values = data.to(widest_float(spec.device))
    start = values.new_full((*leading[:-1], count + 2, *trailing), identity if initial is None else as_scalar(initial))
    totals = start.scatter_reduce(axis, owners[spread].expand(spec.shape), values, combine).narrow(axis, 1, count)
    if reduce == "mean":
        sizes = bounds.diff()[spread]
        totals = totals / (sizes if initial is None else choose(sizes == 0, 1, sizes))
    return named("SegmentReduceBackward0", totals.to(spec.dtype, copy=True))
