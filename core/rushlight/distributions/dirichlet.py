"""The distribution of a vector of probabilities."""

from __future__ import annotations

from collections.abc import Sequence

import rushlight as torch
from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._gamma_draws import held_within, standard_gamma
from rushlight.distributions.distribution import Distribution
from rushlight.nn.functional import one_hot

__all__ = ["Dirichlet"]


class Dirichlet(Distribution):
    """Dirichlet distributions by their concentrations, along the last dimension.

    A sample is gamma samples over their sum, and has that gradient. PyTorch's has the same mean, but other values.
    """

    arg_constraints = {"concentration": constraints.independent(constraints.positive, 1)}
    support = constraints.simplex
    has_rsample = True

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        if not concentration.ndim:
            raise ValueError("`concentration` parameter must be at least one-dimensional.")
        self.concentration = concentration
        super().__init__(concentration.shape[:-1], concentration.shape[-1:], validate_args)

    def _total(self) -> Tensor:
        return self.concentration.sum(-1, keepdim=True)

    def _log_normaliser(self) -> Tensor:
        return self.concentration.lgamma().sum(-1) - self.concentration.sum(-1).lgamma()

    def _expected_log(self) -> Tensor:
        return self.concentration.digamma() - self._total().digamma()

    @property
    def mean(self) -> Tensor:
        return self.concentration / self._total()

    @property
    def mode(self) -> Tensor:
        excess = (self.concentration - 1).clamp(min=0)
        peak = excess / excess.sum(-1, keepdim=True)
        corner = one_hot(peak.argmax(-1), self._event_shape[0]).type_as(peak)
        return corner.where((self.concentration < 1).all(-1, keepdim=True), peak)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.mean) / (self._total() + 1)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        parts = standard_gamma(self.concentration.expand(self._extended_shape(sample_shape)))
        below_one = 1 - torch.finfo(self.concentration.dtype).eps / 2
        return held_within(parts.log().softmax(-1), self.concentration, below_one)  # a quotient's gradient overflows

    def log_prob(self, value: Tensor) -> Tensor:
        return (self.concentration - 1).xlogy(self._checked(value)).sum(-1) - self._log_normaliser()

    def entropy(self) -> Tensor:
        return self._log_normaliser() - ((self.concentration - 1) * self._expected_log()).sum(-1)
