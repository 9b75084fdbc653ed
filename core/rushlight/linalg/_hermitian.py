"""Factorisations of Hermitian matrices, Cholesky's and LDL, and the solvers that use them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight._base.dtypes import INTEGERS, int32
from rushlight._define import differentiable, named, named_result, public
from rushlight._dispatch.running import run, run_many
from rushlight._dispatch.transfer import require_all
from rushlight._tensor import Tensor
from rushlight.linalg._operands import (
    diagonal_of,
    identity_like,
    no_derivative,
    raise_on_failure,
    require_square,
    require_system,
)
from rushlight.linalg._solvers import ZERO_DIAGONAL, substitute

_CholeskyEx = named_result("linalg_cholesky_ex", "L info")
_LdlFactor = named_result("linalg_ldl_factor", "LD pivots")
_LdlFactorEx = named_result("linalg_ldl_factor_ex", "LD pivots info")

_NOT_POSITIVE_DEFINITE = (
    "The factorization could not be completed because the input is not positive-definite (the leading minor of order "
    "{0} is not positive-definite)."
)


def from_lower(matrices: Tensor) -> Tensor:
    """The Hermitian matrices with these lower triangles, and the real parts of these diagonals."""
    below = matrices.tril(-1)
    return below + below.mH + diagonal_of(matrices).real.diag_embed()


def _cholesky_backward(grad: Sequence[Tensor], result0: Tensor) -> Tensor:
    """The Hermitian gradient, L^-H M L^-1."""
    middle = from_lower(result0.mH @ grad[0]) * 0.5
    return substitute(result0, substitute(result0.mH, middle, upper=True), upper=False, left=False)


@differentiable("LinalgCholeskyExBackward0", A=_cholesky_backward)
def _lower_factor(A: Tensor) -> tuple[Tensor, ...]:
    return run_many(Tensor, "cholesky", A)


def _cholesky(name: str, A: Tensor, upper: bool, check_errors: bool) -> tuple[Tensor, Tensor]:
    require_square(name, A)
    L, info = _lower_factor(A.mT if upper else A)
    if check_errors:
        raise_on_failure(name, info, _NOT_POSITIVE_DEFINITE)
    return named("LinalgCholeskyExBackward0", L.mT.contiguous()) if upper else L, info


@public(out="lossless")
def cholesky(input: Tensor, *, upper: bool = False) -> Tensor:
    """The lower triangular L with `L @ L.mH == input`, or with `upper` its adjoint. Only that triangle is read."""
    return _cholesky("linalg.cholesky", input, upper, True)[0]


@public(out="lossless")
def cholesky_ex(input: Tensor, *, upper: bool = False, check_errors: bool = False) -> Any:
    """`cholesky`, where `info` is the size of the first block that is not positive definite, in place of an error."""
    L, info = _cholesky("linalg.cholesky_ex", input, upper, check_errors)
    return _CholeskyEx((L, info.to(int32)))


def _factor_gradient(B_grad: Tensor, L: Tensor, X: Tensor) -> Tensor:
    half = (B_grad @ X.mH).sum_to_size(L._spec.shape)
    return -((half + half.mH) @ L)


@differentiable(
    "CholeskySolveBackward0",
    L=lambda grad, L, result: _factor_gradient(_solve_factored(L, grad), L, result),
    B=lambda grad, L: _solve_factored(L, grad),
)
def _solve_factored(L: Tensor, B: Tensor) -> Tensor:
    return substitute(L.mH, substitute(L, B, upper=False), upper=True)


def cholesky_solve(B: Tensor, factor: Tensor, upper: bool) -> Tensor:
    """The X with AX = B, from the Cholesky factor of A."""
    require_system("cholesky_solve", factor, B)
    return _solve_factored(factor.mH if upper else factor, B)


def cholesky_inverse(factor: Tensor, upper: bool) -> Tensor:
    """The inverse of a matrix, from its Cholesky factor."""
    if size := require_square("cholesky_inverse", factor):
        zeros = diagonal_of(factor) == 0
        raise_on_failure("cholesky_inverse", (zeros.to(int32).argmax(-1) + 1) * zeros.any(-1), ZERO_DIAGONAL)
    return named("CholeskyInverseBackward0", cholesky_solve(identity_like(factor, size), factor, upper))


@differentiable("NotImplemented", A=no_derivative("linalg.ldl_factor"))
def _ldl(name: str, A: Tensor, hermitian: bool, check_errors: bool) -> tuple[Tensor, Tensor, Tensor]:
    require_square(name, A)
    LD, pivots, info = run_many(Tensor, "ldl", A, hermitian=bool(hermitian))
    if check_errors:
        raise_on_failure(name, info, "The diagonal element {0} of D is zero, because the input matrix is singular.")
    return LD, pivots.to(int32), info.to(int32)


@public(out="lossless")
def ldl_factor(input: Tensor, *, hermitian: bool = False) -> Any:
    """The packed Bunch-Kaufman factors of a symmetric or Hermitian matrix, for `ldl_solve`. Needs SciPy."""
    return _LdlFactor(_ldl("linalg.ldl_factor", input, hermitian, True)[:2])


@public(out="lossless")
def ldl_factor_ex(input: Tensor, *, hermitian: bool = False, check_errors: bool = False) -> Any:
    """`ldl_factor`, with an `info` for each matrix that is not zero if it is singular, in place of an error."""
    return _LdlFactorEx(_ldl("linalg.ldl_factor_ex", input, hermitian, check_errors))


def _check_ldl_pivots(pivots: Tensor, LD: Tensor) -> None:
    """LAPACK would follow a wrong pivot out of the matrix."""
    if pivots._spec.shape != LD._spec.shape[:-1] or pivots._spec.dtype not in INTEGERS:
        raise RuntimeError(
            f"linalg.ldl_solve: Expected integer pivots of shape {list(LD._spec.shape[:-1])}, but got "
            f"{pivots._spec.dtype} of shape {list(pivots._spec.shape)}"
        )
    size, paired = LD._spec.shape[-1], pivots < 0
    pending = paired.cumsum(-1) % 2 == 1
    wrong = (pivots == 0) | (pivots > size) | (paired & (pivots < -size)) | (pending & ~paired)
    require_all(
        ~(wrong | pending[..., -1:]),
        f"linalg.ldl_solve: pivots must be from 1 to {size} in magnitude, with the negative ones in pairs. Did you "
        "pass the result of ldl_factor?",
    )


@public(out="lossless")
@differentiable("NotImplemented", LD=no_derivative("linalg.ldl_solve"), B=no_derivative("linalg.ldl_solve"))
def ldl_solve(LD: Tensor, pivots: Tensor, B: Tensor, *, hermitian: bool = False) -> Tensor:
    """The X with AX = B, from the results of `ldl_factor` for A. Needs SciPy."""
    require_system("linalg.ldl_solve", LD, B)
    _check_ldl_pivots(pivots, LD)
    return run(Tensor, "ldl_solve", LD, pivots, B, hermitian=bool(hermitian))
