"""Subclasses of Tensor: ops on their instances give instances, or whatever their `__torch_function__` says."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from rushlight._define import method, view_of
from rushlight._define.forms import METHODS, Form, register_method
from rushlight._define.interception import ask_overrides, interceptable, interceptors, plain_tensors
from rushlight._dispatch.array import wrap
from rushlight._ops.memory.copying import pass_through
from rushlight._tensor import Tensor

# For speed these go straight to their definitions, until there is a subclass to ask.
_UNCHECKED = "__getitem__ __setitem__ __neg__ __pos__ __abs__ __invert__ T mT H mH real imag data".split()


@method
def as_subclass(input: Tensor, cls: type[Tensor]) -> Tensor:
    """An alias, with the same history, whose class is a subclass of Tensor."""
    if not (isinstance(cls, type) and issubclass(cls, Tensor)):
        raise TypeError(f"cls must be a subclass of Tensor, not {cls!r}")
    alias = view_of(input, input._spec, 0, "AliasBackward0", pass_through)
    alias.__class__ = cls
    return alias


def _make_subclass(cls: type[Tensor], data: Tensor, require_grad: bool = False) -> Tensor:
    """A leaf of a subclass of Tensor over the same memory."""
    result = wrap(cls, data._storage, data._spec, data._offset)
    result.requires_grad = require_grad
    return result


def __torch_function__(
    cls: type[Tensor],
    func: Callable[..., Any],
    types: Sequence[type],
    args: Sequence[Any] = (),
    kwargs: dict[str, Any] | None = None,
) -> Any:
    """Run an op as on plain tensors, and give the tensors that it returns this class."""
    if not all(issubclass(cls, each) for each in types):
        return NotImplemented
    with plain_tensors():
        return _as_instances(func(*args, **kwargs or {}), cls)


def _as_instances(result: Any, cls: type[Tensor]) -> Any:
    if isinstance(result, Tensor):
        return result if isinstance(result, cls) else as_subclass(result, cls)
    if isinstance(result, (tuple, list)) and any(isinstance(item, (Tensor, tuple, list)) for item in result):
        return type(result)([_as_instances(item, cls) for item in result])
    return result


def _init_subclass(cls: type[Tensor], /, **keywords: Any) -> None:
    super(Tensor, cls).__init_subclass__(**keywords)
    cls._propagates |= "__torch_function__" in vars(cls)
    if cls._propagates:
        _start_asking()


@functools.cache
def _start_asking() -> None:
    interceptors.insert(0, ask_overrides)
    for name in _UNCHECKED:
        call = METHODS[name].call
        is_property = isinstance(call, property)
        setattr(Tensor, name, call.getter(interceptable(call.fget)) if is_property else interceptable(call))


register_method("_make_subclass", Form(staticmethod(_make_subclass), _make_subclass))
register_method("__torch_function__", Form(classmethod(__torch_function__), __torch_function__))
setattr(Tensor, "__init_subclass__", classmethod(_init_subclass))  # noqa: B010
