"""Training across processes is left out. Programs may ask whether it is there."""

from rushlight._unsupported import members_of

__all__ = ["is_available", "is_initialized"]

__getattr__ = members_of(__name__)


def is_available() -> bool:
    """False."""
    return False


is_initialized = is_available
