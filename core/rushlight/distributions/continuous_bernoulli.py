"""The exponential distribution on the unit interval, of Loaiza-Ganem and Cunningham (2019)."""

from __future__ import annotations

from collections.abc import Sequence

import rushlight as torch
from rushlight import Tensor
from rushlight._tensor import Operand
from rushlight.distributions import constraints
from rushlight.distributions._chances import Chances, the_one_given
from rushlight.distributions._near_zero import expm1_over, log1p_over, patched
from rushlight.distributions.exp_family import ExponentialFamily
from rushlight.distributions.utils import broadcast_all

__all__ = ["ContinuousBernoulli"]

# The power series of the mean in the logits: each term is a Bernoulli number over a factorial.
_MEAN = [1 / 2, 1 / 12, 0, -1 / 720, 0, 1 / 30240, 0, -1 / 1209600, 0, 1 / 47900160, 0, -691 / 1307674368000]
_VARIANCE = [power * coefficient for power, coefficient in enumerate(_MEAN)][1:]
_REACH = 0.4


def _falling(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Where the density rises so steeply that it might overflow, and the logits with those mirrored."""
    steep = logits > 1
    return steep, (-logits).where(steep, logits)


def _area(logits: Tensor) -> Tensor:
    """The integral of `exp(logits * x)` over the interval."""
    return expm1_over(logits, torch.ones_like(logits))


class ContinuousBernoulli(Chances, ExponentialFamily):
    """Densities on [0, 1] in proportion to `probs ** x * (1 - probs) ** (1 - x)`.

    `lims` is PyTorch's range for an approximation near 0.5. The formulas here are precise there, whatever it is.
    """

    support = constraints.unit_interval
    has_rsample = True
    _mean_carrier_measure = 0

    def __init__(
        self,
        probs: Operand | None = None,
        logits: Operand | None = None,
        lims: tuple[float, float] = (0.499, 0.501),
        validate_args: bool | None = None,
    ) -> None:
        self._keep(*broadcast_all(the_one_given(probs, logits)), is_logits=probs is None)
        super().__init__(self._param.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return patched(self.logits, lambda x: 0.5 + 0.5 / (x / 2).tanh() - 1 / x, _MEAN, _REACH)

    @property
    def variance(self) -> Tensor:
        return patched(self.logits, lambda x: x**-2 - (-x.abs()).exp() / (-x.abs()).expm1().square(), _VARIANCE, _REACH)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.icdf(self.logits.new_empty(self._extended_shape(sample_shape)).uniform_())

    def log_prob(self, value: Tensor) -> Tensor:
        steep, logits = _falling(self.logits)
        _, value = broadcast_all(logits, self._checked(value))
        return logits * (1 - value).where(steep, value) - _area(logits).log()

    def cdf(self, value: Tensor) -> Tensor:
        steep, logits = _falling(self.logits)
        share = expm1_over(logits, self._checked(value).clamp(0, 1)) / _area(logits)
        return share * (logits.where(steep, 0) * (1 - value.clamp(0, 1))).exp()

    def icdf(self, value: Tensor) -> Tensor:
        _, value = broadcast_all(self.logits, value)
        steep, logits = _falling(self.logits)
        distance = log1p_over(logits, (1 - value).where(steep, value) * _area(logits)).clamp(0, 1)
        return (1 - distance).where(steep, distance)

    def entropy(self) -> Tensor:
        return self._log_normalizer(self.logits) - self.logits * self.mean

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (self.logits,)

    def _log_normalizer(self, x: Tensor) -> Tensor:
        steep, logits = _falling(x)
        return x.where(steep, 0) + _area(logits).log()
