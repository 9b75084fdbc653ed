"""Plain stacks of 3 by 3 convolutions (Simonyan and Zisserman, 2015)."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from rushlight import nn
from rushlight.vision.models._api import published
from rushlight.vision.models._classifier import Classifier, he_normal, initialise, small_normal

__all__ = [
    "VGG",
    "VGG11_BN_Weights",
    "VGG11_Weights",
    "VGG13_BN_Weights",
    "VGG13_Weights",
    "VGG16_BN_Weights",
    "VGG16_Weights",
    "VGG19_BN_Weights",
    "VGG19_Weights",
    "vgg11",
    "vgg11_bn",
    "vgg13",
    "vgg13_bn",
    "vgg16",
    "vgg16_bn",
    "vgg19",
    "vgg19_bn",
]

cfgs = {
    column: [
        each for width, depth in zip((64, 128, 256, 512, 512), depths, strict=True) for each in [width] * depth + ["M"]
    ]
    for column, depths in {
        "A": (1, 1, 2, 2, 2),
        "B": (2, 2, 2, 2, 2),
        "D": (2, 2, 3, 3, 3),
        "E": (2, 2, 4, 4, 4),
    }.items()
}
"""The columns of the paper's first table."""


def make_layers(cfg: Iterable[Any], batch_norm: bool = False) -> nn.Sequential:
    """A convolution for each number of channels, and max pooling for each "M"."""
    layers, channels = nn.Sequential(), 3
    for each in cfg:
        if each == "M":
            layers.append(nn.MaxPool2d(2, 2))
        else:
            norm = [nn.BatchNorm2d(each)] if batch_norm else []
            layers.extend([nn.Conv2d(channels, each, 3, padding=1), *norm, nn.ReLU(inplace=True)])
            channels = each
    return layers


class VGG(Classifier):
    """Three linear layers over `features`, which give 512 channels."""

    def __init__(
        self, features: nn.Module, num_classes: int = 1000, init_weights: bool = True, dropout: float = 0.5
    ) -> None:
        super().__init__()
        self.features, self.avgpool, self.classifier = features, nn.AdaptiveAvgPool2d((7, 7)), nn.Sequential()
        for inputs in (512 * 7 * 7, 4096):
            self.classifier.extend([nn.Linear(inputs, 4096), nn.ReLU(inplace=True), nn.Dropout(dropout)])
        self.classifier.append(nn.Linear(4096, num_classes))
        if init_weights:
            initialise(self, {nn.Conv2d: he_normal, nn.Linear: small_normal})


def _published(title: str, column: str) -> tuple[Callable[..., VGG], Any]:
    def make(**options: Any) -> VGG:
        return VGG(make_layers(cfgs[column], title.endswith("_BN")), **options)

    return published(title, make, implied=lambda weights: {"init_weights": False})


vgg11, VGG11_Weights = _published("VGG11", "A")
vgg13, VGG13_Weights = _published("VGG13", "B")
vgg16, VGG16_Weights = _published("VGG16", "D")
vgg19, VGG19_Weights = _published("VGG19", "E")
vgg11_bn, VGG11_BN_Weights = _published("VGG11_BN", "A")
vgg13_bn, VGG13_BN_Weights = _published("VGG13_BN", "B")
vgg16_bn, VGG16_BN_Weights = _published("VGG16_BN", "D")
vgg19_bn, VGG19_BN_Weights = _published("VGG19_BN", "E")
