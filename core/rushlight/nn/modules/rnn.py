"""Recurrent networks over whole sequences, and their cells, which take one step."""

from __future__ import annotations

import itertools
import numbers
import warnings
from collections.abc import Callable
from typing import Any

from rushlight._define.arguments import as_count
from rushlight._ops.creation.allocation import empty
from rushlight._ops.shapes.joining import cat, stack
from rushlight._tensor import Tensor
from rushlight.nn import functional as F
from rushlight.nn import init
from rushlight.nn.functional._cells import gru_cell, lstm_cell, rnn_relu_cell, rnn_tanh_cell
from rushlight.nn.functional._recurrence import recur
from rushlight.nn.functional._stepping import Steps, steps_of
from rushlight.nn.modules._settings import printed
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter
from rushlight.nn.utils.rnn import PackedSequence

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNBase", "RNNCell", "RNNCellBase"]

_GATES = {"LSTM": 4, "GRU": 3, "RNN_TANH": 1, "RNN_RELU": 1}
_WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr")


class _Recurrent(Module):
    """What networks and cells share: their weights."""

    hidden_size: int

    def _allocate(self, suffix: str, gates: int, inputs: int, bias: bool, projected: int, **where: Any) -> list[str]:
        """Add the weights of one layer in one direction, and give their names."""
        rows = gates * self.hidden_size
        shapes = (rows, inputs), (rows, projected or self.hidden_size), (rows,), (rows,), (projected, self.hidden_size)
        present = itertools.compress(zip(_WEIGHTS, shapes, strict=True), (True, True, bias, bias, projected))
        weights = {name + suffix: Parameter(empty(shape, **where)) for name, shape in present}
        for name, weight in weights.items():
            self.register_parameter(name, weight)
        return list(weights)

    def reset_parameters(self) -> None:
        """Draw every parameter uniformly from within 1 / sqrt(hidden_size) of zero."""
        bound = self.hidden_size**-0.5 if self.hidden_size else 0
        for parameter in self.parameters():
            init.uniform_(parameter, -bound, bound)


class RNNBase(_Recurrent):
    """Layers of one kind of cell, each in one direction or both, with dropout between them."""

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.mode, self.input_size, self.hidden_size, self.num_layers = mode, input_size, hidden_size, num_layers
        self.bias, self.batch_first, self.dropout = bias, batch_first, dropout
        self.bidirectional, self.proj_size = bidirectional, proj_size
        self._check_settings()
        self.dropout = float(dropout)
        self._all_weights, where = [], {"device": device, "dtype": dtype}
        for layer, direction in itertools.product(range(as_count(num_layers)), self._directions):
            inputs = len(self._directions) * (proj_size or hidden_size) if layer else input_size
            self._all_weights.append(
                self._allocate(f"_l{layer}{direction}", _GATES[mode], inputs, bias, proj_size, **where)
            )
        self._flat_weights_names = list(itertools.chain(*self._all_weights))
        self.reset_parameters()

    def _check_settings(self) -> None:
        if self.mode not in _GATES:
            raise ValueError(f"Unrecognized RNN mode: {self.mode}")
        if isinstance(self.dropout, bool) or not isinstance(self.dropout, numbers.Real) or not 0 <= self.dropout <= 1:
            raise ValueError(f"dropout should be a number in range [0, 1], but got {self.dropout!r}")
        for name, kind in {"input_size": int, "hidden_size": int, "bias": bool, "batch_first": bool}.items():
            if not isinstance(value := getattr(self, name), kind):
                raise TypeError(f"{name} should be of type {kind.__name__}, got: {type(value).__name__}")
        for name in "input_size", "hidden_size", "num_layers":
            if getattr(self, name) <= 0:
                raise ValueError(f"{name} must be greater than zero, but got {getattr(self, name)}")
        if self.proj_size and self.mode != "LSTM":
            raise ValueError("proj_size argument is only supported for LSTM, not RNN or GRU")
        if not 0 <= self.proj_size < self.hidden_size:
            raise ValueError(f"proj_size has to be smaller than hidden_size and not negative, but got {self.proj_size}")
        if self.dropout and self.num_layers == 1:
            message = f"non-zero dropout expects num_layers greater than 1: dropout={self.dropout} acts between layers"
            warnings.warn(message, stacklevel=4)

    @property
    def _directions(self) -> tuple[str, ...]:
        return ("", "_reverse") if self.bidirectional else ("",)

    @property
    def all_weights(self) -> list[list[Parameter]]:
        """The weights of each layer and direction."""
        return [[getattr(self, name) for name in names] for names in self._all_weights]

    def __getstate__(self) -> dict[str, Any]:
        # PyTorch computes with this list. A weight that is no parameter now, it looks up when it is needed.
        return super().__getstate__() | {"_flat_weights": [*map(self._parameters.get, self._flat_weights_names)]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({name: value for name, value in state.items() if name != "_flat_weights"})

    def flatten_parameters(self) -> None:
        """Do nothing: the weights need not lie next to each other."""

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        """The last layer's h at every step, and the state in which each layer and direction ends.

        The input is packed, [step, batch, features] (or batch first) or [step, features]. A state is h, or for an LSTM
        (h, c), each [layers * directions, batch, features] or without the batch. It starts as `hx`, or as zeros.
        """
        state = None if hx is None else [hx[0], hx[1]] if self.mode == "LSTM" else [hx]
        run: Callable[..., Any] = self._run_packed if isinstance(input, PackedSequence) else self._run_padded
        output, final = run(input, state)
        return output, tuple(final) if self.mode == "LSTM" else final[0]

    def _run_packed(self, input: PackedSequence, state: list[Tensor] | None) -> tuple[PackedSequence, list[Tensor]]:
        if input.data.ndim != 2:
            raise RuntimeError(f"input must have 2 dimensions, got {input.data.ndim}")
        steps = input._steps()
        state = _permuted(self._initial(state, input.data, steps.batch), input.sorted_indices)
        output, final = self._run(input.data, state, steps)
        return input._replace(data=output), _permuted(final, input.unsorted_indices)

    def _run_padded(self, input: Tensor, state: list[Tensor] | None) -> tuple[Tensor, list[Tensor]]:
        if (rank := input.ndim) not in (2, 3):
            raise ValueError(f"{type(self).__name__}: Expected input to be 2D or 3D, got {rank}D instead")
        if any(each.ndim != rank for each in state or ()):
            ranks = " and ".join(f"{each.ndim}-D" for each in state or ())
            raise RuntimeError(f"For {rank}-D input, hx should also be {rank}-D but got {ranks}")
        if rank == 2:
            input, state = input.unsqueeze(1), state and [each.unsqueeze(1) for each in state]
        elif self.batch_first:
            input = input.transpose(0, 1)
        length, batch, _ = input.shape
        if not length:
            raise RuntimeError("Expected sequence length to be larger than 0 in RNN")
        output, final = self._run(input.flatten(0, 1), self._initial(state, input, batch), steps_of((batch,) * length))
        if rank == 2:
            return output, [each.squeeze(1) for each in final]
        output = output.view(length, batch, output.shape[1])
        return output.transpose(0, 1) if self.batch_first else output, final

    def _initial(self, state: list[Tensor] | None, input: Tensor, batch: int) -> list[Tensor]:
        widths = (self.proj_size or self.hidden_size, self.hidden_size)[: 1 + (self.mode == "LSTM")]
        shapes = [(len(self._all_weights), batch, width) for width in widths]
        for at, (given, shape) in enumerate(zip(state or (), shapes, strict=False)):
            if given.shape != shape:
                name = f"hidden[{at}]" if self.mode == "LSTM" else "hidden"
                raise RuntimeError(f"Expected {name} size {shape}, got {list(given.shape)}")
        return state or [input.new_zeros(shape) for shape in shapes]

    def _run(self, data: Tensor, state: list[Tensor], steps: Steps) -> tuple[Tensor, list[Tensor]]:
        if (width := data.shape[1]) != self.input_size:
            raise RuntimeError(f"input.size(-1) must be equal to input_size. Expected {self.input_size}, got {width}")
        initial = zip(*[each.unbind() for each in state], self._all_weights, strict=True)
        finals = []
        for layer in range(self.num_layers):
            if layer:
                data = F.dropout(data, self.dropout, self.training)
            outputs = []
            for backwards in self._directions:
                output, *final = self._run_one(steps.mirrored(data) if backwards else data, steps, *next(initial))
                outputs.append(steps.mirrored(output) if backwards else output)
                finals.append(final)
            data = cat(outputs, 1) if self.bidirectional else outputs[0]
        return data, [stack(each) for each in zip(*finals, strict=True)]

    def _run_one(self, data: Tensor, steps: Steps, h: Tensor, *rest: Any) -> Any:
        *c, names = rest
        # By name at each call, since a parametrisation or a hook may compute them.
        w_ih, w_hh, *others = [getattr(self, name) for name in names]
        b_ih, b_hh = others[:2] if self.bias else (None, None)
        w_hr = others[-1] if self.proj_size else None
        return recur(self.mode, steps, data, h, c[0] if c else None, w_ih, w_hh, b_ih, b_hh, w_hr)

    extra_repr = printed(
        "{input_size}, {hidden_size}",
        proj_size=0,
        num_layers=1,
        bias=True,
        batch_first=False,
        dropout=0,
        bidirectional=False,
    )


def _permuted(state: list[Tensor], order: Tensor | None) -> list[Tensor]:
    if order is not None and order.shape != state[0].shape[1:2]:
        raise RuntimeError(f"a PackedSequence of {state[0].shape[1]} sequences has indices of the shape {order.shape}")
    return state if order is None else [each.index_select(1, order) for each in state]


class RNN(RNNBase):
    """An Elman network: each h is the tanh or relu of an affine map of the input and the h before."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        if nonlinearity not in ("tanh", "relu"):
            raise ValueError(f"Unknown nonlinearity '{nonlinearity}'. Select from 'tanh' or 'relu'.")
        super().__init__(f"RNN_{nonlinearity.upper()}", input_size, hidden_size, num_layers, *args, **kwargs)
        self.nonlinearity = nonlinearity


class GRU(RNNBase):
    """Gated recurrent units. Each weight stacks those of the reset gate, the update gate and the candidate."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("GRU", *args, **kwargs)


class LSTM(RNNBase):
    """Long short-term memory. Each weight stacks those of the input, forget, cell and output gates.

    With `proj_size`, one more weight maps each h to that many features.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("LSTM", *args, **kwargs)


class RNNCellBase(_Recurrent):
    """The weights of a cell that has `num_chunks` gates."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool, num_chunks: int, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        self._allocate("", num_chunks, input_size, bias, 0, device=device, dtype=dtype)
        for name in () if bias else ("bias_ih", "bias_hh"):
            self.register_parameter(name, None)
        self.reset_parameters()

    def _step(self, cell: Callable[..., Any], input: Tensor, hx: Any, *, paired: bool = False) -> Any:
        if hx is None:
            state = [input.new_zeros(*input.shape[:-1], self.hidden_size)] * (1 + paired)
        else:
            state = list(hx) if paired else [hx]
        for each in input, *state:
            if each.ndim not in (1, 2):
                name = "input" if each is input else "hidden"
                raise ValueError(f"{type(self).__name__}: Expected {name} to be 1D or 2D, got {each.ndim}D instead")
        if alone := input.ndim == 1:
            input, state = input.unsqueeze(0), [each.unsqueeze(0) for each in state]
        result = cell(input, state if paired else state[0], self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh)
        if not alone:
            return result
        return tuple(each.squeeze(0) for each in result) if paired else result.squeeze(0)

    extra_repr = printed("{input_size}, {hidden_size}", bias=True)


class RNNCell(RNNCellBase):
    """One step of `RNN`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 1, device, dtype)
        self.nonlinearity = nonlinearity

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Any:
        if self.nonlinearity not in ("tanh", "relu"):
            raise RuntimeError(f"Unknown nonlinearity: {self.nonlinearity}")
        return self._step(rnn_tanh_cell if self.nonlinearity == "tanh" else rnn_relu_cell, input, hx)

    extra_repr = printed("{input_size}, {hidden_size}", bias=True, nonlinearity="tanh")


class GRUCell(RNNCellBase):
    """One step of `GRU`."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 3, device, dtype)

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Any:
        return self._step(gru_cell, input, hx)


class LSTMCell(RNNCellBase):
    """One step of `LSTM`, from and to a pair (h, c)."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 4, device, dtype)

    def forward(self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None) -> Any:
        return self._step(lstm_cell, input, hx, paired=True)
