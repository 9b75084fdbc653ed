"""Magnitudes and signs."""

from __future__ import annotations

import math

from rushlight._base.dtypes import DType, bool_, is_inexact
from rushlight._define import differentiable, elementwise, method, named, op, to_float
from rushlight._define.arguments import require_same_dtype
from rushlight._ops.elementwise.comparison import choose
from rushlight._tensor import Operand, Tensor


def flat(grad: Tensor) -> Tensor:
    """The gradient of a function that is constant between its jumps."""
    return grad.new_zeros(grad._spec.shape)


@elementwise(gradient=lambda grad, input: grad * sgn(input), holomorphic=False)
def _abs(input: Tensor, *, into: Tensor | None = None) -> Tensor: ...


@method(name="__abs__")
@op(name="abs", aliases="absolute", inplace=True, out="lossless")
def magnitude(input: Tensor, *, into: Tensor | None = None) -> Tensor:
    """The absolute value, which is real for a complex number."""
    if into is not None and input._spec.dtype.is_complex:
        raise RuntimeError("In-place abs is not supported for complex tensors.")
    return _abs(input, into=into)


def _sign_kernel(dtype: DType) -> str:
    if dtype.is_complex:
        raise NotImplementedError("Unlike NumPy, torch.sign is not intended to support complex numbers. Use torch.sgn.")
    return "copy" if dtype is bool_ else "sign"


@op(inplace=True, out="lossless")
@elementwise(_sign_kernel, gradient=flat)
def sign(input: Tensor, *, into: Tensor | None = None) -> Tensor:
    """1 above zero, -1 below, and otherwise 0."""


@op(inplace=True, out="lossless")
def sgn(input: Tensor) -> Tensor:
    """`sign`, extended to complex numbers: the nearest point of the unit circle, or 0 at 0."""
    if not input._spec.dtype.is_complex:
        return named("SgnBackward0", sign(input))
    size = _abs(input)
    at_zero = size == 0
    return named("SgnBackward0", choose(at_zero, 0, input / choose(at_zero, 1, size)))


@elementwise()
def _signbit(input: Tensor) -> Tensor: ...


@op(out=True)
def signbit(input: Tensor) -> Tensor:
    """Whether the sign is negative, as that of -0.0 is."""
    return _signbit(input) if is_inexact(input._spec.dtype) else input < 0


@op(inplace=True, out=True)
@elementwise(
    promotes=to_float,
    gradient={"input": lambda grad, input, result: grad * choose(input == 0, 0, result / input), "other": flat},
)
def copysign(input: Tensor, other: Operand) -> Tensor:
    """The magnitude of `input` with the sign of `other`."""


@op(inplace=True, out="lossless")
def heaviside(input: Tensor, values: Tensor) -> Tensor:
    """1 above zero, `values` at zero, and otherwise 0."""
    require_same_dtype("heaviside", input=input, values=values)
    return choose(input == 0, values, input > 0)


def _angle_gradient(grad: Tensor, input: Tensor) -> Tensor:
    return choose(input == 0, 0, grad * 1j / input.conj()) if input._spec.dtype.is_complex else flat(grad)


@op(out=True)
@differentiable("AngleBackward0", input=_angle_gradient)
def angle(input: Tensor) -> Tensor:
    """The argument of a complex number, from -pi to pi; that of a real number is 0 or pi."""
    if input._spec.dtype.is_complex:
        return input.imag.atan2(input.real)
    input = input.to(to_float(input._spec.dtype))
    return choose(input < 0, math.pi, choose(input >= 0, 0, input))
