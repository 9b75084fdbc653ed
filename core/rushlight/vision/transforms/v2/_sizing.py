"""Random changes of size, which detectors and segmenters train with."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import rushlight as torch
from rushlight.nn.modules._settings import settings
from rushlight.vision.transforms._step import Sometimes, happens, uniform, up_to
from rushlight.vision.transforms.functional import pad
from rushlight.vision.transforms.functional._operands import Sizes, extent
from rushlight.vision.transforms.functional._resampling import Interpolation, InterpolationMode
from rushlight.vision.transforms.v2._functions import resize
from rushlight.vision.transforms.v2._samples import Geometric

__all__ = ["RandomResize", "RandomShortestSize", "RandomZoomOut", "ScaleJitter"]


class Resizing(Geometric):
    """Resizes to what it draws."""

    def _mask_interpolation(self) -> InterpolationMode:
        exact = InterpolationMode(self.interpolation) is InterpolationMode.NEAREST_EXACT
        return InterpolationMode.NEAREST_EXACT if exact else InterpolationMode.NEAREST

    def _change(self, image: Any, drawn: Sizes) -> Any:
        return resize(image, drawn, self.interpolation, antialias=self.antialias)


@settings
class RandomResize(Resizing):
    """Scales the shorter side to a random length, from `min_size` and below `max_size`."""

    min_size: int
    max_size: int
    interpolation: Interpolation = InterpolationMode.BILINEAR
    antialias: bool | None = True

    def _draw(self, image: Any) -> int:
        return self.min_size + up_to(self.max_size - self.min_size - 1)


@settings
class RandomShortestSize(Resizing):
    """Scales the shorter side to one of the lengths in `min_size`, or less if the longer would pass `max_size`."""

    min_size: Sizes
    max_size: int | None = None
    interpolation: Interpolation = InterpolationMode.BILINEAR
    antialias: bool | None = True

    def _draw(self, image: Any) -> list[int]:
        lengths, sides = self.min_size if isinstance(self.min_size, Sequence) else [self.min_size], extent(image)
        factor = min(lengths[up_to(len(lengths) - 1)] / min(sides), (self.max_size or float("inf")) / max(sides))
        return [int(side * factor) for side in sides]


@settings
class ScaleJitter(Resizing):
    """Scales to a random multiple of the size that just fits `target_size` (Ghiasi et al., 2021)."""

    target_size: Sequence[int]
    scale_range: Sequence[float] = (0.1, 2.0)
    interpolation: Interpolation = InterpolationMode.BILINEAR
    antialias: bool | None = True

    def _draw(self, image: Any) -> list[int]:
        height, width = extent(image)
        factor = min(self.target_size[1] / height, self.target_size[0] / width) * uniform(*self.scale_range)
        return [int(height * factor), int(width * factor)]


@settings
class RandomZoomOut(Geometric, Sometimes):
    """With probability `p`, puts the image anywhere on a canvas of a random, larger size (Liu et al., 2016)."""

    fill: Any = 0
    side_range: Sequence[float] = (1.0, 4.0)
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 <= self.side_range[0] <= self.side_range[1]:
            raise ValueError(f"Invalid side range provided {self.side_range}.")

    def _draw(self, image: Any) -> list[int] | None:
        if not happens(self.p):
            return None
        factor = uniform(*self.side_range)
        down, across = (int(side * factor) - side for side in extent(image))
        left, top = (int(spare * share) for spare, share in zip((across, down), torch.rand(2).tolist(), strict=True))
        return [left, top, across - left, down - top]

    def _change(self, image: Any, drawn: list[int] | None) -> Any:
        return pad(image, drawn, self.fill) if drawn else image
