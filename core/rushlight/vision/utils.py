"""Lays a batch of images out as one picture."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import IO, Any

from PIL import Image

import rushlight as torch
from rushlight._tensor import Tensor

__all__ = ["make_grid", "save_image"]


def make_grid(
    tensor: Tensor | Sequence[Tensor],
    nrow: int = 8,
    padding: int = 2,
    normalize: bool = False,
    value_range: tuple[float, float] | None = None,
    scale_each: bool = False,
    pad_value: float = 0.0,
) -> Tensor:
    """One `(C, H, W)` image with `nrow` images to a row. Grey becomes RGB, and a single image gets no border.

    `normalize` maps `value_range` to [0, 1]; by default that is the range of the batch, or of each image.
    """
    if not isinstance(tensor, Tensor | list | tuple):
        raise TypeError(f"tensor or list of tensors expected, got {type(tensor)}")
    batch = (tensor if isinstance(tensor, Tensor) else torch.stack(list(tensor))).detach()
    if not 2 <= batch.ndim <= 4 or batch.numel() == 0:
        raise ValueError(f"expected images of shape ([B, [C,]] H, W), but got {tuple(batch.shape)}")
    if nrow < 1 or padding < 0:
        raise ValueError(f"nrow must be positive and padding not negative, but got {nrow} and {padding}")
    batch = batch[(None,) * (4 - batch.ndim)]
    if batch.shape[1] == 1:
        batch = batch.repeat(1, 3, 1, 1)
    if normalize:
        batch = torch.cat([_stretched(part, value_range) for part in (batch.split(1) if scale_each else [batch])])
    count, channels, height, width = batch.shape
    if count == 1:
        return batch[0]
    columns = min(nrow, count)
    down, across = height + padding, width + padding
    grid = batch.new_full((channels, -(-count // columns) * down + padding, columns * across + padding), pad_value)
    for at, image in enumerate(batch):
        top, left = at // columns * down + padding, at % columns * across + padding
        grid[:, top : top + height, left : left + width] = image
    return grid


def _stretched(images: Tensor, value_range: tuple[float, float] | None) -> Tensor:
    low, high = value_range or (float(images.min()), float(images.max()))
    return (images.clamp(low, high) - low) / max(high - low, 1e-5)


def save_image(
    tensor: Tensor | Sequence[Tensor], fp: str | os.PathLike[str] | IO[bytes], format: str | None = None, **kwargs: Any
) -> None:
    """Write images with values in [0, 1] to a file, as `make_grid(tensor, **kwargs)` lays them out."""
    levels = (make_grid(tensor, **kwargs) * 255 + 0.5).clamp(0, 255)
    Image.fromarray(levels.permute(1, 2, 0).to("cpu", torch.uint8).numpy()).save(fp, format=format)
