"""cuFFT, through CuPy's functions, which keep the plans."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

import cupy

from rushlight.plugin import from_numpy_dtype
from rushlight_cuda._capture import refuse
from rushlight_cuda._memory import Storage

if TYPE_CHECKING:
    from rushlight_cuda._cupy.driver import Driver
    from rushlight_cuda._cupy.streams import Event


class Transforms:
    """One device's transforms. They take turns, since CuPy 14.2 shares a plan's workspace among streams."""

    def __init__(self, driver: Driver) -> None:
        self._driver, self._lock = driver, threading.Lock()
        self._last: Event | None = None

    def run(self, name: str, x: Storage, rows: int, columns: int, n: int) -> Storage:
        """`fft`, `ifft`, `rfft` or `irfft` of rows without gaps, unscaled. n is their length in the time domain."""
        refuse("a Fourier transform")
        stream, norm = self._driver.current_stream(), "forward" if name.startswith("i") else "backward"
        with self._lock, cupy.cuda.using_allocator(self._driver.allocate):
            if self._last:
                stream.wait(self._last)
            source = self._driver.lend(x.address, rows * columns, x, x.dtype, (rows, columns), (columns, 1))
            result = cupy.ascontiguousarray(getattr(cupy.fft, name)(source, n, -1, norm))
            self._last = stream.record()
        return Storage(result.data.ptr, from_numpy_dtype(result.dtype), result)
