"""The faults that kernels find, which the host raises once it has waited for the device."""

from __future__ import annotations

import ctypes
from collections.abc import Callable

_BAD_INDEX = 1  # Faults::Kind


class Faults:
    """The struct of that name in kernels/arguments.cuh. It is in host memory, so a look at it costs no transfer."""

    Fields = ctypes.c_int64 * 3

    def __init__(self, address: int, wait_for_device: Callable[[], None]) -> None:
        self.address, self._wait_for_device = address, wait_for_device
        self._fields = self.Fields.from_address(address)
        self._fields[0] = 0

    def check(self) -> None:
        """Raise, once, the first fault of the launches that have finished."""
        if not self._fields[0]:
            return
        self._wait_for_device()  # a launch on another stream may still be reporting
        kind, index, size = self._fields
        self._fields[0] = 0
        if kind == _BAD_INDEX:
            raise IndexError(f"index {index} is out of bounds for a dimension with size {size}")
        if kind:  # unless another thread has raised it meanwhile
            raise ZeroDivisionError("integer division by zero")
