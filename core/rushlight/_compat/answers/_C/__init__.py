"""`torch._C`, the extension module, of which libraries ask about the state of the program."""

from __future__ import annotations

import rushlight as _VariableFunctionsClass  # pickles take the built-in functions from it
from rushlight._base.scopes import Scope, Undo
from rushlight._tensor import Tensor as TensorBase
from rushlight._tensor import modes
from rushlight.overrides import TorchFunctionMode, _get_current_function_mode_stack

__all__ = [
    "DisableTorchFunction",
    "DisableTorchFunctionSubclass",
    "TensorBase",
    "_VariableFunctionsClass",
    "_disabled_torch_function_impl",
    "_get_tracing_state",
    "_is_torch_function_enabled",
    "_is_torch_function_mode_enabled",
]


def _get_tracing_state() -> None:
    """None: TorchScript's tracer never runs."""


_disabled_torch_function_impl = staticmethod(modes.not_overriding)


class DisableTorchFunctionSubclass(Scope):
    """Inside this context, an instance of a subclass of Tensor is a tensor like any other."""

    def _begin(self) -> Undo:
        return modes.thread.hide(lambda each: each is modes.SUBCLASSES)


class DisableTorchFunction(Scope):
    """Inside this context no `__torch_function__` is asked, be it a subclass's or a mode's."""

    def _begin(self) -> Undo:
        return modes.thread.hide(lambda each: each is modes.SUBCLASSES or isinstance(each, TorchFunctionMode))


def _is_torch_function_enabled() -> bool:
    return modes.SUBCLASSES in modes.thread.entries


def _is_torch_function_mode_enabled() -> bool:
    return bool(_get_current_function_mode_stack())
