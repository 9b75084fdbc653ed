"""The public calls that go on the tape as one step each, in place of their launches.

Those launches would follow no formula: they loop over time, read tables that the host has made for one size, or take
the longest axis first. Others, such as `cat`, are an operator of ONNX that would be hard to recognise afterwards.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from rushlight._autograd.mode import mode as autograd
from rushlight._base.dtypes import FLOATS
from rushlight._define.arguments import as_ints
from rushlight._define.forms import FUNCTIONS, METHODS
from rushlight._ops.reductions.sums import reduced_dims
from rushlight._tensor import Tensor, modes
from rushlight.nn import functional as F
from rushlight.nn.functional._recurrence import recur
from rushlight.nn.functional._stepping import Steps
from rushlight.onnx._lowering import Lowering


class Composite(NamedTuple):
    """A call, as the rule of that name takes it."""

    name: str
    inputs: Sequence[Tensor | None]
    attributes: dict[str, Any]


def _cat(tensors: Sequence[Tensor], dim: int = 0) -> Composite | None:
    return Composite("concatenate", tensors, {"axis": dim}) if len({each.ndim for each in tensors}) == 1 else None


def _stack(tensors: Sequence[Tensor], dim: int = 0) -> Composite:
    return Composite("stack", tensors, {"axis": dim})


def _reduction(operator: str, input: Tensor, dim: Any = None, keepdim: bool = False) -> Composite | None:
    if input.dtype not in FLOATS or not input.ndim:
        return None
    return Composite(
        "reduce", [input], {"operator": operator, "axes": reduced_dims(input, dim) or (*range(input.ndim),)}
    )


def _pad(input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Composite | None:
    widths = as_ints(pad)
    if min(widths, default=-1) < 0 or input.dtype not in FLOATS:
        return None
    return Composite("pad", [input], {"widths": widths, "mode": mode, "value": float(value or 0)})


def _batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Composite | None:
    inputs = input, weight, bias, running_mean, running_var
    return None if training else Composite("running_norm", inputs, {"eps": float(eps)})


def _interpolate(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Composite | None:
    if mode == "area":
        return _adaptive_avg_pool(input.ndim - 2, input, size)
    if mode == "nearest-exact" and isinstance(scale_factor, int | float) and not scale_factor % 1:
        mode = "nearest"  # which picks the same elements
    if antialias or input.dtype not in FLOATS or mode not in ("nearest", "linear", "bilinear", "trilinear", "bicubic"):
        return None
    factors = None
    if scale_factor is not None and not (recompute_scale_factor or align_corners):
        given = scale_factor if isinstance(scale_factor, list | tuple) else [scale_factor] * (input.ndim - 2)
        factors = tuple(map(float, given))
        for old, factor in zip(input.shape[2:], factors, strict=True):
            if factor % 1 and math.floor(old * factor) in (old, 2 * old):  # where the op may ignore the factor
                return None
    return Composite("resize", [input], {"factors": factors, "mode": mode, "aligned": bool(align_corners)})


def _avg_pool(
    rank: int,
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Composite | None:
    if divisor_override or input.dtype not in FLOATS or (count_include_pad and any(as_ints(padding))):
        return None
    given = {"window": as_ints(kernel_size), "stride": as_ints(stride or kernel_size), "padding": as_ints(padding)}
    return Composite("mean_pool", [input], {name: each * (rank // len(each)) for name, each in given.items()})


def _adaptive_avg_pool(rank: int, input: Tensor, output_size: Any) -> Composite:
    return Composite("adaptive_mean_pool", [input], {"rank": rank})


def _recur(kind: str, steps: Steps, *inputs: Tensor | None) -> Composite | None:
    return None if steps.ragged else Composite("recur", inputs, {"kind": kind, "length": len(steps.sizes)})


def _random(operator: str, *arguments: Any, **options: Any) -> Composite | None:
    return None if "out" in options else Composite("random", [], {"operator": operator})


_Describer = Callable[..., Composite | None]

_OPS: dict[str, _Describer] = {
    **dict.fromkeys(["cat", "concat", "concatenate"], _cat),
    "stack": _stack,
    "sum": partial(_reduction, "ReduceSum"),
    "mean": partial(_reduction, "ReduceMean"),
    "amax": partial(_reduction, "ReduceMax"),
    "amin": partial(_reduction, "ReduceMin"),
    **dict.fromkeys(["rand", "rand_like"], partial(_random, "RandomUniformLike")),
    **dict.fromkeys(["randn", "randn_like"], partial(_random, "RandomNormalLike")),
}
_DESCRIBERS: dict[Callable[..., Any], _Describer] = {
    **{forms[name].call: each for name, each in _OPS.items() for forms in (FUNCTIONS, METHODS) if name in forms},
    **{getattr(F, f"avg_pool{rank}d"): partial(_avg_pool, rank) for rank in (1, 2, 3)},
    **{getattr(F, f"adaptive_avg_pool{rank}d"): partial(_adaptive_avg_pool, rank) for rank in (1, 2, 3)},
    F.pad: _pad,
    F.batch_norm: _batch_norm,
    F.interpolate: _interpolate,
    recur: _recur,
}


class Summarising(modes.FunctionMode):
    """Records the composites, and tells the lowering which public op is running."""

    def __init__(self, lowering: Lowering) -> None:
        self._lowering = lowering

    def _intercept(self, function: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if self._lowering.op is None:
            self._lowering.op = getattr(function, "__name__", "an op")
            try:
                return function(*arguments, **keywords)
            finally:
                self._lowering.op = None
        composite = None
        # A graph for autograd would save tensors that are not on the tape.
        if function in _DESCRIBERS and not autograd.grad:
            # The op itself deals with `out=`, with other spellings, and with bad arguments.
            with suppress(Exception):
                composite = _DESCRIBERS[function](*arguments, **keywords)
        if composite is None or not all(map(_is_plain, composite.inputs)):
            return modes.DECLINED
        with self._lowering.off_tape():
            result = modes.thread.apart_from(self, function, *arguments, **keywords)
            results = [result] if isinstance(result, Tensor) else result
            if not all(map(_is_plain, results)):
                return modes.DECLINED
            results = [modes.unseen(Tensor.clone, each) for each in results]  # each must have a buffer to itself
        self._lowering.summarise(composite.name, results, composite.inputs, **composite.attributes)
        return results[0] if isinstance(result, Tensor) else results


def _is_plain(tensor: object) -> bool:
    if not isinstance(tensor, Tensor):
        return tensor is None
    return not (tensor._storage.owner or tensor._spec.dtype.is_complex)
