"""`torch.storage`, by which a plain pickle makes a storage."""

from rushlight.serialization._plain import storage_from_bytes as _load_from_bytes

__all__ = ["_load_from_bytes"]
