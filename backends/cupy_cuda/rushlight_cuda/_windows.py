"""Plans pooling and depthwise convolution. Any other convolution is better off as matrix products."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence

from rushlight.plugin import FLOATS, Call, Launch, int32, int64
from rushlight_cuda._geometry import THREADS, Dim, Shape, coalesce, divide_up, form_teams
from rushlight_cuda._gpu import Gpu, Planner
from rushlight_cuda._packing import INT_LIMIT, Row
from rushlight_cuda._passes import Passes
from rushlight_cuda._reductions import add_reduction

_VOLUME, _WINDOWS, _TAPS = "d h w", "od oh ow", "kd kh kw"


def _triple(name: str, values: Iterable[int]) -> dict[str, int]:
    return dict(zip((f"{name}_{axis}" for axis in _VOLUME.split()), values, strict=True))


def _walk(shape: Shape, rows: Sequence[Row]) -> tuple[list[Dim], dict[str, int]]:
    """One in the memory order of the first row, and the periods in it of the last three dimensions."""
    order = sorted(range(len(shape)), key=rows[0].strides.__getitem__, reverse=True)
    sizes = tuple(shape[dim] for dim in order)
    periods = (math.prod(sizes[order.index(dim) + 1 :]) for dim in range(len(shape))[-3:])
    strides = [tuple(row.strides[dim] for dim in order) for row in rows]
    return coalesce(sizes, strides, lead=None), _triple("period", periods)


def _geometry(passes: Passes, call: Call, volumes: Mapping[str, str]) -> tuple[dict[str, int], int]:
    """The settings of windows.cuh for operands that are read as volumes, and the largest number that it works out."""
    size, windows = ([passes.sizes[dim] for dim in dims.split()] for dims in (_VOLUME, _WINDOWS))
    taps = call.attributes.get("window") or [passes.sizes[dim] for dim in _TAPS.split()]
    triples = {"size": size, "windows": windows, "taps": taps}
    triples |= {name: call.attributes[name] for name in ("stride", "padding", "dilation")}
    extents = (
        n + (p + 1) * stride + (t + 1) * dilation + pad
        for n, p, t, stride, pad, dilation in zip(*triples.values(), strict=True)
    )
    reach = max(*extents, math.prod(size), passes.reach(list(volumes)))
    triples |= {name: [passes.stride(name, dim) for dim in dims.split()] for name, dims in volumes.items()}
    return {key: value for name, values in triples.items() for key, value in _triple(name, values).items()}, reach


def _gather(
    passes: Passes, call: Call, dims: str, volumes: Mapping[str, str], *others: str, kernel: str = "", out: str = "out"
) -> Launch:
    """Add a pass with a thread for each element of `out`, which reads parts of volumes and an element of the others."""
    operands: dict[str, int] = {out: 0} | dict.fromkeys(volumes, 1) | dict.fromkeys(others, 0)
    shape, (result, *inputs) = passes.shape(dims), passes.rows(operands, dims)
    rows = [result._replace(name="out"), *inputs]
    (walk, periods), (settings, reach) = _walk(shape, rows), _geometry(passes, call, volumes)
    launch = passes.gpu.kernel(
        "slide",
        walk,
        rows,
        blocks=divide_up(math.prod(shape), THREADS),
        length=1,
        reach=reach,
        settings=settings | periods,
        macros={"OPERATION": f"{kernel or call.kernel.name}_"},
    )
    passes.add(launch, list(operands))
    return passes


def _max_pool(gpu: Gpu, call: Call) -> Launch:
    return _gather(Passes(gpu, call), call, _WINDOWS, {"x": _VOLUME})


def _max_pool_backward(gpu: Gpu, call: Call) -> Launch:
    passes = Passes(gpu, call)
    passes.temporary("found", _WINDOWS, int32 if call.outputs[0].numel < INT_LIMIT else int64)
    _gather(passes, call, _WINDOWS, {"x": _VOLUME}, kernel="argmax_pool", out="found")
    return _gather(passes, call, _VOLUME, {"grad": _WINDOWS, "found": _WINDOWS})


def _avg_pool(gpu: Gpu, call: Call) -> Launch | None:
    return _gather(Passes(gpu, call), call, _WINDOWS, {"x": _VOLUME}, "divisor") if call.dtype in FLOATS else None


def _avg_pool_backward(gpu: Gpu, call: Call) -> Launch:
    return _gather(Passes(gpu, call), call, _VOLUME, {"grad": _WINDOWS, "divisor": _WINDOWS})


def _depthwise(gpu: Gpu, call: Call) -> Launch | None:
    passes = Passes(gpu, call)
    if call.dtype not in FLOATS or not passes.sizes["c"] == passes.sizes["o"] == 1:
        return None
    if call.kernel.name == "conv":
        return _gather(passes, call, f"n {_WINDOWS}", {"x": _VOLUME, "weight": _TAPS}, "bias")
    if call.kernel.name == "conv_transpose":
        return _gather(passes, call, f"n {_VOLUME}", {"y": _WINDOWS, "weight": _TAPS}, "bias")
    return _weight_gradient(passes, call)


def _weight_gradient(passes: Passes, call: Call) -> Launch:
    shape, terms = passes.shape(_TAPS), math.prod(passes.sizes[dim] for dim in f"n {_WINDOWS}".split())
    teams = form_teams(shape, (0,) * len(shape), terms, 1)
    passes.sizes["chunks"] = teams.chunks
    passes.temporary("partials", f"{_TAPS} chunks")
    operands: dict[str, str | int] = {"partials": "chunks", "y": 1, "x": 1}
    rows = passes.rows(operands, _TAPS)
    (walk, periods), (settings, reach) = _walk(shape, rows), _geometry(passes, call, {"y": _WINDOWS, "x": _VOLUME})
    settings |= periods | teams._asdict() | {f"{name}_n": passes.stride(name, "n") for name in "yx"}
    blocks = teams.blocks(math.prod(shape))
    launch = passes.gpu.kernel("correlate", walk, rows, blocks=blocks, length=terms, reach=reach, settings=settings)
    passes.add(launch, list(operands))
    add_reduction(passes, "out", "partials", _TAPS, "chunks")
    return passes


PLANNERS: dict[str, Planner] = {
    "max_pool": _max_pool,
    "argmax_pool": _max_pool,
    "max_pool_backward": _max_pool_backward,
    "avg_pool": _avg_pool,
    "avg_pool_backward": _avg_pool_backward,
    **dict.fromkeys(["conv", "conv_transpose", "conv_weight"], _depthwise),
}
