"""The concrete distribution, of Maddison, Mnih and Teh (2017)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight._tensor import Operand
from rushlight.distributions import constraints
from rushlight.distributions._over_categories import OverCategories
from rushlight.distributions._relaxed import Relaxed
from rushlight.distributions.categorical import Categorical
from rushlight.distributions.transforms import ExpTransform
from rushlight.distributions.utils import clamp_probs

__all__ = ["ExpRelaxedCategorical", "RelaxedOneHotCategorical"]


class ExpRelaxedCategorical(OverCategories):
    """The logarithms of `RelaxedOneHotCategorical`'s samples."""

    support = constraints.real_vector
    has_rsample = True
    _for_all = ("temperature",)

    def __init__(
        self,
        temperature: Operand,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self.temperature = temperature
        self._categorical = Categorical(probs, logits, validate_args)
        super().__init__(self._categorical.batch_shape, self.param_shape[-1:], validate_args)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        fractions = clamp_probs(self.logits.new_empty(self._extended_shape(sample_shape)).uniform_())
        return ((self.logits - (-fractions.log()).log()) / self.temperature).log_softmax(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        temperature = torch.as_tensor(self.temperature, self.logits.dtype, self.logits.device)
        count, scores = self._event_shape[0], (self.logits - temperature * self._checked(value)).log_softmax(-1)
        return scores.sum(-1) + (count - 1) * temperature.log() + math.lgamma(count)


class RelaxedOneHotCategorical(Relaxed):
    """Differentiable samples on the simplex, which near `OneHotCategorical`'s as the temperature nears 0."""

    arg_constraints = Categorical.arg_constraints
    support: Any = constraints.simplex

    def __init__(
        self,
        temperature: Operand,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(
            ExpRelaxedCategorical(temperature, probs, logits, validate_args), ExpTransform(), validate_args
        )
