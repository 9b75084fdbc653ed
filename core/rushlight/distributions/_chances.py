"""Distributions that are given either probabilities or logits, and work out the other when it is needed."""

from __future__ import annotations

from typing import Any

import rushlight as torch
from rushlight import Size, Tensor
from rushlight._tensor import Operand
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import lazy_property, logits_to_probs, probs_to_logits
from rushlight.nn.functional import logsigmoid

__all__ = ["Chances", "log_chances", "the_one_given"]


def the_one_given(probs: Any, logits: Any) -> Any:
    """Whichever of the two is not None."""
    if (probs is None) == (logits is None):
        raise ValueError("Either `probs` or `logits` must be specified, but not both.")
    return logits if probs is None else probs


def log_chances(logits: Tensor, successes: Operand, failures: Operand) -> Tensor:
    """The log-probability of one sequence of trials."""
    limit = torch.finfo(logits.dtype).max  # keeps 0 times an infinite logit from being NaN
    logits = logits.clamp(-limit, limit)
    return logsigmoid(logits) * successes + logsigmoid(-logits) * failures


class Chances(Distribution):
    """A subclass passes the one that it was given to `_keep`."""

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}
    _per_batch: tuple[str, ...] = ("probs", "logits", "_param")
    _is_binary = True

    def _keep(self, param: Tensor, *, is_logits: bool) -> None:
        self._param = param
        setattr(self, "logits" if is_logits else "probs", param)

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
