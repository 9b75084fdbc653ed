"""Resizing, affine maps and blurring: changes that mix neighbouring pixels."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

import rushlight as torch
from rushlight._tensor import Tensor
from rushlight.nn import functional as F
from rushlight.vision.transforms.functional._conversion import pil_to_tensor, to_pil_image
from rushlight.vision.transforms.functional._framing import crop, pad
from rushlight.vision.transforms.functional._operands import (
    Fill,
    Picture,
    Sizes,
    as_float_batch,
    colour_of,
    extent,
    pair,
)

__all__ = ["InterpolationMode", "affine", "gaussian_blur", "resize", "resized_crop", "rotate"]


class InterpolationMode(enum.Enum):
    """How values between pixels are found. Wherever one is taken, its string and Pillow's constant are too."""

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"

    @classmethod
    def _missing_(cls, value: object) -> InterpolationMode | None:
        return cls[Image.Resampling(value).name] if isinstance(value, int) else None


Interpolation = InterpolationMode | str | int


def pillow_filter(interpolation: Interpolation) -> Image.Resampling:
    return Image.Resampling[InterpolationMode(interpolation).name.removesuffix("_EXACT")]


def resize(
    img: Picture,
    size: Sizes | None,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Picture:
    """Scale to `(height, width)`; or, from one number, to that shorter side, with the longer at most `max_size`."""
    height, width = resized_extent(extent(img), size, max_size)
    if (height, width) == extent(img):
        return img
    if isinstance(img, Image.Image):
        return img.resize((width, height), pillow_filter(interpolation))
    if img.dtype is torch.bool:  # not rounded: whatever a true pixel reaches is true
        return resize(img.float(), (height, width), interpolation, antialias=antialias).bool()
    mode = InterpolationMode(interpolation).value
    smooth = bool(antialias) and not mode.startswith("nearest")
    return as_float_batch(img, lambda batch: F.interpolate(batch, (height, width), mode=mode, antialias=smooth))


def resized_extent(old: tuple[int, int], size: Sizes | None, max_size: int | None) -> tuple[int, int]:
    if isinstance(size, Sequence) and len(size) != 1:
        if max_size is not None:
            raise ValueError(f"max_size should only be passed if size is the length of the smaller edge, not {size}")
        return pair(size)
    if size is None and max_size is not None:
        short, long = int(max_size * min(old) / max(old)), max_size
    else:
        short = pair(size)[0]
        if not isinstance(short, int | np.integer):
            raise TypeError(f"Size should be int or sequence. Got {type(short)}")
        long = int(short * max(old) / min(old))
        if max_size is not None and max_size <= short:
            raise ValueError(f"max_size = {max_size} must be strictly greater than the requested size = {size}")
        if max_size is not None and long > max_size:
            short, long = int(max_size * short / long), max_size
    return (long, short) if old[1] <= old[0] else (short, long)


def resized_crop(
    img: Picture,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Sizes,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    antialias: bool | None = True,
) -> Picture:
    """Crop, and then resize."""
    return resize(crop(img, top, left, height, width), size, interpolation, antialias=antialias)


def rotate(
    img: Picture,
    angle: float,
    interpolation: Interpolation = InterpolationMode.NEAREST,
    expand: bool = False,
    center: Sequence[float] | None = None,
    fill: Fill = None,
) -> Picture:
    """Turn anticlockwise by `angle` degrees about `center`, an `(x, y)`. `expand` makes room for the corners."""
    height, width = extent(img)
    if isinstance(img, Image.Image):
        pivot = None if center is None else (center[0], center[1])
        return img.rotate(angle, pillow_filter(interpolation), expand, pivot, fillcolor=colour_of(img, fill))
    source = _source_map(-angle, (0, 0), 1, (0, 0), _from_middle(img, center))
    if expand and angle % 180 == 90:
        height, width = width, height
    elif expand:
        middle = np.array([[width], [height]]) / 2
        corners = source @ np.vstack([middle * [[-1, -1, 1, 1], [-1, 1, -1, 1]], np.ones(4)]) + middle
        corners = corners.round(4)  # a half turn must not gain a pixel from rounding
        width, height = (int(each) for each in np.ceil(corners.max(1)) - np.floor(corners.min(1)))
    return _sampled(img, source, height, width, interpolation, fill)


def affine(
    img: Picture,
    angle: float,
    translate: Sequence[float],
    scale: float,
    shear: float | Sequence[float],
    interpolation: Interpolation = InterpolationMode.NEAREST,
    fill: Fill = None,
    center: Sequence[float] | None = None,
) -> Picture:
    """Shear, scale and turn clockwise about `center`, and then shift by `(x, y)` pixels. Angles are in degrees."""
    if scale <= 0:
        raise ValueError(f"Argument scale should be positive, but got {scale}")
    height, width = extent(img)
    shears = pair(shear, "shear") if isinstance(shear, Sequence) else (shear, 0)
    if isinstance(img, Tensor):
        source = _source_map(angle, translate, scale, shears, _from_middle(img, center))
        return _sampled(img, source, height, width, interpolation, fill)
    source = _source_map(angle, translate, scale, shears, (width / 2, height / 2) if center is None else center)
    resample, colour = pillow_filter(interpolation), colour_of(img, fill)
    return img.transform(img.size, Image.Transform.AFFINE, source.ravel().tolist(), resample, fillcolor=colour)


def _from_middle(image: Tensor, point: Sequence[float] | None) -> tuple[float, float]:
    height, width = extent(image)
    return (0, 0) if point is None else (point[0] - width / 2, point[1] - height / 2)


def _source_map(
    angle: float, shift: Sequence[float], scale: float, shears: Sequence[float], pivot: Sequence[float]
) -> np.ndarray[Any, Any]:
    """The 2 by 3 matrix that takes a point `(x, y, 1)` of the result to where it was in the original."""
    turn, across, down = (math.radians(each) for each in (angle, *shears))
    unturn = np.array([[math.cos(turn), math.sin(turn)], [-math.sin(turn), math.cos(turn)]])
    unshear = np.array([[1, math.tan(across)], [0, 1]]) @ [[1, 0], [math.tan(down), 1]]
    linear = unshear @ unturn / scale
    return np.column_stack([linear, np.asarray(pivot) - linear @ np.add(pivot, shift)])


def _sampled(
    image: Tensor, source: np.ndarray[Any, Any], height: int, width: int, interpolation: Interpolation, fill: Fill
) -> Tensor:
    """An image whose pixels are read through `source`, in coordinates that start from the middle of each image."""
    x, y = np.meshgrid(np.arange(width) - (width - 1) / 2, np.arange(height) - (height - 1) / 2)
    places = np.stack([x, y, np.ones_like(x)], -1) @ source.T * 2 / extent(image)[::-1]
    return read_at(image, torch.from_numpy(places), interpolation, fill)


def read_at(image: Tensor, places: Tensor, interpolation: Interpolation, fill: Fill) -> Tensor:
    """The values at a grid of `(x, y)`, in which the image spans -1 to 1."""
    mode = InterpolationMode(interpolation).value
    if mode not in ("nearest", "bilinear"):
        raise ValueError(f"Interpolation mode '{mode}' is unsupported with Tensor input")

    def sample(batch: Tensor) -> Tensor:
        grid = places.to(batch).expand(len(batch), -1, -1, -1)
        values = F.grid_sample(batch, grid, mode, align_corners=False)
        if fill is None:
            return values
        covered = F.grid_sample(torch.ones_like(batch[:, :1]), grid, mode, align_corners=False)
        return values * covered + (1 - covered) * batch.new_tensor(fill).view(-1, 1, 1)

    return as_float_batch(image, sample)


def gaussian_blur(img: Picture, kernel_size: Sizes, sigma: float | Sequence[float] | None = None) -> Picture:
    """Smooth with a Gaussian, reflecting at the edges. Sizes and deviations are `(x, y)`, or one for both."""
    sizes = pair(kernel_size, "kernel_size")
    sigmas = [0.15 * size + 0.35 for size in sizes] if sigma is None else pair(sigma, "sigma")
    if any(size % 2 == 0 or size < 0 for size in sizes) or min(sigmas) <= 0:
        raise ValueError(f"kernel_size should be odd and positive, and sigma positive. Got {kernel_size} and {sigma}")
    if isinstance(img, Image.Image):
        return to_pil_image(gaussian_blur(pil_to_tensor(img), sizes, sigmas), img.mode)
    if any(size // 2 >= side for size, side in zip(sizes, extent(img)[::-1], strict=True)):
        raise RuntimeError(f"Padding size should be less than the image's: {sizes} is too much for {extent(img)}")
    across, down = (np.exp(-0.5 * ((np.arange(n) - n // 2) / s) ** 2) for n, s in zip(sizes, sigmas, strict=True))

    def blur(batch: Tensor) -> Tensor:
        planes = pad(batch, [size // 2 for size in sizes], padding_mode="reflect").flatten(0, 1)[:, None]
        for weights in (across[None], down[:, None]):
            planes = F.conv2d(planes, batch.new_tensor(weights / weights.sum())[None, None])
        return planes

    return as_float_batch(img, blur)
