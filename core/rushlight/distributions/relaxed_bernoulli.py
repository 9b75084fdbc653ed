"""The binary concrete distribution, of Maddison, Mnih and Teh (2017)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight._tensor import Operand
from rushlight.distributions import constraints
from rushlight.distributions._chances import Chances, the_one_given
from rushlight.distributions._relaxed import Relaxed
from rushlight.distributions.transforms import SigmoidTransform
from rushlight.distributions.transforms._elementwise import _log_sigmoid_slope
from rushlight.distributions.utils import broadcast_all, clamp_probs

__all__ = ["LogitRelaxedBernoulli", "RelaxedBernoulli"]


class LogitRelaxedBernoulli(Chances):
    """The logits of `RelaxedBernoulli`'s samples, which are logistic."""

    support = constraints.real
    _for_all = ("temperature",)

    def __init__(
        self,
        temperature: Operand,
        probs: Operand | None = None,
        logits: Operand | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self.temperature = temperature
        self._keep(*broadcast_all(the_one_given(probs, logits)), is_logits=probs is None)
        super().__init__(self._param.shape, validate_args=validate_args)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = clamp_probs(self._param.new_empty(self._extended_shape(sample_shape)).uniform_()).logit()
        return (self.logits + noise) / self.temperature

    def log_prob(self, value: Tensor) -> Tensor:
        temperature = torch.as_tensor(self.temperature, self.logits.dtype, self.logits.device)
        return temperature.log() + _log_sigmoid_slope(self.logits - temperature * self._checked(value))


class RelaxedBernoulli(Relaxed):
    """Differentiable samples between 0 and 1, which near `Bernoulli`'s as the temperature nears 0."""

    arg_constraints = Chances.arg_constraints
    support: Any = constraints.unit_interval

    def __init__(
        self,
        temperature: Operand,
        probs: Operand | None = None,
        logits: Operand | None = None,
        validate_args: bool | None = None,
    ) -> None:
        base = LogitRelaxedBernoulli(temperature, probs, logits, validate_args)
        super().__init__(base, SigmoidTransform(), validate_args)
