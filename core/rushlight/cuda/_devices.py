"""Which GPUs there are, and which is the current one."""

from __future__ import annotations

from rushlight._base.scopes import Scope, Undo, in_this_thread
from rushlight._dispatch import quarantine
from rushlight._dispatch.array import OutOfMemoryError
from rushlight._runtime.device_types import DeviceType
from rushlight._runtime.gpus import cuda_device, gpu, gpu_class, started_gpus
from rushlight._tensor import Tensor
from rushlight.plugin._device import DeviceLike
from rushlight.plugin._gpu import GpuProperties

__all__ = [
    "OutOfMemoryError",
    "current_device",
    "device",
    "device_count",
    "device_of",
    "get_device_capability",
    "get_device_name",
    "get_device_properties",
    "init",
    "is_available",
    "is_bf16_supported",
    "is_initialized",
    "set_device",
    "synchronize",
]

_type = DeviceType("cuda")
device_count, is_available = _type.device_count, _type.is_available


def init() -> None:
    """Start the current device, as its first use would."""
    gpu()


def is_initialized() -> bool:
    """Whether any device has been started."""
    return bool(started_gpus())


def synchronize(device: DeviceLike | None = None) -> None:
    """Wait for all streams of a device, and raise the first fault that their work has met."""
    quarantine.synchronize(cuda_device(device))


def _index(device: DeviceLike | None) -> int:
    return device if type(device) is int and device < 0 else cuda_device(device).index or 0


def current_device() -> int:
    """The index of the device that `cuda` stands for in this thread."""
    return _index(None)


def set_device(device: DeviceLike) -> None:
    """Choose the device that `cuda` stands for in this thread. A negative index leaves it."""
    if (index := _index(device)) >= 0:
        gpu_class().set_current_device(index)


class device(Scope):
    """`set_device`, for the length of a `with` block. None changes nothing."""

    def __init__(self, device: DeviceLike | None) -> None:
        self.idx = -1 if device is None else _index(device)

    def _begin(self) -> Undo:
        outer = -1 if self.idx < 0 else current_device()
        set_device(self.idx)
        return in_this_thread(lambda: set_device(outer))


class device_of(device):
    """`device`, for that of a tensor. One that is not on a GPU changes nothing."""

    def __init__(self, obj: Tensor) -> None:
        super().__init__(obj.device if obj.is_cuda else None)


def get_device_properties(device: DeviceLike | None = None) -> GpuProperties:
    """A GPU's `name`, `major`, `minor`, `total_memory` and `multi_processor_count`."""
    return gpu(device).properties()


def get_device_name(device: DeviceLike | None = None) -> str:
    """The name of a GPU."""
    return get_device_properties(device).name


def get_device_capability(device: DeviceLike | None = None) -> tuple[int, int]:
    """The major and minor compute capability of a GPU."""
    found = get_device_properties(device)
    return found.major, found.minor


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Whether the current device has bfloat16. Before compute capability 8, its products are emulated in float32."""
    return is_available() and (including_emulation or get_device_properties().major >= 8)
