"""Normalisation and attention."""

from __future__ import annotations

import math

from rushlight._base.dtypes import float32
from rushlight.onnx._graph import Value
from rushlight.onnx._rules.registry import Port, rule
from rushlight.onnx._rules.structured import matmul, reduced
from rushlight.onnx._views import full, positions, reshape, where
from rushlight.plugin._call import Call


@rule("layer_norm")
def _layer_norm(out: Port, x: Port, weight: Port, bias: Port, eps: Port, *, centred: bool) -> None:
    value, scale, shift, margin = x.read(), weight.compact(1), bias.compact(1), eps.compact()
    is_plain = len(scale.shape) == len(shift.shape) == 1 and margin.filling is not None and value.dtype is float32
    if centred and is_plain and x.graph.has("LayerNormalization"):
        out.write(value.apply("LayerNormalization", scale, shift, axis=-1, epsilon=margin.filling))
        return
    value = value - reduced(value, "ReduceMean") if centred else value
    value = (
        value / (reduced(value.map("Pow", 2), "ReduceMean") + reshape(margin, (*margin.shape, 1))).map("Sqrt") * scale
    )
    out.write(value if shift.filling == 0 else value + shift)


@rule("running_norm")
def _running_norm(out: Port, x: Port, *parameters: Port | None, eps: float) -> None:
    value, channels = x.read(), x.shape[1:2]
    vectors = [
        full(x.graph, channels, default, value.dtype) if each is None else reshape(each.read(), channels)
        for each, default in zip(parameters, (1, 0, 0, 1), strict=True)
    ]
    out.write(value.apply("BatchNormalization", *vectors, epsilon=eps))


def _is_by_sample(call: Call) -> bool:
    return call.dtype is float32 and len(shape := call.outputs[0].shape) == 4 and shape[1] == 1


@rule("group_norm", when=_is_by_sample)
def _group_norm(
    out: Port, mean: Port, variance: Port, x: Port, weight: Port, bias: Port, eps: Port, *, group: int
) -> None:
    batch, _, channels, length = x.shape
    groups = reshape(x.read(), (batch, channels // group, group * length))
    ones, zeros = (full(x.graph, (channels // group,), each, float32) for each in (1, 0))
    standard = reshape(groups.apply("InstanceNormalization", ones, zeros, epsilon=eps.compact().filling), x.shape)
    scale, shift = (
        reshape(each, (*each.shape[:-1], *[1] * (len(each.shape) > 1), channels, 1))
        for each in (weight.compact(1), bias.compact(1))
    )
    out.write(standard * scale + shift)
    centre = reduced(groups, "ReduceMean")
    for port, moment in (mean, centre), (variance, reduced((groups - centre).map("Pow", 2), "ReduceMean")):
        port.write(reshape(moment + full(x.graph, (group,), 0, float32), port.shape))


@rule("attention", when=lambda call: not call.attributes["drops"])
def _attention(
    out: Port, query: Port, key: Port, value: Port, bias: Port, keep: Port, scale: Port, gain: Port, **switches: bool
) -> None:
    factor = scale.compact()
    queries = query.compact(2) * (reshape(factor, (*factor.shape, 1, 1)) if factor.shape else factor)
    scores = matmul(queries, key.transposed().compact(2))
    mask: Value | None = bias.compact(1) if switches["biased"] else None
    if switches["causal"]:
        rows, columns = (positions(out.graph, size) for size in scores.shape[-2:])
        allowed = out.graph.constant(0, scores.dtype) if mask is None else mask
        mask = where(reshape(rows, (*rows.shape, 1)) < columns, -math.inf, allowed)
    weights = (scores if mask is None else scores + mask).apply("Softmax", axis=len(scores.shape) - 1)
    result = matmul(weights, value.compact(2))
    if mask is not None and switches["biased"]:  # a query that may see no key gets zeros
        result = where(reduced(mask, "ReduceMax").map("Equal", -math.inf), 0, result)
    out.write(result)
