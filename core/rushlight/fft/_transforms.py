"""The transforms over any dimensions, of which every public one is a case. They go one dimension at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rushlight._base.dtypes import HALVES, is_inexact
from rushlight._base.promotion import get_default_dtype
from rushlight._define import differentiable, named
from rushlight._define.arguments import Ints, as_dims, as_ints
from rushlight._dispatch.running import run_along
from rushlight._ops.shapes.joining import cat
from rushlight._tensor import Tensor

_NORMS = (None, "backward", "forward", "ortho")


def _complex_backward(grad: Tensor, dim: int, inverse: bool, scale: float) -> Tensor:
    return _complex(grad, dim, not inverse, scale)


@differentiable("FftC2CBackward0", x=_complex_backward)
def _complex(x: Tensor, dim: int, inverse: bool, scale: float) -> Tensor:
    return _scaled(run_along(Tensor, "fft", x, dim, inverse=inverse), scale)


def _halving_backward(grad: Tensor, x_shape: Sequence[int], dim: int, scale: float) -> Tensor:
    return _from_half(_mirrored_times(grad, dim, x_shape[dim], 0.5), dim, x_shape[dim], scale)


@differentiable("FftR2CBackward0", x=_halving_backward)
def _to_half(x: Tensor, dim: int, scale: float) -> Tensor:
    return _scaled(run_along(Tensor, "rfft", x, dim, k=x._spec.shape[dim] // 2 + 1), scale)


@differentiable("FftC2RBackward0", x=lambda grad, dim, n, scale: _mirrored_times(_to_half(grad, dim, scale), dim, n, 2))
def _from_half(x: Tensor, dim: int, n: int, scale: float) -> Tensor:
    return _scaled(run_along(Tensor, "irfft", x, dim, x._spec.dtype.to_real(), n=n), scale)


def _scaled(fresh: Tensor, scale: float) -> Tensor:
    """A new tensor times a number, in place, and part by part where the device can view it so."""
    if scale != 1:
        has_parts = fresh.is_complex() and fresh._storage.reinterpreted(fresh._spec.dtype.to_real()) is not None
        (fresh._view_as_real() if has_parts else fresh).mul_(scale)
    return fresh


def _mirrored_times(half: Tensor, dim: int, n: int, factor: float) -> Tensor:
    """Half of a spectrum of n elements, with a factor on those that also stand for their mirror images."""
    result = half.clone()
    result.narrow(dim, 1, (n - 1) // 2).mul_(factor)
    return result


def resized(x: Tensor, dim: int, size: int) -> Tensor:
    """The tensor cut short, or continued with zeros, along a dimension that counts from the front."""
    shape = x._spec.shape
    if size <= shape[dim]:
        return x if size == shape[dim] else x.narrow(dim, 0, size)
    return cat((x, x.new_zeros(()).expand(*shape[:dim], size - shape[dim], *shape[dim + 1 :])), dim)


def _inexact(x: Tensor) -> Tensor:
    x = x if is_inexact(x._spec.dtype) else x.to(get_default_dtype())
    if x._spec.dtype in HALVES:
        raise RuntimeError(f"Unsupported dtype {x._spec.dtype} for a Fourier transform; convert it with float()")
    return x


def _lengths(x: Tensor, s: Ints | None, dim: Ints | None, *, from_half: bool = False) -> dict[int, int]:
    """The length of the signal along each dimension that is transformed, in the order given."""
    shape, sizes = x._spec.shape, None if s is None else as_ints(s)
    if dim is None and sizes is not None and len(sizes) > len(shape):
        raise RuntimeError(f"Got shape with {len(sizes)} values but input tensor only has {len(shape)} dimensions.")
    if dim is not None and as_ints(dim) and not shape:
        raise IndexError(f"Dimension specified as {as_ints(dim)[0]} but tensor has no dimensions")
    count = len(shape if sizes is None else sizes)
    dims = range(len(shape) - count, len(shape)) if dim is None else as_dims(dim, len(shape))
    if sizes is not None and len(sizes) != len(dims):
        raise RuntimeError(f"When given, dim and shape arguments must have the same length, but they are {dim} and {s}")
    lengths = {}
    for each, size in zip(dims, sizes or [-1] * len(dims), strict=True):
        own = 2 * (shape[each] - 1) if from_half and each == dims[-1] else shape[each]
        lengths[each] = valid_length(own if size == -1 else size)
    return lengths


def valid_length(n: int) -> int:
    """The length of a signal, which must have a sample."""
    if n < 1:
        raise RuntimeError(f"Invalid number of data points ({n}) specified")
    return n


def _scale(norm: str | None, lengths: dict[int, int], inverse: bool) -> float:
    if norm not in _NORMS:
        raise RuntimeError(f'Invalid normalization mode: "{norm}"; expected one of {_NORMS}')
    count = math.prod(lengths.values())
    return count**-0.5 if norm == "ortho" else 1 / count if (norm == "forward") != inverse else 1


def _over(x: Tensor, lengths: dict[int, int], inverse: bool, scale: float = 1) -> Tensor:
    for dim, size in sorted(lengths.items(), reverse=True):
        x, scale = _complex(resized(x, dim, size), dim, inverse, scale), 1
    return x


def _last(name: str, lengths: dict[int, int]) -> tuple[int, int]:
    if not lengths:
        raise RuntimeError(f"{name} must transform at least one axis")
    return lengths.popitem()


def full(x: Tensor, s: Ints | None, dim: Ints | None, norm: str | None, *, inverse: bool) -> Tensor:
    """The complex transform, or its inverse."""
    x, lengths = _inexact(x), _lengths(x, s, dim)
    result = _over(x.to(x._spec.dtype.to_complex()), lengths, inverse, _scale(norm, lengths, inverse))
    if result is x:
        return result.clone()
    return result if x.is_complex() or len(lengths) != 1 else named("FftR2CBackward0", result)


def to_half(name: str, x: Tensor, s: Ints | None, dim: Ints | None, norm: str | None, *, inverse: bool) -> Tensor:
    """`full` of a real signal, without the elements along the last of the dimensions that follow from the others."""
    if x.is_complex():
        raise RuntimeError(f"{name} expects a real input tensor, but got {x._spec.dtype}")
    lengths = _lengths(x, s, dim)
    scale, (last, size) = _scale(norm, lengths, inverse), _last(name, lengths)
    result = _over(_to_half(resized(_inexact(x), last, size), last, scale), lengths, False)
    return result.conj_physical() if inverse else result


def from_half(name: str, x: Tensor, s: Ints | None, dim: Ints | None, norm: str | None, *, inverse: bool) -> Tensor:
    """`full` of a Hermitian signal, of which half is given, and whose transform is real."""
    x, lengths = _inexact(x), _lengths(x, s, dim, from_half=True)
    scale, (last, size) = _scale(norm, lengths, inverse), _last(name, lengths)
    half = resized(x, last, size // 2 + 1).to(x._spec.dtype.to_complex())
    return _from_half(_over(half if inverse else half.conj(), lengths, True), last, size, scale)
