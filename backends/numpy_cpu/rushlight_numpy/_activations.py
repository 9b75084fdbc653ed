"""Activation functions and their gradients, as functions on arrays."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rushlight_numpy import _elementwise
from rushlight_numpy._arrays import Array, Functions


def _normal_share(x: Array) -> Any:
    return _elementwise.FUNCTIONS["erfc"](-x / math.sqrt(2)) / 2


def _sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


FUNCTIONS: Functions = {
    "relu_backward": lambda grad, y: np.where(y <= 0, 0, grad),
    "leak": lambda value, x, slope: np.where(x > 0, value, value * slope),
    "dropout": lambda x, keep, scale: x * np.where(keep, scale, 0),
    "gelu": lambda x: x * _normal_share(x),
    "gelu_backward": lambda grad, x: grad * (_normal_share(x) + x * np.exp(-x * x / 2) / math.sqrt(2 * math.pi)),
    "silu": lambda x: x * _sigmoid(x),
    "silu_backward": lambda grad, x: grad * _sigmoid(x) * (1 + x * _sigmoid(-x)),
}
