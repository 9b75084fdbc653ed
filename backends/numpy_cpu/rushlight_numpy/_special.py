"""The special functions: the common ones from NumPy and the standard library, and the rare ones from SciPy."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rushlight_numpy._arrays import Array, Functions
from rushlight_numpy._elementwise import each

# B(2k) / 2k for the Bernoulli numbers B, from k = 7 down: the asymptotic series of digamma.
_DIGAMMA_SERIES = (1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12, 0)


def _scipy(name: str) -> Callable[..., Any]:
    def function(*arguments: Any) -> Any:
        try:
            from scipy import special
        except ImportError as error:
            raise ImportError(f"the special function {name} comes from SciPy: pip install scipy") from error
        return getattr(special, name)(*arguments)

    return function


def _ldexp(a: Array, b: Array) -> Any:
    return np.ldexp(a, np.floor(b).clip(-4096, 4096).astype(np.int32))


def _erfinv(x: float) -> float:
    from statistics import NormalDist

    if not 0 < abs(x) < 1:
        return x if x == 0 else x * math.inf if abs(x) == 1 else math.nan
    y = -NormalDist().inv_cdf((1 - abs(x)) / 2) / math.sqrt(2)
    # A step of Newton's method restores the digits of a small x that 1 - |x| has lost.
    excess = math.erf(y) - abs(x) if abs(x) < 0.5 else 1 - abs(x) - math.erfc(y)
    return math.copysign(y - excess * math.sqrt(math.pi) / 2 * math.exp(y * y), x)


def _lgamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):  # a pole, or a huge x
        return math.inf


def _digamma(x: Array) -> Any:
    positive = np.where(x < 0, 1 - x, x)
    far = positive + 10
    value = np.log(far) - 0.5 / far - np.polyval(_DIGAMMA_SERIES, far**-2)
    value = value - sum(1 / (positive + k) for k in range(9, 0, -1)) - 1 / positive
    offset = x - np.rint(x)
    return np.where(x < 0, np.where(offset == 0, np.nan, value - np.pi / np.tan(np.pi * offset)), value)


def _positive_zeta(s: Array, q: Array) -> Any:
    # Under a huge power only the first term counts, and SciPy's series overflows.
    return np.where((s > 1e6) & (q > 0), q**-s, _scipy("zeta")(s, q))


def _zeta(s: Array, q: Array) -> Any:
    # SciPy would add the terms below zero one by one. They are the difference of two sums above zero.
    zeta, crosses = _positive_zeta, (q < 0) & (q != np.floor(q)) & ~(s <= 1)
    below = zeta(s, np.ceil(q) - q) - zeta(s, 1 + np.abs(q))
    return np.where(crosses, zeta(s, q - np.floor(q)) + (-1.0) ** s * below, zeta(s, np.where(q < 0, np.floor(q), q)))


def _airy_ai(x: Array) -> Any:
    return _scipy("airy")(np.where(np.isfinite(x), np.minimum(x, 200), x))[0]  # 0 by then, but SciPy goes on to NaN


FUNCTIONS: Functions = {
    "gcd": np.gcd,
    "ldexp": _ldexp,
    "nan_to_num": lambda x, nan, limit: np.select([x != x, x > limit, x < -limit], [nan, limit, -limit], x),
    "erfinv": each(_erfinv),
    "erfcx": _scipy("erfcx"),
    "ndtri": _scipy("ndtri"),
    "lgamma": each(_lgamma),
    "digamma": _digamma,
    "igamma": _scipy("gammainc"),
    "igammac": _scipy("gammaincc"),
    "zeta": _zeta,
    "bessel_j0": _scipy("j0"),
    "bessel_j1": _scipy("j1"),
    "bessel_y0": _scipy("y0"),
    "bessel_y1": _scipy("y1"),
    "airy_ai": _airy_ai,
    "bessel_i0": np.i0,
    "bessel_i0e": _scipy("i0e"),
    "bessel_i1e": _scipy("i1e"),
    "bessel_k0e": _scipy("k0e"),
    "bessel_k1e": _scipy("k1e"),
}
