"""The Kullback-Leibler divergence, by a table of formulas to which programs may add."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import TypeVar

from rushlight import Tensor
from rushlight.distributions.distribution import Distribution

__all__ = ["kl_divergence", "register_kl"]

_Formula = TypeVar("_Formula", bound=Callable[..., Tensor])

_KL_REGISTRY: dict[tuple[type, type], Callable[..., Tensor]] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[_Formula], _Formula]:
    """Decorate the formula `f(p, q)` for two classes of distributions and their subclasses."""
    for kind in type_p, type_q:
        if not isinstance(kind, type):
            raise TypeError(f"Expected a class of distributions but got {kind}")

    def register(formula: _Formula) -> _Formula:
        _KL_REGISTRY[type_p, type_q] = formula
        return formula

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The expectation under `p` of `log p - log q`, by the formula for the nearest classes, those of `p` first."""
    for pair in itertools.product(type(p).__mro__, type(q).__mro__):
        if pair in _KL_REGISTRY:
            return _KL_REGISTRY[pair](p, q)
    raise no_formula(p, q)


def no_formula(p: Distribution, q: Distribution) -> NotImplementedError:
    """The error for a pair whose divergence is not known."""
    return NotImplementedError(
        f"No KL(p || q) is implemented for p type {type(p).__name__} and q type {type(q).__name__}"
    )
