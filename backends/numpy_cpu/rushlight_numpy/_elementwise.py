"""The elementwise kernels, as functions from arrays to an array."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rushlight_numpy._arrays import Array, Functions


def _divisor(b: Array) -> Array:
    if b.dtype.kind in "iu" and not b.all():
        raise ZeroDivisionError("integer division by zero")
    return b


def _fmod(a: Array, b: Array) -> Any:
    return np.fmod(a, _divisor(b))


def _remainder(a: Array, b: Array) -> Any:
    rest = _fmod(a, b)
    return np.where((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest)


def _ipow(a: Array, b: Array) -> Any:
    power = np.power(a, np.where(b < 0, b & 1, b))
    return np.where((b < 0) & (np.abs(a) != 1), 0, power)


def _pow(a: Array, b: Array) -> Any:
    # NumPy takes a square root for a repeated exponent of 0.5, which differs from pow at -0 and -inf.
    power = np.power(a, b)
    return power if a.dtype.kind == "c" else np.where((b == 0.5) & ((a == 0) | np.isinf(a)), np.abs(a), power)


def _clamp(x: Array, low: Array, high: Array) -> Any:
    raised = np.where(x >= low, x, np.maximum(x, low))
    return np.where(raised <= high, raised, np.minimum(raised, high))


def _sigmoid(x: Array) -> Any:
    return np.where(x.real < 0, np.exp(x) / (1 + np.exp(x)), 1 / (1 + np.exp(-x)))


def _log1p(x: Array) -> Any:
    if x.dtype.kind != "c":
        return np.log1p(x)
    # NumPy's complex log1p adds 1 first, and so loses a small real part.
    near_zero = _complex(np.log1p(x.real * (2 + x.real) + x.imag**2) / 2, np.arctan2(x.imag, 1 + x.real))
    return np.where(np.abs(x) < 0.5, near_zero, np.log1p(x))


def _complex(re: Array, im: Array) -> Array:
    result = np.empty(np.broadcast_shapes(re.shape, im.shape), np.result_type(re, np.complex64))
    result.real, result.imag = re, im
    return result


def each(function: Callable[[float], float]) -> Callable[[Array], Any]:
    """A function of one number, mapped over an array."""
    return np.vectorize(function, otypes=[np.float64])


FUNCTIONS: Functions = {
    "copy": lambda x: x,
    "add": np.add,
    "mul": np.multiply,
    "div": np.divide,
    "idiv": lambda a, b: np.floor_divide(a - _fmod(a, b), b),
    "fmod": _fmod,
    "pow": _pow,
    "sub": np.subtract,
    "neg": np.negative,
    "abs": np.abs,
    "sign": lambda x: (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype),
    "muladd": lambda a, b, c: a * b + c,
    "ipow": _ipow,
    "floor_divide": lambda a, b: np.floor_divide(a, _divisor(b)),
    "remainder": _remainder,
    "lt": np.less,
    "eq": np.equal,
    "where": np.where,
    "le": np.less_equal,
    "ne": np.not_equal,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "clamp": _clamp,
    "and": np.bitwise_and,
    "xor": np.bitwise_xor,
    "or": np.bitwise_or,
    "shift_left": np.left_shift,
    "shift_right": np.right_shift,
    "signbit": np.signbit,
    "copysign": np.copysign,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "round": np.rint,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "exp2": np.exp2,
    "expm1": np.expm1,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": _log1p,
    "sigmoid": _sigmoid,
    "hypot": np.hypot,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "atan2": np.arctan2,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
    "erf": each(math.erf),
    "erfc": each(math.erfc),
    "complex": _complex,
    "imag": np.imag,
    "conj": np.conj,
}
