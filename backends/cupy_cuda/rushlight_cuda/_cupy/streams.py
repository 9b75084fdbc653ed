"""The contract's streams and events."""

from __future__ import annotations

from typing import Any

import cupy
from cupy.cuda import runtime

from rushlight_cuda._capture import refuse
from rushlight_cuda._faults import Faults


class _Waitable:
    def __init__(self, native: Any, index: int, faults: Faults) -> None:
        self._native, self._index, self._faults = native, index, faults

    def query(self) -> bool:
        refuse("a query of progress")
        runtime.setDevice(self._index)
        return bool(self._native.done)

    def block(self) -> None:
        """Wait, and leave any fault to a wait that the program has asked for."""
        refuse("a wait")
        runtime.setDevice(self._index)
        self._native.synchronize()

    def synchronize(self) -> None:
        self.block()
        self._faults.check()


class Event(_Waitable):
    """An event that has been recorded."""

    def milliseconds_until(self, end: Event) -> float:
        runtime.setDevice(self._index)
        return float(cupy.cuda.get_elapsed_time(self._native, end._native))


class Stream(_Waitable):
    """One of CuPy's streams, on one device: the default stream is the same object on all."""

    def __init__(self, native: Any, index: int, faults: Faults) -> None:
        super().__init__(native, index, faults)
        self.handle = int(native.ptr)

    def record(self, *, timing: bool = False, blocking: bool = False) -> Event:
        refuse("an event")
        runtime.setDevice(self._index)
        event = cupy.cuda.Event(block=blocking, disable_timing=not timing)
        event.record(self._native)
        return Event(event, self._index, self._faults)

    def wait(self, event: Event) -> None:
        refuse("a wait")
        runtime.setDevice(self._index)
        self._native.wait_event(event._native)

    def use(self) -> None:
        runtime.setDevice(self._index)
        self._native.use()

    def begin_capture(self) -> None:
        """Record its work from now on. The mode leaves threads free to allocate memory and to load kernels."""
        runtime.setDevice(self._index)
        self._native.begin_capture(runtime.streamCaptureModeRelaxed)

    def end_capture(self) -> Any:
        """CuPy's graph of that work."""
        runtime.setDevice(self._index)
        return self._native.end_capture()

    def launch_graph(self, graph: Any) -> None:
        runtime.setDevice(self._index)
        graph.launch(self._native)
