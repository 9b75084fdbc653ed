"""The memory behind tensors."""

from rushlight._ops.memory.storages import TypedStorage, UntypedStorage

__all__ = ["TypedStorage", "UntypedStorage"]
