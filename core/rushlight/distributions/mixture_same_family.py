"""The distribution of a sample from one of several distributions, chosen at random."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight import Size, Tensor
from rushlight.distributions import constraints
from rushlight.distributions.categorical import Categorical
from rushlight.distributions.distribution import Distribution

__all__ = ["MixtureSameFamily"]


class MixtureSameFamily(Distribution):
    """A `Categorical` chooses along the last batch dimension of the components."""

    arg_constraints: Any = {}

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

    def _expanded_member(self, member: Any, shape: Size) -> Any:
        if member is self.mixture_distribution:
            return member.expand(shape)
        return super()._expanded_member(member, shape)

    @constraints.dependent_property
    def support(self) -> Any:
        return _OfAnyComponent(self.component_distribution.support, self._axis)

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


class _OfAnyComponent(constraints.Constraint):
    def __init__(self, base_constraint: constraints.Constraint, axis: int) -> None:
        self.base_constraint, self._axis = base_constraint, axis
        self.is_discrete, self.event_dim = base_constraint.is_discrete, base_constraint.event_dim

    def check(self, value: Tensor) -> Tensor:
        return self.base_constraint.check(value.unsqueeze(self._axis)).any(-1)
