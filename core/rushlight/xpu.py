"""The devices of type `xpu`."""

from rushlight._runtime.device_types import DeviceType

__all__ = ["device_count", "empty_cache", "is_available", "manual_seed", "manual_seed_all", "synchronize"]

_type = DeviceType("xpu")
device_count, is_available, synchronize = _type.device_count, _type.is_available, _type.synchronize
empty_cache, manual_seed = _type.empty_cache, _type.manual_seed_all
manual_seed_all = manual_seed
