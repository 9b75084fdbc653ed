"""Copies that repeat a tensor, or each of its elements."""

from __future__ import annotations

import math
from typing import Any

from rushlight._base import layout
from rushlight._base.dtypes import int32, int64
from rushlight._base.layout import Shape
from rushlight._base.memo import memoize
from rushlight._define import differentiable, function, method, named, op
from rushlight._define.arguments import as_dim, as_int, as_ints, unpacked
from rushlight._dispatch.array import allocate
from rushlight._dispatch.planning import plan_write
from rushlight._dispatch.replay import Plan
from rushlight._dispatch.running import write
from rushlight._dispatch.transfer import require_all
from rushlight._ops.creation.ranges import iota
from rushlight._tensor import Tensor
from rushlight.plugin._call import Spec, contiguous_spec, intern_spec


def _walk(shape: Shape, strides: Shape, tiles: Shape, runs: Shape) -> tuple[Shape, Shape]:
    """A view of the input that lists the result in row-major order. Sizes of 1 are left out, to stay within 64."""
    dims = zip(shape, strides, tiles, runs, strict=True)
    steps = [step for size, stride, tile, run in dims for step in ((tile, 0), (size, stride), (run, 0)) if step[0] != 1]
    return tuple(size for size, _ in steps), tuple(stride for _, stride in steps)


@memoize
def _repeating(spec: Spec, tiles: Shape, runs: Shape) -> tuple[Spec, Plan | None]:
    device, dtype = spec.device, spec.dtype
    result = contiguous_spec(device, dtype, tuple(map(math.prod, zip(spec.shape, tiles, runs, strict=True))))
    if not result.numel:
        return result, None
    source = intern_spec(device, dtype, *_walk(spec.shape, spec.strides, tiles, runs))
    return result, plan_write("copy", dtype, contiguous_spec(device, dtype, source.shape), (source,))


def _summed_repeats(grad: Tensor, input_shape: Shape, tiles: Shape, runs: Shape) -> Tensor:
    if not grad._spec.numel:
        return grad.new_zeros(input_shape)
    shape, strides = _walk(input_shape, layout.contiguous_strides(input_shape), tiles, runs)
    return grad.reshape(shape).sum_to_size(layout.unexpanded(shape, strides)).reshape(input_shape)


@differentiable("RepeatBackward0", input=_summed_repeats)
def _repeated(input: Tensor, tiles: Shape, runs: Shape) -> Tensor:
    """Along each dimension, `tiles` copies of the whole, in which each element stands `runs` times."""
    spec, copy = _repeating(input._spec, tiles, runs)
    result = allocate(Tensor, spec)
    if copy is not None:
        copy.write(result, input)
    return result


def _counts(name: str, arguments: tuple[Any, ...]) -> Shape:
    if not arguments:
        raise TypeError(f"{name}() missing 1 required positional argument")
    counts = as_ints(unpacked(arguments))
    if min(counts, default=0) < 0:
        raise RuntimeError(f"Trying to create tensor with negative dimension: {name} was given {list(counts)}")
    return counts


@method
def repeat(input: Tensor, *repeats: Any) -> Tensor:
    """Copies of the tensor side by side: so many along each dimension, and along new leading ones."""
    counts, shape = _counts("repeat", repeats), input._spec.shape
    if len(counts) < len(shape):
        raise RuntimeError(
            f"Number of dimensions of repeat dims ({len(counts)}) can not be smaller than number of dimensions of "
            f"tensor ({len(shape)})"
        )
    if len(counts) > len(shape):
        input = input.view((1,) * (len(counts) - len(shape)) + shape)
    return _repeated(input, counts, (1,) * len(counts))


@op
def tile(input: Tensor, *dims: Any) -> Tensor:
    """`repeat`, where the counts of leading dimensions may be left out."""
    counts = _counts("tile", dims)
    return repeat(input, (1,) * (input.ndim - len(counts)) + counts)


def runs_ending(ends: Tensor, total: int) -> Tensor:
    """The run that each of `total` positions belongs to. None ends beyond those; what is left is one more."""
    marks = ends.new_zeros(total + 1)
    write("put", marks, ends, 1, wrap=False, accumulate=True)
    return marks[:total].cumsum(0)


def _owners(counts: Tensor, total: int | None) -> tuple[Tensor, Tensor]:
    """For runs of the given lengths, the run that each position belongs to, and where each run ends."""
    if counts.dtype not in (int32, int64):
        raise NotImplementedError(f'"repeat_interleave" not implemented for repeats of {counts.dtype}')
    ends = counts.cumsum(0)
    require_all((counts >= 0) & (ends >= 0), "repeats can not be negative, or so large that their sum overflows")
    if total is None:
        total = int(ends[-1]) if len(counts) else 0
    else:
        require_all(counts.sum() == total, f"repeat_interleave: Invalid output_size: the repeats do not sum to {total}")
    return runs_ending(ends, total), ends


def ragged(counts: Tensor, total: int) -> tuple[Tensor, Tensor]:
    """For runs of the given lengths and total, the run that each position belongs to, and how far along it that is."""
    owners, ends = _owners(counts, total)
    return owners, iota(len(owners), counts.device) - (ends - counts).index_select(0, owners)


@method
def repeat_interleave(
    input: Tensor, repeats: int | Tensor, dim: int | None = None, *, output_size: int | None = None
) -> Tensor:
    """Each slice along a dimension, or by default each element, repeated in place: equally often, or as listed."""
    if dim is None:
        input, dim = input.flatten(), 0
    size, dim = input.size(dim), as_dim(dim, input.ndim)
    if isinstance(repeats, Tensor):
        if repeats.ndim > 1 or repeats.numel() not in (1, size):
            raise RuntimeError(
                f"repeats must be a 0-dim or 1-dim tensor, and have the same size as input along dim, but got "
                f"repeats of shape {list(repeats.shape)} and input.size({dim}) = {size}"
            )
        total = None if output_size is None else as_int(output_size)
        return input.index_select(dim, _owners(repeats.expand(size), total)[0].to(input.device))
    if (count := as_int(repeats)) < 0:
        raise RuntimeError(f"Repeats must be non-negative, but got {count}")
    runs = tuple([count if each == dim else 1 for each in range(input.ndim)])
    result = named("ViewBackward0", _repeated(input, (1,) * input.ndim, runs))
    if output_size is not None and as_int(output_size) != result.size(dim):
        raise RuntimeError(f"repeat_interleave: Invalid output_size, expected {result.size(dim)} but got {output_size}")
    return result


@function
def _repeat_interleave(
    input: Tensor | None = None,
    repeats: int | Tensor | None = None,
    dim: int | None = None,
    *,
    output_size: int | None = None,
) -> Tensor:
    """Each slice or element repeated in place; or, given only counts, each index as often as its count says."""
    if input is None or repeats is None:
        repeats = repeats if input is None else input
        if not isinstance(repeats, Tensor) or dim is not None:
            raise TypeError("repeat_interleave() takes an input and its repeats, or only a tensor of repeats")
        if repeats.ndim != 1:
            raise RuntimeError(f"repeat_interleave only accept 1D vector as repeat, but got {list(repeats.shape)}")
        input = iota(len(repeats), repeats.device).to(repeats.dtype)
    return repeat_interleave(input, repeats, dim, output_size=output_size)
