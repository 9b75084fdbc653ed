"""Bounded caches for everything that is worked out once per signature."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])

PER_OP = 128
"""Entries for a cache that serves one quick op. Under ever new shapes, more would outgrow the processor's cache, and
then evicting an entry takes as long as making it."""

_forgetters: list[Callable[[], None]] = []


def remembering(function: Callable[..., Any], entries: int, /) -> tuple[Callable[..., Any], Callable[[], None]]:
    """The function behind a cache, and what empties that. `core/csrc/cache.c` does the same, faster."""
    cached = lru_cache(entries, typed=True)(function)
    return cached, cached.cache_clear


try:
    from rushlight._base._cache import remembering as _remembering
except ModuleNotFoundError:
    _remembering = remembering


def memoize(function: _Function, *, entries: int = 4096) -> _Function:
    """Remember a pure function's latest results.

    `0`, `False` and `0.0` are different arguments, but not inside a tuple, and a tensor is hashed
    by identity: validate sizes and dimensions into plain integers before they get here.
    """
    cached, forget = _remembering(function, entries)
    _forgetters.append(forget)
    return cast(_Function, cached)


def forget_all() -> None:
    """Empty every cache, because something that results depend on has changed."""
    for forget in _forgetters:
        forget()
