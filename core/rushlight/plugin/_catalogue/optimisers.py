"""An optimiser's update of one parameter and its state, in one pass."""

from rushlight._base.dtypes import FLOATS
from rushlight.plugin._kernel import Kernel

_IN_PLACE = (
    " Each output is usually the very input that it is named after, and new_param is the only one that may be any "
    "other. The inputs after grad are usually scalars."
)
_VALUE, _FACTOR, _SQUARE, _EPS = (-1e9, 1e9), (-1.0, 1.0), (0.0, 1e18), (1e-12, 1.0)
_SHARE = (1e-4, 1.0)

KERNELS = (
    Kernel(
        "sgd_step",
        "param: T, velocity: T, grad: T, weight_decay: T, momentum: T, gain: T, step: T "
        "-> new_param: T, new_velocity: T",
        FLOATS,
        "With d = grad + weight_decay * param if it `decays`, and otherwise d = grad: new_velocity = momentum * "
        "velocity + gain * d. new_param = param + step * new_velocity, or with `nesterov` param + step * (d + "
        "momentum * new_velocity)." + _IN_PLACE,
        attributes={"decays": bool, "nesterov": bool},
        ulps=8,
        bound="terms",
        expects={
            **dict.fromkeys(["param", "velocity", "grad"], _VALUE),
            **dict.fromkeys(["weight_decay", "momentum", "gain", "step"], _FACTOR),
        },
    ),
    Kernel(
        "adam_step",
        "param: T, mean: T, square: T, grad: T, beta1: T, gain1: T, beta2: T, gain2: T, eps: T, shrink: T, step: T "
        "-> new_param: T, new_mean: T, new_square: T",
        FLOATS,
        "new_mean = beta1 * mean + gain1 * grad. new_square = beta2 * square + gain2 * grad * grad. new_param = "
        "shrink * param + step * (new_mean / (sqrt(new_square) + eps))." + _IN_PLACE,
        ulps=8,
        bound="terms",
        expects={
            **dict.fromkeys(["param", "mean", "grad"], _VALUE),
            **dict.fromkeys(["beta1", "gain1", "beta2", "gain2", "shrink"], _SHARE),
            "square": _SQUARE,
            "eps": _EPS,
            "step": _FACTOR,
        },
    ),
    Kernel(
        "rmsprop_step",
        "param: T, square: T, grad: T, alpha: T, gain: T, eps: T, step: T -> new_param: T, new_square: T",
        FLOATS,
        "new_square = alpha * square + gain * grad * grad. new_param = param + step * (grad / (sqrt(new_square) + "
        "eps))." + _IN_PLACE,
        ulps=8,
        bound="terms",
        expects={
            "param": _VALUE,
            "square": _SQUARE,
            "grad": _VALUE,
            "alpha": _SHARE,
            "gain": _SHARE,
            "eps": _EPS,
            "step": _FACTOR,
        },
    ),
)
