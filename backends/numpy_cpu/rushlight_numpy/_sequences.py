"""Attention, the recurrent cells and alignment, as functions on arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from rushlight_numpy._arrays import Array, Functions


def _weights(query: Array, key: Array, bias: Array, scale: Array, causal: bool, biased: bool) -> Any:
    scores = scale[..., None, None] * (query @ key.mT)
    if biased:
        scores += bias
    if causal:
        scores = np.where(np.tri(scores.shape[-2], scores.shape[-1]), scores, -np.inf)
    peak = scores.max(-1, keepdims=True)
    powers = np.exp(scores - peak)
    return np.where(peak == -np.inf, 0, powers / powers.sum(-1, keepdims=True))


def _attention(*operands: Array, causal: bool, biased: bool, drops: bool) -> Any:
    query, key, value, bias, keep, scale, gain = operands
    weights = _weights(query, key, bias, scale, causal, biased)
    return (weights * keep * gain[..., None, None] if drops else weights) @ value


def _attention_backward(*operands: Array, causal: bool, biased: bool, drops: bool) -> tuple[Any, ...]:
    grad, query, key, value, bias, keep, scale, gain = operands
    weights = _weights(query, key, bias, scale, causal, biased)
    factor = keep * gain[..., None, None] if drops else 1
    outer = grad @ value.mT * factor
    inner = (outer - (outer * weights).sum(-1, keepdims=True)) * weights * scale[..., None, None]
    return inner @ key, _over_queries(inner, query), _over_queries(weights * factor, grad)


def _over_queries(a: Array, b: Array) -> Any:
    """`a.mT @ b`, summed by halves: NumPy may add the terms of a narrow product one by one."""
    if (half := a.shape[-2] // 2) < 128:
        return a.mT @ b
    return _over_queries(a[..., :half, :], b[..., :half, :]) + _over_queries(a[..., half:, :], b[..., half:, :])


def _sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


def _lstm_gates(gates: Array) -> tuple[Any, ...]:
    i, f, u, o = np.moveaxis(gates, -2, 0)
    return _sigmoid(i), _sigmoid(f), np.tanh(u), _sigmoid(o)


def _lstm_cell(gates: Array, c: Array) -> tuple[Any, ...]:
    i, f, u, o = _lstm_gates(gates)
    new_c = f * c + i * u
    return o * np.tanh(new_c), new_c


def _lstm_cell_backward(*operands: Array) -> tuple[Any, ...]:
    grad_out, grad_new_h, grad_new_c, gates, c = operands
    i, f, u, o = _lstm_gates(gates)
    squashed, dh = np.tanh(f * c + i * u), grad_out + grad_new_h
    dc = grad_new_c + dh * o * (1 - squashed**2)
    rows = dc * u * i * (1 - i), dc * c * f * (1 - f), dc * i * (1 - u**2), dh * squashed * o * (1 - o)
    return np.stack(rows, -2), dc * f


def _gru_gates(input: Array, hidden: Array) -> tuple[Any, ...]:
    r, z = (_sigmoid(input[..., row, :] + hidden[..., row, :]) for row in (0, 1))
    return r, z, np.tanh(input[..., 2, :] + r * hidden[..., 2, :])


def _gru_cell(input: Array, hidden: Array, h: Array) -> Any:
    _, z, u = _gru_gates(input, hidden)
    return u + z * (h - u)


def _gru_cell_backward(grad_out: Array, grad_new_h: Array, input: Array, hidden: Array, h: Array) -> tuple[Any, ...]:
    r, z, u = _gru_gates(input, hidden)
    dh = grad_out + grad_new_h
    du = dh * (1 - z) * (1 - u**2)
    dr, dz = du * hidden[..., 2, :] * r * (1 - r), dh * (h - u) * z * (1 - z)
    return np.stack([dr, dz, du], -2), np.stack([dr, dz, du * r], -2), dh * z


def _ctc_paths(skips: Array, emitted: Array) -> Array:
    sums, before = np.empty(emitted.shape), np.full((*skips.shape[:-1], 2 + skips.shape[-1]), -np.inf)
    before[..., 2] = 0
    for time in range(emitted.shape[-2]):
        arriving = np.logaddexp(np.logaddexp(before[..., 2:], before[..., 1:-1]), before[..., :-2] + skips)
        before[..., 2:] = sums[..., time, :] = arriving + emitted[..., time, :]
    return sums


FUNCTIONS: Functions = {
    "ctc_paths": _ctc_paths,
    "attention": _attention,
    "attention_backward": _attention_backward,
    "lstm_cell": _lstm_cell,
    "lstm_cell_backward": _lstm_cell_backward,
    "gru_cell": _gru_cell,
    "gru_cell_backward": _gru_cell_backward,
}
