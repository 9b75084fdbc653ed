"""The layer that mixes the groups of a grouped convolution."""

from __future__ import annotations

from rushlight._tensor import Tensor
from rushlight.nn import functional as F
from rushlight.nn.modules._settings import settings
from rushlight.nn.modules.module import Module

__all__ = ["ChannelShuffle"]


@settings
class ChannelShuffle(Module):
    """Interleaves groups of channels."""

    groups: int

    def forward(self, input: Tensor) -> Tensor:
        return F.channel_shuffle(input, self.groups)
