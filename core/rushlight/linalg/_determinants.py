"""Determinants and their logarithms.

Both eliminate in the transpose, where textbook matrices round as they do in PyTorch. So do their gradients, which then
agree with them on what is singular.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight._define import differentiable, named_result, public
from rushlight._dispatch.running import run, run_many
from rushlight._dispatch.transfer import holds_everywhere
from rushlight._ops.shapes.joining import cat
from rushlight._tensor import Tensor
from rushlight.linalg._operands import require_square
from rushlight.linalg._solvers import inverse
from rushlight.linalg._spectra import svd

_Slogdet = named_result("linalg_slogdet", "sign logabsdet")


def _cofactors_of_singular(A: Tensor) -> Tensor:
    """The conjugated cofactors of matrices, found without a division."""
    U, S, Vh = svd(A)
    ones = S.new_ones(*S.shape[:-1], 1)
    before, after = (cat((ones, each[..., :-1]), -1).cumprod(-1) for each in (S, S.flip(-1)))
    weights = before * after.flip(-1) * (det(U) * det(Vh)).conj()[..., None]
    cofactors: Tensor = (U * weights[..., None, :]) @ Vh
    return cofactors


def _det_backward(grad: Tensor, A: Tensor, result: Tensor) -> Tensor:
    singular = (result == 0) & A.isfinite().all(-1).all(-1)
    if holds_everywhere(~singular):
        return (grad * result.conj())[..., None, None] * inverse(A.mH)[0]
    # Each formula gets a harmless matrix in place of those that are the other's: regular, and without ties.
    singular = singular[..., None, None]
    harmless = A.new_ones(A._spec.shape[-1]).cumsum(0).div(A._spec.shape[-1]).diag_embed()
    of_regular = result.conj()[..., None, None] * inverse(harmless.where(singular, A).mH)[0]
    cofactors = _cofactors_of_singular(A.where(singular, harmless)).where(singular, of_regular)
    return grad[..., None, None] * cofactors


@public(out="lossless")
@differentiable("LinalgDetBackward0", A=_det_backward)
def det(A: Tensor) -> Tensor:
    """The determinant of each matrix."""
    require_square("linalg.det", A)
    return run(Tensor, "det", A.mT)


def _slogdet_backward(grad: Sequence[Tensor | None], A: Tensor, result0: Tensor) -> Tensor:
    of_sign, weight = grad
    weight = result0.new_zeros(()) if weight is None else weight
    if of_sign is not None and A.is_complex():
        weight = weight + (of_sign * result0.conj()).imag * 1j
    return weight[..., None, None] * inverse(A.mH)[0]


@public(out="lossless")
@differentiable("LinalgSlogdetBackward0", A=_slogdet_backward)
def slogdet(A: Tensor) -> Any:
    """The sign of each determinant, and the logarithm of its magnitude, which does not overflow."""
    if require_square("linalg.slogdet", A):
        return _Slogdet(run_many(Tensor, "slogdet", A.mT))
    batch = A._spec.shape[:-2]
    return _Slogdet((A.new_ones(batch), A.new_zeros(batch, dtype=A._spec.dtype.to_real())))
