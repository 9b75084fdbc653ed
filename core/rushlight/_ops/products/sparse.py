"""The product of a sparse matrix, given by its entries, with a dense one. No step holds a row for every entry."""

from __future__ import annotations

from rushlight._define import differentiable
from rushlight._dispatch.running import run
from rushlight._ops.shapes.joining import cat
from rushlight._tensor import Tensor

_BLOCK = 2**20  # elements: enough to outweigh the launches


@differentiable(
    "SparseMatmulBackward0",
    kind="bilinear",
    source=lambda grad, rows, columns, weights, source_shape: sparse_matmul(
        columns, rows, grad, weights, source_shape[0]
    ),
    weights=lambda grad, rows, columns, source: _sampled_product(rows, columns, grad, source),
)
def sparse_matmul(rows: Tensor, columns: Tensor, source: Tensor, weights: Tensor, height: int) -> Tensor:
    """For each entry, its weight times a row of the source is added to a row of the result. All are in bounds."""
    if not (height and rows._spec.numel and source._spec.numel):
        return source.new_zeros(height, source._spec.shape[1])
    return run(Tensor, "sparse_matmul", rows, columns, source, weights, dtype=source._spec.dtype, m=height)


@differentiable(
    "SampledProductBackward0",
    kind="bilinear",
    left=lambda grad, rows, columns, right, left_shape: sparse_matmul(rows, columns, right, grad, left_shape[0]),
    right=lambda grad, rows, columns, left, right_shape: sparse_matmul(columns, rows, left, grad, right_shape[0]),
)
def _sampled_product(rows: Tensor, columns: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """`left @ right.T`, at the entries only."""
    length = max(_BLOCK // max(left._spec.shape[1], 1), 1)
    blocks = zip(rows.split(length), columns.split(length), strict=True)
    return cat([(left.index_select(0, ours) * right.index_select(0, theirs)).sum(1) for ours, theirs in blocks])
