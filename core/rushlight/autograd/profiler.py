"""Labels, and a profiler that records one block. `rushlight.profiler` adds schedules to it."""

from __future__ import annotations

import contextlib
import operator
import os
from typing import Any, Self

from rushlight._base.absence import refuse
from rushlight._base.scopes import Scope, Undo
from rushlight.autograd._profiling.recorder import Options, Recorder, recorders
from rushlight.autograd.profiler_util import EventList, FunctionEvent, FunctionEventAvg

__all__ = ["EventList", "FunctionEvent", "profile", "record_function"]


class record_function(Scope, contextlib.ContextDecorator):
    """A label on a block or a function, which the profilers of its thread show as an event."""

    def __init__(self, name: str, args: str | None = None) -> None:
        if not isinstance(name, str):
            raise TypeError(f"record_function expects a str as its name, but got {type(name).__name__}")
        self.name, self.args = name, args

    def _begin(self) -> Undo:
        ends = [each.label(self.name, self.name, self.args) for each in recorders()]

        def end() -> None:
            for each in ends:
                each()

        return end


class profile:
    """Records the kernels, transfers and labels of this thread, inside a `with` block.

    `with_modules` concerns only TorchScript, `use_kineto` PyTorch's choice of a library, and
    `post_processing_timeout_s` a stage that there is no need for here. So they change nothing.
    """

    def __init__(
        self,
        enabled: bool = True,
        *,
        use_cuda: bool = False,
        use_device: str | None = None,
        record_shapes: bool = False,
        with_flops: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_modules: bool = False,
        use_kineto: bool = False,
        use_cpu: bool = True,
        experimental_config: object = None,
        acc_events: bool = False,
        custom_trace_id_callback: object = None,
        post_processing_timeout_s: float | None = None,
    ) -> None:
        if experimental_config is not None:
            refuse("the profiler's experimental_config")
        if custom_trace_id_callback is not None:
            refuse("the profiler's custom_trace_id_callback")
        self.enabled, self.acc_events, self.use_device = enabled, acc_events, "cuda" if use_cuda else use_device
        shapes = record_shapes or with_flops
        self._options = Options(use_cpu, bool(self.use_device), shapes, profile_memory, with_flops, with_stack)
        self._recorder: Recorder | None = None
        self._earlier = EventList()
        self._is_recording = False

    def __enter__(self) -> Self | None:
        if not self.enabled:
            return None
        if self._is_recording:
            raise RuntimeError("Profiler context manager is not reentrant")
        if self.acc_events:
            self._earlier += self._latest()
        self._recorder, self._is_recording = Recorder(self._options), True
        return self

    def __exit__(self, *_: object) -> None:
        self._is_recording = False
        if self._recorder:
            self._recorder.stop()

    def _latest(self) -> EventList:
        return EventList(sorted(self._recorder.events if self._recorder else (), key=operator.attrgetter("id")))

    @property
    def function_events(self) -> EventList:
        """The events of the latest recording, or with `acc_events` of them all."""
        return EventList(self._earlier + self._latest())

    @property
    def self_cpu_time_total(self) -> float:
        """The microseconds in which any event ran."""
        return self.function_events.self_cpu_time_total

    def key_averages(
        self, group_by_input_shape: bool = False, group_by_stack_n: int = 0, group_by_overload_name: bool = False
    ) -> EventList:
        """The events, summed by name."""
        return self.function_events.key_averages(group_by_input_shape, group_by_stack_n)

    def total_average(self) -> FunctionEventAvg:
        """All the events as one row."""
        return self.function_events.total_average()

    def table(self, *args: Any, **kwargs: Any) -> str:
        """`EventList.table`, with a row for each event."""
        return self.function_events.table(*args, **kwargs)

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the timeline of the latest recording."""
        self._latest().export_chrome_trace(path)

    def export_stacks(self, path: str | os.PathLike[str], metric: str = "self_cpu_time_total") -> None:
        """Write the folded stacks that a flame graph is drawn from."""
        if not self._options.stack:
            raise AssertionError("export_stacks() requires with_stack=True")
        self.function_events.export_stacks(path, metric)

    def __str__(self) -> str:
        return self.table()
