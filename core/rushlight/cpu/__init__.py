"""The devices of type `cpu`."""

from rushlight._runtime.device_types import DeviceType

__all__ = ["current_device", "device_count", "is_available", "set_device", "synchronize"]

_type = DeviceType("cpu")
device_count, is_available, synchronize = _type.device_count, _type.is_available, _type.synchronize


def current_device() -> str:
    """The only one."""
    return "cpu"


def set_device(device: object) -> None:
    """Changes nothing, as every rank of a machine has the same `cpu`, whatever index it gives."""
