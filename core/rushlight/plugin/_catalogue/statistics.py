"""Reductions and scans that save passes over memory, or that no composition does in linear time."""

import math
from typing import Any

import numpy as np

from rushlight._base.dtypes import COMPLEXES, FLOATS, REALS
from rushlight.plugin._kernel import Kernel

_REDUCTION = "x: T[n] -> out: T"
_SCAN = "x: T[n] -> out: T[n]"
_BACKWARD = "grad: T[n], y: T[n] -> out: T[n]"


def _scaled(total: Any, weights: Any) -> Any:
    """The size of weighted sums, which in float32 overflow before they are weighted, and whose weights underflow."""
    return np.where(total < 2.0**127, total, math.inf) * np.maximum(weights, 2.0**-126)


KERNELS = (
    Kernel(
        "variance",
        _REDUCTION,
        FLOATS,
        "The mean of the squared deviations from the mean, accurate however large that mean is: exactly 0 if all "
        "elements are equal, and NaN if any is not finite. Unspecified if the sum of those squares overflows.",
        ulps=64,
        expects={"x": (-1e15, 1e15)},
    ),
    Kernel("sum_squares", _REDUCTION, FLOATS, "sum(x * x), as `sum` defines it.", ulps=32, bound="terms", identity=0),
    Kernel(
        "logsumexp",
        _REDUCTION,
        FLOATS | COMPLEXES,
        "log(sum(exp(x - m))) + m, where m is the largest real part, or 0 if that is infinite.",
        ulps=32,
        bound="unit",
    ),
    Kernel(
        "softmax_backward",
        _BACKWARD,
        FLOATS,
        "(grad - sum(grad * y)) * y, where y, a result of `softmax`, is from 0 to 1 or NaN.",
        ulps=32,
        bound="terms",
        magnitudes=lambda grad, y: _scaled(abs(grad) + abs(grad * y).sum(-1, keepdims=True), y),
        expects={"y": (0, 1)},
    ),
    Kernel(
        "log_softmax_backward",
        _BACKWARD,
        FLOATS,
        "grad - exp(y) * sum(grad), where y, a result of `log_softmax`, is not above 0.",
        ulps=32,
        bound="terms",
        magnitudes=lambda grad, y: abs(grad) + _scaled(abs(grad).sum(-1, keepdims=True), np.exp(y)),
        expects={"y": (-math.inf, 0)},
    ),
    Kernel(
        "argselect",
        "x: T[n] -> out: index",
        REALS,
        "argsort(x)[rank], where rank is from 0 to n - 1. Selection finds it without sorting.",
        attributes={"rank": int},
        expects={"rank": lambda n: range(n)},
    ),
    Kernel("cummax", _SCAN, REALS, "The largest element of each prefix, as `max` defines it.", either_zero=True),
    Kernel("cummin", _SCAN, REALS, "The smallest element of each prefix, as `min` defines it.", either_zero=True),
    Kernel(
        "running_extreme",
        "x: T[n] -> values: T[n], positions: index[n]",
        REALS,
        "For each prefix, the position of its last NaN, or else of its last smallest or, with `largest`, largest "
        "element; and that element.",
        attributes={"largest": bool},
    ),
    Kernel(
        "discounted_sums",
        "x: T[n], factors: T[n] -> out: T[n]",
        FLOATS | COMPLEXES,
        "out[i] = x[i] + factors[i] * out[i + 1], and the last is that of x. The products and sums may be regrouped.",
        ulps=32,
        bound="fused",
        expects={"factors": (-0.7, 0.7)},
    ),
    Kernel(
        "distances",
        "x: T[k], others: T[m,k] -> out: T[m]",
        FLOATS,
        "A norm of the difference between x and each of the others: the sum of its magnitudes if `order` is 1, the "
        "root of its `sum_squares` if that is 2, and the `max` of its magnitudes if it is 0.",
        ulps=64,
        bound="terms",
        magnitudes=lambda x, others, order: abs(x[..., None, :] - others).sum(-1) + 1e-14,  # squares underflow
        attributes={"order": int},
        expects={"order": lambda: [2, 1, 0], "x": (-1e15, 1e15), "others": (-1e15, 1e15)},
        shared=("others",),
    ),
    Kernel(
        "distances_backward",
        "x: T[k], weights: T[m], others: T[m,k] -> out: T[k]",
        FLOATS,
        "The sum over the others of weights * (x - others) if `order` is 2, and of weights * sign(x - others) if it is "
        "1, in an order whose error does not grow in proportion to m.",
        ulps=64,
        bound="terms",
        magnitudes=lambda x, weights, others, order: (
            abs(weights)[..., None] * (abs(x[..., None, :] - others) + 1)
        ).sum(-2),
        attributes={"order": int},
        expects={"order": lambda: [2, 1], "x": (-1e15, 1e15), "weights": (-1e15, 1e15), "others": (-1e15, 1e15)},
        shared=("others",),
    ),
    Kernel(
        "logcumsumexp",
        _SCAN,
        FLOATS | COMPLEXES,
        "log(sum(exp(x))) of each prefix, without overflow or underflow on the way. An imaginary part may be off by "
        "a multiple of 2 pi.",
        ulps=32,
        bound="unit",
    ),
)
