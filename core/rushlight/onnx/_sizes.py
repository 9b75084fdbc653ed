"""Numbers that depend on the dynamic axes, each known by its value in every trial."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias


def _arithmetic(function: Callable[[Any, Any], Any], *, swapped: bool = False) -> Callable[[Varying, Size], Size]:
    def method(self: Varying, other: Size) -> Size:
        result: Size = each_trial(function, other, self) if swapped else each_trial(function, self, other)
        return result

    return method


def _comparison(function: Callable[[Any, Any], bool]) -> Callable[[Varying, Size], bool]:
    return lambda self, other: each_trial(function, self, other) is True


class Varying:
    """A number that is not the same in all trials. A comparison is true only if it holds in each of them."""

    __slots__ = ("values",)

    def __init__(self, values: tuple[Any, ...]) -> None:
        self.values = values

    __add__ = __radd__ = _arithmetic(operator.add)
    __mul__ = __rmul__ = _arithmetic(operator.mul)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, swapped=True)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv), _arithmetic(operator.floordiv, swapped=True)
    __mod__, __rmod__ = _arithmetic(operator.mod), _arithmetic(operator.mod, swapped=True)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Varying) and self.values == other.values

    def __hash__(self) -> int:
        return hash(self.values)

    def __repr__(self) -> str:
        return ", ".join(map(repr, list(dict.fromkeys(self.values))[:5])) + ", ... in the trials"


Size: TypeAlias = int | Varying
Sizes: TypeAlias = tuple[Size, ...]


def across(values: Sequence[Any]) -> Any:
    """The number that has a value in each trial: a plain one if those are all the same."""
    first = values[0]
    is_constant = all(each == first or (each != each and first != first) for each in values)
    return first if is_constant else Varying(tuple(values))


def each_trial(function: Callable[..., Any], *numbers: Any) -> Any:
    """A function of numbers, of which any may vary."""
    if not any(isinstance(each, Varying) for each in numbers):
        return function(*numbers)
    columns = [each.values if isinstance(each, Varying) else itertools.repeat(each) for each in numbers]
    return across(list(map(function, *columns)))


def product(sizes: Iterable[Size]) -> Size:
    """1 if there are none."""
    return functools.reduce(operator.mul, sizes, 1)


def largest(size: Size) -> int:
    """The greatest of its values, by which sizes can be sorted."""
    return max(size.values) if isinstance(size, Varying) else size
