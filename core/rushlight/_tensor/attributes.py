"""`vars(tensor)` shows only what users have set. Libraries copy it to other tensors, and pass it to constructors."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


class HasFields:
    """The base through which an instance's real dictionary is reached, with the fields of autograd in it."""


all_fields = vars(HasFields)["__dict__"].__get__


class Attributes(dict[str, Any]):
    """A dictionary without the private fields that its owner's class declares. Changes to it reach the owner."""

    def __init__(self, owner: HasFields, hidden: Mapping[str, object]) -> None:
        self._fields: dict[str, Any] = all_fields(owner)
        super().__init__((name, value) for name, value in self._fields.items() if name[:1] != "_" or name not in hidden)

    def __setitem__(self, name: str, value: Any) -> None:
        self._fields[name] = value
        super().__setitem__(name, value)

    def __delitem__(self, name: str) -> None:
        super().__delitem__(name)
        del self._fields[name]

    def update(self, *others: Any, **named: Any) -> None:
        for name, value in dict(*others, **named).items():
            self[name] = value

    def __ior__(self, other: Any) -> Attributes:  # type: ignore[override, misc]
        self.update(other)
        return self

    def setdefault(self, name: str, default: Any = None) -> Any:
        self[name] = self.get(name, default)
        return self[name]

    def pop(self, name: str, *default: Any) -> Any:
        if name in self:
            del self._fields[name]
        return super().pop(name, *default)

    def clear(self) -> None:
        for name in list(self):
            del self[name]

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)
