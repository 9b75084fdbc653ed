"""A distribution of a probability that is like the beta, but has simple quantiles."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight._tensor import Operand
from rushlight.distributions import constraints
from rushlight.distributions._closed_form import ClosedForm
from rushlight.distributions._near_zero import log1mexp
from rushlight.distributions.transforms import AffineTransform, PowerTransform, Transform
from rushlight.distributions.uniform import Uniform
from rushlight.distributions.utils import broadcast_all, euler_constant, lazy_property

__all__ = ["Kumaraswamy"]


class Kumaraswamy(ClosedForm):
    """The distributions whose `cdf` is `1 - (1 - x ** concentration1) ** concentration0`."""

    arg_constraints = {"concentration1": constraints.positive, "concentration0": constraints.positive}
    support: Any = constraints.unit_interval
    _per_batch = ("concentration1", "concentration0")
    concentration1: Tensor
    concentration0: Tensor

    def __init__(self, concentration1: Operand, concentration0: Operand, validate_args: bool | None = None) -> None:
        self._keep(validate_args, concentration1=concentration1, concentration0=concentration0)

    @lazy_property
    def base_dist(self) -> Uniform:  # type: ignore[override]
        return Uniform(torch.zeros_like(self.concentration0), 1, False)

    @lazy_property
    def transforms(self) -> list[Transform]:
        return [
            PowerTransform(1 / self.concentration0),
            AffineTransform(1, -1),
            PowerTransform(1 / self.concentration1),
        ]

    def _moment(self, order: int) -> Tensor:
        a, b = 1 + order / self.concentration1, 1 + self.concentration0
        return (a.lgamma() + b.lgamma() - (a + b - 1).lgamma()).exp()

    @property
    def mean(self) -> Tensor:
        return self._moment(1)

    @property
    def mode(self) -> Tensor:
        """NaN unless the density is bounded and has one peak."""
        a, b = self.concentration1, self.concentration0
        return (((a - 1) / (a * b - 1)) ** (1 / a)).where((a >= 1) & (b >= 1), math.nan)

    @property
    def variance(self) -> Tensor:
        return self._moment(2) - self._moment(1).square()

    def _exceeded(self, log_prob: Tensor) -> Tensor:
        """The outcomes that are exceeded with some log-probabilities."""
        return (-(log_prob / self.concentration0).expm1()) ** (1 / self.concentration1)

    def _log_complement(self, value: Tensor) -> Tensor:
        return log1mexp(self.concentration1 * value.log())

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        limits = torch.finfo(self.concentration0.dtype)
        samples = self._exceeded(self.base_dist.rsample(sample_shape).clamp(min=limits.tiny).log())
        return samples.clamp(limits.tiny, 1 - limits.eps / 2)

    def log_prob(self, value: Tensor) -> Tensor:
        a, b, complement = self.concentration1, self.concentration0, self._log_complement(self._checked(value))
        return (a * b).log() + (a - 1).xlogy(value) + (b - 1) * complement.masked_fill((b == 1) & (value == 1), 0)

    def cdf(self, value: Tensor) -> Tensor:
        return -(self.concentration0 * self._log_complement(self._checked(value))).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        _, value = broadcast_all(self.concentration0, value)
        return self._exceeded((-value).log1p())

    def entropy(self) -> Tensor:
        a, b = self.concentration1, self.concentration0
        return 1 - 1 / b + (1 - 1 / a) * ((b + 1).digamma() + euler_constant) - (a * b).log()
