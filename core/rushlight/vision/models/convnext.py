"""ConvNeXt (Liu et al., 2022)."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import rushlight as torch
from rushlight import nn
from rushlight._tensor import Tensor
from rushlight.vision.models._api import published
from rushlight.vision.models._classifier import Classifier, initialise
from rushlight.vision.ops.misc import Conv2dNormActivation, Layer, Permute
from rushlight.vision.ops.stochastic_depth import StochasticDepth

__all__ = [
    "ConvNeXt",
    "ConvNeXt_Base_Weights",
    "ConvNeXt_Large_Weights",
    "ConvNeXt_Small_Weights",
    "ConvNeXt_Tiny_Weights",
    "convnext_base",
    "convnext_large",
    "convnext_small",
    "convnext_tiny",
]


class LayerNorm2d(nn.LayerNorm):
    """Normalises the channels of each pixel of `(N, C, H, W)`."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class CNBlock(nn.Module):
    """Convolves each channel apart, applies an MLP to each pixel, and adds a learned share of that to its input."""

    def __init__(
        self, dim: int, layer_scale: float, stochastic_depth_prob: float, norm_layer: Layer | None = None
    ) -> None:
        super().__init__()
        self.block = nn.Sequential(
            nn.Conv2d(dim, dim, 7, padding=3, groups=dim),
            Permute([0, 2, 3, 1]),
            norm_layer(dim) if norm_layer else nn.LayerNorm(dim, 1e-6),
            nn.Linear(dim, 4 * dim),
            nn.GELU(),
            nn.Linear(4 * dim, dim),
            Permute([0, 3, 1, 2]),
        )
        self.layer_scale = nn.Parameter(torch.full((dim, 1, 1), float(layer_scale)))
        self.stochastic_depth = StochasticDepth(stochastic_depth_prob, "row")

    def forward(self, input: Tensor) -> Tensor:
        output: Tensor = self.stochastic_depth(self.layer_scale * self.block(input)).add_(input)
        return output


@dataclass
class CNBlockConfig:
    """A stage, which ends by halving the size unless `out_channels` is None."""

    input_channels: int
    out_channels: int | None
    num_layers: int


class ConvNeXt(Classifier):
    """These stages, over patches of 4 by 4 pixels."""

    def __init__(
        self,
        block_setting: Sequence[CNBlockConfig],
        stochastic_depth_prob: float = 0.0,
        layer_scale: float = 1e-6,
        num_classes: int = 1000,
        block: Layer | None = None,
        norm_layer: Layer | None = None,
        **kwargs: Any,  # torchvision ignores any other option
    ) -> None:
        super().__init__()
        if not block_setting:
            raise ValueError("The block_setting should not be empty")
        block, norm = block or CNBlock, norm_layer or functools.partial(LayerNorm2d, eps=1e-6)
        depth, width = sum(stage.num_layers for stage in block_setting), block_setting[0].input_channels
        chances = (stochastic_depth_prob * at / max(depth - 1, 1) for at in range(depth))
        self.features = nn.Sequential(Conv2dNormActivation(3, width, 4, 4, 0, 1, norm, None, bias=True))
        for stage in block_setting:
            width = stage.input_channels
            self.features.append(
                nn.Sequential(*(block(width, layer_scale, next(chances)) for _ in range(stage.num_layers)))
            )
            if stage.out_channels is not None:
                self.features.append(nn.Sequential(norm(width), nn.Conv2d(width, stage.out_channels, 2, 2)))
                width = stage.out_channels
        self.avgpool = nn.AdaptiveAvgPool2d(1)
        self.classifier = nn.Sequential(norm(width), nn.Flatten(1), nn.Linear(width, num_classes))
        draw = functools.partial(nn.init.trunc_normal_, std=0.02)
        initialise(self, {nn.Conv2d: draw, nn.Linear: draw})

    def _forward_impl(self, x: Tensor) -> Tensor:
        scores: Tensor = self.classifier(self.avgpool(self.features(x)))
        return scores


def _sized(title: str, width: int, third_depth: int, chance: float) -> tuple[Callable[..., ConvNeXt], Any]:
    depths = enumerate((3, 3, third_depth, 3))
    stages = [CNBlockConfig(width << at, 2 * width << at if at < 3 else None, depth) for at, depth in depths]
    return published(f"ConvNeXt_{title}", ConvNeXt, stages, stochastic_depth_prob=chance)


convnext_tiny, ConvNeXt_Tiny_Weights = _sized("Tiny", 96, 9, 0.1)
convnext_small, ConvNeXt_Small_Weights = _sized("Small", 96, 27, 0.4)
convnext_base, ConvNeXt_Base_Weights = _sized("Base", 128, 27, 0.5)
convnext_large, ConvNeXt_Large_Weights = _sized("Large", 192, 27, 0.5)
