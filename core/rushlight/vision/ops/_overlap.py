"""How well two boxes `(x1, y1, x2, y2)` agree. The leading dimensions broadcast, and `eps` guards each division."""

from __future__ import annotations

import math

import rushlight as torch
from rushlight._tensor import Tensor


def widened(boxes: Tensor) -> Tensor:
    """An area overflows the narrow dtypes."""
    return boxes.to(torch.promote_types(boxes.dtype, torch.float32 if boxes.is_floating_point() else torch.int32))


def _sides(boxes: Tensor) -> Tensor:
    if boxes.shape[-1:] != (4,):
        raise ValueError(f"boxes should have shape (..., 4), but got {tuple(boxes.shape)}")
    return boxes[..., 2:] - boxes[..., :2]


def _product(sides: Tensor) -> Tensor:
    return sides[..., 0] * sides[..., 1]


def area(boxes: Tensor) -> Tensor:
    return _product(_sides(boxes))


def _shared_and_union(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    both = area(a) + area(b)
    shared = _product((a[..., 2:].minimum(b[..., 2:]) - a[..., :2].maximum(b[..., :2])).relu())
    return shared, both - shared


def _hull_sides(a: Tensor, b: Tensor) -> Tensor:
    return a[..., 2:].maximum(b[..., 2:]) - a[..., :2].minimum(b[..., :2])


def iou(a: Tensor, b: Tensor, eps: float = 0) -> Tensor:
    shared, union = _shared_and_union(a, b)
    return shared / (union + eps)


def generalized_iou(a: Tensor, b: Tensor, eps: float = 0) -> Tensor:
    """Less the share of the enclosing box that neither covers (Rezatofighi et al., 2019)."""
    shared, union = _shared_and_union(a, b)
    hull = _product(_hull_sides(a, b))
    return shared / (union + eps) - (hull - union) / (hull + eps)


def centre_penalty(a: Tensor, b: Tensor, eps: float) -> Tensor:
    """The distance between the centres over the diagonal of the enclosing box, squared (Zheng et al., 2020)."""
    offset = (a[..., :2] + a[..., 2:] - b[..., :2] - b[..., 2:]) / 2
    return offset.square().sum(-1) / (_hull_sides(a, b).square().sum(-1) + eps)


def shape_penalty(a: Tensor, b: Tensor, overlap: Tensor, eps: float) -> Tensor:
    """Grows with the difference of the aspect ratios. As in the same paper, its weight has no gradient."""
    first, second = (torch.div(*_sides(each).unbind(-1)).atan() for each in (a, b))
    mismatch = (2 / math.pi * (first - second)).square()
    return mismatch * (mismatch / (1 - overlap + mismatch + eps)).detach()
