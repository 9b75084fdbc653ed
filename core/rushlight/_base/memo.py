"""Caches for everything that is worked out once per signature, under one budget.

When the budget is spent they are all emptied, unless the program keeps coming back to layouts that it has used before.
Then the budget grows, so that a model of fixed shapes soon plans nothing, however large it is. Under ever new shapes it
shrinks again: entries that will not be used only cost memory, and the time of the garbage collector.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Forget = Callable[[], None]

Account = tuple[list[_Forget], list[int], _Forget]
"""`(spent, limit, review)`. For each new entry, a cache adds what empties it to `spent`, after a `review` if that has
reached the one number in `limit`."""

FEWEST_ENTRIES, MOST_ENTRIES = 2**7, 2**17


def remembering(function: Callable[..., Any], budget: Account, /) -> Callable[..., Any]:
    """The function behind a cache. `core/csrc/cache.c` does the same, faster."""
    spent, limit, review = budget

    def counted(*arguments: Any, **keywords: Any) -> Any:
        result = function(*arguments, **keywords)
        if len(spent) >= limit[0]:
            review()
        spent.append(forget)
        return result

    cached = lru_cache(None, typed=True)(counted)
    forget = cached.cache_clear
    return cached


try:
    from rushlight._base._cache import remembering as _remembering
except ModuleNotFoundError:
    _remembering = remembering


class _Budget:
    def __init__(self, limit: int) -> None:
        self.limit = [limit]
        self.spent: list[_Forget] = []
        self.account: Account = self.spent, self.limit, self.review
        self.layouts: list[Hashable] = []
        # Hashes of the layouts from as far back as the largest budget would reach, in two halves.
        self._recent, self._older, self._age = set[int](), set[int](), 0

    def review(self) -> None:
        layouts = set(map(hash, self.layouts))
        self.layouts.clear()
        returning = 1 - len(layouts - self._recent - self._older) / len(layouts) if layouts else 1
        self._recent |= layouts
        if returning > 1 / 2 and self.limit[0] < MOST_ENTRIES:
            self.limit[0] *= 2
            return
        self._age += len(self.spent)
        if self._age > MOST_ENTRIES / 2:
            self._recent, self._older, self._age = set(), self._recent, 0
        if returning < 1 / 4:
            self.limit[0] = max(self.limit[0] // 2, FEWEST_ENTRIES)
        self.forget()

    def forget(self) -> None:
        caches = set(self.spent)
        self.spent.clear()
        for forget in caches:
            forget()


_budget, _lasting = _Budget(2**12), _Budget(MOST_ENTRIES)

era = [0]
"""How often everything has been forgotten."""

account = _budget.account
witness = _budget.layouts.append
"""Tell the budget of a layout that no cache holds."""


def memoize(function: _Function, *, lasting: bool = False) -> _Function:
    """Remember a pure function's results. One that is `lasting` has few possible arguments, and a budget apart.

    `0`, `False` and `0.0` are different arguments, but not inside a tuple, and a tensor is hashed
    by identity: validate sizes and dimensions into plain integers before they get here.
    """
    budget = _lasting if lasting else _budget
    return cast(_Function, _remembering(function, budget.account))


def forget_all() -> None:
    """Empty every cache, because something that results depend on has changed."""
    era[0] += 1
    _budget.forget()
    _lasting.forget()
