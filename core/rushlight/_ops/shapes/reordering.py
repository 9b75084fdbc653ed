"""Copies with the same elements in another order, or inside a border."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight._base import layout
from rushlight._base.dtypes import Number
from rushlight._base.formats import contiguous_format, format_strides, suggested_format
from rushlight._base.layout import Shape
from rushlight._define import differentiable, function, op
from rushlight._define.arguments import Ints, as_dim, as_dims, as_int, as_ints, as_scalar, unpacked
from rushlight._dispatch.array import restride
from rushlight._dispatch.running import run, write
from rushlight._ops.creation.allocation import constant, empty_beside, placement
from rushlight._ops.shapes.joining import cat
from rushlight._ops.shapes.slices import sliced
from rushlight._ops.shapes.views import standalone
from rushlight._tensor import Tensor


@differentiable("FlipBackward0", input=lambda grad, dims: _flip(grad, dims))
def _flip(input: Tensor, dims: Shape) -> Tensor:
    """One lookup, in the stretch of storage that the flipped dimensions span, whose index the others share."""
    shape, strides = input._spec.shape, input._spec.strides
    moving = [dim for dim in dims if shape and shape[dim] > 1 and strides[dim]]
    if not (moving and input._spec.numel):
        return input.clone()
    last = sum((shape[dim] - 1) * strides[dim] for dim in moving)
    index: Tensor | int = last
    for dim in moving:
        index = run(Tensor, "muladd", input._positions(dim), -strides[dim], index)
    batch = tuple(1 if dim in moving else size for dim, size in enumerate(shape))
    result = empty_beside(input, shape, layout.preserved_strides(shape, strides))
    write("take", result, restride(Tensor, input, (*batch, last + 1), (*strides, 1)), index, wrap=False)
    return result


@op
def flip(input: Tensor, *dims: Any) -> Tensor:
    """A copy with the order reversed along some dimensions."""
    if not dims:
        raise TypeError("flip() missing 1 required positional argument: 'dims'")
    return _flip(input, as_dims(unpacked(dims), input.ndim))


@op
def fliplr(input: Tensor) -> Tensor:
    """`flip` along dimension 1."""
    if input.ndim < 2:
        raise RuntimeError(f"Input must be >= 2-d, but it is {input.ndim}-d")
    return _flip(input, (1,))


@op
def flipud(input: Tensor) -> Tensor:
    """`flip` along dimension 0."""
    if not input.ndim:
        raise RuntimeError("Input must be >= 1-d, but it is 0-d")
    return _flip(input, (0,))


@op
def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    """A copy turned by k quarters, from the first of two dimensions towards the second."""
    turns, plane, rank = as_int(k) % 4, as_ints(dims), input.ndim
    if len(plane) != 2 or not all(-rank <= dim < rank for dim in plane) or (plane[0] - plane[1]) % rank == 0:
        raise RuntimeError(f"rot90: expected two different rotation dims of a {rank}-D tensor, but got {list(plane)}")
    flipped = (
        flip(input, ((), plane[1:], plane, plane[:1])[turns]) if turns else input.clone(memory_format=contiguous_format)
    )
    return standalone("Rot90Backward0", flipped.transpose(*plane) if turns % 2 else flipped)


@differentiable("RollBackward0", input=lambda grad, shifts, dims: _roll(grad, [-shift for shift in shifts], dims))
def _roll(input: Tensor, shifts: Sequence[int], dims: Shape) -> Tensor:
    if not input._spec.numel:
        return input.clone()
    result = input if dims else input.reshape(-1)
    for shift, dim in zip(shifts, dims or (0,), strict=True):
        size = result.size(dim)
        dim, cut = as_dim(dim, result.ndim), -shift % size
        result = cat((sliced(result, dim, cut, size - cut), sliced(result, dim, 0, cut)), dim)
    return result if dims else restride(Tensor, result, input._spec.shape, layout.contiguous_strides(input._spec.shape))


@op
def roll(input: Tensor, shifts: Ints, dims: Ints | None = None) -> Tensor:
    """A copy shifted cyclically along some dimensions, or by default in row-major order."""
    shifts, dims = as_ints(shifts), () if dims is None else as_ints(dims)
    if not shifts:
        raise RuntimeError("`shifts` required")
    if len(shifts) != (len(dims) or 1):
        raise RuntimeError(f"shifts and dimensions must align. shifts: {len(shifts)}, dims: {len(dims)}")
    return _roll(input, shifts, dims)


@differentiable("ConstantPadNdBackward0", input=lambda grad, pad: _padded(grad, [-each for each in pad], 0))
def _padded(input: Tensor, pad: Sequence[int], value: Number) -> Tensor:
    old = input._spec.shape
    sides = [(len(old) - 1 - at // 2, pad[at], pad[at + 1]) for at in range(0, len(pad), 2)]
    new = list(old)
    for dim, before, after in sides:
        new[dim] += before + after
        if new[dim] < 0:
            raise RuntimeError(
                f"The input size {old[dim]}, plus negative padding {before} and {after} resulted in a negative output "
                f"size, which is invalid. Check dimension {dim} of your input."
            )
    strides = format_strides(tuple(new), suggested_format(old, input._spec.strides))
    inside = result = constant(value, placement({}, input), tuple(new), strides)
    for dim, before, after in sides:
        length = old[dim] + min(before, 0) + min(after, 0)
        if length <= 0:
            return result
        input, inside = sliced(input, dim, max(-before, 0), length), sliced(inside, dim, max(before, 0), length)
    write("copy", inside, input)
    return result


@function
def constant_pad_nd(input: Tensor, pad: Sequence[int], value: Number = 0) -> Tensor:
    """A copy with a border. `pad` has its widths before and after, last dimension first; a negative one crops."""
    pad = as_ints(pad)
    if len(pad) % 2 or len(pad) > 2 * input.ndim:
        raise RuntimeError(
            f"Length of pad must be even, and no more than twice the number of dimensions of the input. Pad length "
            f"is {len(pad)} while the input has {input.ndim} dimensions."
        )
    return _padded(input, pad, as_scalar(value))
