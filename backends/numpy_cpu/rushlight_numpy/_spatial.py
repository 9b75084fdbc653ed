"""Convolution and pooling, as functions on arrays: one step for each tap of the window."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from rushlight_numpy._arrays import Array, Functions

_Shape = tuple[int, ...]


def _taps(
    volume: _Shape, windows: _Shape, window: _Shape, *, stride: _Shape, padding: _Shape, dilation: _Shape
) -> Iterator[tuple[Any, ...]]:
    """For each tap, in row-major order, three indices: itself, the windows in which it is inside, and where it lies."""
    axes = []
    for size, count, taps, step, before, gap in zip(
        volume[-3:], windows[-3:], window[-3:], stride, padding, dilation, strict=True
    ):
        found = []
        for tap in range(taps):
            places = np.arange(count) * step + tap * gap - before
            inside = np.flatnonzero((places >= 0) & (places < size))
            if inside.size:
                first, last = inside[0], inside[-1]
                found.append((tap, slice(first, last + 1), slice(places[first], places[last] + 1, step)))
        axes.append(found)
    for depth, height, width in itertools.product(*axes):
        yield tuple((..., *each) for each in zip(depth, height, width, strict=True))


def _mixed(matrix: Array, x: Array) -> Array:
    """A matrix applied to the channels of each sample."""
    product: Array = matrix[..., None, :, :] @ x.reshape(*x.shape[:-3], -1)
    return product.reshape(*product.shape[:-1], *x.shape[-3:])


def _biased(samples: Array, bias: Array, sizes: _Shape) -> Array:
    return np.broadcast_to(bias[..., None, :, None, None, None], (*samples.shape[:-4], bias.shape[-1], *sizes)).copy()


def _conv(x: Array, weight: Array, bias: Array, *, od: int, oh: int, ow: int, **sliding: _Shape) -> Array:
    out = _biased(x, bias, (od, oh, ow))
    for tap, served, read in _taps(x.shape, out.shape, weight.shape, **sliding):
        out[served] += _mixed(weight[tap], x[read])
    return out


def _fused_conv(
    x: Array,
    weight: Array,
    bias: Array,
    scale: Array,
    shift: Array,
    addend: Array,
    low: Array,
    high: Array,
    *,
    biased: bool,
    scaled: bool,
    shifted: bool,
    adds: bool,
    **sliding: Any,
) -> Array:
    by_channel, by_group = np.s_[..., None, :, None, None, None], np.s_[..., None, None, None, None, None]
    out = _conv(x, weight, bias if biased else np.zeros_like(bias), **sliding)
    out = out * (scale[by_channel] if scaled else 1) + (shift[by_channel] if shifted else 0) + (addend if adds else 0)
    clamped: Array = np.minimum(np.maximum(out, low[by_group]), high[by_group])
    return clamped


def _conv_transpose(y: Array, weight: Array, bias: Array, *, d: int, h: int, w: int, **sliding: _Shape) -> Array:
    out = _biased(y, bias, (d, h, w))
    for tap, served, read in _taps(out.shape, y.shape, weight.shape, **sliding):
        out[read] += _mixed(weight[tap].mT, y[served])
    return out


def _conv_weight(y: Array, x: Array, *, kd: int, kh: int, kw: int, **sliding: _Shape) -> Array:
    def by_channel(samples: Array) -> Array:
        return samples.swapaxes(-4, -5).reshape(*samples.shape[:-5], samples.shape[-4], -1)

    out = np.zeros((*y.shape[:-5], y.shape[-4], x.shape[-4], kd, kh, kw), x.dtype)
    for tap, served, read in _taps(x.shape, y.shape, out.shape, **sliding):
        out[tap] = by_channel(y[served]) @ by_channel(x[read]).mT
    return out


def _largest(x: Array, windows: _Shape, window: _Shape, **sliding: _Shape) -> tuple[Array, Array]:
    """The largest tap of each window, and its position."""
    shape = x.shape[:-3] + windows[-3:]
    best = np.full(shape, np.iinfo(x.dtype).min if x.dtype.kind in "iu" else -np.inf, x.dtype)
    found, positions = np.full(shape, -1), np.arange(math.prod(x.shape[-3:])).reshape(x.shape[-3:])
    for _, served, read in _taps(x.shape, shape, window, **sliding):
        better = (x[read] > best[served]) | np.isnan(x[read]) | (found[served] < 0)
        np.copyto(best[served], x[read], where=better)
        np.copyto(found[served], positions[read], where=better)
    return best, found


def _max_pool_backward(grad: Array, x: Array, *, window: _Shape, **sliding: _Shape) -> Array:
    found = _largest(x, grad.shape, window, **sliding)[1]
    out, positions = np.zeros(x.shape, grad.dtype), np.arange(math.prod(x.shape[-3:])).reshape(x.shape[-3:])
    for _, served, read in _taps(x.shape, grad.shape, window, **sliding):
        out[read] += np.where(found[served] == positions[read], grad[served], 0)
    return out


def _avg_pool(x: Array, divisor: Array, *, window: _Shape, **sliding: _Shape) -> Array:
    total = np.zeros(divisor.shape, x.dtype)
    for _, served, read in _taps(x.shape, total.shape, window, **sliding):
        total[served] += x[read]
    return (total - np.fmod(total, divisor)) // divisor if x.dtype.kind == "i" else total / divisor


def _avg_pool_backward(
    grad: Array, divisor: Array, *, window: _Shape, d: int, h: int, w: int, **sliding: _Shape
) -> Array:
    out, shares = np.zeros((*grad.shape[:-3], d, h, w), grad.dtype), grad / divisor
    for _, served, read in _taps(out.shape, grad.shape, window, **sliding):
        out[read] += shares[served]
    return out


FUNCTIONS: Functions = {
    "conv": _conv,
    "fused_conv": _fused_conv,
    "conv_transpose": _conv_transpose,
    "conv_weight": _conv_weight,
    "max_pool": lambda x, *, od, oh, ow, **sliding: _largest(x, (od, oh, ow), **sliding)[0],
    "argmax_pool": lambda x, *, od, oh, ow, **sliding: _largest(x, (od, oh, ow), **sliding)[1],
    "max_pool_backward": _max_pool_backward,
    "avg_pool": _avg_pool,
    "avg_pool_backward": _avg_pool_backward,
}
