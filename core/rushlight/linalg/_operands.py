"""What every routine asks of its matrices, and how it reports one on which it has failed."""

from __future__ import annotations

from rushlight._base import layout
from rushlight._base.dtypes import HALVES, is_inexact
from rushlight._base.layout import Shape
from rushlight._define.arguments import require_same_dtype
from rushlight._define.gradients import Rule
from rushlight._dispatch.transfer import extremes, require_all
from rushlight._tensor import Tensor


class LinAlgError(RuntimeError):
    """A matrix is singular, not positive definite or not finite, where a routine needs it not to be."""

    __module__ = "rushlight.linalg"


def require_inexact(name: str, tensor: Tensor, *, halves: bool = False) -> None:
    """Refuse integers and bools, and unless told otherwise the half types."""
    dtype = tensor._spec.dtype
    if not is_inexact(dtype):
        raise RuntimeError(f"{name}: Expected a floating point or complex tensor as input. Got {dtype}")
    if dtype in HALVES and not halves:
        raise RuntimeError(f"{name}: Low precision dtypes not supported. Got {dtype}; convert it with float()")


def matrix_shape(name: str, matrices: Tensor, parameter: str = "A") -> tuple[int, int]:
    """The numbers of rows and columns of a batch of matrices."""
    shape = matrices._spec.shape
    if len(shape) < 2:
        raise RuntimeError(
            f"{name}: The input tensor {parameter} must have at least 2 dimensions, but its shape is {list(shape)}"
        )
    return shape[-2], shape[-1]


def square_size(name: str, matrices: Tensor) -> int:
    """The size of a batch of square matrices."""
    rows, columns = matrix_shape(name, matrices)
    if rows != columns:
        raise RuntimeError(f"{name}: A must be batches of square matrices, but they are {rows} by {columns} matrices")
    return rows


def require_matrices(name: str, matrices: Tensor) -> tuple[int, int]:
    """`matrix_shape`, of matrices that can be factorised."""
    require_inexact(name, matrices)
    return matrix_shape(name, matrices)


def require_square(name: str, matrices: Tensor) -> int:
    """`square_size`, of matrices that can be factorised."""
    require_inexact(name, matrices)
    return square_size(name, matrices)


def require_system(name: str, A: Tensor, B: Tensor, left: bool = True) -> None:
    """Refuse operands that do not make an equation AX = B, or unless `left` XA = B."""
    size, (rows, columns) = require_square(name, A), matrix_shape(name, B, "B")
    require_same_dtype(name, A=A, B=B)
    if size != (rows if left else columns):
        raise RuntimeError(
            f"{name}: Incompatible shapes of A and B for the equation {'AX' if left else 'XA'} = B "
            f"({size}x{size} and {rows}x{columns})"
        )


def batch_shape(*matrices: Tensor) -> Shape:
    """The dimensions before the last two, broadcast."""
    return layout.broadcast_shapes([each._spec.shape[:-2] for each in matrices])


def is_vectors(B: Tensor, A: Tensor) -> bool:
    """Whether a right-hand side is one vector, or one for each matrix."""
    return len(B._spec.shape) == 1 or B._spec.shape == A._spec.shape[:-1]


def raise_on_failure(name: str, info: Tensor, fault: str) -> None:
    """Raise for the first matrix whose `info` is not zero. `fault` may name that number as `{0}`."""

    def message() -> str:
        codes = info.flatten()
        position = codes._spec.numel - extremes(codes.bool().cumsum(0).bool().sum())[1]
        where = f"(Batch element {position}): " if info._spec.shape else ""
        return f"{name}: {where}{fault.format(max(extremes(codes[position]), key=abs))}"

    require_all(info == 0, message, LinAlgError)


def no_derivative(name: str) -> Rule:
    """The gradient of a routine that has none, here as in PyTorch."""

    def refuse(grad: object) -> Tensor:
        raise NotImplementedError(f"the derivative for '{name}' is not implemented.")

    return refuse


def identity_like(matrices: Tensor, rows: int, columns: int | None = None) -> Tensor:
    """An identity matrix, seen once for each matrix of a batch, and with its dtype and device."""
    identity = matrices.new_zeros(rows, rows if columns is None else columns)
    identity.diagonal().fill_(1)
    return identity.expand(*matrices._spec.shape[:-2], -1, -1)


def diagonal_of(matrices: Tensor) -> Tensor:
    """A view of each matrix's main diagonal."""
    return matrices.diagonal(0, -2, -1)
