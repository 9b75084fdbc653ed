"""The concrete distribution, of Maddison, Mnih and Teh (2017)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import rushlight as torch
from rushlight import Size, Tensor
from rushlight._tensor import Operand
from rushlight.distributions import constraints
from rushlight.distributions._over_categories import OverCategories
from rushlight.distributions.utils import clamp_probs

__all__ = ["RelaxedOneHotCategorical"]


class RelaxedOneHotCategorical(OverCategories):
    """Differentiable samples on the simplex, which near `OneHotCategorical`'s as the temperature nears 0."""

    support = constraints.simplex
    has_rsample = True

    def __init__(
        self,
        temperature: Operand,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self.temperature = temperature
        super().__init__(probs, logits, validate_args)

    def _expanded_member(self, member: Any, shape: Size) -> Any:
        return member if member is self.temperature else super()._expanded_member(member, shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        fractions = clamp_probs(self.logits.new_empty(self._extended_shape(sample_shape)).uniform_())
        return ((self.logits - (-fractions.log()).log()) / self.temperature).softmax(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        logs, count = self._checked(value).log(), self._event_shape[0]
        temperature = torch.as_tensor(self.temperature, logs.dtype, logs.device)
        terms = (self.logits - temperature * logs).log_softmax(-1) - logs
        return terms.sum(-1) + (count - 1) * temperature.log() + math.lgamma(count)
