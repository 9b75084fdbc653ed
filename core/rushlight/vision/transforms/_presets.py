"""The preparation of images that published weights expect."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight._tensor import Tensor
from rushlight.nn.modules.module import Module
from rushlight.vision.transforms import functional as F
from rushlight.vision.transforms._combining import listed
from rushlight.vision.transforms.functional._resampling import Interpolation, InterpolationMode


class ImageClassification(Module):
    """Resizes the shorter side, keeps the middle, scales to [0, 1] and normalises."""

    def __init__(
        self,
        *,
        crop_size: int,
        resize_size: int = 256,
        mean: Sequence[float] = (0.485, 0.456, 0.406),
        std: Sequence[float] = (0.229, 0.224, 0.225),
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        super().__init__()
        self.crop_size, self.resize_size, self.mean, self.std = [crop_size], [resize_size], list(mean), list(std)
        self.interpolation, self.antialias = InterpolationMode(interpolation), antialias

    def forward(self, img: Any) -> Tensor:
        middle = F.center_crop(
            F.resize(img, self.resize_size, self.interpolation, None, self.antialias), self.crop_size
        )
        pixels = middle if isinstance(middle, Tensor) else F.pil_to_tensor(middle)
        return F.normalize(F.convert_image_dtype(pixels), self.mean, self.std)

    def __repr__(self) -> str:
        names = ("crop_size", "resize_size", "mean", "std", "interpolation")
        return listed(self, (f"{name}={getattr(self, name)}" for name in names))
