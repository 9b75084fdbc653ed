"""The Bessel and Airy functions that, as in PyTorch, have no gradient."""

from __future__ import annotations

import math

from rushlight._define import elementwise, pointwise, public, to_float, to_real_float
from rushlight._ops.elementwise.bessel import i0, i1
from rushlight._ops.elementwise.comparison import choose
from rushlight._tensor import Tensor


@public(out=True)
@elementwise(promotes=to_float)
def airy_ai(input: Tensor) -> Tensor:
    """The Airy function of the first kind."""


@public(out=True)
@elementwise(promotes=to_float)
def bessel_j0(input: Tensor) -> Tensor:
    """The Bessel function of the first kind and order 0."""


@public(out=True)
@elementwise(promotes=to_float)
def bessel_j1(input: Tensor) -> Tensor:
    """The Bessel function of the first kind and order 1."""


@public(out=True)
@elementwise(promotes=to_float)
def bessel_y0(input: Tensor) -> Tensor:
    """The Bessel function of the second kind and order 0."""


@public(out=True)
@elementwise(promotes=to_float)
def bessel_y1(input: Tensor) -> Tensor:
    """The Bessel function of the second kind and order 1."""


@public(out=True)
@pointwise(promotes=to_real_float)
def spherical_bessel_j0(input: Tensor) -> Tensor:
    """sin(input) / input, and its limits at 0 and at the infinities."""
    size = input.detach().abs()
    return choose(size == 0, 1, choose(size == math.inf, 0, size.sin() / size))


@public(out=True)
def modified_bessel_i0(input: Tensor) -> Tensor:
    """`i0`, without a gradient."""
    return i0(input.detach())


@public(out=True)
def modified_bessel_i1(input: Tensor) -> Tensor:
    """`i1`, without a gradient."""
    return i1(input.detach())


@public(out=True)
@elementwise("bessel_k0e", promotes=to_float)
def scaled_modified_bessel_k0(input: Tensor) -> Tensor:
    """exp(input) * modified_bessel_k0(input), which does not underflow."""


@public(out=True)
@elementwise("bessel_k1e", promotes=to_float)
def scaled_modified_bessel_k1(input: Tensor) -> Tensor:
    """exp(input) * modified_bessel_k1(input), which does not underflow."""


@public(out=True)
@pointwise(promotes=to_real_float)
def modified_bessel_k0(input: Tensor) -> Tensor:
    """The modified Bessel function of the second kind and order 0."""
    return scaled_modified_bessel_k0(input) * input.detach().neg().exp_()


@public(out=True)
@pointwise(promotes=to_real_float)
def modified_bessel_k1(input: Tensor) -> Tensor:
    """The modified Bessel function of the second kind and order 1."""
    return scaled_modified_bessel_k1(input) * input.detach().neg().exp_()
