"""`jit.isinstance`, which also looks inside containers."""

from __future__ import annotations

import types
import typing
from typing import Any


def matches(obj: Any, target_type: Any) -> bool:
    """Whether a value has a type, or one of a tuple of types, such as `List[Tensor]` or `Optional[int]`."""
    origin, inner = typing.get_origin(target_type), typing.get_args(target_type)
    if isinstance(target_type, tuple) or origin in (typing.Union, types.UnionType):
        return any(matches(obj, each) for each in inner or target_type)
    if target_type is Any or origin is None:
        return target_type is Any or isinstance(obj, target_type)
    if not isinstance(obj, origin):
        return False
    if origin is dict:
        return all(matches(key, inner[0]) and matches(value, inner[1]) for key, value in obj.items())
    if origin is tuple and ... not in inner:
        return len(obj) == len(inner) and all(map(matches, obj, inner))
    return all(matches(each, inner[0]) for each in obj)
