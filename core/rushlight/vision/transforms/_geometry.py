"""Transforms of size, position and orientation."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import rushlight as torch
from rushlight._tensor import Tensor
from rushlight.nn.modules._settings import printed, settings
from rushlight.vision.transforms import functional as F
from rushlight.vision.transforms._step import Sometimes, Step, happens, interval, uniform, up_to
from rushlight.vision.transforms.functional._operands import Fill, Sizes, extent, pair
from rushlight.vision.transforms.functional._resampling import Interpolation, InterpolationMode

__all__ = [
    "CenterCrop",
    "FiveCrop",
    "Pad",
    "RandomAffine",
    "RandomCrop",
    "RandomErasing",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomVerticalFlip",
    "Resize",
    "TenCrop",
]

Box = tuple[int, int, int, int]
"""Top, left, height and width."""


@settings
class Resize(Step):
    """Scales to `(height, width)`; or, from one number, to that shorter side, with the longer at most `max_size`."""

    size: Sizes | None
    interpolation: Interpolation = InterpolationMode.BILINEAR
    max_size: int | None = None
    antialias: bool | None = True

    def __post_init__(self) -> None:
        pair(self.size)
        self.interpolation = InterpolationMode(self.interpolation)

    def _change(self, image: Any, drawn: None) -> Any:
        return F.resize(image, self.size, self.interpolation, self.max_size, self.antialias)


@settings
class Pad(Step):
    """Adds a border: one width, two (across, down) or four (left, top, right, bottom)."""

    padding: Sizes
    fill: Fill = 0
    padding_mode: str = "constant"

    def _change(self, image: Any, drawn: None) -> Any:
        return F.pad(image, self.padding, self.fill, self.padding_mode)


@settings
class _Crop(Step):
    size: Any

    def __post_init__(self) -> None:
        self.size = tuple(map(int, pair(self.size)))


class CenterCrop(_Crop):
    """Keeps the middle."""

    def _change(self, image: Any, drawn: None) -> Any:
        return F.center_crop(image, self.size)


class FiveCrop(_Crop):
    """Gives a tuple of the four corners and the middle."""

    def _change(self, image: Any, drawn: None) -> Any:
        return F.five_crop(image, self.size)


@settings
class TenCrop(_Crop):
    """Gives a tuple of the five crops of the image and the five of its mirror image."""

    vertical_flip: bool = False

    def _change(self, image: Any, drawn: None) -> Any:
        return F.ten_crop(image, self.size, self.vertical_flip)


@settings
class RandomCrop(_Crop):
    """Pads, and then keeps a rectangle at a random place. `pad_if_needed` pads an image that is still too small."""

    padding: Sizes | None = None
    pad_if_needed: bool = False
    fill: Fill = 0
    padding_mode: str = "constant"

    extra_repr = printed("size", "padding")

    @staticmethod
    def get_params(img: Any, output_size: Sequence[int]) -> Box:
        """A random box of this size."""
        down, across = room(img, output_size)
        top, left = (up_to(down), up_to(across)) if down or across else (0, 0)
        return top, left, output_size[0], output_size[1]

    def _padded(self, image: Any) -> Any:
        if self.padding is not None:
            image = F.pad(image, self.padding, self.fill, self.padding_mode)
        down, across = (max(want - have, 0) for want, have in zip(self.size, extent(image), strict=True))
        if self.pad_if_needed and (down or across):
            image = F.pad(image, [across, down], self.fill, self.padding_mode)
        return image

    def forward(self, img: Any) -> Any:
        img = self._padded(img)
        return F.crop(img, *self.get_params(img, self.size))


def room(image: Any, size: Sequence[int]) -> tuple[int, int]:
    """How far a crop can move, down and across."""
    height, width = extent(image)
    if size[0] > height or size[1] > width:
        raise ValueError(f"Required crop size {tuple(size)} is larger than input image size {(height, width)}")
    return height - size[0], width - size[1]


def _shapes(area: int, scale: Sequence[float], ratio: Sequence[float]) -> Iterator[tuple[int, int]]:
    """Ten tries at two sides, with a random share of the area and a ratio that is log-uniform."""
    low, high = torch.tensor(ratio, dtype=torch.float32).log().tolist()
    for _ in range(10):
        part, aspect = area * uniform(*scale), math.exp(uniform(low, high))
        yield round(math.sqrt(part * aspect)), round(math.sqrt(part / aspect))


@settings
class RandomResizedCrop(_Crop):
    """Keeps a rectangle with a random share of the area and ratio of width to height, and resizes it."""

    scale: Sequence[float] = (0.08, 1.0)
    ratio: Sequence[float] = (3 / 4, 4 / 3)
    interpolation: Interpolation = InterpolationMode.BILINEAR
    antialias: bool | None = True

    @staticmethod
    def get_params(img: Any, scale: Sequence[float], ratio: Sequence[float]) -> Box:
        """A random box; or, if none of those tried fits, the largest central one with an allowed ratio."""
        rows, columns = extent(img)
        for width, height in _shapes(rows * columns, scale, ratio):
            if 0 < height <= rows and 0 < width <= columns:
                return up_to(rows - height), up_to(columns - width), height, width
        height, width = min(rows, round(columns / min(ratio))), min(columns, round(rows * max(ratio)))
        return (rows - height) // 2, (columns - width) // 2, height, width

    def _draw(self, image: Any) -> Box:
        return self.get_params(image, self.scale, self.ratio)

    def _change(self, image: Any, drawn: Box) -> Any:
        return F.resized_crop(image, *drawn, self.size, self.interpolation, self.antialias)


@settings
class RandomErasing(Sometimes):
    """With probability `p`, overwrites a random rectangle of a tensor with `value`, or with noise for "random"."""

    p: float = 0.5
    scale: Sequence[float] = (0.02, 0.33)
    ratio: Sequence[float] = (0.3, 3.3)
    value: float | Sequence[float] | str = 0
    inplace: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.value, str) and self.value != "random":
            raise ValueError(f"If value is str, it should be 'random', not {self.value!r}")

    def _draw(self, image: Any) -> tuple[int, int, int, int, Tensor] | None:
        channels, rows, columns = F.get_dimensions(image)
        for height, width in _shapes(rows * columns, self.scale, self.ratio) if happens(self.p) else ():
            if height < rows and width < columns:
                noisy = isinstance(self.value, str)
                patch = torch.randn(channels, height, width) if noisy else torch.tensor(self.value).view(-1, 1, 1)
                return up_to(rows - height), up_to(columns - width), height, width, patch
        return None

    def _change(self, image: Any, drawn: Any) -> Any:
        return F.erase(image, *drawn, inplace=self.inplace) if drawn else image  # type: ignore[misc]


@settings
class RandomHorizontalFlip(Sometimes):
    """Swaps left and right, with probability `p`."""

    p: float = 0.5

    def _act(self, image: Any) -> Any:
        return F.hflip(image)


@settings
class RandomVerticalFlip(Sometimes):
    """Swaps top and bottom, with probability `p`."""

    p: float = 0.5

    def _act(self, image: Any) -> Any:
        return F.vflip(image)


@settings
class RandomRotation(Step):
    """Turns by a random angle: within a pair of bounds, or up to a number of degrees either way."""

    degrees: Any
    interpolation: Interpolation = InterpolationMode.NEAREST
    expand: bool = False
    center: Sequence[float] | None = None
    fill: Fill = 0

    extra_repr = printed("degrees", "interpolation={interpolation.value}", "expand", center=None, fill=None)

    def __post_init__(self) -> None:
        self.degrees, self.interpolation = interval("degrees", self.degrees), InterpolationMode(self.interpolation)

    @staticmethod
    def get_params(degrees: Sequence[float]) -> float:
        """A random angle."""
        return uniform(*degrees)

    def _draw(self, image: Any) -> float:
        return self.get_params(self.degrees)

    def _change(self, image: Any, drawn: float) -> Any:
        return F.rotate(image, drawn, self.interpolation, self.expand, self.center, self.fill)


@settings
class RandomAffine(Step):
    """Turns, shifts, scales and shears at random. `translate` bounds the shift, as fractions of width and height."""

    degrees: Any
    translate: Sequence[float] | None = None
    scale: Sequence[float] | None = None
    shear: Any = None
    interpolation: Interpolation = InterpolationMode.NEAREST
    fill: Fill = 0
    center: Sequence[float] | None = None

    def __post_init__(self) -> None:
        self.degrees = interval("degrees", self.degrees)
        if self.shear is not None and not (isinstance(self.shear, Sequence) and len(self.shear) == 4):
            self.shear = interval("shear", self.shear)
        if self.translate is not None and not all(0 <= each <= 1 for each in self.translate):
            raise ValueError(f"translation values should be between 0 and 1, but got {self.translate}")

    @staticmethod
    def get_params(
        degrees: Sequence[float],
        translate: Sequence[float] | None,
        scale_ranges: Sequence[float] | None,
        shears: Sequence[float] | None,
        img_size: Sequence[int],
    ) -> tuple[float, tuple[int, ...], float, tuple[float, ...]]:
        """A random angle, shift, scale and pair of shears."""
        angle = uniform(*degrees)
        reaches = [share * side for share, side in zip(translate, img_size, strict=True)] if translate else []
        shift = tuple(round(uniform(-reach, reach)) for reach in reaches) or (0, 0)
        scale = uniform(*scale_ranges) if scale_ranges else 1.0
        slants = tuple(uniform(*bounds) if bounds else 0.0 for bounds in ((shears or ())[:2], (shears or ())[2:]))
        return angle, shift, scale, slants

    def _draw(self, image: Any) -> Any:
        return self.get_params(self.degrees, self.translate, self.scale, self.shear, F.get_image_size(image))

    def _change(self, image: Any, drawn: Any) -> Any:
        angle, shift, scale, slants = drawn
        return F.affine(image, angle, shift, scale, slants, self.interpolation, self.fill, self.center)
