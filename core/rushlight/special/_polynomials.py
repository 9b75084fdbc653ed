"""The classical orthogonal polynomials, by their three-term recurrences. As in PyTorch, they have no gradient.

A degree is rounded towards zero, and one that is negative or not finite gives 0.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import cast

from rushlight._define import pointwise, public, to_real_float
from rushlight._dispatch.transfer import extremes
from rushlight._ops.creation.allocation import widest_float
from rushlight._ops.elementwise.comparison import choose
from rushlight._tensor import Operand, Tensor

_MAX_DEGREE = 100_000

_Step = Callable[[Tensor, int, Tensor, Tensor], Tensor]
"""From x, k and the polynomials of degrees k and k - 1 to that of degree k + 1."""


def _family(
    name: str, meaning: str, linear: Callable[[Tensor], Tensor], step: _Step, *, shifted: bool = False
) -> Callable[..., Tensor]:
    """The public function of the polynomials that start with 1 and `linear`."""

    def polynomial(x: Operand, n: Operand) -> Tensor:
        x, n = cast("Tensor", x).detach(), cast("Tensor", n).detach()
        wide, degrees = x.to(widest_float(x._spec.device)), n.trunc().nan_to_num_(-1, -1, -1)
        return _recur(2 * wide - 1 if shifted else wide, degrees, linear, step).to(x._spec.dtype)

    polynomial.__name__, polynomial.__doc__ = name, f"{meaning} of degree `n`, at {'2 * x - 1' if shifted else 'x'}."
    return public(out=True)(pointwise(promotes=to_real_float)(polynomial))


def _recur(x: Tensor, degrees: Tensor, linear: Callable[[Tensor], Tensor], step: _Step) -> Tensor:
    highest = int(extremes(degrees)[1])
    if highest > _MAX_DEGREE:
        raise ValueError(f"the degree of a polynomial can be at most {_MAX_DEGREE}, but got {highest}")
    previous, current = x.new_ones(()), linear(x)
    result = choose(degrees > 0, current, degrees == 0)
    for k in range(1, highest):
        previous, current = current, step(x, k, current, previous)
        result = choose(degrees > k, current, result)
    return result


def _chebyshev(kind: str, linear: Callable[[Tensor], Tensor]) -> list[Callable[..., Tensor]]:
    """A kind of Chebyshev's polynomials, and the same shifted to the interval from 0 to 1."""
    return [
        _family(
            f"{prefix}chebyshev_polynomial_{kind}",
            f"Chebyshev's polynomial {kind.upper()}",
            linear,
            lambda x, k, current, previous: 2 * x * current - previous,
            shifted=bool(prefix),
        )
        for prefix in ("", "shifted_")
    ]


chebyshev_polynomial_t, shifted_chebyshev_polynomial_t = _chebyshev("t", lambda x: x)
chebyshev_polynomial_u, shifted_chebyshev_polynomial_u = _chebyshev("u", lambda x: 2 * x)
chebyshev_polynomial_v, shifted_chebyshev_polynomial_v = _chebyshev("v", lambda x: 2 * x - 1)
chebyshev_polynomial_w, shifted_chebyshev_polynomial_w = _chebyshev("w", lambda x: 2 * x + 1)

hermite_polynomial_h = _family(
    "hermite_polynomial_h",
    "The physicists' Hermite polynomial",
    lambda x: 2 * x,
    lambda x, k, current, previous: 2 * (x * current - k * previous),
)
hermite_polynomial_he = _family(
    "hermite_polynomial_he",
    "The probabilists' Hermite polynomial",
    lambda x: x,
    lambda x, k, current, previous: x * current - k * previous,
)
laguerre_polynomial_l = _family(
    "laguerre_polynomial_l",
    "Laguerre's polynomial",
    lambda x: 1 - x,
    lambda x, k, current, previous: ((2 * k + 1 - x) * current - k * previous) / (k + 1),
)
legendre_polynomial_p = _family(
    "legendre_polynomial_p",
    "Legendre's polynomial",
    lambda x: x,
    lambda x, k, current, previous: ((2 * k + 1) * x * current - k * previous) / (k + 1),
)
