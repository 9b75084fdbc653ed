"""The distribution of the greatest of many values."""

from __future__ import annotations

import math
from collections.abc import Sequence

import rushlight as torch
from rushlight import Tensor
from rushlight._tensor import Operand
from rushlight.distributions._closed_form import ClosedForm
from rushlight.distributions._location_scale import LocationScale
from rushlight.distributions.transforms import AffineTransform, ExpTransform, Transform
from rushlight.distributions.uniform import Uniform
from rushlight.distributions.utils import broadcast_all, euler_constant, lazy_property

__all__ = ["Gumbel"]


class Gumbel(LocationScale, ClosedForm):
    """Gumbel distributions by their mode and scale."""

    def __init__(self, loc: Operand, scale: Operand, validate_args: bool | None = None) -> None:
        self._keep(validate_args, loc=loc, scale=scale)

    @lazy_property
    def base_dist(self) -> Uniform:  # type: ignore[override]
        limits = torch.finfo(self.loc.dtype)
        return Uniform(torch.full_like(self.loc, limits.tiny), 1 - limits.eps, False)

    @lazy_property
    def transforms(self) -> list[Transform]:
        return [ExpTransform().inv, AffineTransform(0, -1), ExpTransform().inv, AffineTransform(self.loc, -self.scale)]

    @property
    def mean(self) -> Tensor:
        return self.loc + euler_constant * self.scale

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
        loc, value = broadcast_all(self.loc, value)
        return loc - self.scale * (-value.log()).log()

    def entropy(self) -> Tensor:
        return self.scale.log() + (1 + euler_constant)
