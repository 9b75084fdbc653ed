"""Kernels as functions of a namespace and arrays, where the standard promises, or can be made to give, the meaning."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

# A library's own types. The standard defines no classes for them.
Namespace = Any
Array = Any

_BLOCK = 64


def _standard(name: str) -> Callable[..., Array]:
    return lambda xp, *arrays: getattr(xp, name)(*arrays)


def convert(xp: Namespace, x: Array, dtype: object) -> Array:
    """A new array, as the `copy` kernel defines it."""
    if x.dtype != dtype and xp.isdtype(x.dtype, "complex floating") and not xp.isdtype(dtype, "complex floating"):
        x = x != 0 if dtype == xp.bool else xp.real(x)
    return xp.astype(x, dtype, copy=True)


def add(xp: Namespace, a: Array, b: Array) -> Array:
    """The `add` kernel, which unlike the standard's function takes bool."""
    return a | b if a.dtype == xp.bool else a + b


def _fmod(xp: Namespace, a: Array, b: Array) -> Array:
    # The standard's remainder has the sign of b, and is exact only where the signs agree.
    if xp.isdtype(a.dtype, "real floating"):
        return xp.copysign(xp.remainder(xp.abs(a), xp.abs(b)), a)
    if xp.any(b == 0):
        raise ZeroDivisionError("integer division by zero")
    rest = xp.remainder(a, b)
    return xp.where((rest != 0) & ((a < 0) != (b < 0)), rest - b, rest)


def _pow(xp: Namespace, a: Array, b: Array) -> Array:
    # NumPy and its relatives take a square root for a repeated 0.5, which is wrong at -0 and -inf.
    return xp.pow(xp.where((b == 0.5) & ((a == 0) | xp.isinf(a)), xp.abs(a), a), b)


def _sum(xp: Namespace, x: Array) -> Array:
    # The standard names no order, and a running total loses the small terms of a long sum.
    *batch, n = x.shape
    if n <= _BLOCK:
        return xp.sum(x, axis=-1, dtype=x.dtype)
    whole = n - n % _BLOCK
    total = _sum(xp, _sum(xp, xp.reshape(x[..., :whole], (*batch, -1, _BLOCK))))
    return total if whole == n else total + _sum(xp, x[..., whole:])


def _extreme(name: str) -> Callable[..., Array]:
    def reduce(xp: Namespace, x: Array) -> Array:
        result = getattr(xp, name)(x, axis=-1)
        if not xp.isdtype(x.dtype, "real floating"):
            return result
        # The standard has a NaN win, but JAX loses it in large arrays.
        return xp.where(xp.any(xp.isnan(x), axis=-1), math.nan, result)

    return reduce


def _argsort(xp: Namespace, x: Array) -> Array:
    if not xp.isdtype(x.dtype, "real floating"):
        return xp.argsort(x, stable=True)
    # The standard leaves the order of NaN and of the two zeros open.
    is_nan = xp.isnan(x)
    order = xp.argsort(xp.where(is_nan, math.inf, xp.where(x == 0, 0.0, x)), stable=True)
    if not xp.any(is_nan):
        return order
    last = xp.astype(xp.take_along_axis(is_nan, order, axis=-1), xp.int32)
    return xp.take_along_axis(order, xp.argsort(last, stable=True), axis=-1)


_SAME_NAME = """
    abs where maximum minimum signbit copysign floor ceil trunc round sqrt exp log expm1 log2 log10 log1p
    hypot sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh matmul conj
"""

FUNCTIONS: dict[str, Callable[..., Array]] = {name: _standard(name) for name in _SAME_NAME.split()} | {
    "add": add,
    "sub": _standard("subtract"),
    "mul": _standard("multiply"),
    "div": _standard("divide"),
    "neg": _standard("negative"),
    "lt": _standard("less"),
    "le": _standard("less_equal"),
    "eq": _standard("equal"),
    "ne": _standard("not_equal"),
    "and": _standard("bitwise_and"),
    "or": _standard("bitwise_or"),
    "xor": _standard("bitwise_xor"),
    "fmod": _fmod,
    "idiv": lambda xp, a, b: (a - _fmod(xp, a, b)) // b,
    "pow": _pow,
    "sum": _sum,
    "max": _extreme("max"),
    "min": _extreme("min"),
    "argsort": _argsort,
    "imag": lambda xp, x: xp.asarray(xp.imag(x), copy=True),
}

# The standard has no arithmetic or order on bool. Libraries differ too much on complex functions to be trusted.
BOOL_KERNELS = frozenset({"add", "and", "or", "xor", "eq", "ne", "where"})
COMPLEX_KERNELS = frozenset({"add", "sub", "mul", "neg", "eq", "ne", "where", "sum", "matmul", "conj", "imag"})
