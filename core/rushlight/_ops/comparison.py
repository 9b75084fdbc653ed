"""The six comparisons, and selection by their results."""

from __future__ import annotations

import warnings
from typing import Any

from rushlight._arguments import as_scalar, fitting
from rushlight._define import common_dtype, elementwise, function, method, op, operators
from rushlight._dtypes import bool_, uint8
from rushlight._tensor import Operand, Tensor


@op(inplace=True, out=True)
@elementwise()
def eq(input: Tensor, other: Operand) -> Tensor:
    """input == other."""


@op(aliases="not_equal", inplace=True, out=True)
@elementwise()
def ne(input: Tensor, other: Operand) -> Tensor:
    """input != other."""


@op(aliases="less", inplace=True, out=True)
@elementwise()
def lt(input: Tensor, other: Operand) -> Tensor:
    """input < other."""


@op(aliases="less_equal", inplace=True, out=True)
@elementwise()
def le(input: Tensor, other: Operand) -> Tensor:
    """input <= other."""


@op(aliases="greater", inplace=True, out=True)
def gt(input: Tensor, other: Operand) -> Tensor:
    """input > other."""
    return lt(other, input)  # type: ignore[arg-type]


@op(aliases="greater_equal", inplace=True, out=True)
def ge(input: Tensor, other: Operand) -> Tensor:
    """input >= other."""
    return le(other, input)  # type: ignore[arg-type]


for _comparison in (eq, ne, lt, le, gt, ge):
    operators(_comparison.__name__, _comparison, variants="")


@elementwise(
    "where",
    grad_fn="WhereBackward0",
    holomorphic=False,
    gradient={
        "input": lambda grad, condition: choose(condition, grad, 0),
        "other": lambda grad, condition: choose(condition, 0, grad),
    },
)
def choose(condition: Tensor, input: Operand, other: Operand, *, into: Tensor | None = None) -> Tensor:
    """`where` without its checks."""


@function(out=True)
def where(condition: Tensor, input: Operand | None = None, other: Operand | None = None) -> Any:
    """`input` where the condition holds and `other` elsewhere; or, given only a condition, where it holds."""
    if input is None and other is None:
        return condition.nonzero(as_tuple=True)
    if input is None or other is None:
        raise TypeError("where() takes a condition alone, or with both input and other")
    if condition._spec.dtype is uint8:
        warnings.warn("where received a uint8 condition tensor, which is deprecated; use a bool one", stacklevel=3)
    elif condition._spec.dtype is not bool_:
        raise RuntimeError(f"where expected condition to be a boolean tensor, but got {condition._spec.dtype}")
    for operand in (input, other):
        if not isinstance(operand, Tensor):
            fitting(as_scalar(operand), common_dtype(input, other))
    return choose(condition, input, other)


@method
def _where(input: Tensor, condition: Tensor, other: Operand) -> Tensor:
    """The tensor where the condition holds, and `other` elsewhere."""
    return where(condition, input, other)  # type: ignore[no-any-return]
