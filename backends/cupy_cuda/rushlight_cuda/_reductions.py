"""Plans the kernels in which teams of threads work along rows: reductions, scans and normalisations.

A row that is too long for one team is cut into chunks, whose results are a shorter row for another pass. The cuts
depend only on shapes and strides, so results are the same in every run.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from rushlight.plugin import Call, DType, Launch, compute_dtype, int64
from rushlight_cuda._geometry import BATCH, Shape, Teams, coalesce, form_teams, row_major, whole_row_teams
from rushlight_cuda._gpu import Gpu, Planner, Unsupported
from rushlight_cuda._packing import Row, core_size, rows_of, scalar_row
from rushlight_cuda._passes import Passes
from rushlight_cuda._source import operation

_REDUCTIONS = {"sum": "Sum", "sum_squares": "Sum", "prod": "Product", "max": "Largest", "min": "Smallest"}
_ARGREDUCTIONS = {"argmax": "Largest", "argmin": "Smallest"}
_SCANS = {"cumsum": "Sum", "cumprod": "Product", "cummax": "Largest", "cummin": "Smallest"}
_NORMALISATIONS = "softmax", "log_softmax", "softmax_backward", "log_softmax_backward", "layer_norm"


def in_teams(
    gpu: Gpu,
    template: str,
    batch: Shape,
    rows: Sequence[Row],
    teams: Teams,
    macros: Mapping[str, object],
    *,
    settings: Mapping[str, int] | None = None,
    reach: int = 0,
) -> Launch:
    """`Gpu.kernel` for team.cuh. The rows are visited in the memory order of the second operand."""
    dims, blocks = coalesce(batch, [row.strides for row in rows], lead=1), teams.blocks(math.prod(batch))
    settings = {**teams._asdict(), **(settings or {})}
    return gpu.kernel(
        template, dims, rows, blocks=blocks, length=teams.n, settings=settings, macros=macros, reach=reach
    )


def _partials(dtype: DType, batch: Shape, teams: Teams) -> Row:
    """A temporary with an element for each chunk, whose rows lie as those of the input do."""
    if teams.across:
        return Row("out", dtype, dtype, row_major(batch), math.prod(batch))
    return Row("out", dtype, dtype, row_major(batch, teams.chunks), 1)


def _reduce(gpu: Gpu, batch: Shape, out: Row, x: Row, n: int, monoid: str, *, squares: bool = False) -> Launch:
    teams, macros = form_teams(batch, x.strides, n, x.step), {"MONOID": monoid, "SQUARES": int(squares)}
    if teams.chunks == 1:
        return in_teams(gpu, "reduce", batch, [out, x], teams, macros)
    partials, count = _partials(compute_dtype(x.role), batch, teams), math.prod(batch) * teams.chunks
    first = in_teams(gpu, "reduce", batch, [partials, x], teams, macros)
    rest = _reduce(gpu, batch, out, partials._replace(name="x"), teams.chunks, monoid)

    def launch(*given: Any) -> None:
        scratch = gpu.memory.allocate(partials.stored, count), 0
        first(*scratch, *given[2:])
        rest(*given[:2], *scratch)

    return launch


def whole_rows(passes: Passes, operand: str, dims: str, along: str) -> Teams:
    """Teams that each have all of an operand's row along a dimension."""
    (row,) = passes.rows({operand: along}, dims)
    if (teams := whole_row_teams(passes.shape(dims), row.strides, passes.sizes[along], row.step)) is None:
        raise Unsupported
    return teams


def add_reduction(passes: Passes, total: str, terms: str, dims: str, along: str, monoid: str = "Sum") -> None:
    """Add the passes that reduce one operand along a dimension, into another."""
    out, x = passes.rows({total: 0, terms: along}, dims)
    out, x = out._replace(name="out"), x._replace(name="x")
    passes.add(_reduce(passes.gpu, passes.shape(dims), out, x, passes.sizes[along], monoid), [total, terms])


def _argreduce(gpu: Gpu, batch: Shape, out: Row, x: Row, origin: Row, n: int, monoid: str) -> Launch:
    teams, macros = form_teams(batch, x.strides, n, x.step), {"MONOID": monoid}
    if teams.chunks == 1:
        last = in_teams(gpu, "argreduce", batch, [out, x, origin, scalar_row("best", x.role, batch)], teams, macros)
        return lambda *given: last(*given, 0, 0)
    positions, values = _partials(int64, batch, teams), _partials(x.role, batch, teams)
    first = in_teams(gpu, "argreduce", batch, [positions, x, origin, values._replace(name="best")], teams, macros)
    x, origin, count = values._replace(name="x"), positions._replace(name="origin"), math.prod(batch) * teams.chunks
    rest = _argreduce(gpu, batch, out, x, origin, teams.chunks, monoid)

    def launch(*given: Any) -> None:
        found, best = gpu.memory.allocate(int64, count), gpu.memory.allocate(values.stored, count)
        first(found, 0, *given[2:], best, 0)
        rest(*given[:2], best, 0, found, 0)

    return launch


def _scan(gpu: Gpu, batch: Shape, out: Row, x: Row, n: int, monoid: str) -> Launch:
    teams, wide = form_teams(batch, x.strides, n, x.step, depth=BATCH), compute_dtype(x.role)
    macros = {"MONOID": monoid}
    if teams.chunks == 1:
        only = in_teams(gpu, "scan", batch, [out, x, scalar_row("totals", wide, batch)], teams, macros)
        return lambda *given: only(*given, 0, 0)
    totals, count = _partials(wide, batch, teams), math.prod(batch) * teams.chunks
    reduce = in_teams(gpu, "reduce", batch, [totals, x], teams, {**macros, "SQUARES": 0})
    carry = _scan(gpu, batch, totals, totals._replace(name="x"), teams.chunks, monoid)
    finish = in_teams(gpu, "scan", batch, [out, x, totals._replace(name="totals")], teams, macros)

    def launch(*given: Any) -> None:
        scratch = gpu.memory.allocate(wide, count), 0
        reduce(*scratch, *given[2:])
        carry(*scratch, *scratch)
        finish(*given, *scratch)

    return launch


def _plan_reduction(gpu: Gpu, call: Call) -> Launch:
    (batch, (out, x)), name = rows_of(call), call.kernel.name
    return _reduce(gpu, batch, out, x, core_size(call, "n"), _REDUCTIONS[name], squares=name == "sum_squares")


def _plan_argreduction(gpu: Gpu, call: Call) -> Launch:
    (batch, (out, x)), monoid = rows_of(call), _ARGREDUCTIONS[call.kernel.name]
    launch = _argreduce(gpu, batch, out, x, scalar_row("origin", int64, batch), core_size(call, "n"), monoid)
    return lambda *given: launch(*given, 0, 0)


def _plan_scan(gpu: Gpu, call: Call) -> Launch:
    batch, (out, x) = rows_of(call)
    return _scan(gpu, batch, out, x, core_size(call, "n"), _SCANS[call.kernel.name])


def _plan_normalisation(gpu: Gpu, call: Call) -> Launch | None:
    batch, rows = rows_of(call)
    teams = whole_row_teams(batch, rows[1].strides, core_size(call, "n"), rows[1].step)
    return teams and in_teams(gpu, "normalise", batch, rows, teams, {"OPERATION": operation(call)})


PLANNERS: dict[str, Planner] = {
    **dict.fromkeys(_REDUCTIONS, _plan_reduction),
    **dict.fromkeys(_ARGREDUCTIONS, _plan_argreduction),
    **dict.fromkeys(_SCANS, _plan_scan),
    **dict.fromkeys(_NORMALISATIONS, _plan_normalisation),
}
