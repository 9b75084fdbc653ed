"""The memory behind tensors."""

from rushlight._storages import TypedStorage, UntypedStorage

__all__ = ["TypedStorage", "UntypedStorage"]
