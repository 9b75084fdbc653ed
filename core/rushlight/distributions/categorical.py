"""The distribution of a choice among categories."""

from __future__ import annotations

import math
from collections.abc import Sequence

import rushlight as torch
from rushlight import Tensor
from rushlight._ops.creation.allocation import index_dtype
from rushlight.distributions import constraints
from rushlight.distributions._chances import Chances, the_one_given

__all__ = ["Categorical"]


class Categorical(Chances):
    """Indices into the last dimension of weights or log-weights, which are normalised here."""

    arg_constraints = {"probs": constraints.simplex, "logits": constraints.real_vector}
    has_enumerate_support = True
    _for_all = ("_num_events",)
    _is_binary = False

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        given = the_one_given(probs, logits)
        if not given.ndim:
            raise ValueError(f"`{'logits' if probs is None else 'probs'}` parameter must be at least one-dimensional.")
        if probs is None:
            self._keep((given if given.is_floating_point() else given * 1.0).log_softmax(-1), is_logits=True)
        else:
            self._keep(probs / probs.sum(-1, keepdim=True), is_logits=False)
        self._num_events: int = given.shape[-1]
        super().__init__(given.shape[:-1], validate_args=validate_args)

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(0, self._num_events - 1)

    @property
    def mean(self) -> Tensor:
        """NaN: categories have no order."""
        return self._param.new_full(self._batch_shape, math.nan)

    variance = mean

    @property
    def mode(self) -> Tensor:
        return self.probs.argmax(-1)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        rows = self.probs.detach().reshape(-1, self._num_events)
        return rows.multinomial(math.prod(sample_shape), True).t().reshape(self._extended_shape(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        shape = torch.broadcast_shapes(self._checked(value).shape, self._batch_shape)
        indices = value.to(index_dtype(value.device)).expand(shape).unsqueeze(-1)
        return self.logits.expand(*shape, -1).gather(-1, indices).squeeze(-1)

    def entropy(self) -> Tensor:
        return -(self.probs * self.logits.clamp(min=torch.finfo(self.logits.dtype).min)).sum(-1)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._enumerated(torch.arange(self._num_events, device=self._param.device), expand)
