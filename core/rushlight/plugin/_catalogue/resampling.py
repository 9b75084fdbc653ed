"""Weighted sums of elements that tables name: resizing, pooling to a size, and sampling at scattered points."""

import math
from typing import Any

import numpy as np

from rushlight._base.dtypes import float32, float64, int32
from rushlight.plugin._kernel import Expectation, Kernel

_WIDE = frozenset({float32, float64})
_ALONG = "x: T[n], places: index[m,t], weights: T[m,t] -> out: T[m]"
_PLACES: dict[str, Expectation] = {"places": lambda n: range(-1, n + 1)}

_POINTS = "x: T[d,h,w,c], places: T[r,t,p], weights: T[r,t,p]"
_ORDINARY = (-1e6, 1e6)
_COORDINATES = [*(step / 64 for step in range(-80, 81)), 1e20, math.nan, -math.inf]
_TAPS: dict[str, Expectation] = {
    "r": lambda: [2, 3],
    "t": lambda r: [2, 1, 4 if r == 2 else 3],
    "places": lambda d, h, w: [*range(min(d, h, w))] * 4 + [-1, d - 1, d, h - 1, h, w - 1, w, math.nan, math.inf],
    "x": _ORDINARY,
    "weights": (-2.0, 2.0),
}


def _reach(weights: Any) -> Any:
    """A bound on the total weight of each point, which allows for products that underflow."""
    return np.maximum(abs(weights).sum(-2), 1).prod(-2)


def _gradient_magnitudes(grad: Any, x: Any, places: Any, weights: Any) -> tuple[Any, Any]:
    totals, reach = abs(grad).sum(-2), _reach(weights)
    x_grad = (totals * reach).sum(-1)[..., None, None, None, None]
    weights_grad = (totals * reach * abs(x).max((-4, -3, -2, -1))[..., None])[..., None, None, :]
    return np.broadcast_to(x_grad, x.shape), np.broadcast_to(weights_grad, weights.shape)


def _grid_magnitudes(x: Any, grid: Any, aligned: bool) -> Any:
    """The rounding of a coordinate grows with the size of its axis."""
    return abs(x).max((-4, -3, -2))[..., None] * np.full(grid.shape[-2], 1 + sum(x.shape[-4:-1]) / 8)


KERNELS = (
    Kernel(
        "resample",
        _ALONG,
        _WIDE,
        "The sum of x[places] * weights over the t taps, as `matmul` sums. A tap whose place is outside 0 to n - 1 is "
        "skipped, whatever its weight.",
        ulps=1,
        bound="steps",
        expects=_PLACES,
        shared=("places", "weights"),
        identity=0,
    ),
    Kernel(
        "resample_bytes",
        _ALONG,
        frozenset({int32}),
        "`resample` in fixed point: (sum + 2 ** (bits - 1)) >> bits, clamped to the range 0 to 255. Nothing overflows.",
        attributes={"bits": int},
        expects=_PLACES | {"bits": lambda: [8, 1, 14], "x": (0, 255), "weights": (-100, 400)},
        shared=("places", "weights"),
    ),
    Kernel(
        "interpolate",
        f"{_POINTS} -> out: T[c,p]",
        _WIDE,
        "Each of p points has t taps on each of r axes: the width, the height and, if r is 3, the depth, which is "
        "otherwise read at 0. For every way to choose a tap on each axis, out sums x at their places times the product "
        "of their weights. A place is a whole number or is not finite, and x is 0 outside its bounds.",
        ulps=32,
        bound="terms",
        magnitudes=lambda x, places, weights: abs(x).max((-4, -3, -2))[..., None] * _reach(weights)[..., None, :],
        expects=_TAPS,
    ),
    Kernel(
        "interpolate_backward",
        f"grad: T[c,p], {_POINTS} -> x_grad: T[d,h,w,c], weights_grad: T[r,t,p]",
        _WIDE,
        "The gradients of `interpolate` for x and for the weights, summed in any order.",
        ulps=64,
        bound="terms",
        magnitudes=_gradient_magnitudes,
        expects=_TAPS | {"grad": _ORDINARY},
    ),
    Kernel(
        "interpolate_grid",
        "x: T[d,h,w,c], grid: T[p,r] -> out: T[c,p]",
        _WIDE,
        "Linear `interpolate`, without tables of taps. On an axis of some size, a point lies at u = (grid + 1) * "
        "(size - 1) / 2 if `aligned`, and otherwise at u = (grid + 1) * size / 2 - 1 / 2. Its taps are floor(u) and "
        "the next place, which has the weight u - floor(u).",
        ulps=32,
        bound="terms",
        magnitudes=_grid_magnitudes,
        attributes={"aligned": bool},
        expects={"r": lambda: [2, 3], "x": _ORDINARY, "grid": lambda: _COORDINATES},
    ),
)
