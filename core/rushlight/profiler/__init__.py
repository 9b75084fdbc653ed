"""Where the time and the memory go, kernel by kernel."""

from rushlight.autograd._profiling.events import DeviceType
from rushlight.autograd.profiler import record_function
from rushlight.profiler._profile import (
    ProfilerActivity,
    kineto_available,
    profile,
    supported_activities,
    tensorboard_trace_handler,
)
from rushlight.profiler._schedules import ProfilerAction, schedule

__all__ = [
    "DeviceType",
    "ProfilerAction",
    "ProfilerActivity",
    "kineto_available",
    "profile",
    "record_function",
    "schedule",
    "supported_activities",
    "tensorboard_trace_handler",
]
