"""The ways to say which sizes of a model's inputs may change."""

from __future__ import annotations

import sys
from typing import ClassVar, NamedTuple

__all__ = ["Dim", "dims"]


class _DimHint(NamedTuple):
    """A size without a name: `AUTO` may change if the model lets it, `DYNAMIC` must, and `STATIC` does not."""

    type: str
    min: int | None = None
    max: int | None = None

    def __call__(self, min: int | None = None, max: int | None = None) -> _DimHint:
        return _DimHint(self.type, min, max)

    def __repr__(self) -> str:
        bounds = (f", {name}={bound}" for name, bound in (("min", self.min), ("max", self.max)) if bound is not None)
        return f"DimHint({self.type}{''.join(bounds)})"


class Dim:
    """A size from `min` to `max`, which is the same wherever it stands. `2 * size + 1` is one that follows another."""

    AUTO: ClassVar = _DimHint("AUTO")
    DYNAMIC: ClassVar = _DimHint("DYNAMIC")
    STATIC: ClassVar = _DimHint("STATIC")

    def __init__(self, name: str, *, min: int | None = None, max: int | None = None) -> None:
        self.min, self.max = min or 0, sys.maxsize if max is None else max
        if not name.isidentifier():
            raise AssertionError(f"Dim name must be a valid identifier, got {name}")
        if self.max <= self.min:
            raise AssertionError(f"Cannot create Dim with inconsistent min={min}, max={max}")
        self.__name__ = name
        self.root, self.factor, self.shift = self, 1, 0
        """It is `factor * root + shift`."""

    def _derived(self, factor: object, shift: object) -> Dim:
        if type(factor) is not int or type(shift) is not int or factor < 1:
            raise NotImplementedError(f"{self.__name__} can only be multiplied by a positive int, or have an int added")
        new = Dim(self.root.__name__)
        new.root, new.factor, new.shift = self.root, factor * self.factor, factor * self.shift + shift
        new.min, new.max = factor * self.min + shift, min(factor * self.max + shift, sys.maxsize)
        scaled, shifted = f"{new.factor}*" * (new.factor != 1), f" {'-+'[new.shift > 0]} {abs(new.shift)}"
        new.__name__ = scaled + new.__name__ + shifted * bool(new.shift)
        return new

    def __add__(self, other: int) -> Dim:
        return self._derived(1, other)

    def __sub__(self, other: int) -> Dim:
        return self._derived(1, -other if type(other) is int else other)

    def __mul__(self, other: int) -> Dim:
        return self._derived(other, 0)

    __radd__, __rmul__ = __add__, __mul__

    def __repr__(self) -> str:
        bounds = f", min={self.min}" + f", max={self.max}" * (self.max < sys.maxsize)
        return f"Dim({self.__name__!r}{bounds})" if self.root is self else self.__name__


def dims(*names: str, min: int | None = None, max: int | None = None) -> tuple[Dim, ...]:
    """A `Dim` for each name."""
    return tuple(Dim(name, min=min, max=max) for name in names)
