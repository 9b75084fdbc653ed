"""Moves batches of matrices into and out of the form that cuSOLVER works on."""

from __future__ import annotations

import math
from typing import Final, Literal

from rushlight.plugin import DType, Launch, Scalar, Spec, int32
from rushlight_cuda._geometry import Shape, row_major
from rushlight_cuda._gpu import Gpu
from rushlight_cuda._memory import Storage
from rushlight_cuda._packing import Row, scalar_row

Part = Literal["all", "lower", "upper"]

FLAGS: Final = 2
"""Each matrix has two int32 flags: LAPACK's `info`, and one that says that an element is not finite."""


class Packed:
    """The layout of a temporary: column-major matrices, one after another."""

    def __init__(self, dtype: DType, batch: Shape, rows: int, columns: int = 1) -> None:
        self.dtype, self.batch, self.rows, self.size = dtype, batch, rows, rows * columns

    def allocate(self, gpu: Gpu) -> Storage:
        """A storage for the whole batch."""
        return gpu.memory.allocate(self.dtype, math.prod(self.batch) * self.size)

    def at(self, storage: Storage, position: int) -> int:
        """The address of one matrix."""
        return storage.at(position * self.size)

    def row(self, name: str, step: int = 1) -> Row:
        """Each matrix as one row of a kernel that walks over the batch."""
        return Row(name, self.dtype, self.dtype, row_major(self.batch, self.size), step)

    def strides(self, *, transposed: bool = False) -> Shape:
        """Those of the matrices, or of their transposes."""
        return *row_major(self.batch, self.size), *((self.rows, 1) if transposed else (1, self.rows))


def flags_of(batch: Shape) -> Packed:
    """The layout of a batch's flags."""
    return Packed(int32, batch, FLAGS)


def load(
    gpu: Gpu, into: Packed, x: Spec | Scalar, part: Part = "all", *, transposed: bool = False, screened: bool = False
) -> Launch:
    """A launch of (temporary, 0, x, offset, flags or 0, 0), which leaves zeros outside a part.

    If it is `screened`, an element that is not finite becomes 0 and sets a flag: an iteration might never end on it.
    """
    assert isinstance(x, Spec)
    out = Row("out", into.dtype, into.dtype, into.strides(transposed=transposed))
    return _move(gpu, x.shape, out, Row("x", x.dtype, into.dtype, x.strides), part, screens=screened, spoils=False)


def store(
    gpu: Gpu, out: Spec, source: Packed, part: Part = "all", *, transposed: bool = False, spoiled: bool = False
) -> Launch:
    """A launch of (out, offset, temporary, 0, flags or 0, 0), from the top left corners. `out` may be of vectors.

    If it is `spoiled`, a matrix with either flag gives NaN.
    """
    shape, strides = out.shape, out.strides
    if len(shape) == len(source.batch) + 1:
        shape, strides = (*shape, 1), (*strides, 0)
    x = Row("x", source.dtype, source.dtype, source.strides(transposed=transposed))
    return _move(gpu, shape, Row("out", out.dtype, out.dtype, strides), x, part, screens=False, spoils=spoiled)


def _move(gpu: Gpu, shape: Shape, out: Row, x: Row, part: Part, *, screens: bool, spoils: bool) -> Launch:
    places, (m, n) = shape[:-1], shape[-2:]
    flags = flags_of(shape[:-2]).row("flags")
    rows = [
        *(each._replace(strides=each.strides[:-1], step=each.strides[-1]) for each in (out, x)),
        flags._replace(strides=(*flags.strides, 0)) if screens or spoils else scalar_row("flags", int32, places),
    ]
    settings = {
        "m": m,
        "n": n,
        "lower": part != "upper",
        "upper": part != "lower",
        "screens": screens,
        "spoils": spoils,
    }
    return gpu.for_each_place(
        "move_matrices", places, rows, length=max(n, FLAGS), settings=settings, threads=n, lead=None
    )
