"""The distribution of the magnitude of a normal value."""

from __future__ import annotations

import math

from rushlight import Tensor
from rushlight._tensor import Operand
from rushlight.distributions._folded import Folded
from rushlight.distributions.normal import Normal
from rushlight.distributions.transforms import AbsTransform

__all__ = ["HalfNormal"]


class HalfNormal(Folded):
    """The magnitude of `Normal(0, scale)`."""

    def __init__(self, scale: Operand, validate_args: bool | None = None) -> None:
        super().__init__(Normal(0, scale, False), AbsTransform(), validate_args)

    @property
    def mean(self) -> Tensor:
        return math.sqrt(2 / math.pi) * self.scale

    @property
    def variance(self) -> Tensor:
        return (1 - 2 / math.pi) * self.scale.square()
