"""Layers that merge or split dimensions."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight._tensor import Tensor
from rushlight.nn.modules._settings import settings
from rushlight.nn.modules.module import Module

__all__ = ["Flatten", "Unflatten"]


@settings
class Flatten(Module):
    """Merges a run of dimensions: by default, all but the batch."""

    start_dim: int = 1
    end_dim: int = -1

    def forward(self, input: Tensor) -> Tensor:
        return input.flatten(self.start_dim, self.end_dim)


@settings
class Unflatten(Module):
    """Splits one dimension into several."""

    dim: int
    unflattened_size: Sequence[int]

    def __post_init__(self) -> None:
        sizes = self.unflattened_size
        if not (isinstance(sizes, tuple | list) and all(isinstance(size, int) for size in sizes)):
            raise TypeError(f"unflattened_size must be tuple of ints, but got {sizes!r}")

    def forward(self, input: Tensor) -> Tensor:
        return input.unflatten(self.dim, self.unflattened_size)
