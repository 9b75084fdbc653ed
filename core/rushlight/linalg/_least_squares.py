"""Rank, pseudo-inverse and least squares. Each counts a singular value as zero unless it is above a threshold."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight._autograd.graph import Gradients
from rushlight._define import Derivative, differentiable, named, named_result, public
from rushlight._define.arguments import as_scalar, require_same_dtype
from rushlight._dispatch.transfer import holds_everywhere
from rushlight._ops.creation.allocation import index_dtype
from rushlight._ops.elementwise.comparison import choose
from rushlight._ops.limits import finfo
from rushlight._ops.shapes.joining import cat
from rushlight._tensor import Tensor
from rushlight.linalg._operands import identity_like, is_vectors, matrix_shape, require_matrices
from rushlight.linalg._qr import geqrf, qr
from rushlight.linalg._solvers import substitute
from rushlight.linalg._spectra import eigh, eigvalsh, svd, svdvals

_Lstsq = named_result("linalg_lstsq", "solution residuals rank singular_values")

Tolerance = float | Tensor | None

_DRIVERS = ("gels", "gelsy", "gelsd", "gelss")


def _per_matrix(tolerance: float | Tensor, values: Tensor) -> Tensor:
    given = tolerance.detach() if isinstance(tolerance, Tensor) else as_scalar(tolerance)
    if given.is_complex() if isinstance(given, Tensor) else isinstance(given, complex):
        raise RuntimeError("a tolerance of complex type is not supported")
    return given.to(values.device).unsqueeze(-1) if isinstance(given, Tensor) else values.new_full((), given)


def _significant(values: Tensor, A: Tensor, atol: Tolerance, rtol: Tolerance) -> Tensor:
    """Which of a matrix's singular values or eigenvalues are above both tolerances."""
    sizes, absolute = values.abs(), _per_matrix(0.0 if atol is None else atol, values)
    if rtol is None:  # the default applies only where there is no absolute tolerance
        relative = (absolute <= 0) * _per_matrix(finfo(values._spec.dtype).eps * max(A._spec.shape[-2:]), values)
    else:
        relative = _per_matrix(rtol, values)
    largest = sizes.amax(-1, True) if sizes._spec.shape[-1] else sizes
    return (sizes > absolute) & (sizes > relative * largest)


def _one_tolerance(name: str, old: Tolerance, atol: Tolerance, rtol: Tolerance) -> None:
    if old is not None and not (atol is None and rtol is None):
        raise TypeError(f"{name}() takes either a positional tolerance, or atol and rtol, but not both")


@public(out=True)
def matrix_rank(
    input: Tensor, tol: Tolerance = None, hermitian: bool = False, *, atol: Tolerance = None, rtol: Tolerance = None
) -> Tensor:
    """How many singular values exceed `atol`, and `rtol` times the largest. `tol` is an older name for `atol`."""
    require_matrices("linalg.matrix_rank", input)
    _one_tolerance("matrix_rank", tol, atol, rtol)
    values = (eigvalsh if hermitian else svdvals)(input.detach())
    return (_significant(values, input, atol, rtol) if tol is None else _significant(values, input, tol, 0)).sum(-1)


def _pinv_backward(grad: Tensor, A: Tensor, result: Tensor) -> Tensor:
    """Golub and Pereyra's derivative at constant rank, with no intermediate larger than A."""
    if A._spec.shape[-2] < A._spec.shape[-1]:
        return _pinv_backward(grad.mH, A.mH, result.mH).mH
    P, Ph = result, result.mH
    overlap = grad @ Ph
    columns, rows = grad.mH @ (P @ Ph), Ph @ overlap.mH
    return columns - A @ (P @ columns) + rows - rows @ (P @ A) - Ph @ overlap


@differentiable("LinalgPinvBackward0", A=_pinv_backward)
def _pinv(A: Tensor, atol: Tolerance, rtol: Tolerance, hermitian: bool) -> Tensor:
    if hermitian:
        S, U = eigh(A)
        Vh = U.mH
    else:
        U, S, Vh = svd(A, False)
    result: Tensor = (Vh.mH * choose(_significant(S, A, atol, rtol), 1 / S, 0).unsqueeze(-2)) @ U.mH
    return result


@public(out=True)
def pinv(
    input: Tensor, rcond: Tolerance = None, hermitian: bool = False, *, atol: Tolerance = None, rtol: Tolerance = None
) -> Tensor:
    """The Moore-Penrose inverse, with the tolerances of `matrix_rank`. `rcond` is an older name for `rtol`."""
    require_matrices("linalg.pinv", input)
    _one_tolerance("pinv", rcond, atol, rtol)
    return _pinv(input, atol, rtol if rcond is None else rcond, hermitian)


def _lstsq_backward(grad: Tensor, needed: Sequence[object], A: Tensor, B: Tensor, rcond: float | None) -> Gradients:
    P = _pinv(A, None, rcond, False)
    return _pinv_backward(grad @ B.mH, A, P) if needed[0] else None, P.mH @ grad if needed[1] else None


_LSTSQ = Derivative("LinalgLstsqBackward0", "A B rcond", jointly=("A B", _lstsq_backward))


def _surely_regular(R: Tensor, rcond: float) -> bool:
    """Whether every triangle is far from losing rank, by Frobenius norms, which overstate its condition number."""
    inverse = substitute(R, identity_like(R, R._spec.shape[-1]), upper=True)
    condition = R.norm(dim=(-2, -1)) * inverse.norm(dim=(-2, -1))
    return holds_everywhere((condition >= 0.5) & (condition * max(rcond, finfo(R._spec.dtype).eps) < 0.5))


def _triangulated(A: Tensor, B: Tensor) -> tuple[Tensor, Tensor]:
    """R and Q^H B. Finite columns can be reflected along with those of A, which for a few is less work than Q."""
    shape, given = A._spec.shape, B._spec.shape
    if given[:-1] == shape[:-1] and 2 * given[-1] <= shape[-1] and holds_everywhere(B.isfinite()):
        top = geqrf(cat((A, B), -1))[0][..., : shape[-1], :]
        return top[..., : shape[-1]].triu(), top[..., shape[-1] :]
    Q, R = qr(A)
    return R, Q.mH @ B


def _least_squares(A: Tensor, B: Tensor, rcond: float | None, spectrum: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The solution, the ranks and, if the `spectrum` is wanted, the singular values."""
    rows, columns = A._spec.shape[-2:]
    rcond = finfo(A._spec.dtype).eps * max(rows, columns) if rcond is None else rcond
    if rows >= columns and A._spec.numel:  # a triangle has the same solutions and singular values
        A, B = _triangulated(A, B)
        if not spectrum and _surely_regular(A, rcond):
            ranks = A.new_full(A._spec.shape[:-2], columns, dtype=index_dtype(A._spec.device))
            return substitute(A, B, upper=True), ranks, A.real.new_empty(0)
    U, S, Vh = svd(A, False)
    kept = _significant(S, A, None, rcond)
    # Applying the factors one by one keeps the residual small.
    return Vh.mH @ (choose(kept, 1 / S, 0).unsqueeze(-1) * (U.mH @ B)), kept.sum(-1), S


@public(out="lossless")
def lstsq(input: Tensor, b: Tensor, rcond: float | None = None, *, driver: str | None = None) -> Any:
    """The smallest X that minimises the norm of `input @ X - b`. `driver` decides which other results are not empty."""
    rows, columns = require_matrices("linalg.lstsq", input)
    require_same_dtype("linalg.lstsq", input=input, b=b)
    driver = "gelsy" if driver is None else driver.lower()
    if driver not in _DRIVERS:
        raise RuntimeError(f"linalg.lstsq: parameter `driver` should be one of {_DRIVERS}, but got {driver!r}")
    vectors = is_vectors(b, input)
    B = b.unsqueeze(-1) if vectors else b
    if matrix_shape("linalg.lstsq", B, "b")[0] != rows or len(B._spec.shape) > len(input._spec.shape):
        raise RuntimeError(
            "linalg.lstsq: input.size(-2) should match other.size(-2), and input have no fewer dimensions, but the "
            f"shapes are {list(input._spec.shape)} and {list(b._spec.shape)}"
        )
    if rcond is not None and rcond < 0:  # LAPACK's way to ask for the precision of the dtype
        rcond = finfo(input._spec.dtype).eps
    rcond, spectrum = 0.0 if driver == "gels" else rcond, driver in ("gelsd", "gelss")
    X, rank, S = _least_squares(input.detach(), B.detach(), rcond, spectrum)
    X = _LSTSQ.record(X, input, B, rcond)
    residuals = X[..., :0].real.flatten().clone()  # even an empty one is part of the graph
    if rows > columns and driver != "gelsy" and (driver == "gels" or holds_everywhere(rank == columns)):
        errors = input @ X - B
        residuals = (errors * errors.conj()).real.sum(-2)
    rank = S.new_empty(0, dtype=index_dtype(S._spec.device)) if driver == "gels" else rank
    S = S if spectrum else S.new_empty(0)
    return _Lstsq((named("LinalgLstsqBackward0", X.squeeze(-1)) if vectors else X, residuals, rank, S))
