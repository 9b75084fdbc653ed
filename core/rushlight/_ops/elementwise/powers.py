"""Powers, roots, exponentials and logarithms."""

from __future__ import annotations

import math

from rushlight._base.dtypes import HALVES, DType, Number, complex128, float64, is_inexact
from rushlight._define import common_dtype, differentiable, elementwise, method, named, op, operators, to_float
from rushlight._define.arguments import as_scalar, fitting
from rushlight._ops.elementwise.arithmetic import mul
from rushlight._ops.elementwise.comparison import choose
from rushlight._ops.elementwise.signs import flat
from rushlight._ops.indexing.overlaps import exact_out
from rushlight._tensor import Operand, Tensor

_LN2, _LN10 = math.log(2), math.log(10)


@op(inplace=True, out=True)
@elementwise(promotes=to_float, gradient=lambda grad, result: grad / (2 * result))
def sqrt(input: Tensor, *, into: Tensor | None = None) -> Tensor:
    """The square root."""


@op(inplace=True, out=True)
@elementwise(promotes=to_float, gradient=lambda grad, result: -0.5 * grad * result**3)
def rsqrt(input: Tensor, *, into: Tensor | None = None) -> Tensor:
    """1 / sqrt(input)."""


@elementwise(
    "div",
    promotes=to_float,
    grad_fn="ReciprocalBackward0",
    gradient={"input": lambda grad, result: -grad * (result * result)},
)
def _over(one: Operand, input: Tensor, *, into: Tensor | None = None) -> Tensor: ...


@op(inplace=True, out=True)
def reciprocal(input: Tensor, *, into: Tensor | None = None) -> Tensor:
    """1 / input."""
    return _over(1, input, into=into)


def _base_gradient(grad: Tensor, input: Tensor, exponent: Operand) -> Tensor:
    if isinstance(exponent, Tensor):
        exponent = exponent.to(common_dtype(input, exponent))
        return choose(exponent == 0, 0, grad * (exponent * input ** (exponent - 1)))
    if exponent == 0:
        return flat(grad)
    return grad * (exponent * (input if exponent == 2 else input ** (exponent - 1)))


def _exponent_gradient(grad: Tensor, input: Operand, exponent: Tensor, result: Tensor) -> Tensor:
    base = input.to(result._spec.dtype) if isinstance(input, Tensor) else result.new_full((), input)
    return grad * choose((base == 0) & (exponent.real >= 0), 0, result * log(base))


@elementwise(
    lambda dtype: "pow" if is_inexact(dtype) else "ipow",
    grad_fn="PowBackward1",
    gradient={"input": _base_gradient, "exponent": _exponent_gradient},
)
def _power(input: Operand, exponent: Operand) -> Tensor: ...


@differentiable("PowBackward0", holomorphic=True, input=_base_gradient)
def _power_by_number(input: Tensor, exponent: Number) -> Tensor:
    dtype = input._spec.dtype
    if isinstance(exponent, complex) or not is_inexact(dtype):
        input = input.to(dtype := common_dtype(input, exponent))
        if isinstance(exponent, int) and exponent < 0:
            raise RuntimeError("Integers to negative integer powers are not allowed.")
    if exponent == 2:
        return mul(input, input)
    if exponent == 0.5:
        return sqrt(input)
    if exponent == -0.5:
        return rsqrt(input)
    if exponent == -1:
        return reciprocal(input)
    if exponent == 1:
        return input.clone()
    if exponent == 0:
        return input.clone().fill_(1)
    if exponent == 3 and dtype not in HALVES:
        return mul(input, input).mul_(input)
    if exponent == -2 and dtype not in HALVES:
        return mul(input, input).reciprocal_()
    return _power(input, exponent if is_inexact(dtype) else fitting(exponent, dtype))


@op(name="pow", inplace=True, out=True)
def power(input: Operand, exponent: Operand) -> Tensor:
    """`input` to the power `exponent`."""
    if isinstance(exponent, Tensor):
        return _power(input, exponent) if isinstance(input, Tensor) else named("PowBackward2", _power(input, exponent))
    if not isinstance(input, Tensor):
        raise TypeError(f"pow(): the base or the exponent must be Tensor, but the base is {type(input).__name__}")
    return _power_by_number(input, as_scalar(exponent))


operators("pow", power)


def _double_precision(input: Operand, exponent: Operand) -> DType:
    return complex128 if common_dtype(input, exponent).is_complex else float64


@op(out=exact_out)
def float_power(input: Operand, exponent: Operand) -> Tensor:
    """`pow`, in double precision."""
    dtype = _double_precision(input, exponent)
    return power(*(each.to(dtype) if isinstance(each, Tensor) else each for each in (input, exponent)))


@method
def float_power_(input: Tensor, exponent: Operand) -> Tensor:
    """`float_power` in place, for a tensor that has double precision already."""
    if input._spec.dtype is not (dtype := _double_precision(input, exponent)):
        raise RuntimeError(
            f"the base given to float_power_ has dtype {input._spec.dtype} but the operation's result requires {dtype}"
        )
    return input.pow_(exponent.to(dtype) if isinstance(exponent, Tensor) else exponent)


@op(inplace=True, out=True)
def square(input: Tensor) -> Tensor:
    """input * input."""
    return _power_by_number(input, 2)


@op(inplace=True, out=True)
@elementwise(promotes=to_float, gradient=lambda grad, result: grad * result)
def exp(input: Tensor, *, into: Tensor | None = None) -> Tensor:
    """e to the power `input`."""


@op(inplace=True, out=True)
@elementwise(promotes=to_float, gradient=lambda grad, result: grad * result * _LN2)
def exp2(input: Tensor, *, into: Tensor | None = None) -> Tensor:
    """2 to the power `input`."""


@op(inplace=True, out=True)
@elementwise(promotes=to_float, gradient=lambda grad, result: grad * (result + 1))
def expm1(input: Tensor, *, into: Tensor | None = None) -> Tensor:
    """exp(input) - 1, accurate near 0."""


@op(inplace=True, out=True)
@elementwise(promotes=to_float, gradient=lambda grad, input: grad / input)
def log(input: Tensor, *, into: Tensor | None = None) -> Tensor:
    """The natural logarithm."""


@op(inplace=True, out=True)
@elementwise(promotes=to_float, gradient=lambda grad, input: grad / (input * _LN2))
def log2(input: Tensor, *, into: Tensor | None = None) -> Tensor:
    """The logarithm to base 2."""


@op(inplace=True, out=True)
@elementwise(promotes=to_float, gradient=lambda grad, input: grad / (input * _LN10))
def log10(input: Tensor, *, into: Tensor | None = None) -> Tensor:
    """The logarithm to base 10."""


@op(inplace=True, out=True)
@elementwise(promotes=to_float, gradient=lambda grad, input: grad / (input + 1))
def log1p(input: Tensor, *, into: Tensor | None = None) -> Tensor:
    """log(1 + input), accurate near 0."""


@op(inplace=True, out=True)
@elementwise(promotes=to_float, gradient=lambda grad, result: grad * ((1 - result) * result))
def sigmoid(input: Tensor, *, into: Tensor | None = None) -> Tensor:
    """The logistic function, 1 / (1 + exp(-input))."""
