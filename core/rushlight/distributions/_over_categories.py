"""Distributions whose outcome has a number for each category."""

from __future__ import annotations

from rushlight import Size, Tensor
from rushlight.distributions.categorical import Categorical
from rushlight.distributions.distribution import Distribution

__all__ = ["OverCategories"]


class OverCategories(Distribution):
    """The categories have weights or log-weights, which a `Categorical` normalises."""

    arg_constraints = Categorical.arg_constraints

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        self._categorical = Categorical(probs, logits, validate_args)
        super().__init__(self._categorical.batch_shape, self.param_shape[-1:], validate_args)

    def _validate_parameters(self) -> None:
        """The categorical has done that."""

    @property
    def probs(self) -> Tensor:
        """The probabilities."""
        return self._categorical.probs

    @property
    def logits(self) -> Tensor:
        """Their logarithms."""
        return self._categorical.logits

    @property
    def param_shape(self) -> Size:
        """The shape of both."""
        return self._categorical.param_shape
