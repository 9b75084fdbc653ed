"""Copies with the same elements in another order, or inside a border."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight._base import layout
from rushlight._base.dtypes import Number
from rushlight._base.formats import contiguous_format, format_strides, suggested_format
from rushlight._base.layout import Shape
from rushlight._base.memo import memoize
from rushlight._define import differentiable, function, op
from rushlight._define.arguments import Ints, as_dim, as_dims, as_int, as_ints, as_scalar, unpacked
from rushlight._dispatch.array import restride
from rushlight._dispatch.planning import plan_launch, plan_write
from rushlight._dispatch.replay import Plan, blank
from rushlight._dispatch.running import write
from rushlight._ops.creation.allocation import constant, placement
from rushlight._ops.shapes.slices import sliced
from rushlight._ops.shapes.views import standalone
from rushlight._tensor import Tensor
from rushlight.plugin._call import Spec, intern_spec

_ROLLED_AT_ONCE = 3  # dimensions in one pass, each of which doubles its blocks


@differentiable("FlipBackward0", input=lambda grad, dims: _flip(grad, dims))
def _flip(input: Tensor, dims: Shape) -> Tensor:
    if not (passes := _flipping(input._spec, dims)):
        return input.clone()
    for each in passes:
        input = each.run(Tensor, input)
    return input


@memoize
def _flipping(spec: Spec, dims: Shape) -> list[Plan]:
    """A pass for each run of the dimensions that memory walks as one."""
    shape, strides = spec.shape, spec.strides
    moving = [dim for dim in dims if shape and spec.numel and shape[dim] > 1 and strides[dim]]
    if not moving:
        return []
    result = intern_spec(spec.device, spec.dtype, shape, layout.preserved_strides(shape, strides))
    inner, *others = sorted(moving, key=result.strides.__getitem__)
    joined, length = [inner], shape[inner]
    while others and all(each[others[0]] == length * each[inner] for each in (strides, result.strides)):
        length *= shape[others[0]]
        joined.append(others.pop(0))

    def in_rows(each: Spec) -> Spec:
        batch = [dim for dim in range(len(shape)) if dim not in joined]
        sizes, steps = [shape[dim] for dim in batch], [each.strides[dim] for dim in batch]
        return intern_spec(spec.device, spec.dtype, (*sizes, length), (*steps, each.strides[inner]))

    first = plan_launch("flip", (in_rows(result),), (in_rows(spec),), fresh=True).viewed(result)
    return [first, *_flipping(result, tuple(others))]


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
    shape = input._spec.shape
    result, cuts = input if dims else input.reshape(-1), dict[int, int]()
    for shift, dim in zip(shifts, dims or (0,), strict=True):
        size, dim = result.size(dim), as_dim(dim, result.ndim)
        cuts[dim] = (cuts.get(dim, 0) - shift) % size
    moves = list(cuts.items())
    for first in range(0, len(moves), _ROLLED_AT_ONCE):
        make, blocks = _rolling(result._spec, *moves[first : first + _ROLLED_AT_ONCE])
        source, result = result, make(Tensor)
        for copy, starts in blocks:
            copy.write_at(starts, result, source)
    return result if dims else restride(Tensor, result, shape, layout.contiguous_strides(shape))


@memoize
def _rolling(spec: Spec, *cuts: tuple[int, int]) -> tuple[Callable[..., Tensor], list[tuple[Plan, tuple[int, int]]]]:
    """What makes the result, and the copy of each block between the cuts, with its starts there and in the input."""
    device, dtype, shape = spec.device, spec.dtype, spec.shape
    strides = format_strides(shape, suggested_format(shape, spec.strides))
    blocks = [(shape, 0, 0)]
    for dim, cut in cuts:
        rest = shape[dim] - cut
        blocks = [
            ((*sizes[:dim], length, *sizes[dim + 1 :]), to + lands * strides[dim], origin + starts * spec.strides[dim])
            for sizes, to, origin in blocks
            for length, lands, starts in ((rest, 0, cut), (cut, rest, 0))
            if length
        ]

    def copy(sizes: Shape) -> Plan:
        target, source = (intern_spec(device, dtype, sizes, each) for each in (strides, spec.strides))
        return plan_write("copy", dtype, target, (source,))

    return blank(intern_spec(device, dtype, shape, strides)), [(copy(sizes), (to, at)) for sizes, to, at in blocks]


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
    inside = result = constant(value if max(pad, default=0) > 0 else None, placement({}, input), tuple(new), strides)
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
