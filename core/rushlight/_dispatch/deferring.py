"""Lets launches wait in a queue while Python runs on, so that they can be improved together. This is `compile`.

In the thread that defers, new memory is only promised, and each storage that a launch touches holds a cell in place of
its handle. The cell knows whether the queue has work on it. So whoever asks for the handle, in any thread, first runs
the queue, and nobody can tell that anything waited. A launch runs at once if it may raise, if other code may share its
memory, or if an interpreter is listening. `core/csrc/queue.c` does all that; where it was not built, nothing waits.
"""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from rushlight._base import memo

programs: dict[bytes, Any] = {}
"""For each queue that `segments.py` has been through, by its description: its program, or None to run it as it is."""

witnesses: list[Callable[..., None]] = []
"""What `segments.py` shows each queue that runs."""


def _learn(*queue: Any) -> Any:
    return importlib.import_module("rushlight._dispatch.segments").learn(*queue)


try:
    from rushlight._dispatch import _replay as native
except ImportError:
    if not TYPE_CHECKING:
        begin, end, flush = lambda inferring: False, lambda: None, lambda reason: None

        def at_once(function, /, *arguments):
            return function(*arguments)
else:
    begin, end, flush, at_once = native.begin_deferring, native.end_deferring, native.flush_queue, native.at_once
    # If a queue fails, a cache may hold a table that was never filled.
    native.configure_queue(programs, _learn, witnesses, memo.forget_all)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lambda: flush("a fork"), after_in_child=native.after_fork)

allowed = [True]


def stand_down() -> None:
    """Defer nothing from now on. Any thread may have to run the queue, and would do so on its own stream of a GPU."""
    flush("a change of stream")
    allowed[0] = False
    end()


def deferred(inferring: bool, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Make a call whose launches may wait until it ends. If it is `inferring`, weights may be kept in a faster form."""
    if not (allowed[0] and begin(inferring)):
        return function(*arguments, **keywords)
    try:
        return function(*arguments, **keywords)
    finally:
        end()
