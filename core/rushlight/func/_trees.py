"""Values in nested tuples, lists and dictionaries, which are called trees."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any


def mapped(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """A tree of the function's results on each leaf, and on whatever the other trees have in its place."""
    if not isinstance(tree, (tuple, list, dict)):
        return function(tree, *others)
    keys = list(tree) if isinstance(tree, dict) else range(len(tree))
    for other in others:
        if not isinstance(other, dict if isinstance(tree, dict) else (tuple, list)) or len(other) != len(tree):
            raise ValueError(f"expected the structure of a {type(tree).__name__} of {len(tree)}, but got {other!r}")
    items = [mapped(function, tree[key], *(other[key] for other in others)) for key in keys]
    if isinstance(tree, dict):
        return dict(zip(keys, items, strict=True))
    return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)


def leaves(tree: Any) -> list[Any]:
    """The values, depth first."""
    found: list[Any] = []
    mapped(found.append, tree)
    return found


def refilled(tree: Any, values: Iterable[Any]) -> Any:
    """The tree with other leaves."""
    supply = iter(values)
    return mapped(lambda _: next(supply), tree)
