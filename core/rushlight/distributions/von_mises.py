"""The normal distribution's counterpart on the circle."""

from __future__ import annotations

import math
from collections.abc import Sequence

import rushlight as torch
from rushlight import Tensor
from rushlight._dispatch.transfer import holds_everywhere
from rushlight._tensor import Operand
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import broadcast_all

__all__ = ["VonMises"]


class VonMises(Distribution):
    """Angles about a mean direction. Any angle has a density, and samples lie between -π and π."""

    arg_constraints = {"loc": constraints.real, "concentration": constraints.positive}
    support = constraints.real
    _per_batch = ("loc", "concentration")

    def __init__(self, loc: Operand, concentration: Operand, validate_args: bool | None = None) -> None:
        self.loc, self.concentration = broadcast_all(loc, concentration)
        super().__init__(self.loc.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        """The mean direction."""
        return self.loc

    mode = mean

    @property
    def variance(self) -> Tensor:
        """The circular variance: one minus the mean cosine of the deviation."""
        return 1 - torch.special.i1e(self.concentration) / torch.special.i0e(self.concentration)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        deviations = _deviations(self.concentration.detach().double().expand(self._extended_shape(sample_shape)))
        return ((self.loc.detach() + deviations + math.pi) % math.tau - math.pi).to(self.loc.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        half_chord = ((self._checked(value) - self.loc) / 2).sin()
        return -2 * self.concentration * half_chord.square() - (math.tau * torch.special.i0e(self.concentration)).log()


def _deviations(concentration: Tensor) -> Tensor:
    """By rejection from a wrapped Cauchy, as in D. Best and N. Fisher, "Efficient simulation of the von Mises…"."""
    spread = 0.5 / concentration.clamp(min=1e-150)
    r = spread + (1 + spread.square()).sqrt()
    angles, pending = torch.zeros_like(r), torch.ones_like(r, dtype=torch.bool)
    while not holds_everywhere(~pending):
        turn, height, side = r.new_empty(3, *r.shape).uniform_()
        z = (math.pi * turn).cos()
        cosine = (1 + r * z) / (r + z)
        c = (r - cosine) / (2 * spread)
        rejected = (c / height).log() + 1 < c  # which a NaN never is, so the loop ends
        angles = angles.where(rejected, (side - 0.5).sign() * cosine.clamp(-1, 1).acos())
        pending &= rejected
    return angles
