"""The transforms that both versions have, here applied to samples."""

from __future__ import annotations

from typing import Any

from rushlight._tensor import Tensor
from rushlight.vision import transforms as first
from rushlight.vision.transforms._geometry import Box, room
from rushlight.vision.transforms._step import up_to
from rushlight.vision.transforms.v2 import functional as F
from rushlight.vision.transforms.v2._samples import Geometric, Transform
from rushlight.vision.transforms.v2._sizing import Resizing

__all__ = [
    "CenterCrop",
    "ColorJitter",
    "ConvertImageDtype",
    "ElasticTransform",
    "FiveCrop",
    "GaussianBlur",
    "Grayscale",
    "LinearTransformation",
    "Normalize",
    "Pad",
    "RandomAdjustSharpness",
    "RandomAffine",
    "RandomAutocontrast",
    "RandomCrop",
    "RandomEqualize",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomInvert",
    "RandomPerspective",
    "RandomPosterize",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomSolarize",
    "RandomVerticalFlip",
    "Resize",
    "TenCrop",
]


class CenterCrop(Geometric, first.CenterCrop):
    """`transforms.CenterCrop`, for samples."""


class ColorJitter(Transform, first.ColorJitter):
    """`transforms.ColorJitter`, for samples."""


class ConvertImageDtype(Transform, first.ConvertImageDtype):
    """`transforms.ConvertImageDtype`, for samples."""

    _takes = (Tensor,)


class FiveCrop(Geometric, first.FiveCrop):
    """`transforms.FiveCrop`, for samples."""


class GaussianBlur(Transform, first.GaussianBlur):
    """`transforms.GaussianBlur`, for samples."""


class Grayscale(Transform, first.Grayscale):
    """`transforms.Grayscale`, for samples."""


class Pad(Geometric, first.Pad):
    """`transforms.Pad`, for samples."""


class RandomAffine(Geometric, first.RandomAffine):
    """`transforms.RandomAffine`, for samples."""


class RandomErasing(Transform, first.RandomErasing):
    """`transforms.RandomErasing`, for samples, and for PIL images too."""

    def _change(self, image: Any, drawn: Any) -> Any:
        return F.erase(image, *drawn, inplace=self.inplace) if drawn else image  # type: ignore[misc]


class RandomGrayscale(Transform, first.RandomGrayscale):
    """`transforms.RandomGrayscale`, for samples."""


class RandomHorizontalFlip(Geometric, first.RandomHorizontalFlip):
    """`transforms.RandomHorizontalFlip`, for samples."""


class RandomInvert(Transform, first.RandomInvert):
    """`transforms.RandomInvert`, for samples."""


class RandomResizedCrop(Geometric, first.RandomResizedCrop):
    """`transforms.RandomResizedCrop`, for samples."""

    def _change(self, image: Any, drawn: Box) -> Any:
        return F.resized_crop(image, *drawn, self.size, self.interpolation, self.antialias)


class RandomRotation(Geometric, first.RandomRotation):
    """`transforms.RandomRotation`, for samples."""


class RandomVerticalFlip(Geometric, first.RandomVerticalFlip):
    """`transforms.RandomVerticalFlip`, for samples."""


class Resize(Resizing, first.Resize):
    """`transforms.Resize`, for samples."""

    def _change(self, image: Any, drawn: Any) -> Any:
        return F.resize(image, self.size, self.interpolation, self.max_size, self.antialias)


class TenCrop(Geometric, first.TenCrop):
    """`transforms.TenCrop`, for samples."""


class ElasticTransform(Geometric, first.ElasticTransform):
    """`transforms.ElasticTransform`, for samples."""


class LinearTransformation(Transform, first.LinearTransformation):
    """`transforms.LinearTransformation`, for samples."""


class RandomAdjustSharpness(Transform, first.RandomAdjustSharpness):
    """`transforms.RandomAdjustSharpness`, for samples."""


class RandomAutocontrast(Transform, first.RandomAutocontrast):
    """`transforms.RandomAutocontrast`, for samples."""


class RandomEqualize(Transform, first.RandomEqualize):
    """`transforms.RandomEqualize`, for samples."""


class RandomPerspective(Geometric, first.RandomPerspective):
    """`transforms.RandomPerspective`, for samples."""


class RandomPosterize(Transform, first.RandomPosterize):
    """`transforms.RandomPosterize`, for samples."""


class RandomSolarize(Transform, first.RandomSolarize):
    """`transforms.RandomSolarize`, for samples."""


class Normalize(Transform, first.Normalize):
    """`transforms.Normalize`, for samples. One channel is repeated to match several means."""

    def _change(self, image: Any, drawn: None) -> Any:
        return F.normalize(image, self.mean, self.std, self.inplace)


class RandomCrop(Geometric, first.RandomCrop):
    """`transforms.RandomCrop`, for samples. It draws nothing for a side that fits exactly."""

    def _draw(self, image: Any) -> list[int]:
        return [spare and up_to(spare) for spare in room(self._padded(image), self.size)]

    def _change(self, image: Any, drawn: list[int]) -> Any:
        return F.crop(self._padded(image), *drawn, *self.size)
