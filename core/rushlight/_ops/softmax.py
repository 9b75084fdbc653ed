"""Sums of exponentials, and normalising by them, without overflow."""

from __future__ import annotations

import math

from rushlight._arguments import Ints, as_dim, as_dtype
from rushlight._define import differentiable, op, to_float
from rushlight._dispatch.reducing import reduced_shape
from rushlight._dispatch.running import run_along
from rushlight._dtypes import DType, compute_dtype
from rushlight._ops.arithmetic import muladd
from rushlight._ops.comparison import choose
from rushlight._ops.sums import as_result, reduced_dims, unreduced, widened
from rushlight._tensor import Tensor


def _normalised(kernel: str, input: Tensor, dim: int, dtype: DType | None) -> Tensor:
    spec = input._spec
    return run_along(Tensor, kernel, input, as_dim(dim, len(spec.shape)), None if dtype is None else as_dtype(dtype))


def _softmax_backward(grad: Tensor, result: Tensor, dim: int) -> Tensor:
    grad = widened(grad)
    return (grad - (grad * result).sum(dim, True)) * result


@op(out=True)
@differentiable("SoftmaxBackward0", input=_softmax_backward)
def softmax(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    """exp(input), scaled to sum to 1 along a dimension."""
    return _normalised("softmax", input, dim, dtype)


def _log_softmax_backward(grad: Tensor, result: Tensor, dim: int) -> Tensor:
    return muladd(widened(result).exp(), -widened(grad).sum(dim, True), grad)


@op(out=True)
@differentiable("LogSoftmaxBackward0", input=_log_softmax_backward)
def log_softmax(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    """The logarithm of `softmax`, accurate where that underflows."""
    return _normalised("log_softmax", input, dim, dtype)


def _logsumexp_backward(grad: Tensor, input: Tensor, result: Tensor, dim: Ints) -> Tensor:
    shape, dims = input._spec.shape, reduced_dims(input, dim)
    return unreduced(grad, shape, dims) * (widened(input) - unreduced(result, shape, dims)).exp().conj()


@op(out=True)
@differentiable("LogsumexpBackward0", input=_logsumexp_backward)
def logsumexp(input: Tensor, dim: Ints, keepdim: bool = False) -> Tensor:
    """log(sum(exp(input))) over some dimensions."""
    dims, dtype = reduced_dims(input, dim), to_float(input._spec.dtype)
    shape = reduced_shape(input._spec.shape, dims, keepdim)
    if not input._spec.numel:
        return input.new_full(shape, -math.inf, dtype=dtype)
    values = input.to(compute_dtype(dtype))
    peak = values.real.amax(dims, True)
    peak = choose(peak.abs() == math.inf, 0, peak)
    return as_result(((values - peak).exp_().sum(dims, True).log() + peak).to(dtype), shape)
