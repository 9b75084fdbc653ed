"""Sampling images and volumes at given points. Coordinates run from -1 to 1, and name the last axis first."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import NamedTuple

from rushlight._define import named, public
from rushlight._define.arguments import as_ints, require_same_dtype
from rushlight._ops.creation.allocation import index_dtype, widest_float
from rushlight._ops.creation.ranges import linspace
from rushlight._ops.reductions.sums import widened
from rushlight._ops.shapes.joining import stack
from rushlight._ops.shapes.views import broadcast_tensors
from rushlight._tensor import Tensor
from rushlight.nn.functional._resampling import cubic_weights
from rushlight.nn.functional._sliding import require_floating

__all__ = ["affine_grid", "grid_sample"]


class _Tap(NamedTuple):
    """One of the neighbours that each point has along an axis."""

    offset: Tensor
    """In the channel; 0 where the neighbour is outside."""
    inside: Tensor
    weight: Tensor


def _aligned(name: str, align_corners: bool | None) -> bool:
    if align_corners is None:
        warnings.warn(f"{name}: align_corners defaults to False; before PyTorch 1.3 it was True", stacklevel=4)
    return bool(align_corners)


def _brought_inside(points: Tensor, size: int, padding_mode: str, aligned: bool) -> Tensor:
    """Coordinates in elements, after padding. One that is clipped has no gradient, and NaN goes to 0."""
    if padding_mode == "zeros":
        return points
    low, span = (0, size - 1) if aligned else (-0.5, size)
    if padding_mode == "reflection" and span:
        phase = (points - low).abs().fmod(2 * span)
        points = phase.where(phase < span, 2 * span - phase) + low
    points = points.where(points > 0, 0)
    return points.where(points < size - 1, size - 1)


def _taps(coordinates: Tensor, size: int, stride: int, mode: str, padding_mode: str, aligned: bool) -> list[_Tap]:
    # Rounded once, as by a fused multiply-add: in a large image, the last place of a coordinate shows in the result.
    shifted = (coordinates + 1).to(widest_float(coordinates.device))
    points = (shifted * ((size - 1) / 2) if aligned else shifted * (size / 2) - 0.5).to(coordinates.dtype)
    if mode != "bicubic":
        points = _brought_inside(points, size, padding_mode, aligned)
    below = points.detach().floor()
    if mode == "nearest":
        places, weights = [points.detach().round()], [points.isnan().logical_not().to(points.dtype)]
        if points.requires_grad:  # its gradient is 0, not missing
            weights[0] = weights[0].where(weights[0] >= 0, points)
    elif mode == "bilinear":
        fraction = points - below
        places, weights = [below, below + 1], [1 - fraction, fraction]
    else:
        places = [_brought_inside(below + shift, size, padding_mode, aligned) for shift in range(-1, 3)]
        weights = cubic_weights(points - below)
    taps = []
    for place, weight in zip(places, weights, strict=True):
        inside = (place >= 0) & (place < size)
        taps.append(_Tap(place.where(inside, 0).to(index_dtype(place.device)) * stride, inside, weight))
    return taps


def _sampled(rows: Tensor, axes: Sequence[Sequence[_Tap]], offset: Tensor | int, inside: Tensor | bool) -> Tensor:
    """Interpolate along the first of some axes, between what the others give at each of its taps."""
    total = None
    for tap in axes[0]:
        place, valid = tap.offset + offset, tap.inside & inside
        if axes[1:]:
            values = _sampled(rows, axes[1:], place, valid)
        else:
            values = rows.gather(2, place.expand(-1, rows.shape[1], -1)).where(valid, 0)
        total = values * tap.weight if total is None else total.addcmul(values, tap.weight)
    assert total is not None
    return total


@public()
def grid_sample(
    input: Tensor, grid: Tensor, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool | None = None
) -> Tensor:
    """The values of [batch, channels, *sizes] at the points of a grid [batch, *counts, 2 or 3].

    `mode` is "bilinear", "nearest" or "bicubic", and `padding_mode` is "zeros", "border" or "reflection". With
    `align_corners`, -1 and 1 are the centres of the outermost elements instead of their edges.
    """
    for name, value, options in (
        ("mode", mode, ("bilinear", "nearest", "bicubic")),
        ("padding_mode", padding_mode, ("zeros", "border", "reflection")),
    ):
        if value not in options:
            raise ValueError(f"nn.functional.grid_sample(): expected {name} to be one of {options}, but got: {value!r}")
    aligned, rank = _aligned("grid_sample", align_corners), input.ndim - 2
    fits = rank in (2, 3) and grid.ndim == input.ndim and (grid.shape[0], grid.shape[-1]) == (input.shape[0], rank)
    if not fits or 0 in input.shape[2:]:
        raise RuntimeError(
            "grid_sampler(): expected 4D or 5D input with non-empty spatial dimensions, and a grid with the same batch "
            f"size and a coordinate for each of those, but got the sizes {list(input.shape)} and {list(grid.shape)}"
        )
    if mode == "bicubic" and rank == 3:
        raise RuntimeError("grid_sampler(): bicubic interpolation only supports 4D input")
    require_floating("grid_sampler", input)
    require_same_dtype("grid_sampler", input=input, grid=grid)
    axes, stride = list[list[_Tap]](), 1
    for coordinates, size in zip(widened(grid).flatten(1, -2).unsqueeze(1).unbind(-1), input.shape[:1:-1], strict=True):
        axes.insert(0, _taps(coordinates, size, stride, mode, padding_mode, aligned))
        stride *= size
    if rank == 3:  # PyTorch gives 0 at a point that is not finite in a volume, though NaN in an image
        axes = [[tap._replace(weight=tap.weight.where(tap.inside, 0)) for tap in taps] for taps in axes]
    result = _sampled(widened(input).flatten(2), axes, 0, True).unflatten(2, grid.shape[1:-1])
    return named(f"GridSampler{rank}DBackward0", result.to(input.dtype))


@public()
def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The grid for a result of that size from `grid_sample`, under affine maps [batch, 2, 3] or [batch, 3, 4]."""
    aligned, shape = _aligned("affine_grid", align_corners), as_ints(size)
    counts, rank = shape[2:], len(shape) - 2
    if not theta.is_floating_point():
        raise ValueError(f"Expected theta to have floating point type, but got {theta.dtype}")
    if rank not in (2, 3):
        raise NotImplementedError(f"affine_grid only supports 4D and 5D sizes, but got {list(shape)}")
    if theta.shape[1:] != (rank, rank + 1):
        raise ValueError(
            f"Expected a batch of {rank}D affine matrices of shape Nx{rank}x{rank + 1} for size {list(shape)}, but got "
            f"{list(theta.shape)}"
        )
    if min(shape) <= 0:
        raise ValueError(f"Expected non-zero, positive output size, but got {list(shape)}")
    if theta.shape[0] != shape[0]:
        raise RuntimeError(f"affine_grid: expected {shape[0]} matrices for size {list(shape)}, but got {len(theta)}")
    maps, lines = widened(theta), list[Tensor]()
    for trailing, count in enumerate(reversed(counts)):
        end = 1 if aligned and count > 1 else (count - 1) / count
        lines.append(linspace(-end, end, count, dtype=maps.dtype, device=maps.device).view(count, *[1] * trailing))
    points = stack(broadcast_tensors(*lines, maps.new_ones(())), -1)
    result = (points.flatten(0, -2) @ maps.mT).unflatten(1, counts)
    return named("AffineGridGeneratorBackward0", result.to(theta.dtype))
