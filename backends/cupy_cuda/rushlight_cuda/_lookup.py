"""Plans the kernels that make or follow indices."""

from __future__ import annotations

import math

from rushlight.plugin import Call, Launch, preferences
from rushlight_cuda._elementwise import as_bits
from rushlight_cuda._geometry import THREADS, Dim, coalesce, divide_up
from rushlight_cuda._gpu import Gpu, Planner
from rushlight_cuda._packing import core_size, rows_of


def _take(gpu: Gpu, call: Call) -> Launch:
    (batch, (out, source, index)), n = rows_of(call), core_size(call, "n")
    rows = [*as_bits(out, source), index]
    return gpu.for_each_place("take", batch, rows, length=n, settings={"n": n, "wrap": call.attributes["wrap"]})


def _put(gpu: Gpu, call: Call) -> Launch:
    (batch, (target, index, value)), n = rows_of(call), core_size(call, "n")
    settings = {"n": n, "wrap": call.attributes["wrap"], "accumulate": call.attributes["accumulate"]}
    if not settings["accumulate"]:
        target, value = as_bits(target, value)
    rows, places = [target, index, value], math.prod(batch)
    dims = coalesce(batch, [row.strides for row in rows], lead=None)

    def kernel(walk: list[Dim], threads: int) -> Launch:
        blocks, given = divide_up(threads, THREADS), {**settings, "threads": threads}
        return gpu.kernel("put", walk, rows, blocks=blocks, length=n, settings=given, reach=places)

    # For a fixed order, each row of the target is left to one thread.
    apart = [dim for dim in dims if dim.strides[0]]
    ordered = kernel(apart + [dim for dim in dims if not dim.strides[0]], math.prod(dim.size for dim in apart))
    racing = kernel(dims, places)
    return lambda *given: (ordered if preferences.deterministic else racing)(*given)


def _iota(gpu: Gpu, call: Call) -> Launch:
    n = core_size(call, "n")
    return gpu.for_each_place("iota", *rows_of(call), length=n, settings={"n": n}, threads=n)


def _searchsorted(gpu: Gpu, call: Call) -> Launch:
    n = core_size(call, "n")
    settings = {"n": n, "right": call.attributes["right"]}
    return gpu.for_each_place("searchsorted", *rows_of(call), length=n, settings=settings)


PLANNERS: dict[str, Planner] = {"take": _take, "put": _put, "iota": _iota, "searchsorted": _searchsorted}
