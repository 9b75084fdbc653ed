"""Gamma samples and their gradients. Each takes as many fractions as it needs, so they are drawn in turn, on the host.

The method and its constant are those of G. Marsaglia and W. Tsang, "A simple method for generating gamma variables".
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight._ops.sampling.counts import endless_fractions
from rushlight._runtime.generator import stream_for
from rushlight._runtime.streams import MersenneTwister
from rushlight.autograd.function import Function, once_differentiable

_SQUEEZE = 0.0331
STEP = 1e-5  # of a central difference, relative: about the cube root of float64's precision


class _Draws:
    def __init__(self, fractions: Iterator[float], spare: float | None) -> None:
        self._fractions, self.spare = fractions, spare

    def _normal(self) -> float:
        """As the host's generator makes them: in pairs, from an angle and then a radius."""
        if (sample := self.spare) is not None:
            self.spare = None
            return sample
        angle, radius = math.tau * next(self._fractions), math.sqrt(-2 * math.log1p(-next(self._fractions)))
        self.spare = radius * math.sin(angle)
        return radius * math.cos(angle)

    def gamma(self, shape: float) -> float:
        if not 0 < shape < math.inf:
            return shape if shape >= 0 else math.nan
        if shape < 1:
            return math.pow(1 - next(self._fractions), 1 / shape) * self.gamma(shape + 1)
        d = shape - 1 / 3
        while True:
            x = self._normal()
            if (v := (1 + x / math.sqrt(9 * d)) ** 3) > 0:
                u = 1 - next(self._fractions)
                if u < 1 - _SQUEEZE * x**4 or math.log(u) < x * x / 2 + d * (1 - v + math.log(v)):
                    return d * v


class _StandardGamma(Function):
    @staticmethod
    def forward(ctx: Any, shapes: Tensor, device: torch.device) -> Tensor:
        stream, values = stream_for(device, None), shapes.reshape(-1).tolist()
        with stream.lock:
            with contextlib.closing(endless_fractions(stream, min(8 * len(values), 2**14))) as fractions:
                draws = _Draws(fractions, getattr(stream, "spare", None))
                samples = shapes.new_tensor([draws.gamma(each) for each in values]).view(shapes.shape)
            if isinstance(stream, MersenneTwister):
                stream.spare = draws.spare
        ctx.save_for_backward(shapes, samples.clamp_(min=torch.finfo(torch.float64).tiny))
        return samples

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        # A sample keeps its quantile as the shape moves. Each tail is differenced where it is small, and so precise.
        shapes, samples = ctx.saved_tensors
        step = STEP * shapes.minimum(shapes.sqrt())
        below = (shapes - step).igamma(samples) - (shapes + step).igamma(samples)
        above = (shapes + step).igammac(samples) - (shapes - step).igammac(samples)
        density_times_sample = (shapes * samples.log() - samples - shapes.lgamma()).exp()
        return grad * samples * below.where(samples < shapes, above) / (2 * step * density_times_sample), None


def standard_gamma(shapes: Tensor, device: torch.device) -> Tensor:
    """A sample of rate 1 for each shape, from the stream of a device, but as float64 on the host."""
    if shapes.is_meta:
        return shapes.double()
    samples: Tensor = _StandardGamma.apply(shapes.cpu().double(), device)
    return samples


def held_within(samples: Tensor, like: Tensor, most: float | None = None) -> Tensor:
    """Samples in a parameter's dtype and on its device, kept from rounding to the edge of their support."""
    result = samples.to(like.dtype)
    bounded = result.detach().clamp(torch.finfo(like.dtype).tiny, most)
    return (bounded + (result - result.detach())).to(like.device)
