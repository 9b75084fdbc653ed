"""Activation functions and their gradients, in one pass each."""

from rushlight._base.dtypes import FLOATS
from rushlight.plugin._kernel import Kernel

_ORDINARY = (-1e9, 1e9)


def _with_backward(name: str, formula: str) -> tuple[Kernel, Kernel]:
    return (
        Kernel(name, "x: T -> out: T", FLOATS, f"{formula} So it is NaN at -inf.", ulps=8, bound="unit"),
        Kernel(
            f"{name}_backward",
            "grad: T, x: T -> out: T",
            FLOATS,
            f"grad times the derivative of `{name}` at x, and NaN if x is. Unspecified where |x| or |grad| exceeds "
            "1e9, except that it is not finite if grad is not.",
            ulps=16,
            bound="terms",
            magnitudes=lambda grad, x: abs(grad),
            expects={"grad": _ORDINARY, "x": _ORDINARY},
        ),
    )


KERNELS = (
    Kernel("relu_backward", "grad: T, y: T -> out: T", FLOATS, "+0 where y <= 0, and otherwise grad."),
    Kernel(
        "leak",
        "value: T, x: T, slope: T -> out: T",
        FLOATS,
        "value where x > 0, and otherwise value * slope: a leaky ReLU if value is x, and else its gradient. slope is "
        "usually a scalar.",
    ),
    Kernel(
        "dropout",
        "x: T, keep: bool, scale: T -> out: T",
        FLOATS,
        "x * scale where keep is true, and otherwise x * 0, which is NaN unless x is finite. scale is usually a "
        "scalar.",
    ),
    *_with_backward("gelu", "x * p, where p = (1 + erf(x / sqrt(2))) / 2."),
    *_with_backward("silu", "x * sigmoid(x)."),
)
