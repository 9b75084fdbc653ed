"""Python's `multiprocessing`, and `spawn`. Through either module, a tensor that is sent is shared."""

import multiprocessing as _standard
from multiprocessing import *  # noqa: F403
from typing import TYPE_CHECKING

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

_strategy = "file_descriptor"


def get_all_sharing_strategies() -> set[str]:
    """The names that `set_sharing_strategy` accepts."""
    return {"file_descriptor", "file_system"}


def get_sharing_strategy() -> str:
    """The name that was last set."""
    return _strategy


def set_sharing_strategy(new_strategy: str) -> None:
    """Changes nothing: programs choose `file_system` when tensors use up open files, which here they never do."""
    global _strategy
    if new_strategy not in get_all_sharing_strategies():
        raise AssertionError(f"invalid sharing strategy {new_strategy!r}; choose file_descriptor or file_system")
    _strategy = new_strategy
