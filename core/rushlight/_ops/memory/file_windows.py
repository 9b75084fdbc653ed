"""Bytes of a file that is mapped privately, as the readers of `.safetensors` files map them.

A tensor that is misaligned in such a file has to be copied. Its pages are then dropped, or a model would be in memory
twice. That is safe only while nothing can have written to them.
"""

from __future__ import annotations

import bisect
import mmap
import os
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rushlight._dispatch.array import Storage
from rushlight._dispatch.deferring import flush
from rushlight._ops.memory.exchange import taken_over


class _Exposure(NamedTuple):
    start: int
    stop: int
    storage: Callable[[], Storage | None]


class _Mapping(mmap.mmap):
    exposures: list[_Exposure]
    """In order, and apart: those that overlap are joined."""

    def overlapping(self, span: range) -> slice:
        first = bisect.bisect_right(self.exposures, span.start, key=lambda each: each.stop)
        found = slice(first, bisect.bisect_left(self.exposures, span.stop, key=lambda each: each.start))
        if self.exposures[found]:
            flush("another use of a file's memory")
        return found


class FileWindow(NamedTuple):
    """A range of a mapping."""

    mapping: _Mapping
    span: range

    def _bytes(self) -> np.ndarray[Any, Any]:
        return np.frombuffer(self.mapping, np.uint8, len(self.span), self.span.start)

    def exposed(self) -> Storage:
        """The memory itself, which may be written to from now on. It is shared only if it overlaps another window."""
        storage, found = taken_over(self._bytes())._storage, self.mapping.overlapping(self.span)
        start, stop = self.span.start, self.span.stop
        for each in self.mapping.exposures[found]:
            start, stop, storage.shared = min(start, each.start), max(stop, each.stop), True
            if other := each.storage():
                other.shared = True
        self.mapping.exposures[found] = [_Exposure(start, stop, weakref.ref(storage))]
        return storage

    def copied(self) -> Storage:
        """The same bytes in new memory."""
        self.mapping.overlapping(self.span)
        copy = self._bytes().copy()
        if not self.mapping.exposures and hasattr(mmap, "MADV_DONTNEED"):
            start = self.span.start - self.span.start % mmap.PAGESIZE
            self.mapping.madvise(mmap.MADV_DONTNEED, start, self.span.stop - start)
        return taken_over(copy)._storage


def private_window(filename: str | os.PathLike[str], size: int) -> FileWindow:
    """The first bytes of a file, which writes to them do not reach."""
    with open(filename, "rb") as file:
        mapping = _Mapping(file.fileno(), size, access=mmap.ACCESS_COPY)
    mapping.exposures = []
    return FileWindow(mapping, range(size))
