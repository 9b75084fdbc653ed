"""The transforms that both versions have, here applied to samples."""

from __future__ import annotations

from typing import Any

from rushlight._tensor import Tensor
from rushlight.vision import transforms as first
from rushlight.vision.transforms import functional as F
from rushlight.vision.transforms._geometry import room
from rushlight.vision.transforms._step import up_to
from rushlight.vision.transforms.v2._samples import Transform

__all__ = [
    "CenterCrop",
    "ColorJitter",
    "ConvertImageDtype",
    "FiveCrop",
    "GaussianBlur",
    "Grayscale",
    "Normalize",
    "Pad",
    "RandomAffine",
    "RandomCrop",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomInvert",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomVerticalFlip",
    "Resize",
    "TenCrop",
]


class CenterCrop(Transform, first.CenterCrop):
    """`transforms.CenterCrop`, for samples."""


class ColorJitter(Transform, first.ColorJitter):
    """`transforms.ColorJitter`, for samples."""


class ConvertImageDtype(Transform, first.ConvertImageDtype):
    """`transforms.ConvertImageDtype`, for samples."""

    _takes = (Tensor,)


class FiveCrop(Transform, first.FiveCrop):
    """`transforms.FiveCrop`, for samples."""


class GaussianBlur(Transform, first.GaussianBlur):
    """`transforms.GaussianBlur`, for samples."""


class Grayscale(Transform, first.Grayscale):
    """`transforms.Grayscale`, for samples."""


class Pad(Transform, first.Pad):
    """`transforms.Pad`, for samples."""


class RandomAffine(Transform, first.RandomAffine):
    """`transforms.RandomAffine`, for samples."""


class RandomErasing(Transform, first.RandomErasing):
    """`transforms.RandomErasing`, for samples, and for PIL images too."""

    def _change(self, image: Any, drawn: Any) -> Any:
        if isinstance(image, Tensor) or not drawn:
            return super()._change(image, drawn)
        return F.to_pil_image(super()._change(F.pil_to_tensor(image), drawn), image.mode)


class RandomGrayscale(Transform, first.RandomGrayscale):
    """`transforms.RandomGrayscale`, for samples."""


class RandomHorizontalFlip(Transform, first.RandomHorizontalFlip):
    """`transforms.RandomHorizontalFlip`, for samples."""


class RandomInvert(Transform, first.RandomInvert):
    """`transforms.RandomInvert`, for samples."""


class RandomResizedCrop(Transform, first.RandomResizedCrop):
    """`transforms.RandomResizedCrop`, for samples."""


class RandomRotation(Transform, first.RandomRotation):
    """`transforms.RandomRotation`, for samples."""


class RandomVerticalFlip(Transform, first.RandomVerticalFlip):
    """`transforms.RandomVerticalFlip`, for samples."""


class Resize(Transform, first.Resize):
    """`transforms.Resize`, for samples."""


class TenCrop(Transform, first.TenCrop):
    """`transforms.TenCrop`, for samples."""


class Normalize(Transform, first.Normalize):
    """`transforms.Normalize`, for samples. One channel is repeated to match several means."""

    def _change(self, image: Any, drawn: None) -> Any:
        if isinstance(image, Tensor) and image.shape[-3:-2] == (1,) and not self.inplace:
            image = image.expand(*image.shape[:-3], len(self.mean), -1, -1)
        return super()._change(image, drawn)


class RandomCrop(Transform, first.RandomCrop):
    """`transforms.RandomCrop`, for samples. It draws nothing for a side that fits exactly."""

    def _draw(self, image: Any) -> list[int]:
        return [spare and up_to(spare) for spare in room(self._padded(image), self.size)]

    def _change(self, image: Any, drawn: list[int]) -> Any:
        return F.crop(self._padded(image), *drawn, *self.size)
