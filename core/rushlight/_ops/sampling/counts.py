"""Poisson and binomial samples. Each takes as many fractions as it needs, so they are drawn in turn, on the host.

Large means use transformed rejection, with the constants of W. Hörmann: "The transformed rejection method for
generating Poisson random variables" and "The generation of binomial random variates" (both 1993).
"""

from __future__ import annotations

import contextlib
import math
import operator
from collections import abc
from collections.abc import Callable

import numpy as np

from rushlight._base import layout
from rushlight._base.dtypes import FLOATS
from rushlight._define import differentiable, function
from rushlight._define.arguments import require_same_dtype
from rushlight._dispatch.planning import same_device
from rushlight._dispatch.transfer import extremes, from_host, require_all
from rushlight._ops.creation.allocation import placement
from rushlight._ops.sampling.draws import placed, require_dtype, uniforms, zero_gradient
from rushlight._runtime.generator import Generator, stream_for
from rushlight._runtime.streams import Stream
from rushlight._tensor import Tensor
from rushlight.plugin._device import CPU, META

_Draw = Callable[[], float]

_LARGE_MEAN = 10


@function
@differentiable("PoissonBackward0", input=zero_gradient)
def poisson(input: Tensor, generator: Generator | None = None) -> Tensor:
    """A Poisson sample for each rate."""
    require_dtype("poisson", input._spec.dtype, FLOATS)
    require_all(
        input >= 0, lambda: f"invalid Poisson rate, expected rate to be non-negative, but got {extremes(input)[0]}"
    )
    return _sampled(_poisson, generator, input)


@function
@differentiable("BinomialBackward0", count=zero_gradient, prob=zero_gradient)
def binomial(count: Tensor, prob: Tensor, generator: Generator | None = None) -> Tensor:
    """How many of `count` trials succeed, each with probability `prob`. The two broadcast."""
    for name, tensor in ("count", count), ("prob", prob):
        if tensor._spec.dtype not in FLOATS:
            raise ValueError(f"binomial only supports floating-point dtypes for {name}, got: {tensor._spec.dtype}")
    require_same_dtype("binomial", count=count, prob=prob)
    return _sampled(_binomial, generator, count, prob)


def _sampled(sample: Callable[..., float], generator: Generator | None, *parameters: Tensor) -> Tensor:
    shape = layout.broadcast_shapes(each._spec.shape for each in parameters)
    stream = stream_for(same_device(each._spec.device for each in parameters), generator)
    if stream.device is META:
        return parameters[0].new_empty(shape)
    columns = [each.expand(shape).reshape(-1).tolist() for each in parameters]
    with stream.lock, contextlib.closing(endless_fractions(stream, min(16 * len(columns[0]), 2**14))) as fractions:
        samples = [sample(fractions.__next__, *row) for row in zip(*columns, strict=True)]
    return placed(from_host(Tensor, np.array(samples, np.float64), CPU), placement({}, parameters[0]), shape)


def endless_fractions(stream: Stream, batch: int) -> abc.Generator[float]:
    """Endless uniform samples. Once it is closed, the stream has advanced by only those that were taken."""
    while True:
        state, ahead = stream.save(), iter(uniforms(stream, batch).tolist())
        try:
            yield from ahead
        except GeneratorExit:
            stream.load(state)
            stream.take(2 * (batch - operator.length_hint(ahead)))
            raise


def _log(x: float) -> float:
    return math.log(x) if x else -math.inf


def _poisson(draw: _Draw, rate: float) -> float:
    if rate in (0, math.inf):
        return rate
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
        if plausible and _log(v * scale / (a / margin**2 + b)) <= k * math.log(rate) - rate - math.lgamma(k + 1):
            return k


def _binomial(draw: _Draw, count: float, p: float) -> float:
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
            or _log(v * scale / (a / margin**2 + b)) <= log_weight(k) - log_weight(mode)
        ):
            return k


def _waiting(draw: _Draw, log_failure: float) -> float:
    """The number of trials up to and including the next success."""
    wait = _log(draw()) / log_failure
    return math.ceil(wait) if wait < math.inf else wait


def _proposal(draw: _Draw, a: float, b: float, centre: float) -> tuple[float, float, float]:
    """A candidate from under the hat function, how far its fraction was from 0 and 1, and a fraction to judge it."""
    u, v = draw() - 0.5, draw()
    margin = 0.5 - abs(u)
    return ((2 * a / margin + b) * u + centre) // 1 if margin else -1, margin, v
