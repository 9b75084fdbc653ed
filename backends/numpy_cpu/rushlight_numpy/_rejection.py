"""Samplers that take as many fractions as they need, for one element after another.

Poisson and binomial samples of a large mean use the methods and constants of W. Hörmann: "The transformed rejection
method for generating Poisson random variables" and "The generation of binomial random variates" (both 1993). Gamma
samples use those of G. Marsaglia and W. Tsang, "A simple method for generating gamma variables" (2000).
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rushlight_numpy._arrays import Array, Functions

_LARGE_MEAN = 10


class _Draws:
    """Each call gives the next fraction, or raises IndexError."""

    def __init__(self, fractions: list[float], spare: float) -> None:
        self._fractions, self.used, self.spare = fractions, 0, spare

    def __call__(self) -> float:
        self.used += 1
        return self._fractions[self.used - 1]

    def normal(self) -> float:
        """They are made in pairs, from an angle and then a radius."""
        sample, self.spare = self.spare, math.nan
        if not math.isnan(sample):
            return sample
        angle, radius = math.tau * self(), math.sqrt(-2 * math.log1p(-self()))
        self.spare = radius * math.sin(angle)
        return radius * math.cos(angle)


def _in_turn(sample: Callable[..., float], fractions: Array, *parameters: Array, spare: Any = math.nan) -> Any:
    batch = fractions.shape[:-1]
    out, used, left = np.full(parameters[0].shape, np.nan), np.empty(batch, np.int64), np.full(batch, np.nan)
    for row in np.ndindex(batch):
        draw = _Draws(fractions[row].tolist(), float(np.broadcast_to(spare, batch)[row]))
        with contextlib.suppress(IndexError):
            for at, each in enumerate(zip(*(column[row].tolist() for column in parameters), strict=True)):
                out[row][at] = sample(draw, *each)
            left[row] = draw.spare
        used[row] = draw.used
    return out, used, left


def _log(x: float) -> float:
    return math.log(x) if x else -math.inf


def _poisson(draw: _Draws, rate: float) -> float:
    if not 0 < rate < math.inf:
        return rate if rate >= 0 else math.nan
    if rate < _LARGE_MEAN:
        arrivals, product, limit = 0, draw(), math.exp(-rate)
        while product > limit:
            arrivals, product = arrivals + 1, product * draw()
        return arrivals
    b = 0.931 + 2.53 * math.sqrt(rate)
    a, scale, squeeze = -0.059 + 0.02483 * b, 1.1239 + 1.1328 / (b - 3.4), 0.9277 - 3.6224 / (b - 2)
    while True:
        k, margin, v = _proposal(draw, a, b, rate + 0.43)
        if margin >= 0.07 and v <= squeeze:
            return k
        plausible = k >= 0 and (margin >= 0.013 or v <= margin)
        if plausible and _log(v * scale / (a / (margin * margin) + b)) <= k * math.log(rate) - rate - math.lgamma(
            k + 1
        ):
            return k


def _binomial(draw: _Draws, count: float, p: float) -> float:
    if count <= 0 or p <= 0:
        return 0
    if not count * p < math.inf:
        return count * p
    if p > 0.5:
        return count - _binomial(draw, count, 1 - p)
    if count * p < _LARGE_MEAN:
        successes, trials, log_failure = -1, 0.0, math.log1p(-p)
        while trials <= count:
            successes, trials = successes + 1, trials + _waiting(draw, log_failure)
        return successes
    deviation, mode = math.sqrt(count * p * (1 - p)), (count + 1) * p // 1
    b = 1.15 + 2.53 * deviation
    a, scale, squeeze = -0.0873 + 0.0248 * b + 0.01 * p, (2.83 + 5.1 / b) * deviation, 0.92 - 4.2 / b

    def log_weight(k: float) -> float:
        return (k - mode) * math.log(p / (1 - p)) - math.lgamma(k + 1) - math.lgamma(count - k + 1)

    while True:
        k, margin, v = _proposal(draw, a, b, count * p + 0.5)
        if 0 <= k <= count and (
            (margin >= 0.07 and v <= squeeze)
            or _log(v * scale / (a / (margin * margin) + b)) <= log_weight(k) - log_weight(mode)
        ):
            return k


def _waiting(draw: _Draws, log_failure: float) -> float:
    """The number of trials up to and including the next success."""
    wait = _log(draw()) / log_failure
    return math.ceil(wait) if wait < math.inf else wait


def _proposal(draw: _Draws, a: float, b: float, centre: float) -> tuple[float, float, float]:
    """A candidate from under the hat function, how far its fraction was from 0 and 1, and a fraction to judge it."""
    u, v = draw() - 0.5, draw()
    margin = 0.5 - abs(u)
    return ((2 * a / margin + b) * u + centre) // 1 if margin else -1, margin, v


def _gamma(draw: _Draws, shape: float) -> float:
    if not 0 < shape < math.inf:
        return shape if shape >= 0 else math.nan
    if shape < 1:
        return math.pow(1 - draw(), 1 / shape) * _gamma(draw, shape + 1)
    d = shape - 1 / 3
    while True:
        x = draw.normal()
        y, square = 1 + x / math.sqrt(9 * d), x * x
        if (v := y * y * y) > 0:
            u = 1 - draw()
            if u < 1 - 0.0331 * square * square or math.log(u) < square / 2 + d * (1 - v + math.log(v)):
                return d * v


FUNCTIONS: Functions = {
    "poisson": lambda fractions, rate: _in_turn(_poisson, fractions, rate)[:2],
    "binomial": lambda fractions, count, p: _in_turn(_binomial, fractions, count, p)[:2],
    "standard_gamma": lambda fractions, shape, spare: _in_turn(_gamma, fractions, shape, spare=spare),
}
