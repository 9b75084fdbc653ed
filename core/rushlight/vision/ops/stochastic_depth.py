"""Drops a residual branch at random (Huang et al., 2016)."""

from __future__ import annotations

from rushlight import nn
from rushlight._tensor import Tensor
from rushlight.nn.modules._settings import settings

__all__ = ["StochasticDepth", "stochastic_depth"]


def stochastic_depth(input: Tensor, p: float, mode: str, training: bool = True) -> Tensor:
    """Zero each "row", or the whole "batch", with probability `p`, and scale what stays so that the mean is kept."""
    if not 0 <= p <= 1:
        raise ValueError(f"drop probability has to be between 0 and 1, but got {p}")
    if mode not in ("batch", "row"):
        raise ValueError(f"mode has to be either 'batch' or 'row', but got {mode}")
    if not training or p == 0:
        return input
    kept = input.new_empty(len(input) if mode == "row" else 1, *[1] * (input.ndim - 1)).bernoulli_(1 - p)
    return input * (kept / (1 - p) if p < 1 else kept)


@settings
class StochasticDepth(nn.Module):
    """`stochastic_depth`, while training."""

    p: float
    mode: str

    def forward(self, input: Tensor) -> Tensor:
        return stochastic_depth(input, self.p, self.mode, self.training)
