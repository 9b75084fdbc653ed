"""Discrete Fourier transforms, of any length, in time proportional to n log n. None of them divides by n."""

from rushlight._base.dtypes import COMPLEXES, float32, float64
from rushlight.plugin._kernel import Kernel

_REALS = frozenset({float32, float64})

KERNELS = (
    Kernel(
        "fft",
        "x: T[n] -> out: T[n]",
        COMPLEXES,
        "out[j] is the sum over t of x[t] * exp(-2 pi i j t / n); with `inverse`, of x[t] * exp(2 pi i j t / n).",
        ulps=16,
        bound="norm",
        attributes={"inverse": bool},
    ),
    Kernel(
        "rfft",
        "x: T[n] -> out: complex[k]",
        _REALS,
        "The first k = n // 2 + 1 elements of the `fft` of x.",
        ulps=16,
        bound="norm",
        expects={"k": lambda n: [n // 2 + 1]},
        attributes={"k": int},
    ),
    Kernel(
        "irfft",
        "x: complex[k] -> out: T[n]",
        _REALS,
        "The inverse `fft` of the n elements that start with x and go on with y[j] = conj(x[n - j]), where k = n // 2 "
        "+ 1. The imaginary part of x[0] is taken as 0, and for an even n so is that of x[k - 1].",
        ulps=16,
        bound="norm",
        expects={"k": lambda n: [n // 2 + 1]},
        attributes={"n": int},
    ),
)
