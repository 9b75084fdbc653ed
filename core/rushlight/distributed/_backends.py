"""PyTorch's names for transports. "gloo" and "mpi" both mean MPI, and "nccl" adds NCCL to that, for CUDA tensors."""

from __future__ import annotations

import importlib.util
from typing import ClassVar, Self

from rushlight._runtime.gpus import gpu_class
from rushlight._runtime.launchers import under_torchrun
from rushlight.plugin._device import Device, DeviceLike
from rushlight.plugin._registry import PluginError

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
    default_device_backend_map: ClassVar = {"cpu": GLOO, "cuda": NCCL, "xpu": XCCL, "mps": GLOO}

    def __new__(cls, name: str) -> Self:
        if not isinstance(name, str):
            raise ValueError(f"the name of a backend must be a string, not {name!r}")
        return super().__new__(cls, name.lower())


def checked_backend(backend: str) -> Backend:
    """The name, if it can be served. In one such as "cpu:gloo,cuda:nccl", a part for a missing device is ignored."""
    name = Backend(backend)
    host = next((part.removeprefix("cpu:") for part in name.split(",") if part.startswith("cpu:")), name)
    transport = host.rpartition(":")[2]
    if transport not in (Backend.NCCL, Backend.UCC, Backend.XCCL) and host not in (Backend.GLOO, Backend.MPI):
        raise ValueError(f'Invalid backend: {backend!r}. Use "gloo", "mpi" or "nccl".')
    reason = None if host in (Backend.GLOO, Backend.MPI) else "rushlight does not support it"
    if reason := _why_no_nccl() if transport == Backend.NCCL else reason:
        raise RuntimeError(
            f'Distributed package doesn\'t have {transport.upper()} built in: {reason}. Under the backend "gloo" or '
            '"mpi", the tensors of any device travel through the host.'
        )
    return name


def _why_no_nccl() -> str | None:
    try:
        return gpu_class().collectives_unavailable()
    except PluginError as error:
        return str(error)


def uses_nccl(backend: Backend) -> bool:
    """Whether CUDA tensors travel by NCCL under a name."""
    return not {Backend.NCCL, "cuda:nccl"}.isdisjoint(backend.split(",")) and is_nccl_available()


def is_available() -> bool:
    """True, even without mpi4py: a script must meet an error then, rather than quietly train each rank apart."""
    return True


def is_mpi_available() -> bool:
    """Whether mpi4py is installed."""
    return importlib.util.find_spec("mpi4py") is not None


def is_nccl_available() -> bool:
    """Whether there are a GPU and NCCL."""
    return _why_no_nccl() is None


def is_ucc_available() -> bool:
    """False."""
    return False


is_gloo_available = is_mpi_available
is_xccl_available = is_ucc_available


def is_torchelastic_launched() -> bool:
    """Whether torchrun started this process."""
    return under_torchrun()


def is_backend_available(backend: str) -> bool:
    """Whether `init_process_group` can use it."""
    try:
        checked_backend(backend)
    except (RuntimeError, ValueError):
        return False
    return is_mpi_available()


def get_default_backend_for_device(device: DeviceLike) -> str:
    """The best one: "nccl" for CUDA if that is available, and otherwise "gloo", which serves every device."""
    return Backend.NCCL if Device(device).type == "cuda" and is_nccl_available() else Backend.GLOO
