"""Activation functions and their gradients, as functions on arrays."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rushlight_numpy import _elementwise
from rushlight_numpy._arrays import Array, Functions

_GAIN, _CUBIC = math.sqrt(2 / math.pi), 0.044715


def _normal_share(x: Array) -> Any:
    return _elementwise.FUNCTIONS["erfc"](-x / math.sqrt(2)) / 2


def _tanh_share(x: Array) -> Any:
    return _sigmoid(2 * _GAIN * (x + _CUBIC * x * x * x))


def _sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


def _gelu_tanh_backward(grad: Array, x: Array) -> Any:
    p, q = _tanh_share(x), _tanh_share(-x)
    return grad * (p + x * 2 * p * q * _GAIN * (1 + 3 * _CUBIC * x * x))


FUNCTIONS: Functions = {
    "relu_backward": lambda grad, y: np.where(y <= 0, 0, grad),
    "leak": lambda value, x, slope: np.where(x > 0, value, value * slope),
    "dropout": lambda x, keep, scale: x * np.where(keep, scale, 0),
    "gelu": lambda x: x * _normal_share(x),
    "gelu_backward": lambda grad, x: grad * (_normal_share(x) + x * np.exp(-x * x / 2) / math.sqrt(2 * math.pi)),
    "gelu_tanh": lambda x: x * _tanh_share(x),
    "gelu_tanh_backward": _gelu_tanh_backward,
    "silu": lambda x: x * _sigmoid(x),
    "silu_backward": lambda grad, x: grad * _sigmoid(x) * (1 + x * _sigmoid(-x)),
}
