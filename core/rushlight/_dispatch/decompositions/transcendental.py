"""The elementary functions and the error function, from exp, log, sin, cos, pow, sqrt and three polynomials."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from rushlight._dispatch.decompositions import coefficients
from rushlight._dispatch.decompositions.value import Value, decomposition, where

# Beyond this, 1 + x * x is x * x in any precision; below it, x * x is finite in float32.
_LARGE = 2.0**30


def polynomial(x: Value, tables: Mapping[str, Sequence[float]]) -> Value:
    """Horner's rule on the table for the dtype of x, which starts with the highest power."""
    first, second, *others = tables[x.dtype.name]
    total = x.muladd(first, second)
    for coefficient in others:
        total = total.muladd(x, coefficient)
    return total


@decomposition
def _rsqrt(x: Value) -> Value:
    return 1 / x.sqrt()


@decomposition
def _hypot(a: Value, b: Value) -> Value:
    # Scaling by a power of two is exact, and brings the larger square into range.
    step, size = 2.0 ** (np.finfo(a.dtype.numpy).maxexp * 3 // 8), abs(a) + abs(b)
    scale = where(size > step, step**-2, where(size < 1 / step, step**2, 1, a.dtype))
    x, y = a * scale, b * scale
    return where((abs(a) == math.inf) | (abs(b) == math.inf), math.inf, (x * x + y * y).sqrt() / scale)


@decomposition
def _exp2(x: Value) -> Value:
    return 2**x


@decomposition
def _expm1(x: Value) -> Value:
    # (e - 1) / log(e) varies slowly, so the rounding error of e cancels out of it.
    e = x.exp()
    rise = e - 1
    return where(e == 1, x, where(abs(x) < 1, rise * (x / e.log()), rise))


@decomposition
def _log1p(x: Value) -> Value:
    # Likewise log(u) / (u - 1), and the rounding error of u.
    u = 1 + x
    return where(u == 1, x, u.log() * where(x < 1, x / (u - 1), 1))


def _logarithm(x: Value, base: int, exponents: range) -> Value:
    """The logarithm to a base, exact at the powers with these exponents."""
    estimate = x.log() / math.log(base)
    nearest = (estimate + 0.5).floor()
    row = where((nearest > exponents.start) & (nearest < exponents.stop), nearest - exponents.start, 0)
    powers = x.constant(float(base) ** np.arange(exponents.start, exponents.stop))
    return where(powers.take(row, wrap=False) == x, nearest, estimate)


@decomposition
def _log2(x: Value) -> Value:
    info = np.finfo(x.dtype.numpy)
    return _logarithm(x, 2, range(info.minexp - info.nmant, info.maxexp))


@decomposition
def _log10(x: Value) -> Value:
    highest = int(math.log10(np.finfo(x.dtype.numpy).max))
    return _logarithm(x, 10, range(1 - highest, 1 + highest))


@decomposition
def _sigmoid(x: Value) -> Value:
    e = (-abs(x)).exp()
    return where(x < 0, e, 1) / (1 + e)


@decomposition
def _tan(x: Value) -> Value:
    return x.sin() / x.cos()


@decomposition
def _atan2(a: Value, b: Value) -> Value:
    rise, span = abs(a), abs(b)
    steep = rise > span
    # Two zeros have the slope 0, and two infinities the slope 1.
    slope = where(rise == span, rise.sign(), where(steep, span / rise, rise / span))
    angle = slope * polynomial(slope * slope, coefficients.ATAN)
    angle = where(steep, math.pi / 2 - angle, angle)
    return where(b.signbit(), math.pi - angle, angle).copysign(a)


@decomposition
def _atan(x: Value) -> Value:
    return x.atan2(1)


def _other_leg(x: Value) -> Value:
    """sqrt(1 - x * x), without cancellation near 1."""
    return ((1 - x) * (1 + x)).sqrt()


@decomposition
def _asin(x: Value) -> Value:
    return x.atan2(_other_leg(x))


@decomposition
def _acos(x: Value) -> Value:
    return _other_leg(x).atan2(x)


def _halved(total: Value, size: Value) -> Value:
    """total / 2, where total is exp(size) +- exp(-size), which overflows before its half does."""
    return where(total < math.inf, total / 2, (size - 1).exp() * (math.e / 2))


@decomposition
def _sinh(x: Value) -> Value:
    size = abs(x)
    rise = size.expm1()
    return _halved(rise + rise / (rise + 1), size).copysign(x)


@decomposition
def _cosh(x: Value) -> Value:
    size = abs(x)
    e = size.exp()
    return _halved(e + 1 / e, size)


@decomposition
def _tanh(x: Value) -> Value:
    rise = (2 * abs(x).minimum(20)).expm1()  # tanh(20) rounds to 1
    return (rise / (rise + 2)).copysign(x)


@decomposition
def _asinh(x: Value) -> Value:
    size, square = abs(x), x * x
    moderate = (size + square / (1 + (1 + square).sqrt())).log1p()
    return where(size < _LARGE, moderate, size.log() + math.log(2)).copysign(x)


@decomposition
def _acosh(x: Value) -> Value:
    moderate = (x - 1 + (x - 1).sqrt() * (x + 1).sqrt()).log1p()
    return where(x < _LARGE, moderate, x.log() + math.log(2))


@decomposition
def _atanh(x: Value) -> Value:
    size = abs(x)
    return ((2 * size / (1 - size)).log1p() / 2).copysign(x)


@decomposition
def _erf(x: Value) -> Value:
    size = abs(x)
    return where(size < 1, x * polynomial(x * x, coefficients.ERF), (1 - size.erfc()).copysign(x))


@decomposition
def _erfc(x: Value) -> Value:
    size = abs(x).minimum(28)  # erfc(28) rounds to 0
    scaled = polynomial((size - 3) / (size + 3), coefficients.ERFC) / (1 + 2 * size)
    # exp would magnify the rounding error of size * size; the square of its first 11 bits has none.
    head = (size * 64).floor() / 64
    tail = scaled * ((head - size) * (head + size)).exp() * (-head * head).exp()
    return where(x < 0, 2 - tail, tail)
