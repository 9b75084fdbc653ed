"""Transforms from unconstrained numbers to the sets that constraints describe."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight import Tensor
from rushlight._tensor import Operand
from rushlight.distributions import constraints, transforms
from rushlight.distributions.transforms import Transform

__all__ = ["ConstraintRegistry", "biject_to", "transform_to"]

_Factory = Callable[[Any], Transform]


class ConstraintRegistry:
    """Called with a constraint, it returns a transform whose results satisfy it."""

    def __init__(self) -> None:
        self._registry: dict[type, _Factory] = {}

    def register(self, constraint: Any, factory: _Factory | None = None) -> Any:
        """Give a class of constraints, or an instance's class, its `factory(constraint)`. Also a decorator."""
        kind = type(constraint) if isinstance(constraint, constraints.Constraint) else constraint
        if not (isinstance(kind, type) and issubclass(kind, constraints.Constraint)):
            raise TypeError(f"Expected constraint to be either a Constraint subclass or instance, but got {constraint}")
        if factory is None:
            return lambda factory: self.register(kind, factory)
        self._registry[kind] = factory
        return factory

    def __call__(self, constraint: constraints.Constraint) -> Transform:
        if type(constraint) not in self._registry:
            raise NotImplementedError(f"Cannot transform {type(constraint).__name__} constraints")
        return self._registry[type(constraint)](constraint)


biject_to = ConstraintRegistry()
"""Its transforms are one to one and have a Jacobian, as sampling in the unconstrained space needs."""

transform_to = ConstraintRegistry()
"""Its transforms may be many to one, where that suits an optimiser better."""


def _beyond(bound: Operand, direction: int) -> Transform:
    return transforms.ComposeTransform([transforms.ExpTransform(), transforms.AffineTransform(bound, direction)])


def _between(interval: Any) -> Transform:
    low, high = interval.lower_bound, interval.upper_bound
    if not isinstance(low, Tensor) and not isinstance(high, Tensor) and (low, high) == (0, 1):
        return transforms.SigmoidTransform()
    return transforms.ComposeTransform([transforms.SigmoidTransform(), transforms.AffineTransform(low, high - low)])


def _register_common(registry: ConstraintRegistry) -> None:
    factories: dict[Any, _Factory] = {
        constraints.real: lambda _: transforms.identity_transform,
        constraints.greater_than: lambda each: _beyond(each.lower_bound, 1),
        constraints.greater_than_eq: lambda each: _beyond(each.lower_bound, 1),
        constraints.less_than: lambda each: _beyond(each.upper_bound, -1),
        constraints.interval: _between,
        constraints.half_open_interval: _between,
        constraints.corr_cholesky: lambda _: transforms.CorrCholeskyTransform(),
        constraints.cat: lambda each: transforms.CatTransform(map(registry, each.cseq), each.dim, each.lengths),
        constraints.stack: lambda each: transforms.StackTransform(map(registry, each.cseq), each.dim),
        constraints.independent: lambda each: transforms.IndependentTransform(
            registry(each.base_constraint), each.reinterpreted_batch_ndims
        ),
    }
    for constraint, factory in factories.items():
        registry.register(constraint, factory)


_register_common(biject_to)
biject_to.register(constraints.simplex, lambda _: transforms.StickBreakingTransform())

_register_common(transform_to)
transform_to.register(constraints.simplex, lambda _: transforms.SoftmaxTransform())
transform_to.register(constraints.lower_cholesky, lambda _: transforms.LowerCholeskyTransform())
transform_to.register(constraints.positive_definite, lambda _: transforms.PositiveDefiniteTransform())
transform_to.register(constraints.positive_semidefinite, lambda _: transforms.PositiveDefiniteTransform())
