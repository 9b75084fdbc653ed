"""TorchScript is left out: `script`, `trace`, `save` and `load` raise. What only marks code for it has no effect."""

from __future__ import annotations

from typing import Any, Final, TypeVar

from rushlight._unsupported import members_of

__all__ = ["Final", "annotate", "export", "ignore", "is_scripting", "is_tracing", "unused"]

_Value = TypeVar("_Value")

__getattr__ = members_of(__name__)


def is_scripting() -> bool:
    """False: code always runs as Python."""
    return False


is_tracing = is_scripting


def export(fn: _Value) -> _Value:
    """The function itself."""
    return fn


unused = export


def ignore(drop: Any = False, **options: Any) -> Any:
    """The function itself, as a decorator with or without arguments."""
    return drop if callable(drop) else export


def annotate(the_type: object, the_value: _Value) -> _Value:
    """The value itself."""
    return the_value
