"""Per-thread state that `with` blocks change.

A generator can be suspended inside such a block, and be finished later, by another thread, or never. So blocks do not
end in the order in which they began, and each one undoes its own change and no other.
"""

from __future__ import annotations

import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from threading import get_ident
from typing import Any, Generic, TypeVar

T = TypeVar("T")

Undo = Callable[[], None]

listeners: list[object] = []
"""Empty unless some thread is inside a block that may change what its calls do."""


def listening(undo: Undo) -> Undo:
    """Count a change among the `listeners` until it is undone."""
    listeners.append(undo)

    def end() -> None:
        undo()
        listeners.remove(undo)

    return end


class Scope:
    """A context that may be nested in itself, shared by threads, and left by another thread than entered it."""

    def _begin(self) -> Undo:
        """Make the change."""
        raise NotImplementedError

    def __enter__(self) -> Any:
        entry = id(sys._getframe(1)), get_ident(), self._begin()
        self.__dict__.setdefault("_entries", []).append(entry)
        return self

    def __exit__(self, *_: object) -> None:
        entries = self.__dict__["_entries"]
        if len(latest := entries[::-1]) > 1:
            # A `with` statement ends in the frame that it began in. Other callers at least keep to a thread.
            frame, thread = id(sys._getframe(1)), get_ident()
            latest.sort(key=lambda entry: (entry[0] != frame, entry[1] != thread))
        entries.remove(latest[0])
        latest[0][2]()


def in_this_thread(undo: Undo) -> Undo:
    """For state that only its own thread can reach: another thread leaves that alone, and its own too."""
    thread = get_ident()
    return lambda: undo() if get_ident() == thread else None


class Settings(threading.local):
    """Attributes that have a value in each thread. A subclass states their defaults."""

    def __init__(self) -> None:
        self._earlier: dict[tuple[str, ...], list[dict[str, Any]]] = defaultdict(list)

    def assign(self, **values: Any) -> Undo:
        """Set some attributes. Undoing that also ends any later assignment to them that a generator has left open."""
        current, thread, before = self.__dict__, get_ident(), {}
        for name in values:
            before[name] = getattr(self, name)
        earlier = current["_earlier"][tuple(values)]
        depth = len(earlier)
        earlier.append(before)
        current.update(values)

        def undo() -> None:
            if depth >= len(earlier) or earlier[depth] is not before:
                return
            if len(earlier) > depth + 1 and get_ident() != thread:
                earlier[depth + 1].update(before)  # that thread is inside a later block, whose end now undoes both
            else:
                del earlier[depth:]
                current.update(before)

        return undo


class Stack(threading.local, Generic[T]):
    """Listeners in each thread. `audience` is shared, and is empty unless some thread has pushed one."""

    def __init__(self, audience: list[Any], entries: Sequence[T] = ()) -> None:
        self._audience = audience
        self.entries = tuple(entries)
        """The last is asked first."""

    def push(self, entry: T, *, last: bool = False, quiet: bool = False) -> Undo:
        """Add a listener that is asked before, or else after, the others. A `quiet` one is not in the audience."""
        current, audience, token = vars(self), [] if quiet else self._audience, object()
        self.entries = (entry, *self.entries) if last else (*self.entries, entry)
        audience.append(token)

        def undo() -> None:
            audience.remove(token)
            current["entries"] = _without(current["entries"], entry)

        return undo if quiet else listening(undo)

    def hide(self, chosen: Callable[[T], bool]) -> Undo:
        """Take some listeners away for a while."""
        current, entries = vars(self), self.entries
        self.entries = tuple(each for each in entries if not chosen(each))
        return lambda: current.update(entries=entries)

    def apart_from(self, entry: T, call: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        """Make a call that one of the listeners does not hear of."""
        entries = self.entries
        self.entries = entries[:-1] if entries and entries[-1] is entry else _without(entries, entry)
        try:
            return call(*arguments, **keywords)
        finally:
            self.entries = entries


def _without(entries: tuple[T, ...], entry: T) -> tuple[T, ...]:
    for at in range(len(entries) - 1, -1, -1):
        if entries[at] is entry:
            return entries[:at] + entries[at + 1 :]
    return entries
