"""Unnamed files in memory."""

from __future__ import annotations

import os
import sys
import weakref
from typing import Any, Self


class SharedFile:
    """A file in memory that a child inherits, or gets among its arguments."""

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


def most_bytes() -> int:
    """How long a file may be, by `ulimit -f`."""
    return _limit("RLIMIT_FSIZE")


def most_files() -> int:
    """How many may be open, by `ulimit -n`."""
    return _limit("RLIMIT_NOFILE")


def _limit(name: str) -> int:
    import resource

    limit, _ = resource.getrlimit(getattr(resource, name))
    return sys.maxsize if limit == resource.RLIM_INFINITY else limit
