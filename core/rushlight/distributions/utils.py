"""What distributions do with their parameters. Users' distributions import it under this name."""

from __future__ import annotations

import functools
from collections.abc import Callable
from numbers import Number
from typing import Any, TypeVar

import rushlight as torch
from rushlight import Tensor

__all__ = ["broadcast_all", "clamp_probs", "lazy_property", "logits_to_probs", "probs_to_logits"]

_Value = TypeVar("_Value")


class lazy_property(functools.cached_property[_Value]):
    """A property that is computed once, and recorded even if that happens inside `no_grad`."""

    def __init__(self, wrapped: Callable[[Any], _Value]) -> None:
        super().__init__(torch.enable_grad()(wrapped))


def broadcast_all(*values: Any) -> tuple[Tensor, ...]:
    """Tensors and numbers as tensors of one shape. The numbers take the dtype and device of the first tensor."""
    if strays := [type(each).__name__ for each in values if not isinstance(each, (Tensor, Number))]:
        raise ValueError(f"Input arguments must all be instances of Number or torch.Tensor, but got {strays[0]}")
    like = next((each for each in values if isinstance(each, Tensor)), None)
    dtype, device = (torch.get_default_dtype(), None) if like is None else (like.dtype, like.device)
    if not dtype.is_floating_point and any(isinstance(each, float) and not each.is_integer() for each in values):
        dtype = torch.get_default_dtype()  # which keeps the fraction
    tensors = [each if isinstance(each, Tensor) else torch.tensor(each, dtype=dtype, device=device) for each in values]
    return tuple(torch.broadcast_tensors(*tensors))


def clamp_probs(probs: Tensor) -> Tensor:
    """Probabilities kept far enough from 0 and 1 for both logarithms to be finite."""
    eps = torch.finfo(probs.dtype).eps
    return probs.clamp(eps, 1 - eps)


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    """Probabilities from log-odds or, along the last dimension, from log-weights."""
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    """Finite log-odds or logarithms of probabilities."""
    probs = clamp_probs(probs)
    return probs.log() - (-probs).log1p() if is_binary else probs.log()


def _sum_rightmost(value: Tensor, count: int) -> Tensor:
    return value.sum(tuple(range(-count, 0))) if count else value
