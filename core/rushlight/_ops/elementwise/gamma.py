"""The gamma function's logarithm, its derivatives and its incomplete forms."""

from __future__ import annotations

import math

from rushlight._base.dtypes import bool_
from rushlight._define import elementwise, function, method, op, pointwise, to_float, to_real_float
from rushlight._define.arguments import as_int
from rushlight._define.gradients import Rule
from rushlight._ops.creation.ranges import iota
from rushlight._ops.elementwise.comparison import choose
from rushlight._tensor import Operand, Tensor

# The Bernoulli numbers B(14) down to B(2), which make the asymptotic series of trigamma.
_BERNOULLI = (7 / 6, -691 / 2730, 5 / 66, -1 / 30, 1 / 42, -1 / 30, 1 / 6)
_ASYMPTOTIC_FROM = 12
_LARGEST_FACTORIAL = 170


def _no_derivative(what: str) -> Rule:
    def rule(grad: Tensor) -> Tensor:
        raise NotImplementedError(f"the derivative for '{what}' is not implemented.")

    return rule


@op(inplace=True, out=True)
@elementwise(promotes=to_float, gradient=lambda grad, input: grad * digamma(input))
def lgamma(input: Tensor, *, into: Tensor | None = None) -> Tensor:
    """The logarithm of the magnitude of the gamma function."""


@op(inplace=True, out=True)
@elementwise(promotes=to_float, gradient=lambda grad, input: grad * polygamma(1, input))
def digamma(input: Tensor, *, into: Tensor | None = None) -> Tensor:
    """The derivative of `lgamma`."""


@elementwise(
    promotes=to_float,
    grad_fn="SpecialZetaBackward0",
    gradient={
        "input": _no_derivative("zeta"),
        "other": lambda grad, input, other: grad * -input * zeta(input + 1, other),
    },
)
def zeta(input: Operand, other: Operand) -> Tensor:
    """Hurwitz's zeta function: the sum of (other + k) ** -input over k = 0, 1, 2 and so on."""


def _trigamma(input: Tensor) -> Tensor:
    """zeta(2, input), without SciPy, which the gradient of `digamma` must not need."""
    size = choose(input < 0, 1 - input, input)
    inverse = (size + _ASYMPTOTIC_FROM).reciprocal_()
    square, series = inverse * inverse, inverse.new_zeros(())
    for coefficient in _BERNOULLI:
        series = (series + coefficient) * square
    total = (series + inverse / 2 + 1) * inverse
    for k in reversed(range(_ASYMPTOTIC_FROM)):
        total += (size + k).reciprocal_().square()
    pole = math.pi / (math.pi * (input - input.round())).sin()
    return choose(input < 0, pole * pole - total, total)


@pointwise(promotes=to_real_float, gradient={"input": lambda grad, n, input: grad * polygamma(n + 1, input)})
def _polygamma(n: int, input: Tensor) -> Tensor:
    if n < 2:
        return _trigamma(input) if n else digamma(input)
    factorial = float(math.factorial(n)) if n <= _LARGEST_FACTORIAL else math.inf
    return zeta(n + 1, input) * (factorial if n % 2 else -factorial)


@function(out=True)
def polygamma(n: int, input: Tensor) -> Tensor:
    """The nth derivative of `digamma`."""
    if as_int(n) < 0:
        raise RuntimeError(f"polygamma(n, x) does not support negative n, but got {n}")
    return _polygamma(as_int(n), input)


@method(name="polygamma", inplace=True)
def _polygamma_method(input: Tensor, n: int) -> Tensor:
    """The nth derivative of `digamma`."""
    return polygamma(n, input)


@pointwise(promotes=to_real_float)
def _mvlgamma(input: Tensor, p: int) -> Tensor:
    halves = iota(p, input._spec.device).to(input._spec.dtype) / 2
    return lgamma(input.unsqueeze(-1) - halves).sum(-1) + p * (p - 1) / 4 * math.log(math.pi)


@op(inplace=True, out=True)
def mvlgamma(input: Tensor, p: int) -> Tensor:
    """The logarithm of the gamma function in `p` dimensions, for inputs above (p - 1) / 2."""
    if as_int(p) < 1:
        raise RuntimeError(f"p has to be greater than or equal to 1, but got {p}")
    if input._spec.dtype is bool_:
        raise RuntimeError("The input tensor may not be a boolean tensor.")
    return _mvlgamma(input, as_int(p))


def _gamma_density(shape: Tensor, x: Tensor) -> Tensor:
    return ((shape - 1).xlogy(x) - x - lgamma(shape)).exp()


@op(inplace=True, out=True)
@elementwise(
    gradient={
        "input": _no_derivative("igamma: input"),
        "other": lambda grad, input, other: grad * _gamma_density(input, other),
    }
)
def igamma(input: Tensor, other: Tensor) -> Tensor:
    """The regularised lower incomplete gamma function: how likely a gamma variate of shape `input` is below `other`."""


@op(inplace=True, out=True)
@elementwise(
    gradient={
        "input": _no_derivative("igammac: input"),
        "other": lambda grad, input, other: -grad * _gamma_density(input, other),
    }
)
def igammac(input: Tensor, other: Tensor) -> Tensor:
    """1 - igamma(input, other), accurate where that is small."""
