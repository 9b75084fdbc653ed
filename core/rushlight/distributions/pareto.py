"""The distribution with a power law above a least value."""

from __future__ import annotations

from rushlight import Tensor
from rushlight._tensor import Operand
from rushlight.distributions import constraints
from rushlight.distributions._closed_form import ClosedForm
from rushlight.distributions.exponential import Exponential
from rushlight.distributions.transforms import AffineTransform, ExpTransform, Transform
from rushlight.distributions.utils import lazy_property

__all__ = ["Pareto"]


class Pareto(ClosedForm):
    """Pareto distributions of type I, by their least value and the exponent of their tail."""

    arg_constraints = {"alpha": constraints.positive, "scale": constraints.positive}
    _per_batch = ("scale", "alpha")
    scale: Tensor
    alpha: Tensor

    def __init__(self, scale: Operand, alpha: Operand, validate_args: bool | None = None) -> None:
        self._keep(validate_args, scale=scale, alpha=alpha)

    @lazy_property
    def base_dist(self) -> Exponential:  # type: ignore[override]
        return Exponential(self.alpha, self._validate_args)

    @lazy_property
    def transforms(self) -> list[Transform]:
        return [ExpTransform(), AffineTransform(0, self.scale)]

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.greater_than_eq(self.scale)

    @property
    def mean(self) -> Tensor:
        return self.alpha * self.scale / (self.alpha - 1).clamp(min=0)

    @property
    def mode(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return (self.scale / (self.alpha - 1)).square() * self.alpha / (self.alpha - 2).clamp(min=0)

    def log_prob(self, value: Tensor) -> Tensor:
        return (self.alpha / self.scale).log() - (self.alpha + 1) * (self._checked(value) / self.scale).log()

    def entropy(self) -> Tensor:
        return (self.scale / self.alpha).log() + 1 + 1 / self.alpha
