"""Small layers that many image models share."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import rushlight as torch
from rushlight import nn
from rushlight._tensor import Tensor
from rushlight.nn.modules._settings import printed, settings

__all__ = ["MLP", "Conv2dNormActivation", "Conv3dNormActivation", "FrozenBatchNorm2d", "Permute", "SqueezeExcitation"]

Layer = Callable[..., nn.Module]
"""A module's class, or a function that stands for one."""

_Sizes = int | tuple[int, ...]


def _in_place(inplace: bool | None) -> dict[str, Any]:
    """None is for a layer that has no such option."""
    return {} if inplace is None else {"inplace": inplace}


class ConvNormActivation(nn.Sequential):
    """A convolution, a norm and an activation. By default it pads to keep the size, and has a bias only if no norm."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: _Sizes = 3,
        stride: _Sizes = 1,
        padding: _Sizes | str | None = None,
        groups: int = 1,
        norm_layer: Layer | None = nn.BatchNorm2d,
        activation_layer: Layer | None = nn.ReLU,
        dilation: _Sizes = 1,
        inplace: bool | None = True,
        bias: bool | None = None,
        conv_layer: Layer = nn.Conv2d,
    ) -> None:
        if padding is None:
            reach = ((np.asarray(kernel_size) - 1) // 2 * dilation).tolist()
            padding = reach if isinstance(reach, int) else tuple(reach)
        bias = norm_layer is None if bias is None else bias
        super().__init__(
            conv_layer(in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias=bias)
        )
        if norm_layer is not None:
            self.append(norm_layer(out_channels))
        if activation_layer is not None:
            self.append(activation_layer(**_in_place(inplace)))
        self.out_channels = out_channels


class Conv2dNormActivation(ConvNormActivation):
    """`ConvNormActivation` for images."""


class Conv3dNormActivation(ConvNormActivation):
    """`ConvNormActivation` for volumes and videos."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: _Sizes = 3,
        stride: _Sizes = 1,
        padding: _Sizes | str | None = None,
        groups: int = 1,
        norm_layer: Layer | None = nn.BatchNorm3d,
        *arguments: Any,
        **keywords: Any,
    ) -> None:
        keywords["conv_layer"] = nn.Conv3d
        super().__init__(
            in_channels, out_channels, kernel_size, stride, padding, groups, norm_layer, *arguments, **keywords
        )


class SqueezeExcitation(nn.Module):
    """Scales each channel by a gate that is computed from the means of all of them (Hu et al., 2018)."""

    def __init__(
        self,
        input_channels: int,
        squeeze_channels: int,
        activation: Layer = nn.ReLU,
        scale_activation: Layer = nn.Sigmoid,
    ) -> None:
        super().__init__()
        self.avgpool = nn.AdaptiveAvgPool2d(1)
        self.fc1 = nn.Conv2d(input_channels, squeeze_channels, 1)
        self.fc2 = nn.Conv2d(squeeze_channels, input_channels, 1)
        self.activation, self.scale_activation = activation(), scale_activation()

    def _scale(self, input: Tensor) -> Tensor:
        gate: Tensor = self.scale_activation(self.fc2(self.activation(self.fc1(self.avgpool(input)))))
        return gate

    def forward(self, input: Tensor) -> Tensor:
        return self._scale(input) * input


class MLP(nn.Sequential):
    """Linear layers of these widths. Dropout follows each, and a norm and an activation all but the last."""

    def __init__(
        self,
        in_channels: int,
        hidden_channels: Sequence[int],
        norm_layer: Layer | None = None,
        activation_layer: Layer = nn.ReLU,
        inplace: bool | None = None,
        bias: bool = True,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        for depth, (before, after) in enumerate(itertools.pairwise([in_channels, *hidden_channels]), 1):
            self.append(nn.Linear(before, after, bias))
            if depth < len(hidden_channels):
                self.extend([norm_layer(after)] if norm_layer else [])
                self.append(activation_layer(**_in_place(inplace)))
            self.append(nn.Dropout(dropout, **_in_place(inplace)))


@settings
class Permute(nn.Module):
    """Reorders the dimensions."""

    dims: Sequence[int]

    extra_repr = printed()

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(self.dims)


class FrozenBatchNorm2d(nn.Module):
    """A batch norm whose statistics, scale and shift are fixed buffers. It loads a `BatchNorm2d`'s state."""

    def __init__(self, num_features: int, eps: float = 1e-5) -> None:
        super().__init__()
        self.eps = eps
        for name, value in {"weight": 1.0, "bias": 0.0, "running_mean": 0.0, "running_var": 1.0}.items():
            self.register_buffer(name, torch.full((num_features,), value))

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *arguments: Any, **keywords: Any) -> None:
        state_dict.pop(f"{prefix}num_batches_tracked", None)
        super()._load_from_state_dict(state_dict, prefix, *arguments, **keywords)

    def forward(self, x: Tensor) -> Tensor:
        gain = self.weight * (self.running_var + self.eps).rsqrt()
        normed: Tensor = x * gain.view(1, -1, 1, 1) + (self.bias - self.running_mean * gain).view(1, -1, 1, 1)
        return normed

    def extra_repr(self) -> str:
        return f"{len(self.weight)}, eps={self.eps}"
