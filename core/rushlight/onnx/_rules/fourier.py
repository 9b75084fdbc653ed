"""The discrete Fourier transforms. The last axis of an operand has the parts of its numbers: two, or only one."""

from __future__ import annotations

from rushlight._base.dtypes import float64, int64
from rushlight.onnx._layouts import Cut
from rushlight.onnx._rules.registry import Port, rule
from rushlight.onnx._sizes import product
from rushlight.onnx._views import concatenate, flip, reshape, sliced


@rule("fourier")
def _fourier(out: Port, x: Port, *, inverse: bool) -> None:
    graph, (count, parts) = x.graph, out.shape[-2:]
    # In float32, ONNX Runtime loses two digits at a length that is no power of 2.
    value = reshape(x.read(), (product(x.shape[:-2]), *x.shape[-2:])).to(float64)
    if parts == 1:  # the other half of the spectrum is the conjugate of this one
        mirrored = flip(sliced(value, {1: Cut(1, count - value.shape[1], 1)}), 1)
        value = concatenate([value, mirrored * graph.constant([1, -1], float64)], 1)
    shape, axis = (*value.shape[:2], 2), {"axis": 1} if graph.has("DFT", "axis") else {}
    operands = [] if axis else [None, graph.constant(1, int64)]
    result = value.apply("DFT", *operands, shape=shape, inverse=int(inverse), **axis)
    result = result * shape[1] if inverse else result  # which ONNX has divided by
    out.write(reshape(sliced(result, {1: Cut(0, count, 1), 2: Cut(0, parts, 1)}), out.shape))
