"""Activation functions and their gradients."""

import math

from rushlight._dispatch.array import Input
from rushlight._dispatch.decompositions.value import Value, decomposition, taking_numbers
from rushlight._dispatch.running import run, write


@decomposition
def _relu_backward(grad: Value, y: Value, *, into: Value) -> None:
    write("where", into, y <= 0, 0, grad)


@decomposition
def _leak(value: Value, x: Value, slope: Value, *, into: Value) -> None:
    write("where", into, x > 0, value, value * slope)


@taking_numbers
@decomposition
def _dropout(x: Input, keep: Input, scale: Input, *, into: Value) -> None:
    write("mul", into, x, run(Value, "where", keep, scale, 0, dtype=into.dtype, device=into._spec.device))


def _normal_share(x: Value) -> Value:
    share = x * math.sqrt(0.5)
    write("erf", share, share)
    write("muladd", share, share, 0.5, 0.5)
    return share


@decomposition
def _gelu(x: Value, *, into: Value) -> None:
    write("mul", into, x, _normal_share(x))


@decomposition
def _gelu_backward(grad: Value, x: Value, *, into: Value) -> None:
    slope = x * x
    write("muladd", slope, slope, -0.5, -math.log(2 * math.pi) / 2)
    write("exp", slope, slope)
    write("muladd", slope, slope, x, _normal_share(x))
    write("mul", into, grad, slope)


@decomposition
def _silu(x: Value, *, into: Value) -> None:
    write("mul", into, x, x.sigmoid())


@decomposition
def _silu_backward(grad: Value, x: Value, *, into: Value) -> None:
    write("mul", into, grad, (-x).sigmoid().muladd(x, 1) * x.sigmoid())
