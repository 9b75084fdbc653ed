"""oneDNN, which rushlight does not use."""

from rushlight.backends.cudnn import is_available

__all__ = ["enabled", "is_available"]

enabled = True
