"""Convolution, as matrix products over a bounded tile of windows at a time; and pooling, one axis at a time."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rushlight._base.dtypes import Number, integer_range
from rushlight._base.layout import Shape
from rushlight._dispatch.array import restride
from rushlight._dispatch.decompositions.value import Value, decomposition, taking_halves
from rushlight._dispatch.running import write


class _Axis(NamedTuple):
    """How the windows lie along one dimension: tap t of window p is at p * stride + t * dilation - padding."""

    windows: int
    taps: int
    stride: int
    padding: int
    dilation: int

    def part(self, windows: slice) -> _Axis:
        """Some consecutive windows."""
        return self._replace(windows=windows.stop - windows.start, padding=self.padding - windows.start * self.stride)

    def by_tap(self, size: int) -> Iterator[tuple[int, slice, slice]]:
        """Each tap that is ever inside a dimension of that size, the windows in which it is, and where it lies."""
        earliest = -(((self.windows - 1) * self.stride - self.padding) // self.dilation)
        for tap in range(max(earliest, 0), min((size - 1 + self.padding) // self.dilation + 1, self.taps)):
            origin = tap * self.dilation - self.padding
            first, stop = max(-(origin // self.stride), 0), min((size - 1 - origin) // self.stride + 1, self.windows)
            if first < stop:
                places = slice(origin + first * self.stride, origin + (stop - 1) * self.stride + 1, self.stride)
                yield tap, slice(first, stop), places

    def lines(self, size: int) -> list[tuple[int | slice, int | slice, slice]]:
        """(taps, windows, places) of all that is inside: a line for each tap, or for each window if those are fewer."""
        if self.taps <= self.windows:
            return list(self.by_tap(size))
        exchanged = _Axis(self.taps, self.windows, self.dilation, self.padding, self.stride)
        return [(taps, window, places) for window, taps, places in exchanged.by_tap(size)]


def _axes(windows: Shape, window: Shape, *, stride: Shape, padding: Shape, dilation: Shape) -> list[_Axis]:
    return list(map(_Axis, windows[-3:], window[-3:], stride, padding, dilation))


def _tiles(y: Value, weight: Value, axes: Sequence[_Axis], room: int) -> Iterator[tuple[slice, Any, list[_Axis]]]:
    """Blocks of the samples and windows of y, whose taps fit the room: the samples, the index in y, the axes."""
    *groups, outputs = weight.shape[:-4]
    room //= math.prod(groups) * max(outputs, math.prod(weight.shape[-4:]))
    cuts: list[list[slice]] = []
    for size in reversed((y.shape[-5], *y.shape[-3:])):
        step = max(min(size, room), 1)
        cuts.insert(0, [slice(start, min(start + step, size)) for start in range(0, size, step)])
        room //= size
    for samples, *windows in itertools.product(*cuts):
        yield samples, (..., samples, slice(None), *windows), list(map(_Axis.part, axes, windows))


def _samples(x: Value, chosen: slice) -> Value:
    return x[..., chosen, :, :, :, :]


def _flattened(x: Value, count: int) -> Value:
    """With its last dimensions as one."""
    return x.reshape(*x.shape[:-count], math.prod(x.shape[-count:]))


def _swapped(x: Value, first: int, second: int) -> Value:
    dims = list(zip(x.shape, x._spec.strides, strict=True))
    dims[first], dims[second] = dims[second], dims[first]
    shape, strides = zip(*dims, strict=True)
    return restride(Value, x, shape, strides)


def _lines(volume: Value, spread: Value, axes: Sequence[_Axis]) -> Iterator[tuple[Value, Value]]:
    """Parts of a volume, each with the taps that lie on it in `spread`, which is [..., kd, kh, kw, od, oh, ow]."""
    *outer, kd, kh, kw, od, oh, ow = zip(spread.shape, spread._spec.strides, strict=True)
    shape, strides = zip(*outer, kd, od, kh, oh, kw, ow, strict=True)
    paired = restride(Value, spread, shape, strides)
    for depth, height, width in itertools.product(*map(_Axis.lines, axes, volume.shape[-3:])):
        yield volume[..., depth[2], height[2], width[2]], paired[(..., *depth[:2], *height[:2], *width[:2])]


def _zeros(like: Value, shape: Shape) -> Value:
    result = like.empty(shape)
    result[...] = 0
    return result


def _spread(x: Value, axes: Sequence[_Axis]) -> Value:
    """Each tap of each window, as [..., kd, kh, kw, od, oh, ow]."""
    counts, taps, stride, padding, dilation = zip(*axes, strict=True)
    shape = x.shape[:-3] + taps + counts
    extents = tuple((axis.windows - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1 for axis in axes)
    covered = x[
        (..., *(slice(max(-before, 0), max(n - before, 0)) for before, n in zip(padding, extents, strict=True)))
    ]
    if covered.shape[-3:] != extents:
        if math.prod(extents) > math.prod(taps + counts):  # a padded copy would be mostly gaps between the taps
            spread = _zeros(x, shape)
            for source, target in _lines(x, spread, axes):
                target[...] = source
            return spread
        inside, covered = covered, _zeros(x, x.shape[:-3] + extents)
        starts = [max(before, 0) for before in padding]
        covered[(..., *(slice(at, at + n) for at, n in zip(starts, inside.shape[-3:], strict=True)))] = inside
    *outer, depth, height, width = covered._spec.strides
    steps = [unit * step for unit, step in zip((depth, height, width) * 2, dilation + stride, strict=True)]
    return restride(Value, covered, shape, (*outer, *steps))


def _columns(x: Value, axes: Sequence[_Axis]) -> Value:
    """For each sample a matrix, with a row for each channel and tap, and a column for each window."""
    spread = _spread(x, axes)
    return spread.reshape(*x.shape[:-4], math.prod(spread.shape[-7:-3]), math.prod(spread.shape[-3:]))


@taking_halves
@decomposition
def _conv(
    x: Value, weight: Value, bias: Value, *, od: int, oh: int, ow: int, into: Value, room: int, **sliding: Shape
) -> None:
    filters = _flattened(weight, 4)[..., None, :, :]
    for samples, index, axes in _tiles(into, weight, _axes((od, oh, ow), weight.shape, **sliding), room):
        target = into[index]
        product = filters @ _columns(_samples(x, samples), axes)
        write("add", target, product.reshape(*target.shape), bias[..., None, :, None, None, None], dtype=product.dtype)


@decomposition
def _fused_conv(
    x: Value,
    weight: Value,
    bias: Value,
    scale: Value,
    shift: Value,
    addend: Value,
    low: Value,
    high: Value,
    *,
    biased: bool,
    scaled: bool,
    shifted: bool,
    adds: bool,
    into: Value,
    **sliding: Any,
) -> None:
    write("conv", into, x, weight, bias if biased else _zeros(bias, bias.shape), **sliding)
    for kernel, vector, counts in ("mul", scale, scaled), ("add", shift, shifted):
        if counts:
            write(kernel, into, into, vector[..., None, :, None, None, None])
    if adds:
        write("add", into, into, addend)
    write("clamp", into, into, *(each[..., None, None, None, None, None] for each in (low, high)))


@taking_halves
@decomposition
def _conv_transpose(
    y: Value, weight: Value, bias: Value, *, d: int, h: int, w: int, into: Value, room: int, **sliding: Shape
) -> None:
    filters = _swapped(_flattened(weight, 4), -1, -2)[..., None, :, :]
    with into.accumulating() as total:
        total[...] = bias[..., None, :, None, None, None]
        for samples, index, axes in _tiles(y, weight, _axes(y.shape, weight.shape, **sliding), room):
            part = y[index]
            spread = (filters @ _flattened(part, 3)).reshape(*part.shape[:-4], *weight.shape[-4:], *part.shape[-3:])
            for target, source in _lines(_samples(total, samples), spread, axes):
                write("add", target, target, source)


@taking_halves
@decomposition
def _conv_weight(y: Value, x: Value, *, kd: int, kh: int, kw: int, into: Value, room: int, **sliding: Shape) -> None:
    with into.accumulating() as total:
        total[...] = 0
        for samples, index, axes in _tiles(y, into, _axes(y.shape, (kd, kh, kw), **sliding), room):
            # The sum over the samples joins that over the windows.
            left = _flattened(_swapped(y[index], -4, -5), 4)
            right = _flattened(_swapped(_columns(_samples(x, samples), axes), -2, -3), 2)
            write("add", total, total, (left @ _swapped(right, -1, -2)).reshape(*into.shape))


def _along(dim: int, part: slice) -> Any:
    return (..., part, *[slice(None)] * (-1 - dim))


def _filled(like: Value, dim: int, count: int, value: Number) -> Value:
    """One value, in the shape of another array but for one dimension."""
    shape = list(like.shape)
    shape[dim] = count
    result = like.empty(tuple(shape))
    result[...] = value
    return result


def _passes(x: Value, axes: Sequence[_Axis]) -> list[tuple[int, _Axis]]:
    """The axes along which pooling changes anything, innermost first."""
    dims = zip((-1, -2, -3), reversed(axes), strict=True)
    return [(dim, axis) for dim, axis in dims if axis[:4] != (x.shape[dim], 1, 1, 0)]


def _pooled(x: Value, axes: Sequence[_Axis], combine: str, identity: Number) -> Value:
    for dim, axis in _passes(x, axes):
        result = _filled(x, dim, axis.windows, identity)
        for _, windows, places in axis.by_tap(x.shape[dim]):
            target = result[_along(dim, windows)]
            write(combine, target, target, x[_along(dim, places)])
        x = result
    return x


def _lowest(x: Value) -> Number:
    return -math.inf if x.dtype.is_floating_point else integer_range(x.dtype)[0]


@decomposition
def _max_pool(x: Value, *, window: Shape, od: int, oh: int, ow: int, **sliding: Shape) -> Value:
    return _pooled(x, _axes((od, oh, ow), window, **sliding), "maximum", _lowest(x))


@decomposition
def _argmax_pool(x: Value, *, window: Shape, od: int, oh: int, ow: int, **sliding: Shape) -> Value:
    # Going from the innermost axis outwards keeps the row-major order of ties.
    volume = x.shape[-3:]
    line = restride(Value, x, (math.prod(volume),), (0,)).positions().reshape(*volume)
    positions = restride(Value, line, x.shape, (0,) * len(x.shape[:-3]) + line._spec.strides)
    for dim, axis in _passes(x, _axes((od, oh, ow), window, **sliding)):
        best, found = _filled(x, dim, axis.windows, _lowest(x)), _filled(positions, dim, axis.windows, -1)
        for _, windows, places in axis.by_tap(x.shape[dim]):
            served, read = _along(dim, windows), _along(dim, places)
            tap, leader, place = x[read], best[served], found[served]
            better = (tap > leader) | (tap != tap) | (place < 0)
            write("where", leader, better, tap, leader)
            write("where", place, better, positions[read], place)
        x, positions = best, found
    return positions


@decomposition
def _max_pool_backward(grad: Value, x: Value, **sliding: Shape) -> Value:
    *batch, od, oh, ow = grad.shape
    found = x.argmax_pool(od=od, oh=oh, ow=ow, **sliding)
    # The position -1, of a window without taps, wraps around to a spare element.
    sums = _zeros(x, (*batch, math.prod(x.shape[-3:]) + 1))
    write("put", sums[..., None, None, None, :], found, grad, wrap=True, accumulate=True)
    _, h, w = x.shape[-3:]
    return restride(Value, sums, x.shape, (*sums._spec.strides[:-1], h * w, w, 1))


@decomposition
def _avg_pool(x: Value, divisor: Value, *, window: Shape, into: Value, **sliding: Shape) -> None:
    total = _pooled(x, _axes(into.shape, window, **sliding), "add", 0)
    write("div" if x.dtype.is_floating_point else "idiv", into, total, divisor)


@decomposition
def _avg_pool_backward(
    grad: Value, divisor: Value, *, window: Shape, d: int, h: int, w: int, **sliding: Shape
) -> Value:
    shares = grad / divisor
    for dim, axis, size in zip((-3, -2, -1), _axes(grad.shape, window, **sliding), (d, h, w), strict=True):
        if axis[:4] != (size, 1, 1, 0):
            result = _filled(shares, dim, size, 0)
            for _, windows, places in axis.by_tap(size):
                target = result[_along(dim, places)]
                write("add", target, target, shares[_along(dim, windows)])
            shares = result
    return shares
