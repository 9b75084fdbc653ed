"""The special functions that statistics cannot do without, exact scaling by powers of two, and `nan_to_num`."""

import math

import numpy as np

from rushlight._dispatch.decompositions import coefficients
from rushlight._dispatch.decompositions.transcendental import polynomial
from rushlight._dispatch.decompositions.value import Value, decomposition, where


@decomposition
def _ldexp(a: Value, b: Value) -> Value:
    # Three powers in range reach from any number to any other. With the most extreme one last, an earlier
    # product can be inexact only if the result is 0 or infinite anyway.
    info = np.finfo(a.dtype.numpy)
    powers = a.constant(np.ldexp(1.0, np.arange(info.minexp, info.maxexp)))
    rest, rows = b.floor(), []
    for _ in range(3):
        part = rest.clamp(info.minexp, info.maxexp - 1)
        rows.append(part - info.minexp)
        rest = rest - part
    for row in reversed(rows):
        a = a * powers.take(row, wrap=False)
    return a


@decomposition
def _nan_to_num(x: Value, nan: Value, limit: Value) -> Value:
    return where(x == x, x.clamp(-limit, limit), nan)


@decomposition
def _erfinv(x: Value) -> Value:
    depth = -((1 - x) * (1 + x)).log()
    root = depth.sqrt()
    tail = where(root < math.inf, root * polynomial(1 / root - 0.3, coefficients.ERFINV_TAIL), root)
    return x * where(depth < 5, polynomial(depth - 2.5, coefficients.ERFINV_CENTRE), tail)


@decomposition
def _lgamma(x: Value) -> Value:
    reflected, whole = x < -0.5, x.round()
    size = where(reflected, 1 - x, x)
    # Up to 2.5, step to the neighbourhood of 2, where a factor takes care of the zero.
    offset = size - size.round()
    steps = where(size < 1.5, abs(size).log(), 0) + where(size > 0.5, 0, size.log1p())
    near = offset * polynomial(offset, coefficients.LGAMMA_NEAR) - steps
    far = (size - 0.5) * (size.log() - 1) + polynomial(1 / size, coefficients.LGAMMA_FAR)
    value = where(size < 2.5, near, far) + 0  # -0 + 0 is +0
    mirrored = math.log(math.pi) - (math.pi * abs(x - whole)).sin().log() - value
    return where(reflected, where(x == whole, math.inf, mirrored), value)


@decomposition
def _digamma(x: Value) -> Value:
    size, offset = where(x < 0, 1 - x, x), x - x.round()
    far = size + 3
    value = far.log() - polynomial(1 / far, coefficients.DIGAMMA) / far - 1 / (size + 2) - 1 / (size + 1) - 1 / size
    return where(x < 0, where(offset == 0, math.nan, value - math.pi / (math.pi * offset).tan()), value)
