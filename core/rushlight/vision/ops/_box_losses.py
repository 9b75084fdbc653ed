"""One minus the overlap of each box `(x1, y1, x2, y2)` with its partner."""

from __future__ import annotations

from rushlight._tensor import Tensor
from rushlight.vision.ops._overlap import centre_penalty, generalized_iou, iou, shape_penalty, widened

__all__ = ["complete_box_iou_loss", "distance_box_iou_loss", "generalized_box_iou_loss"]


def reduced(losses: Tensor, reduction: str) -> Tensor:
    """An image may have no boxes, so the mean of no losses is zero."""
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(f"Invalid Value for arg 'reduction': {reduction!r}. It may be 'none', 'mean' or 'sum'")
    if reduction == "none":
        return losses
    return losses.mean() if reduction == "mean" and losses.numel() else losses.sum()


def generalized_box_iou_loss(boxes1: Tensor, boxes2: Tensor, reduction: str = "none", eps: float = 1e-7) -> Tensor:
    """The loss of `generalized_box_iou`."""
    return reduced(1 - generalized_iou(widened(boxes1), widened(boxes2), eps), reduction)


def distance_box_iou_loss(boxes1: Tensor, boxes2: Tensor, reduction: str = "none", eps: float = 1e-7) -> Tensor:
    """The loss of `distance_box_iou`."""
    a, b = widened(boxes1), widened(boxes2)
    return reduced(1 - iou(a, b, eps) + centre_penalty(a, b, eps), reduction)


def complete_box_iou_loss(boxes1: Tensor, boxes2: Tensor, reduction: str = "none", eps: float = 1e-7) -> Tensor:
    """The loss of `complete_box_iou`."""
    a, b = widened(boxes1), widened(boxes2)
    overlap = iou(a, b, eps)
    return reduced(1 - overlap + centre_penalty(a, b, eps) + shape_penalty(a, b, overlap, eps), reduction)
