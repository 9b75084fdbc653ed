"""A kernel's operands, and the bytes that kernels/arguments.cuh reads them from."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable, Sequence
from typing import Final, NamedTuple

from rushlight.plugin import Call, DType, Scalar, compute_dtype
from rushlight_cuda._geometry import THREADS, Dim, Shape, power_of_two

MAX_BYTES: Final = 4096
"""CUDA's limit on a kernel's arguments."""

INT_LIMIT: Final = 2**31
"""cuBLAS, cuSOLVER and cuFFT take sizes as ints."""

NARROW_LIMIT = 2**31
"""Counts and offsets below this are worked out in 32 bits, which leaves a bit for rounding up to whole blocks."""


class Row(NamedTuple):
    """An operand as a kernel sees it: a row of elements at each place of a walk, or a scalar."""

    name: str
    stored: DType
    role: DType
    """What its elements are converted to when they are read."""
    strides: Shape
    """From place to place."""
    step: int = 0
    """Along the row."""
    scalar: bool = False


def rows_of(call: Call) -> tuple[Shape, list[Row]]:
    """The batch shape and the rows of a call, outputs first. Of two core dimensions, the first joins the strides."""
    kernel, first = call.kernel, call.outputs[0]
    batch = first.shape[: len(first.shape) - len(kernel.outputs[0].core)]
    roles = (*(spec.dtype for spec in call.outputs), *call.input_dtypes)
    rows = []
    for operand, given, role in zip(kernel.outputs + kernel.inputs, call.outputs + call.inputs, roles, strict=True):
        if isinstance(given, Scalar):
            rows.append(scalar_row(operand.name, role, batch))
        elif operand.core:
            step = given.strides[-1] if given.shape[-1] > 1 else 0
            rows.append(Row(operand.name, given.dtype, role, given.strides[:-1], step))
        else:
            rows.append(Row(operand.name, given.dtype, role, given.strides))
    return batch, rows


def core_size(call: Call, name: str) -> int:
    """The size of a core dimension, by its name in the kernel's signature."""
    pairs = zip(call.kernel.outputs + call.kernel.inputs, call.outputs + call.inputs, strict=True)
    return next(
        given.shape[operand.core.index(name) - len(operand.core)]
        for operand, given in pairs
        if name in operand.core and not isinstance(given, Scalar)
    )


def scalar_row(name: str, dtype: DType, batch: Shape) -> Row:
    """A number; or, with the number 0 for its argument, an optional operand that is left out."""
    return Row(name, dtype, dtype, (0,) * len(batch), scalar=True)


def takes_scalars(call: Call) -> bool:
    """Whether the call's scalars can be passed as arguments: they are real, and need no converting."""
    pairs = zip(call.inputs, call.input_dtypes, strict=True)
    return all(
        given.dtype is compute_dtype(role) and not role.is_complex for given, role in pairs if isinstance(given, Scalar)
    )


def padded_rank(dims: Sequence[Dim]) -> int:
    """How many dimensions the arguments have room for. Nearly every walk gets the same, and so the same code."""
    return power_of_two(max(4, len(dims)))


def is_wide(dims: Sequence[Dim], rows: Sequence[Row], length: int, blocks: int, reach: int = 0) -> bool:
    """Whether positions need 64 bits. Rows have up to `length` elements, and a kernel may go `reach` beyond them."""
    spans = (
        sum((size - 1) * strides[at] for size, strides in dims) + (length - 1) * row.step for at, row in enumerate(rows)
    )
    return max(length, blocks * THREADS, reach + max(spans)) >= NARROW_LIMIT


def operand_format(rows: Sequence[Row]) -> str:
    """The `struct` format of what changes with each launch: an address or a number for each operand."""
    return "<" + "".join("Q8x" if not row.scalar else "8xd" if row.role.is_floating_point else "8xq" for row in rows)


def pack_walk(faults: int, dims: Sequence[Dim], rows: Sequence[Row], settings: Iterable[int]) -> bytes:
    """The rest of the arguments, which stays the same."""
    sizes, padding = [dim.size for dim in dims], [0] * (padded_rank(dims) - len(dims))
    words = [faults, math.prod(sizes), len(dims), *sizes, *padding]
    for at, row in enumerate(rows):
        words += row.step, *[dim.strides[at] for dim in dims], *padding
    words += settings
    return struct.pack(f"<{len(words)}Q", *words)
