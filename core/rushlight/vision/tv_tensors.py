"""Marks a tensor as an image, so that `transforms.v2` finds it among the other tensors of a sample."""

from __future__ import annotations

from typing import Any

import PIL.Image

import rushlight as torch
from rushlight._tensor import Tensor
from rushlight._tensor.modes import not_overriding
from rushlight.vision.transforms.functional import pil_to_tensor

__all__ = ["Image"]


class Image(Tensor):
    """A tensor of shape `(..., C, H, W)`. The transforms keep this class; any other op gives a plain tensor."""

    __torch_function__ = staticmethod(not_overriding)  # type: ignore[assignment]

    def __new__(cls, data: Any, *, dtype: torch.dtype | None = None, device: Any = None) -> Any:
        pixels = pil_to_tensor(data) if isinstance(data, PIL.Image.Image) else data
        image = torch.as_tensor(pixels, dtype=dtype, device=device)
        if image.ndim < 2:
            raise ValueError(f"an image has at least 2 dimensions, but got shape {tuple(image.shape)}")
        return (image[None] if image.ndim == 2 else image).as_subclass(cls)

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        pass
