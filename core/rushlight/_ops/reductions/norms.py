"""Vector norms. Where a norm has a corner, its gradient is the smallest that fits: 0 at the origin."""

from __future__ import annotations

import math
from typing import Any

from rushlight._base.dtypes import DType, compute_dtype, is_inexact
from rushlight._base.layout import Shape
from rushlight._base.promotion import promote_types
from rushlight._define import differentiable, function, named, op
from rushlight._define.arguments import Ints, as_dim, as_dtype, as_ints, as_scalar
from rushlight._ops.elementwise.comparison import choose
from rushlight._ops.reductions.extremes import shared
from rushlight._ops.reductions.sums import reduce_rows, reduced_count, reduced_dims, unreduced, widened
from rushlight._tensor import Tensor


def ratio_or_zero(numerator: Tensor, denominator: Tensor) -> Tensor:
    """The quotient, and 0, with derivatives of 0, where the denominator is 0."""
    return numerator / choose(denominator == 0, math.inf, denominator)


def as_order(name: str, value: Any) -> float:
    """The p of a p-norm."""
    order = as_scalar(value)
    if isinstance(order, complex):
        raise RuntimeError(f"{name}: Expected a non-complex scalar as the order of norm, but got {order}")
    return float(order)


def sum_of_squares(input: Tensor, dims: Shape | None, keepdim: bool) -> Tensor:
    """The sum of the squared magnitudes, in float32 for a half type, unseen by autograd."""
    spec = input._spec
    if spec.dtype.is_complex:
        return sum_of_squares(input.real, dims, keepdim) + sum_of_squares(input.imag, dims, keepdim)
    return reduce_rows("sum_squares", input, dims, keepdim, compute_dtype(spec.dtype))


def norm_slope(values: Tensor, norms: Tensor, order: float) -> Tensor:
    """The derivative of a norm by each element. An infinite order counts in full each element that ties."""
    if order == 2:
        return ratio_or_zero(values, norms)
    if order in (0, 1):
        return values.sgn() if order else values.new_zeros(values._spec.shape)
    sizes = values.abs()
    if math.isinf(order):
        return values.sgn() * ((sizes == norms) | (sizes != sizes))
    flat = (sizes == 0) | (norms == 0)
    return choose(flat, 0, values.sgn() * (choose(flat, 1, sizes) / choose(flat, 1, norms)) ** (order - 1))


def _norm_backward(grad: Tensor, input: Tensor, result: Tensor, order: float, dims: Shape | None) -> Tensor:
    shape = input._spec.shape
    if order == 2:  # dividing first spares a pass over the input
        return input * unreduced(ratio_or_zero(widened(grad), result), shape, dims)
    slope = norm_slope(widened(input), unreduced(result, shape, dims), order)
    if math.isinf(order):
        sizes = input.abs()
        return slope * shared(grad, (sizes == unreduced(result, shape, dims)) | (sizes != sizes), dims)
    return slope * unreduced(grad, shape, dims)


@differentiable("LinalgVectorNormBackward0", input=_norm_backward)
def _norm(input: Tensor, order: float, dims: Shape | None, keepdim: bool) -> Tensor:
    spec = input._spec
    single = reduced_count(spec.shape, dims) == 1  # its own norm, even if its power would overflow
    if order == 2 and not single:
        return sum_of_squares(input, dims, keepdim).sqrt().to(spec.dtype.to_real())
    values = widened(input)
    if order == 0:
        result = (values != 0).sum(dims, keepdim)
    elif order == 1 or single:
        result = values.abs().sum(dims, keepdim)
    elif math.isinf(order):
        result = values.abs().amax(dims, keepdim) if order > 0 else values.abs().amin(dims, keepdim)
    else:
        result = (values.abs() ** order).sum(dims, keepdim) ** (1 / order)
    return result.to(spec.dtype.to_real())


def in_norm_dtype(name: str, x: Tensor, dtype: DType | None) -> Tensor:
    """The tensor in the dtype that a norm was asked to work in, if any."""
    if dtype is None:
        return x
    dtype, own = as_dtype(dtype), x._spec.dtype
    if dtype.is_complex != own.is_complex or promote_types(own, dtype) is not dtype:
        raise RuntimeError(
            f"{name}: the dtype of the input ({own}) should be convertible without narrowing to the specified dtype "
            f"({dtype}), and both should be real or both complex"
        )
    return x.to(dtype)


def vector_norm(
    x: Tensor, ord: float = 2, dim: Ints | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """sum(|x| ** ord) ** (1 / ord) over some dimensions, by default all; for `ord` 0, the count of nonzeros."""
    order, dims, own = as_order("linalg.vector_norm", ord), reduced_dims(x, dim), x._spec.dtype
    if not is_inexact(own):
        raise RuntimeError(f"linalg.vector_norm: Expected a floating point or complex tensor as input. Got {own}")
    x = in_norm_dtype("linalg.vector_norm", x, dtype)
    if (order < 0 or order == math.inf) and not reduced_count(x._spec.shape, dims):
        raise RuntimeError(
            f"linalg.vector_norm cannot compute the {ord} norm on an empty dimension of shape {list(x._spec.shape)}, "
            "because the operation does not have an identity"
        )
    return _norm(x, order, dims, bool(keepdim))


@op(out="lossless")
def norm(
    input: Tensor,
    p: float | str | None = "fro",
    dim: Ints | None = None,
    keepdim: bool = False,
    dtype: DType | None = None,
) -> Tensor:
    """A vector norm over some dimensions, by default all, or with `p="nuc"` the sum of a matrix's singular values."""
    if not isinstance(p, str):
        return vector_norm(input, 2 if p is None else p, dim, keepdim, dtype=dtype)
    if p == "fro" and (dim is None or len(as_ints(dim)) <= 2):
        return vector_norm(input, 2, dim, keepdim, dtype=dtype)
    return input._matrix_norm(p, tuple(range(len(input._spec.shape))) if dim is None else dim, keepdim, dtype)


@function(out=True)
def frobenius_norm(input: Tensor, dim: Ints, keepdim: bool = False) -> Tensor:
    """`norm` with `p="fro"`."""
    return norm(input, "fro", dim, keepdim)


@function(out=True)
def nuclear_norm(input: Tensor, dim: Ints | None = None, keepdim: bool = False) -> Tensor:
    """`norm` with `p="nuc"`. A bool in place of `dim` is `keepdim`."""
    return norm(input, "nuc", None, dim) if isinstance(dim, bool) else norm(input, "nuc", dim, keepdim)


def _norms_of_slices(input: Tensor, order: float, dim: int) -> Tensor:
    """The norm of each slice along a dimension, shaped to broadcast against the tensor."""
    rank = len(input._spec.shape)
    dim = as_dim(dim, rank)
    others = [each for each in range(rank) if each != dim]
    return vector_norm(input, order, others, True) if others else vector_norm(input.unsqueeze(0), order, 0)


@function
def norm_except_dim(v: Tensor, pow: int = 2, dim: int = 0) -> Tensor:
    """The norm of each slice along a dimension, as weight normalisation needs it; with `dim=-1`, of the whole."""
    return vector_norm(v, pow) if dim == -1 else _norms_of_slices(v, pow, dim)


@op(inplace=True, out="lossless")
def renorm(input: Tensor, p: float, dim: int, maxnorm: float) -> Tensor:
    """The tensor with each slice along a dimension scaled down, if need be, to a p-norm of `maxnorm`."""
    order, limit = as_order("renorm", p), as_scalar(maxnorm)
    if not order > 0:
        raise RuntimeError(f"renorm: non-positive-norm not supported, but p is {p}")
    if isinstance(limit, complex) or not limit >= 0:
        raise RuntimeError(f"renorm: expected maxnorm to be real and >= 0, but got {limit}")
    if len(input._spec.shape) < 2:
        raise RuntimeError(f"renorm: input needs at least 2 dimensions, got {len(input._spec.shape)} dimensions")
    norms = _norms_of_slices(widened(input), order, dim)
    # With PyTorch's margin, rounding seldom leaves a slice above the limit.
    over = norms > limit
    scale = choose(over, limit / choose(over, norms + 1e-7, 1), 1)
    return named("RenormBackward0", (input * scale).to(input._spec.dtype))


@op
def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    """The p-norm of `input - other`."""
    return named("DistBackward0", vector_norm(input - other, p))
