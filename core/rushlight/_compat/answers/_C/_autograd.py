"""`torch._C._autograd`: how a library finds a profiler that was left running, and ends it."""

from rushlight.autograd._profiling.recorder import recorders
from rushlight.profiler import supported_activities as _supported_activities

__all__ = ["_disable_profiler", "_profiler_enabled", "_supported_activities"]


def _profiler_enabled() -> bool:
    return bool(recorders())


def _disable_profiler() -> None:
    for each in recorders():
        each.stop()
