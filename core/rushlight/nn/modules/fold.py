"""Layers that turn the windows of an image into columns, and back."""

from __future__ import annotations

from rushlight._define.arguments import Ints
from rushlight._tensor import Tensor
from rushlight.nn import functional as F
from rushlight.nn.modules._settings import settings
from rushlight.nn.modules.module import Module

__all__ = ["Fold", "Unfold"]


@settings
class Fold(Module):
    """Lays columns out as the windows of an image, and sums where they overlap."""

    output_size: Ints
    kernel_size: Ints
    dilation: Ints = 1
    padding: Ints = 0
    stride: Ints = 1

    def forward(self, input: Tensor) -> Tensor:
        return F.fold(input, self.output_size, self.kernel_size, self.dilation, self.padding, self.stride)


@settings
class Unfold(Module):
    """Copies each window of an image to a column."""

    kernel_size: Ints
    dilation: Ints = 1
    padding: Ints = 0
    stride: Ints = 1

    def forward(self, input: Tensor) -> Tensor:
        return F.unfold(input, self.kernel_size, self.dilation, self.padding, self.stride)
