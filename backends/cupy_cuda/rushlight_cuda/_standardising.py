"""Plans batch and group normalisation, their gradients, and those of layer normalisation.

Sums go by chunks, whose partial results a later pass combines, so a few channels still occupy the whole GPU.
"""

from __future__ import annotations

from collections.abc import Mapping

from rushlight.plugin import Call, Launch
from rushlight_cuda._elementwise import add_formula
from rushlight_cuda._geometry import Teams, form_teams
from rushlight_cuda._gpu import Gpu, Planner
from rushlight_cuda._passes import Passes
from rushlight_cuda._reductions import in_teams, whole_rows
from rushlight_cuda._source import TYPES

_CHANNELS = "groups members"
_ELEMENTS = f"n {_CHANNELS} s"
_PARTS = {"plain_parts": "chunks", "weighted_parts": "chunks"}


def _sum(
    passes: Passes, operation: str, dims: str, teams: Teams, operands: Mapping[str, str | int], **settings: int
) -> None:
    """Add a pass of standardise.cu, in the memory order of its second operand."""
    macros = {"OPERATION": operation, "VALUE": TYPES[passes.wide.name]}
    shape, rows, names = passes.shape(dims), passes.rows(operands, dims), list(operands)
    reach = max([passes.reach(names), *settings.values()])
    launch = in_teams(passes.gpu, "standardise", shape, rows, teams, macros, settings=settings, reach=reach)
    passes.add(launch, names)


def _chunked(passes: Passes, dims: str, along: str, count: int, *partials: str) -> Teams:
    """Teams for so many elements of x at each place, and temporaries for the results of their chunks."""
    (row,) = passes.rows({"x": along}, dims)
    teams = form_teams(passes.shape(dims), row.strides, count, row.step)
    passes.sizes["chunks"] = teams.chunks
    for name in partials:
        passes.temporary(name, f"{dims} chunks")
    return teams


def _add_chunks(passes: Passes, dims: str) -> None:
    teams = whole_rows(passes, "plain_parts", dims, "chunks")
    _sum(passes, "add_chunks", dims, teams, {**_PARTS, "plain": 0, "weighted": 0})


def _by_channel(gpu: Gpu, call: Call) -> tuple[Passes, int]:
    """Passes whose channels are in groups, and the number of elements in a channel."""
    passes = Passes(gpu, call)
    passes.split("c", "groups", "members", call.attributes.get("group", 1))
    return passes, passes.sizes["n"] * passes.sizes["s"]


def _sum_channels(passes: Passes, operation: str, partials: list[str], cubes: list[str], vector: str) -> Teams:
    """Add a pass that fills two temporaries from the chunks of each channel of some cubes."""
    run = passes.sizes["s"]
    teams = _chunked(passes, _CHANNELS, "s" if run > 1 else "n", passes.sizes["n"] * run, *partials)
    steps = {
        f"{name}_{step}_step": passes.stride(name, dim)
        for name in cubes
        for step, dim in [("sample", "n"), ("run", "s")]
    }
    operands: dict[str, str | int] = {vector: 0, **dict.fromkeys(cubes, 1), **dict.fromkeys(partials, "chunks")}
    _sum(passes, operation, _CHANNELS, teams, operands, run=run, **steps)
    return teams


def _group_norm(gpu: Gpu, call: Call) -> Launch:
    passes, count = _by_channel(gpu, call)
    passes.alias("origin", "x", n=0, members=0, s=0)
    chunks = _sum_channels(passes, "chunk_moments", ["means", "squares"], ["x"], "origin")
    passes.sizes["parts"] = passes.sizes["members"] * chunks.chunks
    for name in "means", "squares":
        passes.alias(name, name, parts=1)
    for name in "offset", "gain":
        passes.temporary(name, _CHANNELS)
    operands = dict.fromkeys(["means", "squares"], "parts")
    operands |= dict.fromkeys("origin weight eps mean variance offset gain".split(), "members")
    teams = whole_rows(passes, "means", "groups", "parts")
    _sum(passes, "group_moments", "groups", teams, operands, count=count, length=chunks.chunk)
    add_formula(
        passes,
        _ELEMENTS,
        "({x} - {origin} - {offset}) * {gain} + {bias}",
        "out",
        "x",
        "origin",
        "offset",
        "gain",
        "bias",
    )
    return passes


def _group_norm_backward(gpu: Gpu, call: Call) -> Launch:
    passes, count = _by_channel(gpu, call)
    _sum_channels(passes, "chunk_gradients", list(_PARTS), ["x", "grad"], "mean")
    for name in (temporaries := ["plain", "weighted", "gain", "slope", "shift"]):
        passes.temporary(name, _CHANNELS)
    _add_chunks(passes, _CHANNELS)
    operands = dict.fromkeys([*temporaries, "weight", "variance", "eps", "weight_grad", "bias_grad"], "members")
    _sum(passes, "group_gradients", "groups", whole_rows(passes, "plain", "groups", "members"), operands, count=count)
    formula = "{grad} * {gain} + (({x} - {mean}) * {slope} + {shift})"
    add_formula(passes, _ELEMENTS, formula, "x_grad", "grad", "x", "mean", "gain", "slope", "shift")
    return passes


def _layer_norm_backward(gpu: Gpu, call: Call) -> Launch:
    passes, standard = Passes(gpu, call), ["origin", "offset", "factor"]
    for name in standard:
        passes.temporary(name, "m")
    rows = dict.fromkeys(["x_grad", "x", "grad", "weight", "eps", *standard], "n")
    _sum(passes, f"row_gradients<{int(call.attributes['centred'])}>", "m", whole_rows(passes, "x", "m", "n"), rows)
    teams = _chunked(passes, "n", "m", passes.sizes["m"], *_PARTS)
    _sum(passes, "column_gradients", "n", teams, dict.fromkeys(["grad", "x", *standard], "m") | _PARTS)
    passes.alias("plain", "bias_grad")
    passes.alias("weighted", "weight_grad")
    _add_chunks(passes, "n")
    return passes


PLANNERS: dict[str, Planner] = {
    **dict.fromkeys(["batch_norm", "group_norm"], _group_norm),
    **dict.fromkeys(["batch_norm_backward", "group_norm_backward"], _group_norm_backward),
    "layer_norm_backward": _layer_norm_backward,
}
