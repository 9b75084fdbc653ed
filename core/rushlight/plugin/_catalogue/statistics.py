"""Reductions and scans that save passes over memory, or that no composition does in linear time."""

from rushlight._dtypes import COMPLEXES, FLOATS, REALS
from rushlight.plugin._kernel import Kernel

_SCAN = "x: T[n] -> out: T[n]"

KERNELS = (
    Kernel(
        "variance",
        "x: T[n] -> out: T",
        FLOATS,
        "The mean of the squared deviations from the mean, accurate however large that mean is: exactly 0 if all "
        "elements are equal, and NaN if any is not finite. Unspecified if the sum of those squares overflows.",
        ulps=64,
        expects={"x": (-1e15, 1e15)},
    ),
    Kernel("cummax", _SCAN, REALS, "The largest element of each prefix, as `max` defines it.", either_zero=True),
    Kernel("cummin", _SCAN, REALS, "The smallest element of each prefix, as `min` defines it.", either_zero=True),
    Kernel(
        "logcumsumexp",
        _SCAN,
        FLOATS | COMPLEXES,
        "log(sum(exp(x))) of each prefix, without overflow or underflow on the way. An imaginary part may be off by "
        "a multiple of 2 pi.",
        ulps=32,
        bound="unit",
    ),
)
