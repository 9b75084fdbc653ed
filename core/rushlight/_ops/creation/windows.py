"""The windows of spectral analysis. Their shapes are stated here once, for `signal.windows` too."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Unpack

from rushlight._define import function
from rushlight._define.arguments import as_int, as_real
from rushlight._ops.creation.allocation import Options, Placement, constant, placement, widest_float
from rushlight._ops.creation.ranges import iota
from rushlight._tensor import Tensor

Profile = Callable[[Tensor, float], Tensor]
"""A window's values, from the offsets of its samples from the middle, and the offset at which it ends."""

BLACKMAN = (0.42, 0.5, 0.08)


def sampled(profile: Profile, length: int, periodic: bool, where: Placement) -> Tensor:
    """A window. A periodic one is the symmetric one that is longer by a sample, without its last."""
    if length <= 1:
        return constant(1, where, (length,))
    reach = (length if periodic else length - 1) / 2
    return where.finish(profile(offsets(length, reach, where), reach))


def offsets(length: int, middle: float, where: Placement) -> Tensor:
    """How far each sample is past the middle, in the device's best precision."""
    return iota(length, where.device).to(widest_float(where.device)) - middle


def cosine_sum(weights: Sequence[float]) -> Profile:
    """The sum of harmonics that all peak in the middle."""

    def profile(offset: Tensor, reach: float) -> Tensor:
        terms = [(offset / reach * (k * math.pi)).cos_() * weight for k, weight in enumerate(weights)]
        return sum(terms[1:], terms[0])

    return profile


def triangle(offset: Tensor, reach: float) -> Tensor:
    """Bartlett's window."""
    return 1 - offset.abs() / reach


def kaiser(beta: float) -> Profile:
    """Kaiser's window."""
    return lambda offset, reach: (beta * (1 - (offset / reach).square()).sqrt()).i0() / offset.new_full((), beta).i0()


def _window(name: str, profile: Profile, window_length: int, periodic: bool, options: Options) -> Tensor:
    length, where = as_int(window_length), placement(options)
    if length < 0:
        raise RuntimeError(f"{name} requires non-negative window_length, got window_length={length}")
    if not where.dtype.is_floating_point:
        raise RuntimeError(f"{name} expects floating point dtypes, got: {where.dtype}")
    return sampled(profile, length, periodic, where)


@function
def hann_window(window_length: int, periodic: bool = True, **options: Unpack[Options]) -> Tensor:
    """One period of a cosine, raised to run from 0 to 1 and back."""
    return _window("hann_window", cosine_sum((0.5, 0.5)), window_length, periodic, options)


@function
def hamming_window(
    window_length: int, periodic: bool = True, alpha: float = 0.54, beta: float = 0.46, **options: Unpack[Options]
) -> Tensor:
    """One period of a cosine with the amplitude `beta`, raised by `alpha`."""
    return _window("hamming_window", cosine_sum((as_real(alpha), as_real(beta))), window_length, periodic, options)


@function
def blackman_window(window_length: int, periodic: bool = True, **options: Unpack[Options]) -> Tensor:
    """Blackman's sum of three cosines."""
    return _window("blackman_window", cosine_sum(BLACKMAN), window_length, periodic, options)


@function
def bartlett_window(window_length: int, periodic: bool = True, **options: Unpack[Options]) -> Tensor:
    """A triangle from 0 to 1 and back."""
    return _window("bartlett_window", triangle, window_length, periodic, options)


@function
def kaiser_window(window_length: int, periodic: bool = True, beta: float = 12.0, **options: Unpack[Options]) -> Tensor:
    """Kaiser's window, which narrows as `beta` grows."""
    return _window("kaiser_window", kaiser(as_real(beta)), window_length, periodic, options)
