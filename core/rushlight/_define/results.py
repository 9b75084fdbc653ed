"""The tuples, such as `(values, indices)`, in which ops return several results."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, ClassVar

from rushlight._base.trees import register_sequence

RESULT_TYPES: dict[str, type[NamedResult]] = {}


class NamedResult(tuple[Any, ...]):
    """A tuple whose items have names. Like any tuple, it is made from one iterable."""

    __slots__ = ()
    __match_args__: ClassVar[tuple[str, ...]]

    def __new__(cls, items: Iterable[Any], _unnamed: object = None, /) -> Any:  # PyTorch's pickles pass both
        return tuple.__new__(cls, items)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def __repr__(self) -> str:
        items = ",\n".join(f"{name}={item!r}" for name, item in zip(self.__match_args__, self, strict=True))
        return f"torch.return_types.{type(self).__name__}(\n{items})"


def named_result(name: str, fields: str = "values indices") -> type[NamedResult]:
    """The class `rushlight.return_types.<name>`."""
    names = tuple(fields.split())
    members = {field: property(operator.itemgetter(position)) for position, field in enumerate(names)}
    body = {**members, "__slots__": (), "__match_args__": names, "__module__": "rushlight.return_types"}
    RESULT_TYPES[name] = type(name, (NamedResult,), body)
    register_sequence(RESULT_TYPES[name])
    return RESULT_TYPES[name]
