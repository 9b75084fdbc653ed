"""The normal distribution, and the terms of entropies."""

from __future__ import annotations

import math

from rushlight._define import elementwise, pointwise, public, to_float, to_real_float
from rushlight._ops.elementwise.comparison import choose
from rushlight._ops.elementwise.logarithmic import weighted
from rushlight._tensor import Operand, Tensor

_ROOT_HALF, _ROOT_PI, _ROOT_TAU = math.sqrt(0.5), math.sqrt(math.pi), math.sqrt(math.tau)


@public(out=True)
@elementwise(
    promotes=to_float,
    grad_fn="SpecialErfcxBackward0",
    gradient=lambda grad, input, result: grad * (2 * input * result - 2 / _ROOT_PI),
)
def erfcx(input: Tensor) -> Tensor:
    """exp(input ** 2) * erfc(input), which does not underflow."""


@public(out=True)
@pointwise(promotes=to_real_float, grad_fn="MulBackward1")
def ndtr(input: Tensor) -> Tensor:
    """The standard normal distribution function, accurate far into the lower tail too."""
    return (input * -_ROOT_HALF).erfc() * 0.5


def _log_ndtr_gradient(grad: Tensor, input: Tensor) -> Tensor:
    # Density over distribution function: below zero both vanish, and their common factor is cancelled first.
    lower = input < 0
    below, above = choose(lower, input, 0), choose(lower, 0, input)
    return grad / _ROOT_TAU * choose(lower, 2 / erfcx(below * -_ROOT_HALF), (above * above / -2).exp() / ndtr(above))


@public(out=True)
@pointwise(promotes=to_real_float, grad_fn="SpecialLogNdtrBackward0", gradient=_log_ndtr_gradient)
def log_ndtr(input: Tensor) -> Tensor:
    """log(ndtr(input)), accurate in both tails."""
    lower = (erfcx(input * -_ROOT_HALF) / 2).log_() - input / 2 * input
    return choose(input < 0, lower, ndtr(-input).neg_().log1p_())


@public(out=True)
@elementwise(
    promotes=to_float,
    grad_fn="SpecialNdtriBackward0",
    gradient=lambda grad, result: grad * _ROOT_TAU * (result * result / 2).exp(),
)
def ndtri(input: Tensor) -> Tensor:
    """The inverse of `ndtr`."""


@public(out=True)
@pointwise(
    promotes=to_real_float, grad_fn="SpecialEntrBackward0", gradient=lambda grad, input: -grad * (1 + input.log())
)
def entr(input: Tensor) -> Tensor:
    """-input * log(input), which is 0 at 0 and -inf below."""
    return choose(input < 0, -math.inf, weighted(-input, input, Tensor.log))


@public(out=True)
@pointwise(
    promotes=to_real_float,
    grad_fn="SpecialXlog1PyBackward0",
    gradient={
        "input": lambda grad, input, other: choose((input == 0) & (other <= -1), 0, xlog1py(grad, other)),
        "other": lambda grad, input, other: grad * input / (other + 1),
    },
)
def xlog1py(input: Operand, other: Operand) -> Tensor:
    """input * log1p(other), which is 0 where `input` is, unless `other` is NaN."""
    return weighted(input, other, Tensor.log1p)
