"""The elementwise kernels that ONNX has an operator, or a short formula, for."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from rushlight._base.dtypes import REALS, bool_, float16
from rushlight.onnx._graph import Value
from rushlight.onnx._rules.registry import Port, rule
from rushlight.onnx._views import where

_OPERATORS = (
    "Add Sub Mul Div Neg Abs Floor Ceil Round Sqrt Exp Log Sigmoid Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Erf"
)


def _elementwise(name: str, **options: Any) -> Callable[[Callable[..., Value]], object]:
    """Register a function of values that broadcast."""

    def translate(formula: Callable[..., Value], out: Port, *inputs: Port) -> None:
        out.write(formula(*[each.compact() for each in inputs]))

    return lambda formula: rule(name, **options)(partial(translate, formula))


def _mapping(operator: str) -> Callable[..., Value]:
    return lambda first, *others: first.map(operator, *others)


for _each in _OPERATORS.split():
    _elementwise(_each.lower(), narrow={float16})(_mapping(_each))

_elementwise("copy", narrow=REALS)(lambda x: x)
_elementwise("where", narrow={bool_, float16})(where)
_elementwise("idiv")(_mapping("Div"))
_elementwise("pow")(_mapping("Pow"))
_elementwise("minimum", narrow={float16})(_mapping("Min"))
_elementwise("lt", narrow={float16})(_mapping("Less"))
_elementwise("eq", narrow={bool_})(_mapping("Equal"))
_elementwise("ne", narrow={bool_})(lambda a, b: ~a.map("Equal", b))
_elementwise("rsqrt")(lambda x: x.map("Sqrt").map("Reciprocal"))
_elementwise("silu", narrow={float16})(lambda x: x * x.map("Sigmoid"))


@_elementwise("muladd")
def _muladd(a: Value, b: Value, c: Value) -> Value:
    return a * b + c


@_elementwise("le")
def _le(a: Value, b: Value) -> Value:
    return a.map("LessOrEqual", b) if a.graph.has("LessOrEqual") else (a < b) | a.map("Equal", b)


@_elementwise("fmod")
def _fmod(a: Value, b: Value) -> Value:
    # Runtimes take the remainder of integers by way of float64.
    return a.map("Mod", b, fmod=1) if a.dtype.is_floating_point else a - a / b * b


def _logical(operator: str, a: Value, b: Value) -> Value:
    if operator == "Xor" and b.filling is True:
        return ~a
    return a.map(operator if a.dtype is bool_ else f"Bitwise{operator}", b)


for _each in "And", "Or", "Xor":
    _elementwise(_each.lower(), narrow={bool_})(partial(_logical, _each))


@_elementwise("maximum", narrow={float16})
def _maximum(a: Value, b: Value) -> Value:
    return a.map("Relu") if a.dtype.is_floating_point and not b.shape and b.filling == 0 else a.map("Max", b)


@_elementwise("clamp", narrow={float16})
def _clamp(x: Value, low: Value, high: Value) -> Value:
    if low.shape or high.shape or low.filling is None or high.filling is None or not low.filling <= high.filling:
        return x.map("Max", low).map("Min", high)
    return x.map("Relu") if (low.filling, high.filling) == (0, math.inf) else x.apply("Clip", low, high)


@_elementwise("leak")
def _leak(value: Value, x: Value, slope: Value) -> Value:
    if value is x and not slope.shape and slope.filling is not None and x.dtype.itemsize == 4:
        return x.map("LeakyRelu", alpha=slope.filling)
    return where(x > 0, value, value * slope)


@_elementwise("gelu")
def _gelu(x: Value) -> Value:
    return x.map("Gelu") if x.graph.has("Gelu") else x * ((x / math.sqrt(2)).map("Erf") + 1) * 0.5
