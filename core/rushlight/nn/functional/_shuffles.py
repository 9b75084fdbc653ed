"""Rearrangements among the channels, and between channels and pixels."""

from __future__ import annotations

from rushlight._base.formats import suggested_format
from rushlight._base.layout import Shape
from rushlight._define import differentiable, public
from rushlight._define.arguments import as_int
from rushlight._ops.creation.allocation import empty
from rushlight._tensor import Tensor

__all__ = ["channel_shuffle", "native_channel_shuffle", "pixel_shuffle", "pixel_unshuffle"]


def _like(input: Tensor, shape: Shape) -> Tensor:
    spec = input._spec
    return empty(shape, dtype=spec.dtype, device=spec.device, memory_format=suggested_format(spec.shape, spec.strides))


def _blocks(deep: Tensor, wide: Tensor, factor: int) -> tuple[Tensor, Tensor]:
    """Views of [..., c * r * r, h, w] and of [..., c, h * r, w * r], both as [..., c, r, r, h, w]."""
    *batch, channels, height, width = *wide.shape[:-2], *deep.shape[-2:]
    split = wide.view(*batch, channels, height, factor, width, factor)
    return deep.view(*batch, channels, factor, factor, height, width), split.movedim((-3, -1), (-4, -3))


@differentiable("PixelShuffleBackward0", input=lambda grad, factor: _to_channels(grad, factor))
def _to_pixels(input: Tensor, factor: int) -> Tensor:
    *batch, channels, height, width = input.shape
    result = _like(input, (*batch, channels // factor**2, height * factor, width * factor))
    source, target = _blocks(input, result, factor)
    target.copy_(source)
    return result


@differentiable("PixelUnshuffleBackward0", input=lambda grad, factor: _to_pixels(grad, factor))
def _to_channels(input: Tensor, factor: int) -> Tensor:
    *batch, channels, height, width = input.shape
    result = _like(input, (*batch, channels * factor**2, height // factor, width // factor))
    target, source = _blocks(result, input, factor)
    target.copy_(source)
    return result


@differentiable("ChannelShuffleBackward0", input=lambda grad, groups, size: _interleaved(grad, size, groups))
def _interleaved(input: Tensor, groups: int, size: int) -> Tensor:
    result = _like(input, input._spec.shape)
    result.unflatten(1, (size, groups)).copy_(input.unflatten(1, (groups, size)).transpose(1, 2))
    return result


def _factor(name: str, input: Tensor, parameter: str, value: int) -> int:
    if input.ndim < 3:
        raise RuntimeError(f"{name} expects input to have at least 3 dimensions, but its shape is {list(input.shape)}")
    if as_int(value) < 1:
        raise RuntimeError(f"{name} expects a positive {parameter}, but got {value}")
    return as_int(value)


@public()
def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """[..., c * r * r, h, w] as [..., c, h * r, w * r]."""
    factor = _factor("pixel_shuffle", input, "upscale_factor", upscale_factor)
    if input.shape[-3] % factor**2:
        raise RuntimeError(
            "pixel_shuffle expects its input's 'channel' dimension to be divisible by the square of upscale_factor, "
            f"but {input.shape[-3]} is not divisible by {factor**2}"
        )
    return _to_pixels(input, factor)


@public()
def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """[..., c, h * r, w * r] as [..., c * r * r, h, w]."""
    factor = _factor("pixel_unshuffle", input, "downscale_factor", downscale_factor)
    if input.shape[-2] % factor or input.shape[-1] % factor:
        raise RuntimeError(
            f"pixel_unshuffle expects height and width to be divisible by downscale_factor, {factor}, but they are "
            f"{list(input.shape[-2:])}"
        )
    return _to_channels(input, factor)


@public()
def channel_shuffle(input: Tensor, groups: int) -> Tensor:
    """The first channel of each group, then the second of each, and so on."""
    count = _factor("channel_shuffle", input, "number of groups", groups)
    if input.shape[1] % count:
        raise RuntimeError(f"Number of channels must be divisible by groups, but got {input.shape[1]} and {count}")
    return _interleaved(input, count, input.shape[1] // count)


native_channel_shuffle = channel_shuffle
