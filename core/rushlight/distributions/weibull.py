"""The distribution of a lifetime whose hazard is a power of its age."""

from __future__ import annotations

from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight._tensor import Operand
from rushlight.distributions import constraints
from rushlight.distributions._closed_form import ClosedForm
from rushlight.distributions.exponential import Exponential
from rushlight.distributions.transforms import AffineTransform, PowerTransform, Transform
from rushlight.distributions.utils import euler_constant, lazy_property

__all__ = ["Weibull"]


class Weibull(ClosedForm):
    """Weibull distributions by scale and shape."""

    arg_constraints = {"scale": constraints.positive, "concentration": constraints.positive}
    support: Any = constraints.positive
    _per_batch = ("scale", "concentration")
    scale: Tensor
    concentration: Tensor

    def __init__(self, scale: Operand, concentration: Operand, validate_args: bool | None = None) -> None:
        self._keep(validate_args, scale=scale, concentration=concentration)

    @lazy_property
    def base_dist(self) -> Exponential:  # type: ignore[override]
        return Exponential(torch.ones_like(self.scale), self._validate_args)

    @lazy_property
    def transforms(self) -> list[Transform]:
        return [PowerTransform(self.concentration_reciprocal), AffineTransform(0, self.scale)]

    @property
    def concentration_reciprocal(self) -> Tensor:
        """One over the shape."""
        return self.concentration.reciprocal()

    @property
    def mean(self) -> Tensor:
        return self.scale * (1 + self.concentration_reciprocal).lgamma().exp()

    @property
    def mode(self) -> Tensor:
        return self.scale * (1 - self.concentration_reciprocal).clamp(min=0) ** self.concentration_reciprocal

    @property
    def variance(self) -> Tensor:
        first, second = ((1 + order * self.concentration_reciprocal).lgamma() for order in (1, 2))
        return (self.scale * first.exp()).square() * (second - 2 * first).expm1()

    def log_prob(self, value: Tensor) -> Tensor:
        age, shape = self._checked(value) / self.scale, self.concentration
        return (shape / self.scale).log() + (shape - 1).xlogy(age) - age**shape

    def entropy(self) -> Tensor:
        return euler_constant * (1 - self.concentration_reciprocal) + (self.scale / self.concentration).log() + 1
