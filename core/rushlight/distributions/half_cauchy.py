"""The distribution of the magnitude of a Cauchy value."""

from __future__ import annotations

import math

import rushlight as torch
from rushlight import Tensor
from rushlight._tensor import Operand
from rushlight.distributions._folded import Folded
from rushlight.distributions.cauchy import Cauchy
from rushlight.distributions.transforms import AbsTransform

__all__ = ["HalfCauchy"]


class HalfCauchy(Folded):
    """The magnitude of `Cauchy(0, scale)`."""

    def __init__(self, scale: Operand, validate_args: bool | None = None) -> None:
        super().__init__(Cauchy(0, scale, False), AbsTransform(), validate_args)

    @property
    def mean(self) -> Tensor:
        return torch.full_like(self.scale, math.inf)

    variance = mean
