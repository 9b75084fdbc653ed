"""The four operations of arithmetic."""

from __future__ import annotations

from rushlight._arguments import as_scalar
from rushlight._define import common_dtype, elementwise, function, method, named, op, operators, to_float
from rushlight._dtypes import DType, Number, bool_, is_inexact
from rushlight._tensor import Operand, Tensor


def _signed(common: DType) -> DType:
    if common is bool_:
        raise RuntimeError("Negation and subtraction, the `-` operator, are not supported on bool tensors. Use ~ or ^.")
    return common


@elementwise(gradient={"input": lambda grad: grad, "other": lambda grad: grad})
def _add(input: Operand, other: Operand, *, into: Tensor | None = None) -> Tensor: ...


@elementwise(gradient={"a": lambda grad, b: grad * b, "b": lambda grad, a: grad * a, "c": lambda grad: grad})
def muladd(a: Operand, b: Operand, c: Operand, *, into: Tensor | None = None) -> Tensor:
    """a * b + c in one pass."""


@elementwise("sub", promotes=_signed, gradient={"input": lambda grad: grad, "other": lambda grad: -grad})
def _sub(input: Operand, other: Operand, *, into: Tensor | None = None) -> Tensor: ...


def _scale(alpha: Number | Tensor, input: Operand, other: Operand) -> Number:
    """`alpha`, which takes no part in promotion, and so must be of a kind that the result has."""
    alpha, dtype = as_scalar(alpha), common_dtype(input, other)
    if isinstance(alpha, bool) and dtype is not bool_:
        raise RuntimeError("Boolean alpha only supported for Boolean results.")
    if isinstance(alpha, float) and not is_inexact(dtype):
        raise RuntimeError("For integral input tensors, argument alpha must not be a floating point number.")
    if isinstance(alpha, complex) and not dtype.is_complex:
        raise RuntimeError("For non-complex input tensors, argument alpha must not be a complex number.")
    return bool(alpha) if dtype is bool_ else alpha


@op(inplace=True, out=True)
def add(input: Operand, other: Operand, *, alpha: Number | Tensor = 1, into: Tensor | None = None) -> Tensor:
    """input + alpha * other."""
    if type(alpha) is int and alpha == 1:
        return _add(input, other, into=into)
    return named("AddBackward0", muladd(other, _scale(alpha, input, other), input, into=into))


def _no_bools(input: Operand, other: Operand) -> None:
    for operand in (input, other):
        if operand._spec.dtype is bool_ if isinstance(operand, Tensor) else type(operand) is bool:
            _signed(bool_)


@op(aliases="subtract", inplace=True, out=True)
def sub(input: Operand, other: Operand, *, alpha: Number | Tensor = 1, into: Tensor | None = None) -> Tensor:
    """input - alpha * other."""
    _no_bools(input, other)
    if type(alpha) is int and alpha == 1:
        return _sub(input, other, into=into)
    return named("SubBackward0", muladd(other, -_scale(alpha, input, other), input, into=into))


@function
def rsub(input: Tensor, other: Operand, *, alpha: Number | Tensor = 1) -> Tensor:
    """other - alpha * input."""
    return named("RsubBackward0" if isinstance(other, Tensor) else "RsubBackward1", sub(other, input, alpha=alpha))


@op(aliases="multiply", inplace=True, out=True)
@elementwise(gradient={"input": lambda grad, other: grad * other, "other": lambda grad, input: grad * input})
def mul(input: Operand, other: Operand, *, into: Tensor | None = None) -> Tensor:
    """input * other."""


@op(inplace=True, out=True)
@elementwise(
    "div",
    promotes=to_float,
    grad_fn="DivBackward0",
    gradient={
        "input": lambda grad, other: grad / other,
        "other": lambda grad, input, other: -grad * (input / other / other),
    },
)
def true_divide(input: Operand, other: Operand, *, into: Tensor | None = None) -> Tensor:
    """input / other, in floating point even for integers."""


@method(name="__neg__")
@op(aliases="negative", inplace=True, out=True)
@elementwise(promotes=_signed, gradient=lambda grad: -grad)
def neg(input: Tensor) -> Tensor:
    """-input."""


@method(name="__pos__")
@op
def positive(input: Tensor) -> Tensor:
    """The tensor itself."""
    if input._spec.dtype is bool_:
        raise RuntimeError("The `+` operator, on a bool tensor is not supported.")
    return input


operators("add", _add)
operators("sub", sub, reflected=rsub)
operators("mul", mul)
operators("truediv", true_divide)
