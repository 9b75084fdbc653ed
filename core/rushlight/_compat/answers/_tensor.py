"""`torch._tensor`, by which a pickle makes a tensor that has a class or attributes of its own."""

from rushlight.serialization._rebuilding import of_class as _rebuild_from_type_v2

__all__ = ["_rebuild_from_type_v2"]
