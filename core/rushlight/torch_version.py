"""The type of `__version__`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

__all__ = ["TorchVersion"]


def _comparison(compare: Callable[[Any, Any], bool]) -> Callable[[str, Any], bool]:
    def method(self: str, other: Any) -> bool:
        from packaging.version import InvalidVersion, Version

        try:
            text = ".".join(map(str, other)) if isinstance(other, tuple) else str(other)
            return compare(Version(str(self)), Version(text))
        except InvalidVersion:
            return compare(str(self), other)

    return method


class TorchVersion(str):
    """A string that compares as a version with strings, tuples and `packaging` versions: 2.13 is above 2.8."""

    __slots__ = ()

    __eq__ = _comparison(operator.eq)
    __ne__ = _comparison(operator.ne)
    __lt__ = _comparison(operator.lt)
    __le__ = _comparison(operator.le)
    __gt__ = _comparison(operator.gt)
    __ge__ = _comparison(operator.ge)
    __hash__ = str.__hash__
