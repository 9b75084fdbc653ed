"""Skips the Python of a function that keeps getting the same kind of arguments.

A call's signature is the specs of its arrays, and the values of its other arguments. Once a signature is hot, the
function is rehearsed on stand-ins, and its launches are fused and assembled into a program, which gives the same bits.
Any call that has no signature, that someone is watching, or that its program declines, goes to the function itself; as
do all calls where `core/csrc` was not built.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from types import EllipsisType, FunctionType
from typing import Any, TypeGuard, TypeVar, cast

from rushlight._base import memo, scopes
from rushlight._base.dtypes import DType
from rushlight._base.formats import Layout, MemoryFormat
from rushlight._base.size import Size
from rushlight._dispatch import replay  # noqa: F401 (configures the extension)
from rushlight._dispatch.array import Array
from rushlight._dispatch.interpreters import thread
from rushlight.plugin._call import Spec
from rushlight.plugin._device import Device, has_local_default

_Function = TypeVar("_Function", bound=Callable[..., Any])

array_classes: set[type[Array]] = set()
"""Those whose instances may be arguments. A subclass is not one of them, since it may behave otherwise."""

key_classes: set[type] = {DType, Device, EllipsisType, Layout, MemoryFormat, Size, Spec}
"""Immutable arguments besides None, bools, ints, floats, strings and slices. Any may be in a list or a tuple."""

standing: list[Callable[[Any], object]] = []
"""One function, from an array whose storage is watched to what else a signature must say of it, or None if it cannot.
Its results are compared by identity, and live for good."""

watchers: list[Callable[[], object]] = [lambda: thread.entries, has_local_default]
"""Each says whether something in this thread could change what a call does. They are asked if there are `listeners`."""

patience = [128]
"""A signature is hot after so many calls, which take about as long as a rehearsal; or after fewer on large arrays."""

LARGE = 2**20
"""So many elements are worth fusing even for one call."""


def _unobserved() -> bool:
    for watches in watchers:  # noqa: SIM110 (twice as fast)
        if watches():
            return False
    return True


try:
    from rushlight._dispatch._replay import Shortcut, configure_shortcuts
except ModuleNotFoundError:
    _FUNCTION_CLASSES: tuple[type, ...] = (FunctionType,)
else:
    configure_shortcuts(scopes.listeners, _unobserved, array_classes, key_classes, standing, patience)
    _FUNCTION_CLASSES = (FunctionType, Shortcut)

BUILT = len(_FUNCTION_CLASSES) > 1


def is_function(value: object) -> TypeGuard[FunctionType]:
    """Whether a value is a Python function, perhaps behind a shortcut."""
    return isinstance(value, _FUNCTION_CLASSES)


class Shortcuts:
    """Makes them by the `Rehearsal` of a module, which is imported when the first signature gets hot."""

    def __init__(self, module: str) -> None:
        self._module = module

    def __call__(self, function: _Function, *, large: int = 0, varying: bool = False) -> _Function:
        """The same function, without its attributes. Unless it is 0, an array of `large` elements is hot at once.

        With `varying`, floats are no part of a signature. The function must then pass each on to kernels as it is, and
        never branch on one.
        """
        if not BUILT:
            return function
        return cast("_Function", Shortcut(function, self._learn, memo.account, varying, large))

    def _learn(self, *call: Any) -> object:
        return importlib.import_module(self._module).Rehearsal.program_of(*call)


array_shortcut = Shortcuts("rushlight._dispatch.rehearsing")
"""For a function of arrays that are no tensors."""
