"""Windows of M samples: symmetric ones for designing filters, or with `sym=False` periodic ones for spectra."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Unpack

from rushlight._base.dtypes import float32, float64
from rushlight._define.arguments import as_int, as_real
from rushlight._ops.creation import windows as _shapes
from rushlight._ops.creation.allocation import Options, Placement, placement
from rushlight._tensor import Tensor

__all__ = [
    "bartlett",
    "blackman",
    "cosine",
    "exponential",
    "gaussian",
    "general_cosine",
    "general_hamming",
    "hamming",
    "hann",
    "kaiser",
    "nuttall",
]

_NUTTALL = (0.3635819, 0.4891775, 0.1365995, 0.0106411)


def _checked(name: str, M: int, options: Options) -> tuple[int, Placement]:
    length, where = as_int(M), placement(options)
    if length < 0:
        raise ValueError(f"{name} requires non-negative window length, got M={length}")
    if where.dtype not in (float32, float64):
        raise ValueError(f"{name} expects float32 or float64 dtypes, got: {where.dtype}")
    return length, where


def _window(name: str, profile: _shapes.Profile, M: int, sym: bool, options: Options) -> Tensor:
    length, where = _checked(name, M, options)
    return _shapes.sampled(profile, length, not sym, where)


def bartlett(M: int, *, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """A triangle from 0 to 1 and back."""
    return _window("bartlett", _shapes.triangle, M, sym, options)


def cosine(M: int, *, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """Half a period of a sine, whose zeros lie half a sample beyond the ends."""
    return _window("cosine", lambda offset, reach: (offset * (math.pi / (2 * reach + 1))).cos_(), M, sym, options)


def exponential(
    M: int, *, center: float | None = None, tau: float = 1.0, sym: bool = True, **options: Unpack[Options]
) -> Tensor:
    """exp(-distance / tau), from the middle or, if it is not symmetric, from any `center`."""
    if not tau > 0:
        raise ValueError(f"Tau must be positive, got: {tau} instead.")

    def decay(offset: Tensor, reach: float = 0) -> Tensor:
        return (offset.abs() / -tau).exp_()

    if center is None:
        return _window("exponential", decay, M, sym, options)
    if sym:
        raise ValueError(f"Center must be None for symmetric windows, but got {center}")
    length, where = _checked("exponential", M, options)
    return where.finish(decay(_shapes.offsets(length, as_real(center), where)))


def gaussian(M: int, *, std: float = 1.0, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """A bell curve of height 1, with a standard deviation of `std` samples."""
    if not std > 0:
        raise ValueError(f"Standard deviation must be positive, got: {std} instead.")
    return _window("gaussian", lambda offset, reach: ((offset / std).square() / -2).exp_(), M, sym, options)


def kaiser(M: int, *, beta: float = 12.0, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """Kaiser's window, which narrows as `beta` grows."""
    if not beta >= 0:
        raise ValueError(f"beta must be non-negative, got: {beta} instead.")
    return _window("kaiser", _shapes.kaiser(as_real(beta)), M, sym, options)


def general_cosine(M: int, *, a: Iterable[float], sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """A sum of harmonics that all peak in the middle, with the weights `a`, of which the first is the constant's."""
    if not isinstance(a, Iterable):
        raise TypeError(f"Coefficients must be a list/tuple, not {type(a).__name__}")
    if not (weights := [as_real(each) for each in a]):
        raise ValueError("Coefficients cannot be empty")
    return _window("general_cosine", _shapes.cosine_sum(weights), M, sym, options)


def general_hamming(M: int, *, alpha: float = 0.54, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """One period of a cosine around the level `alpha`, which peaks at 1."""
    return general_cosine(M, a=(alpha, 1 - alpha), sym=sym, **options)


def hamming(M: int, *, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """The raised cosine that nearly cancels the first side lobe."""
    return general_hamming(M, sym=sym, **options)


def hann(M: int, *, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """One period of a cosine, raised to run from 0 to 1 and back."""
    return general_hamming(M, alpha=0.5, sym=sym, **options)


def blackman(M: int, *, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """Blackman's sum of three cosines."""
    return general_cosine(M, a=_shapes.BLACKMAN, sym=sym, **options)


def nuttall(M: int, *, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """Nuttall's sum of four cosines, with the lowest side lobes."""
    return general_cosine(M, a=_NUTTALL, sym=sym, **options)
