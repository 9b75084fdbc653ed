"""Variance, selection, the relatives of softmax and the rarer scans, as functions on arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from rushlight_numpy._arrays import Array, Functions


def _variance(x: Array) -> Any:
    # The shift keeps the mean's rounding out of the result, and NumPy sums pairwise only along contiguous memory.
    return np.subtract(x, x[..., :1], order="C").var(-1)


def _total(x: Array) -> Any:
    return np.ascontiguousarray(x).sum(-1, keepdims=True)


def _logsumexp(x: Array) -> Any:
    peak = x.real.max(-1, keepdims=True)
    shift = np.where(np.isinf(peak), 0, peak)
    return (np.log(_total(np.exp(x - shift))) + shift)[..., 0]


def _logaddexp(a: Array, b: Array) -> Array:
    if a.dtype.kind != "c":
        return np.asarray(np.logaddexp(a, b))
    low, high = np.where(a.real < b.real, a, b), np.where(a.real < b.real, b, a)
    return np.where(low.real == -np.inf, high, high + np.log1p(np.exp(low - high)))


def _logcumsumexp(x: Array) -> Array:
    # Each step doubles the length of the windows that have been summed, so the error grows only as log n.
    totals, reach = x.copy(), 1
    while reach < x.shape[-1]:
        totals[..., reach:] = _logaddexp(totals[..., :-reach], totals[..., reach:])
        reach *= 2
    return totals


def _running_extreme(x: Array, *, largest: bool) -> tuple[Array, Array]:
    leads = (x == (np.maximum if largest else np.minimum).accumulate(x, -1)) | (x != x)
    positions = np.maximum.accumulate(np.where(leads, np.arange(x.shape[-1]), 0), -1)
    return np.take_along_axis(x, positions, -1), positions


def _discounted_sums(x: Array, factors: Array) -> Array:
    sums, factors, reach = x.copy(), factors.copy(), 1
    while reach < x.shape[-1]:
        sums[..., :-reach] += factors[..., :-reach] * sums[..., reach:]
        factors[..., :-reach] *= factors[..., reach:]
        reach *= 2
    return sums


def _distances(x: Array, others: Array, *, order: int) -> Any:
    return np.stack([np.linalg.norm(x - other, order or np.inf, -1) for other in np.moveaxis(others, -2, 0)], -1)


def _distances_backward(x: Array, weights: Array, others: Array, *, order: int) -> Any:
    gaps = (x - others[..., j, :] for j in range(others.shape[-2]))
    slopes = gaps if order == 2 else ((gap > 0) * 1.0 - (gap < 0) for gap in gaps)
    return sum(weights[..., j, None] * slope for j, slope in enumerate(slopes))


FUNCTIONS: Functions = {
    "variance": _variance,
    "sum_squares": lambda x: _total(x * x)[..., 0],
    "logsumexp": _logsumexp,
    "softmax_backward": lambda grad, y: (grad - _total(grad * y)) * y,
    "log_softmax_backward": lambda grad, y: grad - np.exp(y) * _total(grad),
    "argselect": lambda x, *, rank: np.argsort(x, stable=True)[..., rank],
    "cummax": lambda x: np.maximum.accumulate(x, -1),
    "cummin": lambda x: np.minimum.accumulate(x, -1),
    "running_extreme": _running_extreme,
    "discounted_sums": _discounted_sums,
    "distances": _distances,
    "distances_backward": _distances_backward,
    "logcumsumexp": _logcumsumexp,
}
