"""How each element along a resized axis is made of the old ones: tables of places and weights, made on the host.

Coordinates are worked out in the precision of the data, because their rounding decides which element is nearest.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from rushlight._base.dtypes import DType
from rushlight._tensor import Tensor
from rushlight.nn.functional._mixing import Mixture, Taps

_Table = NDArray[Any]
_Values = TypeVar("_Values", _Table, Tensor)

# The parameter of Keys' cubic: OpenCV's for interpolation, and Pillow's where there is antialiasing.
_SHARP, _SMOOTH = -0.75, -0.5


class Resize(NamedTuple):
    """The change of one axis."""

    size: int
    length: int
    """The new size."""
    factor: float | None
    """The scale factor that was asked for, where that, and not the ratio of the sizes, maps the coordinates."""
    align_corners: bool

    def step(self, real: Any) -> Any:
        """The distance between new elements, in old ones."""
        if self.align_corners:
            return real(self.size - 1) / real(self.length - 1) if self.length > 1 else real(0)
        return real(1 / self.factor) if self.factor else real(self.size) / real(self.length)

    def coordinates(self, real: Any) -> _Table:
        """Where the centre of each new element lies among those of the old ones."""
        half = 0 if self.align_corners else 0.5
        return np.asarray((np.arange(self.length) + half) * self.step(real) - half, real)


def _inner_cubic(distance: _Values, a: float) -> _Values:
    return ((a + 2) * distance - (a + 3)) * distance * distance + 1


def _outer_cubic(distance: _Values, a: float) -> _Values:
    return ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a


def cubic_weights(fraction: _Values) -> list[_Values]:
    """Those of the four elements around a point that is a fraction of the way from the second to the third."""
    return [
        _outer_cubic(fraction + 1, _SHARP),
        _inner_cubic(fraction, _SHARP),
        _inner_cubic(1 - fraction, _SHARP),
        _outer_cubic(2 - fraction, _SHARP),
    ]


# For antialiasing: each filter's radius, and its value at a distance within that.
_FILTERS: dict[str, tuple[int, Callable[[_Table], _Table]]] = {
    "bilinear": (1, lambda x: 1 - x),
    "bicubic": (2, lambda x: np.where(x < 1, _inner_cubic(x, _SMOOTH), _outer_cubic(x, _SMOOTH))),
    "lanczos": (3, lambda x: np.sinc(x) * np.sinc(x / 3)),
}


def _nearest(resize: Resize, centred: bool, dtype: DType | None, weight_type: Any) -> Taps:
    real = np.float32 if dtype is None else dtype.numpy.type
    if centred and dtype is not None:
        places = resize.coordinates(real).astype(np.float64) + 0.5
    else:
        places = (np.arange(resize.length) + (0.5 if centred else 0)) * resize.step(real)
    return np.minimum(np.floor([places.astype(np.float32)]), resize.size - 1), np.ones((1, resize.length), weight_type)


def nearest_along(dim: int, resize: Resize, centred: bool, dtype: DType | None) -> Mixture:
    """The old element under the start of each new one, or under its centre.

    With a dtype, a centre is rounded to it as a coordinate. Without one, it is a single product in float32.
    """
    return Mixture(dim, resize.size, resize.length, _nearest, (resize, centred, dtype))


def _interpolating(resize: Resize, mode: str, real: Any) -> Taps:
    cubic = mode == "bicubic"
    points = resize.coordinates(real) if cubic else resize.coordinates(real).clip(0)
    below = np.minimum(np.floor(points), resize.size - 1)
    fraction = (points - below).clip(0, 1)
    offsets, weights = (range(-1, 3), cubic_weights(fraction)) if cubic else (range(2), [1 - fraction, fraction])
    return np.add.outer(offsets, below).clip(0, resize.size - 1), np.stack(weights)


def _antialiased(resize: Resize, mode: str, real: Any) -> Taps:
    """The filter is widened by as much as the axis shrinks, cut off at the ends, and scaled to a sum of 1."""
    (radius, shape), step = _FILTERS[mode], resize.step(real)
    centres, width = (np.arange(resize.length, dtype=real) + 0.5) * step, max(step, 1)
    starts = np.floor(centres - radius * width + 0.5).clip(0, resize.size - 1)
    stops = np.floor(centres + radius * width + 0.5).clip(starts + 1, resize.size)
    places = np.add.outer(np.arange(int((stops - starts).max())), starts)
    distances = abs(places + 0.5 - centres) / width
    weights = np.where((places < stops) & (distances < radius), shape(distances), 0)
    total = weights.sum(0)
    return np.where(places < stops, places, -1), weights / np.where(total, total, 1)


def filter_along(dim: int, resize: Resize, mode: str, antialias: bool) -> Mixture:
    """The weighted sums that resize a dimension."""
    return Mixture(dim, resize.size, resize.length, _antialiased if antialias else _interpolating, (resize, mode))
