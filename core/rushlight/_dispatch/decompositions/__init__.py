"""The optional kernels, written in terms of the required ones."""

from rushlight.plugin._backend import Launch
from rushlight.plugin._call import Call


def decompose(call: Call) -> Launch | None:
    """A launch for a real, uniform call on at least 32-bit types, or None if its kernel has no decomposition."""
    return None
