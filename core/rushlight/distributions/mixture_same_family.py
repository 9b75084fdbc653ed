"""The distribution of a sample from one of several distributions, chosen at random."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.categorical import Categorical
from rushlight.distributions.distribution import Distribution

__all__ = ["MixtureSameFamily"]


class MixtureSameFamily(Distribution):
    """A `Categorical` chooses along the last batch dimension of the components."""

    arg_constraints: Any = {}
    _per_batch, _for_all = ("component_distribution",), ("_axis",)

    def __init__(
        self, mixture_distribution: Categorical, component_distribution: Distribution, validate_args: bool | None = None
    ) -> None:
        if not isinstance(mixture_distribution, Categorical) or not isinstance(component_distribution, Distribution):
            raise ValueError("a mixture needs a Categorical, and a Distribution of components")
        weights, components = mixture_distribution.logits.shape, component_distribution.batch_shape
        sizes = zip(weights[::-1], components[::-1], strict=False)
        if weights[-1:] != components[-1:] or any(1 not in pair and pair[0] != pair[1] for pair in sizes):
            raise ValueError(f"the mixture's weights, of {weights}, do not fit its components, of {components}")
        self.mixture_distribution, self.component_distribution = mixture_distribution, component_distribution
        self._axis = -1 - len(component_distribution.event_shape)  # of the components, among their outcomes
        super().__init__(components[:-1], component_distribution.event_shape, validate_args)

    def expand(self, batch_shape: Sequence[int], _instance: Self | None = None) -> Self:
        new = super().expand(batch_shape, _instance)
        new.mixture_distribution = self.mixture_distribution.expand(batch_shape)
        return new

    @constraints.dependent_property
    def support(self) -> Any:
        return constraints.MixtureSameFamilyConstraint(self.component_distribution.support)

    def _averaged(self, values: Tensor) -> Tensor:
        weights = self.mixture_distribution.probs
        return (weights.view(*weights.shape, *[1] * len(self._event_shape)) * values).sum(self._axis)

    @property
    def mean(self) -> Tensor:
        return self._averaged(self.component_distribution.mean)

    @property
    def variance(self) -> Tensor:
        components = self.component_distribution
        return self._averaged(components.variance + (components.mean - self.mean.unsqueeze(self._axis)).square())

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        choices = self.mixture_distribution.expand(self._batch_shape).sample(sample_shape)
        candidates = self.component_distribution.sample(sample_shape)
        indices = choices.reshape(*choices.shape, *[1] * -self._axis)
        return candidates.take_along_dim(indices, self._axis).squeeze(self._axis)

    def log_prob(self, value: Tensor) -> Tensor:
        logs = self.component_distribution.log_prob(self._checked(value).unsqueeze(self._axis))
        return (logs + self.mixture_distribution.logits).logsumexp(-1)

    def cdf(self, value: Tensor) -> Tensor:
        return (self.component_distribution.cdf(value.unsqueeze(self._axis)) * self.mixture_distribution.probs).sum(-1)

    def __repr__(self) -> str:
        return f"MixtureSameFamily(\n  {self.mixture_distribution},\n  {self.component_distribution})"


_OfAnyComponent = constraints.MixtureSameFamilyConstraint  # its name in the pickles of release 0.1
