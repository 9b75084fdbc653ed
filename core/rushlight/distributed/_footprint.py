"""Keeps an MPI library from reaching beyond the machine, and from leaving anything on it."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from pathlib import Path
from types import ModuleType

from rushlight._runtime.launchers import on_one_machine
from rushlight.distributed._environment import variables

_INTERFACES = "UCX_NET_DEVICES", "FI_TCP_IFACE", "FI_SOCKETS_IFACE"


def confined(to_this_machine: bool) -> AbstractContextManager[None]:
    """A block in which UCX and libfabric start on loopback, unless told otherwise, and not on every interface."""
    return variables({name: "lo" for name in _INTERFACES if to_this_machine and name not in os.environ})


class _ConfinedLoader(ExtensionFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        with confined(on_one_machine()):
            super().exec_module(module)


class ConfiningFinder:
    """Importing `mpi4py.MPI` starts MPI, and libraries do that merely to ask whether there is an MPI job."""

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if name != "mpi4py.MPI":
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path) for finder in later)), None)
        if spec and isinstance(spec.loader, ExtensionFileLoader):
            spec.loader = _ConfinedLoader(name, spec.loader.path)
        return spec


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
