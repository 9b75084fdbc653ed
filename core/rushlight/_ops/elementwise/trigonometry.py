"""The circular and hyperbolic functions, and their inverses."""

from __future__ import annotations

import math

from rushlight._define import elementwise, named, op, pointwise, to_float
from rushlight._ops.elementwise.comparison import choose
from rushlight._tensor import Tensor


@op(inplace=True, out=True)
@elementwise(promotes=to_float, gradient=lambda grad, input: grad * cos(input))
def sin(input: Tensor, *, into: Tensor | None = None) -> Tensor:
    """The sine."""


@op(inplace=True, out=True)
@elementwise(promotes=to_float, gradient=lambda grad, input: -grad * sin(input))
def cos(input: Tensor, *, into: Tensor | None = None) -> Tensor:
    """The cosine."""


@op(inplace=True, out=True)
@elementwise(promotes=to_float, gradient=lambda grad, result: grad * (1 + result * result))
def tan(input: Tensor, *, into: Tensor | None = None) -> Tensor:
    """The tangent."""


@op(aliases="arcsin", inplace=True, out=True)
@elementwise(promotes=to_float, gradient=lambda grad, input: grad * (1 - input * input).rsqrt())
def asin(input: Tensor, *, into: Tensor | None = None) -> Tensor:
    """The inverse sine."""


@op(aliases="arccos", inplace=True, out=True)
@elementwise(promotes=to_float, gradient=lambda grad, input: -grad * (1 - input * input).rsqrt())
def acos(input: Tensor, *, into: Tensor | None = None) -> Tensor:
    """The inverse cosine."""


@op(aliases="arctan", inplace=True, out=True)
@elementwise(promotes=to_float, gradient=lambda grad, input: grad / (1 + input * input))
def atan(input: Tensor, *, into: Tensor | None = None) -> Tensor:
    """The inverse tangent."""


@op(inplace=True, out=True)
@elementwise(promotes=to_float, gradient=lambda grad, input: grad * cosh(input))
def sinh(input: Tensor, *, into: Tensor | None = None) -> Tensor:
    """The hyperbolic sine."""


@op(inplace=True, out=True)
@elementwise(promotes=to_float, gradient=lambda grad, input: grad * sinh(input))
def cosh(input: Tensor, *, into: Tensor | None = None) -> Tensor:
    """The hyperbolic cosine."""


@op(inplace=True, out=True)
@elementwise(promotes=to_float, gradient=lambda grad, result: grad * (1 - result * result))
def tanh(input: Tensor, *, into: Tensor | None = None) -> Tensor:
    """The hyperbolic tangent."""


@op(aliases="arcsinh", inplace=True, out=True)
@elementwise(promotes=to_float, gradient=lambda grad, input: grad * (1 + input * input).rsqrt())
def asinh(input: Tensor, *, into: Tensor | None = None) -> Tensor:
    """The inverse hyperbolic sine."""


@op(aliases="arccosh", inplace=True, out=True)
@elementwise(promotes=to_float, gradient=lambda grad, input: grad * (input - 1).rsqrt() * (input + 1).rsqrt())
def acosh(input: Tensor, *, into: Tensor | None = None) -> Tensor:
    """The inverse hyperbolic cosine."""


@op(aliases="arctanh", inplace=True, out=True)
@elementwise(promotes=to_float, gradient=lambda grad, input: grad / (1 - input * input))
def atanh(input: Tensor, *, into: Tensor | None = None) -> Tensor:
    """The inverse hyperbolic tangent."""


def _over_squared_radius(grad: Tensor, y: Tensor, x: Tensor) -> Tensor:
    squared = y * y + x * x
    return choose(squared == 0, 0, grad / squared)


@op(aliases="arctan2", inplace=True, out=True)
@elementwise(
    promotes=to_float,
    gradient={
        "input": lambda grad, input, other: _over_squared_radius(grad * other, input, other),
        "other": lambda grad, input, other: _over_squared_radius(-grad * input, input, other),
    },
)
def atan2(input: Tensor, other: Tensor, *, into: Tensor | None = None) -> Tensor:
    """The angle of the point (other, input), from -pi to pi."""


@op(inplace=True, out=True)
@elementwise(
    gradient={
        "input": lambda grad, input, result: grad * (input / result),
        "other": lambda grad, other, result: grad * (other / result),
    }
)
def hypot(input: Tensor, other: Tensor, *, into: Tensor | None = None) -> Tensor:
    """The length of the vector (input, other), without overflow on the way."""


def _sinc_gradient(grad: Tensor, input: Tensor, result: Tensor) -> Tensor:
    # Near 0 the closed form cancels, and a series, which also has the right derivatives there, takes over.
    angle = math.pi * input
    near, square = angle.abs() < 0.1, angle * angle
    series = angle * (-1 / 3 + square * (1 / 30 + square * (-1 / 840 + square * (1 / 45360 - square / 3991680))))
    return grad * math.pi * choose(near, series, (cos(angle) - result) / choose(near, 1, angle))


@op(inplace=True, out=True)
@pointwise(promotes=to_float, gradient=_sinc_gradient)
def sinc(input: Tensor) -> Tensor:
    """sin(pi * input) / (pi * input), and 1 at 0."""
    angle = math.pi * input
    return choose(input == 0, 1, sin(angle) / angle)


def _rescaled(name: str, input: Tensor, factor: float) -> Tensor:
    if input._spec.dtype.is_complex:
        raise RuntimeError(f"{name} is not supported for complex tensors.")
    return named(f"{name.title()}Backward0", input * factor)


@op(inplace=True, out=True)
def deg2rad(input: Tensor) -> Tensor:
    """Degrees as radians."""
    return _rescaled("deg2rad", input, math.pi / 180)


@op(inplace=True, out=True)
def rad2deg(input: Tensor) -> Tensor:
    """Radians as degrees."""
    return _rescaled("rad2deg", input, 180 / math.pi)
