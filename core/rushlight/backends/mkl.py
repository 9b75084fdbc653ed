"""MKL, which rushlight does not use."""

from rushlight.backends.cudnn import is_available

__all__ = ["is_available"]
