"""`trace`, which is `capture` for code that need not keep to its contract."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

from rushlight._tensor import Tensor
from rushlight.compiler._capturing import Captured
from rushlight.jit._modules import ScriptModule, TracedModule
from rushlight.nn.modules.module import Module

_lenient = functools.partial(Captured, strict=False)


def trace(
    func: Callable[..., Any],
    example_inputs: Any = None,
    *options: Any,
    example_kwarg_inputs: Mapping[str, Any] | None = None,
    **more_options: Any,
) -> Any:
    """A module or a function, captured, and called once on the examples.

    It records again for other shapes, and runs as Python if it reads values, so it never follows the wrong branch.
    """
    if isinstance(func, ScriptModule):
        return func
    if not callable(func):
        raise TypeError(f"trace() takes a function or a module, not {type(func).__name__}")
    if example_inputs is None and example_kwarg_inputs is None:
        raise RuntimeError("example_kwarg_inputs should be a dict, unless there are example_inputs")
    owner = getattr(func, "__self__", None)
    func = owner if isinstance(owner, Module) and func.__name__ == "forward" else func
    traced = TracedModule(func, _lenient) if isinstance(func, Module) else _lenient(func)
    traced(*_positional(example_inputs), **example_kwarg_inputs or {})
    return traced


def trace_module(
    mod: Module, inputs: Mapping[str, Any], *options: Any, example_inputs_is_kwarg: bool = False, **more_options: Any
) -> ScriptModule:
    """`trace`, for each method that has examples under its name."""
    if not isinstance(mod, Module):
        raise AttributeError(f"expected torch.nn.Module as the first argument, but got {type(mod).__name__}")
    traced = TracedModule(mod, _lenient)
    for name, examples in inputs.items():
        if name != "forward":
            vars(traced)[name] = _lenient(getattr(traced, name))
        method = getattr(traced, name)
        method(**examples) if example_inputs_is_kwarg else method(*_positional(examples))
    return traced


def freeze(mod: ScriptModule, preserved_attrs: list[str] | None = None, optimize_numerics: bool = True) -> ScriptModule:
    """The module itself, which must be in evaluation mode. Its weights are packed anyway, while they do not change."""
    if not isinstance(mod, ScriptModule):
        raise RuntimeError("Freezing expects a ScriptModule as input. Use torch.jit.script or torch.jit.trace first.")
    if mod.training:
        raise RuntimeError("Freezing is currently only implemented for modules in eval mode. Call .eval() first.")
    return mod


def optimize_for_inference(mod: ScriptModule, other_methods: list[str] | None = None) -> ScriptModule:
    """`freeze`, of the module in evaluation mode."""
    return freeze(mod.eval())


def _positional(examples: Any) -> tuple[Any, ...]:
    return () if examples is None else (examples,) if isinstance(examples, Tensor | dict) else tuple(examples)
