"""EfficientNet and EfficientNetV2 (Tan and Le, 2019 and 2021)."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from rushlight import nn
from rushlight._tensor import Tensor
from rushlight.vision.models._api import published
from rushlight.vision.models._classifier import Classifier, he_normal, initialise
from rushlight.vision.models._utils import _make_divisible
from rushlight.vision.ops.misc import Conv2dNormActivation, Layer, SqueezeExcitation
from rushlight.vision.ops.stochastic_depth import StochasticDepth

__all__ = [
    "EfficientNet",
    "EfficientNet_B0_Weights",
    "EfficientNet_B1_Weights",
    "EfficientNet_B2_Weights",
    "EfficientNet_B3_Weights",
    "EfficientNet_B4_Weights",
    "EfficientNet_B5_Weights",
    "EfficientNet_B6_Weights",
    "EfficientNet_B7_Weights",
    "EfficientNet_V2_L_Weights",
    "EfficientNet_V2_M_Weights",
    "EfficientNet_V2_S_Weights",
    "efficientnet_b0",
    "efficientnet_b1",
    "efficientnet_b2",
    "efficientnet_b3",
    "efficientnet_b4",
    "efficientnet_b5",
    "efficientnet_b6",
    "efficientnet_b7",
    "efficientnet_v2_l",
    "efficientnet_v2_m",
    "efficientnet_v2_s",
]

_unit = functools.partial(Conv2dNormActivation, activation_layer=nn.SiLU)


@dataclass
class _MBConvConfig:
    """A stage. Only its first block has the stride and changes the number of channels."""

    expand_ratio: float
    kernel: int
    stride: int
    input_channels: int
    out_channels: int
    num_layers: int
    block: Any = None

    @staticmethod
    def adjust_channels(channels: int, width_mult: float, min_value: int | None = None) -> int:
        """Scale a number of channels, to a multiple of 8."""
        return _make_divisible(channels * width_mult, 8, min_value)


class MBConvConfig(_MBConvConfig):
    """A stage of `MBConv` blocks, scaled in width and depth."""

    def __init__(
        self,
        expand_ratio: float,
        kernel: int,
        stride: int,
        input_channels: int,
        out_channels: int,
        num_layers: int,
        width_mult: float = 1.0,
        depth_mult: float = 1.0,
        block: Layer | None = None,
    ) -> None:
        inputs, outputs = (self.adjust_channels(each, width_mult) for each in (input_channels, out_channels))
        depth = math.ceil(num_layers * depth_mult)
        super().__init__(expand_ratio, kernel, stride, inputs, outputs, depth, block or MBConv)


@dataclass
class FusedMBConvConfig(_MBConvConfig):
    """A stage of `FusedMBConv` blocks."""

    def __post_init__(self) -> None:
        self.block = self.block or FusedMBConv


class _Residual(nn.Module):
    """Runs `block`. Where that keeps the shape, it is added to the input, and dropped at random while training."""

    def __init__(self, cnf: _MBConvConfig, stochastic_depth_prob: float, *layers: nn.Module) -> None:
        super().__init__()
        if cnf.stride not in (1, 2):
            raise ValueError(f"illegal stride value {cnf.stride}")
        self.block, self.stochastic_depth = nn.Sequential(*layers), StochasticDepth(stochastic_depth_prob, "row")
        self.use_res_connect = cnf.stride == 1 and cnf.input_channels == cnf.out_channels
        self.out_channels = cnf.out_channels

    def forward(self, input: Tensor) -> Tensor:
        output: Tensor = (
            self.stochastic_depth(self.block(input)).add_(input) if self.use_res_connect else self.block(input)
        )
        return output


class MBConv(_Residual):
    """Widens, convolves each channel apart, gates and narrows."""

    def __init__(
        self, cnf: _MBConvConfig, stochastic_depth_prob: float, norm_layer: Layer, se_layer: Layer = SqueezeExcitation
    ) -> None:
        narrow, wide = cnf.input_channels, cnf.adjust_channels(cnf.input_channels, cnf.expand_ratio)
        super().__init__(
            cnf,
            stochastic_depth_prob,
            *([_unit(narrow, wide, 1, norm_layer=norm_layer)] if wide != narrow else []),
            _unit(wide, wide, cnf.kernel, cnf.stride, groups=wide, norm_layer=norm_layer),
            se_layer(wide, max(narrow // 4, 1), activation=functools.partial(nn.SiLU, inplace=True)),
            _unit(wide, cnf.out_channels, 1, norm_layer=norm_layer, activation_layer=None),
        )


class FusedMBConv(_Residual):
    """Widens with one full convolution, and narrows."""

    def __init__(self, cnf: _MBConvConfig, stochastic_depth_prob: float, norm_layer: Layer) -> None:
        narrow, wide = cnf.input_channels, cnf.adjust_channels(cnf.input_channels, cnf.expand_ratio)
        layers = [
            _unit(narrow, wide if wide != narrow else cnf.out_channels, cnf.kernel, cnf.stride, norm_layer=norm_layer)
        ]
        if wide != narrow:
            layers.append(_unit(wide, cnf.out_channels, 1, norm_layer=norm_layer, activation_layer=None))
        super().__init__(cnf, stochastic_depth_prob, *layers)


class EfficientNet(Classifier):
    """These stages. The chance that a block is dropped grows with its depth, towards `stochastic_depth_prob`."""

    def __init__(
        self,
        inverted_residual_setting: Sequence[_MBConvConfig],
        dropout: float,
        stochastic_depth_prob: float = 0.2,
        num_classes: int = 1000,
        norm_layer: Layer | None = None,
        last_channel: int | None = None,
    ) -> None:
        super().__init__()
        stages, norm = inverted_residual_setting, norm_layer or nn.BatchNorm2d
        if not stages:
            raise ValueError("The inverted_residual_setting should not be empty")
        depth = sum(stage.num_layers for stage in stages)
        chances = (stochastic_depth_prob * at / depth for at in range(depth))
        self.features = nn.Sequential(_unit(3, stages[0].input_channels, 3, 2, norm_layer=norm))
        for stage in stages:
            later = copy.copy(stage)
            later.input_channels, later.stride = stage.out_channels, 1
            blocks = (stage.block(later if at else stage, next(chances), norm) for at in range(stage.num_layers))
            self.features.append(nn.Sequential(*blocks))
        last_channel = last_channel or 4 * stages[-1].out_channels
        self.features.append(_unit(stages[-1].out_channels, last_channel, 1, norm_layer=norm))
        self.avgpool = nn.AdaptiveAvgPool2d(1)
        self.classifier = nn.Sequential(nn.Dropout(dropout, inplace=True), nn.Linear(last_channel, num_classes))
        initialise(self, {nn.Conv2d: he_normal, nn.Linear: _uniform_by_outputs})


def _uniform_by_outputs(weight: Tensor) -> Tensor:
    bound = max(len(weight), 1) ** -0.5
    return nn.init.uniform_(weight, -bound, bound)


# The expansion, kernel, stride, inputs, outputs and blocks of each stage.
_B0 = [
    (1, 3, 1, 32, 16, 1),
    (6, 3, 2, 16, 24, 2),
    (6, 5, 2, 24, 40, 2),
    (6, 3, 2, 40, 80, 3),
    (6, 5, 1, 80, 112, 3),
    (6, 5, 2, 112, 192, 4),
    (6, 3, 1, 192, 320, 1),
]
# The expansion and stride of each stage of V2. The first three are fused, and the smallest model lacks the last.
_V2 = [(1, 1), (4, 2), (4, 2), (4, 2), (6, 1), (6, 2), (6, 1)]

_TF_NORM = functools.partial(nn.BatchNorm2d, eps=0.001, momentum=0.01)  # B5 to B7 were trained in TensorFlow
_V2_NORM = functools.partial(nn.BatchNorm2d, eps=0.001)


def _scaled(title: str, width: float, depth: float, **defaults: Any) -> tuple[Callable[..., EfficientNet], Any]:
    stages = [MBConvConfig(*stage, width, depth) for stage in _B0]
    return published(f"EfficientNet_{title}", EfficientNet, stages, **defaults)


def _second(
    title: str, widths: Sequence[int], depths: Sequence[int], dropout: float
) -> tuple[Callable[..., EfficientNet], Any]:
    stages = [
        (FusedMBConvConfig if at < 3 else MBConvConfig)(expansion, 3, stride, widths[max(at - 1, 0)], widths[at], depth)
        for at, ((expansion, stride), depth) in enumerate(zip(_V2, depths, strict=False))
    ]
    options: dict[str, Any] = {"dropout": dropout, "norm_layer": _V2_NORM, "last_channel": 1280}
    return published(f"EfficientNet_V2_{title}", EfficientNet, stages, **options)


efficientnet_b0, EfficientNet_B0_Weights = _scaled("B0", 1.0, 1.0, dropout=0.2)
efficientnet_b1, EfficientNet_B1_Weights = _scaled("B1", 1.0, 1.1, dropout=0.2)
efficientnet_b2, EfficientNet_B2_Weights = _scaled("B2", 1.1, 1.2, dropout=0.3)
efficientnet_b3, EfficientNet_B3_Weights = _scaled("B3", 1.2, 1.4, dropout=0.3)
efficientnet_b4, EfficientNet_B4_Weights = _scaled("B4", 1.4, 1.8, dropout=0.4)
efficientnet_b5, EfficientNet_B5_Weights = _scaled("B5", 1.6, 2.2, dropout=0.4, norm_layer=_TF_NORM)
efficientnet_b6, EfficientNet_B6_Weights = _scaled("B6", 1.8, 2.6, dropout=0.5, norm_layer=_TF_NORM)
efficientnet_b7, EfficientNet_B7_Weights = _scaled("B7", 2.0, 3.1, dropout=0.5, norm_layer=_TF_NORM)
efficientnet_v2_s, EfficientNet_V2_S_Weights = _second("S", (24, 48, 64, 128, 160, 256), (2, 4, 4, 6, 9, 15), 0.2)
efficientnet_v2_m, EfficientNet_V2_M_Weights = _second(
    "M", (24, 48, 80, 160, 176, 304, 512), (3, 5, 5, 7, 14, 18, 5), 0.3
)
efficientnet_v2_l, EfficientNet_V2_L_Weights = _second(
    "L", (32, 64, 96, 192, 224, 384, 640), (4, 7, 7, 10, 19, 25, 7), 0.4
)
