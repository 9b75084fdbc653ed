"""The distribution of a function of a random value."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.independent import Independent
from rushlight.distributions.transforms import ComposeTransform, Transform
from rushlight.distributions.utils import _sum_rightmost

__all__ = ["TransformedDistribution"]


class TransformedDistribution(Distribution):
    """The outcomes of a distribution, passed through transforms in turn."""

    arg_constraints: Any = {}
    _per_batch: tuple[str, ...] = ("base_dist",)
    _for_all: tuple[str, ...] = ("transforms",)

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | list[Transform],
        validate_args: bool | None = None,
    ) -> None:
        self.transforms = [transforms] if isinstance(transforms, Transform) else transforms
        if not isinstance(self.transforms, list) or not all(isinstance(each, Transform) for each in self.transforms):
            raise ValueError(f"transforms must be a Transform or a list of Transforms, but got {transforms!r}")
        whole, base = self._whole(), base_distribution
        given, needed, events = base._extended_shape(), whole.domain.event_dim, len(base.event_shape)
        if len(given) < needed:
            raise ValueError(f"base_distribution needs to have shape with size at least {needed}, but got {given}.")
        shape = whole.forward_shape(given)
        if (broadcast := whole.inverse_shape(shape)) != given:
            base = base.expand(broadcast[: len(broadcast) - events])
        self.base_dist = Independent(base, needed - events) if needed > events else base
        batch_dims = len(shape) - whole.codomain.event_dim - max(events - needed, 0)
        super().__init__(shape[:batch_dims], shape[batch_dims:], validate_args)

    def _whole(self) -> Transform:
        return ComposeTransform(self.transforms)

    @property
    def has_rsample(self) -> bool:  # type: ignore[override]
        return self.base_dist.has_rsample

    @constraints.dependent_property(is_discrete=False)
    def support(self) -> Any:
        return (
            constraints._over(self.transforms[-1].codomain, len(self._event_shape))
            if self.transforms
            else self.base_dist.support
        )

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        with torch.no_grad():
            return self._whole()(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._whole()(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        y, event_dim, stretch = self._checked(value), len(self._event_shape), list[Tensor]()
        for transform in reversed(self.transforms):
            x = transform.inv(y)
            event_dim += transform.domain.event_dim - transform.codomain.event_dim
            stretch.append(_sum_rightmost(transform.log_abs_det_jacobian(x, y), event_dim - transform.domain.event_dim))
            y = x
        return _sum_rightmost(self.base_dist.log_prob(y), event_dim - len(self.base_dist.event_shape)) - sum(stretch)

    def _mirrored(self, probs: Tensor) -> Tensor:
        """Probabilities, counted from the other end where the transforms fall."""
        sign: Tensor = self._whole().sign
        return probs * sign + (1 - sign) / 2

    def cdf(self, value: Tensor) -> Tensor:
        return self._mirrored(self.base_dist.cdf(self._whole().inv(value)))

    def icdf(self, value: Tensor) -> Tensor:
        return self._whole()(self.base_dist.icdf(self._mirrored(value)))
