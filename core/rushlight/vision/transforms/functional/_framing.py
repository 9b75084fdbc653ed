"""Crops, borders and flips: changes that move pixels without mixing them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageOps

import rushlight as torch
from rushlight._tensor import Tensor
from rushlight.vision.transforms.functional._operands import Fill, Picture, Sizes, colour_of, extent, pair

__all__ = ["center_crop", "crop", "erase", "five_crop", "hflip", "pad", "ten_crop", "vflip"]


def hflip(img: Picture) -> Picture:
    """Swap left and right."""
    extent(img)
    return img.flip(-1) if isinstance(img, Tensor) else ImageOps.mirror(img)


def vflip(img: Picture) -> Picture:
    """Swap top and bottom."""
    extent(img)
    return img.flip(-2) if isinstance(img, Tensor) else ImageOps.flip(img)


def pad(img: Picture, padding: Sizes, fill: Fill = 0, padding_mode: str = "constant") -> Picture:
    """Add a border: one width, two (across, down) or four (left, top, right, bottom). A negative one crops.

    The mode is constant, edge, reflect or symmetric, as in `numpy.pad`.
    """
    widths = list(padding) if isinstance(padding, Sequence) else [padding]
    if len(widths) not in (1, 2, 4):
        raise ValueError(f"Padding must be an int or a 1, 2, or 4 element tuple, not {padding!r}")
    if padding_mode not in ("constant", "edge", "reflect", "symmetric"):
        raise ValueError(f"Padding mode should be either constant, edge, reflect or symmetric, not {padding_mode!r}")
    widths *= 4 // len(widths)
    left, top, right, bottom = (max(-each, 0) for each in widths)
    height, width = extent(img)
    if left + right > width or top + bottom > height:
        raise ValueError(f"padding {padding!r} removes more than the whole image of size {(height, width)}")
    if min(widths) < 0:
        img = crop(img, top, left, height - top - bottom, width - left - right)
        height, width = extent(img)
    left, top, right, bottom = (max(each, 0) for each in widths)
    if padding_mode == "constant":
        if isinstance(img, Image.Image):
            return ImageOps.expand(img, (left, top, right, bottom), colour_of(img, fill))
        framed = img.new_empty((*img.shape[:-2], top + height + bottom, left + width + right))
        framed[...] = img.new_tensor(fill).view(-1, 1, 1) if isinstance(fill, Sequence) else fill or 0
        framed[..., top : top + height, left : left + width] = img
        return framed
    mode: Any = padding_mode
    rows, columns = np.pad(np.arange(height), (top, bottom), mode), np.pad(np.arange(width), (left, right), mode)
    if isinstance(img, Tensor):
        down, across = (torch.as_tensor(each, device=img.device) for each in (rows, columns))
        return img.index_select(-2, down).index_select(-1, across)
    canvas = img.crop((0, 0, len(columns), len(rows)))  # keeps the mode and the palette
    pixels = np.asarray(img)[rows][:, columns]
    canvas.frombytes((np.packbits(pixels, 1) if img.mode == "1" else pixels).tobytes())
    return canvas


def crop(img: Picture, top: int, left: int, height: int, width: int) -> Picture:
    """A rectangle of an image. What lies outside the image is zero."""
    rows, columns = extent(img)
    bottom, right = top + height, left + width
    if isinstance(img, Image.Image):
        return img.crop((left, top, right, bottom))
    inside = img[..., max(top, 0) : max(bottom, 0), max(left, 0) : max(right, 0)]
    if min(top, left) >= 0 and bottom <= rows and right <= columns:
        return inside
    above, before = min(max(-top, 0), height), min(max(-left, 0), width)
    return pad(inside, [before, above, width - before - inside.shape[-1], height - above - inside.shape[-2]])


def center_crop(img: Picture, output_size: Sizes) -> Picture:
    """The middle of an image, which is padded with zeros if it is too small."""
    height, width = map(int, pair(output_size))
    spare = [have - want for have, want in zip(extent(img), (height, width), strict=True)]
    top, left = (round(each / 2) if each > 0 else -(-each // 2) for each in spare)
    return crop(img, top, left, height, width)


def five_crop(img: Picture, size: Sizes) -> tuple[Picture, ...]:
    """The top left, top right, bottom left and bottom right corners, and the middle."""
    (rows, columns), (height, width) = extent(img), pair(size)
    if height > rows or width > columns:
        raise ValueError(f"Requested crop size {(height, width)} is bigger than input size {(rows, columns)}")
    crops = [crop(img, top, left, height, width) for top in (0, rows - height) for left in (0, columns - width)]
    crops.append(center_crop(img, size))
    return tuple(crops)


def ten_crop(img: Picture, size: Sizes, vertical_flip: bool = False) -> tuple[Picture, ...]:
    """The five crops of an image, and then those of its mirror image."""
    return five_crop(img, size) + five_crop(vflip(img) if vertical_flip else hflip(img), size)


def erase(img: Tensor, i: int, j: int, h: int, w: int, v: Tensor | float, inplace: bool = False) -> Tensor:
    """Overwrite with `v` the `h` by `w` rectangle that starts at row `i` and column `j`."""
    if not isinstance(img, Tensor):
        raise TypeError(f"img should be Tensor Image. Got {type(img)}")
    result = img if inplace else img.clone()
    result[..., i : i + h, j : j + w] = v
    return result
