"""What a thread knows while it records a CUDA graph: where its launches must go, and the memory that they use."""

from __future__ import annotations

import threading
import weakref
from collections import defaultdict
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rushlight_cuda._cupy.driver import Driver
    from rushlight_cuda._cupy.streams import Stream


class Capture:
    """A recording on `stream`, which stands in for `outer`. A block is reused within it, and by nothing else."""

    def __init__(self, driver: Driver, stream: Stream, outer: Stream) -> None:
        self._driver, self.stream, self._outer = driver, stream, outer
        self.blocks: list[Any] = []
        self.spare: dict[int, list[Any]] = defaultdict(list)
        """The blocks that no storage has, by size."""
        self.workspace: _Loan | None = None
        """That of cuBLAS, once it has been called."""

    def require_own(self, driver: Driver) -> None:
        """Refuse work that would go to another device or stream, and so run at once."""
        if driver is not self._driver or driver.current_stream().handle != self.stream.handle:
            refuse("work on another stream or device")

    def allocate(self, driver: Driver, size: int) -> _Loan:
        """`Driver.allocate`."""
        self.require_own(driver)
        if spare := self.spare[size]:
            return _Loan(self, spare.pop(), size)
        self._outer.use()  # to whose share of the pool the block will return
        try:
            self.blocks.append(driver.allocate(size))
        finally:
            self.stream.use()
        return _Loan(self, self.blocks[-1], size)


class _Loan:
    def __init__(self, capture: Capture, block: Any, size: int) -> None:
        self._capture, self._block, self._size = weakref.ref(capture), block, size
        self.ptr: int = block.ptr

    def __del__(self) -> None:
        if capture := self._capture():
            capture.spare[self._size].append(self._block)


class _Recording(threading.local):
    capture: Capture | None = None


recording = _Recording()


def refuse(what: str) -> None:
    """Raise if this thread is recording. CUDA would do some such things at once, and spoil the capture for others."""
    if recording.capture:
        raise RuntimeError(f"operation not permitted when stream is capturing: {what} cannot be part of a CUDA graph")
