"""The distribution of the greatest of many values."""

from __future__ import annotations

import math
from collections.abc import Sequence

import rushlight as torch
from rushlight import Tensor
from rushlight.distributions._location_scale import LocationScale

__all__ = ["Gumbel"]


_EULER = 0.5772156649015329  # Euler and Mascheroni's constant


class Gumbel(LocationScale):
    """Gumbel distributions by their mode and scale."""

    @property
    def mean(self) -> Tensor:
        return self.loc + _EULER * self.scale

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return (math.pi * self.scale).square() / 6

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        limits = torch.finfo(self.loc.dtype)
        fractions = self.loc.new_empty(self._extended_shape(sample_shape)).uniform_()
        return self.icdf(limits.tiny + fractions * (1 - limits.eps))

    def log_prob(self, value: Tensor) -> Tensor:
        shortfall = (self.loc - self._checked(value)) / self.scale
        return shortfall - shortfall.exp() - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        return (-((self.loc - self._checked(value)) / self.scale).exp()).exp()

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc - self.scale * (-value.log()).log()

    def entropy(self) -> Tensor:
        return self.scale.log() + (1 + _EULER)
