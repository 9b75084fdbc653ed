"""The two-sided exponential distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

import rushlight as torch
from rushlight import Tensor
from rushlight._tensor import Operand
from rushlight.distributions._location_scale import LocationScale
from rushlight.distributions.utils import broadcast_all

__all__ = ["Laplace"]


class Laplace(LocationScale):
    """Laplace distributions by their centre and the mean distance from it."""

    def __init__(self, loc: Operand, scale: Operand, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc

    mode = mean

    @property
    def variance(self) -> Tensor:
        return 2 * self.scale.square()

    @property
    def stddev(self) -> Tensor:
        return math.sqrt(2) * self.scale

    def _quantile(self, signed: Tensor) -> Tensor:
        """At probabilities that have been stretched to run from -1 to 1."""
        return self.loc - self.scale * signed.sign() * (-signed.abs()).log1p()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = self.loc.new_empty(self._extended_shape(sample_shape))
        return self._quantile(noise.uniform_(torch.finfo(noise.dtype).eps - 1, 1))

    def log_prob(self, value: Tensor) -> Tensor:
        return -(self._checked(value) - self.loc).abs() / self.scale - (2 * self.scale).log()

    def cdf(self, value: Tensor) -> Tensor:
        distance = (self._checked(value) - self.loc) / self.scale
        return (1 - distance.sign() * (-distance.abs()).expm1()) / 2

    def icdf(self, value: Tensor) -> Tensor:
        return self._quantile(2 * value - 1)

    def entropy(self) -> Tensor:
        return 1 + (2 * self.scale).log()
