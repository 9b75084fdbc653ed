"""Turns reads and writes of strided windows into values that never change."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from rushlight._base.dtypes import DType
from rushlight.onnx._graph import Graph, Value
from rushlight.onnx._layouts import Box, Cut, Layout, box_in, frame_for, row_major
from rushlight.onnx._sizes import Size, product
from rushlight.onnx._views import addresses, concatenate, expand, full, inverse, reordered, reshape, sliced

Contents = tuple[Value, Layout]
"""All elements of a buffer, in the shape and the layout that they were last written in."""


class Memory:
    """What a buffer holds at the current step. Its `initial` contents are made only if they are read."""

    def __init__(self, graph: Graph, dtype: DType, count: Size, initial: Callable[[], Contents]) -> None:
        self.graph, self.dtype, self.count = graph, dtype, count
        self._initial = initial
        self._written: Contents | None = None
        self._patch: Contents | None = None
        """The latest write to a part. It is merged with the rest only when something else is read."""

    @property
    def _contents(self) -> Contents:
        self._written = self._written or self._initial()
        if patch := self._patch:
            self._patch = None
            self._merge(*patch)
        return self._written

    def read(self, window: Layout) -> Value:
        """The elements of a window, in its shape."""
        if 0 in window.shape:
            return full(self.graph, window.shape, 0, self.dtype)
        compact = window.compact()
        return expand(reshape(self._distinct(compact), compact.shape), window.shape)

    def write(self, window: Layout, value: Value) -> None:
        """Replace the elements of a window that repeats none with a value that broadcasts to it."""
        if 0 in window.shape:
            return
        value = expand(value.to(self.dtype), window.shape)
        if product(window.shape) == self.count and window.offset == 0:
            self._written, self._patch = (value, window), None
        else:
            self._written = self._contents if self._patch else self._written
            self._patch = value, window

    def _merge(self, value: Value, window: Layout) -> None:
        value, runs = reordered(value, window.memory_order), window.coalesced()
        for box in self._boxes(window.chosen(window.memory_order), runs):
            if all(cut.step == 1 for cut in box.cuts):
                order = box.frame.memory_order
                cuts, frame = [box.cuts[axis] for axis in order], box.frame.chosen(order)
                self._written = _patched(self._whole(frame), cuts, reshape(value, [cut.length for cut in cuts])), frame
                return
        places = reshape(expand(addresses(self.graph, runs), runs.shape), (product(runs.shape),))
        self.write_flat(self.flat().apply("ScatterElements", places, reshape(value, places.shape)))

    def flat(self) -> Value:
        """The whole buffer, as a vector."""
        return self._whole(row_major((self.count,)))

    def write_flat(self, value: Value) -> None:
        """Replace the whole buffer."""
        self.write(row_major((self.count,)), value)

    def _whole(self, frame: Layout) -> Value:
        """The contents in their own frame, or in any that is row-major."""
        value, own = self._contents
        return value if frame == own else reshape(reordered(value, own.memory_order), frame.shape)

    def _boxes(self, window: Layout, runs: Layout) -> Iterator[Box]:
        """The ways to see a window as a slice, from the one that takes the fewest nodes on."""
        own = self._contents[1]
        for frame, seen in (own, window), (own, runs), (frame_for(runs, self.count), runs):
            if frame and (box := box_in(frame, seen)):
                yield box

    def _distinct(self, window: Layout) -> Value:
        """The elements of a window in row-major order, in any shape."""
        if self._patch and self._patch[1].coalesced() == window.coalesced():
            return _unpacked(reordered(self._patch[0], self._patch[1].memory_order), window)
        for box in self._boxes(window, window.coalesced()):
            value = reordered(sliced(self._whole(box.frame), dict(enumerate(box.cuts))), box.axes)
            return value if box.window is window else _unpacked(value, window)
        places = addresses(self.graph, window)
        return self.flat().apply("Gather", places, shape=places.shape)


def _unpacked(value: Value, window: Layout) -> Value:
    """The moving axes of a window, from its elements in the order of memory."""
    order = window.memory_order
    return reordered(reshape(value, window.chosen(order).shape), inverse(order))


def _patched(old: Value, cuts: list[Cut], new: Value, axis: int = 0) -> Value:
    """A value with a box replaced. The axes before `axis` have been cut already."""
    if axis == len(cuts):
        return new
    start, length, _ = cuts[axis]
    parts = [_patched(sliced(old, {axis: cuts[axis]}), cuts, new, axis + 1)]
    if start != 0:
        parts.insert(0, sliced(old, {axis: Cut(0, start, 1)}))
    if (rest := old.shape[axis] - start - length) != 0:
        parts.append(sliced(old, {axis: Cut(start + length, rest, 1)}))
    return concatenate(parts, axis)
