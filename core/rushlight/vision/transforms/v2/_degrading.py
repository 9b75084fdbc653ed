"""Random changes of colour and quality that only v2 has."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import rushlight as torch
from rushlight.nn.modules._settings import settings
from rushlight.vision.transforms._step import Sometimes, happens, uniform, up_to
from rushlight.vision.transforms.functional._operands import Sizes, pair
from rushlight.vision.transforms.v2 import functional as F
from rushlight.vision.transforms.v2._samples import Transform

__all__ = ["JPEG", "GaussianNoise", "RandomChannelPermutation", "RandomPhotometricDistort"]


def _channel_order(image: Any) -> list[int]:
    return [int(each) for each in torch.randperm(F.get_num_channels(image))]


class RandomChannelPermutation(Transform):
    """Shuffles the channels."""

    def _draw(self, image: Any) -> list[int]:
        return _channel_order(image)

    def _change(self, image: Any, drawn: list[int]) -> Any:
        return F.permute_channels(image, drawn)


@settings
class RandomPhotometricDistort(Transform, Sometimes):
    """Adjusts each of four qualities, and shuffles the channels, each with probability `p` (Liu et al., 2016)."""

    brightness: Sequence[float] = (0.875, 1.125)
    contrast: Sequence[float] = (0.5, 1.5)
    saturation: Sequence[float] = (0.5, 1.5)
    hue: Sequence[float] = (-0.05, 0.05)
    p: float = 0.5

    def _draw(self, image: Any) -> list[tuple[str, Any]]:
        names = ["brightness", "contrast", "saturation", "hue"]
        amounts = {name: uniform(*getattr(self, name)) for name in names if happens(self.p)}
        if not happens(0.5):
            names.append(names.pop(1))  # contrast comes last
        steps: list[tuple[str, Any]] = [(f"adjust_{name}", amounts[name]) for name in names if name in amounts]
        return [*steps, ("permute_channels", _channel_order(image))] if happens(self.p) else steps

    def _change(self, image: Any, drawn: list[tuple[str, Any]]) -> Any:
        for function, argument in drawn:
            image = getattr(F, function)(image, argument)
        return image


@settings
class GaussianNoise(Transform):
    """Adds noise to a tensor, on a scale where white is 1."""

    mean: float = 0.0
    sigma: float = 0.1
    clip: bool = True

    def _change(self, image: Any, drawn: None) -> Any:
        return F.gaussian_noise(image, self.mean, self.sigma, self.clip)


@settings
class JPEG(Transform):
    """Adds the artefacts of compression at a quality from 1 to 100, which is fixed or random between two bounds."""

    quality: Sizes

    def __post_init__(self) -> None:
        low, high = self.quality = pair(self.quality, "quality")
        if not 1 <= low <= high <= 100:
            raise ValueError(f"quality must be an integer from 1 to 100, got {self.quality}")

    def _draw(self, image: Any) -> Any:
        low, high = pair(self.quality)
        return low + up_to(high - low)

    def _change(self, image: Any, drawn: int) -> Any:
        return F.jpeg(image, drawn)
