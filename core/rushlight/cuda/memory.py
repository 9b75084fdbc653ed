"""The memory of a GPU, in bytes. The figures of rushlight's own use are 0 until a device has been started."""

from __future__ import annotations

from rushlight._runtime.gpus import gpu, started_gpus
from rushlight.plugin._backend import MemoryStats
from rushlight.plugin._device import DeviceLike

__all__ = [
    "empty_cache",
    "max_memory_allocated",
    "max_memory_reserved",
    "mem_get_info",
    "memory_allocated",
    "memory_reserved",
    "memory_stats",
    "memory_summary",
    "reset_max_memory_allocated",
    "reset_peak_memory_stats",
]

_NOTHING = MemoryStats(0, 0)


def _current(device: DeviceLike | None) -> MemoryStats:
    return (gpu(device).memory_stats() if started_gpus() else None) or _NOTHING


def _peak(device: DeviceLike | None) -> MemoryStats:
    return gpu(device).peak_memory_stats() if started_gpus() else _NOTHING


def memory_allocated(device: DeviceLike | None = None) -> int:
    """What live tensors hold."""
    return _current(device).allocated


def memory_reserved(device: DeviceLike | None = None) -> int:
    """What live tensors and the cache hold."""
    return _current(device).reserved


def max_memory_allocated(device: DeviceLike | None = None) -> int:
    """The peak of `memory_allocated`."""
    return _peak(device).allocated


def max_memory_reserved(device: DeviceLike | None = None) -> int:
    """The peak of `memory_reserved`."""
    return _peak(device).reserved


def reset_peak_memory_stats(device: DeviceLike | None = None) -> None:
    """Count the peaks from now."""
    gpu(device).reset_peak_memory_stats()


reset_max_memory_allocated = reset_peak_memory_stats


def memory_stats(device: DeviceLike | None = None) -> dict[str, int]:
    """The four figures, under names such as `allocated_bytes.all.peak`."""
    return {
        f"{kind}_bytes.all.{when}": size
        for when, stats in (("current", _current(device)), ("peak", _peak(device)))
        for kind, size in stats._asdict().items()
    }


def memory_summary(device: DeviceLike | None = None, abbreviated: bool = False) -> str:
    """`memory_stats`, for reading."""
    return "\n".join(f"{name:28}{size / 2**20:12,.1f} MiB" for name, size in sorted(memory_stats(device).items()))


def mem_get_info(device: DeviceLike | None = None) -> tuple[int, int]:
    """What no process has taken, and the total."""
    return gpu(device).free_memory(), gpu(device).properties().total_memory


def empty_cache() -> None:
    """Give the memory that the devices keep for reuse back to the driver."""
    for backend in started_gpus():
        backend.empty_cache()
