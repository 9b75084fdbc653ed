"""The divergence between distributions of two families.

It is infinite unless the support of `q` holds that of `p`, and otherwise it is the cross-entropy less the entropy of
`p`. The cross-entropy needs only a few expectations under `p`, so one formula serves each family of `q`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight.distributions.bernoulli import Bernoulli
from rushlight.distributions.beta import Beta
from rushlight.distributions.binomial import Binomial
from rushlight.distributions.continuous_bernoulli import ContinuousBernoulli
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.exponential import Exponential
from rushlight.distributions.gamma import Gamma
from rushlight.distributions.gumbel import Gumbel
from rushlight.distributions.kl import register_kl
from rushlight.distributions.laplace import Laplace
from rushlight.distributions.normal import _LOG_SQRT_TAU, Normal
from rushlight.distributions.pareto import Pareto
from rushlight.distributions.poisson import Poisson
from rushlight.distributions.uniform import Uniform
from rushlight.distributions.utils import euler_constant


def _ends(distribution: Distribution) -> tuple[Any, Any]:
    support = distribution.support
    return getattr(support, "lower_bound", -math.inf), getattr(support, "upper_bound", math.inf)


def _infinite(p: Distribution, q: Distribution) -> Tensor:
    return p.mean.new_full(torch.broadcast_shapes(p.batch_shape, q.batch_shape), math.inf)


def _register(kind: type, *, within: Sequence[type], beyond: Sequence[type] = ()) -> Callable[..., None]:
    """Decorate `E[log q]` for one kind of `q`, and the kinds of `p` that may be within its support, or never are."""

    def register(mean_log_density: Callable[[Any, Any], Tensor]) -> None:
        def divergence(p: Distribution, q: Distribution) -> Tensor:
            (low, high), (least, most) = _ends(p), _ends(q)
            result = -mean_log_density(p, q) - p.entropy()
            outside = torch.as_tensor((low < least) | (high > most), device=result.device)
            return result.masked_fill(outside, math.inf)

        for each in within:
            register_kl(each, kind)(divergence)
        for each in beyond:
            register_kl(each, kind)(_infinite)

    return register


def _uniform_mean_log(low: Tensor, high: Tensor) -> Tensor:
    return (high.xlogy(high) - low.xlogy(low)) / (high - low) - 1


def _mean_log(p: Distribution) -> Tensor:
    """`E[log x]`."""
    match p:
        case Beta():
            return p.concentration1.digamma() - (p.concentration1 + p.concentration0).digamma()
        case Exponential():
            return -euler_constant - p.rate.log()
        case Pareto():
            return p.scale.log() + 1 / p.alpha
        case Uniform():
            return _uniform_mean_log(p.low, p.high)
    raise TypeError(type(p))


def _mean_decay(p: Distribution, loc: Tensor, scale: Tensor) -> Tensor:
    """`E[exp((loc - x) / scale)]`."""
    match p:
        case Exponential():
            return (loc / scale).exp() / (1 + 1 / (p.rate * scale))
        case Gamma():
            return (loc / scale - p.concentration * (1 / (p.rate * scale)).log1p()).exp()
        case Normal():
            return ((loc - p.loc) / scale + (p.scale / scale).square() / 2).exp()
        case Uniform():
            width = (p.high - p.low) / scale
            return ((loc - p.low) / scale).exp() * -(-width).expm1() / width
    raise TypeError(type(p))


_REAL = Gumbel, Laplace, Normal
_UNBOUNDED = Exponential, Gamma, Pareto, *_REAL


@_register(Normal, within=[Beta, ContinuousBernoulli, Exponential, Gamma, Gumbel, Laplace, Pareto, Uniform])
def _normal(p: Distribution, q: Normal) -> Tensor:
    return -(p.variance + (p.mean - q.loc).square()) / (2 * q.scale.square()) - q.scale.log() - _LOG_SQRT_TAU


@_register(Laplace, within=[Normal])
def _laplace(p: Normal, q: Laplace) -> Tensor:
    gap = (p.loc - q.loc) / (math.sqrt(2) * p.scale)
    mean_distance = math.sqrt(2) * p.scale * ((-gap.square()).exp() / math.sqrt(math.pi) + gap * gap.erf())
    return -mean_distance / q.scale - (2 * q.scale).log()


@_register(Gumbel, within=[Exponential, Gamma, Normal, Uniform])
def _gumbel(p: Distribution, q: Gumbel) -> Tensor:
    return (q.loc - p.mean) / q.scale - _mean_decay(p, q.loc, q.scale) - q.scale.log()


@_register(Exponential, within=[Beta, ContinuousBernoulli, Gamma, Pareto, Uniform], beyond=_REAL)
def _exponential(p: Distribution, q: Exponential) -> Tensor:
    return q.rate.log() - q.rate * p.mean


@_register(Gamma, within=[Beta, Exponential, Pareto, Uniform], beyond=_REAL)
def _gamma(p: Distribution, q: Gamma) -> Tensor:
    shape = q.concentration
    return shape * q.rate.log() - shape.lgamma() + (shape - 1) * _mean_log(p) - q.rate * p.mean


@_register(Pareto, within=[Pareto, Uniform], beyond=[Beta, ContinuousBernoulli, Exponential, Gamma, *_REAL])
def _pareto(p: Distribution, q: Pareto) -> Tensor:
    return (q.alpha / q.scale).log() - (q.alpha + 1) * (_mean_log(p) - q.scale.log())


@_register(Uniform, within=[Beta, ContinuousBernoulli], beyond=_UNBOUNDED)
def _uniform(p: Distribution, q: Uniform) -> Tensor:
    return -(q.high - q.low).log()


@_register(Beta, within=[Uniform], beyond=_UNBOUNDED)
def _beta(p: Uniform, q: Beta) -> Tensor:
    a, b = q.concentration1, q.concentration0
    return (a - 1) * _mean_log(p) + (b - 1) * _uniform_mean_log(1 - p.high, 1 - p.low) - q._log_normalizer(a, b)


@_register(ContinuousBernoulli, within=[Beta, ContinuousBernoulli, Uniform], beyond=_UNBOUNDED)
def _continuous_bernoulli(p: Distribution, q: ContinuousBernoulli) -> Tensor:
    return q.logits * p.mean - q._log_normalizer(q.logits)


@register_kl(Bernoulli, Poisson)
def _poisson(p: Bernoulli, q: Poisson) -> Tensor:
    return q.rate - p.probs.xlogy(q.rate) - p.entropy()


register_kl(Poisson, Bernoulli)(_infinite)
register_kl(Poisson, Binomial)(_infinite)
