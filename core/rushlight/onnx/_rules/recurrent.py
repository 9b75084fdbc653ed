"""A recurrent layer in one direction, for any number of steps."""

from __future__ import annotations

from typing import Any

from rushlight.onnx._graph import Value
from rushlight.onnx._layouts import Cut
from rushlight.onnx._rules.registry import Port, rule
from rushlight.onnx._rules.structured import matmul
from rushlight.onnx._sizes import Size
from rushlight.onnx._views import concatenate, full, reshape, sliced, transpose

# The operator, which of the layer's gates it takes in turn, and its attributes.
_KINDS: dict[str, tuple[str, tuple[int, ...], dict[str, Any]]] = {
    "LSTM": ("LSTM", (0, 3, 1, 2), {}),
    "GRU": ("GRU", (1, 0, 2), {"linear_before_reset": 1}),
    "RNN_TANH": ("RNN", (0,), {"activations": ["Tanh"]}),
    "RNN_RELU": ("RNN", (0,), {"activations": ["Relu"]}),
}


def _leading(value: Value) -> Value:
    """With one more axis in front: that of the directions, or of the steps."""
    return reshape(value, (1, *value.shape))


@rule("recur")
def _recur(*ports: Any, kind: str, length: Size) -> None:
    (operator, gates, attributes), count = _KINDS[kind], 3 if kind == "LSTM" else 2
    outputs: tuple[Port, ...] = ports[:count]
    data, h, c, w_ih, w_hh, b_ih, b_hh, w_hr = (each and each.read() for each in ports[count:])
    graph, batch, width = data.graph, h.shape[0], w_hh.shape[0] // len(gates)
    steps = reshape(data, (length, batch, data.shape[1]))
    if w_hr:
        # ONNX has no projection, so it joins the recurrent weight. The initial h, which is projected already, becomes
        # more features of the first step.
        first = concatenate([_leading(h), full(graph, (length - 1, *h.shape), 0, h.dtype)], 0)
        steps, w_ih = concatenate([steps, first], 2), concatenate([w_ih, w_hh], 1)
        h, w_hh = full(graph, c.shape, 0, h.dtype), matmul(w_hh, w_hr)

    def by_gate(weight: Value) -> Value:
        return concatenate([sliced(weight, {0: Cut(each * width, width, 1)}) for each in gates], 0)

    bias = _leading(concatenate([by_gate(b_ih), by_gate(b_hh)], 0)) if b_ih else None
    state = [_leading(each) for each in (h, c) if each]
    inputs = [steps, _leading(by_gate(w_ih)), _leading(by_gate(w_hh)), bias, None, *state]
    shapes = [(length, 1, batch, width), *[each.shape for each in state]]
    results = graph.node(operator, inputs, [(steps.dtype, each) for each in shapes], hidden_size=width, **attributes)
    for position, (port, result) in enumerate(zip(outputs, results, strict=True)):
        result = matmul(result, transpose(w_hr, (1, 0))) if w_hr and position < 2 else result
        port.write(reshape(result, port.shape))
