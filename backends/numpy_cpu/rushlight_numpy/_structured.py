"""The kernels that work along trailing dimensions, as functions on arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from rushlight_numpy._arrays import Array, Functions


def _sum(x: Array) -> Any:
    # NumPy sums pairwise only along contiguous memory.
    return np.ascontiguousarray(x).sum(-1, dtype=x.dtype)


def _cumsum(x: Array) -> Array:
    sums = np.cumsum(x, -1, dtype=x.dtype)
    if x.dtype.kind in "iu":
        return sums
    # Adding back each step's rounding error (Knuth's two-sum) keeps the error from growing with n.
    before, added, after = sums[..., :-1], x[..., 1:], sums[..., 1:]
    errors = (before - (after - (after - before))) + (added - (after - before))
    after += np.cumsum(np.where(np.isfinite(errors), errors, 0), -1)
    return sums


def _softmax(x: Array) -> Any:
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / _sum(weights)[..., None]


def _log_softmax(x: Array) -> Any:
    shifted = x - x.max(-1, keepdims=True)
    return shifted - np.log(_sum(np.exp(shifted)))[..., None]


def _positions(array: Array, index: Array, wrap: bool) -> tuple[Array, ...]:
    """The fancy index that picks `index` along the last dimension, for each position in the batch."""
    size = array.shape[-1]
    outside = (index < (-size if wrap else 0)) | (index >= size)
    if outside.any():
        raise IndexError(f"index {index[outside][0]} is out of bounds for a dimension with size {size}")
    return (*np.indices(array.shape[:-1], sparse=True), index)


def _take(source: Array, index: Array, *, wrap: bool) -> Any:
    return source[_positions(source, index, wrap)]


def _put(target: Array, index: Array, value: Array, *, wrap: bool, accumulate: bool) -> None:
    positions = _positions(target, index, wrap)
    if accumulate:
        np.add.at(target, positions, value)
    else:
        target[positions] = value


def _put_extreme(target: Array, index: Array, value: Array, *, wrap: bool, largest: bool) -> None:
    (np.maximum if largest else np.minimum).at(target, _positions(target, index, wrap), value)


def _decompress(values: Array, mask: Array) -> Array:
    result = np.zeros(mask.shape, values.dtype)
    result[mask] = values.reshape(-1)
    return result


def _topk(x: Array, *, k: int, largest: bool) -> Any:
    if not largest:
        return np.argsort(x, stable=True)[..., :k]
    return x.shape[-1] - 1 - np.argsort(x[..., ::-1], stable=True)[..., ::-1][..., :k]


def _searchsorted(sequence: Array, value: Array, *, right: bool) -> Array:
    value = np.broadcast_to(value, sequence.shape[:-1])
    result = np.empty(value.shape, np.int64)
    # One search for each distinct sequence: the batch dimensions of stride 0 share theirs.
    steps = sequence.strides[:-1]
    for row in np.ndindex(*(size if step else 1 for size, step in zip(value.shape, steps, strict=True))):
        sharing = tuple(at if step else slice(None) for at, step in zip(row, steps, strict=True))
        result[sharing] = np.searchsorted(
            _comparable(sequence[row]), _comparable(value[sharing]), "right" if right else "left"
        )
    return result


def _comparable(x: Array) -> Array:
    """The half types as float32: NumPy does not order the NaN of bfloat16."""
    return x.astype(np.float32) if x.dtype.name in ("float16", "bfloat16") else x


FUNCTIONS: Functions = {
    "sum": _sum,
    "max": lambda x: x.max(-1),
    "min": lambda x: x.min(-1),
    "prod": lambda x: x.prod(-1, dtype=x.dtype),
    "argmax": lambda x: x.argmax(-1),
    "argmin": lambda x: x.argmin(-1),
    "cumsum": _cumsum,
    "cumprod": lambda x: x.cumprod(-1, dtype=x.dtype),
    "softmax": _softmax,
    "log_softmax": _log_softmax,
    "matmul": np.matmul,
    "take": _take,
    "put": _put,
    "put_extreme": _put_extreme,
    "triangle": lambda x, *, diagonal, upper: (np.triu if upper else np.tril)(x, diagonal),
    "flip": lambda x: x[..., ::-1],
    "iota": lambda *, n: np.arange(n),
    "nonzero": lambda mask, *, k: np.nonzero(mask)[-1].reshape(*mask.shape[:-1], k),
    "compress": lambda x, mask, *, k: x[mask].reshape(*mask.shape[:-1], k),
    "decompress": _decompress,
    "argsort": lambda x: np.argsort(x, stable=True),
    "topk": _topk,
    "searchsorted": _searchsorted,
}
