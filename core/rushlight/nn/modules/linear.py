"""Affine maps of the last dimension."""

from __future__ import annotations

from typing import Any

from rushlight._ops.creation.allocation import empty
from rushlight._tensor import Tensor
from rushlight.nn import functional as F
from rushlight.nn.modules._fan_in import draw_for_fan_in
from rushlight.nn.modules._settings import has_bias, printed
from rushlight.nn.modules.lazy import LazyModuleMixin
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter, UninitializedParameter

__all__ = ["Bilinear", "Identity", "LazyLinear", "Linear"]


class Identity(Module):
    """Returns its input. It ignores its arguments, so that it can stand in for any layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input


class _Affine(Module):
    """A weight whose second dimension is the fan-in, and optionally a bias for its first."""

    weight: Parameter
    bias: Parameter | None

    def _allocate(self, shape: tuple[int, ...], bias: bool, device: Any, dtype: Any) -> None:
        self.weight = Parameter(empty(shape, device=device, dtype=dtype))
        self.register_parameter("bias", Parameter(empty(shape[0], device=device, dtype=dtype)) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the weight and the bias uniformly from within 1 / sqrt(fan-in) of zero."""
        draw_for_fan_in(self.weight.shape[1], self.weight, self.bias)


class Linear(_Affine):
    """`input @ weight.T + bias`."""

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self._allocate((out_features, in_features), bias, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight, self.bias)

    extra_repr = printed("in_features", "out_features", has_bias)


class LazyLinear(LazyModuleMixin, Linear):
    """A Linear that takes `in_features` from its first input."""

    cls_to_become = Linear

    def __init__(self, out_features: int, bias: bool = True, device: Any = None, dtype: Any = None) -> None:
        super().__init__(0, out_features, bias=False)
        self.weight = UninitializedParameter(device=device, dtype=dtype)
        self.bias = UninitializedParameter(device=device, dtype=dtype) if bias else None

    def reset_parameters(self) -> None:
        if not self.has_uninitialized_params():
            super().reset_parameters()

    def initialize_parameters(self, input: Tensor) -> None:
        if shapeless := self._shapeless():
            for name, parameter in shapeless.items():
                parameter.materialize((self.out_features, input.shape[-1]) if name == "weight" else self.out_features)
            self.reset_parameters()
        self.in_features = self.weight.shape[1]


class NonDynamicallyQuantizableLinear(Linear):
    """The class that PyTorch's attention gives its output projection, and so its pickles and printed trees name."""


class Bilinear(_Affine):
    """`input1 @ weight[k] @ input2 + bias[k]` for each output feature k."""

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if in1_features <= 0:
            raise ValueError(f"in1_features must be > 0, but got {in1_features}")
        self.in1_features, self.in2_features, self.out_features = in1_features, in2_features, out_features
        self._allocate((out_features, in1_features, in2_features), bias, device, dtype)

    def forward(self, input1: Tensor, input2: Tensor) -> Tensor:
        return F.bilinear(input1, input2, self.weight, self.bias)

    extra_repr = printed("in1_features", "in2_features", "out_features", has_bias)
