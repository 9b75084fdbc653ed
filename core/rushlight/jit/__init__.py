"""TorchScript is left out: scripting a module, `trace`, `save` and `load` raise. Marking code for it has no effect."""

from __future__ import annotations

import inspect
from typing import Any, Final, TypeVar, cast

from rushlight.jit._arguments import converting

__all__ = [
    "Final",
    "annotate",
    "export",
    "ignore",
    "is_scripting",
    "is_tracing",
    "script",
    "script_if_tracing",
    "unused",
]

_Value = TypeVar("_Value")


def is_scripting() -> bool:
    """False: code always runs as Python."""
    return False


is_tracing = is_scripting


def export(fn: _Value) -> _Value:
    """The function itself."""
    return fn


unused = script_if_tracing = export


def script(obj: _Value, *arguments: Any, **options: Any) -> _Value:
    """A Python function that runs eagerly, on arguments converted to their annotated types.

    Anything else is refused: a module is scripted to be exported.
    """
    if not inspect.isfunction(obj):
        raise NotImplementedError("torch.jit.script is not supported by rushlight, except on functions")
    return cast("_Value", converting(obj))


def ignore(drop: Any = False, **options: Any) -> Any:
    """The function itself, as a decorator with or without arguments."""
    return drop if callable(drop) else export


def annotate(the_type: object, the_value: _Value) -> _Value:
    """The value itself."""
    return the_value
