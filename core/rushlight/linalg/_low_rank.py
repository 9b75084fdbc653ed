"""Approximate singular value decompositions, by Halko, Martinsson and Tropp's randomised subspace iteration."""

from __future__ import annotations

from rushlight._define.arguments import as_int
from rushlight._tensor import Tensor
from rushlight.linalg._operands import require_matrices
from rushlight.linalg._qr import qr
from rushlight.linalg._spectra import svd

_DEFAULT_RANK = 6


def svd_lowrank(A: Tensor, q: int | None, niter: int | None, M: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    """See `rushlight.svd_lowrank`."""
    rows, columns = require_matrices("svd_lowrank", A)
    A = A if M is None else A - M
    if rows < columns:
        V, S, U = svd_lowrank(A.mH, q, niter, None)
        return U, S, V
    basis = qr(A @ A.new_empty(columns, _DEFAULT_RANK if q is None else q).normal_()).Q
    for _ in range(2 if niter is None else niter):
        basis = qr(A @ qr(A.mH @ basis).Q).Q
    U, S, Vh = svd(basis.mH @ A, False)
    return basis @ U, S, Vh.mH.contiguous().resolve_conj()


def pca_lowrank(A: Tensor, q: int | None, center: bool, niter: int) -> tuple[Tensor, Tensor, Tensor]:
    """See `rushlight.pca_lowrank`."""
    most = min(require_matrices("pca_lowrank", A))
    q = min(_DEFAULT_RANK, most) if q is None else as_int(q)
    if not 0 <= q <= most:
        raise ValueError(f"q(={q}) must be non-negative integer and not greater than min(m, n)={most}")
    if niter < 0:
        raise ValueError(f"niter(={niter}) must be non-negative integer")
    return svd_lowrank(A, q, niter, A.mean(-2, True) if center else None)
