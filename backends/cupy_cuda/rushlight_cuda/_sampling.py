"""Plans the kernels that make random words, and those that turn them into samples."""

from __future__ import annotations

from rushlight.plugin import Call, Launch
from rushlight_cuda._geometry import divide_up
from rushlight_cuda._gpu import Gpu, Planner
from rushlight_cuda._packing import core_size, rows_of
from rushlight_cuda._source import operation


def _philox(gpu: Gpu, call: Call) -> Launch:
    n = core_size(call, "n")
    return gpu.for_each_place("philox", *rows_of(call), length=n, settings={"n": n}, threads=divide_up(n, 4))


def _sample(gpu: Gpu, call: Call) -> Launch:
    w, macros = core_size(call, call.kernel.inputs[0].core[0]), {"OPERATION": operation(call)}
    return gpu.for_each_place("sample", *rows_of(call), length=w, settings={"w": w}, macros=macros)


def _box_muller(gpu: Gpu, call: Call) -> Launch:
    (batch, (out, radii, angles, std)), h = rows_of(call), core_size(call, "h")
    pairs = out._replace(strides=(*out.strides, out.step), step=h * out.step)
    rows = [pairs, radii, angles, std._replace(strides=(*std.strides, 0))]
    settings, macros = {"w": core_size(call, "w")}, {"OPERATION": operation(call)}
    return gpu.for_each_place("sample", (*batch, h), rows, length=2, settings=settings, macros=macros)


PLANNERS: dict[str, Planner] = {"philox": _philox, "box_muller": _box_muller}
PLANNERS |= dict.fromkeys(["uniform", "bernoulli", "uniform_integer"], _sample)
