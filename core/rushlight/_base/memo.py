"""Caches for everything that is worked out once per signature, under one budget.

When the budget is spent they are all emptied, unless the program keeps coming back to layouts that it has used before.
Then the budget grows, so that a model of fixed shapes soon plans nothing, however large it is. Under ever new shapes it
shrinks again: entries that will not be used only cost memory, and the time of the garbage collector.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Forget = Callable[[], None]

FEWEST_ENTRIES, MOST_ENTRIES = 2**8, 2**17
_MOST_FINGERPRINTS = 2**16


def remembering(function: Callable[..., Any], added: Callable[[_Forget], None], /) -> Callable[..., Any]:
    """The function behind a cache, which passes what empties it to `added` for each new entry.

    `core/csrc/cache.c` does the same, faster.
    """

    def counted(*arguments: Any, **keywords: Any) -> Any:
        result = function(*arguments, **keywords)
        added(forget)
        return result

    cached = lru_cache(None, typed=True)(counted)
    forget = cached.cache_clear
    return cached


try:
    from rushlight._base._cache import remembering as _remembering
except ModuleNotFoundError:
    _remembering = remembering


class _Budget:
    def __init__(self) -> None:
        self.limit = 2**12
        self.spent: list[_Forget] = []
        self._fingerprints: set[int] = set()
        self._known = self._layouts = 0

    def spend(self, forget: _Forget) -> None:
        if len(self.spent) >= self.limit:
            self._review()
        self.spent.append(forget)

    def witness(self, fingerprint: int) -> None:
        self._layouts += 1
        self._fingerprints.add(fingerprint)

    def _review(self) -> None:
        known = len(self._fingerprints)
        returning = 1 - (known - self._known) / self._layouts if self._layouts else 1
        if known > _MOST_FINGERPRINTS:
            self._fingerprints.clear()
        self._known, self._layouts = len(self._fingerprints), 0
        if returning > 1 / 2 and self.limit < MOST_ENTRIES:
            self.limit *= 2
            return
        if returning < 1 / 4:
            self.limit = max(self.limit // 2, FEWEST_ENTRIES)
        spent, self.spent = self.spent, []
        for forget in set(spent):
            forget()


_budget = _Budget()
_lasting: set[_Forget] = set()

witness = _budget.witness
"""Tell the budget, by a hash of its values, of a layout that no cache holds."""


def memoize(function: _Function, *, lasting: bool = False) -> _Function:
    """Remember a pure function's results. One that is `lasting` has few possible arguments, and needs no budget.

    `0`, `False` and `0.0` are different arguments, but not inside a tuple, and a tensor is hashed
    by identity: validate sizes and dimensions into plain integers before they get here.
    """
    return cast(_Function, _remembering(function, _lasting.add if lasting else _budget.spend))


def forget_all() -> None:
    """Empty every cache, because something that results depend on has changed."""
    for forget in {*_lasting, *_budget.spent}:
        forget()
