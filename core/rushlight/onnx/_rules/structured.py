"""Reductions, scans, sorting and products."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from rushlight._base.dtypes import REALS, float16, float32, int64
from rushlight.onnx._graph import Value, broadcast, element_type
from rushlight.onnx._rules.registry import Port, rule
from rushlight.onnx._sizes import Size
from rushlight.onnx._views import flip, full, positions


def reduced(value: Value, operator: str, axes: Sequence[int] = (-1,), *, keep: bool = True) -> Value:
    """A reduction, which by default keeps its axes."""
    axes = sorted(axis % len(value.shape) for axis in axes)
    shape = [1 if axis in axes else size for axis, size in enumerate(value.shape) if keep or axis not in axes]
    return value.apply(operator, shape=shape, axes=axes, keepdims=int(keep))


def _in_place(x: Port) -> tuple[list[int], int]:
    """An order of the axes in which the last need not be moved there, and its place in that."""
    last, order = len(x.shape) - 1, x.layout.memory_order
    following = order[order.index(last) + 1 :] if last in order else []
    place = min(following, default=last)
    return [*range(place), last, *range(place, last)], place


@rule("reduce")
def _reduce(out: Port, x: Port, *, operator: str, axes: Sequence[int]) -> None:
    out.write(reduced(x.read(), operator, axes, keep=len(out.shape) == len(x.shape)))


def _reduction(operator: str, out: Port, x: Port) -> None:
    order, axis = _in_place(x)
    out.write(reduced(x.chosen(order).read(), operator, [axis], keep=False))


for _each in "Sum", "Prod", "Max", "Min":
    rule(_each.lower())(partial(_reduction, f"Reduce{_each}"))


def _position(operator: str, out: Port, x: Port) -> None:
    order, axis = _in_place(x)
    out.write(x.graph.node(operator, [x.chosen(order).read()], [(int64, out.shape)], axis=axis, keepdims=0)[0])


def _softmax(operator: str, out: Port, x: Port) -> None:
    # Before opset 13, the axis stands for all from there on.
    order, axis = _in_place(x) if x.graph.opset >= 13 else (list(range(len(x.shape))), len(x.shape) - 1)
    out.chosen(order).write(x.chosen(order).read().apply(operator, axis=axis))


rule("argmax")(partial(_position, "ArgMax"))
rule("argmin")(partial(_position, "ArgMin"))
rule("softmax", narrow={float16})(partial(_softmax, "Softmax"))
rule("log_softmax", narrow={float16})(partial(_softmax, "LogSoftmax"))


@rule("cumsum")
def _cumsum(out: Port, x: Port) -> None:
    order, axis = _in_place(x)
    out.chosen(order).write(x.chosen(order).read().apply("CumSum", x.graph.constant(axis, int64)))


@rule("flip", narrow=REALS)
def _flip(out: Port, x: Port) -> None:
    order, axis = _in_place(x)
    out.chosen(order).write(flip(x.chosen(order).read(), axis))


@rule("iota")
def _iota(out: Port, *, n: Size) -> None:
    out.write(positions(out.graph, n))


@rule("argsort")
@rule("topk")
def _ranking(out: Port, x: Port, *, k: Size | None = None, largest: bool = False) -> None:
    value, count = x.read(), x.graph.vector(out.shape[-1:])
    results = [(value.dtype, out.shape), (int64, out.shape)]
    out.write(x.graph.node("TopK", [value, count], results, axis=-1, largest=int(largest))[1])


def matmul(a: Value, b: Value) -> Value:
    """The product of matrices whose batches broadcast."""
    return a.apply("MatMul", b, shape=(*broadcast(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]))


@rule("addmm", narrow={float16})
@rule("matmul", narrow={float16})
def _product(out: Port, a: Port, b: Port, addend: Port | None = None) -> None:
    terms = [] if addend is None else [addend.compact()]
    if len(out.shape) > 2 or not out.memory.dtype.is_floating_point:
        result = matmul(a.compact(2), b.compact(2))
        out.write(result + terms[0] if terms else result)
        return
    turned = [each.layout.memory_order == [1, 0] for each in (a, b)]
    left, right = ((each.transposed() if turns else each).read() for each, turns in zip((a, b), turned, strict=True))
    out.write(left.apply("Gemm", right, *terms, shape=out.shape, transA=int(turned[0]), transB=int(turned[1])))


@rule("random")
def _random(out: Port, *, operator: str) -> None:
    dtype = out.dtypes[0]
    like = full(out.graph, out.shape, 0, float32)
    out.write(out.graph.node(operator, [like], [(dtype, out.shape)], dtype=element_type(dtype))[0])
