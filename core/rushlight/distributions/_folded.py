"""The distribution of the magnitude of a value that is symmetric about zero."""

from __future__ import annotations

import math
from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.cauchy import Cauchy
from rushlight.distributions.normal import Normal
from rushlight.distributions.transformed_distribution import TransformedDistribution
from rushlight.distributions.transforms import AbsTransform, Transform
from rushlight.distributions.utils import broadcast_all, lazy_property

__all__ = ["Folded"]


class Folded(TransformedDistribution):
    """A subclass passes the symmetric distribution, which has a `scale`."""

    arg_constraints = {"scale": constraints.positive}
    support: Any = constraints.nonnegative
    has_rsample = True
    base_dist: Cauchy | Normal

    @lazy_property
    def transforms(self) -> list[Transform]:
        """For the pickles of release 0.1, which have none."""
        return [AbsTransform()]

    @property
    def scale(self) -> Tensor:
        """That of the symmetric distribution."""
        return self.base_dist.scale

    @property
    def mode(self) -> Tensor:
        return torch.zeros_like(self.scale)

    def log_prob(self, value: Tensor) -> Tensor:
        _, value = broadcast_all(self.scale, self._checked(value))
        return (self.base_dist.log_prob(value) + math.log(2)).masked_fill(value < 0, -math.inf)

    def cdf(self, value: Tensor) -> Tensor:
        return 2 * self.base_dist.cdf(self._checked(value)) - 1

    def icdf(self, value: Tensor) -> Tensor:
        return self.base_dist.icdf((1 + value) / 2)

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() - math.log(2)
