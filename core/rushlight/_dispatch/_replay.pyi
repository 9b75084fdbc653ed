from collections.abc import Callable
from typing import Any

from rushlight._base.memo import Account
from rushlight._dispatch.array import Array, Storage
from rushlight._dispatch.replay import _Unaccelerated
from rushlight.plugin._call import Spec

Replay = _Unaccelerated

def configure(
    storage: type,
    array: type,
    audience: list[Any],
    clock: list[int],
    refuse: Callable[[Any, MemoryError], object],
    /,
) -> None: ...

class Shortcut:
    """`learn(function, arguments, keywords or None, leaves)` gives the Program for a hot signature, or None."""

    def __init__(
        self, function: Callable[..., Any], learn: Callable[..., object], budget: Account, varying: bool, large: int, /
    ) -> None: ...

def configure_shortcuts(
    listeners: list[Any],
    unobserved: Callable[[], bool],
    array_classes: set[Any],
    key_classes: set[type],
    standing: list[Callable[[Any], object]],
    patience: list[int],
    /,
) -> None: ...

class Program:
    """An instruction is a function, its operands, and the registers that die after it. Operand ~i is constant i.

    If one raises, `recover(error, position)` raises in turn, or returns to decline the call.
    """

    def __init__(
        self,
        arguments: int,
        constants: tuple[object, ...],
        instructions: tuple[tuple[Callable[..., Any], tuple[int, ...], tuple[int, ...]], ...],
        operand_count: int,
        recover: Callable[[BaseException, int], None],
        launches: int,
        elements: int,
        /,
    ) -> None: ...

# For programs to call. They trust their arguments.

def storage_of(array: Array, /) -> Storage: ...
def offset_of(array: Array, /) -> int: ...
def handle_of(storage: Storage, /) -> Any: ...
def storage(handle: Any, spec: Spec, watched: bool, version: int, /) -> Storage: ...
def array(cls: type[Array], storage: Storage, spec: Spec, offset: int, /) -> Array: ...
def as_tuple(*items: object) -> tuple[object, ...]: ...
def as_list(*items: object) -> list[object]: ...
def first(value: object, /) -> object: ...
def instance(cls: type, /) -> object:
    """One whose slots are not set."""

def assign(target: object, /, *names_and_values: object) -> object:
    """The target, once those attributes are set."""

def attribute_or_self(owner: object, name: str, /) -> object:
    """The attribute, unless it is None."""

def writable_apart(target: Storage, /, *others: Storage) -> object:
    """NotImplemented if the target is read-only, or `may_alias` one of the others."""

def advance_version(storage: Storage, count: int, /) -> None: ...
