"""Transformed distributions that keep their own parameters, and work from formulas in those."""

from __future__ import annotations

from rushlight._tensor import Operand
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.transformed_distribution import TransformedDistribution
from rushlight.distributions.utils import broadcast_all


class ClosedForm(TransformedDistribution):
    """A subclass defines `base_dist` and `transforms` as lazy properties, for the programs that look at them.

    Its own formulas stay precise in the tails, where a chain of transforms would round to the edge of the support.
    """

    has_rsample = True
    _for_all = ()
    sample = Distribution.sample

    def _keep(self, validate_args: bool | None, **parameters: Operand) -> None:
        values = broadcast_all(*parameters.values())
        for name, value in zip(parameters, values, strict=True):
            setattr(self, name, value)
        Distribution.__init__(self, values[0].shape, validate_args=validate_args)
