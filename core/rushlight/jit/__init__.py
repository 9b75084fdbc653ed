"""`script` and `trace`, over `compile` and `capture`. TorchScript itself is left out, so `save` and `load` raise."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Final, NamedTuple, TypeVar, cast

from rushlight._autograd.engine import compiled_call
from rushlight._dispatch.shortcuts import is_function
from rushlight.futures import Future
from rushlight.jit._arguments import converting
from rushlight.jit._types import matches as isinstance

if TYPE_CHECKING:
    from rushlight.jit._modules import RecursiveScriptModule, ScriptModule, TracedModule
    from rushlight.jit._tracing import freeze, optimize_for_inference, trace, trace_module

__all__ = [
    "Attribute",
    "Final",
    "RecursiveScriptModule",
    "ScriptModule",
    "TracedModule",
    "annotate",
    "export",
    "fork",
    "freeze",
    "ignore",
    "is_scripting",
    "is_tracing",
    "isinstance",
    "optimize_for_inference",
    "script",
    "script_if_tracing",
    "trace",
    "trace_module",
    "unused",
    "wait",
]

_Value = TypeVar("_Value")


def __getattr__(name: str) -> Any:
    """Those that need `nn` are imported when first named, since most programs come here only for decorators."""
    if name not in __all__:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"rushlight.jit.{'_modules' if name[0].isupper() else '_tracing'}"), name)


def is_scripting() -> bool:
    """False: code always runs as Python."""
    return False


is_tracing = is_scripting


def export(fn: _Value) -> _Value:
    """The function itself."""
    return fn


unused = script_if_tracing = export


def script(obj: _Value, *arguments: Any, **options: Any) -> _Value:
    """A function that converts its arguments to their annotated types, or a compiled module over the same tensors.

    Either runs as Python. A class that is no module is returned as it is.
    """
    if is_function(obj):
        return cast("_Value", converting(obj))
    if inspect.isclass(obj) and not hasattr(obj, "_call_impl"):
        return obj
    from rushlight.jit._modules import RecursiveScriptModule, ScriptModule
    from rushlight.nn import Module

    if not issubclass(type(obj), Module):
        raise TypeError(f"script() takes a function, a class or an instance of a module, not {obj!r}")
    if issubclass(type(obj), ScriptModule):
        return obj
    return cast("_Value", RecursiveScriptModule(cast("Module", obj), _compiled))


def _compiled(module: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arguments, **keywords: compiled_call(module, arguments, keywords)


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
