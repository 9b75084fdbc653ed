"""Follows the elements of a dense array, and any view of them, into another layout."""

from __future__ import annotations

from rushlight._base.layout import Shape


class Remap:
    """From the address of each element under some dense strides, to its address under any others."""

    def __init__(self, shape: Shape, dense: Shape, other: Shape) -> None:
        self._runs: list[tuple[int, int, int]] = []
        """The size and the two strides of the dimensions, outermost first, joined where both walk them as one."""
        for old, size, new in sorted(zip(dense, shape, other, strict=True), reverse=True):
            if size > 1:
                joins = self._runs and self._runs[-1][2] == size * new
                self._runs.append((size * self._runs.pop()[0] if joins else size, old, new))

    def view(self, shift: int, shape: Shape, strides: Shape) -> tuple[int, Shape] | None:
        """The shift and the strides of the same elements in the other layout, if there are such."""
        start, mapped, limit = 0, [0] * len(shape), None
        for length, old, new in self._runs:
            index, shift = divmod(shift, old)
            start += index * new
            for dim, (size, stride) in enumerate(zip(shape, strides, strict=True)):
                if size > 1 and old <= stride and (limit is None or stride < limit):
                    if stride % old:
                        return None
                    index += (size - 1) * (stride // old)
                    mapped[dim] = stride // old * new
            if index >= length:  # the view would carry into the next dimension
                return None
            limit = old
        return start, tuple(mapped)
