"""One step of a recurrent network."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from rushlight._autograd.graph import Gradients
from rushlight._define import Derivative, public, recording
from rushlight._dispatch.running import run_many
from rushlight._tensor import Tensor
from rushlight.nn.functional._linear import linear

State = Sequence[Tensor]
"""What one step hands to the next: h, and for an LSTM also c. Each is [batch, features]."""


def _lstm_formula(gates: Tensor, c: Tensor) -> State:
    i, f, u, o = gates.unbind(1)
    c = f.sigmoid() * c + i.sigmoid() * u.tanh()
    return o.sigmoid() * c.tanh(), c


def _gru_formula(input: Tensor, hidden: Tensor, h: Tensor) -> State:
    r, z = (input[:, :2] + hidden[:, :2]).sigmoid().unbind(1)
    u = (input[:, 2] + r * hidden[:, 2]).tanh()
    return (u + z * (h - u),)


_FORMULAS: dict[str, Callable[..., State]] = {"lstm_cell": _lstm_formula, "gru_cell": _gru_formula}


def _backward(grad: Tensor | Gradients, needed: Sequence[object], kernel: str, *inputs: Tensor) -> Gradients:
    grads = [grad] if isinstance(grad, Tensor) else grad
    zeros = inputs[-1].new_zeros(inputs[-1].shape)
    return run_many(Tensor, f"{kernel}_backward", zeros, *[zeros if each is None else each for each in grads], *inputs)


_CELL = Derivative(
    "", "kernel *inputs", jointly=("*inputs", _backward), composite=lambda kernel, *inputs: _FORMULAS[kernel](*inputs)
)


def _fused(kernel: str, name: str, *inputs: Tensor) -> State:
    if any(each._spec.dtype is not inputs[0]._spec.dtype or each._spec.dtype.is_complex for each in inputs):
        return _FORMULAS[kernel](*inputs)
    state = run_many(Tensor, kernel, *inputs)
    return _CELL.record(state, kernel, *inputs, name=name) if recording(*inputs) else state


def step(kind: str, projected: Tensor, state: State, w_hh: Tensor, b_hh: Tensor | None) -> State:
    """The next state of a kind of network, such as "GRU", from its input's product with its weights."""
    hidden, (batch, width) = linear(state[0], w_hh, b_hh), state[-1]._spec.shape
    if kind == "LSTM":
        return _fused("lstm_cell", "ThnnFusedLstmCellBackward0", (projected + hidden).view(batch, 4, width), state[1])
    if kind == "GRU":
        gates = projected.view(batch, 3, width), hidden.view(batch, 3, width)
        return _fused("gru_cell", "ThnnFusedGruCellBackward0", *gates, state[0])
    return ((projected + hidden).tanh() if kind == "RNN_TANH" else (projected + hidden).relu(),)


def _checked_step(
    kind: str, input: Tensor, state: State, w_ih: Tensor, w_hh: Tensor, b_ih: Tensor | None, b_hh: Tensor | None
) -> State:
    shapes = [each._spec.shape for each in (input, w_ih, w_hh, *state)]
    if any(len(shape) != 2 for shape in shapes):
        raise RuntimeError(f"a cell's input, weights and state must be 2-D, but their shapes are {shapes}")
    (batch, features), (_, expected), (_, width) = shapes[:3]
    if features != expected:
        raise RuntimeError(f"input has inconsistent input_size: got {features} expected {expected}")
    for at, (rows, columns) in enumerate(shapes[3:]):
        if rows != batch:
            raise RuntimeError(f"Input batch size {batch} doesn't match hidden{at} batch size {rows}")
        if columns != width:
            raise RuntimeError(f"hidden{at} has inconsistent hidden_size: got {columns}, expected {width}")
    return step(kind, linear(input, w_ih, b_ih), state, w_hh, b_hh)


def _single_state_cell(name: str, kind: str) -> Callable[..., Tensor]:
    def cell(
        input: Tensor, hx: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Tensor | None = None, b_hh: Tensor | None = None
    ) -> Tensor:
        """The next state of a recurrent network, for a batch of inputs."""
        return _checked_step(kind, input, (hx,), w_ih, w_hh, b_ih, b_hh)[0]

    cell.__name__ = cell.__qualname__ = name
    return public()(cell)


gru_cell = _single_state_cell("gru_cell", "GRU")
rnn_relu_cell = _single_state_cell("rnn_relu_cell", "RNN_RELU")
rnn_tanh_cell = _single_state_cell("rnn_tanh_cell", "RNN_TANH")


@public()
def lstm_cell(
    input: Tensor, hx: State, w_ih: Tensor, w_hh: Tensor, b_ih: Tensor | None = None, b_hh: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The next (h, c) of an LSTM, for a batch of inputs."""
    if len(hx) != 2:
        raise RuntimeError(f"lstm_cell expects two hidden states, but got {len(hx)}")
    h, c = _checked_step("LSTM", input, hx, w_ih, w_hh, b_ih, b_hh)
    return h, c
