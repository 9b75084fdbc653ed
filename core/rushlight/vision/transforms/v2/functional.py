"""The functions of `transforms.functional`, and the spellings that v2 adds."""

from __future__ import annotations

import typing
from typing import Any

import numpy as np

import rushlight as torch
from rushlight._tensor import Tensor
from rushlight.vision import tv_tensors
from rushlight.vision.transforms import functional as _first
from rushlight.vision.transforms.functional import *  # noqa: F403
from rushlight.vision.transforms.functional._conversion import channels_first
from rushlight.vision.transforms.functional._operands import extent

__all__ = ["get_size", "horizontal_flip", "to_dtype", "to_image", "vertical_flip"]
if not typing.TYPE_CHECKING:
    __all__ += _first.__all__

horizontal_flip, vertical_flip = _first.hflip, _first.vflip


def get_size(inpt: Any) -> list[int]:
    """`[height, width]`."""
    return list(extent(inpt))


def to_image(inpt: Any) -> tv_tensors.Image:
    """A tensor that is marked as an image, from a tensor, a PIL image or an `(H, W, C)` array. Nothing is scaled."""
    return tv_tensors.Image(channels_first(inpt) if isinstance(inpt, np.ndarray) else inpt)


def to_dtype(inpt: Tensor, dtype: torch.dtype = torch.float32, scale: bool = False) -> Tensor:
    """Cast an image; with `scale`, so that white stays white."""
    return _first.convert_image_dtype(inpt, dtype) if scale else inpt.to(dtype)
