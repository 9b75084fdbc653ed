"""Transforms of colour and sharpness."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import rushlight as torch
from rushlight.nn.modules._settings import settings
from rushlight.vision.transforms import functional as F
from rushlight.vision.transforms._step import Sometimes, Step, interval, uniform
from rushlight.vision.transforms.functional._operands import Sizes, pair

__all__ = [
    "ColorJitter",
    "GaussianBlur",
    "Grayscale",
    "RandomAdjustSharpness",
    "RandomAutocontrast",
    "RandomEqualize",
    "RandomGrayscale",
    "RandomInvert",
    "RandomPosterize",
    "RandomSolarize",
]

Bounds = Sequence[float] | None


@settings
class Grayscale(Step):
    """Drops the colour, leaving one channel or three equal ones."""

    num_output_channels: int = 1

    def _change(self, image: Any, drawn: None) -> Any:
        return F.rgb_to_grayscale(image, self.num_output_channels)


@settings
class RandomGrayscale(Sometimes):
    """Drops the colour with probability `p`, and keeps the number of channels."""

    p: float = 0.1

    def _act(self, image: Any) -> Any:
        return F.rgb_to_grayscale(image, F.get_image_num_channels(image))


@settings
class RandomInvert(Sometimes):
    """Takes the negative, with probability `p`."""

    p: float = 0.5

    def _act(self, image: Any) -> Any:
        return F.invert(image)


@settings
class RandomPosterize(Sometimes):
    """Keeps only the highest `bits` of each value, with probability `p`."""

    bits: int
    p: float = 0.5

    def _act(self, image: Any) -> Any:
        return F.posterize(image, self.bits)


@settings
class RandomSolarize(Sometimes):
    """Inverts the values from `threshold` up, with probability `p`."""

    threshold: float
    p: float = 0.5

    def _act(self, image: Any) -> Any:
        return F.solarize(image, self.threshold)


@settings
class RandomAdjustSharpness(Sometimes):
    """Blurs for a factor below 1, and sharpens above it, with probability `p`."""

    sharpness_factor: float
    p: float = 0.5

    def _act(self, image: Any) -> Any:
        return F.adjust_sharpness(image, self.sharpness_factor)


@settings
class RandomAutocontrast(Sometimes):
    """Stretches each channel from black to white, with probability `p`."""

    p: float = 0.5

    def _act(self, image: Any) -> Any:
        return F.autocontrast(image)


@settings
class RandomEqualize(Sometimes):
    """Flattens each channel's histogram, with probability `p`."""

    p: float = 0.5

    def _act(self, image: Any) -> Any:
        return F.equalize(image)


@settings
class ColorJitter(Step):
    """Adjusts four qualities by random amounts, in a random order. Each has bounds, or a reach to either side."""

    brightness: Any = 0
    contrast: Any = 0
    saturation: Any = 0
    hue: Any = 0

    def __post_init__(self) -> None:
        for name in ("brightness", "contrast", "saturation", "hue"):
            value = getattr(self, name) or 0
            neutral, least, most = (0, -0.5, 0.5) if name == "hue" else (1, 0.0, float("inf"))
            low, high = interval(name, value, neutral)
            if neutral and not isinstance(value, Sequence):
                low = max(low, least)
            if low < least or high > most:
                raise ValueError(f"{name} values should be between {(least, most)}, but got {value}")
            setattr(self, name, None if low == high == neutral else (low, high))

    @staticmethod
    def get_params(brightness: Bounds, contrast: Bounds, saturation: Bounds, hue: Bounds) -> tuple[Any, ...]:
        """A random order, and then an amount for each quality that has bounds."""
        return torch.randperm(4), *(each and uniform(*each) for each in (brightness, contrast, saturation, hue))

    def _draw(self, image: Any) -> tuple[Any, ...]:
        return self.get_params(self.brightness, self.contrast, self.saturation, self.hue)

    def _change(self, image: Any, drawn: tuple[Any, ...]) -> Any:
        order, *amounts = drawn
        for at in order.tolist():
            if amounts[at] is not None:
                adjust = (F.adjust_brightness, F.adjust_contrast, F.adjust_saturation, F.adjust_hue)[at]
                image = adjust(image, amounts[at])
        return image


@settings
class GaussianBlur(Step):
    """Smooths with a Gaussian whose deviation is fixed, or random between two bounds."""

    kernel_size: Sizes
    sigma: Any = (0.1, 2.0)

    def __post_init__(self) -> None:
        self.kernel_size, self.sigma = pair(self.kernel_size, "kernel_size"), pair(self.sigma, "sigma")

    @staticmethod
    def get_params(sigma_min: float, sigma_max: float) -> float:
        """A random deviation."""
        return uniform(sigma_min, sigma_max)

    def _draw(self, image: Any) -> float:
        return self.get_params(*self.sigma)

    def _change(self, image: Any, drawn: float) -> Any:
        return F.gaussian_blur(image, self.kernel_size, drawn)
