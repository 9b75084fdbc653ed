"""Matrix products in groups of different sizes, as the experts of a mixture compute them."""

from __future__ import annotations

import itertools

from rushlight._base.dtypes import DType, int32
from rushlight._define import public
from rushlight._ops.shapes.joining import cat, stack
from rushlight._tensor import Tensor

__all__ = ["grouped_mm"]


@public()
def grouped_mm(
    mat_a: Tensor,
    mat_b: Tensor,
    *,
    offs: Tensor | None = None,
    bias: Tensor | None = None,
    out_dtype: DType | None = None,
) -> Tensor:
    """One product for each group. An operand with three dimensions has a matrix for each.

    One with two is cut where `offs` says that the groups end: `mat_a` into rows, `mat_b` into columns, or, if both
    have two, along the dimension that is summed. Rows or columns beyond the last group are zero.
    """
    if not {mat_a.ndim, mat_b.ndim} <= {2, 3}:
        raise RuntimeError(f"grouped_mm: the operands have to be 2 or 3d, but are {mat_a.ndim}d and {mat_b.ndim}d")
    if bias is not None or out_dtype not in (None, mat_a.dtype):
        raise RuntimeError("grouped_mm supports neither a bias nor an output dtype other than that of mat_a")
    if (offs is None) != (mat_a.ndim == mat_b.ndim == 3):
        raise RuntimeError("grouped_mm: offsets are needed if there is a 2d matrix, and only then")
    if offs is None:
        return mat_a.bmm(mat_b)
    if mat_a.ndim == mat_b.ndim:
        if mat_a.shape[1] != mat_b.shape[0]:
            raise RuntimeError(f"grouped_mm: cannot multiply {list(mat_a.shape)} by {list(mat_b.shape)}")
        sizes = _sizes(offs, mat_a.shape[1])
        return stack([a @ b for a, b in zip(mat_a.split(sizes, 1)[:-1], mat_b.split(sizes)[:-1], strict=True)])
    if mat_a.ndim == 3:
        return grouped_mm(mat_b.mT, mat_a.mT, offs=offs).mT.contiguous()
    *groups, rest = mat_a.split(_sizes(offs, len(mat_a)))
    if len(groups) != len(mat_b):
        raise RuntimeError(f"grouped_mm: there are {len(groups)} offsets for {len(mat_b)} matrices")
    # Most experts get no rows while text is decoded. The first always takes part, so that there is a gradient.
    matrices = mat_b.unbind() if mat_b.requires_grad else mat_b
    products = [rows @ matrices[at] for at, rows in enumerate(groups) if len(rows) or not at]
    return cat([*products, rest.new_zeros(len(rest), mat_b.shape[2])])


def _sizes(offs: Tensor, total: int) -> list[int]:
    """Of each group, and then of what is left over."""
    if offs.ndim != 1 or offs.dtype is not int32:
        raise RuntimeError(f"grouped_mm: offs has to be a 1D tensor of int32, but is {offs.ndim}D and {offs.dtype}")
    sizes = [end - start for start, end in itertools.pairwise([0, *offs.tolist(), total])]
    if min(sizes) < 0:
        raise RuntimeError(f"grouped_mm: offs must not decrease, nor exceed {total}, but are {offs.tolist()}")
    return sizes
