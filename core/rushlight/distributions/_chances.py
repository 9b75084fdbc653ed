"""Distributions that are given either probabilities or logits, and work out the other when it is needed."""

from __future__ import annotations

from typing import Any

from rushlight import Size, Tensor
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import lazy_property, logits_to_probs, probs_to_logits

__all__ = ["Chances", "the_one_given"]


def the_one_given(probs: Any, logits: Any) -> Any:
    """Whichever of the two is not None."""
    if (probs is None) == (logits is None):
        raise ValueError("Either `probs` or `logits` must be specified, but not both.")
    return logits if probs is None else probs


class Chances(Distribution):
    """A subclass sets `probs` or `logits`, and `_param` to the same tensor."""

    has_enumerate_support = True
    _is_binary: bool
    _param: Tensor

    @lazy_property
    def probs(self) -> Tensor:
        """The probabilities."""
        return logits_to_probs(self.logits, self._is_binary)

    @lazy_property
    def logits(self) -> Tensor:
        """The log-odds of a trial, or the log-probabilities of categories."""
        return probs_to_logits(self.probs, self._is_binary)

    @property
    def param_shape(self) -> Size:
        """The shape of both."""
        return self._param.shape
