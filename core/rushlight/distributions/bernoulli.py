"""The distribution of one trial."""

from __future__ import annotations

import math
from collections.abc import Sequence

import rushlight as torch
from rushlight import Tensor
from rushlight._tensor import Operand
from rushlight.distributions import constraints
from rushlight.distributions._chances import Chances, the_one_given
from rushlight.distributions.utils import broadcast_all
from rushlight.nn.functional import logsigmoid

__all__ = ["Bernoulli"]


class Bernoulli(Chances):
    """Outcomes that are 1 with some probability or log-odds, and otherwise 0."""

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}
    support = constraints.boolean
    _is_binary = True

    def __init__(
        self, probs: Operand | None = None, logits: Operand | None = None, validate_args: bool | None = None
    ) -> None:
        (self._param,) = broadcast_all(the_one_given(probs, logits))
        setattr(self, "logits" if probs is None else "probs", self._param)
        super().__init__(self._param.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return (self.probs > 0.5).type_as(self.probs).masked_fill(self.probs == 0.5, math.nan)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.probs.detach().expand(self._extended_shape(sample_shape)).bernoulli()

    def _expected_log_prob(self, ones: Tensor) -> Tensor:
        """For outcomes of which a share are ones."""
        limit = torch.finfo(self.logits.dtype).max  # keeps 0 times an infinite logit from being NaN
        logits = self.logits.clamp(-limit, limit)
        return ones * logsigmoid(logits) + (1 - ones) * logsigmoid(-logits)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._expected_log_prob(self._checked(value))

    def entropy(self) -> Tensor:
        return -self._expected_log_prob(self.probs)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._enumerated(self._param.new_tensor([0, 1]), expand)
