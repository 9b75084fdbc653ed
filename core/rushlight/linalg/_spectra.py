"""Singular values and eigenvalues, with their vectors. The vectors have no gradient where two values are equal."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight._define import differentiable, named_result, public, recording
from rushlight._dispatch.running import run, run_many
from rushlight._dispatch.transfer import require_all
from rushlight._tensor import Tensor
from rushlight.linalg._operands import diagonal_of, identity_like, raise_on_failure, require_matrices, require_square
from rushlight.linalg._solvers import solution

_Svd = named_result("linalg_svd", "U S Vh")
_Eigh = named_result("linalg_eigh", "eigenvalues eigenvectors")
_Eig = named_result("linalg_eig", "eigenvalues eigenvectors")

_Gradients = Sequence[Tensor | None]

_PHASE_TOLERANCE = 1e-2
"""PyTorch's, both absolute and relative."""


def _finite(name: str, values: Tensor) -> Tensor:
    """The values, which a kernel makes NaN if it was given a matrix that is not finite."""
    fault = "The algorithm failed to converge because the input matrix contained non-finite values."
    raise_on_failure(name, values.isnan().any(-1), fault)
    return values


def _require_no_phase(name: str, *overlaps: Tensor) -> None:
    """A complex vector is fixed only up to its phase, so a loss that depends on the phase has no gradient."""
    if overlaps[0].is_complex():
        turns = [diagonal_of(each.detach()).imag for each in overlaps]
        require_all(
            ~(sum(turns[1:], turns[0]).abs() > _PHASE_TOLERANCE * (1 + turns[0].abs())),
            f"{name}: complex vectors are specified up to multiplication by e^(i phi). The specified loss function "
            "depends on this phase term, making it ill-defined.",
        )


def _over_gaps(matrices: Tensor, values: Tensor) -> Tensor:
    """Each element (i, j) divided by values[j] - values[i], and zeros on the diagonal."""
    identity = identity_like(matrices, values._spec.shape[-1]).real
    return matrices / (values.unsqueeze(-2) - values.unsqueeze(-1) + identity) * (1 - identity)


def _svd_backward(grad: _Gradients, result0: Tensor, result1: Tensor, result2: Tensor) -> Tensor:
    """The vectors beyond the number of singular values are arbitrary, and take no part."""
    size = result1._spec.shape[-1]
    U, S, Vh, (U_grad, S_grad, Vh_grad) = result0[..., :size], result1.unsqueeze(-2), result2[..., :size, :], grad
    S_grad = result1.new_zeros(result1.shape) if S_grad is None else S_grad
    if U_grad is None and Vh_grad is None:
        return (U * S_grad.unsqueeze(-2)) @ Vh
    U_grad = U.new_zeros(U.shape) if U_grad is None else U_grad[..., :size]
    Vh_grad = Vh.new_zeros(Vh.shape) if Vh_grad is None else Vh_grad[..., :size, :]
    left, right = U.mH @ U_grad, Vh @ Vh_grad.mH
    _require_no_phase("linalg.svd", left, right)
    if U.is_complex() and grad[0] is not None and grad[2] is not None:
        S_grad = S_grad + diagonal_of(left).imag / result1 * 1j
    middle = _over_gaps((left - left.mH) * S + S.mT * (right - right.mH), result1 * result1) + S_grad.diag_embed()
    # On the longer side, the vectors can also turn out of the space that they span.
    if U._spec.shape[-2] > size and grad[0] is not None:
        return (U @ middle + (U_grad - U @ left) / S) @ Vh
    if Vh._spec.shape[-1] > size and grad[2] is not None:
        return U @ (middle @ Vh + (Vh_grad - right.mH @ Vh) / S.mT)
    return U @ middle @ Vh


def _check_driver(name: str, driver: str | None) -> None:
    if driver not in (None, "gesvd", "gesvdj", "gesvda"):
        raise RuntimeError(f"{name}: unknown svd driver {driver!r}; expected 'gesvd', 'gesvdj' or 'gesvda'")


@public(out="lossless")
@differentiable("LinalgSvdBackward0", A=_svd_backward)
def svd(A: Tensor, full_matrices: bool = True, *, driver: str | None = None) -> Any:
    """U, S and Vh with `A == U @ diag(S) @ Vh` and S descending. The backend chooses the method, not `driver`."""
    rows, columns = require_matrices("linalg.svd", A)
    _check_driver("linalg.svd", driver)
    size = min(rows, columns)
    p, q = (rows, columns) if full_matrices else (size, size)
    if not size:
        S = A.new_empty(*A._spec.shape[:-2], 0, dtype=A._spec.dtype.to_real())
        return _Svd((identity_like(A, rows, p).clone(), S, identity_like(A, q, columns).clone()))
    U, S, Vh = run_many(Tensor, "svd", A, k=size, p=p, q=q)
    return _Svd((U, _finite("linalg.svd", S), Vh))


@public(out="lossless")
def svdvals(A: Tensor, *, driver: str | None = None) -> Tensor:
    """The singular values, in descending order."""
    size = min(require_matrices("linalg.svdvals", A))
    _check_driver("linalg.svdvals", driver)
    values: Tensor = svd(A, False).S if recording(A) else _finite("linalg.svdvals", run(Tensor, "svdvals", A, k=size))
    return values


def _eigh_backward(grad: _Gradients, result0: Tensor, result1: Tensor) -> Tensor:
    (of_values, of_vectors), V = grad, result1
    of_values = result0.new_zeros(result0.shape) if of_values is None else of_values
    if of_vectors is None:
        return (V * of_values.unsqueeze(-2)) @ V.mH
    overlap = V.mH @ of_vectors
    _require_no_phase("linalg.eigh", overlap)
    return V @ (_over_gaps((overlap - overlap.mH) * 0.5, result0) + of_values.diag_embed()) @ V.mH


def _is_upper(UPLO: str) -> bool:
    if UPLO not in ("L", "U", "l", "u"):
        raise RuntimeError(f"Expected UPLO argument to be 'L' or 'U', but got {UPLO}")
    return UPLO in "Uu"


@public(out="lossless")
@differentiable("LinalgEighBackward0", input=_eigh_backward)
def eigh(input: Tensor, UPLO: str = "L") -> Any:
    """The ascending eigenvalues, and the eigenvectors, of a Hermitian matrix of which only one triangle is read."""
    require_square("linalg.eigh", input)
    values, vectors = run_many(Tensor, "eigh", input, upper=_is_upper(UPLO))
    return _Eigh((_finite("linalg.eigh", values), vectors))


@public(out="lossless")
def eigvalsh(input: Tensor, UPLO: str = "L") -> Tensor:
    """The eigenvalues of `eigh`."""
    require_square("linalg.eigvalsh", input)
    values: Tensor = (
        eigh(input, UPLO).eigenvalues
        if recording(input)
        else _finite("linalg.eigvalsh", run(Tensor, "eigvalsh", input, upper=_is_upper(UPLO)))
    )
    return values


def _eig_backward(grad: _Gradients, result0: Tensor, result1: Tensor) -> Tensor:
    (of_values, of_vectors), V = grad, result1
    middle = (result0.new_zeros(result0.shape) if of_values is None else of_values).diag_embed()
    if of_vectors is not None:
        overlap = V.mH @ of_vectors
        _require_no_phase("linalg.eig", overlap)
        # The vectors keep their length, so the part of a gradient that would stretch one is dropped.
        middle = middle + _over_gaps(overlap - V.mH @ (V * diagonal_of(overlap).real.unsqueeze(-2)), result0.conj())
    return solution(V.mH, middle @ V.mH)[0]


@public(out=True)
@differentiable("LinalgEigBackward0", input=_eig_backward)
def eig(input: Tensor) -> Any:
    """The eigenvalues, in no particular order, and eigenvectors of norm 1. Both are complex."""
    require_square("linalg.eig", input)
    values, vectors = run_many(Tensor, "eig", input)
    return _Eig((_finite("linalg.eig", values), vectors))


@public(out=True)
def eigvals(input: Tensor) -> Tensor:
    """The eigenvalues of `eig`."""
    require_square("linalg.eigvals", input)
    values: Tensor = (
        eig(input).eigenvalues if recording(input) else _finite("linalg.eigvals", run(Tensor, "eigvals", input))
    )
    return values
