"""CUDA graphs, which are recorded by stream capture."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from rushlight.plugin import uint8
from rushlight_cuda._capture import Capture, recording, refuse
from rushlight_cuda._memory import Storage

if TYPE_CHECKING:
    from rushlight_cuda._gpu import Gpu


class Graph:
    """The contract's."""

    def __init__(self, gpu: Gpu, native: Any, blocks: list[Any]) -> None:
        self._gpu, self._native, self._home = gpu, native, gpu.driver.current_stream()
        self._ready = self._home.record()
        """Until then, earlier work may still be using the blocks."""
        self._holder = Storage(0, uint8, (native, blocks))
        gpu.memory.keep_for(self._holder, self._home)

    def replay(self) -> None:
        refuse("a replay")
        stream = self._gpu.driver.current_stream()
        if stream.handle != self._home.handle:
            stream.wait(self._ready)
            self._gpu.memory.keep_for(self._holder, stream)
        stream.launch_graph(self._native)


class Recorder:
    """Records one graph at a time. CUDA cannot capture the default stream, so it has its own stand in."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self._lock = gpu, threading.Lock()
        self._stream = gpu.driver.new_stream(0, independent=True)

    def record(self, launches: Callable[[], object]) -> Graph:
        """The contract's `record_graph`."""
        refuse("another recording")
        outer = self._gpu.driver.current_stream()
        capture = Capture(self._gpu.driver, self._stream, outer)
        with self._lock:
            self._gpu.blas.prepare_for_capture()
            self._stream.begin_capture()
            try:
                recording.capture = capture
                self._stream.use()
                launches()
            except BaseException:
                with suppress(RuntimeError):  # CUDA ends a capture that has been spoilt, and says so once more
                    self._stream.end_capture()
                raise
            finally:
                recording.capture = None
                outer.use()
            native = self._stream.end_capture()
        return Graph(self._gpu, native, capture.blocks)
