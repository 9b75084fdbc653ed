"""What the distributions on the real line that shift and stretch one shape have in common."""

from __future__ import annotations

from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Distribution


class LocationScale(Distribution):
    """Distributions of `loc + scale * x`."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real
    has_rsample = True
    _per_batch: tuple[str, ...] = ("loc", "scale")
    loc: Tensor
    scale: Tensor
