"""Dirichlet samples and their gradients.

The gradient is that of M. Jankowiak and F. Obermeyer, "Pathwise derivatives beyond the reparameterization trick": an
element keeps its quantile in its beta marginal as its concentration moves, and the others give way in proportion.
"""

from __future__ import annotations

from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight._dispatch.transfer import extremes
from rushlight.autograd.function import Function, once_differentiable
from rushlight.distributions._gamma_draws import STEP, held_within, in_blocks, standard_gamma


def _fraction(x: Tensor, a: Tensor, b: Tensor, depth: int) -> Tensor:
    """The continued fraction in the incomplete beta function (DLMF 8.17.22), for `x` up to about the mean."""
    tail, total = torch.ones_like(x), a + b
    for m in range(depth, 0, -1):
        middle = a + 2 * m
        tail = 1 - (a + m) * (total + m) * x / (middle * (middle + 1) * tail)
        tail = 1 + m * (b - m) * x / (middle * (middle - 1) * tail)
    return 1 / (1 - total * x / ((a + 1) * tail))


def relative_slope(x: Tensor, rest: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """The derivative in `a` of the quantile `x` of `Beta(a, b)`, over `rest`, which is `1 - x`."""
    low, step = x < (a + 1) / (a + b + 2), STEP * a.minimum(a.sqrt())
    near = torch.stack([a - step, a + step])
    smaller = a.minimum(b).nan_to_num(0, 0).clamp(min=0)
    depth = 8 + int(4 * extremes(smaller)[1] ** (1 / 3))  # which converges to 9 digits
    # Above the mean, the fraction is that of the mirrored distribution.
    before, after = _fraction(x.where(low, rest), near.where(low, b), b.where(low, near), depth)
    log_slope = x.log() - (a + low).digamma() + (a + b).digamma()  # of the fraction's factor
    return x * ((before + after) / 2 * log_slope + (after - before) / (2 * step)) / (-a).where(low, b)


def _others(values: Tensor) -> Tensor:
    """For each element the sum of the others, to which a subtraction would leave no digits beside a large one."""
    greatest = torch.arange(values.shape[-1], device=values.device) == values.argmax(-1, keepdim=True)
    return values.masked_fill(greatest, 0).sum(-1, keepdim=True).where(greatest, values.sum(-1, keepdim=True) - values)


class _Dirichlet(Function):
    @staticmethod
    def forward(ctx: Any, concentration: Tensor, device: torch.device) -> Tensor:
        parts = standard_gamma(concentration, device)
        samples = (parts / parts.sum(-1, keepdim=True)).clamp_(min=torch.finfo(torch.float64).tiny)
        ctx.save_for_backward(concentration, samples)
        return samples

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        concentration, x = ctx.saved_tensors
        if x.shape[-1] == 1:
            return torch.zeros_like(grad), None
        rest = _others(x)
        grad = grad - grad.gather(-1, x.argmax(-1, keepdim=True))  # the elements' changes sum to 0
        slope = in_blocks(relative_slope, x, rest, concentration, _others(concentration))
        return slope * (grad - (grad * x).sum(-1, keepdim=True)), None


def dirichlet(concentration: Tensor) -> Tensor:
    """A sample for each vector of concentrations."""
    samples = _Dirichlet.apply(concentration.cpu().double(), concentration.device)
    return held_within(samples, concentration, 1 - torch.finfo(concentration.dtype).eps / 2)
