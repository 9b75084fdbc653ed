"""Discrete Fourier transforms, of any length.

`n` or `s` is the length of the signal, to which the input is cut or padded with zeros; in `s`, -1 keeps a length.
`norm` says which direction is divided by the number of samples: "backward", which is the default, "forward", or with
"ortho" both by its root.
"""

from __future__ import annotations

from typing import Unpack

from rushlight._base.dtypes import is_inexact
from rushlight._define import public
from rushlight._define.arguments import Ints, as_dims, as_int, as_scalar
from rushlight._ops.creation.allocation import Options, placement, widest_float
from rushlight._ops.creation.ranges import arange
from rushlight._tensor import Tensor
from rushlight.fft._transforms import from_half, full, to_half, valid_length

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "hfft2",
    "hfftn",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "ihfft2",
    "ihfftn",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]


def _one(n: int | None) -> int | None:
    return None if n is None else valid_length(as_int(n))


@public(out=True)
def fft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The Fourier transform along one dimension."""
    return full(input, _one(n), as_int(dim), norm, inverse=False)


@public(out=True)
def fft2(input: Tensor, s: Ints | None = None, dim: Ints = (-2, -1), norm: str | None = None) -> Tensor:
    """`fftn`, by default over the last two dimensions."""
    return full(input, s, dim, norm, inverse=False)


@public(out=True)
def fftn(input: Tensor, s: Ints | None = None, dim: Ints | None = None, norm: str | None = None) -> Tensor:
    """`fft` along several dimensions: by default the last `len(s)`, or all."""
    return full(input, s, dim, norm, inverse=False)


@public(out=True)
def ifft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The inverse of `fft`."""
    return full(input, _one(n), as_int(dim), norm, inverse=True)


@public(out=True)
def ifft2(input: Tensor, s: Ints | None = None, dim: Ints = (-2, -1), norm: str | None = None) -> Tensor:
    """`ifftn`, by default over the last two dimensions."""
    return full(input, s, dim, norm, inverse=True)


@public(out=True)
def ifftn(input: Tensor, s: Ints | None = None, dim: Ints | None = None, norm: str | None = None) -> Tensor:
    """The inverse of `fftn`."""
    return full(input, s, dim, norm, inverse=True)


@public(out=True)
def rfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The first n // 2 + 1 elements of the `fft` of a real signal; the others are their conjugates."""
    return to_half("rfft", input, _one(n), as_int(dim), norm, inverse=False)


@public(out=True)
def rfft2(input: Tensor, s: Ints | None = None, dim: Ints = (-2, -1), norm: str | None = None) -> Tensor:
    """`rfftn`, by default over the last two dimensions."""
    return to_half("rfft2", input, s, dim, norm, inverse=False)


@public(out=True)
def rfftn(input: Tensor, s: Ints | None = None, dim: Ints | None = None, norm: str | None = None) -> Tensor:
    """`fftn` of a real signal, halved along the last of the dimensions as by `rfft`."""
    return to_half("rfftn", input, s, dim, norm, inverse=False)


@public(out=True)
def irfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The inverse of `rfft`. By default the signal has an even length."""
    return from_half("irfft", input, _one(n), as_int(dim), norm, inverse=True)


@public(out=True)
def irfft2(input: Tensor, s: Ints | None = None, dim: Ints = (-2, -1), norm: str | None = None) -> Tensor:
    """`irfftn`, by default over the last two dimensions."""
    return from_half("irfft2", input, s, dim, norm, inverse=True)


@public(out=True)
def irfftn(input: Tensor, s: Ints | None = None, dim: Ints | None = None, norm: str | None = None) -> Tensor:
    """The inverse of `rfftn`."""
    return from_half("irfftn", input, s, dim, norm, inverse=True)


@public(out=True)
def hfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The real `fft` of a Hermitian signal, from its first half. By default the signal has an even length."""
    return from_half("hfft", input, _one(n), as_int(dim), norm, inverse=False)


@public(out=True)
def hfft2(input: Tensor, s: Ints | None = None, dim: Ints = (-2, -1), norm: str | None = None) -> Tensor:
    """`hfftn`, by default over the last two dimensions."""
    return from_half("hfft2", input, s, dim, norm, inverse=False)


@public(out=True)
def hfftn(input: Tensor, s: Ints | None = None, dim: Ints | None = None, norm: str | None = None) -> Tensor:
    """The real `fftn` of a Hermitian signal, of which half is given along the last of the dimensions."""
    return from_half("hfftn", input, s, dim, norm, inverse=False)


@public(out=True)
def ihfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The inverse of `hfft`."""
    return to_half("ihfft", input, _one(n), as_int(dim), norm, inverse=True)


@public(out=True)
def ihfft2(input: Tensor, s: Ints | None = None, dim: Ints = (-2, -1), norm: str | None = None) -> Tensor:
    """`ihfftn`, by default over the last two dimensions."""
    return to_half("ihfft2", input, s, dim, norm, inverse=True)


@public(out=True)
def ihfftn(input: Tensor, s: Ints | None = None, dim: Ints | None = None, norm: str | None = None) -> Tensor:
    """The inverse of `hfftn`."""
    return to_half("ihfftn", input, s, dim, norm, inverse=True)


def _frequencies(name: str, n: int, d: float, options: Options, *, half: bool) -> Tensor:
    n, where = as_int(n), placement(options)
    if not is_inexact(where.dtype):
        raise RuntimeError(f"{name} requires a floating point or complex dtype, but got {where.dtype}")
    if n < 0:
        raise RuntimeError(f"{name}: Trying to create tensor with negative dimension {n}")
    start, stop = (0, n // 2 + 1) if half else (-(n // 2), n - n // 2)
    cycles = arange(start, stop, dtype=widest_float(where.device), device=where.device)
    return where.finish((cycles if half else ifftshift(cycles)) / (n * as_scalar(d)))


@public(out=True)
def fftfreq(n: int, d: float = 1.0, **options: Unpack[Options]) -> Tensor:
    """The frequency of each element of the `fft` of n samples that are d apart. The negative ones come last."""
    return _frequencies("fftfreq", n, d, options, half=False)


@public(out=True)
def rfftfreq(n: int, d: float = 1.0, **options: Unpack[Options]) -> Tensor:
    """The frequency of each element of the `rfft` of n samples that are d apart."""
    return _frequencies("rfftfreq", n, d, options, half=True)


def _shifted(input: Tensor, dim: Ints | None, direction: int) -> Tensor:
    shape = input._spec.shape
    dims = tuple(range(len(shape))) if dim is None else as_dims(dim, len(shape))
    return input.roll([direction * (shape[each] // 2) for each in dims], dims)


@public()
def fftshift(input: Tensor, dim: Ints | None = None) -> Tensor:
    """A spectrum with its frequencies in ascending order along some dimensions, by default all."""
    return _shifted(input, dim, 1)


@public()
def ifftshift(input: Tensor, dim: Ints | None = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shifted(input, dim, -1)
