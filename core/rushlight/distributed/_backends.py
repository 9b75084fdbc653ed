"""PyTorch's names for transports. Here "gloo" and "mpi" both mean MPI, and there is no other."""

from __future__ import annotations

import importlib.util
from typing import Self

__all__ = [
    "Backend",
    "get_default_backend_for_device",
    "is_available",
    "is_backend_available",
    "is_gloo_available",
    "is_mpi_available",
    "is_nccl_available",
    "is_torchelastic_launched",
    "is_ucc_available",
    "is_xccl_available",
]


class Backend(str):
    """The name of a transport, in lower case."""

    GLOO, MPI, NCCL, UCC, UNDEFINED, XCCL = "gloo", "mpi", "nccl", "ucc", "undefined", "xccl"

    def __new__(cls, name: str) -> Self:
        if not isinstance(name, str):
            raise ValueError(f"the name of a backend must be a string, not {name!r}")
        return super().__new__(cls, name.lower())


def checked_backend(backend: str) -> Backend:
    """The name, if MPI can stand for it. Of one such as "cpu:gloo,cuda:nccl", only the host's part matters."""
    name = Backend(backend)
    host = next((part.removeprefix("cpu:") for part in name.split(",") if part.startswith("cpu:")), name)
    if host in (Backend.GLOO, Backend.MPI):
        return name
    if host.rpartition(":")[2] in (Backend.NCCL, Backend.UCC, Backend.XCCL):
        raise RuntimeError(
            f"Distributed package doesn't have {host.rpartition(':')[2].upper()} built in: rushlight has no CUDA "
            'backend and no transport between GPUs. Use backend="gloo" or "mpi", under which the tensors of any '
            "device travel through the host."
        )
    raise ValueError(f'Invalid backend: {backend!r}. Use "gloo" or "mpi".')


def is_available() -> bool:
    """True, even without mpi4py: a script must meet an error then, rather than quietly train each rank apart."""
    return True


def is_mpi_available() -> bool:
    """Whether mpi4py is installed."""
    return importlib.util.find_spec("mpi4py") is not None


def is_nccl_available() -> bool:
    """False."""
    return False


is_gloo_available = is_mpi_available
is_torchelastic_launched = is_ucc_available = is_xccl_available = is_nccl_available


def is_backend_available(backend: str) -> bool:
    """Whether `init_process_group` can use it."""
    try:
        checked_backend(backend)
    except (RuntimeError, ValueError):
        return False
    return is_mpi_available()


def get_default_backend_for_device(device: object) -> str:
    """The one that serves every device: "gloo"."""
    return Backend.GLOO
