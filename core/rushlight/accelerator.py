"""The machine's accelerator, for programs that do not name one. That is CUDA, if it is available."""

from __future__ import annotations

from rushlight import cuda
from rushlight._dispatch.quarantine import forget_faults
from rushlight.cuda import current_device as current_device_index
from rushlight.cuda import (
    device_count,
    empty_cache,
    is_available,
    max_memory_allocated,
    memory_allocated,
    memory_reserved,
)
from rushlight.cuda import set_device as set_device_index
from rushlight.plugin._device import Device, DeviceLike

__all__ = [
    "current_accelerator",
    "current_device_index",
    "device_count",
    "empty_cache",
    "forget_faults",
    "is_available",
    "max_memory_allocated",
    "memory_allocated",
    "memory_reserved",
    "set_device_index",
    "synchronize",
]


def current_accelerator(check_available: bool = False) -> Device | None:
    """The type of the accelerator, or None if there is none."""
    return Device("cuda") if is_available() else None


def synchronize(device: DeviceLike | None = None, /) -> None:
    """Wait for all work on the accelerator."""
    cuda.synchronize(device)
