"""The distribution on the simplex of a normal vector's broken stick."""

from __future__ import annotations

from typing import Any

from rushlight._tensor import Operand
from rushlight.distributions import constraints
from rushlight.distributions.normal import Normal
from rushlight.distributions.transformed_distribution import TransformedDistribution
from rushlight.distributions.transforms import StickBreakingTransform

__all__ = ["LogisticNormal"]


class LogisticNormal(TransformedDistribution):
    """`StickBreakingTransform` of normal vectors, so an outcome has one element more than the parameters."""

    arg_constraints = Normal.arg_constraints
    support: Any = constraints.simplex
    has_rsample = True

    def __init__(self, loc: Operand, scale: Operand, validate_args: bool | None = None) -> None:
        normal = Normal(loc, scale, validate_args)
        super().__init__(normal if normal.batch_shape else normal.expand([1]), StickBreakingTransform(), validate_args)

    loc = property(lambda self: self.base_dist.base_dist.loc, doc="The mean of the normal vectors.")
    scale = property(lambda self: self.base_dist.base_dist.scale, doc="Their standard deviations.")
