"""Once `torch` is rushlight, our classes and functions say that they are PyTorch's.

A pickle records `__module__`, so this is what lets PyTorch open the pickles of such a program.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable
from types import ModuleType

from rushlight._autograd.graph import RemovableHandle
from rushlight._base.exports import public_module
from rushlight._define.results import RESULT_TYPES
from rushlight._dispatch.shortcuts import is_function
from rushlight._runtime.startup._rushlight_aliasing import RELEASES, their_module
from rushlight._tensor import Tensor


def rename_all() -> None:
    """Rename what has been defined so far."""
    _rename(vars(Tensor).values(), "rushlight")
    _rename([RemovableHandle], "rushlight.utils.hooks")  # which may not have been imported
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "rushlight" and name == public_module(name) and ".plugin" not in name:
            rename_members(name, module)


def rename_members(home: str, module: ModuleType) -> None:
    """Rename what a public module defines, itself or in private modules of its own."""
    _rename([each for name, each in vars(module).items() if _is_named(each, name)], home)
    _rename(RESULT_TYPES.values(), "rushlight.return_types")  # a namespace brings its own
    if (theirs := their_module(home)) not in RELEASES:
        sys.modules.setdefault(theirs, module)  # `inspect` and `typing` look for it there


def _is_named(value: object, name: str) -> bool:
    return (isinstance(value, type) or is_function(value)) and value.__qualname__ == name


def _rename(values: Iterable[object], home: str) -> None:
    for value in values:
        if (isinstance(value, type) or is_function(value)) and public_module(str(value.__module__)) == home:
            value.__module__ = their_module(home)
