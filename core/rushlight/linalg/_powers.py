"""Powers and the exponential of a matrix. They are made of matrix products, and inherit their gradients."""

from __future__ import annotations

import math

from rushlight._base.dtypes import float64
from rushlight._define import named, public
from rushlight._define.arguments import as_int
from rushlight._dispatch.transfer import extremes
from rushlight._ops.elementwise.comparison import choose
from rushlight._ops.reductions.sums import widened
from rushlight._tensor import Tensor
from rushlight.linalg._operands import identity_like, require_inexact, square_size
from rushlight.linalg._solvers import inv

_RADIUS = 2
"""The 1-norm up to which the exponential is its Taylor series."""


@public(out="lossless")
def matrix_power(input: Tensor, n: int) -> Tensor:
    """The product of n copies of each matrix, or for a negative n of its inverse."""
    size, n = square_size("linalg.matrix_power", input), as_int(n)
    if n == 0:
        return input.clone().copy_(identity_like(input, size)).contiguous()
    result = base = inv(input) if n < 0 else input
    for bit in f"{abs(n):b}"[1:]:
        result = result @ result @ base if bit == "1" else result @ result
    return input.clone().contiguous() if n == 1 else result


def _taylor(X: Tensor) -> Tensor:
    """The exponential's series, as a polynomial in X^4 (Paterson and Stockmeyer), to the precision of the dtype."""
    # The first term left out is at most 2^24 / 24! = 3e-17, or 2^16 / 16! = 3e-9.
    terms = 24 if X._spec.dtype.to_real() is float64 else 16
    square = X @ X
    powers, fourth = (identity_like(X, X._spec.shape[-1]), X, square, square @ X), square @ square
    total = None
    for degree in reversed(range(terms)):
        power, coefficient = powers[degree % 4], 1 / math.factorial(degree)
        if total is None:
            total = power * coefficient
        else:
            total = (total @ fourth if degree % 4 == 3 else total).add(power, alpha=coefficient)
    assert total is not None
    return total


@public()
def matrix_exp(input: Tensor) -> Tensor:
    """The exponential of each matrix, by scaling and squaring."""
    require_inexact("linalg.matrix_exp", input, halves=True)
    if square_size("linalg.matrix_exp", input) == 1 or not input._spec.numel:
        return named("LinalgMatrixExpBackward0", input.exp())
    A = widened(input)
    norms = A.detach().abs().sum(-2, True).amax(-1, True)
    finite = norms.isfinite()
    halvings = choose(finite & (norms > _RADIUS), (norms / _RADIUS).log2().ceil(), 0)
    result = _taylor(A * choose(finite, (-halvings).exp2(), math.nan))
    least, most = extremes(halvings)
    for step in range(int(most)):
        result = result @ result if step < least else choose(halvings > step, result @ result, result)
    return named("LinalgMatrixExpBackward0", result.to(input._spec.dtype).contiguous())
