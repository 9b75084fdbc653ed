"""Symbolic tracing is left out. What only marks code for it has no effect."""

from __future__ import annotations

from typing import TypeVar

from rushlight._compat.left_out import members_of

__all__ = ["wrap"]
__path__: list[str] = []  # so that its submodules can be imported

_Value = TypeVar("_Value")

__getattr__ = members_of(__name__)


def wrap(fn_or_name: _Value) -> _Value:
    """The function or name itself."""
    return fn_or_name
