"""The distribution of the excess over a high threshold."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rushlight import Tensor
from rushlight._tensor import Operand
from rushlight.distributions import constraints
from rushlight.distributions._near_zero import expm1_over, log1mexp, log1p_over
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import broadcast_all

__all__ = ["GeneralizedPareto"]


class GeneralizedPareto(Distribution):
    """Tails that are heavy, exponential or bounded as the concentration is positive, zero or negative."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive, "concentration": constraints.real}
    has_rsample = True
    _per_batch = ("loc", "scale", "concentration")

    def __init__(self, loc: Operand, scale: Operand, concentration: Operand, validate_args: bool | None = None) -> None:
        self.loc, self.scale, self.concentration = broadcast_all(loc, scale, concentration)
        super().__init__(self.loc.shape, validate_args=validate_args)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> constraints.Constraint:
        end = self.loc - self.scale / self.concentration
        return constraints.interval(self.loc, end.where(self.concentration < 0, math.inf))

    @property
    def mean(self) -> Tensor:
        exists = self.concentration < 1
        return (self.loc + self.scale / (1 - self.concentration.where(exists, 0))).where(exists, math.nan)

    @property
    def mode(self) -> Tensor:
        """The least outcome, but the greatest where the density rises."""
        return self.loc - (self.scale / self.concentration.clamp(max=-1)).where(self.concentration < -1, 0)

    @property
    def variance(self) -> Tensor:
        exists = self.concentration < 0.5
        shape = self.concentration.where(exists, 0)
        return ((self.scale / (1 - shape)).square() / (1 - 2 * shape)).where(exists, math.nan)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.icdf(self.loc.new_empty(self._extended_shape(sample_shape)).uniform_())

    def log_survival_function(self, value: Tensor) -> Tensor:
        """The log-probability of a greater outcome."""
        return -log1p_over(self.concentration, (self._checked(value) - self.loc) / self.scale)

    def log_prob(self, value: Tensor) -> Tensor:
        logs, power = self.log_survival_function(value), 1 + self.concentration
        return power * logs.masked_fill((power == 0) & logs.isinf(), 0) - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        return -self.log_survival_function(value).expm1()

    def log_cdf(self, value: Tensor) -> Tensor:
        """The logarithm of `cdf`."""
        return log1mexp(self.log_survival_function(value))

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * expm1_over(self.concentration, -(-value).log1p())

    def entropy(self) -> Tensor:
        return self.scale.log() + self.concentration + 1
