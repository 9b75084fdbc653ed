"""The layers and losses as functions, one private module per family. Each lists its functions in its own `__all__`."""

# ruff: noqa: F403
import typing as _typing

from rushlight._exports import gathered_names as _gathered_names
from rushlight.nn.functional._linear import *

if not _typing.TYPE_CHECKING:
    __all__ = _gathered_names(globals())
