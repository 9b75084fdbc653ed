"""How work is laid over threads, as pure functions of shapes and strides."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final, NamedTuple

Shape = tuple[int, ...]

THREADS: Final = 256
"""In every block."""
BATCH: Final = 8
"""How many elements a member of a team loads at once."""
DEPTH: Final = 32 * BATCH
"""The most elements that one thread adds up, which bounds the error of a sum."""

_WARP = 32
_BUSY_BLOCKS = 1024  # about as many as the largest GPUs run at once


class Dim(NamedTuple):
    """A dimension that several operands share."""

    size: int
    strides: Shape


class Teams(NamedTuple):
    """The settings of team.cuh."""

    n: int
    lanes: int
    chunk: int
    across: bool

    @property
    def chunks(self) -> int:
        """How many there are to a row."""
        return divide_up(self.n, self.chunk)

    def blocks(self, places: int) -> int:
        """How many it takes for that many rows."""
        return divide_up(places, THREADS // self.lanes) * self.chunks


def divide_up(a: int, b: int) -> int:
    """a / b, rounded up."""
    return -(-a // b)


def power_of_two(least: int) -> int:
    """The smallest that is not below a positive number."""
    return 1 << (least - 1).bit_length()


def row_major(shape: Shape, step: int = 1) -> Shape:
    """The strides of a shape whose last dimension has the stride `step`, without other gaps."""
    strides = []
    for size in reversed(shape):
        strides.append(step)
        step *= size
    return tuple(reversed(strides))


def coalesce(shape: Shape, strides: Sequence[Shape], lead: int | None = 0) -> list[Dim]:
    """The fewest dimensions that visit the same elements of all operands, the fastest first.

    They are in the memory order of the operand at `lead`, or if that is None, in row-major order.
    """
    dims = [Dim(size, tuple(each)) for size, *each in zip(shape, *strides, strict=True) if size > 1][::-1]
    if lead is not None:
        dims.sort(key=lambda dim: (not dim.strides[lead], dim.strides[lead]))
    merged = dims[:1]
    for dim in dims[1:]:
        size, inner = merged[-1]
        if dim.strides == tuple([stride * size for stride in inner]):
            merged[-1] = Dim(size * dim.size, inner)
        else:
            merged.append(dim)
    return merged


def form_teams(batch: Shape, strides: Shape, n: int, step: int, *, depth: int | None = None) -> Teams:
    """Teams for rows of n elements, with `depth` of them to a thread; by default few enough to keep a GPU busy."""
    places, across = 1, False
    for size, stride in zip(batch, strides, strict=True):
        places *= size
        across |= size > 1 and 0 < stride < step
    most = THREADS // min(_WARP, power_of_two(places)) if across else THREADS
    lanes = min(most, power_of_two(divide_up(n, BATCH)))
    depth = depth or min(DEPTH, max(4 * BATCH, power_of_two(divide_up(places * n, THREADS * _BUSY_BLOCKS))))
    return Teams(n, lanes, lanes * depth, across)


def whole_row_teams(batch: Shape, strides: Shape, n: int, step: int) -> Teams | None:
    """Teams that have a row each, unless the rows are too long for that."""
    teams = form_teams(batch, strides, n, step)
    lanes = max(teams.lanes, power_of_two(divide_up(n, DEPTH)))
    return Teams(n, lanes, n, teams.across) if lanes <= THREADS else None
