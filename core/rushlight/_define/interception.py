"""Lets `__torch_function__` and autocast take a call before its op does. Until either is used, that costs one test."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rushlight._tensor import Tensor

Interceptor = Callable[[Callable[..., Any], tuple[Any, ...], dict[str, Any]], Any]
"""From a public function and its arguments to the call's result, or to DECLINED."""

DECLINED: Any = object()

interceptors: list[Interceptor] = []


class _State(threading.local):
    subclasses = True
    """Whether subclasses of Tensor are asked. They are not while an op runs on their behalf."""


_state = _State()


def intercept(function: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """The result from the first interceptor that takes the call, or DECLINED."""
    for interceptor in tuple(interceptors):
        if (result := interceptor(function, arguments, keywords)) is not DECLINED:
            return result
    return DECLINED


def interceptable(call: Callable[..., Any]) -> Callable[..., Any]:
    """A function that offers its calls to the interceptors."""

    @functools.wraps(call)
    def offered(*arguments: Any, **keywords: Any) -> Any:
        result = intercept(offered, arguments, keywords)
        return call(*arguments, **keywords) if result is DECLINED else result

    return offered


@contextmanager
def plain_tensors() -> Iterator[None]:
    """Inside this context, an instance of a subclass of Tensor is a tensor like any other."""
    outer, _state.subclasses = _state.subclasses, False
    try:
        yield
    finally:
        _state.subclasses = outer


def overriding(values: Iterable[Any]) -> list[Any]:
    """One value of each class whose `__torch_function__` is to be asked: from left to right, but subclasses first."""
    found: list[Any] = []
    for value in values:
        for item in value if type(value) in (list, tuple) else (value,):
            kind = type(item)
            if kind is not Tensor and _overrides(kind) and not any(kind is type(each) for each in found):
                bases = [at for at, each in enumerate(found) if issubclass(kind, type(each))]
                found.insert(bases[0] if bases else len(found), item)
    return found


def _overrides(kind: type) -> bool:
    if issubclass(kind, Tensor):
        return _state.subclasses and kind._propagates
    return hasattr(kind, "__torch_function__")


def ask_overrides(
    function: Callable[..., Any],
    arguments: tuple[Any, ...],
    keywords: Mapping[str, Any],
    candidates: Iterable[Any] | None = None,
) -> Any:
    """The first answer from a `__torch_function__` of the arguments, or DECLINED if none has one."""
    found = overriding((*arguments, *keywords.values()) if candidates is None else candidates)
    if not found:
        return DECLINED
    kinds = tuple(map(type, found))
    for each in found:
        if (result := each.__torch_function__(function, kinds, arguments, dict(keywords))) is not NotImplemented:
            return result
    raise TypeError(
        f"no implementation found for 'torch.{function.__name__}' on types that implement __torch_function__: "
        f"{list(kinds)}"
    )
