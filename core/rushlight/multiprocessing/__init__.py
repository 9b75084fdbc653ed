"""Python's `multiprocessing`, in which a shared tensor stays shared when it is sent.

A tensor among the arguments of a spawned process is shared as it goes. Any other travels as a copy, which outlives
its sender and holds no file open.
"""

import multiprocessing as _standard
from multiprocessing import *  # noqa: F403
from typing import TYPE_CHECKING

import rushlight.nn.parameter  # noqa: F401 (its classes must exist to be registered)
from rushlight._ops.memory.sharing import register_reductions
from rushlight.multiprocessing.spawn import (
    ProcessContext,
    ProcessExitedException,
    ProcessRaisedException,
    spawn,
    start_processes,
)

if not TYPE_CHECKING:
    __all__ = [
        *_standard.__all__,
        "ProcessContext",
        "ProcessExitedException",
        "ProcessRaisedException",
        "get_all_sharing_strategies",
        "get_sharing_strategy",
        "set_sharing_strategy",
        "spawn",
        "start_processes",
    ]

register_reductions()

_strategy = "file_descriptor"


def get_all_sharing_strategies() -> set[str]:
    """The names that `set_sharing_strategy` accepts."""
    return {"file_descriptor", "file_system"}


def get_sharing_strategy() -> str:
    """The name that was last set."""
    return _strategy


def set_sharing_strategy(new_strategy: str) -> None:
    """Changes nothing: programs choose `file_system` when batches use up open files, which here they never do."""
    global _strategy
    if new_strategy not in get_all_sharing_strategies():
        raise AssertionError(f"invalid sharing strategy {new_strategy!r}; choose file_descriptor or file_system")
    _strategy = new_strategy
