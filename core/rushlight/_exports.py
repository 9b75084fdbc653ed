"""The `__all__` of a package that gathers its names with `from family import *`, one line for each family."""

from __future__ import annotations

from collections.abc import Mapping


def gathered_names(namespace: Mapping[str, object]) -> list[str]:
    """The public classes and functions among a package's globals.

    Assign it under `if not TYPE_CHECKING`: mypy follows star imports, but takes a computed `__all__` to be empty.
    """
    return sorted(name for name, value in namespace.items() if callable(value) and not name.startswith("_"))
