"""Types for annotations."""

from rushlight._ops.memory.storages import StorageView as Storage
from rushlight.plugin._device import DeviceLike

__all__ = ["Device", "Number", "Storage"]

Number = int | float | bool
Device = DeviceLike | None
