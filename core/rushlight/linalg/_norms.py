"""Norms of vectors and matrices, and condition numbers."""

from __future__ import annotations

import math

from rushlight._base.dtypes import DType
from rushlight._define import public
from rushlight._define.arguments import Ints, as_dims, as_ints
from rushlight._ops.elementwise.comparison import choose
from rushlight._ops.reductions import norms
from rushlight._tensor import Tensor
from rushlight.linalg._operands import matrix_shape, require_inexact, require_matrices, square_size
from rushlight.linalg._solvers import inverse
from rushlight.linalg._spectra import svdvals

vector_norm = public(out="lossless")(norms.vector_norm)


def _matrix_order(name: str, ord: float | str) -> float | str:
    order = ord if isinstance(ord, str) else norms.as_order(name, ord)
    if order not in ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf):
        raise RuntimeError(f"{name}: Order {ord} not supported.")
    return order


def _extreme(values: Tensor, order: float) -> Tensor:
    """The largest of the last dimension, which is 0 if that is empty, or for a negative order the smallest."""
    if order < 0:
        return values.amin(-1)
    return values.amax(-1) if values._spec.shape[-1] else values.sum(-1)


@public(out="lossless")
def matrix_norm(
    input: Tensor, ord: float | str = "fro", dim: Ints = (-2, -1), keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The "fro" or "nuc" norm; or the largest (if negative, smallest) column sum (1), singular value (2) or row sum."""
    matrix_shape("linalg.matrix_norm", input)
    require_inexact("linalg.matrix_norm", input, halves=True)
    order, dims = _matrix_order("linalg.matrix_norm", ord), as_dims(dim, len(input._spec.shape))
    if len(dims) != 2:
        raise RuntimeError(f"linalg.matrix_norm: dim must be a 2-tuple. Got {dim}")
    if order == "fro":
        return norms.vector_norm(input, 2, dims, keepdim, dtype=dtype)
    matrices = norms.in_norm_dtype("linalg.matrix_norm", input, dtype).movedim(dims, (-2, -1))
    if isinstance(order, str):
        result = svdvals(matrices).sum(-1)
    elif abs(order) == 2:
        result = _extreme(svdvals(matrices), order)
    else:
        result = _extreme(norms.vector_norm(matrices, 1, -2 if abs(order) == 1 else -1), order)
    return result.unsqueeze(min(dims)).unsqueeze(max(dims)) if keepdim else result


@public(out="lossless")
def norm(
    input: Tensor,
    ord: float | str | None = None,
    dim: Ints | None = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """`vector_norm` over one dimension or `matrix_norm` over two. With neither `ord` nor `dim`, a flat 2-norm."""
    count = len(input._spec.shape if dim is None else as_ints(dim))
    if dim is not None and count not in (1, 2):
        raise RuntimeError(f"linalg.norm: If dim is specified, it must be of length 1 or 2. Got {dim}")
    if ord is None:
        return norms.vector_norm(input, 2, dim, keepdim, dtype=dtype)
    if count not in (1, 2):
        raise RuntimeError(
            f"linalg.norm: If dim is not specified but ord is, the input must be 1D or 2D. Got {count}D."
        )
    if count == 2 or isinstance(ord, str):
        return matrix_norm(input, ord, (0, 1) if dim is None else dim, keepdim, dtype=dtype)
    return norms.vector_norm(input, ord, dim, keepdim, dtype=dtype)


@public(out=True)
def cond(input: Tensor, p: float | str | None = None) -> Tensor:
    """A matrix's norm times that of its inverse. In the 2-norm, which is the default, it need not be square."""
    order = _matrix_order("linalg.cond", 2 if p is None else p)
    if not min(require_matrices("linalg.cond", input)):
        return input.new_zeros(input._spec.shape[:-2], dtype=input._spec.dtype.to_real())
    if order in (2, -2):
        values = svdvals(input)
        return values[..., 0] / values[..., -1] if order == 2 else values[..., -1] / values[..., 0]
    square_size("linalg.cond", input)
    inverted, info = inverse(input)
    regular = info == 0
    product = matrix_norm(input, order) * matrix_norm(choose(regular[..., None, None], inverted, 0), order)
    return choose(regular, product, math.inf)
