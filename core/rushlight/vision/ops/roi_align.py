"""Pools the features under each box to one size, without rounding its corners (He et al., 2017)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import rushlight as torch
from rushlight import nn
from rushlight._tensor import Tensor
from rushlight.nn.modules._settings import settings
from rushlight.vision.transforms.functional._operands import Sizes, pair

__all__ = ["RoIAlign", "roi_align"]


def _weights(start: float, length: float, bins: int, samples: int, pixels: int) -> tuple[slice, np.ndarray[Any, Any]]:
    """The pixels of one axis that a box reads, and their share in each bin: a mean of linear interpolations."""
    samples = samples if samples > 0 else max(math.ceil(np.float32(length) / bins), 0)
    if samples == 0:
        return slice(0), np.zeros((bins, 0))
    places = (start + (np.arange(bins * samples) + 0.5) * length / (bins * samples)).reshape(bins, samples)
    inside = places.clip(0, pixels - 1)
    first, last = math.floor(inside.min()), math.ceil(inside.max())
    tents = (1 - abs(inside[..., None] - np.arange(first, last + 1))).clip(0)
    return slice(first, last + 1), (tents * ((places >= -1) & (places <= pixels))[..., None]).mean(1)


def roi_align(
    input: Tensor,
    boxes: Tensor | Sequence[Tensor],
    output_size: Sizes,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Tensor:
    """`(K, C, *output_size)` means of bilinear samples, `sampling_ratio` along a bin's side or about one to a pixel.

    `boxes` has rows of `(image, x1, y1, x2, y2)`, or is a list with the `(L, 4)` boxes of each image. With `aligned`,
    pixels have their centres at halves, not at whole numbers.
    """
    if isinstance(boxes, Tensor):
        rows = boxes.tolist()
    else:
        rows = [[image, *box] for image, each in enumerate(boxes) for box in each.tolist()]
    if input.ndim != 4 or any(len(row) != 5 or not 0 <= row[0] < len(input) for row in rows):
        raise ValueError(
            f"each box should be (image, x1, y1, x2, y2) in a batch (N, C, H, W), here {tuple(input.shape)}"
        )
    height, width = pair(output_size, "output_size")
    pooled = []
    for image, *corners in rows:
        x1, y1, x2, y2 = (each * spatial_scale - 0.5 * aligned for each in corners)
        tall, wide = (side if aligned else max(side, 1) for side in (y2 - y1, x2 - x1))
        ys, down = _weights(y1, tall, height, sampling_ratio, input.shape[2])
        xs, across = _weights(x1, wide, width, sampling_ratio, input.shape[3])
        pooled.append(input.new_tensor(down) @ input[int(image), :, ys, xs] @ input.new_tensor(across.T))
    return torch.stack(pooled) if pooled else input[:0].reshape(0, input.shape[1], height, width)


@settings
class RoIAlign(nn.Module):
    """`roi_align` with fixed settings."""

    output_size: Sizes
    spatial_scale: float
    sampling_ratio: int
    aligned: bool = False

    def forward(self, input: Tensor, rois: Tensor | Sequence[Tensor]) -> Tensor:
        return roi_align(input, rois, self.output_size, self.spatial_scale, self.sampling_ratio, self.aligned)
