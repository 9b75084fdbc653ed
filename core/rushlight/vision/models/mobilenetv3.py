"""MobileNetV3 (Howard et al., 2019)."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from rushlight import nn
from rushlight._tensor import Tensor
from rushlight.vision.models._api import published
from rushlight.vision.models._classifier import Classifier, he_normal, initialise, small_normal
from rushlight.vision.models._utils import _make_divisible
from rushlight.vision.ops.misc import Conv2dNormActivation, Layer, SqueezeExcitation

__all__ = [
    "MobileNetV3",
    "MobileNet_V3_Large_Weights",
    "MobileNet_V3_Small_Weights",
    "mobilenet_v3_large",
    "mobilenet_v3_small",
]

# The paper's first two tables: kernel, expanded and output channels, squeeze-and-excite, activation and stride.
_Blocks = Sequence[tuple[int, int, int, bool, str, int]]
_LARGE = [
    (3, 16, 16, False, "RE", 1),
    (3, 64, 24, False, "RE", 2),
    (3, 72, 24, False, "RE", 1),
    (5, 72, 40, True, "RE", 2),
    *[(5, 120, 40, True, "RE", 1)] * 2,
    (3, 240, 80, False, "HS", 2),
    (3, 200, 80, False, "HS", 1),
    *[(3, 184, 80, False, "HS", 1)] * 2,
    (3, 480, 112, True, "HS", 1),
    (3, 672, 112, True, "HS", 1),
    (5, 672, 160, True, "HS", 2),
    *[(5, 960, 160, True, "HS", 1)] * 2,
]
_SMALL = [
    (3, 16, 16, True, "RE", 2),
    (3, 72, 24, False, "RE", 2),
    (3, 88, 24, False, "RE", 1),
    (5, 96, 40, True, "HS", 2),
    *[(5, 240, 40, True, "HS", 1)] * 2,
    (5, 120, 48, True, "HS", 1),
    (5, 144, 48, True, "HS", 1),
    (5, 288, 96, True, "HS", 2),
    *[(5, 576, 96, True, "HS", 1)] * 2,
]

_HARD_GATE = functools.partial(SqueezeExcitation, scale_activation=nn.Hardsigmoid)


class InvertedResidualConfig:
    """One block, with its channels scaled by `width_mult`. The activation is "HS" for hardswish or "RE" for ReLU."""

    def __init__(
        self,
        input_channels: int,
        kernel: int,
        expanded_channels: int,
        out_channels: int,
        use_se: bool,
        activation: str,
        stride: int,
        dilation: int,
        width_mult: float,
    ) -> None:
        self.input_channels, self.expanded_channels, self.out_channels = (
            self.adjust_channels(each, width_mult) for each in (input_channels, expanded_channels, out_channels)
        )
        self.kernel, self.stride, self.dilation = kernel, stride, dilation
        self.use_se, self.use_hs = use_se, activation == "HS"

    @staticmethod
    def adjust_channels(channels: int, width_mult: float) -> int:
        """Scale a number of channels, to a multiple of 8."""
        return _make_divisible(channels * width_mult, 8)


class InvertedResidual(nn.Module):
    """MobileNetV2's block, with a choice of kernel and activation, and perhaps a gate. Dilation replaces the stride."""

    def __init__(self, cnf: InvertedResidualConfig, norm_layer: Layer, se_layer: Layer = _HARD_GATE) -> None:
        super().__init__()
        if cnf.stride not in (1, 2):
            raise ValueError(f"illegal stride value {cnf.stride}")
        activation = nn.Hardswish if cnf.use_hs else nn.ReLU
        unit = functools.partial(Conv2dNormActivation, norm_layer=norm_layer, activation_layer=activation)
        narrow, wide = cnf.input_channels, cnf.expanded_channels
        self.block = nn.Sequential(
            *([unit(narrow, wide, 1)] if wide != narrow else []),
            unit(wide, wide, cnf.kernel, 1 if cnf.dilation > 1 else cnf.stride, groups=wide, dilation=cnf.dilation),
            *([se_layer(wide, _make_divisible(wide // 4, 8))] if cnf.use_se else []),
            unit(wide, cnf.out_channels, 1, activation_layer=None),
        )
        self.out_channels, self.use_res_connect = cnf.out_channels, cnf.stride == 1 and narrow == cnf.out_channels
        self._is_cn = cnf.stride > 1  # how detectors find the blocks that halve the size

    def forward(self, input: Tensor) -> Tensor:
        output: Tensor = self.block(input)
        return output.add_(input) if self.use_res_connect else output


class MobileNetV3(Classifier):
    """These blocks, and then a hidden layer that is `last_channel` wide."""

    def __init__(
        self,
        inverted_residual_setting: Sequence[InvertedResidualConfig],
        last_channel: int,
        num_classes: int = 1000,
        block: Layer | None = None,
        norm_layer: Layer | None = None,
        dropout: float = 0.2,
        **kwargs: Any,  # torchvision ignores any other option
    ) -> None:
        super().__init__()
        if not inverted_residual_setting:
            raise ValueError("The inverted_residual_setting should not be empty")
        norm = norm_layer or functools.partial(nn.BatchNorm2d, eps=0.001, momentum=0.01)
        unit = functools.partial(Conv2dNormActivation, norm_layer=norm, activation_layer=nn.Hardswish)
        first, last = inverted_residual_setting[0].input_channels, inverted_residual_setting[-1].out_channels
        blocks = [(block or InvertedResidual)(each, norm) for each in inverted_residual_setting]
        self.features = nn.Sequential(unit(3, first, 3, 2), *blocks, unit(last, 6 * last, 1))
        self.avgpool = nn.AdaptiveAvgPool2d(1)
        self.classifier = nn.Sequential(
            nn.Linear(6 * last, last_channel),
            nn.Hardswish(inplace=True),
            nn.Dropout(dropout, inplace=True),
            nn.Linear(last_channel, num_classes),
        )
        initialise(self, {nn.Conv2d: he_normal, nn.Linear: small_normal})


def _make(
    table: _Blocks,
    hidden: int,
    width_mult: float = 1.0,
    reduced_tail: bool = False,
    dilated: bool = False,
    **options: Any,
) -> MobileNetV3:
    """The tail is the last three blocks, which dense prediction makes half as wide, or dilates."""
    configs, inputs, tail, share = [], 16, len(table) - 3, 2 if reduced_tail else 1
    for at, (kernel, wide, outputs, gated, activation, stride) in enumerate(table):
        wide, outputs = wide // share if at > tail else wide, outputs // share if at >= tail else outputs
        dilation = 2 if dilated and at >= tail else 1
        configs.append(
            InvertedResidualConfig(inputs, kernel, wide, outputs, gated, activation, stride, dilation, width_mult)
        )
        inputs = outputs
    return MobileNetV3(configs, InvertedResidualConfig.adjust_channels(hidden // share, width_mult), **options)


mobilenet_v3_large, MobileNet_V3_Large_Weights = published("MobileNet_V3_Large", _make, _LARGE, 1280)
mobilenet_v3_small, MobileNet_V3_Small_Weights = published("MobileNet_V3_Small", _make, _SMALL, 1024)
