"""Functions on upright boxes, which are rows of `(x1, y1, x2, y2)` unless a format is named."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import rushlight as torch
from rushlight._tensor import Tensor
from rushlight.vision.ops._overlap import area, centre_penalty, generalized_iou, iou, shape_penalty, widened

__all__ = [
    "batched_nms",
    "box_area",
    "box_convert",
    "box_iou",
    "clip_boxes_to_image",
    "complete_box_iou",
    "distance_box_iou",
    "generalized_box_iou",
    "masks_to_boxes",
    "nms",
    "remove_small_boxes",
]


def box_convert(boxes: Tensor, in_fmt: str, out_fmt: str) -> Tensor:
    """Between two corners ("xyxy"), a corner and the sides ("xywh"), and the centre and the sides ("cxcywh")."""
    if {in_fmt, out_fmt} & {"xywhr", "cxcywhr", "xyxyxyxy"}:
        raise NotImplementedError("rotated boxes are not supported by rushlight")
    if not {in_fmt, out_fmt} <= {"xyxy", "xywh", "cxcywh"}:
        raise ValueError(f"Unsupported Bounding Box Conversions for given in_fmt {in_fmt} and out_fmt {out_fmt}")
    if in_fmt == out_fmt:
        return boxes.clone()
    low, high = boxes.split([2, 2], -1)
    if in_fmt != "xyxy":
        low, high = (low, low + high) if in_fmt == "xywh" else (low - high / 2, low + high / 2)
    if out_fmt != "xyxy":
        low, high = low if out_fmt == "xywh" else (low + high) / 2, high - low
    return torch.cat([low, high], -1)


def box_area(boxes: Tensor, fmt: str = "xyxy") -> Tensor:
    """The area of each box."""
    boxes = widened(boxes)
    return boxes[..., 2] * boxes[..., 3] if fmt in ("xywh", "cxcywh") else area(box_convert(boxes, fmt, "xyxy"))


def _pairs(boxes1: Tensor, boxes2: Tensor, fmt: str = "xyxy") -> tuple[Tensor, Tensor]:
    first, second = (box_convert(widened(each), fmt, "xyxy") for each in (boxes1, boxes2))
    return first[..., :, None, :], second[..., None, :, :]


def box_iou(boxes1: Tensor, boxes2: Tensor, fmt: str = "xyxy") -> Tensor:
    """The matrix of intersections over unions, of each of the first boxes with each of the second."""
    return iou(*_pairs(boxes1, boxes2, fmt))


def generalized_box_iou(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """`box_iou`, less the share of the enclosing box that neither covers."""
    return generalized_iou(*_pairs(boxes1, boxes2))


def distance_box_iou(boxes1: Tensor, boxes2: Tensor, eps: float = 1e-7) -> Tensor:
    """`box_iou`, less a penalty for the distance between the centres."""
    a, b = _pairs(boxes1, boxes2)
    return iou(a, b) - centre_penalty(a, b, eps)


def complete_box_iou(boxes1: Tensor, boxes2: Tensor, eps: float = 1e-7) -> Tensor:
    """`distance_box_iou`, less a penalty for the difference in shape."""
    a, b = _pairs(boxes1, boxes2)
    overlap = iou(a, b)
    return overlap - centre_penalty(a, b, eps) - shape_penalty(a, b, overlap, eps)


def clip_boxes_to_image(boxes: Tensor, size: Sequence[int]) -> Tensor:
    """Keep the corners inside an image of this `(height, width)`."""
    height, width = size
    return torch.stack([boxes[..., 0::2].clamp(0, width), boxes[..., 1::2].clamp(0, height)], -1).flatten(-2)


def remove_small_boxes(boxes: Tensor, min_size: float) -> Tensor:
    """The indices of the boxes that have no side shorter than `min_size`."""
    return (boxes[:, 2:] - boxes[:, :2] >= min_size).all(1).argwhere()[:, 0]


def masks_to_boxes(masks: Tensor) -> Tensor:
    """The first and last column and row that each of `(N, H, W)` masks covers; zeros for one that is empty."""
    if masks.numel() == 0:
        return torch.zeros(0, 4, device=masks.device)
    columns, rows = ((masks != 0).any(dim).byte() for dim in (1, 2))
    firsts = [each.argmax(1) for each in (columns, rows)]
    lasts = [each.cumsum(1).argmax(1) for each in (columns, rows)]
    return torch.stack(firsts + lasts, 1).float()


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """The indices, best first, of the boxes whose IoU with every better box that is kept is at most the threshold."""
    return batched_nms(boxes, scores, torch.zeros_like(scores), iou_threshold)


def batched_nms(boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float) -> Tensor:
    """`nms`, in which a box competes only with those of the same category in `idxs`. It runs on the host."""
    if boxes.shape[1:] != (4,) or not boxes.shape[:1] == scores.shape == idxs.shape:
        raise RuntimeError(
            f"expected (N, 4) boxes and N scores, but got {tuple(boxes.shape)} and {tuple(scores.shape)}"
        )
    order = scores.argsort(descending=True, stable=True)
    corners = boxes[order].to(torch.promote_types(boxes.dtype, torch.float32)).numpy(force=True)
    categories = widened(idxs[order]).numpy(force=True)
    kept = np.ones(len(order), bool)
    for category in np.unique(categories):
        members = categories == category
        kept[members] = _survivors(corners[members], iou_threshold)
    return order[torch.from_numpy(kept).to(order.device)]


def _survivors(corners: np.ndarray[Any, Any], threshold: float) -> np.ndarray[Any, Any]:
    """Which of the boxes, which come best first, are kept. Memory is linear, as only one row of IoUs is held."""
    x1, y1, x2, y2 = corners.T.copy()
    areas, kept = (x2 - x1) * (y2 - y1), np.ones(len(corners), bool)
    with np.errstate(invalid="ignore", divide="ignore"):  # boxes without area suppress nothing
        for at in range(len(corners)):
            if kept[at]:
                rest = slice(at + 1, None)
                across = np.minimum(x2[at], x2[rest]) - np.maximum(x1[at], x1[rest])
                down = np.minimum(y2[at], y2[rest]) - np.maximum(y1[at], y1[rest])
                shared = np.maximum(across, 0) * np.maximum(down, 0)
                kept[rest] &= ~(shared / (areas[at] + areas[rest] - shared) > np.float64(threshold))
    return kept
