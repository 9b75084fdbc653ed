"""Bounded caches for everything that is worked out once per signature."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])

_forgetters: list[Callable[[], None]] = []


def memoize(function: _Function, *, entries: int = 4096, typed: bool = True) -> _Function:
    """Remember a pure function's latest results.

    `0`, `False` and `0.0` are different arguments, but not inside a tuple, and a tensor is hashed
    by identity: validate sizes and dimensions into plain integers before they get here.
    """
    cached = lru_cache(entries, typed=typed)(function)
    _forgetters.append(cached.cache_clear)
    return cast(_Function, cached)


def forget_all() -> None:
    """Empty every cache, because something that results depend on has changed."""
    for forget in _forgetters:
        forget()
