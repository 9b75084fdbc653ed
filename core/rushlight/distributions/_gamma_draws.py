"""Gamma samples and their gradients."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight._ops.sampling.counts import drawn_in_turn
from rushlight._runtime.generator import stream_for
from rushlight.autograd.function import Function, once_differentiable

_BLOCK = 2**15
STEP = 1e-5  # of a central difference, relative: about the cube root of float64's precision


def in_blocks(formula: Callable[..., Tensor], *operands: Tensor) -> Tensor:
    """A long elementwise formula of operands of one shape, whose temporaries then stay in the cache."""
    if operands[0].numel() <= _BLOCK or operands[0].is_meta:
        return formula(*operands)
    blocks = zip(*(each.reshape(-1).split(_BLOCK) for each in operands), strict=True)
    return torch.cat([formula(*block) for block in blocks]).view(operands[0].shape)


def _slope(shapes: Tensor, samples: Tensor) -> Tensor:
    """A sample keeps its quantile as the shape moves. Each tail is differenced where it is small, and so precise."""
    step, low = STEP * shapes.minimum(shapes.sqrt()), samples < shapes
    change = torch.empty_like(samples)
    for side, tail, sign in (low, torch.igamma, -1), (~low, torch.igammac, 1):
        centre, shift, x = shapes[side], sign * step[side], samples[side]
        change[side] = tail(centre + shift, x) - tail(centre - shift, x)
    density_times_sample = (shapes * samples.log() - samples - shapes.lgamma()).exp()
    return samples * change / (2 * step * density_times_sample)


class _StandardGamma(Function):
    @staticmethod
    def forward(ctx: Any, shapes: Tensor, device: torch.device) -> Tensor:
        samples = drawn_in_turn("standard_gamma", stream_for(device, None), shapes).view(shapes.shape)
        ctx.save_for_backward(shapes, samples.clamp_(min=torch.finfo(torch.float64).tiny))
        return samples

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        return grad * in_blocks(_slope, *ctx.saved_tensors), None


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
