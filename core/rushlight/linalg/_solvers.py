"""Square systems of equations, and inverses."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from rushlight._autograd.graph import Gradients
from rushlight._base.dtypes import int32
from rushlight._base.promotion import can_cast
from rushlight._define import Derivative, differentiable, named, named_result, public, recording
from rushlight._define.arguments import as_dims, as_int
from rushlight._dispatch.running import run, run_many
from rushlight._tensor import Tensor
from rushlight.linalg._operands import (
    batch_shape,
    identity_like,
    is_vectors,
    raise_on_failure,
    require_square,
    require_system,
)

_SolveEx = named_result("linalg_solve_ex", "result info")
_InvEx = named_result("linalg_inv_ex", "inverse info")

ZERO_DIAGONAL = (
    "The diagonal element {0} is zero, the inversion could not be completed because the input matrix is singular."
)


def side_by_side(A: Tensor, B: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """B with the batch shape of A, and the function that gives a solution for it the broadcast shape.

    Right-hand sides that share a matrix become the columns of one, so that each matrix is factorised once.
    """
    own = A._spec.shape[:-2]
    if own == B._spec.shape[:-2]:
        return B, lambda X: X
    batch = batch_shape(A, B)
    rank = len(batch)
    shared = [dim for dim, size in enumerate((1,) * (rank - len(own)) + own) if size != batch[dim]]
    order = [*(dim for dim in range(rank + 1) if dim not in shared), *shared, rank + 1]
    arranged = B.expand(*batch, -1, -1).permute(order)
    shape, back = arranged._spec.shape, [order.index(dim) for dim in range(rank + 2)]
    columns = math.prod(shape[rank + 1 - len(shared) :])
    return arranged.reshape(*own, B._spec.shape[-2], columns), lambda X: X.reshape(shape).permute(back).contiguous()


def _solve_backward(grad: Tensor, needed: Sequence[object], A: Tensor, result: Tensor) -> Gradients:
    B_grad, _ = solution(A.mH, grad)
    return -(B_grad @ result.mH) if needed[0] else None, B_grad


_SOLVE = Derivative("LinalgSolveExBackward0", "A B", jointly=("A B", _solve_backward))


def solution(A: Tensor, B: Tensor) -> tuple[Tensor, Tensor]:
    """The X with AX = B, and the `info` of each A. Nothing is checked."""
    columns, restore = side_by_side(A, B)
    X, info = run_many(Tensor, "solve", A, columns)
    return restore(_SOLVE.record(X, A, columns)), info


def _solve(name: str, A: Tensor, B: Tensor, left: bool, check_errors: bool) -> tuple[Tensor, Tensor]:
    vectors = is_vectors(B, A)
    B = B.unsqueeze(-1) if vectors else B
    require_system(name, A, B, left)
    X, info = solution(A, B) if left else solution(A.mT, B.mT)
    if check_errors:
        raise_on_failure(name, info, "The solver failed because the input matrix is singular.")
    X = X if left else X.mT.contiguous()
    return named("LinalgSolveExBackward0", X.squeeze(-1) if vectors else X), info


@public(out="lossless")
def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    """The X with AX = B, or unless `left` with XA = B. B holds vectors if it is 1-D or shaped like `A[..., 0]`."""
    return _solve("linalg.solve", A, B, left, True)[0]


@public(out="lossless")
def solve_ex(A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False) -> Any:
    """`solve`, with an `info` for each matrix that is not zero if it is singular, in place of an error."""
    X, info = _solve("linalg.solve_ex", A, B, left, check_errors)
    return _SolveEx((X, info.to(int32)))


def _triangle_backward(
    grad: Tensor, needed: Sequence[object], A: Tensor, result: Tensor, upper: bool, unit: bool
) -> Gradients:
    B_grad = substitute(A.mH, grad, upper=not upper, unit=unit)
    if not needed[0]:
        return None, B_grad
    A_grad = -(B_grad @ result.mH)
    return A_grad.triu(int(unit)) if upper else A_grad.tril(-int(unit)), B_grad


_SUBSTITUTE = Derivative("LinalgSolveTriangularBackward0", "A B upper unit", jointly=("A B", _triangle_backward))
_SUBSTITUTE_B = Derivative(
    _SUBSTITUTE.name,
    "A B upper unit",
    B=lambda grad, A, upper, unit: substitute(A.mH, grad, upper=not upper, unit=unit),
)
"""For a constant triangle, which leaves the result free to be changed in place."""


def substitute(A: Tensor, B: Tensor, *, upper: bool, unit: bool = False, left: bool = True) -> Tensor:
    """`solve_triangular` without its checks. Unless `left`, the result is a transposed view."""
    if not left:
        return substitute(A.mT, B.mT, upper=not upper, unit=unit).mT
    columns, restore = side_by_side(A, B)
    X = run(Tensor, "solve_triangular", A, columns, upper=upper, unit=unit)
    (_SUBSTITUTE if recording(A) else _SUBSTITUTE_B).record(X, A, columns, upper, unit)
    return restore(X)


@public(out="lossless")
def solve_triangular(
    input: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    """`solve` for one triangle of each matrix; the other is not read, nor with `unitriangular` is the diagonal."""
    if can_cast(B._spec.dtype, input._spec.dtype):  # PyTorch converts B here, though for no other solver
        B = B.to(input._spec.dtype)
    require_system("linalg.solve_triangular", input, B, left)
    X = substitute(input, B, upper=bool(upper), unit=bool(unitriangular), left=left)
    return named("LinalgSolveTriangularBackward0", X.contiguous())


@differentiable("LinalgInvExBackward0", A=lambda grad, result0: -(result0.mH @ grad[0] @ result0.mH))
def inverse(A: Tensor) -> tuple[Tensor, Tensor]:
    """The inverse and the `info` of each matrix. Nothing is checked."""
    return solution(A, identity_like(A, A._spec.shape[-1]))


def _inv(name: str, A: Tensor, check_errors: bool) -> tuple[Tensor, Tensor]:
    require_square(name, A)
    result, info = inverse(A)
    if check_errors:
        raise_on_failure(name, info, ZERO_DIAGONAL)
    return result, info


@public(out="lossless")
def inv(A: Tensor) -> Tensor:
    """The inverse of each matrix."""
    return _inv("linalg.inv", A, True)[0]


@public(out="lossless")
def inv_ex(A: Tensor, *, check_errors: bool = False) -> Any:
    """`inv`, with an `info` for each matrix that is not zero if it is singular, in place of an error."""
    result, info = _inv("linalg.inv_ex", A, check_errors)
    return _InvEx((result, info.to(int32)))


def _as_square(name: str, tensor: Tensor, split: int) -> Tensor:
    """The tensor as a matrix, whose rows are its first `split` dimensions."""
    rows, columns = tensor._spec.shape[:split], tensor._spec.shape[split:]
    if math.prod(rows) != math.prod(columns):
        raise RuntimeError(
            f"{name}: Expected self to satisfy the requirement prod(self.shape[{split}:]) == "
            f"prod(self.shape[:{split}]), but got {math.prod(columns)} != {math.prod(rows)}"
        )
    return tensor.reshape(math.prod(rows), math.prod(columns))


@public(out=True)
def tensorinv(input: Tensor, ind: int = 2) -> Tensor:
    """The inverse of a tensor under `tensordot` over `ind` dimensions."""
    ind, shape = as_int(ind), input._spec.shape
    if ind <= 0:
        raise RuntimeError(f"linalg.tensorinv: Expected a strictly positive integer for 'ind', but got {ind}")
    return inv(_as_square("linalg.tensorinv", input, ind)).reshape(shape[ind:] + shape[:ind])


@public(out=True)
def tensorsolve(input: Tensor, other: Tensor, dims: Sequence[int] | None = None) -> Tensor:
    """The X with `tensordot(input, X, X.ndim) == other`, once the `dims` of `input` have been moved to the end."""
    if dims is not None:
        moved = as_dims(dims, len(input._spec.shape))
        input = input.movedim(moved, tuple(range(-len(moved), 0)))
    split = len(other._spec.shape)
    return solve(_as_square("linalg.tensorsolve", input, split), other.flatten()).reshape(input._spec.shape[split:])
