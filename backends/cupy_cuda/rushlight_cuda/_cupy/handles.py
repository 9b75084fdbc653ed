"""The handles of cuBLAS and cuSOLVER."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from cupy.cuda import get_current_stream

from rushlight_cuda._capture import refuse

if TYPE_CHECKING:
    from rushlight_cuda._cupy.driver import Driver

MOST_HANDLES = 16
"""Each has a workspace of some megabytes, and a program may bring any number of CuPy's streams."""


class Handles:
    """One for each stream of a device, since the libraries repeat their results only if no two streams share one.

    As a context it gives that of the current stream, which is this thread's alone for the length of the block.
    """

    def __init__(self, driver: Driver, create: Callable[[], int], destroy: Callable[[int], None]) -> None:
        self._driver, self._create, self._destroy = driver, create, destroy
        self._by_stream: dict[int, int] = {}
        """The least recently used comes first."""
        self._lock = threading.Lock()

    def __enter__(self) -> int:
        refuse("this call of cuBLAS or cuSOLVER")
        self._driver.activate()
        stream = get_current_stream(self._driver.index).ptr
        self._lock.acquire()
        try:
            handle = self._by_stream[stream] = self._by_stream.pop(stream, 0) or self._another()
        except BaseException:
            self._lock.release()
            raise
        return handle

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def _another(self) -> int:
        if len(self._by_stream) == MOST_HANDLES:
            self._driver.block()
            self._destroy(self._by_stream.pop(next(iter(self._by_stream))))
        return new_handle(self._driver, self._create)


def new_handle(driver: Driver, create: Callable[[], int]) -> int:
    """One of a library's, on a device."""
    driver.activate()
    try:
        return create()
    except RuntimeError:  # a library allocates for itself, and the pools may hold all that there is
        driver.free_unused()
        return create()
