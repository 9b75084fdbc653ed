"""Symbolic tracing is left out. What only marks code for it has no effect."""

from __future__ import annotations

from typing import TypeVar

__all__ = ["wrap"]

_Value = TypeVar("_Value")


def wrap(fn_or_name: _Value) -> _Value:
    """The function or name itself."""
    return fn_or_name
