"""Formulas whose values or gradients, as they are usually written, lose their digits near zero."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import rushlight as torch
from rushlight import Tensor


def patched(x: Tensor, formula: Callable[[Tensor], Tensor], series: Sequence[float], reach: float) -> Tensor:
    """`formula(x)`, or within reach of 0 its power series. Each sees only its own part, so gradients are finite."""
    near = x.abs() < reach
    return _polynomial(x.where(near, 0), series).where(near, formula(x.masked_fill(near, reach)))


def _polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    total = torch.zeros_like(x)
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


def _quotient(function: Callable[[Tensor], Tensor], series: Sequence[float], k: Tensor, z: Tensor) -> Tensor:
    """`function(k * z) / k`, by the series of `function(x) / x` where that reaches the dtype's precision."""
    x = (k * z).masked_fill((k == 0) & z.isinf(), 0)
    near = x.abs() < torch.finfo(x.dtype).eps ** (1 / len(series))
    return (z * _polynomial(x.where(near, 0), series)).where(near, function(x) / k.masked_fill(near, 1))


def log1p_over(k: Tensor, z: Tensor) -> Tensor:
    """`log1p(k * z) / k`."""
    return _quotient(torch.log1p, [1, -1 / 2, 1 / 3, -1 / 4, 1 / 5], k, z)


def expm1_over(k: Tensor, z: Tensor) -> Tensor:
    """`expm1(k * z) / k`."""
    return _quotient(torch.expm1, [1, 1 / 2, 1 / 6, 1 / 24, 1 / 120], k, z)


def log1mexp(x: Tensor) -> Tensor:
    """`log(1 - exp(x))`."""
    near = x > -math.log(2)
    return (-x.where(near, -1).expm1()).log().where(near, (-x.masked_fill(near, -1).exp()).log1p())
