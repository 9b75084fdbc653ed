"""Sums and means, and what all reductions share: their dimensions, and the way back from their results."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rushlight import _layout
from rushlight._arguments import Ints, as_dims, as_dtype, as_ints, unpacked
from rushlight._autograd.graph import Gradients
from rushlight._define import method, named, op, record, recording
from rushlight._dispatch.reducing import reduce
from rushlight._dtypes import DType, bool_, compute_dtype, is_inexact
from rushlight._layout import Shape
from rushlight._ops.allocation import index_dtype
from rushlight._tensor import Tensor


def reduced_dims(input: Tensor, dim: Ints | None) -> Shape | None:
    """The dimensions that a reduction names, counted from the front. None, like no dimensions, is all of them."""
    return None if dim is None else as_dims(dim, len(input._spec.shape)) or None


def reduced_count(shape: Shape, dims: Shape | None) -> int:
    """How many elements go into each result of a reduction."""
    return math.prod(size for dim, size in enumerate(shape) if dims is None or dim in dims)


def unreduced(result: Tensor, shape: Shape, dims: Shape | None) -> Tensor:
    """A reduction's result, or its gradient, with the reduced dimensions back at size 1, so that it broadcasts."""
    return result.reshape([1 if dims is None or dim in dims else size for dim, size in enumerate(shape)])


def accumulation_dtype(input: Tensor, dtype: DType | None) -> DType:
    """The dtype of a sum or product: the one asked for, or else the widest integer for integers and bools."""
    if dtype is not None:
        return as_dtype(dtype)
    return input._spec.dtype if is_inexact(input._spec.dtype) else index_dtype(input._spec.device)


def _sum_backward(grad: Tensor, needed: Sequence[object], shape: Shape, dims: Shape | None) -> Gradients:
    return ((grad if dims is None else unreduced(grad, shape, dims)).expand(shape),)


@op(out=True)
def _sum(input: Tensor, dim: Ints | None = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    """The sum over some dimensions, by default all. Its error does not grow with the number of terms."""
    dims, dtype = reduced_dims(input, dim), accumulation_dtype(input, dtype)
    result = reduce(Tensor, "max" if dtype is bool_ and input._spec.numel else "sum", input, dims, bool(keepdim), dtype)
    if input._storage.watched and recording(input):
        record(
            "SumBackward0" if dim is None else "SumBackward1", result, (input,), _sum_backward, input._spec.shape, dims
        )
    return result


@op(out=True)
def mean(input: Tensor, dim: Ints | None = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    """The mean over some dimensions, by default all."""
    dtype = input._spec.dtype if dtype is None else as_dtype(dtype)
    if not is_inexact(dtype):
        raise RuntimeError(
            f"mean(): could not infer output dtype. Input dtype must be either a floating point or complex dtype. "
            f"Got: {dtype}"
        )
    total = _sum(input, dim, keepdim, dtype=compute_dtype(dtype))
    result = total / reduced_count(input._spec.shape, reduced_dims(input, dim))
    return named("MeanBackward0" if dim is None else "MeanBackward1", result.to(dtype))


@method
def sum_to_size(input: Tensor, *size: Ints) -> Tensor:
    """The sum down to a shape that broadcasts to the tensor's, which undoes that broadcast."""
    shape, target = input._spec.shape, as_ints(unpacked(size))
    if target == shape:
        return input
    if not _layout.broadcasts_to(target, shape):
        raise RuntimeError(f"size {list(target)} is not expandable to size {list(shape)}.")
    extra = len(shape) - len(target)
    dims = [dim for dim in range(len(shape)) if dim < extra or target[dim - extra] != shape[dim]]
    total = _sum(input, dims)
    return total if total._spec.shape == target else total.view(target)
