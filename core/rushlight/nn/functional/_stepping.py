"""Where each step of a batch of sequences lies, and loops that launch kernels on one step after another."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rushlight._base.memo import memoize
from rushlight._dispatch.planning import plan_launch
from rushlight._dispatch.replay import Plan
from rushlight._dispatch.transfer import from_host
from rushlight._tensor import Tensor
from rushlight.plugin._call import Spec, intern_spec
from rushlight.plugin._catalogue import KERNELS

_Indices = NDArray[np.int64]

Stepped = tuple[Tensor, Sequence[int] | None]
"""A tensor, and the row at which each step's part of it starts; or None, if every step takes all of it."""


class Steps:
    """The layout of packed data: a row for each sequence that is still running, step after step, longest first.

    A history has a row for each sequence's initial state, and after those the rows of packed data.
    """

    def __init__(self, sizes: tuple[int, ...]) -> None:
        if not sizes or sizes[-1] < 0 or any(map(operator.lt, sizes, sizes[1:])):
            raise RuntimeError(f"batch_sizes must not be empty, negative or increasing, but got {list(sizes)}")
        self.sizes, self.batch, self.rows, self.ragged = sizes, sizes[0], sum(sizes), sizes[0] != sizes[-1]
        self.here = [0, *itertools.accumulate(sizes[:-1])]
        """Where each step starts in packed data."""
        self.after = [self.batch + start for start in self.here]
        """Where its state starts in a history."""
        self.before = [0, *self.after[:-1]]
        """Where the state that it starts from does."""
        self.top = [0] * len(sizes)
        """For a scratch tensor, whose first rows every step uses."""

    @cached_property
    def coordinates(self) -> tuple[_Indices, _Indices]:
        """The step and the sequence of each row."""
        steps = np.repeat(np.arange(len(self.sizes)), self.sizes)
        return steps, np.arange(self.rows) - np.take(self.here, steps)

    @cached_property
    def lengths(self) -> _Indices:
        """That of each sequence."""
        return np.bincount(self.coordinates[1], minlength=self.batch)

    def mirrored(self, data: Tensor) -> Tensor:
        """Packed data with each sequence reversed."""
        if not self.ragged:
            return data.unflatten(0, (len(self.sizes), self.batch)).flip(0).flatten(0, 1)
        steps, sequences = self.coordinates
        return data.index_select(0, indices(np.take(self.here, self.lengths[sequences] - 1 - steps) + sequences, data))

    def previous(self, history: Tensor) -> Tensor:
        """The state that each row of packed data starts from."""
        if not self.ragged:
            return history.narrow(0, 0, self.rows)
        steps, sequences = self.coordinates
        return history.index_select(0, indices(np.take(self.before, steps) + sequences, history))

    def final(self, history: Tensor) -> Tensor:
        """A copy of the state in which each sequence ends."""
        if not self.ragged:
            return history.narrow(0, self.rows, self.batch).clone()
        return history.index_select(0, indices(np.take(self.after, self.lengths - 1) + np.arange(self.batch), history))

    def loop(self, *stages: tuple[Any, ...], backwards: bool = False) -> None:
        """At each step, launch each stage: a kernel, and a `Stepped` for each of its outputs and inputs.

        Nothing is recorded, and the caller vouches for the rows. Every argument is worked out beforehand, so that a
        step costs its launches and next to nothing else.
        """
        order = slice(None, None, -1 if backwards else 1)
        for _ in zip(*[self._launches(kernel, operands, order) for kernel, *operands in stages], strict=True):
            pass

    def _launches(self, kernel: str, operands: Sequence[Stepped], order: slice) -> Iterator[None]:
        layouts = tuple([(each._spec, starts is not None) for each, starts in operands])
        writers = {size: _plan_step(kernel, size, layouts).write_at for size in set(self.sizes)}
        shifts = [[each._spec.strides[0] * row for row in (starts or self.top)[order]] for each, starts in operands]
        arrays = [itertools.repeat(each) for each, _ in operands]
        return map(operator.call, map(writers.__getitem__, self.sizes[order]), zip(*shifts, strict=True), *arrays)


steps_of = lru_cache(32)(Steps)


@memoize
def _plan_step(kernel: str, size: int, layouts: tuple[tuple[Spec, bool], ...]) -> Plan:
    specs = tuple(
        intern_spec(spec.device, spec.dtype, (size, *spec.shape[1:]), spec.strides) if stepped else spec
        for spec, stepped in layouts
    )
    count = len(KERNELS[kernel].outputs)
    return plan_launch(kernel, specs[:count], specs[count:])


def indices(values: _Indices, neighbour: Tensor) -> Tensor:
    """Indices from the host, on a tensor's device."""
    device = neighbour._spec.device
    return from_host(Tensor, values.astype(device._backend.index_dtype.numpy), device)
