"""The modified Bessel functions of the first kind, which are the Bessel functions that have gradients."""

from __future__ import annotations

from rushlight._define import elementwise, op, pointwise, to_float, to_real_float
from rushlight._ops.elementwise.comparison import choose
from rushlight._tensor import Tensor


@op(inplace=True, out=True)
@elementwise("bessel_i0", promotes=to_float, gradient=lambda grad, input: grad * i1(input))
def i0(input: Tensor) -> Tensor:
    """The modified Bessel function of the first kind and order 0."""


@elementwise(
    "bessel_i0e",
    promotes=to_float,
    grad_fn="SpecialI0EBackward0",
    gradient=lambda grad, input, result: grad * (i1e(input) - input.sign() * result),
)
def i0e(input: Tensor) -> Tensor:
    """exp(-|input|) * i0(input), which does not overflow."""


def _over(result: Tensor, input: Tensor) -> Tensor:
    """A function of order 1 divided by its argument, which tends to a half at 0."""
    at_zero = input == 0
    return choose(at_zero, 0.5, result / choose(at_zero, 1, input))


@elementwise(
    "bessel_i1e",
    promotes=to_float,
    grad_fn="SpecialI1EBackward0",
    gradient=lambda grad, input, result: grad * (i0e(input) - _over(result, input) - input.sign() * result),
)
def i1e(input: Tensor) -> Tensor:
    """exp(-|input|) * i1(input), which does not overflow."""


@pointwise(
    promotes=to_real_float,
    grad_fn="SpecialI1Backward0",
    gradient=lambda grad, input, result: grad * (i0(input) - _over(result, input)),
)
def i1(input: Tensor) -> Tensor:
    """The modified Bessel function of the first kind and order 1."""
    root = (input.abs() / 2).exp_()  # whose square overflows before the result does
    return i1e(input) * root * root
