"""The distribution of the successes in some trials."""

from __future__ import annotations

from collections.abc import Sequence

import rushlight as torch
from rushlight import Tensor
from rushlight._dispatch.transfer import holds_everywhere
from rushlight._tensor import Operand
from rushlight.distributions import constraints
from rushlight.distributions._chances import Chances, log_chances, the_one_given
from rushlight.distributions.utils import broadcast_all

__all__ = ["Binomial"]


class Binomial(Chances):
    """Binomial distributions by the number of trials, and the probability or log-odds of success in each."""

    arg_constraints = {"total_count": constraints.nonnegative_integer, **Chances.arg_constraints}
    has_enumerate_support = True
    _per_batch = ("total_count", *Chances._per_batch)

    def __init__(
        self,
        total_count: Operand = 1,
        probs: Operand | None = None,
        logits: Operand | None = None,
        validate_args: bool | None = None,
    ) -> None:
        param, count = broadcast_all(the_one_given(probs, logits), total_count)
        self._keep(param if param.is_floating_point() else param * 1.0, is_logits=probs is None)
        self.total_count = count.type_as(self._param)
        super().__init__(self._param.shape, validate_args=validate_args)

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(0, self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def mode(self) -> Tensor:
        return (self.mean + self.probs).floor().minimum(self.total_count)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        return torch.binomial(self.total_count.detach().expand(shape), self.probs.detach().expand(shape))

    def log_prob(self, value: Tensor) -> Tensor:
        failures = self.total_count - self._checked(value)
        ways = (self.total_count + 1).lgamma() - (value + 1).lgamma() - (failures + 1).lgamma()
        return ways + log_chances(self.logits, value, failures)

    def entropy(self) -> Tensor:
        logs = self.log_prob(self.enumerate_support(False))
        return -(logs.exp() * logs).sum(0)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        most = int(self.total_count.max())
        if not holds_everywhere(self.total_count == most):
            raise NotImplementedError("the outcomes can be enumerated only if every total_count is the same")
        return self._enumerated(torch.arange(most + 1, device=self._param.device).type_as(self._param), expand)
