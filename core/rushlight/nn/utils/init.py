"""Building a module whose values are about to be replaced."""

from __future__ import annotations

from typing import Any, TypeVar

from rushlight.nn.init import _skipping
from rushlight.nn.modules.module import Module

__all__ = ["skip_init"]

_Module = TypeVar("_Module", bound=Module)


def skip_init(module_cls: type[_Module], *args: Any, **kwargs: Any) -> _Module:
    """Build a module while the functions of `nn.init` do nothing, which leaves its tensors uninitialised."""
    if not issubclass(module_cls, Module):
        raise RuntimeError(f"Expected a Module; got {module_cls}")
    token = _skipping.set(True)
    try:
        return module_cls(*args, **kwargs)
    finally:
        _skipping.reset(token)
