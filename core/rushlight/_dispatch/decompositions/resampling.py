"""Weighted sums of elements that tables name, as lookups."""

import functools
import itertools
import math
import operator
from collections.abc import Iterator, Sequence

from rushlight._dispatch.decompositions.value import Value, decomposition, where
from rushlight._dispatch.running import write


@decomposition
def _resample(x: Value, places: Value, weights: Value) -> Value:
    (m, taps), n = places.shape[-2:], x.shape[-1]
    places, weights = places.unexpanded(2), weights.unexpanded(2)
    inside = (places >= 0) & (places < n)
    places, step = where(inside, places, 0), math.ceil(n / m)  # so many taps at once take no more memory than x does

    def part(some: slice) -> Value:
        terms = x[..., None, None, :].take(places[..., some], wrap=False) * weights[..., some]
        return where(inside[..., some], terms, 0).sum()

    return functools.reduce(operator.add, (part(slice(first, first + step)) for first in range(0, taps, step)))


@decomposition
def _resample_bytes(x: Value, places: Value, weights: Value, *, bits: int) -> Value:
    return (_resample(x, places, weights) + (1 << bits - 1)).shift_right(bits).clamp(0, 255)


def _corners(x: Value, places: Value) -> Iterator[tuple[tuple[int, ...], Value, Value]]:
    """For each choice of a tap on every axis: those, the position [1,p] in the volume, and whether that is inside."""
    axes, stride = list[list[tuple[Value, Value]]](), 1
    for axis in range(places.shape[-3]):
        size, own = x.shape[-2 - axis], places[..., axis, :, None, :]
        inside = (own >= 0) & (own < size)
        offsets, stride = where(inside, own, 0).to(x.index_dtype) * stride, stride * size
        axes.append([(offsets[..., tap, :, :], inside[..., tap, :, :]) for tap in range(places.shape[-2])])
    for choice in itertools.product(range(places.shape[-2]), repeat=len(axes)):
        parts, masks = zip(*(taps[tap] for taps, tap in zip(axes, choice, strict=True)), strict=True)
        yield choice, functools.reduce(operator.add, parts), functools.reduce(operator.and_, masks)


def _weight(weights: Value, choice: tuple[int, ...], without: int | None = None) -> Value:
    factors = [weights[..., axis, tap, None, :] for axis, tap in enumerate(choice) if axis != without]
    return functools.reduce(operator.mul, factors)


def _channels(x: Value) -> Value:
    """A volume as the table [c,1,d*h*w]."""
    return x.reshape(*x.shape[:-4], math.prod(x.shape[-4:-1]), x.shape[-1]).transposed()[..., None, :]


@decomposition
def _interpolate(x: Value, places: Value, weights: Value) -> Value:
    table = _channels(x)
    terms = (
        where(inside, table.take(at, wrap=False), 0) * _weight(weights, choice)
        for choice, at, inside in _corners(x, places)
    )
    return functools.reduce(operator.add, terms)


@decomposition
def _interpolate_backward(grad: Value, x: Value, places: Value, weights: Value) -> Sequence[Value]:
    table, x_grad, weights_grad = _channels(x), x.empty(x.shape), x.empty(weights.shape)
    x_grad[...], weights_grad[...] = 0, 0
    for choice, at, inside in _corners(x, places):
        write(
            "put", _channels(x_grad), at, where(inside, grad * _weight(weights, choice), 0), wrap=False, accumulate=True
        )
        products = where(inside, grad * table.take(at, wrap=False), 0).transposed().sum()[..., None, :]
        for axis, tap in enumerate(choice):
            total = weights_grad[..., axis, tap, None, :]
            write("muladd", total, products, _weight(weights, choice, axis), total)
    return x_grad, weights_grad


@decomposition
def _interpolate_grid(x: Value, grid: Value, *, aligned: bool, into: Value) -> None:
    *batch, count, axes = grid.shape
    places, weights = (x.empty((*batch, axes, 2, count)) for _ in range(2))
    for axis in range(axes):
        below, point = places[..., axis, 0, :], weights[..., axis, 1, :]
        write("muladd", point, grid[..., axis] + 1, (x.shape[-2 - axis] - aligned) / 2, 0.0 if aligned else -0.5)
        write("floor", below, point)
        write("sub", point, point, below)
        places[..., axis, 1, :], weights[..., axis, 0, :] = below + 1, 1 - point
    write("interpolate", into, x, places, weights)
