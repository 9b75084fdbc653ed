"""The distribution of the failures before a success."""

from __future__ import annotations

from collections.abc import Sequence

import rushlight as torch
from rushlight import Tensor
from rushlight._dispatch.transfer import require_all
from rushlight._tensor import Operand
from rushlight.distributions import constraints
from rushlight.distributions._chances import Chances, the_one_given
from rushlight.distributions.utils import broadcast_all

__all__ = ["Geometric"]


class Geometric(Chances):
    """Geometric distributions, from 0, by the probability or log-odds of success."""

    support = constraints.nonnegative_integer

    def __init__(
        self, probs: Operand | None = None, logits: Operand | None = None, validate_args: bool | None = None
    ) -> None:
        self._keep(*broadcast_all(the_one_given(probs, logits)), is_logits=probs is None)
        super().__init__(self._param.shape, validate_args=validate_args)
        if self._validate_args and probs is not None:
            name = type(self).__name__
            require_all(self._param != 0, f"Expected parameter probs of distribution {name} to be positive", ValueError)

    @property
    def mean(self) -> Tensor:
        return (1 - self.probs) / self.probs

    @property
    def mode(self) -> Tensor:
        return torch.zeros_like(self.probs)

    @property
    def variance(self) -> Tensor:
        return self.mean / self.probs

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        probs = self.probs.detach()
        fractions = probs.new_empty(self._extended_shape(sample_shape)).uniform_(torch.finfo(probs.dtype).tiny, 1)
        return (fractions.log() / (-probs).log1p()).floor()

    def log_prob(self, value: Tensor) -> Tensor:
        return torch.special.xlog1py(self._checked(value), -self.probs) + self.probs.log()

    def entropy(self) -> Tensor:
        return -self.probs.log() - torch.special.xlog1py(self.mean, -self.probs)
