"""Kernels that work on each element by itself.

Unless a meaning says otherwise, floating point follows IEEE 754 and C's Annex F (denormals, signed
zeros, infinities and NaN), the sign and payload of a NaN are unspecified, and integers wrap around.
"""

import math

from rushlight._base.dtypes import BOOLS, COMPLEXES, DTYPES, FLOATS, INTEGERS, REALS, DType
from rushlight.plugin._kernel import Kernel

_UNARY = "x: T -> out: T"
_BINARY = "a: T, b: T -> out: T"
_COMPARISON = "a: T, b: T -> out: bool"

_BITS = BOOLS | INTEGERS
_ORDERED = INTEGERS | FLOATS
_INEXACT = FLOATS | COMPLEXES
_NUMBERS = _ORDERED | COMPLEXES

_NOT_NAN = (-math.inf, math.inf)


def _function(name: str, meaning: str, ulps: float, dtypes: frozenset[DType] = _INEXACT) -> Kernel:
    return Kernel(name, _UNARY, dtypes, meaning, ulps=ulps)


KERNELS = (
    Kernel(
        "copy",
        _UNARY,
        DTYPES,
        "x, converted to T. To bool: whether it is nonzero, as NaN is. Between integers: wrapped. From floating "
        "point to an integer: truncated, and unspecified if that does not fit. To floating point: rounded to "
        "nearest even, and to a half type by way of float32. From complex to a real number: the real part.",
        required=True,
        addresses=True,
    ),
    # Arithmetic
    Kernel("add", _BINARY, DTYPES, "a + b. For bool, a or b.", required=True),
    Kernel("mul", _BINARY, DTYPES, "a * b. For bool, a and b.", required=True, complex_ulps=3),
    Kernel("div", _BINARY, _INEXACT, "a / b.", required=True, complex_ulps=4),
    Kernel(
        "idiv",
        _BINARY,
        INTEGERS,
        "a / b, rounded towards zero. The most negative integer divided by -1 wraps.",
        required=True,
        divides=True,
    ),
    Kernel(
        "fmod",
        _BINARY,
        _ORDERED,
        "The remainder of a / b rounded towards zero, which has the sign of a.",
        required=True,
        divides=True,
    ),
    Kernel("pow", _BINARY, _INEXACT, "a to the power b.", required=True, ulps=4),
    Kernel("sub", _BINARY, _NUMBERS, "a - b."),
    Kernel("neg", _UNARY, _NUMBERS, "-x."),
    Kernel("abs", "x: T -> out: real", _NUMBERS, "|x|. That of the most negative integer wraps.", complex_ulps=3),
    Kernel("sign", _UNARY, _ORDERED, "1 above zero, -1 below, otherwise +0, for NaN too."),
    Kernel(
        "muladd",
        "a: T, b: T, c: T -> out: T",
        DTYPES,
        "a * b + c. The product may or may not be rounded.",
        ulps=1,
        bound="terms",
    ),
    Kernel("ipow", _BINARY, INTEGERS, "a to the power b. With a negative b it is 0, unless a is 1 or -1."),
    Kernel(
        "floor_divide",
        _BINARY,
        _ORDERED,
        "a // b as Python defines it. A floating-point a // 0 is a / 0, and an infinite a otherwise gives NaN.",
        divides=True,
    ),
    Kernel(
        "remainder",
        _BINARY,
        _ORDERED,
        "fmod(a, b), plus b where that is nonzero and its sign is not that of b.",
        divides=True,
    ),
    # Comparison and selection
    Kernel("lt", _COMPARISON, REALS, "a < b.", required=True),
    Kernel("eq", _COMPARISON, DTYPES, "a == b.", required=True),
    Kernel("where", "condition: bool, a: T, b: T -> out: T", DTYPES, "a if condition, otherwise b.", required=True),
    Kernel("le", _COMPARISON, REALS, "a <= b, which is false with a NaN."),
    Kernel("ne", _COMPARISON, DTYPES, "a != b, which is true with a NaN."),
    Kernel("maximum", _BINARY, REALS, "The larger, or NaN if either is. Of +0 and -0, either.", either_zero=True),
    Kernel("minimum", _BINARY, REALS, "The smaller, or NaN if either is. Of +0 and -0, either.", either_zero=True),
    Kernel(
        "clamp",
        "x: T, low: T, high: T -> out: T",
        REALS,
        "minimum(maximum(x, low), high), and x itself where it equals a bound, be it a zero of the other sign.",
    ),
    # Bits and signs
    Kernel("and", _BINARY, _BITS, "Bitwise and.", required=True),
    Kernel("xor", _BINARY, _BITS, "Bitwise exclusive or.", required=True),
    Kernel("or", _BINARY, _BITS, "Bitwise or."),
    Kernel("shift_left", _BINARY, INTEGERS, "a << b, and 0 where b is negative or at least the width of T."),
    Kernel(
        "shift_right",
        _BINARY,
        INTEGERS,
        "a >> b, keeping the sign. Where b is negative or at least the width of T, every bit is shifted out.",
    ),
    Kernel(
        "signbit",
        "x: T -> out: bool",
        FLOATS,
        "Whether the sign is negative, as that of -0 is. Unspecified for NaN.",
        expects={"x": _NOT_NAN},
    ),
    Kernel(
        "copysign",
        _BINARY,
        FLOATS,
        "The magnitude of a with the sign of b, or with either if b is NaN.",
        expects={"b": _NOT_NAN},
    ),
    # Rounding
    Kernel("floor", _UNARY, FLOATS, "x rounded down to an integer.", required=True),
    _function("ceil", "x rounded up to an integer.", 0, FLOATS),
    _function("trunc", "x rounded towards zero to an integer.", 0, FLOATS),
    _function("round", "x rounded to the nearest integer, and halves to the even one.", 0, FLOATS),
    # Roots, exponentials and logarithms
    Kernel("sqrt", _UNARY, _INEXACT, "The square root.", required=True, complex_ulps=4),
    Kernel("exp", _UNARY, _INEXACT, "e to the power x.", required=True, ulps=4),
    Kernel("log", _UNARY, _INEXACT, "The natural logarithm.", required=True, ulps=4),
    _function("rsqrt", "1 / sqrt(x).", 4),
    _function("exp2", "2 to the power x.", 4),
    _function("expm1", "exp(x) - 1, accurate near 0.", 8),
    _function("log2", "The logarithm to base 2, exact at the powers of 2.", 8),
    _function("log10", "The logarithm to base 10.", 8),
    _function("log1p", "log(1 + x), accurate near 0.", 8),
    _function("sigmoid", "1 / (1 + exp(-x)), accurate for large negative x too.", 8),
    Kernel("hypot", _BINARY, FLOATS, "sqrt(a * a + b * b), without overflow or underflow on the way.", ulps=4),
    # Trigonometric and hyperbolic functions
    Kernel("sin", _UNARY, _INEXACT, "The sine, accurate for large angles too.", required=True, ulps=4),
    Kernel("cos", _UNARY, _INEXACT, "The cosine, accurate for large angles too.", required=True, ulps=4),
    _function("tan", "The tangent, accurate for large angles too.", 8),
    _function("asin", "The inverse sine.", 8),
    _function("acos", "The inverse cosine.", 8),
    _function("atan", "The inverse tangent.", 8),
    Kernel("atan2", _BINARY, FLOATS, "The angle of the point (b, a), from -pi to pi.", ulps=8),
    _function("sinh", "The hyperbolic sine.", 8),
    _function("cosh", "The hyperbolic cosine.", 8),
    _function("tanh", "The hyperbolic tangent.", 8),
    _function("asinh", "The inverse hyperbolic sine.", 8),
    _function("acosh", "The inverse hyperbolic cosine.", 8),
    _function("atanh", "The inverse hyperbolic tangent.", 8),
    _function("erf", "The error function.", 8, FLOATS),
    _function("erfc", "1 - erf(x), accurate for large x too.", 16, FLOATS),
    # Complex numbers
    Kernel("complex", "re: real, im: real -> out: T", COMPLEXES, "The complex number with these parts."),
    Kernel("imag", "x: T -> out: real", COMPLEXES, "The imaginary part."),
    _function("conj", "The complex conjugate.", 0, COMPLEXES),
)
