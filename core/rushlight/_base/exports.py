"""How a package offers its names: gathered from its modules."""

from __future__ import annotations

from collections.abc import Mapping


def gathered_names(namespace: Mapping[str, object]) -> list[str]:
    """The `__all__` of a package that has a line `from family import *` for each family.

    Assign it under `if not TYPE_CHECKING`: mypy follows star imports, but takes a computed `__all__` to be empty.
    """
    return sorted(name for name, value in namespace.items() if callable(value) and not name.startswith("_"))


def public_module(name: str) -> str:
    """The module through which users reach a definition: `rushlight.linalg` for one in `rushlight.linalg._solving`."""
    return name.partition("._")[0]
