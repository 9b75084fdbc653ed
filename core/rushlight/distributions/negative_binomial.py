"""The distribution of the successes before some number of failures."""

from __future__ import annotations

from collections.abc import Sequence

import rushlight as torch
from rushlight import Tensor
from rushlight._tensor import Operand
from rushlight.distributions import constraints
from rushlight.distributions._chances import Chances, log_chances, the_one_given
from rushlight.distributions.gamma import Gamma
from rushlight.distributions.utils import broadcast_all

__all__ = ["NegativeBinomial"]


class NegativeBinomial(Chances):
    """By the number of failures, which may be a fraction, and the probability or log-odds of success."""

    arg_constraints = {
        "total_count": constraints.nonnegative,
        "probs": constraints.half_open_interval(0.0, 1.0),
        "logits": constraints.real,
    }
    support = constraints.nonnegative_integer
    _per_batch = ("total_count", *Chances._per_batch)

    def __init__(
        self,
        total_count: Operand,
        probs: Operand | None = None,
        logits: Operand | None = None,
        validate_args: bool | None = None,
    ) -> None:
        param, count = broadcast_all(the_one_given(probs, logits), total_count)
        self._keep(param if param.is_floating_point() else param * 1.0, is_logits=probs is None)
        self.total_count = count.type_as(self._param)
        super().__init__(self._param.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.logits.exp()

    @property
    def mode(self) -> Tensor:
        return ((self.total_count - 1) * self.logits.exp()).floor().clamp(min=0)

    @property
    def variance(self) -> Tensor:
        return self.total_count * self.logits.exp() / (-self.logits).sigmoid()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return torch.poisson(Gamma(self.total_count, (-self.logits).exp(), False).sample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        count = self.total_count.masked_fill((self.total_count == 0) & (self._checked(value) == 0), 1)  # one way
        ways = (count + value).lgamma() - count.lgamma() - (value + 1).lgamma()
        return ways + log_chances(self.logits, value, self.total_count)
