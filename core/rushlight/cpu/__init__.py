"""The devices of type `cpu`."""

from rushlight._runtime.device_types import DeviceType

__all__ = ["device_count", "is_available", "synchronize"]

_type = DeviceType("cpu")
device_count, is_available, synchronize = _type.device_count, _type.is_available, _type.synchronize
