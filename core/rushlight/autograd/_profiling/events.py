"""What a profile holds. Times are in microseconds, and memory is in bytes."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from enum import Enum
from typing import NamedTuple, Self

from rushlight._base.tables import SECONDS, quantity
from rushlight._dispatch.replay import Route

DeviceType = Enum(
    "DeviceType",
    "CPU CUDA MKLDNN OPENGL OPENCL IDEEP HIP FPGA MAIA XLA Vulkan Metal XPU MPS Meta HPU VE Lazy IPU MTIA PrivateUse1",
    start=0,
)


class Interval(NamedTuple):
    """When an event ran, counted from the start of its profile."""

    start: float
    end: float

    def elapsed_us(self) -> float:
        """Its length."""
        return self.end - self.start


@dataclass(eq=False, slots=True, kw_only=True)
class _Totals:
    """What is summed over events. Those with `self` leave out the events inside."""

    count: int = 0
    cpu_time_total: float = 0.0
    self_cpu_time_total: float = 0.0
    device_time_total: float = 0.0
    self_device_time_total: float = 0.0
    cpu_memory_usage: int = 0
    self_cpu_memory_usage: int = 0
    device_memory_usage: int = 0
    self_device_memory_usage: int = 0
    flops: int = 0


_SUMMED = [each.name for each in fields(_Totals)]


@dataclass(eq=False, slots=True, kw_only=True)
class Row(_Totals):
    """A line of a table: one event, or several that are alike."""

    key: str = ""
    route: Route = "native"
    """`decomposed` if the kernel ran as other kernels, and `host` if it fell back to the reference."""
    device_type: DeviceType = DeviceType.CPU
    is_user_annotation: bool = False
    input_shapes: list[list[int]] = field(default_factory=list)
    stack: list[str] = field(default_factory=list)
    """The program's frames, innermost first."""

    is_async = is_remote = is_legacy = False
    node_id, overload_name = -1, ""

    @property
    def cpu_time(self) -> float:
        """The mean for one call."""
        return self.cpu_time_total / (self.count or 1)

    @property
    def device_time(self) -> float:
        """The mean for one call."""
        return self.device_time_total / (self.count or 1)

    def __getattr__(self, name: str) -> float | str:
        """Each time as text, with `_str`; and each figure of the device under `cuda` and `xpu` too."""
        if "_time" in name and name.endswith("_str"):
            return quantity(getattr(self, name.removesuffix("_str")) * 1e-6, SECONDS)
        if (general := name.replace("cuda_", "device_").replace("xpu_", "device_")) != name:
            return getattr(self, general)  # type: ignore[no-any-return]
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")


@dataclass(eq=False, slots=True, kw_only=True)
class FunctionEvent(Row):
    """One kernel, transfer or labelled block."""

    id: int = 0
    trace_name: str = ""
    activity_type: str = "kernel"
    """Or `transfer`, `user_annotation` or `memory`."""
    thread: int = 0
    time_range: Interval
    device: str = ""
    input_dtypes: list[str] = field(default_factory=list)
    concrete_inputs: list[object] = field(default_factory=list)
    cpu_parent: FunctionEvent | None = field(default=None, repr=False)
    cpu_children: list[FunctionEvent] = field(default_factory=list, repr=False)

    @property
    def name(self) -> str:
        """The kernel's, or the label."""
        return self.key


@dataclass(eq=False, slots=True, kw_only=True)
class FunctionEventAvg(Row):
    """Events, summed."""

    def add(self, other: Row) -> Self:
        """Count in one more."""
        if not self.key:
            self.key, self.route, self.device_type = other.key, other.route, other.device_type
            self.is_user_annotation = other.is_user_annotation
        for name in _SUMMED:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        return self

    __iadd__ = add
