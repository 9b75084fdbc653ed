"""Memory that several processes can reach. It has no name, so the system frees it however they end."""

from __future__ import annotations

import gc
import itertools
import mmap
import os
import weakref
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from rushlight._dispatch.array import Storage
from rushlight._dispatch.transfer import HostArray

_ALIGNMENT = 64  # a cache line


class SharedFile:
    """A file in memory that a child inherits, and that `multiprocessing` can send."""

    def __init__(self, descriptor: int | None = None) -> None:
        self.descriptor = _anonymous_file() if descriptor is None else descriptor
        weakref.finalize(self, os.close, self.descriptor).atexit = False

    @classmethod
    def _received(cls, duplicate: Any) -> Self:
        return cls(duplicate.detach())

    def __reduce__(self) -> tuple[Any, ...]:
        from multiprocessing.reduction import DupFd

        return self._received, (DupFd(self.descriptor),)


def _anonymous_file() -> int:
    if os.name != "posix":
        raise NotImplementedError("worker processes and shared tensors need a POSIX system, such as Linux or macOS")
    if hasattr(os, "memfd_create"):  # not limited by /dev/shm, which is small in containers
        return os.memfd_create("rushlight")
    import tempfile

    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


class Segment(mmap.mmap):
    """All of a shared file, mapped. It lives as long as an array over it does."""

    file: SharedFile
    address: int

    def __reduce__(self) -> tuple[Any, ...]:
        return _mapped, (self.file,)


_segments: weakref.WeakValueDictionary[int, Segment] = weakref.WeakValueDictionary()
"""By inode. A file is mapped once in a process, so that tensors which overlap have addresses which do."""


def _mapped(file: SharedFile) -> Segment:
    inode = os.fstat(file.descriptor).st_ino
    if (segment := _segments.get(inode)) is None:
        segment = Segment(file.descriptor, 0)
        segment.file, segment.address = file, np.frombuffer(segment, np.uint8).ctypes.data
        _segments[inode] = segment
    return segment


def locate(storage: Storage) -> tuple[Segment, int] | None:
    """The segment that holds a storage, if any, and at which byte."""
    if storage.shared is True and (address := storage.address()) is not None:
        for reference in _segments.valuerefs():
            if (segment := reference()) is not None and 0 <= address - segment.address < len(segment):
                return segment, address - segment.address
    return None


def share(storages: Iterable[Storage]) -> None:
    """Move storages that are not yet in a segment into one, together with all that stand for the same memory."""
    moving = [_origin(storage) for storage in storages if locate(storage) is None]
    if not moving:
        return
    sources = {id(storage.handle): _elements(storage) for storage in moving}
    starts = [0, *itertools.accumulate(-(-each.nbytes // _ALIGNMENT) * _ALIGNMENT for each in sources.values())]
    file = SharedFile()
    os.ftruncate(file.descriptor, starts[-1])
    segment = _mapped(file)
    copies = {}
    for (key, source), start in zip(sources.items(), starts, strict=False):
        copies[key] = np.frombuffer(segment, source.dtype, source.size, start)
        copies[key][...] = source
    if any(storage.shared for storage in moving):
        # A storage keeps no list of its twins, which would tax every `.data` for the sake of this rare call.
        moving = [each for each in gc.get_objects() if issubclass(type(each), Storage) and _is_over(each, copies)]
    handles: dict[int, Any] = {}
    for storage, key in [(storage, id(_origin(storage).handle)) for storage in moving]:
        backend = storage.spec.device._backend
        handle = handles.setdefault(key, backend.adopt(copies[key]))
        storage.handle = handle if _origin(storage) is storage else backend.reinterpret(handle, storage.spec.dtype)
        storage.shared = True


def _origin(storage: Storage) -> Storage:
    return getattr(storage, "origin", storage)


def _is_over(storage: Storage, handles: dict[int, Any]) -> bool:
    return id(getattr(_origin(storage), "handle", None)) in handles


def _elements(storage: Storage) -> HostArray:
    backend = storage.spec.device._backend
    elements = backend.host_view(storage.handle)
    if elements is None or backend.adopt(elements) is None:
        raise NotImplementedError(
            f"a tensor on '{storage.spec.device}' cannot be shared between processes; only one in host memory can"
        )
    return elements
