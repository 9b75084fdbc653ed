"""Keeps a collective's results in order with the streams of their GPU."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from rushlight._dispatch.deferring import flush
from rushlight._runtime.gpus import gpu
from rushlight._tensor import Tensor
from rushlight.plugin._device import Device

_REASON = "the end of a collective"


class Delivery:
    """Writes results on the stream that was current at the start, whichever is when they are found to have arrived.

    The memory that they pass through belongs to that stream, and the finder need not be the one that will use them.
    """

    def __init__(self, device: Device) -> None:
        self._gpu = gpu(device)
        self._origin = self._gpu.current_stream()

    def run(self, finish: Callable[[], Sequence[Tensor]]) -> Sequence[Tensor]:
        """Call the function that writes them."""
        if (current := self._gpu.current_stream()).handle == self._origin.handle:
            return finish()
        flush(_REASON)
        self._origin.use()
        try:
            results = finish()
            flush(_REASON)
        finally:
            current.use()
        return results

    def join(self) -> None:
        """Hold the current stream back until they have been written."""
        if (current := self._gpu.current_stream()).handle != self._origin.handle:
            current.wait(self._origin.record())
