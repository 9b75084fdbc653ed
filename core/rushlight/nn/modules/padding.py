"""Layers that add a border. `padding` is one width, or those before and after each axis, the last axis first."""

from __future__ import annotations

from typing import ClassVar

from rushlight._define.arguments import Ints
from rushlight._tensor import Tensor
from rushlight.nn import functional as F
from rushlight.nn.modules._settings import printed
from rushlight.nn.modules.module import Module
from rushlight.nn.modules.utils import _ntuple

__all__ = [
    "CircularPad1d",
    "CircularPad2d",
    "CircularPad3d",
    "ConstantPad1d",
    "ConstantPad2d",
    "ConstantPad3d",
    "ReflectionPad1d",
    "ReflectionPad2d",
    "ReflectionPad3d",
    "ReplicationPad1d",
    "ReplicationPad2d",
    "ReplicationPad3d",
    "ZeroPad1d",
    "ZeroPad2d",
    "ZeroPad3d",
]


class _PadNd(Module):
    _mode: ClassVar[str]
    _rank: ClassVar[int]

    def __init__(self, padding: Ints) -> None:
        super().__init__()
        self.padding = _ntuple(2 * self._rank)(padding)

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, self._mode)

    extra_repr = printed("{padding}")


class _ConstantPadNd(_PadNd):
    def __init__(self, padding: Ints, value: float) -> None:
        super().__init__(padding)
        self.value = value

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, "constant", self.value)

    extra_repr = printed("padding", "value")


class _ZeroPadNd(_ConstantPadNd):
    def __init__(self, padding: Ints) -> None:
        super().__init__(padding, 0.0)

    extra_repr = _PadNd.extra_repr


class _ReflectionPadNd(_PadNd):
    _mode = "reflect"


class _ReplicationPadNd(_PadNd):
    _mode = "replicate"


class _CircularPadNd(_PadNd):
    _mode = "circular"

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim not in (self._rank + 1, self._rank + 2):
            raise ValueError(f"expected {self._rank + 1}D or {self._rank + 2}D input (got {input.ndim}D input)")
        return super().forward(input)


class ConstantPad1d(_ConstantPadNd):
    """Surrounds a line with one value."""

    _rank = 1


class ConstantPad2d(_ConstantPadNd):
    """Surrounds an image with one value."""

    _rank = 2


class ConstantPad3d(_ConstantPadNd):
    """Surrounds a volume with one value."""

    _rank = 3


class ZeroPad1d(_ZeroPadNd, ConstantPad1d):
    """Surrounds a line with zeros."""


class ZeroPad2d(_ZeroPadNd, ConstantPad2d):
    """Surrounds an image with zeros."""


class ZeroPad3d(_ZeroPadNd, ConstantPad3d):
    """Surrounds a volume with zeros."""


class ReflectionPad1d(_ReflectionPadNd):
    """Mirrors a line about its outermost elements."""

    _rank = 1


class ReflectionPad2d(_ReflectionPadNd):
    """Mirrors an image about its outermost elements."""

    _rank = 2


class ReflectionPad3d(_ReflectionPadNd):
    """Mirrors a volume about its outermost elements."""

    _rank = 3


class ReplicationPad1d(_ReplicationPadNd):
    """Repeats the outermost elements of a line."""

    _rank = 1


class ReplicationPad2d(_ReplicationPadNd):
    """Repeats the outermost elements of an image."""

    _rank = 2


class ReplicationPad3d(_ReplicationPadNd):
    """Repeats the outermost elements of a volume."""

    _rank = 3


class CircularPad1d(_CircularPadNd):
    """Continues a line from its opposite side."""

    _rank = 1


class CircularPad2d(_CircularPadNd):
    """Continues an image from its opposite side."""

    _rank = 2


class CircularPad3d(_CircularPadNd):
    """Continues a volume from its opposite side."""

    _rank = 3
