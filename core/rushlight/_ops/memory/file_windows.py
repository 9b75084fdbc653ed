"""Bytes of a file that is mapped privately, as the readers of `.safetensors` files map them.

A tensor that is misaligned in such a file has to be copied. Its pages are then dropped, or a model would be in memory
twice. That is safe only while nothing can have written to them.
"""

from __future__ import annotations

import mmap
import os
from typing import Any, NamedTuple

import numpy as np


class _Mapping(mmap.mmap):
    is_exposed = False


class FileWindow(NamedTuple):
    """A range of a mapping."""

    mapping: _Mapping
    span: range

    def _bytes(self) -> np.ndarray[Any, Any]:
        return np.frombuffer(self.mapping, np.uint8, len(self.span), self.span.start)

    def exposed(self) -> np.ndarray[Any, Any]:
        """The memory itself, which may be written to from now on."""
        self.mapping.is_exposed = True
        return self._bytes()

    def copied(self) -> np.ndarray[Any, Any]:
        """The same bytes in new memory."""
        copy = self._bytes().copy()
        if not self.mapping.is_exposed and hasattr(mmap, "MADV_DONTNEED"):
            start = self.span.start - self.span.start % mmap.PAGESIZE
            self.mapping.madvise(mmap.MADV_DONTNEED, start, self.span.stop - start)
        return copy


def private_window(filename: str | os.PathLike[str], size: int) -> FileWindow:
    """The first bytes of a file, which writes to them do not reach."""
    with open(filename, "rb") as file:
        return FileWindow(_Mapping(file.fileno(), size, access=mmap.ACCESS_COPY), range(size))
