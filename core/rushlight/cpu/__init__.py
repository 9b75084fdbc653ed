"""The devices of type `cpu`."""

from rushlight._device_types import DeviceType
from rushlight._exports import lazy_members

__all__ = ["device_count", "is_available", "synchronize"]

_type = DeviceType("cpu")
device_count, is_available, synchronize = _type.device_count, _type.is_available, _type.synchronize

__getattr__ = lazy_members(__name__)
