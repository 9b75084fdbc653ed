"""Variance and the rarer scans, as functions on arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from rushlight_numpy._arrays import Array, Functions


def _variance(x: Array) -> Any:
    # The shift keeps the mean's rounding out of the result, and NumPy sums pairwise only along contiguous memory.
    return np.subtract(x, x[..., :1], order="C").var(-1)


def _logcumsumexp(x: Array) -> Array:
    if x.dtype.kind != "c":
        return np.logaddexp.accumulate(x, -1)
    # NumPy has no complex logaddexp. Each step doubles the length of the windows that have been summed.
    totals, reach = x.copy(), 1
    while reach < x.shape[-1]:
        a, b = totals[..., :-reach], totals[..., reach:]
        low, high = np.where(a.real < b.real, a, b), np.where(a.real < b.real, b, a)
        totals[..., reach:] = np.where(low.real == -np.inf, high, high + np.log1p(np.exp(low - high)))
        reach *= 2
    return totals


FUNCTIONS: Functions = {
    "variance": _variance,
    "cummax": lambda x: np.maximum.accumulate(x, -1),
    "cummin": lambda x: np.minimum.accumulate(x, -1),
    "logcumsumexp": _logcumsumexp,
}
