"""Apple's GPUs, which are available only if a plugin claims `mps`."""

from rushlight.mps import is_available

__all__ = ["is_available", "is_built"]

is_built = is_available
