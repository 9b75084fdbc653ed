"""Plans `put`: by atomics, or where results must be the same in every run, in a fixed order."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from rushlight.plugin import Call, Launch, compute_dtype, int64, preferences
from rushlight_cuda._elementwise import as_bits, copy_rows
from rushlight_cuda._geometry import THREADS, Dim, Shape, coalesce, divide_up, row_major
from rushlight_cuda._gpu import Gpu, Planner
from rushlight_cuda._packing import Row, core_size, rows_of
from rushlight_cuda._sorting import sort_rows

IN_SEQUENCE = 1024
"""The most values that one thread takes. So many for one element are added in their own order, as on the host."""


def _put(gpu: Gpu, call: Call) -> Launch:
    (batch, (target, index, value)), n = rows_of(call), core_size(call, "n")
    settings = {"n": n, "wrap": call.attributes["wrap"], "accumulate": call.attributes["accumulate"]}
    if not settings["accumulate"]:
        target, value = as_bits(target, value)
    rows, places = [target, index, value], math.prod(batch)
    dims = coalesce(batch, [row.strides for row in rows], lead=None)
    apart, colliding = [dim for dim in dims if dim.strides[0]], [dim for dim in dims if not dim.strides[0]]

    def kernel(walk: list[Dim], threads: int) -> Launch:
        blocks, given = divide_up(threads, THREADS), {**settings, "threads": threads}
        return gpu.kernel("put", walk, rows, blocks=blocks, length=n, settings=given, reach=places)

    @cache
    def ordered() -> Launch:
        if _count(colliding) > IN_SEQUENCE:
            return by_sorting(gpu, rows, apart, colliding, settings)
        return kernel(apart + colliding, _count(apart))  # each row of the target is left to one thread

    racing = kernel(dims, places)
    return lambda *given: (ordered() if preferences.deterministic else racing)(*given)


def _count(dims: Sequence[Dim]) -> int:
    return math.prod(dim.size for dim in dims)


def by_sorting(
    gpu: Gpu, rows: Sequence[Row], apart: Sequence[Dim], colliding: Sequence[Dim], settings: Mapping[str, int]
) -> Launch:
    """A `put` whose walk leads from one row of the target to another along some dimensions, and along others not."""
    dims, count, places = [*apart, *colliding][::-1], _count(colliding), _count(apart)
    shape, outer = tuple(dim.size for dim in dims), len(colliding)
    target, index, value = (row._replace(strides=tuple(dim.strides[at] for dim in dims)) for at, row in enumerate(rows))

    def kernel(operation: str, sizes: Shape, operands: Sequence[Row], count: int, **more: int) -> Launch:
        return gpu.kernel(
            "put_sorted",
            coalesce(sizes, [row.strides for row in operands], lead=None),
            operands,
            blocks=divide_up(math.prod(sizes) * count, THREADS),
            length=max(count, settings["n"]),
            settings={**settings, "count": count, **more},
            macros={"OPERATION": operation},
        )

    # Rows of the target that have the same indices share a sort.
    distinct = tuple(size if stride else 1 for size, stride in zip(shape[outer:], index.strides[outer:], strict=True))
    pitches = tuple(pitch * (size > 1) for size, pitch in zip(distinct, row_major(distinct, count), strict=True))
    positions, order = (Row(name, int64, int64, pitches, 1) for name in ("positions", "order"))
    listed = positions._replace(strides=row_major(shape[:outer]) + pitches, step=0)
    check = kernel("check_indices", shape[:outer] + distinct, [listed, index], 1)
    sort = sort_rows(gpu, distinct, order._replace(name="out"), positions._replace(name="x"), count, count)

    dtype = compute_dtype(value.role) if settings["accumulate"] else value.role
    copy = copy_rows(gpu, shape, Row("", dtype, dtype, row_major(shape)), value)
    terms = Row("terms", dtype, dtype, row_major(shape[outer:]), places)
    operands = [target._replace(strides=target.strides[outer:]), terms, positions, order]
    if settings["accumulate"]:
        spans = [IN_SEQUENCE**power for power in range(count.bit_length()) if IN_SEQUENCE**power < count]
        rounds = [kernel("add_terms", shape[outer:], operands, count, span=each, radix=IN_SEQUENCE) for each in spans]
    else:
        rounds = [kernel("write_last", shape[outer:], operands, count)]

    def launch(*given: Any) -> None:
        found, ranked = (gpu.memory.allocate(int64, math.prod(distinct) * count) for _ in range(2))
        values = gpu.memory.allocate(dtype, places * count)
        check(found, 0, *given[2:4])
        sort(ranked, 0, found, 0)
        copy(values, 0, *given[4:])
        for each in rounds:
            each(*given[:2], values, 0, found, 0, ranked, 0)

    return launch


PLANNERS: dict[str, Planner] = {"put": _put}
