"""`compile`, which here runs its model eagerly, and the functions that only give a compiler hints."""

from __future__ import annotations

from typing import Any, TypeVar

__all__ = [
    "allow_in_graph",
    "compile",
    "cudagraph_mark_step_begin",
    "disable",
    "is_compiling",
    "is_dynamo_compiling",
    "is_exporting",
    "reset",
]

_Value = TypeVar("_Value")


def compile(model: Any = None, **options: Any) -> Any:
    """A callable that does what `model` does, eagerly; or without `model` a decorator. The options have no effect.

    A module is wrapped as PyTorch wraps it, so that it is `_orig_mod` and the keys of checkpoints agree.
    """
    from rushlight.nn import Module
    from rushlight.nn.modules._compiled import OptimizedModule

    if model is None:
        return lambda model: compile(model, **options)
    if not callable(model):
        raise TypeError(f"compile() takes a function or a module, not {type(model).__name__}")
    return OptimizedModule(model) if isinstance(model, Module) and not options.get("disable") else model


def allow_in_graph(fn: _Value) -> _Value:
    """The function itself."""
    return fn


def disable(fn: Any = None, recursive: bool = True, *, reason: str | None = None) -> Any:
    """The function itself, as a decorator with or without arguments."""
    return allow_in_graph if fn is None else fn


def is_compiling() -> bool:
    """False: nothing is ever compiled."""
    return False


is_dynamo_compiling = is_exporting = is_compiling


def reset() -> None:
    """Return at once, as there is no compiled code to forget."""


cudagraph_mark_step_begin = reset
