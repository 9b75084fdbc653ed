"""Finds the planner of a call's kernel."""

from __future__ import annotations

from rushlight.plugin import Call, Launch
from rushlight_cuda import (
    _attention,
    _elementwise,
    _fourier,
    _linalg,
    _lookup,
    _products,
    _recurrent,
    _reductions,
    _sampling,
    _scattering,
    _sorting,
    _standardising,
    _windows,
)
from rushlight_cuda._gpu import Gpu, Unsupported
from rushlight_cuda._packing import takes_scalars

_FAMILIES = (
    _attention,
    _elementwise,
    _fourier,
    _linalg,
    _lookup,
    _products,
    _recurrent,
    _reductions,
    _sampling,
    _scattering,
    _sorting,
    _standardising,
    _windows,
)
PLANNERS = {name: planner for family in _FAMILIES for name, planner in family.PLANNERS.items()}


def plan(gpu: Gpu, call: Call) -> Launch | None:
    """A launch, or None to decline."""
    planner = PLANNERS.get(call.kernel.name)
    try:
        return planner(gpu, call) if planner and takes_scalars(call) else None
    except Unsupported:
        return None
