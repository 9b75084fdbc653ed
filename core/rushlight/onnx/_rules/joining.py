"""Concatenation and padding."""

from __future__ import annotations

from rushlight._base.dtypes import REALS, float16
from rushlight.onnx._layouts import Cut
from rushlight.onnx._rules.registry import Port, rule
from rushlight.onnx._sizes import Sizes
from rushlight.onnx._views import concatenate, reshape, sliced


@rule("concatenate", narrow=REALS)
def _concatenate(out: Port, *parts: Port, axis: int) -> None:
    out.write(concatenate([each.read() for each in parts], axis % len(out.shape)))


@rule("stack", narrow=REALS)
def _stack(out: Port, *parts: Port, axis: int) -> None:
    axis %= len(out.shape)
    out.write(concatenate([reshape(each.read(), (*each.shape[:axis], 1, *each.shape[axis:])) for each in parts], axis))


@rule("pad", narrow={float16})
def _pad(out: Port, x: Port, *, widths: Sizes, mode: str, value: float) -> None:
    result, untouched = x.read(), (0,) * (len(x.shape) - len(widths) // 2)
    before, after = untouched + widths[-2::-2], untouched + widths[::-2]
    if mode != "circular":
        operands = [x.graph.vector(before + after), *[x.graph.number(value, result.dtype)] * (mode == "constant")]
        out.write(result.apply("Pad", *operands, shape=out.shape, mode=mode.replace("replicate", "edge")))
        return
    for axis, size in enumerate(x.shape):
        head, tail = Cut(0, after[axis], 1), Cut(size - before[axis], before[axis], 1)
        result = concatenate([sliced(result, {axis: tail}), result, sliced(result, {axis: head})], axis)
    out.write(result)
