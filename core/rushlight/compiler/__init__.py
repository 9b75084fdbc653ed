"""Two ways to run many ops as one: `compile`, which defers them, and `capture`, which freezes them."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

from rushlight._autograd.engine import compiled_call
from rushlight._dispatch import deferring, shortcuts
from rushlight.compiler._exporting import exporting

__all__ = [
    "allow_in_graph",
    "capture",
    "compile",
    "cudagraph_mark_step_begin",
    "disable",
    "explain",
    "is_compiling",
    "is_dynamo_compiling",
    "is_exporting",
    "reset",
]

_Value = TypeVar("_Value")
_Function = TypeVar("_Function", bound=Callable[..., Any])


def compile(model: Any = None, **options: Any) -> Any:
    """A callable that gives what `model` gives, but whose ops wait, to be fused; or without `model` a decorator.

    All of its Python runs on every call. Of PyTorch's options only `disable` has an effect. A module is wrapped as
    PyTorch wraps it, so that it is `_orig_mod` and the keys of checkpoints agree.
    """
    from rushlight.nn import Module
    from rushlight.nn.modules._compiled import OptimizedModule

    if model is None:
        return lambda model: compile(model, **options)
    if not callable(model):
        raise TypeError(f"compile() takes a function or a module, not {type(model).__name__}")
    if options.get("disable"):
        return model
    if isinstance(model, Module):
        return OptimizedModule(model)

    @functools.wraps(model)
    def compiled(*arguments: Any, **keywords: Any) -> Any:
        return compiled_call(model, arguments, keywords)

    return compiled


def capture(function: _Function) -> _Function:
    """A function that records what this one does to tensors, and once two recordings agree repeats that without Python.

    Each call has the effect of one call of the function. Tensors stay live: arguments, parameters, buffers and
    gradients. So do generators, optimisers and schedulers. Any other state of Python is frozen. It raises RuntimeError
    if the function reads a value to the host, or does something else the second time.
    """
    from rushlight.compiler._capturing import Captured

    if not callable(function):
        raise TypeError(f"capture() takes a function or a module, not {type(function).__name__}")
    return cast("_Function", Captured(function, strict=True))


def explain(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> str:
    """Call a function once, compiled, and describe each segment: what was fused in it, and what ended it, and where."""
    from rushlight.compiler._explaining import explanation

    return explanation(function, arguments, keywords)


def allow_in_graph(fn: _Value) -> _Value:
    """The function itself."""
    return fn


def disable(fn: Any = None, recursive: bool = True, *, reason: str | None = None) -> Any:
    """The function itself, as a decorator with or without arguments: `compile` can take any code."""
    return allow_in_graph if fn is None else fn


def is_exporting() -> bool:
    """Whether this thread is recording a model for `export` or for ONNX."""
    return exporting.format is not None


def is_compiling() -> bool:
    """`is_exporting`. Under `compile` code is not traced but run, on tensors that have values."""
    return is_exporting()


def is_dynamo_compiling() -> bool:
    """False: no bytecode is ever traced."""
    return False


def reset() -> None:
    """Forget the segments that `compile` has met."""
    if shortcuts.BUILT:
        deferring.flush("a reset")
        importlib.import_module("rushlight._dispatch.segments").forget()


def cudagraph_mark_step_begin() -> None:
    """Return at once: no result of a compiled function is overwritten by a later call."""
