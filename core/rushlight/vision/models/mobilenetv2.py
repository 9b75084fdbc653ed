"""MobileNetV2 (Sandler et al., 2018)."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from rushlight import nn
from rushlight._tensor import Tensor
from rushlight.vision.models._api import published
from rushlight.vision.models._classifier import Classifier, he_normal, initialise, small_normal
from rushlight.vision.models._utils import _make_divisible
from rushlight.vision.ops.misc import Conv2dNormActivation, Layer

__all__ = ["MobileNetV2", "MobileNet_V2_Weights", "mobilenet_v2"]

# The paper's second table: the expansion, channels, blocks and first stride of each stage.
_STAGES = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)]

_unit = functools.partial(Conv2dNormActivation, activation_layer=nn.ReLU6)


class InvertedResidual(nn.Module):
    """Widens, convolves each channel apart, and narrows. The input is added where it has the same shape."""

    def __init__(self, inp: int, oup: int, stride: int, expand_ratio: float, norm_layer: Layer | None = None) -> None:
        super().__init__()
        if stride not in (1, 2):
            raise ValueError(f"stride should be 1 or 2 instead of {stride}")
        norm, wide = norm_layer or nn.BatchNorm2d, round(inp * expand_ratio)
        self.conv = nn.Sequential(
            *([_unit(inp, wide, 1, norm_layer=norm)] if expand_ratio != 1 else []),
            _unit(wide, wide, 3, stride, groups=wide, norm_layer=norm),
            nn.Conv2d(wide, oup, 1, bias=False),
            norm(oup),
        )
        self.stride, self.out_channels, self.use_res_connect = stride, oup, stride == 1 and inp == oup
        self._is_cn = stride > 1  # how detectors find the blocks that halve the size

    def forward(self, x: Tensor) -> Tensor:
        output: Tensor = self.conv(x)
        return x + output if self.use_res_connect else output


class MobileNetV2(Classifier):
    """Stages of `(expansion, channels, blocks, stride)`, whose channels are scaled by `width_mult`."""

    def __init__(
        self,
        num_classes: int = 1000,
        width_mult: float = 1.0,
        inverted_residual_setting: Sequence[Sequence[int]] | None = None,
        round_nearest: int = 8,
        block: Layer | None = None,
        norm_layer: Layer | None = None,
        dropout: float = 0.2,
    ) -> None:
        super().__init__()
        stages = _STAGES if inverted_residual_setting is None else inverted_residual_setting
        if {len(stage) for stage in stages} != {4}:
            raise ValueError(f"inverted_residual_setting should be a non-empty list of 4-element lists, got {stages}")
        block, norm = block or InvertedResidual, norm_layer or nn.BatchNorm2d
        inputs = _make_divisible(32 * width_mult, round_nearest)
        self.last_channel = _make_divisible(1280 * max(width_mult, 1), round_nearest)
        self.features = nn.Sequential(_unit(3, inputs, 3, 2, norm_layer=norm))
        for expansion, channels, blocks, stride in stages:
            outputs = _make_divisible(channels * width_mult, round_nearest)
            for at in range(blocks):
                self.features.append(
                    block(inputs, outputs, 1 if at else stride, expand_ratio=expansion, norm_layer=norm)
                )
                inputs = outputs
        self.features.append(_unit(inputs, self.last_channel, 1, norm_layer=norm))
        self.classifier = nn.Sequential(nn.Dropout(dropout), nn.Linear(self.last_channel, num_classes))
        initialise(self, {nn.Conv2d: he_normal, nn.Linear: small_normal})

    def _forward_impl(self, x: Tensor) -> Tensor:
        scores: Tensor = self.classifier(self.features(x).mean((-2, -1)))
        return scores


mobilenet_v2, MobileNet_V2_Weights = published("MobileNet_V2", MobileNetV2)
