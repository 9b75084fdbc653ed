"""Gamma samples and their gradients."""

from __future__ import annotations

from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight._ops.sampling.counts import drawn_in_turn
from rushlight._runtime.generator import stream_for
from rushlight.autograd.function import Function, once_differentiable

STEP = 1e-5  # of a central difference, relative: about the cube root of float64's precision


class _StandardGamma(Function):
    @staticmethod
    def forward(ctx: Any, shapes: Tensor, device: torch.device) -> Tensor:
        samples = drawn_in_turn("standard_gamma", stream_for(device, None), shapes).view(shapes.shape)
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
