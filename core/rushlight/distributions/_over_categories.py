"""Distributions whose outcome has a number for each category."""

from __future__ import annotations

from rushlight import Size, Tensor
from rushlight.distributions.categorical import Categorical
from rushlight.distributions.distribution import Distribution

__all__ = ["OverCategories"]


class OverCategories(Distribution):
    """The categories have weights or log-weights, which a subclass keeps in a `Categorical`."""

    arg_constraints = Categorical.arg_constraints
    _per_batch = ("_categorical",)
    _categorical: Categorical

    def _validate_parameters(self) -> None:
        """The categorical has done that."""

    @property
    def _param(self) -> Tensor:
        return self._categorical._param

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
