"""Keeps an MPI library from reaching beyond the machine, and from leaving anything on it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Final

LOOPBACK_ONLY: Final = dict.fromkeys(("UCX_NET_DEVICES", "FI_TCP_IFACE", "FI_SOCKETS_IFACE"), "lo")
"""The variables that confine UCX and libfabric, which would listen on every interface."""


@contextmanager
def unnamed_shared_memory() -> Iterator[None]:
    """Remove the names of the segments that MPICH maps in a block, at whose end every rank must have mapped them.

    MPICH does so only as it is finalised, so each job that failed would keep some megabytes until the next boot.
    """
    before = _segments()
    try:
        yield
    finally:
        for path in _segments() - before:
            with suppress(FileNotFoundError):  # another rank was first
                os.remove(path)


def _segments() -> set[bytes]:
    with suppress(FileNotFoundError):  # not on Linux
        return set(re.findall(rb" (/dev/shm/mpich_\w+)$", Path("/proc/self/maps").read_bytes(), re.MULTILINE))
    return set()
