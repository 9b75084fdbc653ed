"""Transforms between kinds of image, and between ranges of values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from PIL import Image

import rushlight as torch
from rushlight._tensor import Tensor
from rushlight.nn.modules._settings import printed, settings
from rushlight.vision.transforms import functional as F
from rushlight.vision.transforms._step import Step

__all__ = ["ConvertImageDtype", "LinearTransformation", "Normalize", "PILToTensor", "ToPILImage", "ToTensor"]


class ToTensor:
    """Turns a PIL image or an `(H, W, C)` array into a `(C, H, W)` tensor, and bytes into floats in [0, 1]."""

    def __call__(self, pic: Any) -> Tensor:
        return F.to_tensor(pic)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class PILToTensor(ToTensor):
    """Turns a PIL image into a `(C, H, W)` tensor with the same values."""

    def __call__(self, pic: Any) -> Tensor:
        return F.pil_to_tensor(pic)


class ToPILImage:
    """Turns a `(C, H, W)` tensor or an `(H, W, C)` array into a PIL image."""

    def __init__(self, mode: str | None = None) -> None:
        self.mode = mode

    def __call__(self, pic: Any) -> Image.Image:
        return F.to_pil_image(pic, self.mode)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({f'mode={self.mode}' if self.mode else ''})"


@settings
class ConvertImageDtype(Step):
    """Casts a tensor, and scales it so that white stays white."""

    dtype: torch.dtype = torch.float32

    extra_repr = printed()

    def _change(self, image: Any, drawn: None) -> Any:
        return F.convert_image_dtype(image, self.dtype)


@settings
class Normalize(Step):
    """Subtracts a mean from each channel of a float tensor, and divides it by a deviation."""

    mean: Sequence[float]
    std: Sequence[float]
    inplace: bool = False

    extra_repr = printed("mean", "std")

    def _change(self, image: Any, drawn: None) -> Any:
        return F.normalize(image, self.mean, self.std, self.inplace)


@settings
class LinearTransformation(Step):
    """Subtracts a vector from the flattened image and multiplies it by a square matrix, as whitening does."""

    transformation_matrix: Tensor
    mean_vector: Tensor

    def __post_init__(self) -> None:
        if self.transformation_matrix.shape != (len(self.mean_vector),) * 2:
            raise ValueError(
                f"transformation_matrix should be square and as long as mean_vector, {len(self.mean_vector)}, "
                f"but its shape is {tuple(self.transformation_matrix.shape)}"
            )

    def _change(self, image: Any, drawn: None) -> Any:
        if image.shape[-3:].numel() != len(self.mean_vector):
            raise ValueError(f"an image of shape {tuple(image.shape)} does not have {len(self.mean_vector)} values")
        centred = image.flatten(-3) - self.mean_vector
        return (centred @ self.transformation_matrix.to(centred.dtype)).view(image.shape)
