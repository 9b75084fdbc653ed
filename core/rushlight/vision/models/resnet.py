"""Residual networks (He et al., 2016), grouped (Xie et al., 2017) and wide (Zagoruyko and Komodakis, 2016)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight import nn
from rushlight._tensor import Tensor
from rushlight.vision.models._api import published
from rushlight.vision.models._classifier import Classifier, he_normal, initialise
from rushlight.vision.ops.misc import Layer

__all__ = [
    "ResNeXt50_32X4D_Weights",
    "ResNeXt101_32X8D_Weights",
    "ResNeXt101_64X4D_Weights",
    "ResNet",
    "ResNet18_Weights",
    "ResNet34_Weights",
    "ResNet50_Weights",
    "ResNet101_Weights",
    "ResNet152_Weights",
    "Wide_ResNet50_2_Weights",
    "Wide_ResNet101_2_Weights",
    "resnet18",
    "resnet34",
    "resnet50",
    "resnet101",
    "resnet152",
    "resnext50_32x4d",
    "resnext101_32x8d",
    "resnext101_64x4d",
    "wide_resnet50_2",
    "wide_resnet101_2",
]


def conv3x3(in_planes: int, out_planes: int, stride: int = 1, groups: int = 1, dilation: int = 1) -> nn.Conv2d:
    """A padded 3 by 3 convolution without a bias."""
    return nn.Conv2d(in_planes, out_planes, 3, stride, dilation, dilation, groups, bias=False)


def conv1x1(in_planes: int, out_planes: int, stride: int = 1) -> nn.Conv2d:
    """A 1 by 1 convolution without a bias."""
    return nn.Conv2d(in_planes, out_planes, 1, stride, bias=False)


def _joined(block: nn.Module, branch: Tensor, x: Tensor) -> Tensor:
    output: Tensor = block.relu(branch.add_(x if block.downsample is None else block.downsample(x)))
    return output


class BasicBlock(nn.Module):
    """Adds two 3 by 3 convolutions of its input to the input, which `downsample` brings to their shape."""

    expansion = 1

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Module | None = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: Layer | None = None,
    ) -> None:
        super().__init__()
        if (groups, base_width) != (1, 64):
            raise ValueError(f"BasicBlock only supports groups=1 and base_width=64, not {groups} and {base_width}")
        if dilation > 1:
            raise NotImplementedError("Dilation > 1 not supported in BasicBlock")
        norm = norm_layer or nn.BatchNorm2d
        self.conv1, self.bn1, self.relu = conv3x3(inplanes, planes, stride), norm(planes), nn.ReLU(inplace=True)
        self.conv2, self.bn2 = conv3x3(planes, planes), norm(planes)
        self.downsample, self.stride = downsample, stride

    def forward(self, x: Tensor) -> Tensor:
        return _joined(self, self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x))))), x)


class Bottleneck(nn.Module):
    """A residual block that narrows, convolves 3 by 3, and widens. The middle layer has the stride, as in "V1.5"."""

    expansion = 4

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Module | None = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: Layer | None = None,
    ) -> None:
        super().__init__()
        norm = norm_layer or nn.BatchNorm2d
        narrow, wide = int(planes * base_width / 64) * groups, planes * self.expansion
        self.conv1, self.bn1 = conv1x1(inplanes, narrow), norm(narrow)
        self.conv2, self.bn2 = conv3x3(narrow, narrow, stride, groups, dilation), norm(narrow)
        self.conv3, self.bn3 = conv1x1(narrow, wide), norm(wide)
        self.relu, self.downsample, self.stride = nn.ReLU(inplace=True), downsample, stride

    def forward(self, x: Tensor) -> Tensor:
        narrowed = self.relu(self.bn1(self.conv1(x)))
        return _joined(self, self.bn3(self.conv3(self.relu(self.bn2(self.conv2(narrowed))))), x)


class ResNet(Classifier):
    """Four stages with this many blocks each. Each of the last three halves the size, or else doubles the dilation."""

    def __init__(
        self,
        block: Any,
        layers: Sequence[int],
        num_classes: int = 1000,
        zero_init_residual: bool = False,
        groups: int = 1,
        width_per_group: int = 64,
        replace_stride_with_dilation: Sequence[bool] | None = None,
        norm_layer: Layer | None = None,
    ) -> None:
        super().__init__()
        dilated = [False] * 3 if replace_stride_with_dilation is None else replace_stride_with_dilation
        if len(dilated) != 3:
            raise ValueError(f"replace_stride_with_dilation should be None or a 3-element tuple, got {dilated}")
        self._norm_layer = norm_layer or nn.BatchNorm2d
        self.inplanes, self.dilation, self.groups, self.base_width = 64, 1, groups, width_per_group
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), self._norm_layer(64)
        self.relu, self.maxpool = nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
        self.layer1 = self._make_layer(block, 64, layers[0])
        self.layer2, self.layer3, self.layer4 = (
            self._make_layer(block, 64 << stage, layers[stage], 2, dilated[stage - 1]) for stage in (1, 2, 3)
        )
        self.avgpool, self.fc = nn.AdaptiveAvgPool2d((1, 1)), nn.Linear(self.inplanes, num_classes)
        initialise(self, {nn.Conv2d: he_normal})
        for each in self.modules() if zero_init_residual else ():
            if isinstance(each, BasicBlock | Bottleneck):
                last = each.bn2 if isinstance(each, BasicBlock) else each.bn3
                if last.weight is not None:
                    nn.init.zeros_(last.weight)

    def _make_layer(self, block: Any, planes: int, blocks: int, stride: int = 1, dilate: bool = False) -> nn.Sequential:
        """The next stage. Programs call this to add stages of their own."""
        inputs, outputs, norm = self.inplanes, planes * block.expansion, self._norm_layer
        dilation = self.dilation
        if dilate:
            self.dilation, stride = dilation * stride, 1
        self.inplanes = outputs
        keeps_shape = stride == 1 and inputs == outputs
        shortcut = None if keeps_shape else nn.Sequential(conv1x1(inputs, outputs, stride), norm(outputs))
        later = {"groups": self.groups, "base_width": self.base_width, "dilation": self.dilation, "norm_layer": norm}
        return nn.Sequential(
            block(inputs, planes, stride, shortcut, self.groups, self.base_width, dilation, norm),
            *(block(outputs, planes, **later) for _ in range(blocks - 1)),
        )

    def _forward_impl(self, x: Tensor) -> Tensor:
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        scores: Tensor = self.fc(self.avgpool(x).flatten(1))
        return scores


_50, _101 = (ResNet, Bottleneck, [3, 4, 6, 3]), (ResNet, Bottleneck, [3, 4, 23, 3])

resnet18, ResNet18_Weights = published("ResNet18", ResNet, BasicBlock, [2, 2, 2, 2])
resnet34, ResNet34_Weights = published("ResNet34", ResNet, BasicBlock, [3, 4, 6, 3])
resnet50, ResNet50_Weights = published("ResNet50", *_50)
resnet101, ResNet101_Weights = published("ResNet101", *_101)
resnet152, ResNet152_Weights = published("ResNet152", ResNet, Bottleneck, [3, 8, 36, 3])
resnext50_32x4d, ResNeXt50_32X4D_Weights = published("ResNeXt50_32X4D", *_50, groups=32, width_per_group=4)
resnext101_32x8d, ResNeXt101_32X8D_Weights = published("ResNeXt101_32X8D", *_101, groups=32, width_per_group=8)
resnext101_64x4d, ResNeXt101_64X4D_Weights = published("ResNeXt101_64X4D", *_101, groups=64, width_per_group=4)
wide_resnet50_2, Wide_ResNet50_2_Weights = published("Wide_ResNet50_2", *_50, width_per_group=128)
wide_resnet101_2, Wide_ResNet101_2_Weights = published("Wide_ResNet101_2", *_101, width_per_group=128)
