"""The layers and losses as functions, one private module per family. Each lists its functions in its own `__all__`."""

# ruff: noqa: F403
from typing import TYPE_CHECKING as _TYPE_CHECKING

from rushlight._exports import gathered_names as _gathered_names
from rushlight.nn.functional._linear import *

if not _TYPE_CHECKING:
    __all__ = _gathered_names(globals())
