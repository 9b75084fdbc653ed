"""Which value is white. There is no uint16 tensor, so int32 holds images of two depths, and a mark tells them apart."""

from __future__ import annotations

from typing import TypeVar

import rushlight as torch
from rushlight._tensor import Tensor

_Result = TypeVar("_Result")

_MARK = "_white"
WHITE_16 = 2**16 - 1


def marked(image: _Result, white: int | None) -> _Result:
    """The image. If it is a tensor of int32, it remembers its white."""
    if white and isinstance(image, Tensor) and image.dtype is torch.int32:
        setattr(image, _MARK, white)
    return image


def mark_of(image: object) -> int | None:
    """The white of a marked image, or of a view of one."""
    if not (isinstance(image, Tensor) and image.dtype is torch.int32):
        return None
    return getattr(image, _MARK, None) or getattr(image._base, _MARK, None)


def full_scale(dtype: torch.dtype) -> int:
    """The white of a dtype."""
    return 1 if dtype.is_floating_point or dtype is torch.bool else torch.iinfo(dtype).max


def white(image: Tensor) -> int:
    """The white of an image. Ops such as `stack` drop the mark, so an image that may have lost it is refused."""
    if mark := mark_of(image):
        return mark
    if image.dtype is torch.int32 and image.numel() and 0 < image.max() <= WHITE_16:
        raise ValueError(
            "this int32 image has no value above 65535, so its white may be that of a 16-bit image or that of int32. "
            "Scale it yourself, as in image / 65535."
        )
    return full_scale(image.dtype)
