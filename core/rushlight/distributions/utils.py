"""What distributions do with their parameters. Users' distributions import it under this name."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from numbers import Number
from typing import Any, Generic, Self, TypeVar, overload

import rushlight as torch
from rushlight import Tensor
from rushlight.overrides import is_tensor_like

__all__ = [
    "broadcast_all",
    "clamp_probs",
    "lazy_property",
    "logits_to_probs",
    "probs_to_logits",
    "tril_matrix_to_vec",
    "vec_to_tril_matrix",
]

_Value = TypeVar("_Value")

euler_constant = 0.5772156649015329


class lazy_property(Generic[_Value]):
    """A property that is computed once, and recorded even if that happens inside `no_grad`."""

    def __init__(self, wrapped: Callable[[Any], _Value]) -> None:
        self.wrapped = wrapped
        functools.update_wrapper(self, wrapped)  # type: ignore[arg-type]

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> _Value: ...
    def __get__(self, instance: object, owner: type | None = None) -> Self | _Value:
        if instance is None:
            return self
        with torch.enable_grad():
            value = self.wrapped(instance)
        vars(instance)[self.wrapped.__name__] = value
        return value


def broadcast_all(*values: Any) -> tuple[Tensor, ...]:
    """Tensors and numbers as tensors of one shape. The numbers take the dtype and device of the first tensor."""
    if strays := [type(each).__name__ for each in values if not (isinstance(each, Number) or is_tensor_like(each))]:
        raise ValueError(f"Input arguments must all be instances of Number or torch.Tensor, but got {strays[0]}")
    like = next((each for each in values if isinstance(each, Tensor)), None)
    dtype, device = (torch.get_default_dtype(), None) if like is None else (like.dtype, like.device)
    if not dtype.is_floating_point and any(isinstance(each, float) and not each.is_integer() for each in values):
        dtype = torch.get_default_dtype()  # which keeps the fraction
    tensors = [each if is_tensor_like(each) else torch.tensor(each, dtype=dtype, device=device) for each in values]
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


def tril_matrix_to_vec(mat: Tensor, diag: int = 0) -> Tensor:
    """The elements of square matrices on and below a diagonal, row by row."""
    size = mat.shape[-1]
    if not -size <= diag < size:
        raise ValueError(f"diag ({diag}) provided is outside [{-size}, {size - 1}].")
    rows, columns = torch.tril_indices(size, size, diag, device=mat.device)
    return mat[..., rows, columns]


def vec_to_tril_matrix(vec: Tensor, diag: int = 0) -> Tensor:
    """The inverse of `tril_matrix_to_vec`, with zeros above the diagonal."""
    size = _matrix_size(vec.shape[-1], diag)
    matrices = vec.new_zeros(*vec.shape[:-1], size, size)
    rows, columns = torch.tril_indices(size, size, diag, device=vec.device)
    matrices[..., rows, columns] = vec
    return matrices


def _matrix_size(count: int, diag: int) -> int:
    """Of the square matrix that has so many elements on and below a diagonal."""
    # With those that a higher diagonal loses beyond the top and the right edge, they make a triangle.
    triangle = count + max(diag, 0) * (diag + 1)
    side = math.isqrt(2 * triangle)
    if side * (side + 1) != 2 * triangle:
        raise ValueError(f"no square matrix has {count} elements on and below its diagonal {diag}")
    return side - diag


def _standard_normal(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.empty(shape, dtype=dtype, device=device).normal_()


def _sum_rightmost(value: Tensor, dim: int) -> Tensor:
    return value.sum(tuple(range(-dim, 0))) if dim else value
