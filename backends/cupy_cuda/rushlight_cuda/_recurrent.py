"""Plans the cells of recurrent layers."""

from __future__ import annotations

from rushlight.plugin import Call, Launch
from rushlight_cuda._gpu import Gpu, Planner
from rushlight_cuda._passes import Passes
from rushlight_cuda._source import operation


def _cell(gpu: Gpu, call: Call) -> Launch:
    passes, macros = Passes(gpu, call), {"OPERATION": operation(call)}
    rows = passes.rows({each.name: "g" for each in call.kernel.outputs + call.kernel.inputs}, "n")
    return gpu.for_each_place("cell", passes.shape("n"), rows, length=passes.sizes["g"], settings={}, macros=macros)


PLANNERS: dict[str, Planner] = dict.fromkeys(
    ["lstm_cell", "lstm_cell_backward", "gru_cell", "gru_cell_backward"], _cell
)
