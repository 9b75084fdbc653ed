"""The largest and smallest elements, and where they are. A NaN is both."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight._base.dtypes import bool_, compute_dtype
from rushlight._base.layout import Shape
from rushlight._define import differentiable, named, named_result, op
from rushlight._define.arguments import Ints, as_dim
from rushlight._dispatch.reducing import reduce, reduced_shape
from rushlight._dispatch.running import run_along
from rushlight._ops.elementwise.comparison import choose
from rushlight._ops.indexing.overlaps import exact_out
from rushlight._ops.reductions.sums import as_result, reduced_dims, unreduced
from rushlight._tensor import Tensor

_Max, _Min, _Bounds = named_result("max"), named_result("min"), named_result("aminmax", "min max")


def require_elements(name: str, input: Tensor, dims: Shape | None, error: type[Exception] = RuntimeError) -> None:
    """Refuse to choose among no elements. `error` is for a reduction that names no dimension."""
    if input._spec.numel:
        return
    if dims is None:
        raise error(f"{name}(): Expected reduction dim to be specified for input.numel() == 0.")
    for dim in dims:
        if not input._spec.shape[dim]:
            raise IndexError(f"{name}(): Expected reduction dim {dim} to have non-zero size.")


def picked(node: str, input: Tensor, dim: int, indices: Tensor, keepdim: bool) -> tuple[Tensor, Tensor]:
    """The values and indices that a reduction returns, from one position for each row along `dim`."""
    shape = reduced_shape(input._spec.shape, (dim,), keepdim)
    values = input.gather(dim, unreduced(indices, input._spec.shape, (dim,)))
    return named(node, as_result(values, shape)), as_result(indices, shape)


def shared(grad: Tensor, ties: Tensor, dims: Shape | None) -> Tensor:
    """A reduction's gradient, split evenly among the elements that tie for its result."""
    count = ties.sum(dims, True, dtype=compute_dtype(grad._spec.dtype))
    return unreduced(grad, ties._spec.shape, dims) / count * ties


def shared_by_equals(grad: Tensor, input: Tensor, result: Tensor) -> Tensor:
    """The gradient of choosing one value, be it NaN, from a whole tensor."""
    ties = choose(result == result, input == result, input != input)
    return choose(ties, grad / ties.sum(dtype=compute_dtype(grad._spec.dtype)), 0)


def _extreme_backward(grad: Tensor, input: Tensor, result: Tensor, dim: Ints | None) -> Tensor:
    dims = reduced_dims(input, dim)
    return shared(grad, input == unreduced(result, input._spec.shape, dims), dims)


def _extreme(name: str, kernel: str, input: Tensor, dim: Ints | None, keepdim: bool) -> Tensor:
    dims = reduced_dims(input, dim)
    require_elements(name, input, dims)
    return reduce(Tensor, kernel, input, dims, bool(keepdim), input._spec.dtype)


@op(out=exact_out)
@differentiable("AmaxBackward0", input=_extreme_backward)
def amax(input: Tensor, dim: Ints | None = (), keepdim: bool = False) -> Tensor:
    """The largest value over some dimensions, by default all. Ties share its gradient."""
    return _extreme("amax", "max", input, dim, keepdim)


@op(out=exact_out)
@differentiable("AminBackward0", input=_extreme_backward)
def amin(input: Tensor, dim: Ints | None = (), keepdim: bool = False) -> Tensor:
    """The smallest value over some dimensions, by default all. Ties share its gradient."""
    return _extreme("amin", "min", input, dim, keepdim)


@op(out=exact_out)
def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> Any:
    """`amin` and `amax`, along one dimension or over all."""
    dims = None if dim is None else (as_dim(dim, len(input._spec.shape)),)
    require_elements("aminmax", input, dims)
    return _Bounds(named("AminmaxBackward0", each(input, dims, keepdim)) for each in (amin, amax))


@differentiable("MaxBackward1", input=shared_by_equals)
def _overall(input: Tensor, kernel: str) -> Tensor:
    return _extreme(kernel, kernel, input, None, False)


def _along(kernel: str, node: str, input: Tensor, dim: Any, keepdim: bool) -> tuple[Tensor, Tensor]:
    dim = as_dim(dim, len(input._spec.shape))
    require_elements(kernel, input, (dim,))
    return picked(node, input, dim, run_along(Tensor, f"arg{kernel}", input, dim), keepdim)


def _other(name: str, dim: Any, keepdim: bool | None, other: Tensor | None) -> Tensor | None:
    """The second tensor, if `max` or `min` is called in its elementwise form."""
    if isinstance(dim, Tensor) and keepdim is None and other is None:
        return dim
    if (keepdim is not None and dim is None) or not (other is None or (dim is None and isinstance(other, Tensor))):
        raise TypeError(f"{name}() takes a tensor alone, with one other tensor, or with dim and optionally keepdim")
    return other


def _reduced_out(name: str, out: Tensor, result: Tensor, arguments: Sequence[object]) -> None:
    """Only the form with a dimension does not cast to its `out`."""
    if not all(isinstance(each, Tensor | None) for each in arguments):
        exact_out(name, out, result, arguments)


@op(out=_reduced_out)
def _max(
    input: Tensor, dim: int | Tensor | None = None, keepdim: bool | None = None, *, other: Tensor | None = None
) -> Any:
    """The largest element; along a dimension, the largest values and their first indices; of two tensors, `maximum`."""
    if (other := _other("max", dim, keepdim, other)) is not None:
        return input.maximum(other)
    return _overall(input, "max") if dim is None else _Max(_along("max", "MaxBackward0", input, dim, bool(keepdim)))


@op(out=_reduced_out)
def _min(
    input: Tensor, dim: int | Tensor | None = None, keepdim: bool | None = None, *, other: Tensor | None = None
) -> Any:
    """The least element; along a dimension, the least values and their first indices; of two tensors, `minimum`."""
    if (other := _other("min", dim, keepdim, other)) is not None:
        return input.minimum(other)
    if dim is None:
        return named("MinBackward1", _overall(input, "min"))
    return _Min(_along("min", "MinBackward0", input, dim, bool(keepdim)))


def _position(kernel: str, input: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    spec = input._spec
    if spec.dtype is bool_ or spec.dtype.is_complex:
        raise RuntimeError(f"{kernel}(): does not support {'bool' if spec.dtype is bool_ else 'complex'} input")
    dims = None if dim is None else (as_dim(dim, len(spec.shape)),)
    require_elements(kernel, input, dims, IndexError)
    result = run_along(Tensor, kernel, input, *dims) if dims else run_along(Tensor, kernel, input.flatten(), 0)
    return as_result(result, reduced_shape(spec.shape, dims, True)) if keepdim else result


@op(out=exact_out)
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The index of the first largest element, along a dimension or in the flattened tensor."""
    return _position("argmax", input, dim, keepdim)


@op(out=exact_out)
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The index of the first smallest element, along a dimension or in the flattened tensor."""
    return _position("argmin", input, dim, keepdim)
