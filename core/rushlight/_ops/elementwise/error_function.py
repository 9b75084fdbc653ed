"""The error function, its complement and its inverse."""

from __future__ import annotations

import math

from rushlight._define import elementwise, op, to_float
from rushlight._tensor import Tensor

_SLOPE_AT_ZERO = 2 / math.sqrt(math.pi)


@op(inplace=True, out=True)
@elementwise(promotes=to_float, gradient=lambda grad, input: grad * _SLOPE_AT_ZERO * (-input * input).exp())
def erf(input: Tensor, *, into: Tensor | None = None) -> Tensor:
    """The error function."""


@op(inplace=True, out=True)
@elementwise(promotes=to_float, gradient=lambda grad, input: grad * -_SLOPE_AT_ZERO * (-input * input).exp())
def erfc(input: Tensor, *, into: Tensor | None = None) -> Tensor:
    """1 - erf(input), accurate for large inputs too."""


@op(inplace=True, out=True)
@elementwise(promotes=to_float, gradient=lambda grad, result: grad / _SLOPE_AT_ZERO * (result * result).exp())
def erfinv(input: Tensor, *, into: Tensor | None = None) -> Tensor:
    """The inverse of `erf`."""
