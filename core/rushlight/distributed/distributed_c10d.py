"""The module in which programs look for the functions of `distributed`, and for the default group."""

# ruff: noqa: F403
from rushlight import distributed as _distributed
from rushlight.distributed import *
from rushlight.distributed._groups import default_group as _get_default_group  # noqa: F401
from rushlight.distributed._groups import default_store as _get_default_store  # noqa: F401

__all__ = vars(_distributed)["__all__"]
