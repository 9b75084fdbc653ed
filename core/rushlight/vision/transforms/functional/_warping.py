"""Warps that do not keep parallel lines parallel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

import rushlight as torch
from rushlight._tensor import Tensor
from rushlight.vision.transforms.functional._conversion import pil_to_tensor, to_pil_image
from rushlight.vision.transforms.functional._operands import Fill, Picture, colour_of, extent
from rushlight.vision.transforms.functional._resampling import Interpolation, InterpolationMode, pillow_filter, read_at

__all__ = ["elastic_transform", "perspective"]

Corners = Sequence[Sequence[float]]


def _centres(image: Tensor) -> np.ndarray[Any, Any]:
    """The `(x, y)` of each pixel."""
    height, width = extent(image)
    return np.stack(np.meshgrid(np.arange(width), np.arange(height)), -1) + 0.5


def _homography(sources: Corners, targets: Corners) -> list[float]:
    """The first eight entries of the 3 by 3 matrix that takes four points to four others. The ninth is 1."""
    if len(sources) != 4 or len(targets) != 4:
        raise ValueError(f"Please provide exactly four corners, got {len(targets)} and {len(sources)}.")
    rows = []
    for (x, y), (u, v) in zip(sources, targets, strict=True):
        rows += [[x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y]]
    solution = np.linalg.lstsq(np.array(rows, float), np.ravel(targets).astype(float))[0]
    return [float(each) for each in solution.astype(np.float32)]  # torchvision's precision, which decides Pillow's ties


def perspective(
    img: Picture,
    startpoints: Corners,
    endpoints: Corners,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    fill: Fill = None,
) -> Picture:
    """Project an image so that four points `(x, y)` move to four others."""
    back: list[float] = _homography(endpoints, startpoints)
    if isinstance(img, Image.Image):
        resample, colour = pillow_filter(interpolation), colour_of(img, fill)
        return img.transform(img.size, Image.Transform.PERSPECTIVE, back, resample, fillcolor=colour)
    matrix = np.reshape([*back, 1], (3, 3))
    points = _centres(img) @ matrix[:, :2].T + matrix[:, 2]
    places = points[..., :2] / points[..., 2:] * 2 / extent(img)[::-1] - 1
    return read_at(img, torch.from_numpy(places), interpolation, fill)


def elastic_transform(
    img: Picture, displacement: Tensor, interpolation: Interpolation = InterpolationMode.BILINEAR, fill: Fill = None
) -> Picture:
    """Read each pixel from an offset. `displacement` is `(1, H, W, 2)`, in halves of the width and the height."""
    if displacement.shape != (shape := (1, *extent(img), 2)):
        raise ValueError(f"Argument displacement shape should be {shape}, but given {tuple(displacement.shape)}")
    if isinstance(img, Image.Image):
        return to_pil_image(elastic_transform(pil_to_tensor(img), displacement, interpolation, fill), img.mode)
    return read_at(
        img, displacement + displacement.new_tensor(_centres(img) * 2 / extent(img)[::-1] - 1), interpolation, fill
    )
