"""`torch._utils`, whose functions make the tensors of a pickle."""

from rushlight.serialization._rebuilding import REBUILDERS

_REBUILDERS = {each.__name__: each for each in REBUILDERS if each.__module__ == "torch._utils"}

globals().update(_REBUILDERS)
__all__ = list(_REBUILDERS)
