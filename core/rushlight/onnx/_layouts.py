"""Strided windows on a flat buffer, and how one of them is a slice of another."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rushlight.onnx._sizes import Size, Sizes, largest, product


class Layout(NamedTuple):
    """A shape, and where its elements lie."""

    shape: Sizes
    strides: Sizes
    offset: Size = 0

    @property
    def moving(self) -> list[int]:
        """The axes along which the elements differ."""
        return [axis for axis, size in enumerate(self.shape) if size != 1 and self.strides[axis] != 0]

    @property
    def memory_order(self) -> list[int]:
        """The moving axes, outermost first."""
        return sorted(self.moving, key=lambda axis: -largest(self.strides[axis]))

    @property
    def is_disjoint(self) -> bool:
        """Whether the moving axes plainly reach no element twice."""
        reach: Size = 0
        for axis in reversed(self.memory_order):
            if not self.strides[axis] > reach:
                return False
            reach += (self.shape[axis] - 1) * self.strides[axis]
        return True

    def chosen(self, axes: Iterable[int]) -> Layout:
        """Some of the axes in a new order, at the start of the others."""
        axes = list(axes)
        return Layout(tuple(self.shape[at] for at in axes), tuple(self.strides[at] for at in axes), self.offset)

    def compact(self, core: int = 0) -> Layout:
        """With size 1 in place of each repetition, except in the last `core` axes."""
        kept = {*self.moving, *range(len(self.shape) - core, len(self.shape))}
        return self._replace(shape=tuple(size if axis in kept else 1 for axis, size in enumerate(self.shape)))

    def joined(self, axis: int) -> Layout | None:
        """With an axis and the next as one, if they are evenly spaced."""
        (outer, inner), (far, near) = self.shape[axis : axis + 2], self.strides[axis : axis + 2]
        if outer != 1 and inner != 1 and far != inner * near:
            return None
        shape = (*self.shape[:axis], outer * inner, *self.shape[axis + 2 :])
        return Layout(
            shape, (*self.strides[:axis], far if inner == 1 else near, *self.strides[axis + 2 :]), self.offset
        )

    def coalesced(self) -> Layout:
        """The moving axes in the order of memory, as few as they can be."""
        layout = self.chosen(self.memory_order)
        for axis in reversed(range(len(layout.shape) - 1)):
            layout = layout.joined(axis) or layout
        return layout


def row_major(shape: Sequence[Size]) -> Layout:
    """The contiguous layout of a shape."""
    return Layout(tuple(shape), tuple(product(shape[axis + 1 :]) for axis in range(len(shape))))


class Cut(NamedTuple):
    """What a slice takes of one axis."""

    start: Size
    length: Size
    step: Size


class Box(NamedTuple):
    """A window as a slice of a frame: a dense layout of the whole buffer."""

    frame: Layout
    window: Layout
    cuts: list[Cut]
    """One for each axis of the frame."""
    axes: list[int]
    """For each moving axis of the window, that of the frame along which it runs."""


def box_in(frame: Layout, window: Layout) -> Box | None:
    """None unless each moving axis of the window stays within an axis of its own."""
    order, rest = frame.memory_order, window.offset
    cuts, axes = [Cut(0, 1, 1)] * len(frame.shape), list[int]()
    for axis in order:
        cuts[axis], rest = Cut(rest // frame.strides[axis], 1, 1), rest % frame.strides[axis]
    for each in window.moving:
        size, stride = window.shape[each], window.strides[each]
        home = next((axis for axis in order if frame.strides[axis] <= stride), None)
        if home is None or home in axes or stride % frame.strides[home] != 0:
            return None
        cuts[home] = cut = Cut(cuts[home].start, size, stride // frame.strides[home])
        if not (isinstance(cut.step, int) and cut.start + (size - 1) * cut.step < frame.shape[home]):
            return None
        axes.append(home)
    return Box(frame, window, cuts, axes)


def frame_for(window: Layout, count: Size) -> Layout | None:
    """The frame of a buffer that has the strides of a coalesced window, if each divides the one before."""
    bounds = [count, *window.strides, *[1] * (window.strides[-1:] != (1,))]
    pairs = list(itertools.pairwise(bounds))
    if not all(inner > 0 and outer % inner == 0 for outer, inner in pairs):
        return None
    return row_major([outer // inner for outer, inner in pairs])
