"""The distances between all pairs of points, in memory that does not grow with the product of all three sizes."""

from __future__ import annotations

import math
from collections.abc import Iterator

from rushlight._base import layout
from rushlight._define import differentiable, function, named, recording
from rushlight._define.arguments import require_dims, require_same_dtype
from rushlight._dispatch.running import run, write
from rushlight._ops.creation.ranges import iota
from rushlight._ops.indexing.masking import compressed
from rushlight._ops.reductions.norms import as_order, norm_slope, ratio_or_zero, sum_of_squares, vector_norm
from rushlight._ops.reductions.sums import widened
from rushlight._ops.shapes.joining import cat
from rushlight._tensor import Tensor
from rushlight.plugin._device import META

# How many differences are held at once: few enough to stay in cache, and enough to outweigh the launches.
_BLOCK = 1 << 20
_SHORTEST_BAND = 128  # of the rows that `pdist` takes at once

# For each `compute_mode`, PyTorch's number of points above which Euclidean distances come from a matrix product.
_PRODUCT_ABOVE = {
    "use_mm_for_euclid_dist_if_necessary": 25,
    "use_mm_for_euclid_dist": 0,
    "donot_use_mm_for_euclid_dist": math.inf,
}


def _differences(x1: Tensor, x2: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """Blocks of the points of x1, each with its differences from all the points of x2."""
    points, others = widened(x1).unsqueeze(-2), widened(x2).unsqueeze(-3)
    takes_memory = x2._spec.numel and x2._spec.device is not META
    step = max(1, _BLOCK // x2._spec.numel if takes_memory else x1._spec.shape[-2])
    for start in range(0, max(1, x1._spec.shape[-2]), step):
        rows = slice(start, start + step)
        yield rows, points[..., rows, :, :] - others


def _distances_backward(grad: Tensor, x1: Tensor, x2: Tensor, result: Tensor, order: float, by_product: bool) -> Tensor:
    grad, result = widened(grad), widened(result)
    if by_product:
        weights = ratio_or_zero(grad, result)
        return widened(x1) * weights.sum(-1, True) - weights @ widened(x2)
    if order in (1, 2) and x1._spec.numel and x2._spec.numel and not recording(grad, x1, x2, result):
        weights = grad if order == 1 else ratio_or_zero(grad, result)
        return run(Tensor, "distances_backward", x1, weights, x2.unsqueeze(-3), dtype=grad.dtype, order=int(order))
    blocks = []
    for rows, differences in _differences(x1, x2):
        # In a half type the result has been rounded, and would equal none of the differences.
        norms = differences.abs().amax(-1, True) if order == math.inf else result[..., rows, :, None]
        blocks.append((norm_slope(differences, norms, order) * grad[..., rows, :, None]).sum(-2))
    return cat(blocks, -2)


@differentiable(
    "CdistBackward0",
    x1=_distances_backward,
    x2=lambda grad, x1, x2, result, order, by_product: _distances_backward(
        grad.mT, x2, x1, result.mT, order, by_product
    ),
)
def _distances(x1: Tensor, x2: Tensor, order: float, by_product: bool) -> Tensor:
    if by_product:
        a, b, last = widened(x1), widened(x2), (x1.dim() - 1,)
        squares = ((a * -2) @ b.mT).add_(sum_of_squares(a, last, True)).add_(sum_of_squares(b, last, True).mT)
        return squares.clamp_min_(0).sqrt_().to(x1._spec.dtype)
    if order in (1, 2, math.inf) and x1._spec.numel and x2._spec.numel:
        result = x1.new_empty(*x1._spec.shape[:-1], x2._spec.shape[-2])
        # The kernel is fastest if the points that they share are the fewer.
        view, many, few = (result, x1, x2) if x1._spec.numel > x2._spec.numel else (result.mT, x2, x1)
        write("distances", view, many, few.unsqueeze(-3), order=0 if order == math.inf else int(order))
        return result
    return cat([vector_norm(block, order, -1) for _, block in _differences(x1, x2)], -2).to(x1._spec.dtype)


def _checked_order(name: str, points: Tensor, p: float) -> float:
    if not points._spec.dtype.is_floating_point:
        raise RuntimeError(f"{name} only supports floating-point dtypes, but got {points._spec.dtype}")
    if not (order := as_order(name, p)) >= 0:
        raise RuntimeError(f"{name} only supports non-negative p values, but got {p}")
    return order if points._spec.shape[-1] else 1  # with no coordinates every distance is 0


@function
def cdist(x1: Tensor, x2: Tensor, p: float = 2.0, compute_mode: str = "use_mm_for_euclid_dist_if_necessary") -> Tensor:
    """The p-norm distance from each row of `x1` to each row of `x2`. Leading dimensions broadcast."""
    if compute_mode not in _PRODUCT_ABOVE:
        raise ValueError(f"{compute_mode} is not a valid value for compute_mode: {', '.join(_PRODUCT_ABOVE)}")
    first, second = x1._spec.shape, x2._spec.shape
    if min(len(first), len(second)) < 2:
        raise RuntimeError(f"cdist only supports at least 2D tensors, but got {list(first)} and {list(second)}")
    if first[-1] != second[-1]:
        raise RuntimeError(f"X1 and X2 must have the same number of columns. X1: {first[-1]} X2: {second[-1]}")
    order = _checked_order("cdist", x1, p)
    require_same_dtype("cdist", x1=x1, x2=x2)
    batch = layout.broadcast_shapes((first[:-2], second[:-2]))
    by_product = order == 2 and max(first[-2], second[-2]) > _PRODUCT_ABOVE[compute_mode]
    return _distances(x1.expand(batch + first[-2:]), x2.expand(batch + second[-2:]), order, by_product)


@function
def pdist(input: Tensor, p: float = 2) -> Tensor:
    """The p-norm distance between each two rows of a matrix: the upper triangle of `cdist`, row by row."""
    require_dims("pdist", 2, input=input)
    order, count = _checked_order("pdist", input, p), len(input)
    places, height = iota(count, input.device), max(_SHORTEST_BAND, count // 8)
    parts = []
    # In bands of rows, so that little is worked out below the diagonal.
    for start in range(0, max(count, 1), height):
        rows, rest = min(height, count - start), count - start
        distances = _distances(input[start : start + rows], input[start:], order, False)
        above = places[:rows, None] < places[:rest]
        parts.append(compressed("PdistBackward0", distances, above, rows * rest - rows * (rows + 1) // 2))
    return named("PdistBackward0", cat(parts)) if parts[1:] else parts[0]
