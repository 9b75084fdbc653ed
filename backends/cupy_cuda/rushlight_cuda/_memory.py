"""Device memory: how much is in use, and how long a block must outlive its last reference."""

from __future__ import annotations

import threading
import weakref
from collections import deque
from typing import TYPE_CHECKING, Any

import numpy as np

from rushlight.plugin import DType, MemoryStats
from rushlight_cuda._capture import recording

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from rushlight_cuda._cupy.driver import Driver
    from rushlight_cuda._cupy.streams import Event, Stream

_GRANULE = 512  # CuPy's pool rounds every size up to a multiple of this, and so does PyTorch's

STAGED_BYTES = 4 << 20
"""An upload of up to this size waits in a pinned copy, so that the host need not."""
UPLOADS_IN_FLIGHT = 64


class Storage:
    """Elements at an address, which stays valid for as long as the owner lives."""

    __slots__ = ("__weakref__", "address", "dtype", "kept_for", "owner")

    def __init__(self, address: int, dtype: DType, owner: object) -> None:
        self.address, self.dtype, self.owner = address, dtype, owner
        self.kept_for: tuple[int, ...] = ()

    def at(self, offset: int) -> int:
        """The address of an element."""
        return self.address + offset * self.dtype.itemsize


class _Counted(Storage):
    __slots__ = ("memory", "size")

    memory: Memory
    size: int

    def __del__(self) -> None:
        self.memory.allocated -= self.size


class _InUse:
    """Owners of memory that a stream has yet to finish with, the oldest first."""

    def __init__(self) -> None:
        self.entries: deque[tuple[Event, object]] = deque()
        self._lock = threading.RLock()

    def add(self, stream: Stream, owner: object) -> None:
        self.entries.append((stream.record(), owner))

    def release(self, *, most_left: float = float("inf")) -> None:
        """Drop those that are done with, and wait for as many more as it takes."""
        with self._lock:
            while self.entries and (len(self.entries) > most_left or self.entries[0][0].query()):
                self.entries[0][0].block()
                self.entries.popleft()


class Memory:
    """One device's pool. It reuses a block only on the stream that it was allocated on, and so in order."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self.allocated = self._peak_allocated = self._peak_reserved = 0
        self._uploads, self._kept = _InUse(), _InUse()
        self._dropped: deque[tuple[Stream, object]] = deque()
        """Kept storages end here, since a finaliser can run between any two calls of CUDA and so must make none."""

    def allocate(self, dtype: DType, count: int) -> Storage:
        """Uninitialised elements, or MemoryError."""
        size = -(-count * dtype.itemsize // _GRANULE) * _GRANULE
        block = capture.allocate(self._driver, size) if (capture := recording.capture) else self._take(size)
        storage = _Counted(block.ptr, dtype, block)
        storage.memory, storage.size = self, size
        self.allocated += size
        if self.allocated > self._peak_allocated:
            self._peak_allocated = self.allocated
        return storage

    def _take(self, size: int) -> Any:
        if self._dropped or self._kept.entries:
            self._release_kept()
        try:
            return self._driver.allocate(size)
        except MemoryError:
            if not self._kept.entries:
                raise
            self._kept.release(most_left=0)
            return self._driver.allocate(size)

    def keep_for(self, storage: Storage, stream: Stream) -> None:
        """The contract's."""
        while isinstance(storage.owner, Storage):
            storage = storage.owner
        if stream.handle not in storage.kept_for:
            storage.kept_for += (stream.handle,)
            weakref.finalize(storage, self._dropped.append, (stream, storage.owner))

    def _release_kept(self) -> None:
        while True:
            try:
                stream, owner = self._dropped.popleft()
            except IndexError:
                return self._kept.release()
            self._kept.add(stream, owner)

    def upload(self, address: int, values: NDArray[Any]) -> None:
        """Copy a flat array, which may be reused at once."""
        if values.nbytes > STAGED_BYTES:
            self._driver.start_upload(address, values)
            self._driver.current_stream().block()
        elif values.nbytes:
            staged = self._driver.allocate_pinned(values.nbytes)
            staged[:] = values.view(np.uint8)
            self.upload_pinned(address, staged)

    def upload_pinned(self, address: int, values: NDArray[Any]) -> None:
        """Copy a flat, page-locked array once the current stream gets there."""
        self._driver.start_upload(address, values)
        self._uploads.add(self._driver.current_stream(), values)
        self._uploads.release(most_left=UPLOADS_IN_FLIGHT)

    def stats(self) -> MemoryStats:
        """The figures now."""
        return MemoryStats(self.allocated, self._driver.reserved_bytes())

    def peaks(self) -> MemoryStats:
        """The highest figures. The pool is not seen to shrink when it does so to make room for a large block."""
        return MemoryStats(self._peak_allocated, max(self._peak_allocated, self._peak_reserved, self.stats().reserved))

    def reset_peaks(self) -> None:
        """Count the peaks from now."""
        self._peak_allocated, self._peak_reserved = self.allocated, 0

    def empty_cache(self) -> None:
        """Give the unused blocks back to the driver."""
        self._peak_reserved = self.peaks().reserved
        self._driver.block()
        self._release_kept()
        self._kept.release(most_left=0)  # their events have only just been recorded
        self._uploads.release()
        self._driver.free_unused()
