"""The QR factorisation, and products of the Householder reflections of which it is made."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight._define import differentiable, named, named_result, public, recording
from rushlight._define.arguments import require_same_dtype
from rushlight._dispatch.running import run_many
from rushlight._ops.shapes.joining import cat
from rushlight._tensor import Tensor
from rushlight.linalg._hermitian import from_lower
from rushlight.linalg._operands import identity_like, matrix_shape, no_derivative, require_matrices
from rushlight.linalg._solvers import substitute

_Qr = named_result("linalg_qr", "Q R")

_BLOCK = 128
"""Reflections that are applied together: enough for a matrix product to run at speed."""


def _qr_backward(grad: Sequence[Tensor | None], result0: Tensor, result1: Tensor) -> Tensor:
    Q, R = result0, result1
    size, columns = R._spec.shape[-2:]
    if size > columns:
        raise RuntimeError("The QR decomposition is not differentiable when mode='complete' and nrows > ncols.")
    Q_grad, R_grad = (
        part.new_zeros(part.shape) if own is None else own for own, part in zip(grad, (Q, R), strict=True)
    )
    square, of_square, of_rest = R[..., :size], R_grad[..., :size], R_grad[..., size:]
    if columns > size:  # those columns of R are Q^H times the same ones of A
        Q_grad = Q_grad + Q @ (R[..., size:] @ of_rest.mH)
    middle = from_lower(square @ of_square.mH - Q_grad.mH @ Q)
    leading = substitute(square.mH, Q_grad + Q @ middle, upper=False, left=False)
    return cat((leading, Q @ of_rest), -1) if columns > size else leading


@differentiable("LinalgQrBackward0", A=_qr_backward)
def _qr(A: Tensor, size: int) -> tuple[Tensor, ...]:
    rows, columns = A._spec.shape[-2:]
    if not A._spec.numel:
        return identity_like(A, rows, size).clone(), A.new_empty(*A._spec.shape[:-2], size, columns)
    return run_many(Tensor, "qr", A, p=size)


@public(out="lossless")
def qr(A: Tensor, mode: str = "reduced") -> Any:
    """Q, with orthonormal columns, and an upper triangular R. Q is square in mode "complete", and empty in mode "r"."""
    shape = require_matrices("linalg.qr", A)
    if mode not in ("reduced", "complete", "r"):
        raise RuntimeError(f"qr received unrecognized mode {mode!r} but expected one of 'reduced', 'r', or 'complete'")
    if mode != "r":
        return _Qr(_qr(A, shape[0] if mode == "complete" else min(shape)))
    R = _qr(A, min(shape))[1] if recording(A) else geqrf(A)[0][..., : min(shape), :].triu()
    return _Qr((A.new_empty(0), R))


@differentiable("GeqrfBackward0", A=no_derivative("geqrf"))
def geqrf(A: Tensor) -> tuple[Tensor, ...]:
    """R and the reflections' vectors, packed into one matrix, and the reflections' scales."""
    return run_many(Tensor, "geqrf", A, k=min(require_matrices("geqrf", A)))


def _check_reflections(name: str, packed: Tensor, tau: Tensor) -> None:
    shape = require_matrices(name, packed)
    require_same_dtype(name, input=packed, tau=tau)
    batch, scales = packed._spec.shape[:-2], tau._spec.shape
    if not scales or scales[:-1] != batch or scales[-1] > min(shape):
        raise RuntimeError(
            f"{name}: Expected tau to have the batch dimensions of input, {list(batch)}, and then at most "
            f"{min(shape)} elements, but its shape is {list(scales)}"
        )


def _reflect(packed: Tensor, tau: Tensor, target: Tensor, adjoint: bool) -> Tensor:
    """Q @ target or Q^H @ target, where Q is the product of the reflections.

    Those whose vectors are the columns of V multiply to 1 - V T V^H (Schreiber and Van Loan's compact form), where T
    is (1 + D triu(V^H V, 1))^-1 D and D is the diagonal matrix of tau. So written, it needs no division by tau.
    """
    rows, count = packed._spec.shape[-2], tau._spec.shape[-1]
    vectors = packed[..., :count].tril(-1) + identity_like(packed, rows, count)
    blocks = list(zip(vectors.split(_BLOCK, -1), tau.unsqueeze(-1).split(_BLOCK, -2), strict=True))
    for V, scales in blocks if adjoint else reversed(blocks):
        scales, Vh = scales.conj() if adjoint else scales, V.mH
        target = target - V @ substitute(scales * (Vh @ V), scales * (Vh @ target), upper=not adjoint, unit=True)
    return target


@public(out=True)
def householder_product(input: Tensor, tau: Tensor) -> Tensor:
    """The first columns of the product of the reflections that `geqrf` describes: as many as `input` has."""
    _check_reflections("linalg.householder_product", input, tau)
    rows, columns = input._spec.shape[-2:]
    if rows < columns:
        raise RuntimeError(
            "linalg.householder_product: input.shape[-2] must be greater than or equal to input.shape[-1], but they "
            f"are {rows} and {columns}"
        )
    Q = _reflect(input, tau, identity_like(input, rows, columns), False)
    return named("LinalgHouseholderProductBackward0", Q.contiguous())


def ormqr(packed: Tensor, tau: Tensor, other: Tensor, left: bool, transpose: bool) -> Tensor:
    """`Q @ other` or `other @ Q`, where Q is the product of the reflections that `geqrf` describes, or its adjoint."""
    _check_reflections("ormqr", packed, tau)
    require_same_dtype("ormqr", input=packed, other=other)
    if (*other._spec.shape[:-2], matrix_shape("ormqr", other, "other")[0 if left else 1]) != packed._spec.shape[:-1]:
        raise RuntimeError(
            f"ormqr: other.shape[{-2 if left else -1}] must be equal to input.shape[-2], and their batch dimensions "
            f"the same, but the shapes are {list(other._spec.shape)} and {list(packed._spec.shape)}"
        )
    product = (
        _reflect(packed, tau, other, bool(transpose)) if left else _reflect(packed, tau, other.mH, not transpose).mH
    )
    return named("OrmqrBackward0", product.contiguous().resolve_conj())
