"""SqueezeNet (Iandola et al., 2016)."""

from __future__ import annotations

import rushlight as torch
from rushlight import nn
from rushlight._tensor import Tensor
from rushlight.vision.models._api import published
from rushlight.vision.models._classifier import Classifier, initialise, small_normal

__all__ = ["SqueezeNet", "SqueezeNet1_0_Weights", "SqueezeNet1_1_Weights", "squeezenet1_0", "squeezenet1_1"]

# The first convolution's channels and kernel, and the Fire modules that pooling comes before.
_VERSIONS = {"1_0": (96, 7, (0, 3, 7)), "1_1": (64, 3, (0, 2, 4))}


class Fire(nn.Module):
    """Squeezes the channels, and expands them again with two sizes of kernel side by side."""

    def __init__(self, inplanes: int, squeeze_planes: int, expand1x1_planes: int, expand3x3_planes: int) -> None:
        super().__init__()
        self.inplanes = inplanes
        self.squeeze, self.squeeze_activation = nn.Conv2d(inplanes, squeeze_planes, 1), nn.ReLU(inplace=True)
        self.expand1x1 = nn.Conv2d(squeeze_planes, expand1x1_planes, 1)
        self.expand1x1_activation = nn.ReLU(inplace=True)
        self.expand3x3 = nn.Conv2d(squeeze_planes, expand3x3_planes, 3, padding=1)
        self.expand3x3_activation = nn.ReLU(inplace=True)

    def forward(self, x: Tensor) -> Tensor:
        x = self.squeeze_activation(self.squeeze(x))
        return torch.cat(
            [self.expand1x1_activation(self.expand1x1(x)), self.expand3x3_activation(self.expand3x3(x))], 1
        )


class SqueezeNet(Classifier):
    """Eight Fire modules, and a convolution in place of linear layers."""

    def __init__(self, version: str = "1_0", num_classes: int = 1000, dropout: float = 0.5) -> None:
        super().__init__()
        if version not in _VERSIONS:
            raise ValueError(f"Unsupported SqueezeNet version {version}: 1_0 or 1_1 expected")
        channels, kernel, pooled = _VERSIONS[version]
        self.num_classes = num_classes
        self.features = nn.Sequential(nn.Conv2d(3, channels, kernel, 2), nn.ReLU(inplace=True))
        for at, squeezed in enumerate((16, 16, 32, 32, 48, 48, 64, 64)):
            self.features.extend([nn.MaxPool2d(3, 2, ceil_mode=True)] if at in pooled else [])
            self.features.append(Fire(channels, squeezed, 4 * squeezed, 4 * squeezed))
            channels = 8 * squeezed
        scores = nn.Conv2d(channels, num_classes, 1)
        self.classifier = nn.Sequential(
            nn.Dropout(dropout), scores, nn.ReLU(inplace=True), nn.AdaptiveAvgPool2d((1, 1))
        )
        initialise(self.features, {nn.Conv2d: nn.init.kaiming_uniform_})
        initialise(self.classifier, {nn.Conv2d: small_normal})

    def _forward_impl(self, x: Tensor) -> Tensor:
        scores: Tensor = self.classifier(self.features(x)).flatten(1)
        return scores


squeezenet1_0, SqueezeNet1_0_Weights = published("SqueezeNet1_0", SqueezeNet, "1_0")
squeezenet1_1, SqueezeNet1_1_Weights = published("SqueezeNet1_1", SqueezeNet, "1_1")
