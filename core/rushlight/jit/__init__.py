"""TorchScript is left out: scripting a module, `trace`, `save` and `load` raise. Marking code for it has no effect."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, Final, NamedTuple, TypeVar, cast

from rushlight._dispatch.shortcuts import is_function
from rushlight.futures import Future
from rushlight.jit._arguments import converting
from rushlight.jit._types import matches as isinstance

__all__ = [
    "Attribute",
    "Final",
    "annotate",
    "export",
    "fork",
    "ignore",
    "is_scripting",
    "is_tracing",
    "isinstance",
    "script",
    "script_if_tracing",
    "unused",
    "wait",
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

    A class that is no module is returned as it is. A module is refused: it is scripted to be exported.
    """
    if inspect.isclass(obj) and not hasattr(obj, "_call_impl"):
        return obj
    if not is_function(obj):
        raise NotImplementedError("torch.jit.script is not supported by rushlight, except on functions and classes")
    return cast("_Value", converting(obj))


def ignore(drop: Any = False, **options: Any) -> Any:
    """The function itself, as a decorator with or without arguments."""
    return drop if callable(drop) else export


def annotate(the_type: object, the_value: _Value) -> _Value:
    """The value itself."""
    return the_value


class Attribute(NamedTuple):
    """A value, with the type that it would have in TorchScript."""

    value: Any
    type: Any


def fork(func: Callable[..., _Value], *args: Any, **kwargs: Any) -> Future[_Value]:
    """A future for the result of a call, which is made at once."""
    future: Future[_Value] = Future()
    future.set_result(func(*args, **kwargs))
    return future


def wait(future: Future[_Value]) -> _Value:
    """The result of a `fork`."""
    return future.wait()
