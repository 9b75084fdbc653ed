"""The functions on images that only v2 has, or that it computes differently."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PIL import Image

import rushlight as torch
from rushlight._tensor import Tensor
from rushlight.nn.functional import interpolate
from rushlight.vision import io, tv_tensors
from rushlight.vision.transforms import functional as first
from rushlight.vision.transforms.functional._conversion import channels_first
from rushlight.vision.transforms.functional._operands import Picture, Sizes, extent
from rushlight.vision.transforms.functional._resampling import Interpolation, InterpolationMode, resized_extent

__all__ = [
    "erase",
    "gaussian_noise",
    "get_size",
    "grayscale_to_rgb",
    "is_pure_tensor",
    "jpeg",
    "normalize",
    "permute_channels",
    "resize",
    "resized_crop",
    "to_dtype",
    "to_image",
]


def is_pure_tensor(inpt: object) -> bool:
    """Whether this is a tensor without a mark of `tv_tensors`."""
    return isinstance(inpt, Tensor) and not isinstance(inpt, tv_tensors.TVTensor)


def get_size(inpt: Any) -> list[int]:
    """`[height, width]`."""
    return list(extent(inpt))


def to_image(inpt: Any) -> tv_tensors.Image:
    """A tensor that is marked as an image, from a tensor, a PIL image or an `(H, W, C)` array. Nothing is scaled."""
    return tv_tensors.Image(channels_first(inpt) if isinstance(inpt, np.ndarray) else inpt)


def to_dtype(inpt: Tensor, dtype: torch.dtype = torch.float32, scale: bool = False) -> Tensor:
    """Cast an image; with `scale`, so that white stays white. A mask is never scaled."""
    return first.convert_image_dtype(inpt, dtype) if scale and not isinstance(inpt, tv_tensors.Mask) else inpt.to(dtype)


def normalize(inpt: Tensor, mean: Any, std: Any, inplace: bool = False) -> Tensor:
    """`(inpt - mean) / std`. One channel is repeated to match several means."""
    if isinstance(inpt, Tensor) and inpt.shape[-3:-2] == (1,) and isinstance(mean, Sequence) and not inplace:
        inpt = inpt.expand(*inpt.shape[:-3], len(mean), -1, -1)
    return first.normalize(inpt, mean, std, inplace)


def resize(
    inpt: Picture,
    size: Sizes | None,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Picture:
    """As in the first version, but bytes on the CPU are rounded and clamped after each direction, as Pillow's are."""
    mode, new = InterpolationMode(interpolation).value, resized_extent(extent(inpt), size, max_size)
    in_bytes = isinstance(inpt, Tensor) and inpt.dtype is torch.uint8 and inpt.device.type == "cpu"
    if not in_bytes or isinstance(inpt, Image.Image) or mode.startswith("nearest") or new == extent(inpt):
        return first.resize(inpt, new, interpolation, antialias=antialias)
    planes = interpolate(inpt.reshape(-1, 1, *extent(inpt)), new, mode=mode, antialias=bool(antialias))
    return planes.view(*inpt.shape[:-2], *new)


def resized_crop(
    inpt: Picture,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Sizes,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    antialias: bool | None = True,
) -> Picture:
    """Crop, and then resize."""
    return resize(first.crop(inpt, top, left, height, width), size, interpolation, antialias=antialias)


def _on_tensor(image: Picture, change: Callable[[Tensor], Tensor]) -> Picture:
    return (
        change(image)
        if isinstance(image, Tensor)
        else first.to_pil_image(change(first.pil_to_tensor(image)), image.mode)
    )


def erase(inpt: Picture, i: int, j: int, h: int, w: int, v: Tensor | float, inplace: bool = False) -> Picture:
    """As in the first version, and for PIL images too."""
    return _on_tensor(inpt, lambda image: first.erase(image, i, j, h, w, v, inplace))


def grayscale_to_rgb(inpt: Picture) -> Picture:
    """Repeat a single channel three times."""
    if isinstance(inpt, Image.Image):
        return inpt.convert("RGB")
    return inpt if first.get_image_num_channels(inpt) >= 3 else first.rgb_to_grayscale(inpt, 3).contiguous()


def permute_channels(inpt: Picture, permutation: Sequence[int]) -> Picture:
    """Reorder the channels."""
    if len(permutation) != (channels := first.get_image_num_channels(inpt)):
        raise ValueError(f"Length of permutation does not match number of channels: {len(permutation)} != {channels}")
    return _on_tensor(inpt, lambda image: image[..., [int(each) for each in permutation], :, :])


def gaussian_noise(inpt: Tensor, mean: float = 0.0, sigma: float = 0.1, clip: bool = True) -> Tensor:
    """Add noise to floats or bytes, on a scale where white is 1. Without `clip`, bytes wrap round."""
    if not isinstance(inpt, Tensor) or not (inpt.is_floating_point() or inpt.dtype is torch.uint8):
        raise ValueError(f"Gaussian noise needs a tensor of floats or uint8, not {getattr(inpt, 'dtype', type(inpt))}")
    if sigma < 0:
        raise ValueError(f"sigma shouldn't be negative. Got {sigma}")
    if inpt.is_floating_point():
        noisy = inpt + (mean + sigma * torch.randn_like(inpt))
        return noisy.clamp(0, 1) if clip else noisy
    noisy = inpt + (255 * mean + 255 * sigma * torch.randn_like(inpt, dtype=torch.float32)).short()
    return (noisy.clamp(0, 255) if clip else noisy).byte()


def jpeg(image: Picture, quality: int) -> Picture:
    """Encode as a JPEG, and decode again."""

    def damaged(pixels: Tensor) -> Tensor:
        files = io.encode_jpeg(list(pixels.reshape(-1, *pixels.shape[-3:])), quality)
        return torch.stack(io.decode_jpeg(files, device=pixels.device)).view(pixels.shape)

    return _on_tensor(image, damaged)
