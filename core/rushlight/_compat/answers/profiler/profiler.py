"""`torch.profiler.profiler`: the schedule that a library puts back, to record every step."""

from rushlight.profiler._schedules import always as _default_schedule_fn

__all__ = ["_default_schedule_fn"]
