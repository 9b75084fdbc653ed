"""The ops that `library` has defined, as `ops.namespace.name`."""

from __future__ import annotations

from typing import Any, NoReturn

from rushlight.library._operator import OPERATORS

__all__ = ["load_library"]


class _Namespace:
    def __init__(self, name: str) -> None:
        self.name = name

    def __getattr__(self, name: str) -> Any:
        qualname = f"{vars(self).get('name')}::{name}"
        overloads = {key.partition(".")[2]: op for key, op in OPERATORS.items() if key.partition(".")[0] == qualname}
        if not overloads:
            raise AttributeError(f"'_OpNamespace' '{vars(self).get('name')}' object has no attribute '{name}'")
        op = overloads.pop("", None) or next(iter(overloads.values()))
        vars(op).update(overloads)
        return op


def load_library(path: str) -> NoReturn:
    """Refuse an extension, which would need libtorch."""
    raise OSError(f"Could not load {path}: it is linked to PyTorch's C++ library, and so cannot work with rushlight")


def __getattr__(name: str) -> _Namespace:
    if name.startswith("__") or name in ("aten", "prims"):  # PyTorch's own have stand-ins
        raise AttributeError(name)
    return _Namespace(name)
