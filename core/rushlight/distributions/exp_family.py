"""Distributions whose log-density is linear in some statistics of the outcome."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import rushlight as torch
from rushlight import Tensor
from rushlight._tensor import Operand
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import _sum_rightmost

__all__ = ["ExponentialFamily"]


class ExponentialFamily(Distribution):
    """Densities `exp(θ · t(x) - A(θ) + k(x))`. Their entropy and divergence follow from `A`, whose gradient is `E[t]`.

    A subclass gives `θ` as `_natural_params`, `A` as `_log_normalizer` and `E[k]` as `_mean_carrier_measure`.
    """

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        raise NotImplementedError

    if TYPE_CHECKING:  # a subclass names each parameter, and may define the measure as an attribute
        _log_normalizer: Callable[..., Tensor]
        _mean_carrier_measure: Any
    else:

        def _log_normalizer(self, *natural_params):
            raise NotImplementedError

        @property
        def _mean_carrier_measure(self):
            raise NotImplementedError

    def _mean_log_density(self, other: ExponentialFamily) -> Tensor:
        """The expectation of the log-density of another member of the family, without `k`."""
        ours, theirs = self._natural_params, other._natural_params
        tracked = torch.is_grad_enabled() and any(each.requires_grad for each in ours)
        with torch.inference_mode(False), torch.enable_grad():
            inputs = [each.clone().requires_grad_() for each in ours]
            means = torch.autograd.grad(self._log_normalizer(*inputs).sum(), inputs, create_graph=tracked)
        batch_dims = len(self._batch_shape)
        products = (
            _sum_rightmost(each * mean, mean.ndim - batch_dims) for each, mean in zip(theirs, means, strict=True)
        )
        return sum(products, -other._log_normalizer(*theirs))

    def entropy(self) -> Tensor:
        carrier: Operand = self._mean_carrier_measure
        return -self._mean_log_density(self) - carrier
