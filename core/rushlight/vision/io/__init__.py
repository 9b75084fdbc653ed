"""Reads and writes image files as tensors."""

# ruff: noqa: F403
import typing as _typing

from rushlight._base.exports import gathered_names as _gathered_names
from rushlight.vision.io.image import *

if not _typing.TYPE_CHECKING:
    __all__ = _gathered_names(globals())
