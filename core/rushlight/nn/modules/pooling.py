"""Pooling layers. Each family has one base, and a class for each rank that names its function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from rushlight._define.arguments import Ints
from rushlight._tensor import Tensor
from rushlight.nn import functional as F
from rushlight.nn.modules._settings import printed, settings
from rushlight.nn.modules.module import Module
from rushlight.nn.modules.utils import _ntuple, _single

__all__ = [
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3d",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "FractionalMaxPool2d",
    "FractionalMaxPool3d",
    "LPPool1d",
    "LPPool2d",
    "LPPool3d",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "MaxUnpool1d",
    "MaxUnpool2d",
    "MaxUnpool3d",
]


@settings
class _MaxPoolNd(Module):
    _function: ClassVar[Callable[..., Any]]

    kernel_size: Ints
    stride: Ints | None = None
    padding: Ints = 0
    dilation: Ints = 1
    return_indices: bool = False
    ceil_mode: bool = False

    def __post_init__(self) -> None:
        self.stride = self.kernel_size if self.stride is None else self.stride

    def forward(self, input: Tensor) -> Any:
        return type(self)._function(
            input, self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode, self.return_indices
        )

    extra_repr = printed("kernel_size", "stride", "padding", "dilation", "ceil_mode")


class MaxPool1d(_MaxPoolNd):
    """The maximum of each window of a line."""

    _function = staticmethod(F.max_pool1d)


class MaxPool2d(_MaxPoolNd):
    """The maximum of each window of an image."""

    _function = staticmethod(F.max_pool2d)


class MaxPool3d(_MaxPoolNd):
    """The maximum of each window of a volume."""

    _function = staticmethod(F.max_pool3d)


@settings
class _MaxUnpoolNd(Module):
    _function: ClassVar[Callable[..., Tensor]]
    _rank: ClassVar[int]

    kernel_size: Ints
    stride: Ints | None = None
    padding: Ints = 0

    def __post_init__(self) -> None:
        given = self.kernel_size, self.kernel_size if self.stride is None else self.stride, self.padding
        self.kernel_size, self.stride, self.padding = map(_ntuple(self._rank), given)

    def forward(self, input: Tensor, indices: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        return type(self)._function(input, indices, self.kernel_size, self.stride, self.padding, output_size)


class MaxUnpool1d(_MaxUnpoolNd):
    """Puts maxima back where they were in a line, among zeros."""

    _rank, _function = 1, staticmethod(F.max_unpool1d)


class MaxUnpool2d(_MaxUnpoolNd):
    """Puts maxima back where they were in an image, among zeros."""

    _rank, _function = 2, staticmethod(F.max_unpool2d)


class MaxUnpool3d(_MaxUnpoolNd):
    """Puts maxima back where they were in a volume, among zeros."""

    _rank, _function = 3, staticmethod(F.max_unpool3d)


@settings
class _AvgPoolNd(Module):
    kernel_size: Ints
    stride: Ints | None = None
    padding: Ints = 0
    ceil_mode: bool = False
    count_include_pad: bool = True

    def __post_init__(self) -> None:
        self.stride = self.kernel_size if self.stride is None else self.stride

    def _arguments(self) -> tuple[Any, ...]:
        return self.kernel_size, self.stride, self.padding, self.ceil_mode, self.count_include_pad

    extra_repr = printed("kernel_size", "stride", "padding")


class AvgPool1d(_AvgPoolNd):
    """The average of each window of a line."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.kernel_size, self.stride, self.padding = map(_single, (self.kernel_size, self.stride, self.padding))

    def forward(self, input: Tensor) -> Tensor:
        return F.avg_pool1d(input, *self._arguments())


@settings
class _AvgPoolWithDivisor(_AvgPoolNd):
    _function: ClassVar[Callable[..., Tensor]]

    divisor_override: int | None = None

    def forward(self, input: Tensor) -> Tensor:
        return type(self)._function(input, *self._arguments(), self.divisor_override)


class AvgPool2d(_AvgPoolWithDivisor):
    """The average of each window of an image."""

    _function = staticmethod(F.avg_pool2d)


class AvgPool3d(_AvgPoolWithDivisor):
    """The average of each window of a volume."""

    _function = staticmethod(F.avg_pool3d)


@settings
class _LPPoolNd(Module):
    _function: ClassVar[Callable[..., Tensor]]

    norm_type: float
    kernel_size: Ints
    stride: Ints | None = None
    ceil_mode: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return type(self)._function(input, float(self.norm_type), self.kernel_size, self.stride, self.ceil_mode)


class LPPool1d(_LPPoolNd):
    """The p-th root of the sum of p-th powers in each window of a line."""

    _function = staticmethod(F.lp_pool1d)


class LPPool2d(_LPPoolNd):
    """The p-th root of the sum of p-th powers in each window of an image."""

    _function = staticmethod(F.lp_pool2d)


class LPPool3d(_LPPoolNd):
    """The p-th root of the sum of p-th powers in each window of a volume."""

    _function = staticmethod(F.lp_pool3d)


class _FractionalMaxPoolNd(Module):
    _function: ClassVar[Callable[..., Any]]
    _rank: ClassVar[int]

    def __init__(
        self,
        kernel_size: Ints,
        output_size: Ints | None = None,
        output_ratio: float | Sequence[float] | None = None,
        return_indices: bool = False,
        _random_samples: Tensor | None = None,
    ) -> None:
        super().__init__()
        each = _ntuple(self._rank)
        self.kernel_size, self.return_indices = each(kernel_size), return_indices
        self.output_size = None if output_size is None else each(output_size)
        self.output_ratio = None if output_ratio is None else each(output_ratio)
        self.register_buffer("_random_samples", _random_samples)
        if min(self.kernel_size) <= 0:
            raise ValueError(f"kernel_size must be greater than 0, but got {kernel_size}")
        if (output_size is None) == (output_ratio is None):
            raise ValueError(f"{type(self).__name__} requires specifying only one of output_size and output_ratio")
        if not all(0 < ratio < 1 for ratio in self.output_ratio or ()):
            raise ValueError(f"output_ratio must be between 0 and 1 (got {output_ratio})")

    def forward(self, input: Tensor) -> Any:
        return type(self)._function(
            input, self.kernel_size, self.output_size, self.output_ratio, self.return_indices, self._random_samples
        )


class FractionalMaxPool2d(_FractionalMaxPoolNd):
    """The maxima of windows at random strides over an image."""

    _rank, _function = 2, staticmethod(F.fractional_max_pool2d)


class FractionalMaxPool3d(_FractionalMaxPoolNd):
    """The maxima of windows at random strides over a volume."""

    _rank, _function = 3, staticmethod(F.fractional_max_pool3d)


@settings
class _AdaptiveMaxPoolNd(Module):
    _function: ClassVar[Callable[..., Any]]

    output_size: int | Sequence[int | None]
    return_indices: bool = False

    def forward(self, input: Tensor) -> Any:
        return type(self)._function(input, self.output_size, self.return_indices)

    extra_repr = printed("output_size")


class AdaptiveMaxPool1d(_AdaptiveMaxPoolNd):
    """The maxima of a given number of windows that cover a line."""

    _function = staticmethod(F.adaptive_max_pool1d)


class AdaptiveMaxPool2d(_AdaptiveMaxPoolNd):
    """The maxima of a given number of windows that cover an image."""

    _function = staticmethod(F.adaptive_max_pool2d)


class AdaptiveMaxPool3d(_AdaptiveMaxPoolNd):
    """The maxima of a given number of windows that cover a volume."""

    _function = staticmethod(F.adaptive_max_pool3d)


@settings
class _AdaptiveAvgPoolNd(Module):
    _function: ClassVar[Callable[..., Tensor]]

    output_size: int | Sequence[int | None]

    def forward(self, input: Tensor) -> Tensor:
        return type(self)._function(input, self.output_size)


class AdaptiveAvgPool1d(_AdaptiveAvgPoolNd):
    """The averages of a given number of windows that cover a line."""

    _function = staticmethod(F.adaptive_avg_pool1d)


class AdaptiveAvgPool2d(_AdaptiveAvgPoolNd):
    """The averages of a given number of windows that cover an image."""

    _function = staticmethod(F.adaptive_avg_pool2d)


class AdaptiveAvgPool3d(_AdaptiveAvgPoolNd):
    """The averages of a given number of windows that cover a volume."""

    _function = staticmethod(F.adaptive_avg_pool3d)
