"""Gets from Pillow the pixels that torchvision gets from libjpeg, libpng, libwebp and giflib."""

from __future__ import annotations

import enum
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageOps, ImageSequence

Pixels = np.ndarray[Any, Any]
"""`(H, W, C)`, or `(N, H, W, C)` for an animation."""

_LUMA = np.array([9794, 19234, 3740], np.uint32)  # 0.2989, 0.587 and the rest, in libpng's 15 bits
_SRGB_GAMMA = 0.45455

# Pillow keeps the high byte of a 16-bit sample in these layouts. Told of another layout, it gives the low one, in
# the channels on the right. The file's own channels are on the left.
_LOW_BYTES = {
    "RGB;16B": ("RGB;16L", [0, 1, 2], [0, 1, 2]),
    "RGBA;16B": ("RGBA;16L", [0, 1, 2, 3], [0, 1, 2, 3]),
    "LA;16B": ("RGBA", [0, 3], [1, 3]),
}


class ImageReadMode(enum.Enum):
    """The channels to give: those in the file, or as many as the member's value. Its name is taken too."""

    UNCHANGED = 0
    GRAY = 1
    GRAY_ALPHA = 2
    RGB = 3
    RGB_ALPHA = 4
    RGBA = RGB_ALPHA

    @classmethod
    def _missing_(cls, value: object) -> ImageReadMode | None:
        return cls.__members__.get(value.upper()) if isinstance(value, str) else None


def decoded(content: bytes, formats: Sequence[str], mode: ImageReadMode, upright: bool) -> Pixels:
    """The pixels of a file in one of Pillow's formats. With `upright`, they are turned as its EXIF data says."""
    with Image.open(io.BytesIO(content), formats=list(formats)) as image:
        if image.format == "GIF":
            return _converted(_frames(image, mode), mode)
        if image.format == "WEBP" and getattr(image, "is_animated", False):
            raise OSError("animated WebP files are not supported")
        if image.format == "PNG":
            return _converted(_png(image, content, mode, upright), mode, image.info)
        if mode in (ImageReadMode.GRAY, ImageReadMode.GRAY_ALPHA):
            image.draft("L", None)  # a JPEG has its luma already
        if image.mode != "CMYK":
            return _converted(_array(image, upright), mode)
        if mode is ImageReadMode.UNCHANGED:
            return ~_array(image, upright)  # as it is stored
        return _converted(_array(image.convert("RGB" if mode.value > 2 else "L"), upright), mode)


def _array(image: Image.Image, upright: bool) -> Pixels:
    if upright:
        ImageOps.exif_transpose(image, in_place=True)
    return np.atleast_3d(np.asarray(image))


def _png(image: Any, content: bytes, mode: ImageReadMode, upright: bool) -> Pixels:
    """Unless it is converted, a palette image gives its indices, which is how masks are stored."""
    if image.mode == "1" or (image.mode == "P" and mode is not ImageReadMode.UNCHANGED):
        return _array(image.convert("L" if image.mode == "1" else "RGBA"), upright)
    if not image.tile or image.tile[0].args not in _LOW_BYTES:
        return _array(image, upright)
    layout, high, low = _LOW_BYTES[image.tile[0].args]
    twin = Image.open(io.BytesIO(content), formats=["PNG"])
    twin.tile = [image.tile[0]._replace(args=layout)]
    pixels = _array(image, upright)[..., high].astype(np.uint16) << 8
    pixels |= _array(twin, upright)[..., low]
    return pixels


def _frames(image: Image.Image, mode: ImageReadMode) -> Pixels:
    """Unless alpha is asked for, the background colour shows where a GIF is transparent."""
    start = 3 * image.info.get("background", 0)
    palette = getattr(image, "global_palette", None)
    background = np.frombuffer((palette.palette[start : start + 3] if palette else b"").ljust(3, b"\0"), np.uint8)
    frames = np.stack([np.asarray(frame.convert("RGBA")) for frame in ImageSequence.Iterator(image)])
    if mode not in (ImageReadMode.GRAY_ALPHA, ImageReadMode.RGB_ALPHA):
        frames = np.where(frames[..., 3:] > 0, frames[..., :3], background)
    return frames[0] if len(frames) == 1 else frames


def _converted(pixels: Pixels, mode: ImageReadMode, info: Any = None) -> Pixels:
    """With the channels of `mode`. An alpha that is not wanted is dropped, and one that is missing is opaque."""
    if mode.value in (0, pixels.shape[-1]):
        return pixels
    colour, alpha = np.split(pixels, [3 if pixels.shape[-1] > 2 else 1], -1)
    if mode.value > 2:
        colour = np.broadcast_to(colour, (*colour.shape[:-1], 3))
    elif colour.shape[-1] == 3:
        colour = _luma(colour, _SRGB_GAMMA if "srgb" in (info or {}) else (info or {}).get("gamma") or 1)
    if mode.value % 2:
        return colour
    return np.concatenate([colour, alpha if alpha.size else ~np.zeros_like(colour[..., :1])], -1)


def _luma(colour: Pixels, gamma: float) -> Pixels:
    """As libpng finds it: in linear light if the file states a gamma, and otherwise rounded down in 8 bits."""
    white = np.iinfo(colour.dtype).max
    if abs(gamma - 1) <= 0.05:
        return ((colour @ _LUMA[:, None] + (white > 255) * 2**14) >> 15).astype(colour.dtype)
    levels = np.arange(white + 1) / white
    linear, encoded = ((white * levels**power).round().astype(colour.dtype) for power in (1 / gamma, gamma))
    mixed = encoded[(linear[colour] @ _LUMA[:, None] + 2**14) >> 15]
    return np.where(np.ptp(colour, -1, keepdims=True) == 0, colour[..., :1], mixed)
