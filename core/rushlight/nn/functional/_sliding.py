"""What the spatial ops share: their checks, the count of windows, and the kernels' three dimensions."""

from __future__ import annotations

from typing import Any

from rushlight._base.formats import MemoryFormat, contiguous_format, suggested_format
from rushlight._base.layout import Shape
from rushlight._define.arguments import as_ints
from rushlight._tensor import Tensor
from rushlight.plugin._call import Spec, intern_spec


def per_axis(name: str, parameter: str, value: Any, rank: int, least: int) -> Shape:
    """A setting for each of `rank` axes, from one for all or one for each. None may be below `least`."""
    values = as_ints(value)
    if len(values) not in (1, rank):
        raise RuntimeError(
            f"{name}: expected {parameter} to be a single integer value or a list of {rank} values, but got "
            f"{parameter}={list(values)}"
        )
    if min(values) < least:
        kind, wanted = ("non-positive", "be greater than zero") if least else ("negative", "not be negative")
        raise RuntimeError(f"{name}: {kind} {parameter} is not supported: it should {wanted}, but got {list(values)}")
    return values * (rank // len(values))


def extent(taps: int, dilation: int) -> int:
    """How many elements lie from the first tap of a window to its last, both included."""
    return dilation * (taps - 1) + 1


def window_count(size: int, taps: int, stride: int, padding: int, dilation: int, ceil_mode: bool = False) -> int:
    """How many windows fit. With `ceil_mode` the last may stick out, if it starts before the end of the input."""
    count = (size + 2 * padding - extent(taps, dilation) + (stride - 1 if ceil_mode else 0)) // stride + 1
    return count - 1 if ceil_mode and (count - 1) * stride >= size + padding else count


def triple(values: Shape, neutral: int = 1) -> Shape:
    """The settings or sizes of a line or an image, as those of a volume."""
    return (neutral,) * (3 - len(values)) + values


def as_volumes(spec: Spec, rank: int) -> Spec:
    """A spec with `rank` spatial dimensions, as one with three."""
    shape = spec.shape[:-rank] + triple(spec.shape[-rank:])
    return intern_spec(spec.device, spec.dtype, shape, spec.strides[:-rank] + triple(spec.strides[-rank:], 0))


def require_spatial(name: str, shape: Shape, rank: int) -> None:
    """Refuse all but channels with `rank` spatial dimensions, perhaps in a batch. Only that may be empty."""
    if len(shape) not in (rank + 1, rank + 2) or 0 in shape[-rank - 1 :]:
        raise RuntimeError(
            f"{name}: Expected {rank + 1}D or {rank + 2}D (batch mode) tensor with optional 0 dim batch size for "
            f"input, but got: {list(shape)}"
        )


def require_floating(name: str, input: Tensor) -> None:
    """Refuse any other dtype."""
    if not input._spec.dtype.is_floating_point:
        raise NotImplementedError(f'"{name}" not implemented for {input._spec.dtype}')


def kept_format(input: Spec, rank: int) -> MemoryFormat:
    """That of a result: channels last if the input is a batch that plainly is."""
    return suggested_format(input.shape, input.strides) if len(input.shape) == rank + 2 else contiguous_format
