"""Transforms of samples between kinds of image, and between dtypes."""

from __future__ import annotations

from typing import Any

import numpy as np
from PIL import Image

import rushlight as torch
from rushlight._tensor import Tensor
from rushlight.nn.modules._settings import settings
from rushlight.vision import tv_tensors
from rushlight.vision.transforms.v2 import functional as F
from rushlight.vision.transforms.v2._samples import Transform, for_type

__all__ = ["RGB", "PILToTensor", "ToDtype", "ToImage", "ToPILImage", "ToPureTensor", "ToTensor"]


class ToImage(Transform):
    """Turns PIL images, `(H, W, C)` arrays and tensors into `tv_tensors.Image`s with the same values."""

    _takes = (Image.Image, np.ndarray, Tensor)

    def _change(self, image: Any, drawn: None) -> Any:
        return F.to_image(image)


class ToTensor(Transform):
    """Turns PIL images and `(H, W, C)` arrays into `(C, H, W)` tensors, and bytes into floats in [0, 1]."""

    _takes = (Image.Image, np.ndarray)

    def _change(self, image: Any, drawn: None) -> Any:
        return F.to_tensor(image)


class PILToTensor(Transform):
    """Turns PIL images into `(C, H, W)` tensors with the same values."""

    _takes = (Image.Image,)

    def _change(self, image: Any, drawn: None) -> Any:
        return F.pil_to_tensor(image)


class ToPureTensor(Transform):
    """Removes the mark that makes a tensor an image or a mask."""

    _takes = (Tensor,)

    def transform(self, inpt: Tensor, params: None) -> Tensor:
        return inpt.as_subclass(Tensor)


@settings
class ToPILImage(Transform):
    """Turns `(C, H, W)` tensors and `(H, W, C)` arrays into PIL images."""

    mode: str | None = None

    _takes = (np.ndarray, Tensor)

    def _change(self, image: Any, drawn: None) -> Any:
        return F.to_pil_image(image, self.mode)


@settings
class ToDtype(Transform):
    """Casts images; with `scale`, so that white stays white. A dict by type casts masks too, and None keeps a dtype."""

    dtype: Any
    scale: bool = False

    _takes = (Tensor,)

    def __post_init__(self) -> None:
        if not isinstance(self.dtype, torch.dtype | dict):
            raise ValueError(f"dtype must be a dict or a torch.dtype, got {self.dtype!r}")

    def transform(self, inpt: Tensor, params: None) -> Any:
        dtype = for_type(self.dtype, inpt)
        stays = dtype is None or (dtype is self.dtype and isinstance(inpt, tv_tensors.Mask))
        return inpt if stays else F.to_dtype(inpt, dtype, self.scale)


class RGB(Transform):
    """Gives a grey image three channels."""

    def _change(self, image: Any, drawn: None) -> Any:
        return F.grayscale_to_rgb(image)
