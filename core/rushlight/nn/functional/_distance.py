"""How far apart, or how alike, vectors are."""

from __future__ import annotations

from collections.abc import Callable

from rushlight._base.dtypes import compute_dtype
from rushlight._base.layout import broadcast_shapes
from rushlight._define import common_dtype, public
from rushlight._define.arguments import as_real
from rushlight._define.forms import FUNCTIONS
from rushlight._ops.reductions.norms import vector_norm
from rushlight._tensor import Tensor

__all__ = ["cosine_similarity", "pairwise_distance", "pdist"]

pdist: Callable[..., Tensor] = FUNCTIONS["pdist"].call


def floored(values: Tensor, floor: float) -> Tensor:
    """`clamp_min`, with the gradient of the values as they were."""
    result = values.clone()
    result.detach().clamp_min_(floor)
    return result


@public()
def pairwise_distance(x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False) -> Tensor:
    """The p-norm of `x1 - x2 + eps` along the last dimension."""
    return vector_norm(x1 - x2 + as_real(eps), p, -1, keepdim)


@public()
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between the vectors along a dimension, whose lengths count as at least `eps`."""
    if not (dtype := common_dtype(x1, x2)).is_floating_point:
        raise RuntimeError(f"expected common dtype to be floating point, yet common dtype is {dtype}")
    if not as_real(eps) >= 0:
        raise RuntimeError(f"eps must be non-negative, got: {eps}")
    shape = broadcast_shapes((x1._spec.shape, x2._spec.shape))
    first, second = (each.to(compute_dtype(dtype)).expand(shape) for each in (x1, x2))
    first, second = (each / floored(vector_norm(each, 2, dim, True), eps) for each in (first, second))
    return (first * second).sum(dim).to(dtype)
