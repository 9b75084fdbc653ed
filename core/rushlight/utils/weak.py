"""A mapping that holds its keys weakly, and tells them apart by identity, since tensors compare by element."""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any

__all__ = ["WeakIdKeyDictionary", "WeakTensorKeyDictionary"]


class WeakIdKeyDictionary(MutableMapping[Any, Any]):
    """An entry lasts as long as its key."""

    def __init__(self, dict: Mapping[Any, Any] | None = None) -> None:
        self._entries: MutableMapping[int, tuple[weakref.ref[Any], Any]] = {}
        self.update(dict or {})

    def __getitem__(self, key: Any) -> Any:
        return self._entries[id(key)][1]

    def __setitem__(self, key: Any, value: Any) -> None:
        owner, identity = weakref.ref(self), id(key)

        def forget(_: object) -> None:
            if (alive := owner()) is not None:
                alive._entries.pop(identity, None)

        self._entries[identity] = weakref.ref(key, forget), value

    def __delitem__(self, key: Any) -> None:
        del self._entries[id(key)]

    def __iter__(self) -> Iterator[Any]:
        return (key for reference, _ in list(self._entries.values()) if (key := reference()) is not None)

    def __len__(self) -> int:
        return len(self._entries)


WeakTensorKeyDictionary = WeakIdKeyDictionary
