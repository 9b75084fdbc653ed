"""Weighted sums of elements that tables name, as functions on arrays."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from rushlight_numpy._arrays import Array, Functions


def _resample(x: Array, places: Array, weights: Array) -> Any:
    inside = (places >= 0) & (places < x.shape[-1])
    taps = np.take_along_axis(x[..., None, :], np.where(inside, places, 0), -1)
    return np.where(inside, taps * weights, 0).sum(-1)


def _resample_bytes(x: Array, places: Array, weights: Array, *, bits: int) -> Any:
    return ((_resample(x, places, weights) + (1 << bits - 1)) >> bits).clip(0, 255)


def _corners(x: Array, places: Array) -> Iterator[tuple[tuple[int, ...], tuple[Array, ...], Array]]:
    """For each choice of a tap on every axis: those, an index that gives x [p,c] there, and whether that is inside."""
    *batch, rank, taps, _ = places.shape
    leading = [each[..., None] for each in np.indices(batch, sparse=True)]
    for choice in itertools.product(range(taps), repeat=rank):
        at = [places[..., axis, tap, :] for axis, tap in enumerate(choice)]
        inside = np.all([(each >= 0) & (each < x.shape[-2 - axis]) for axis, each in enumerate(at)], 0)
        whole = [np.where(inside, each, 0).astype(np.intp) for each in [*at, np.zeros(())][2::-1]]
        yield choice, (*leading, *whole), inside[..., None]


def _weight(weights: Array, choice: tuple[int, ...], without: int | None = None) -> Any:
    return np.prod([weights[..., axis, tap, :] for axis, tap in enumerate(choice) if axis != without], 0)


def _interpolate(x: Array, places: Array, weights: Array) -> Any:
    corners = _corners(x, places)
    return sum(np.where(inside, x[at], 0).mT * _weight(weights, choice)[..., None, :] for choice, at, inside in corners)


def _interpolate_backward(grad: Array, x: Array, places: Array, weights: Array) -> tuple[Array, Array]:
    x_grad, weights_grad = np.zeros(x.shape), np.zeros(weights.shape)
    for choice, at, inside in _corners(x, places):
        np.add.at(x_grad, at, np.where(inside, grad.mT * _weight(weights, choice)[..., None], 0))
        products = np.where(inside, grad.mT * x[at], 0).sum(-1)
        for axis, tap in enumerate(choice):
            weights_grad[..., axis, tap, :] += products * _weight(weights, choice, axis)
    return x_grad, weights_grad


def _interpolate_grid(x: Array, grid: Array, *, aligned: bool) -> Any:
    sizes = np.array(x.shape[-2::-1][: grid.shape[-1]])
    points = ((grid + 1) * (sizes - aligned) / 2 - (not aligned) / 2).mT
    below = np.floor(points)
    return _interpolate(x, np.stack([below, below + 1], -2), np.stack([1 - (points - below), points - below], -2))


FUNCTIONS: Functions = {
    "resample": _resample,
    "resample_bytes": _resample_bytes,
    "interpolate": _interpolate,
    "interpolate_grid": _interpolate_grid,
    "interpolate_backward": _interpolate_backward,
}
