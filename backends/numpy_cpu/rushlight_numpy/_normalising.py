"""Layer and batch normalisation and cross-entropy, as functions on arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from rushlight_numpy._arrays import Array, Functions

_CHANNEL = (-3, -1)  # the axes that hold one channel's elements


def _standardised(x: Array, eps: Array, centred: bool) -> tuple[Array, Array]:
    d = x - x.mean(-1, keepdims=True) if centred else x
    r = 1 / np.sqrt((d * d).mean(-1, keepdims=True) + eps)
    return d * r, r


def _layer_norm(x: Array, weight: Array, bias: Array, eps: Array, *, centred: bool) -> Any:
    return _standardised(x, eps[..., None], centred)[0] * weight + bias


def _layer_norm_backward(grad: Array, x: Array, weight: Array, eps: Array, *, centred: bool) -> tuple[Array, ...]:
    z, r = _standardised(x, eps[..., None, None], centred)
    g = grad * weight[..., None, :]
    x_grad = (g - (g.mean(-1, keepdims=True) if centred else 0) - z * (g * z).mean(-1, keepdims=True)) * r
    return x_grad, (grad * z).sum(-2), grad.sum(-2)


def _spread(values: Array) -> Array:
    return values[..., None, :, None]


def _pooled(values: Array, group: int) -> Array:
    """For each channel, the mean of its group's values."""
    return np.repeat(values.reshape(*values.shape[:-1], -1, group).mean(-1), group, -1)


def _group_norm(x: Array, weight: Array, bias: Array, eps: Array, *, group: int = 1) -> tuple[Array, ...]:
    mean = _pooled(x.mean(_CHANNEL), group)
    variance = _pooled(np.square(x - _spread(mean)).mean(_CHANNEL), group)
    return (x - _spread(mean)) * _spread(weight / np.sqrt(variance + eps[..., None])) + _spread(bias), mean, variance


def _group_norm_backward(*operands: Array, group: int = 1) -> tuple[Array, ...]:
    grad, x, weight, mean, variance, eps = operands
    r = 1 / np.sqrt(variance + eps[..., None])
    z = (x - _spread(mean)) * _spread(r)
    weight_grad, bias_grad, count = (grad * z).sum(_CHANNEL), grad.sum(_CHANNEL), x.shape[-3] * x.shape[-1]
    a, b = (_spread(_pooled(each * weight, group)) for each in (bias_grad, weight_grad))
    x_grad = (grad * _spread(weight) - (a + z * b) / count) * _spread(r)
    return x_grad, weight_grad, bias_grad


def _cross_entropy(x: Array, target: Array, *, ignore: int, mean: bool) -> tuple[Array, Array]:
    n, counts = x.shape[-1], target != ignore
    if (outside := target[counts & ((target < 0) | (target >= n))]).size:
        raise IndexError(f"index {outside[0]} is out of bounds for a dimension with size {n}")
    d = x - x.max(-1, keepdims=True)
    logs = d - np.log(np.exp(d).sum(-1, keepdims=True))
    chosen = (np.arange(n) == target[..., None]) & counts[..., None]
    k = np.asarray(counts.sum(-1) if mean else 1)
    slope = np.where(counts[..., None], (np.exp(logs) - chosen) / k[..., None, None], 0)
    return np.where(chosen, -logs, 0).sum((-2, -1)) / k, slope


FUNCTIONS: Functions = {
    "layer_norm": _layer_norm,
    "layer_norm_backward": _layer_norm_backward,
    "batch_norm": _group_norm,
    "batch_norm_backward": _group_norm_backward,
    "group_norm": _group_norm,
    "group_norm_backward": _group_norm_backward,
    "cross_entropy": _cross_entropy,
}
