"""Loads a copy of mpi4py and of its MPI library that nothing else in the process uses.

MPI can be initialised once, and its world is then fixed. But any library may have done that by importing `mpi4py.MPI`,
before the ranks were even started, and a program may join one world after another. A copy has a state of its own.
"""

from __future__ import annotations

import ctypes
import importlib.util
import itertools
import os
import sys
from importlib.machinery import ExtensionFileLoader
from pathlib import Path
from typing import Any

from rushlight._base.extras import extra
from rushlight.distributed._environment import variables

_MODULE = "mpi4py.MPI"
_copies = itertools.count()


class _SymbolInfo(ctypes.Structure):
    """`Dl_info`."""

    _fields_ = (("file", ctypes.c_char_p), ("rest", ctypes.c_void_p * 3))


class PrivateMPI:
    """`module` is like `mpi4py.MPI`, and is not initialised yet."""

    def __init__(self) -> None:
        package = extra("mpi4py", "distributed")
        spec: Any = importlib.util.find_spec(_MODULE)  # which finds and loads the library
        original = ctypes.CDLL(spec.origin)
        if sys.platform != "linux" or not hasattr(original, "MPIR_Err_create_code"):
            raise RuntimeError(
                "Ranks that no MPI launcher has started need MPICH, on Linux: pip install mpi4py mpich. "
                "With any other MPI, start them with its own `mpiexec -n N rushlight run SCRIPT`."
            )
        library = _file_of(original.MPI_Init_thread)
        # The loader shares libraries by name, so both copies get a new one for it, of the same length.
        old = os.fsencode(library.name) + b"\0"
        new = b"%06d" % next(_copies) + old[6:]
        self._library = ctypes.CDLL(_in_memory(library.read_bytes().replace(old, new)))
        path = _in_memory(Path(spec.origin).read_bytes().replace(old, new))
        loader = ExtensionFileLoader(_MODULE, path)
        spec = importlib.util.spec_from_loader(_MODULE, loader)
        settings = dict(vars(package.rc))
        with variables({"MPI4PY_RC_INITIALIZE": "0", "MPI4PY_RC_FINALIZE": "0"}):
            self.module: Any = importlib.util.module_from_spec(spec)
            loader.exec_module(self.module)
        # As it loaded, it wrote those two into the package's settings, and may have taken the original's name.
        package.rc.__dict__ = settings
        if sys.modules.get(_MODULE) is self.module:
            del sys.modules[_MODULE]

    def initialize(self) -> Any:
        """A communicator of all ranks, once all have one. Unlike `MPI.Init`, this lets other threads run meanwhile."""
        self._library.MPI_Init_thread(None, None, self.module.THREAD_MULTIPLE, ctypes.byref(ctypes.c_int()))
        for comm in self.module.COMM_SELF, self.module.COMM_WORLD:
            comm.Set_errhandler(self.module.ERRORS_RETURN)
        world = self.module.COMM_WORLD.Dup()
        world.Barrier()
        return world


def _file_of(function: Any) -> Path:
    info = _SymbolInfo()
    ctypes.CDLL(None).dladdr(function, ctypes.byref(info))
    return Path(os.fsdecode(info.file))


def _in_memory(contents: bytes) -> str:
    """The path of a new file. It stays open, as the loader would take a later one of that path for this one."""
    with open(os.memfd_create("mpi"), "wb", closefd=False) as file:
        file.write(contents)
        return f"/proc/self/fd/{file.fileno()}"
