"""The node behind `grid_sample`: the values of an image or a volume at points whose taps are known along each axis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from rushlight._autograd.graph import Gradients
from rushlight._define import Derivative
from rushlight._dispatch.running import run, run_many
from rushlight._ops.creation.allocation import index_dtype
from rushlight._tensor import Tensor


def interpolated(input: Tensor, places: Tensor, weights: Tensor) -> Tensor:
    """[batch, channels, points], by taps [batch, axes, taps, points] whose axes count from the last."""
    volume = (input if input.ndim == 5 else input.unsqueeze(2)).movedim(1, -1)
    if not (input.numel() and places.numel()):
        return _gathered(volume, places, weights)
    return _INTERPOLATE.record(run(Tensor, "interpolate", volume, places, weights), volume, places, weights)


class _Tap(NamedTuple):
    """One of the neighbours that each point has along an axis."""

    offset: Tensor
    """In the channel; 0 where the neighbour is outside."""
    inside: Tensor
    weight: Tensor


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


def _gathered(volume: Tensor, places: Tensor, weights: Tensor) -> Tensor:
    axes, stride = list[list[_Tap]](), 1
    for own, factors, size in zip(places.unbind(1), weights.unbind(1), volume.shape[-2::-1], strict=False):
        inside = (own >= 0) & (own < size)
        offsets, stride = own.where(inside, 0).to(index_dtype(own.device)) * stride, stride * size
        axes.insert(0, list(map(_Tap, offsets.split(1, 1), inside.split(1, 1), factors.split(1, 1))))
    return _sampled(volume.movedim(-1, 1).flatten(2), axes, 0, True)


def _backward(grad: Tensor, needed: Sequence[object], volume: Tensor, places: Tensor, weights: Tensor) -> Gradients:
    return run_many(Tensor, "interpolate_backward", grad, volume, places, weights)


_INTERPOLATE = Derivative(
    "InterpolateBackward0", "volume places weights", jointly=("volume weights", _backward), composite=_gathered
)
