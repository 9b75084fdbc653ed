"""The optimisers' steps, as functions on arrays."""

from __future__ import annotations

import numpy as np

from rushlight_numpy._arrays import Array, Functions


def _sgd_step(*operands: Array, decays: bool, nesterov: bool) -> tuple[Array, ...]:
    param, velocity, grad, weight_decay, momentum, gain, step = operands
    d = grad + weight_decay * param if decays else grad
    velocity = momentum * velocity + gain * d
    return param + step * (d + momentum * velocity if nesterov else velocity), velocity


def _adam_step(*operands: Array) -> tuple[Array, ...]:
    param, mean, square, grad, beta1, gain1, beta2, gain2, eps, shrink, step = operands
    mean = beta1 * mean + gain1 * grad
    square = beta2 * square + gain2 * grad * grad
    return shrink * param + step * (mean / (np.sqrt(square) + eps)), mean, square


def _rmsprop_step(*operands: Array) -> tuple[Array, ...]:
    param, square, grad, alpha, gain, eps, step = operands
    square = alpha * square + gain * grad * grad
    return param + step * (grad / (np.sqrt(square) + eps)), square


FUNCTIONS: Functions = {"sgd_step": _sgd_step, "adam_step": _adam_step, "rmsprop_step": _rmsprop_step}
