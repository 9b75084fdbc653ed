"""How a package offers its names: gathered from its modules, or loaded on first use."""

from __future__ import annotations

import importlib
import importlib.util
from collections.abc import Callable, Mapping
from typing import Any

from rushlight._compat.left_out import members_of


def gathered_names(namespace: Mapping[str, object]) -> list[str]:
    """The `__all__` of a package that has a line `from family import *` for each family.

    Assign it under `if not TYPE_CHECKING`: mypy follows star imports, but takes a computed `__all__` to be empty.
    """
    return sorted(name for name, value in namespace.items() if callable(value) and not name.startswith("_"))


def public_module(name: str) -> str:
    """The module through which users reach a definition: `rushlight.linalg` for one in `rushlight.linalg._solving`."""
    return name.partition("._")[0]


def lazy_members(package: str, missing: str = "") -> Callable[[str], Any]:
    """The `__getattr__` of a package whose modules are imported when they are first named.

    `missing` names functions and classes that PyTorch has there, and that raise when they are called.
    """

    def member(name: str) -> Any:
        if name in missing.split():
            return members_of(package)(name)
        if name.isidentifier() and not name.startswith("__") and importlib.util.find_spec(f"{package}.{name}"):
            return importlib.import_module(f"{package}.{name}")
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return member
