"""Logic, and operations on the bits of integers."""

from __future__ import annotations

from rushlight._base.dtypes import bool_, is_inexact
from rushlight._define import elementwise, method, op, operators, to_bool
from rushlight._tensor import Operand, Tensor


@op(inplace=True, out=True)
@elementwise("and", promotes=to_bool)
def logical_and(input: Tensor, other: Tensor, *, into: Tensor | None = None) -> Tensor:
    """Whether both are nonzero."""


@op(inplace=True, out=True)
@elementwise("or", promotes=to_bool)
def logical_or(input: Tensor, other: Tensor, *, into: Tensor | None = None) -> Tensor:
    """Whether either is nonzero."""


@op(inplace=True, out=True)
@elementwise("xor", promotes=to_bool)
def logical_xor(input: Tensor, other: Tensor, *, into: Tensor | None = None) -> Tensor:
    """Whether exactly one is nonzero."""


@op(inplace=True, out=True)
def logical_not(input: Tensor) -> Tensor:
    """Whether each element is zero."""
    return input.eq(False)


@op(inplace=True, out=True)
@elementwise("and")
def bitwise_and(input: Operand, other: Operand, *, into: Tensor | None = None) -> Tensor:
    """input & other."""


@op(inplace=True, out=True)
@elementwise("or")
def bitwise_or(input: Operand, other: Operand, *, into: Tensor | None = None) -> Tensor:
    """input | other."""


@op(inplace=True, out=True)
@elementwise("xor")
def bitwise_xor(input: Operand, other: Operand, *, into: Tensor | None = None) -> Tensor:
    """input ^ other."""


@op(inplace=True, out=True)
@elementwise("shift_left")
def bitwise_left_shift(input: Operand, other: Operand, *, into: Tensor | None = None) -> Tensor:
    """input << other, which is 0 for a negative shift or one beyond the width."""


@op(inplace=True, out=True)
@elementwise("shift_right")
def bitwise_right_shift(input: Operand, other: Operand, *, into: Tensor | None = None) -> Tensor:
    """input >> other, which keeps the sign."""


@op(inplace=True, out="lossless")
def bitwise_not(input: Tensor, *, into: Tensor | None = None) -> Tensor:
    """Flip every bit."""
    return bitwise_xor(input, True if input._spec.dtype is bool_ else -1, into=into)


@method
def __invert__(input: Tensor) -> Tensor:
    """~input."""
    if is_inexact(input._spec.dtype):
        raise TypeError(f"~ is only implemented on integer and Boolean-type tensors, not on {input._spec.dtype}")
    return bitwise_not(input)


operators("and", bitwise_and)
operators("or", bitwise_or)
operators("xor", bitwise_xor)
operators("lshift", bitwise_left_shift)
operators("rshift", bitwise_right_shift)
