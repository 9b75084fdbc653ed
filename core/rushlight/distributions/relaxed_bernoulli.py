"""The binary concrete distribution, of Maddison, Mnih and Teh (2017)."""

from __future__ import annotations

from collections.abc import Sequence

import rushlight as torch
from rushlight import Tensor
from rushlight._tensor import Operand
from rushlight.distributions import constraints
from rushlight.distributions._chances import Chances, the_one_given
from rushlight.distributions.utils import broadcast_all, clamp_probs
from rushlight.nn.functional import logsigmoid

__all__ = ["RelaxedBernoulli"]


class RelaxedBernoulli(Chances):
    """Differentiable samples between 0 and 1, which near `Bernoulli`'s as the temperature nears 0."""

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}
    support = constraints.unit_interval
    has_rsample, has_enumerate_support = True, False
    _is_binary = True

    def __init__(
        self,
        temperature: Operand,
        probs: Operand | None = None,
        logits: Operand | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self.temperature, (self._param,) = temperature, broadcast_all(the_one_given(probs, logits))
        setattr(self, "logits" if probs is None else "probs", self._param)
        super().__init__(self._param.shape, validate_args=validate_args)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = clamp_probs(self._param.new_empty(self._extended_shape(sample_shape)).uniform_()).logit()
        return _inside(((self.logits + noise) / self.temperature).sigmoid())

    def log_prob(self, value: Tensor) -> Tensor:
        odds = _inside(self._checked(value)).logit()
        temperature = torch.as_tensor(self.temperature, odds.dtype, odds.device)
        return temperature.log() + _log_slope(self.logits - temperature * odds) - _log_slope(odds)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


def _inside(fractions: Tensor) -> Tensor:
    limits = torch.finfo(fractions.dtype)
    return fractions.clamp(limits.tiny, 1 - limits.eps)


def _log_slope(x: Tensor) -> Tensor:
    """Of the sigmoid."""
    return logsigmoid(x) + logsigmoid(-x)
