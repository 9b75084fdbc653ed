"""The contract's streams and events."""

from __future__ import annotations

from typing import Any

import cupy
from cupy.cuda import runtime

from rushlight_cuda._faults import Faults


class _Waitable:
    def __init__(self, native: Any, index: int, faults: Faults) -> None:
        self._native, self._index, self._faults = native, index, faults

    def query(self) -> bool:
        runtime.setDevice(self._index)
        return bool(self._native.done)

    def block(self) -> None:
        """Wait, and leave any fault to a wait that the program has asked for."""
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
        runtime.setDevice(self._index)
        event = cupy.cuda.Event(block=blocking, disable_timing=not timing)
        event.record(self._native)
        return Event(event, self._index, self._faults)

    def wait(self, event: Event) -> None:
        runtime.setDevice(self._index)
        self._native.wait_event(event._native)

    def use(self) -> None:
        runtime.setDevice(self._index)
        self._native.use()
