"""Streams, which are queues of work on a GPU, and events, which are points in them."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import Self

from rushlight._base.scopes import Scope, Undo, in_this_thread
from rushlight._define.arguments import as_int
from rushlight._dispatch.deferring import flush, stand_down
from rushlight._runtime.gpus import cuda_device, gpu
from rushlight.cuda._devices import current_device, set_device
from rushlight.plugin._device import Device, DeviceLike
from rushlight.plugin._faults import reporting
from rushlight.plugin._gpu import GpuEvent, GpuStream

__all__ = ["Event", "Stream", "current_stream", "default_stream", "set_stream", "stream"]

_WAIT = "a stream or an event"


class Stream(Scope):
    """Work on one stream runs in order. As a context, it is the current one, on the current device."""

    __module__ = "rushlight.cuda"

    def __init__(self, device: DeviceLike | None = None, priority: int = 0) -> None:
        self._bind(cuda_device(device), gpu(device).new_stream(as_int(priority)))

    def _bind(self, device: Device, queue: GpuStream) -> Self:
        self.device, self._queue, self.cuda_stream = device, queue, queue.handle
        return self

    def query(self) -> bool:
        """Whether all of its work is done."""
        flush(_WAIT)
        return self._queue.query()

    def synchronize(self) -> None:
        """Wait until it is."""
        flush(_WAIT)
        reporting(self.device, self._queue.synchronize)

    def record_event(self, event: Event | None = None) -> Event:
        """An event, by default a new one, for its work so far."""
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        """Hold its later work back until an event has happened."""
        event.wait(self)

    def wait_stream(self, stream: Stream) -> None:
        """Hold its later work back until another stream has done its work so far."""
        self.wait_event(stream.record_event())

    def _begin(self) -> Undo:
        outer_device, outer = current_device(), current_stream(self.device)
        set_stream(self)

        def undo() -> None:
            set_stream(outer)
            set_device(outer_device)

        return in_this_thread(undo)

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.cuda_stream

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and (self.device, self.cuda_stream) == (other.device, other.cuda_stream)

    def __hash__(self) -> int:
        return hash((self.device, self.cuda_stream))

    def __repr__(self) -> str:
        return f"<torch.cuda.Stream device={self.device} cuda_stream={self.cuda_stream:#x}>"


class Event:
    """The point at which it was last recorded. Until then, it counts as having happened."""

    __module__ = "rushlight.cuda"

    def __init__(self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False) -> None:
        if interprocess:
            raise NotImplementedError("an Event with interprocess=True is not supported by rushlight")
        self._timing, self._blocking = enable_timing, blocking
        self._point: GpuEvent | None = None
        self.device: Device | None = None

    def record(self, stream: Stream | None = None) -> None:
        """Stand for the work so far of a stream, by default the current one."""
        stream = stream or current_stream()
        if self.device not in (None, stream.device):
            raise RuntimeError(f"Event device {self.device} does not match recording stream's device {stream.device}")
        flush(_WAIT)
        self.device, self._point = stream.device, stream._queue.record(timing=self._timing, blocking=self._blocking)

    def wait(self, stream: Stream | None = None) -> None:
        """Hold back the later work of a stream, by default the current one, until it has happened."""
        if self._point:
            (stream or current_stream())._queue.wait(self._point)

    def query(self) -> bool:
        """Whether it has happened."""
        return self._point is None or self._point.query()

    def synchronize(self) -> None:
        """Wait until it has."""
        if self.device and self._point:
            reporting(self.device, self._point.synchronize)

    def elapsed_time(self, end_event: Event) -> float:
        """The milliseconds from this event to another."""
        if not (self._timing and end_event._timing):
            raise ValueError("Both events must be created with argument 'enable_timing=True'.")
        if self._point is None or end_event._point is None:
            raise ValueError("Both events must be recorded before calculating elapsed time.")
        if not (self.query() and end_event.query()):
            raise RuntimeError("Both events must be completed before calculating elapsed time. Call synchronize().")
        return self._point.milliseconds_until(end_event._point)


def current_stream(device: DeviceLike | None = None) -> Stream:
    """The stream that this thread's work on a device goes to."""
    return Stream.__new__(Stream)._bind(cuda_device(device), gpu(device).current_stream())


def default_stream(device: DeviceLike | None = None) -> Stream:
    """The stream that every thread starts with."""
    return Stream.__new__(Stream)._bind(cuda_device(device), gpu(device).default_stream())


def set_stream(stream: Stream | None) -> None:
    """Make a stream and its device the current ones. None changes nothing."""
    if stream is not None:
        if stream != current_stream(stream.device):
            stand_down()
        set_device(stream.device)
        stream._queue.use()


def stream(stream: Stream | None) -> AbstractContextManager[object]:
    """`set_stream`, for the length of a `with` block."""
    return stream or nullcontext()
