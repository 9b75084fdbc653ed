"""The special functions, and the rarer elementwise kernels. Those without a decomposition run on the host."""

import math

from rushlight._base.dtypes import FLOATS, INTEGERS
from rushlight.plugin._kernel import Bound, Kernel

_UNARY = "x: T -> out: T"
_INCOMPLETE_GAMMA = "a: T, x: T -> out: T"


def _function(name: str, meaning: str, ulps: float, bound: Bound = "result") -> Kernel:
    return Kernel(name, _UNARY, FLOATS, meaning, ulps=ulps, bound=bound)


def _oscillating(name: str, meaning: str, reach: float) -> Kernel:
    """A function whose phase, far from 0, is lost to the rounding of x."""
    meaning += f" Its accuracy is unspecified where |x| exceeds {reach}."
    return Kernel(name, _UNARY, FLOATS, meaning, ulps=64, bound="unit", expects={"x": (-reach, reach)})


KERNELS = (
    Kernel(
        "gcd",
        "a: T, b: T -> out: T",
        INTEGERS,
        "The greatest common divisor of |a| and |b|, which wraps if it does not fit. That of 0 and 0 is 0.",
    ),
    Kernel(
        "ldexp",
        "a: T, b: T -> out: T",
        FLOATS,
        "a times 2 to the power floor(b), rounded once, however far that power is out of range. An infinite b counts "
        "as a huge one. b is not NaN.",
        expects={"b": (-math.inf, math.inf)},
    ),
    Kernel(
        "nan_to_num",
        "x: T, nan: T, limit: T -> out: T",
        FLOATS,
        "nan where x is NaN, limit where x is above that, -limit where x is below that, and otherwise x. nan and limit "
        "are usually scalars, and limit is not negative or NaN.",
        expects={"limit": (0, math.inf)},
    ),
    # The error function and the normal distribution
    _function("erfinv", "The inverse of `erf`: infinite at 1 and -1, and NaN beyond.", 8),
    _function("erfcx", "exp(x * x) * erfc(x), without overflow on the way.", 16, "exponential"),
    _function(
        "ndtri", "The quantile of the standard normal distribution: infinite at 0 and 1, and NaN beyond.", 16, "unit"
    ),
    # The gamma function
    _function("lgamma", "log(|gamma(x)|): 0 at 1 and 2, and +inf at the poles and at both infinities.", 64, "unit"),
    _function(
        "digamma", "The derivative of `lgamma`: -inf at +0, +inf at -0, NaN at negative integers and -inf.", 64, "unit"
    ),
    Kernel(
        "igamma",
        _INCOMPLETE_GAMMA,
        FLOATS,
        "The regularised lower incomplete gamma function. NaN if a or x is negative, or both are 0, or both infinite.",
        ulps=256,
        bound="unit",
    ),
    Kernel("igammac", _INCOMPLETE_GAMMA, FLOATS, "1 - igamma(a, x), accurate for large x too.", ulps=256, bound="unit"),
    Kernel(
        "zeta",
        "s: T, q: T -> out: T",
        FLOATS,
        "The sum of (q + k) to the power -s over k = 0, 1, 2 and so on. In this order: +inf if s is 1, NaN if s is "
        "less, +inf if q is 0 or a negative integer, and NaN if q is negative and s is no integer.",
        ulps=256,
        bound="unit",
    ),
    # Bessel functions
    _oscillating("bessel_j0", "The Bessel function of the first kind and order 0.", 1000),
    _oscillating("bessel_j1", "The Bessel function of the first kind and order 1.", 1000),
    _oscillating("bessel_y0", "The Bessel function of the second kind and order 0: -inf at 0, and NaN below.", 1000),
    _oscillating("bessel_y1", "The Bessel function of the second kind and order 1: -inf at 0, and NaN below.", 1000),
    _oscillating("airy_ai", "The Airy function of the first kind.", 10),
    Kernel(
        "bessel_i0",
        _UNARY,
        FLOATS,
        "The modified Bessel function of the first kind and order 0. It may be +inf where exp(|x|) is.",
        ulps=16,
        expects={"x": (-88, 88)},
    ),
    _function("bessel_i0e", "exp(-|x|) times the modified Bessel function of the first kind and order 0.", 16),
    _function("bessel_i1e", "exp(-|x|) times the modified Bessel function of the first kind and order 1.", 16),
    _function("bessel_k0e", "exp(x) times the modified Bessel function of the second kind and order 0.", 16),
    _function("bessel_k1e", "exp(x) times the modified Bessel function of the second kind and order 1.", 16),
)
