"""Turns what one thread does into a tree of events."""

from __future__ import annotations

import itertools
import os
import sys
import threading
import traceback
import weakref
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter_ns

from rushlight._base.scopes import Undo
from rushlight._dispatch.array import Array, Storage, clock
from rushlight._dispatch.flops import flops
from rushlight._dispatch.interpreters import thread
from rushlight._dispatch.timing import Stopwatch, Work
from rushlight.autograd._profiling.events import DeviceType, FunctionEvent, Interval

_PACKAGE = f"{Path(__file__).parents[2]}{os.sep}"
_DEVICE_TYPES = {"cpu": DeviceType.CPU, "cuda": DeviceType.CUDA, "meta": DeviceType.Meta}


@dataclass
class Options:
    """What to record."""

    host: bool
    devices: bool
    shapes: bool
    memory: bool
    flops: bool
    stack: bool


class Recorder(Stopwatch):
    """Records from now until `stop`."""

    def __init__(self, options: Options) -> None:
        self.events: list[FunctionEvent] = []
        """Those that have ended."""
        self._options, self._thread, self._ids = options, threading.get_native_id(), itertools.count(1)
        self._open: dict[object, FunctionEvent] = {}
        """The labelled blocks that are running, outermost first."""
        self._sizes: dict[weakref.ref[Storage], tuple[int, bool]] = {}
        """For each storage that has been counted, its bytes and whether it is on the host."""
        clock[0] += 1
        self._born, self._origin = clock[0], perf_counter_ns()
        self.start()

    def stop(self) -> None:
        super().stop()
        self._sizes.clear()
        for token in list(self._open)[::-1]:
            self._end_label(token)

    def label(self, key: str, trace_name: str, args: str | None = None) -> Undo:
        """Begin a block, which the result ends."""
        event, token = self._new(key, "user_annotation", perf_counter_ns()), object()
        event.trace_name, event.is_user_annotation = trace_name, True
        event.concrete_inputs = [] if args is None else [args]
        self._open[token] = event
        return lambda: self._end_label(token)

    def _end_label(self, token: object) -> None:
        """Blocks that began inside this one and outlast it are cut in two, so that events always nest."""
        if token not in self._open:
            return
        now, outlasting = perf_counter_ns(), {}
        while token not in outlasting:
            inner, event = self._open.popitem()
            outlasting[inner] = event
            self._finish(event, now)
        del outlasting[token]
        for inner, event in reversed(outlasting.items()):
            self._open[inner] = replace(
                self._new(event.key, event.activity_type, now),
                count=0,
                trace_name=event.trace_name,
                is_user_annotation=True,
                stack=event.stack,
            )

    def record(self, work: Work) -> None:
        options, on_host = self._options, work.device.type == "cpu"
        if not (options.host or (options.devices and not on_host)):
            return
        event = self._new(work.name, "kernel" if work.call else "transfer", work.start)
        event.route, event.device = work.route, str(work.device)
        event.device_type = _DEVICE_TYPES.get(work.device.type, DeviceType.PrivateUse1)
        if options.devices and not on_host:
            event.self_device_time_total = work.device_time / 1e3
        if options.shapes:
            specs = [each._spec if isinstance(each, Array) else None for each in work.inputs]
            event.input_shapes = [list(each.shape) if each else [] for each in specs]
            event.input_dtypes = [each.dtype.name if each else "Scalar" for each in specs]
        if options.flops and work.call:
            event.flops = flops(work.call)
        for output in work.outputs if options.memory else ():
            self._count_new(output._storage.root, event)
        self._finish(event, work.end)

    def _count_new(self, storage: Storage, event: FunctionEvent) -> None:
        """Charge a storage that was allocated since the start to the first event that writes to it."""
        spec = storage.spec
        if storage.born >= self._born and spec.device.type != "meta" and weakref.ref(storage) not in self._sizes:
            size = spec.numel * spec.dtype.itemsize, spec.device.type == "cpu"
            self._sizes[weakref.ref(storage, self._count_freed)] = size
            _charge(event, *size)

    def _count_freed(self, storage: weakref.ref[Storage]) -> None:
        size, on_host = self._sizes.pop(storage)
        if label := self._innermost():
            _charge(label, -size, on_host)
        else:
            _charge(event := self._new("[memory]", "memory", now := perf_counter_ns()), -size, on_host)
            self._finish(event, now)

    def _innermost(self) -> FunctionEvent | None:
        return next(reversed(self._open.values()), None)

    def _new(self, key: str, kind: str, start: int) -> FunctionEvent:
        since = (start - self._origin) / 1e3
        return FunctionEvent(
            id=next(self._ids),
            key=key,
            trace_name=key,
            activity_type=kind,
            count=1,
            thread=self._thread,
            time_range=Interval(since, since),
            stack=_program_frames() if self._options.stack else [],
            cpu_parent=self._innermost(),
        )

    def _finish(self, event: FunctionEvent, end: int) -> None:
        event.time_range = Interval(event.time_range.start, (end - self._origin) / 1e3)
        event.cpu_time_total = event.time_range.elapsed_us()
        # Until now, these hold only what the events inside have added.
        event.self_cpu_time_total += event.cpu_time_total
        event.device_time_total += event.self_device_time_total
        event.cpu_memory_usage += event.self_cpu_memory_usage
        event.device_memory_usage += event.self_device_memory_usage
        if parent := event.cpu_parent:
            parent.cpu_children.append(event)
            parent.self_cpu_time_total -= event.cpu_time_total
            parent.device_time_total += event.device_time_total
            parent.cpu_memory_usage += event.cpu_memory_usage
            parent.device_memory_usage += event.device_memory_usage
        self.events.append(event)


def recorders() -> list[Recorder]:
    """Those that watch this thread."""
    return [each for each in thread.entries if isinstance(each, Recorder)]


def _charge(event: FunctionEvent, size: int, on_host: bool) -> None:
    if on_host:
        event.self_cpu_memory_usage += size
    else:
        event.self_device_memory_usage += size


def _program_frames() -> list[str]:
    places = ((frame.f_code, line) for frame, line in traceback.walk_stack(sys._getframe()))
    return [
        f"{code.co_filename}({line}): {code.co_name}"
        for code, line in places
        if not code.co_filename.startswith((_PACKAGE, "<rushlight"))
    ]
