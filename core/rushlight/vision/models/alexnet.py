"""AlexNet, in the single-tower form of Krizhevsky (2014)."""

from __future__ import annotations

from rushlight import nn
from rushlight.vision.models._api import published
from rushlight.vision.models._classifier import Classifier

__all__ = ["AlexNet", "AlexNet_Weights", "alexnet"]

# The inputs, outputs, kernel, stride and padding of each convolution, and whether pooling follows.
_LAYERS = [
    (3, 64, 11, 4, 2, True),
    (64, 192, 5, 1, 2, True),
    (192, 384, 3, 1, 1, False),
    (384, 256, 3, 1, 1, False),
    (256, 256, 3, 1, 1, True),
]


class AlexNet(Classifier):
    """Five convolutions and three linear layers."""

    def __init__(self, num_classes: int = 1000, dropout: float = 0.5) -> None:
        super().__init__()
        self.features = nn.Sequential()
        for inputs, outputs, kernel, stride, padding, pooled in _LAYERS:
            self.features.extend([nn.Conv2d(inputs, outputs, kernel, stride, padding), nn.ReLU(inplace=True)])
            self.features.extend([nn.MaxPool2d(3, 2)] if pooled else [])
        self.avgpool, self.classifier = nn.AdaptiveAvgPool2d((6, 6)), nn.Sequential()
        for inputs in (256 * 6 * 6, 4096):
            self.classifier.extend([nn.Dropout(dropout), nn.Linear(inputs, 4096), nn.ReLU(inplace=True)])
        self.classifier.append(nn.Linear(4096, num_classes))


alexnet, AlexNet_Weights = published("AlexNet", AlexNet)
