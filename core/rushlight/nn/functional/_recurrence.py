"""One layer of a recurrent network, in one direction, as one node.

The input meets its weights in one product for all steps. Each step then takes one product and one cell kernel, and
so does each step of backward, which ends with one product for each weight.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from rushlight._autograd.graph import Gradients
from rushlight._autograd.mode import unrecorded
from rushlight._define import Derivative, recording
from rushlight._define.arguments import require_same_dtype
from rushlight._dispatch.planning import same_device
from rushlight._ops.products.matmul import matmul, matmul_add
from rushlight._ops.shapes.joining import cat
from rushlight._tensor import Tensor
from rushlight._tensor.modes import interceptable
from rushlight.nn.functional._cells import State, step
from rushlight.nn.functional._linear import linear
from rushlight.nn.functional._stepping import Stepped, Steps

_MANY_STEPS, _MANY_ROWS, _CACHED_BYTES = 4, 5, 1 << 18


class Inputs(NamedTuple):
    """The tensors that a layer's results depend on. `data` is packed; `c` and `w_hr` are for an LSTM."""

    data: Tensor
    h: Tensor
    c: Any
    w_ih: Tensor
    w_hh: Tensor
    b_ih: Any
    b_hh: Any
    w_hr: Any

    @property
    def state(self) -> State:
        """The initial one."""
        return [self.h] if self.c is None else [self.h, self.c]


class _Gradients(NamedTuple):
    """What the backward loop finds. That of the initial h it leaves in `carry`, which starts as that of the last."""

    projected: Tensor
    hidden: Tensor
    """That of each row's product with `w_hh`."""
    c: Tensor | None = None
    w_hr: Tensor | None = None


def _history(steps: Steps, initial: Tensor) -> Tensor:
    history = initial.new_empty(steps.batch + steps.rows, initial._spec.shape[1])
    history.narrow(0, 0, steps.batch).copy_(initial)
    return history


def _intermediate(steps: Steps, like: Tensor, for_backward: bool) -> tuple[Tensor, Sequence[int]]:
    """Room for a value of each step: of all steps at once, if it is to be kept for backward."""
    return like.new_empty(
        steps.rows if for_backward else steps.batch, like._spec.shape[1]
    ), steps.here if for_backward else steps.top


def _by_gate(count: int, rows: Tensor, starts: Sequence[int]) -> Stepped:
    length, width = rows._spec.shape
    return rows.view(length, count, width // count), starts


def _projected(given: Inputs, bias: Tensor | None) -> Tensor:
    return matmul(given.data, given.w_ih.t()) if bias is None else matmul_add(given.data, given.w_ih.t(), bias)


def _transposed(steps: Steps, weight: Tensor) -> Stepped:
    """A weight as each step's right factor. A copy saves each product from transposing it again."""
    pays = len(steps.sizes) >= _MANY_STEPS and steps.batch >= _MANY_ROWS and weight.nbytes <= _CACHED_BYTES
    return weight.t().contiguous() if pays else weight.t(), None


def _both_biases(given: Inputs) -> Tensor | None:
    return None if given.b_ih is None else given.b_ih + given.b_hh


def _lstm_forward(steps: Steps, given: Inputs, hs: Tensor, for_backward: bool) -> tuple[Tensor | None, ...]:
    projected, cs = _projected(given, _both_biases(given)), _history(steps, given.c)
    gates, new_h = _intermediate(steps, projected, for_backward), (hs, steps.after)
    cell_h = new_h if given.w_hr is None else _intermediate(steps, cs, for_backward)
    steps.loop(
        ("addmm", gates, (hs, steps.before), _transposed(steps, given.w_hh), (projected, steps.here)),
        ("lstm_cell", cell_h, (cs, steps.after), _by_gate(4, *gates), (cs, steps.before)),
        *([] if given.w_hr is None else [("matmul", new_h, cell_h, _transposed(steps, given.w_hr))]),
    )
    return cs, gates[0], None if given.w_hr is None else cell_h[0]


def _lstm_backward(
    steps: Steps, given: Inputs, grads: Any, carry: Tensor, hs: Tensor, *intermediates: Tensor
) -> _Gradients:
    (cs, gates, cell_hs), here, top = intermediates, steps.here, steps.top
    grad_gates = gates.new_empty(gates.shape)
    terms: list[Stepped] = [(grads[0], here), (carry, top)]
    # The steps take turns to write each half. In both, a sequence that has not been reached yet has its last gradient.
    grad_c = cs.new_zeros(2 * steps.batch, cs.shape[1]) if grads[2] is None else cat([grads[2], grads[2]])
    turns = [0, steps.batch] * (len(top) // 2 + 1)
    written, read = (grad_c, turns[: len(top)]), (grad_c, turns[1 : len(top) + 1])
    projection: list[tuple[Any, ...]] = []
    if given.w_hr is not None:
        total, inner = _intermediate(steps, hs, True), _intermediate(steps, cs, False)
        projection = [("add", total, *terms), ("matmul", inner, total, (given.w_hr, None))]
        terms = [inner, (cs.new_zeros(given.c.shape), top)]
    state = _by_gate(4, gates, here), (cs, steps.before)
    steps.loop(
        *projection,
        ("lstm_cell_backward", _by_gate(4, grad_gates, here), written, *terms, read, *state),
        ("matmul", (carry, top), (grad_gates, here), (given.w_hh, None)),
        backwards=True,
    )
    grad_w_hr = matmul(total[0].t(), cell_hs) if projection else None
    return _Gradients(grad_gates, grad_gates, grad_c.narrow(0, 0, steps.batch), grad_w_hr)


def _gru_forward(steps: Steps, given: Inputs, hs: Tensor, for_backward: bool) -> tuple[Tensor | None, ...]:
    projected = _projected(given, given.b_ih)
    hidden, old_h = _intermediate(steps, projected, for_backward), (hs, steps.before)
    bias = [] if given.b_hh is None else [(given.b_hh.expand(steps.batch, projected.shape[1]), steps.top)]
    steps.loop(
        ("addmm" if bias else "matmul", hidden, old_h, _transposed(steps, given.w_hh), *bias),
        ("gru_cell", (hs, steps.after), _by_gate(3, projected, steps.here), _by_gate(3, *hidden), old_h),
    )
    return projected, hidden[0]


def _gru_backward(
    steps: Steps, given: Inputs, grads: Any, carry: Tensor, hs: Tensor, *intermediates: Tensor
) -> _Gradients:
    here, direct = steps.here, _intermediate(steps, hs, False)
    found = _Gradients(
        intermediates[0].new_empty(intermediates[0].shape), intermediates[1].new_empty(intermediates[1].shape)
    )
    gates = [_by_gate(3, each, here) for each in (found.projected, found.hidden, *intermediates)]
    steps.loop(
        ("gru_cell_backward", *gates[:2], direct, (grads[0], here), (carry, steps.top), *gates[2:], (hs, steps.before)),
        ("addmm", (carry, steps.top), (found.hidden, here), (given.w_hh, None), direct),
        backwards=True,
    )
    return found


def _elman_forward(
    activation: str, steps: Steps, given: Inputs, hs: Tensor, for_backward: bool
) -> tuple[Tensor | None, ...]:
    projected, total = _projected(given, _both_biases(given)), _intermediate(steps, hs, False)
    kernel, floor = ("tanh", []) if activation == "tanh" else ("maximum", [(hs.new_zeros(1), None)])
    steps.loop(
        ("addmm", total, (hs, steps.before), _transposed(steps, given.w_hh), (projected, steps.here)),
        (kernel, (hs, steps.after), total, *floor),
    )
    return ()


def _elman_backward(activation: str, steps: Steps, given: Inputs, grads: Any, carry: Tensor, hs: Tensor) -> _Gradients:
    outer, inner = _intermediate(steps, hs, False), _intermediate(steps, hs, True)
    kernel, factors = ("mul", 1 - hs * hs) if activation == "tanh" else ("relu_backward", hs)
    steps.loop(
        ("add", outer, (grads[0], steps.here), (carry, steps.top)),
        (kernel, inner, outer, (factors, steps.after)),
        ("matmul", (carry, steps.top), inner, (given.w_hh, None)),
        backwards=True,
    )
    return _Gradients(inner[0], inner[0])


_LOOPS: dict[str, tuple[Any, Any]] = {
    "LSTM": (_lstm_forward, _lstm_backward),
    "GRU": (_gru_forward, _gru_backward),
    "RNN_TANH": (partial(_elman_forward, "tanh"), partial(_elman_backward, "tanh")),
    "RNN_RELU": (partial(_elman_forward, "relu"), partial(_elman_backward, "relu")),
}


def _advanced(kind: str, given: Inputs, projected: Tensor, state: State) -> State:
    state = step(kind, projected, state, given.w_hh, given.b_hh)
    return state if given.w_hr is None else [linear(state[0], given.w_hr), state[1]]


def _unrolled(kind: str, steps: Steps, *inputs: Any) -> list[Tensor]:
    """The same results from plain ops, which have every derivative."""
    given = Inputs(*inputs[: len(Inputs._fields)])
    state, outputs, ended = given.state, [], []
    for projected in linear(given.data, given.w_ih, given.b_ih).split(steps.sizes):
        if (size := len(projected)) < len(state[0]):
            ended.append([each[size:] for each in state])
            state = [each[:size] for each in state]
        state = _advanced(kind, given, projected, state)
        outputs.append(state[0])
    return [cat(outputs), *map(cat, zip(state, *reversed(ended), strict=True))]


def _backward(grads: list[Any], needed: Sequence[object], kind: str, steps: Steps, *saved: Any) -> Gradients:
    given, (hs, *intermediates) = Inputs(*saved[: len(needed)]), saved[len(needed) :]
    grad_out = hs.new_zeros(steps.rows, hs.shape[1]) if grads[0] is None else grads[0].contiguous()
    carry = hs.new_zeros(given.h.shape) if grads[1] is None else hs.new_empty(given.h.shape).copy_(grads[1])
    found = _LOOPS[kind][1](steps, given, [grad_out, *grads[1:]], carry, hs, *intermediates)
    wanted: Any = Inputs(*needed)  # type: ignore[arg-type]
    b_ih = found.projected.sum(0) if wanted.b_ih or wanted.b_hh else None
    return (
        matmul(found.projected, given.w_ih) if wanted.data else None,
        carry,
        found.c,
        matmul(found.projected.t(), given.data) if wanted.w_ih else None,
        matmul(found.hidden.t(), steps.previous(hs)) if wanted.w_hh else None,
        b_ih,
        found.hidden.sum(0) if wanted.b_hh and found.hidden is not found.projected else b_ih,
        found.w_hr,
    )


_INPUTS = " ".join(Inputs._fields)
_LAYER = Derivative(
    "RnnLayerBackward0", f"kind steps {_INPUTS} *intermediates", jointly=(_INPUTS, _backward), composite=_unrolled
)


@interceptable
def recur(kind: str, steps: Steps, *inputs: Any) -> Sequence[Tensor]:
    """A kind of network's h at every row of the data, and then the state in which each sequence ends.

    Of the `Inputs`, the data must have the steps' rows, and the initial state one for each sequence.
    """
    given = Inputs(*inputs)
    if (dtype := given.data._spec.dtype) is not given.w_ih._spec.dtype:
        raise ValueError(f"RNN input dtype ({dtype}) does not match weight dtype ({given.w_ih._spec.dtype})")
    present = {name: each for name, each in zip(given._fields, given, strict=True) if each is not None}
    require_same_dtype(kind, **present)
    same_device([each._spec.device for each in present.values()])
    if len(steps.sizes) == 1:  # as in generation, where a loop would cost more to set up than to run
        state = _advanced(kind, given, linear(given.data, given.w_ih, given.b_ih), given.state)
        return [state[0].clone(), *state]
    if not (dtype.is_floating_point and steps.rows):
        return _unrolled(kind, steps, *given)
    recorded = recording(*given)
    with unrecorded():
        hs = _history(steps, given.h)
        intermediates = _LOOPS[kind][0](steps, given, hs, recorded)
        # The output is a copy, which its user may change in place without spoiling backward.
        results = [hs.narrow(0, steps.batch, steps.rows).clone(), steps.final(hs)]
        if given.c is not None:
            results.append(steps.final(intermediates[0]))
    return _LAYER.record(results, kind, steps, *given, hs, *intermediates)
