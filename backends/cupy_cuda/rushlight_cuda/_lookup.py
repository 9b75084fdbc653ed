"""Plans the kernels that make or follow indices."""

from __future__ import annotations

from rushlight.plugin import Call, Launch
from rushlight_cuda._elementwise import as_bits
from rushlight_cuda._gpu import Gpu, Planner
from rushlight_cuda._packing import core_size, rows_of


def _take(gpu: Gpu, call: Call) -> Launch:
    (batch, (out, source, index)), n = rows_of(call), core_size(call, "n")
    rows = [*as_bits(out, source), index]
    return gpu.for_each_place("take", batch, rows, length=n, settings={"n": n, "wrap": call.attributes["wrap"]})


def _iota(gpu: Gpu, call: Call) -> Launch:
    n = core_size(call, "n")
    return gpu.for_each_place("iota", *rows_of(call), length=n, settings={"n": n}, threads=n)


def _searchsorted(gpu: Gpu, call: Call) -> Launch:
    n = core_size(call, "n")
    settings = {"n": n, "right": call.attributes["right"]}
    return gpu.for_each_place("searchsorted", *rows_of(call), length=n, settings=settings)


PLANNERS: dict[str, Planner] = {"take": _take, "iota": _iota, "searchsorted": _searchsorted}
