"""Differences, derivatives and integrals of sampled functions."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight._base.dtypes import Number, bool_, compute_dtype, uint8
from rushlight._base.promotion import promote_types
from rushlight._define import common_dtype, function, op, to_float
from rushlight._define.arguments import Ints, as_dim, as_dims, as_int, as_scalar
from rushlight._ops.reductions.sums import widened
from rushlight._ops.shapes.joining import cat
from rushlight._tensor import Operand, Tensor


def _part(input: Tensor, dim: int, start: int | None, stop: int | None) -> Tensor:
    return input[(*[slice(None)] * dim, slice(start, stop))]


def _along(vector: Tensor, dim: int, rank: int) -> Tensor:
    """A vector, shaped to broadcast along one dimension of a tensor."""
    return vector.reshape([vector._spec.numel if each == dim else 1 for each in range(rank)])


@op(out="lossless")
def diff(
    input: Tensor, n: int = 1, dim: int = -1, prepend: Tensor | None = None, append: Tensor | None = None
) -> Tensor:
    """Each element less the one before it, `n` times over, after `prepend` and `append` are joined on."""
    shape, n = input._spec.shape, as_int(n)
    if not shape:
        raise RuntimeError("diff expects input to be at least one-dimensional")
    if n < 0:
        raise RuntimeError(f"order must be non-negative but got {n}")
    dim = as_dim(dim, len(shape))
    parts = [each for each in (prepend, input, append) if each is not None]
    for other in (each._spec.shape for each in parts):
        if len(other) != len(shape) or other[:dim] + other[dim + 1 :] != shape[:dim] + shape[dim + 1 :]:
            raise RuntimeError(
                "diff expects the shape of tensor to prepend or append to match that of input except along the "
                f"differencing dimension {dim}, but got {list(other)} and {list(shape)}"
            )
    result = cat(parts, dim) if n and len(parts) > 1 else input
    for _ in range(min(n, result._spec.shape[dim])):
        later, earlier = _part(result, dim, 1, None), _part(result, dim, None, -1)
        result = later ^ earlier if result._spec.dtype is bool_ else later - earlier
    return input.clone() if result is input else result


def _derivative(input: Tensor, dim: int, spacing: Tensor | Number, edge_order: int) -> Tensor:
    """The slope, at each sample, of the parabola through it and its neighbours."""
    dtype = to_float(common_dtype(input, spacing))
    values = input.to(compute_dtype(dtype))
    if isinstance(spacing, Tensor):
        steps = _along(diff(spacing.to(values._spec.dtype)), dim, input.dim())
        slopes = diff(values, 1, dim) / steps
        before, after = _part(steps, dim, None, -1), _part(steps, dim, 1, None)
        share = before / (before + after)
        inner = _part(slopes, dim, None, -1) * (after / (before + after)) + _part(slopes, dim, 1, None) * share
        head, tail = _part(slopes, dim, None, 2), _part(slopes, dim, -2, None)
        shares: tuple[Operand, Operand] = _part(share, dim, None, 1), 1 - _part(share, dim, -1, None)
    else:
        inner = (_part(values, dim, 2, None) - _part(values, dim, None, -2)) / (2 * spacing)
        head, tail = (diff(_part(values, dim, *ends), 1, dim) / spacing for ends in ((None, 3), (-3, None)))
        shares = 0.5, 0.5
    first, last = _part(head, dim, None, 1), _part(tail, dim, -1, None)
    if edge_order == 2:
        first, last = first - diff(head, 1, dim) * shares[0], last + diff(tail, 1, dim) * shares[1]
    return cat([first, inner, last], dim).to(dtype)


def _spacing(given: Operand, size: int) -> Tensor | Number:
    if not isinstance(given, Tensor) or not given._spec.shape:
        return as_scalar(given)
    if given._spec.shape != (size,):
        raise RuntimeError(
            "torch.gradient expected each element of spacing to have one dimension, with a coordinate for each of "
            f"{size} samples, but got the shape {list(given._spec.shape)}"
        )
    return given


@function
def gradient(
    input: Tensor, *, spacing: Operand | Sequence[Operand] | None = None, dim: Ints | None = None, edge_order: int = 1
) -> tuple[Tensor, ...]:
    """Central differences along each dimension, one-sided at its ends. `spacing` has steps, or coordinates."""
    shape = input._spec.shape
    if input._spec.dtype in (uint8, bool_):
        raise RuntimeError(f"torch.gradient does not support {input._spec.dtype.name} input.")
    if as_int(edge_order) not in (1, 2):
        raise RuntimeError(f"torch.gradient only supports edge_order=1 and edge_order=2, but got {edge_order}")
    dims = range(len(shape)) if dim is None else as_dims(dim, len(shape))
    spacings = spacing if isinstance(spacing, Sequence) else [1 if spacing is None else as_scalar(spacing)] * len(dims)
    if len(spacings) != len(dims):
        raise RuntimeError(
            "torch.gradient expected spacing to be unspecified, a scalar, or a list with an element for each of "
            f"{len(dims)} dimensions, but it has {len(spacings)}"
        )
    if any(not shape or shape[each] <= edge_order for each in dims):
        raise RuntimeError(
            f"torch.gradient expected each dimension size to be at least edge_order+1, but got {list(shape)}"
        )
    return tuple(
        _derivative(input, each, _spacing(step, shape[each]), edge_order)
        for each, step in zip(dims, spacings, strict=True)
    )


def _doubled_areas(name: str, y: Tensor, x: Tensor | None, dx: Number | None, dim: int) -> tuple[Tensor, int]:
    """Twice the area of each trapezoid, and the dimension that they lie along."""
    if x is not None and dx is not None:
        raise TypeError(f"{name}() takes either x or dx, not both")
    if not (rank := y.dim()):
        raise IndexError(f"Dimension specified as {dim} but tensor has no dimensions")
    if any(each is not None and each._spec.dtype is bool_ for each in (y, x)):
        raise RuntimeError(f"{name}: received a bool input for `x` or `y`, but bool is not supported")
    dim = as_dim(dim, rank)
    widths: Operand
    if x is None:
        widths = 1 if dx is None else as_scalar(dx)
        if isinstance(widths, (bool, complex)):
            raise RuntimeError(f"{name}: Currently, we only support dx as a real number, but got {dx}")
        y = y.to(compute_dtype(to_float(y._spec.dtype)))
    else:
        if x.dim() == 1 and x._spec.numel != y._spec.shape[dim]:
            raise RuntimeError(
                f"{name}: There must be one `x` value for each sample point, but got {x._spec.numel} for "
                f"{y._spec.shape[dim]}"
            )
        x = _along(x, dim, rank) if x.dim() == 1 else x.reshape((1,) * (rank - x.dim()) + x._spec.shape)
        y, widths = widened(y), diff(widened(x), 1, dim)
    return (_part(y, dim, None, -1) + _part(y, dim, 1, None)) * widths, dim


def _halved(total: Tensor, y: Tensor, x: Tensor | None) -> Tensor:
    return (total / 2).to(to_float(y._spec.dtype if x is None else promote_types(y._spec.dtype, x._spec.dtype)))


@function(aliases="trapz")
def trapezoid(y: Tensor, x: Tensor | None = None, *, dx: Number | None = None, dim: int = -1) -> Tensor:
    """The integral along a dimension by the trapezoid rule, of samples at the points `x`, or else `dx` apart."""
    if y.dim() and not y.size(dim):
        return y.sum(dim, dtype=y._spec.dtype)
    areas, dim = _doubled_areas("trapezoid", y, x, dx, dim)
    return _halved(areas.sum(dim), y, x)


@function
def cumulative_trapezoid(y: Tensor, x: Tensor | None = None, *, dx: Number | None = None, dim: int = -1) -> Tensor:
    """`trapezoid` up to each sample but the first."""
    areas, dim = _doubled_areas("cumulative_trapezoid", y, x, dx, dim)
    return _halved(areas.cumsum(dim), y, x)
