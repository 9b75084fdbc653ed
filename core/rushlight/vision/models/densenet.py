"""Networks in which each layer reads the outputs of all those before it (Huang et al., 2017)."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import rushlight as torch
from rushlight import nn
from rushlight._tensor import Tensor
from rushlight.nn import functional as F
from rushlight.utils.checkpoint import checkpoint
from rushlight.vision.models._api import published
from rushlight.vision.models._classifier import Classifier, initialise, rename_children
from rushlight.vision.models.resnet import conv1x1, conv3x3

__all__ = [
    "DenseNet",
    "DenseNet121_Weights",
    "DenseNet161_Weights",
    "DenseNet169_Weights",
    "DenseNet201_Weights",
    "densenet121",
    "densenet161",
    "densenet169",
    "densenet201",
]

_PUBLISHED_NAMES = {f"{kind}.{at}": f"{kind}{at}" for kind in ("norm", "conv") for at in (1, 2)}


class _DenseLayer(nn.Module):
    def __init__(
        self, num_input_features: int, growth_rate: int, bn_size: int, drop_rate: float, memory_efficient: bool = False
    ) -> None:
        super().__init__()
        inputs, middle = num_input_features, bn_size * growth_rate
        self.norm1, self.relu1, self.conv1 = nn.BatchNorm2d(inputs), nn.ReLU(inplace=True), conv1x1(inputs, middle)
        self.norm2, self.relu2, self.conv2 = nn.BatchNorm2d(middle), nn.ReLU(inplace=True), conv3x3(middle, growth_rate)
        self.drop_rate, self.memory_efficient = float(drop_rate), memory_efficient

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *arguments: Any, **keywords: Any) -> None:
        rename_children(state_dict, prefix, _PUBLISHED_NAMES)
        super()._load_from_state_dict(state_dict, prefix, *arguments, **keywords)

    def _narrowed(self, *inputs: Tensor) -> Tensor:
        narrowed: Tensor = self.conv1(self.relu1(self.norm1(torch.cat(inputs, 1))))
        return narrowed

    def forward(self, input: Tensor | Sequence[Tensor]) -> Tensor:
        inputs = [input] if isinstance(input, Tensor) else input
        recomputed = self.memory_efficient and any(each.requires_grad for each in inputs)
        x = checkpoint(self._narrowed, *inputs, use_reentrant=False) if recomputed else self._narrowed(*inputs)
        return F.dropout(self.conv2(self.relu2(self.norm2(x))), self.drop_rate, self.training)


class _DenseBlock(nn.ModuleDict):
    def __init__(
        self,
        num_layers: int,
        num_input_features: int,
        bn_size: int,
        growth_rate: int,
        drop_rate: float,
        memory_efficient: bool = False,
    ) -> None:
        super().__init__()
        for at in range(num_layers):
            inputs = num_input_features + at * growth_rate
            self[f"denselayer{at + 1}"] = _DenseLayer(inputs, growth_rate, bn_size, drop_rate, memory_efficient)

    def forward(self, init_features: Tensor) -> Tensor:
        outputs = [init_features]
        for layer in self.values():
            outputs.append(layer(outputs))
        return torch.cat(outputs, 1)


class _Transition(nn.Sequential):
    def __init__(self, num_input_features: int, num_output_features: int) -> None:
        super().__init__()
        self.norm, self.relu = nn.BatchNorm2d(num_input_features), nn.ReLU(inplace=True)
        self.conv, self.pool = conv1x1(num_input_features, num_output_features), nn.AvgPool2d(2, 2)


class DenseNet(Classifier):
    """Dense blocks with this many layers each. `memory_efficient` joins a layer's inputs again during backward."""

    def __init__(
        self,
        growth_rate: int = 32,
        block_config: Sequence[int] = (6, 12, 24, 16),
        num_init_features: int = 64,
        bn_size: int = 4,
        drop_rate: float = 0,
        num_classes: int = 1000,
        memory_efficient: bool = False,
    ) -> None:
        super().__init__()
        channels = num_init_features
        layers: OrderedDict[str, nn.Module] = OrderedDict(
            conv0=nn.Conv2d(3, channels, 7, 2, 3, bias=False),
            norm0=nn.BatchNorm2d(channels),
            relu0=nn.ReLU(inplace=True),
            pool0=nn.MaxPool2d(3, 2, 1),
        )
        for at, depth in enumerate(block_config, 1):
            layers[f"denseblock{at}"] = _DenseBlock(depth, channels, bn_size, growth_rate, drop_rate, memory_efficient)
            channels += depth * growth_rate
            if at < len(block_config):
                layers[f"transition{at}"] = _Transition(channels, channels // 2)
                channels //= 2
        layers["norm5"] = nn.BatchNorm2d(channels)
        self.features, self.classifier = nn.Sequential(layers), nn.Linear(channels, num_classes)
        initialise(self, {nn.Conv2d: nn.init.kaiming_normal_, nn.Linear: lambda weight: weight})

    def _forward_impl(self, x: Tensor) -> Tensor:
        scores: Tensor = self.classifier(self.features(x).relu_().mean((-2, -1)))
        return scores


densenet121, DenseNet121_Weights = published("DenseNet121", DenseNet, 32, (6, 12, 24, 16), 64)
densenet161, DenseNet161_Weights = published("DenseNet161", DenseNet, 48, (6, 12, 36, 24), 96)
densenet169, DenseNet169_Weights = published("DenseNet169", DenseNet, 32, (6, 12, 32, 32), 64)
densenet201, DenseNet201_Weights = published("DenseNet201", DenseNet, 32, (6, 12, 48, 32), 64)
